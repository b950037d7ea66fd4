"""`aimem log`, `undo`, `rollback` and `revert`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aimem.headless.call import Call, note, say_json
from aimem.headless.command import ID, argument, command, count
from aimem.store.base.json_form import memory_json
from aimem.store.base.times import iso, parse_since
from aimem.store.history.reverting import Reversal
from aimem.store.history.timeline import Entry, FieldChange, word_diff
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
        (e.id[:8], iso(e.time), e.author, e.op, (e.commit or "")[:7], e.memory, _told(e))
        for e in entries
    ]
    call.print_table(("Event", "When", "Who", "What", "Commit", "Memory", "Change"), rows)
    if not entries and (args.by or args.session or args.since or args.until):
        note("No event matches.")
    elif not entries:
        note("No events. A mirrored statement has none until it is curated; git has its history.")


def _entry_json(entry: Entry) -> dict[str, Any]:
    fields = entry._asdict() | {"changes": [change._asdict() for change in entry.changes]}
    return {("context_id" if name == "memory" else name): fields[name] for name in fields}


def _told(entry: Entry) -> str:
    story = _story(entry.text or "(no text here)", entry.changes)
    return story if entry.trusted else f"{story} [no effect: device {entry.device} is not trusted]"


def _story(text: str, changes: Sequence[FieldChange]) -> str:
    others = []
    for change in changes:
        if change.field != "text":
            others.append(describe_change(change))
        elif change.before and change.after:
            pieces = word_diff(change.before, change.after)
            text = "".join(_MARKS[kind].format(piece) for kind, piece in pieces)
    return f"{text} ({'; '.join(others)})" if others else text


@command(example="aimem undo")
def undo(call: Call) -> None:
    """Take back your latest change, files included.

    Repeat it to go further back. What somebody else has changed since is left alone, and named.
    """
    if reversal := call.store.history.undo():
        _print_reversal(call, reversal)
        _report(f"Undid {reversal.label}", reversal)
    else:
        call.print_memories([])
        note(f"Nothing to undo for {call.store.actor.name} in this workspace.")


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
    since = parse_since(args.since, call.store.now())  # Must not slide while the user reads.
    if not args.yes:
        plan = history.plan_rollback(since, by=args.by, session=args.session)
        _print_reversal(call, plan)
        _report("If rolled back", plan)
        if not (plan.changed or plan.removed) or not call.agrees("Roll back?"):
            return
    done = history.rollback(since, by=args.by, session=args.session)
    if args.yes:
        _print_reversal(call, done)
    _report("Rolled back", done)


def _print_reversal(call: Call, reversal: Reversal) -> None:
    if call.wants_json:
        gone = [replace(memory, state="expired") for memory in reversal.removed]
        say_json(
            [
                *map(memory_json, reversal.changed),
                *(memory_json(m) | {"removed": True} for m in gone),
            ]
        )
        return
    rows = [(m.id, "restored", _story(m.text, reversal.effects[m.id])) for m in reversal.changed]
    rows += [(memory.id, "removed", memory.text) for memory in reversal.removed]
    call.print_table(("Id", "Fate", "Memory"), rows)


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
    """Go back to an earlier version of a memory, or bring back one that was rolled back."""
    call.print_changed([call.store.history.revert(call.args.id, call.args.event)])
