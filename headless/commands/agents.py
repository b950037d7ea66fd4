"""The commands that connect agents: `install`, `uninstall`, `mcp` and `hook`.

A hook starts cold at every event, so the others import what only they need when they run.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.headless.call import Call, argument, command, note, say, say_json
from aimem.store import AimemError, InvalidInput, Store
from aimem.store.agents.registry import VENDORS, vendor_named
from aimem.store.agents.vendor import OPENINGS, Payload, Vendor, log_error
from aimem.store.base.errors import MB, PAYLOAD_LIMIT
from aimem.store.base.settings import AGENTS, Home, current_actor
from aimem.store.base.text import plural
from aimem.store.sessions.hooks import Hook

if TYPE_CHECKING:
    from aimem.store.agents.install import FileChange

    Step = Callable[[Home, Sequence[Vendor]], list[FileChange]]

# Seconds from a hook's start, which leave room for Python's own within the promised two.
_LOCK_WAIT = 0.3
_WRITE_UNTIL = 0.6  # Where there is still a brief or a search to make.
_WORK_UNTIL = 1.2
_GIVE_UP = 1.5

_ARGUMENTS = (
    argument(
        "agents", nargs="*", metavar="AGENT", help=f"{', '.join(AGENTS)} (default: all found)"
    ),
    argument("--dry-run", action="store_true", help="show the changes, and make none"),
)


@command(*_ARGUMENTS, example="aimem install claude codex --dry-run")
def install(call: Call) -> None:
    """Wire up agents: the MCP server and the hooks.

    Shows the changes to each agent's settings, and asks. A named agent need not be installed.
    """
    from aimem.store.agents.install import apply_install, plan_install, present_vendors

    vendors = _named(call) or present_vendors()
    if _carry_out(call, vendors, plan_install, apply_install):
        if not vendors:
            note(f"Found no agent on this machine. Name one of {', '.join(AGENTS)}.")
        for vendor in vendors:
            obstacle = vendor.obstacle(Path(call.args.directory).absolute())
            note(f"{vendor.title} is wired up. {obstacle or ''}".strip())


@command(*_ARGUMENTS, example="aimem uninstall codex --dry-run")
def uninstall(call: Call) -> None:
    """Take the MCP server and the hooks out of agents' settings.

    Leaves the settings as they were before `aimem install`. Memories stay.
    """
    from aimem.store.agents.install import apply_uninstall, plan_uninstall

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


@command(
    argument("vendor", nargs="?", default="", metavar="AGENT", help=", ".join(AGENTS)),
    example="aimem hook claude < event.json",
)
def hook(call: Call) -> None:
    """Handle one event of an agent's session, given as JSON on standard input.

    `aimem install` has agents call this. It exits 0 within 2 s whatever happens, and
    `aimem doctor` shows what went wrong.
    """
    run = _HookRun(call)
    # A thread, so that nothing can hold up the exit: not a lock, a slow disk or an open stdin.
    worker = threading.Thread(target=run.work, daemon=True)
    worker.start()
    worker.join(_GIVE_UP)
    run.is_abandoned = worker.is_alive()
    if run.is_abandoned and not run.has_brief:
        run.report(AimemError(f"Gave up after {_GIVE_UP} s, while {run.stage}."))
    if run.reply:
        print(run.reply)


class _HookRun:
    def __init__(self, call: Call) -> None:
        self._args = call.args
        self._started = time.monotonic()
        self._event_name = ""
        self.stage = "waiting for standard input to end"
        self.reply = ""
        self.has_brief = False
        self.is_abandoned = False

    def work(self) -> None:
        try:
            self._handle()
        except Exception as error:
            if not self.is_abandoned:  # Or it comes of the process's exit, and tells nothing.
                self.report(error)

    def report(self, error: Exception) -> None:
        logged = log_error(Home.find(self._args.home), self._args.vendor, self._event_name, error)
        note(f"aimem: {logged.message}")

    def _handle(self) -> None:
        vendor = vendor_named(self._args.vendor)
        payload = _read_payload()
        self._event_name, self.stage = payload["hook_event_name"].text, "opening the store"
        hook = Hook(vendor, payload)
        self.reply = hook.reply()
        if not hook.events:
            return
        directory = hook.events[0].directory or self._args.directory
        actor = current_actor(self._args.agent or vendor.name, hook.session)
        hook.set_aside(Home.find(self._args.home), directory, actor)
        if not hook.events:
            return
        with Store.open(
            directory,
            home=self._args.home,
            agent=actor.name,
            session=actor.session,
            lock_wait=_LOCK_WAIT,
        ) as store:
            sessions, first = store.sessions, hook.events[0]
            if first.kind in OPENINGS:  # One with nothing checked, should the rest take too long.
                self.stage = "reading memories"
                if brief := sessions.context_for(first, self._started):
                    self.reply, self.has_brief = vendor.reply(payload, brief), True
            self.stage = "writing captures"
            reads = first.kind in (*OPENINGS, "prompt")
            sessions.flush(self._started + (_WRITE_UNTIL if reads else _WORK_UNTIL))
            self.stage = "reading and checking memories"
            if first.kind == "failure" and not vendor.hears_failures:
                return  # Its lesson must stay untold, to come with the next prompt.
            deadline = self._started + _WORK_UNTIL
            self.reply = hook.reply([sessions.context_for(e, deadline) for e in hook.events])


def _read_payload() -> Payload:
    # Unbuffered: Python aborts at exit if an abandoned thread still holds a buffer's lock.
    read = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer).read
    content = bytearray(read(MB))
    payload = Payload.parse(bytes(content))
    if not payload.names:  # Most come whole, and then it does not matter if stdin stays open.
        while chunk := read(MB):
            content += chunk
            PAYLOAD_LIMIT.enforce(len(content))
        payload = Payload.parse(content.decode("utf-8-sig", errors="replace"))
    if not payload.names:
        raise InvalidInput("Expected an event, as a JSON object, on standard input.")
    return payload
