"""The commands on agents' sessions: `sessions`, `capture` and `handoff`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.headless.call import Call, argument, command, count, note, say, say_json
from aimem.store import InvalidInput
from aimem.store.base.settings import AGENTS, is_capture_off
from aimem.store.base.text import count_memories, iso, one_line, plural, short_span

if TYPE_CHECKING:
    from aimem.store.sessions.archive import Session
    from aimem.store.sessions.past import Reading


@command(
    argument("query", nargs="*", metavar="QUERY", help='words, "a phrase", by:AGENT, since:2d'),
    argument("--show", metavar="ID", help="read one session; any unique prefix names it"),
    argument("--keep", type=count, metavar="TURN", help="with --show: keep that turn as a memory"),
    argument("--tier", default="fact", help="with --keep: fact (default) or decision"),
    argument("--limit", type=count, default=20, metavar="N", help="at most N (default 20; 0: all)"),
    argument("--everywhere", action="store_true", help="those of every workspace"),
    example="aimem sessions rate limit",
)
def sessions(call: Call) -> None:
    """List or search the agents' past sessions, newest or best first.

    They come from the transcripts of Claude Code, Codex, Gemini CLI, OpenCode, Hermes and Copilot
    CLI, which are only read.
    """
    args, past = call.args, call.store.past
    if args.show is not None and args.query:
        raise InvalidInput("--show reads one session, and a query searches them. Give only one.")
    if args.keep is not None:
        if args.show is None:
            raise InvalidInput("--keep needs the session too, as in --show 566b85d1 --keep 3.")
        return call.print_changed([past.keep(args.show, args.keep, tier=args.tier)])
    if args.show is not None:
        return _show(call, past.read(args.show, everywhere=args.everywhere))
    query = " ".join(args.query)
    with call.progress("Reading transcripts") as step:
        found = past.sessions(query, limit=args.limit, everywhere=args.everywhere, progress=step)
    _list(call, found)
    if not found and not past.is_capturing():
        note(f"{_state(False)} No session is read.")
    elif not found and not call.wants_json:
        note("No session matched." if query else "No agent has left a session here.")
    _note_skipped(found)


def _list(call: Call, found: Sequence[Session]) -> None:
    if call.wants_json:
        return say_json([session._asdict() for session in found])
    now, everywhere = call.store.now(), call.args.everywhere
    rows = [
        (
            session.id,
            session.agent,
            short_span(now - session.ended),
            session.directory if everywhere else session.branch or "",
            " — ".join(dict.fromkeys(filter(None, [session.goal, session.match]))),
        )
        for session in found
    ]
    call.print_table(("Id", "Agent", "Age", "Folder" if everywhere else "Branch", "Goal"), rows)


def _show(call: Call, reading: Reading) -> None:
    session, turns = reading
    if call.wants_json:
        say_json(session._asdict() | {"turns": [turn._asdict() for turn in turns]})
    else:
        branch = f" on {session.branch}" if session.branch else ""
        say(f"{session.agent} {session.id}{branch}, {iso(session.started)} to {iso(session.ended)}")
        margin = "> " if call.args.format == "markdown" else "  "
        for number, turn in enumerate(turns, start=1):
            speaker = "user" if turn.role == "user" else session.agent
            asked = f", in answer to: {one_line(turn.question)}" if turn.question else ""
            say(f"\n[{number}] {speaker}{asked}")
            say("\n".join(margin + line for line in turn.text.splitlines()))
    _note_skipped([session])


def _note_skipped(found: Sequence[Session]) -> None:
    if counts := [session.skipped for session in found if session.skipped]:
        lines = plural(sum(counts), "damaged or unknown line")
        note(f"Skipped {lines} in {plural(len(counts), 'session')}.")


@command(
    argument("state", nargs="?", choices=("off", "on"), help="with neither, say which it is"),
    example="aimem capture",
)
def capture(call: Call) -> None:
    """Stop or resume captures and the reading of sessions, for this workspace.

    Turning it off offers to purge what was captured. AIMEM_CAPTURE=off stops both for one process
    and its children.
    """
    store, wanted, purged = call.store, call.args.state, 0
    if wanted:
        store.past.set_capturing(wanted == "on")
    is_on, captured = store.past.is_capturing(), store.past.captured()
    if not call.wants_json:
        say(_state(is_on))
    if wanted == "off" and captured:
        ids = [memory.id for memory in captured]
        plan = store.preview_purge(*ids)
        doomed = (*plan.memories, *plan.copies)
        note(f"Purging would erase {count_memories(len(doomed))} that came of earlier captures:")
        note("\n".join(f"  {m.id} {m.kind}: {one_line(m.text, 60)}" for m in doomed))
        note("\n".join(plan.limits))
        if call.agrees("Purge them? This cannot be undone."):
            store.purge(*ids)
            purged, captured = len(doomed), []
            note(f"Purged {count_memories(purged)}.")
        else:
            note("They are kept, and capture is off all the same.")
    if call.wants_json:
        say_json({"capture": is_on, "captured": len(captured), "purged": purged})


def _state(is_on: bool) -> str:
    if is_capture_off():
        return "Capture is off for this run, as AIMEM_CAPTURE says."
    return f"Capture is {'on' if is_on else 'off'} for this workspace."


@command(
    argument("--to", metavar="AGENT", help=f"{', '.join(AGENTS)} (default: any of them)"),
    argument(
        "--from", dest="session", metavar="ID", help="that session (default: the last at work)"
    ),
    argument("--note", metavar="TEXT", default="", help="next steps, or - for standard input"),
    argument("--launch", action="store_true", help="open that agent now"),
    argument("--dry-run", action="store_true", help="show what the agent would get; send nothing"),
    example='aimem handoff --to codex --note "The migration is left to do" --launch',
)
def handoff(call: Call) -> None:
    """Pass the work in hand to the next agent.

    The next fresh session gets the goal, your instructions, the plan, decisions, the state of git,
    open failures and next steps, verified again. A handoff lapses after seven days.
    """
    from aimem.headless.commands.curate import read_text

    args, handoffs = call.args, call.store.handoffs
    if args.launch and args.dry_run:
        raise InvalidInput("--dry-run sends nothing, so there is nothing to launch. Give only one.")
    draft = handoffs.draft(args.to, read_text(args.note), session=args.session)
    if not call.store.past.is_capturing():
        note(f"{_state(False)} No session was read for this handoff.")
    if args.launch:
        _run(handoffs.launch(draft), call.store.root)
        return
    brief = handoffs.preview(draft)
    size = f"{brief.tokens:,} of {brief.budget:,} tokens"
    if not call.wants_json:
        say(brief.text)
    elif args.dry_run:
        say_json({"to": draft.to, "text": brief.text, "tokens": brief.tokens})
    if args.dry_run:
        note(f"Nothing was sent ({size}).")
        return
    sent = handoffs.send(draft)
    if call.wants_json:
        call.print_memories([sent])
    if sent.state == "held":
        note(f"Held until the user runs `aimem approve {sent.id}`.")
    else:
        note(f"{sent.id} waits for the next fresh session of {draft.to or 'any agent'} ({size}).")


def _run(argv: list[str], directory: Path) -> None:
    import subprocess

    sys.stdout.flush()
    # Ctrl+C belongs to the agent. A handler, unlike SIG_IGN, is not passed on to it.
    previous = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        code = subprocess.call(argv, cwd=directory)
    finally:
        signal.signal(signal.SIGINT, previous)
    if code:
        note(f"{Path(argv[0]).name} ended with exit code {code}.")
