"""`aimem log`, `undo`, `rollback` and `revert`."""

from typing import Any

from aimem.headless.call import Call, note, say_json
from aimem.headless.command import ID, argument, command, count
from aimem.store.base.times import iso
from aimem.store.history.reverting import Reversal
from aimem.store.history.timeline import Entry, word_diff
from aimem.store.history.wording import describe_change, describe_reversal

_BY = argument("--by", metavar="AGENT", help="only what this agent, or `user`, wrote")
_SESSION = argument("--session", metavar="ID", help="only what this agent session wrote")
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}  # As git's --word-diff.


@command(
    argument("id", nargs="?", metavar="ID", help="one memory; default: the whole workspace"),
    _BY,
    _SESSION,
    argument("--since", metavar="TIME", help="from this long ago, such as 2h, or from a date"),
    argument("--until", metavar="TIME", help="up to this long ago, or up to a date"),
    argument("--limit", type=count, default=100, metavar="N", help="default 100; 0 for no limit"),
    example="aimem log --by codex --since 2h",
)
def log(call: Call) -> None:
    """Show who changed what, newest first."""
    args = call.args
    entries = call.store.history.log(
        args.id,
        by=args.by,
        session=args.session,
        since=args.since,
        until=args.until,
        limit=args.limit,
    )
    if call.wants_json:
        say_json([_entry_json(entry) for entry in entries])
        return
    rows = [
        (e.id[:8], iso(e.time), e.author, e.op, (e.commit or "")[:7], e.memory, _story(e))
        for e in entries
    ]
    call.print_table(("Event", "When", "Who", "What", "Commit", "Memory", "Change"), rows)
    if not entries:
        note("No events. A mirrored statement has none until it is curated; git has its history.")


def _entry_json(entry: Entry) -> dict[str, Any]:
    return {
        **entry._asdict(),
        "context_id": entry.memory,
        "changes": [change._asdict() for change in entry.changes],
    }


def _story(entry: Entry) -> str:
    text, others = entry.text or "(no text here)", []
    for change in entry.changes:
        if change.field != "text":
            others.append(describe_change(change))
        elif change.before and change.after:
            pieces = word_diff(change.before, change.after)
            text = "".join(_MARKS[kind].format(piece) for kind, piece in pieces)
    if not entry.trusted:
        others.append(f"no effect: device {entry.device} is not trusted")
    return f"{text} ({'; '.join(others)})" if others else text


@command(example="aimem undo")
def undo(call: Call) -> None:
    """Take back your latest change, files included.

    Repeat it to go further back. What somebody else has changed since is left alone, and named.
    """
    reversal = call.store.history.undo()
    call.print_memories(reversal.changed if reversal else ())
    if reversal is None:
        note(f"Nothing to undo for {call.store.actor.name} in this workspace.")
    else:
        _report(f"Undid {reversal.label}", reversal)


@command(
    argument("--since", required=True, metavar="TIME", help="how long ago, such as 2h, or a date"),
    _BY,
    _SESSION,
    example="aimem rollback --since 2h --by codex",
)
def rollback(call: Call) -> None:
    """Take back everything written since some time.

    It shows what would change, then makes one batch that `aimem undo` reverts. Other authors'
    later changes survive, and files are not touched.
    """
    history, args = call.store.history, call.args
    call.store.require_user("roll back")
    plan = history.plan_rollback(args.since, by=args.by, session=args.session)
    if not args.yes or not (plan.changed or plan.removed):
        call.print_memories([*plan.removed, *plan.changed])
        _report("A rollback would leave", plan)
    if (plan.changed or plan.removed) and call.agrees("Roll back?"):
        done = history.rollback(args.since, by=args.by, session=args.session)
        if args.yes:
            call.print_memories([*done.removed, *done.changed])
        _report("Rolled back", done)


def _report(opening: str, reversal: Reversal) -> None:
    note(f"{opening}: {describe_reversal(reversal)}.")
    for sentence in reversal.skipped:
        note(f"Left alone: {sentence.rstrip('.')}.")


@command(
    ID,
    argument("event", metavar="EVENT", help="an event from `aimem log ID`, or a prefix of one"),
    example="aimem revert ctx_7k2m 3f2a1c9e",
)
def revert(call: Call) -> None:
    """Go back to an earlier version of a memory."""
    call.print_memories([call.store.history.revert(call.args.id, call.args.event)])
