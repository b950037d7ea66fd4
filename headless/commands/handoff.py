"""`aimem handoff`."""

import signal
import subprocess
import sys
from pathlib import Path

from aimem.headless.call import Call, note, say, say_json
from aimem.headless.command import argument, command
from aimem.headless.commands.adding import read_text
from aimem.store import InvalidInput
from aimem.store.agents.identity import AGENTS


@command(
    argument("--to", metavar="AGENT", help=f"{', '.join(AGENTS)} (default: any of them)"),
    argument("--note", metavar="TEXT", default="", help="next steps, or - for standard input"),
    argument("--launch", action="store_true", help="open that agent now"),
    argument("--dry-run", action="store_true", help="show what the agent would get; send nothing"),
    example='aimem handoff --to codex --note "The migration is left to do" --launch',
)
def handoff(call: Call) -> None:
    """Pass the work in hand to the next agent.

    The next fresh session gets the goal, decisions, changed files, open failures and next steps,
    verified again. A handoff lapses after seven days.
    """
    args, handoffs = call.args, call.store.handoffs
    if args.launch and args.dry_run:
        raise InvalidInput("--dry-run sends nothing, so there is nothing to launch. Give only one.")
    draft = handoffs.draft(args.to, read_text(args.note))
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
    sys.stdout.flush()
    # Ctrl+C belongs to the agent. A handler, unlike SIG_IGN, is not passed on to it.
    previous = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        code = subprocess.call(argv, cwd=directory)
    finally:
        signal.signal(signal.SIGINT, previous)
    if code:
        note(f"{Path(argv[0]).name} ended with exit code {code}.")
