"""The commands that connect agents: `handoff`, `install`, `uninstall` and `mcp`."""

import gc
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from aimem.headless.call import Call, argument, command, note, say, say_json
from aimem.headless.commands.curate import read_text
from aimem.store import InvalidInput
from aimem.store.agents.install import (
    FileChange,
    apply_install,
    apply_uninstall,
    plan_install,
    plan_uninstall,
    present_vendors,
)
from aimem.store.agents.registry import VENDORS, vendor_named
from aimem.store.agents.vendor import Vendor
from aimem.store.base.settings import AGENTS, Home
from aimem.store.base.text import plural

Step = Callable[[Home, Sequence[Vendor]], list[FileChange]]

_ARGUMENTS = (
    argument(
        "agents", nargs="*", metavar="AGENT", help=f"{', '.join(AGENTS)} (default: all found)"
    ),
    argument("--dry-run", action="store_true", help="show the changes, and make none"),
)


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


@command(*_ARGUMENTS, example="aimem install claude codex --dry-run")
def install(call: Call) -> None:
    """Wire up agents: the MCP server and the hooks.

    Shows the changes to each agent's settings, and asks. A named agent need not be installed.
    """
    vendors = _named(call) or present_vendors()
    if _carry_out(call, vendors, plan_install, apply_install):
        if not vendors:
            note(f"Found no agent on this machine. Name one of {', '.join(AGENTS)}.")
        for vendor in vendors:
            note(f"{vendor.title} is wired up. {vendor.obstacle() or ''}".strip())


@command(*_ARGUMENTS, example="aimem uninstall codex --dry-run")
def uninstall(call: Call) -> None:
    """Take the MCP server and the hooks out of agents' settings.

    Leaves the settings as they were before `aimem install`. Memories stay.
    """
    vendors = _named(call)
    everyone = vendors or list(VENDORS.values())
    if _carry_out(call, everyone, plan_uninstall, apply_uninstall):
        note(f"aimem is not wired into {' or '.join(v.title for v in vendors) or 'any agent'} now.")


def _named(call: Call) -> list[Vendor]:
    return list({vendor.name: vendor for vendor in map(vendor_named, call.args.agents)}.values())


def _carry_out(call: Call, vendors: Sequence[Vendor], plan: Step, apply: Step) -> bool:
    """Says whether the settings are now as they were asked to be."""
    home = Home.find(call.args.home)
    changes = plan(home, vendors)
    if diff := "\n".join(change.diff for change in changes):
        if call.args.format == "markdown":
            say(f"````diff\n{diff}\n````")
        else:
            call.show_diff(diff)
    question = f"Change {plural(len(changes), 'file')}?"
    applied = bool(changes) and not call.args.dry_run and call.agrees(question)
    if applied:
        changes = apply(home, vendors)
    if call.wants_json:
        say_json(
            [
                {"agent": c.agent, "path": str(c.path), "diff": c.diff, "applied": applied}
                for c in changes
            ]
        )
    return applied or not changes


@command(example="aimem mcp --agent codex")
def mcp(call: Call) -> None:
    """Serve memory to an agent over MCP, on standard input and output.

    The agent starts this itself, once `aimem install` has wired it up.
    """
    gc.disable()  # Clients wait only briefly for the start, most of which is this import.
    from aimem.headless.mcp_server import Service, serve

    gc.freeze()
    gc.enable()
    sys.setswitchinterval(0.0005)  # Or an answer waits 5 ms at a time for a thread that writes.
    args = call.args
    agent = args.agent or os.environ.get("AIMEM_AGENT")
    with closing(Service(args.directory, args.home, agent)) as service:
        serve(service)
