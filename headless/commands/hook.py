"""`aimem hook`."""

import sys
import threading
import time

from aimem.headless.call import Call, note
from aimem.headless.command import argument, command
from aimem.store import AimemError, InvalidInput, Store
from aimem.store.agents.events import OPENINGS
from aimem.store.agents.identity import AGENTS, current_actor
from aimem.store.agents.payload import Payload
from aimem.store.agents.registry import vendor_named
from aimem.store.base import limits
from aimem.store.base.home import Home
from aimem.store.sessions.receiving import checkout_root, receive

# Seconds from the start, which leave room for Python's own within the promised two.
_LOCK_WAIT = 0.3
_WRITE_UNTIL = 0.6  # Where there is still a brief or a search to make.
_WORK_UNTIL = 1.2
_GIVE_UP = 1.5


@command(
    argument("vendor", nargs="?", default="", metavar="AGENT", help=", ".join(AGENTS)),
    example="aimem hook claude < event.json",
)
def hook(call: Call) -> None:
    """Handle one event of an agent's session, given as JSON on standard input.

    `aimem install` has agents call this. It exits 0 within 2 s whatever happens, and
    `aimem doctor` shows what went wrong.
    """
    run = _Run(call)
    # A thread, so that nothing can hold up the exit: not a lock, a slow disk or an open stdin.
    worker = threading.Thread(target=run.work, daemon=True)
    worker.start()
    worker.join(_GIVE_UP)
    if worker.is_alive() and not run.has_brief:
        run.report(AimemError(f"Gave up after {_GIVE_UP} s, while {run.stage}."))
    if run.reply:
        print(run.reply)


class _Run:
    def __init__(self, call: Call) -> None:
        self._args = call.args
        self._started = time.monotonic()
        self._event_name = ""
        self.stage = "waiting for standard input to end"
        self.reply = ""
        self.has_brief = False

    def work(self) -> None:
        try:
            self._handle()
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        from aimem.store.agents.hook_log import log_error

        logged = log_error(Home.find(self._args.home), self._args.vendor, self._event_name, error)
        note(f"aimem: {logged.message}")

    def _handle(self) -> None:
        vendor = vendor_named(self._args.vendor)
        payload = _read_payload()
        self._event_name, self.stage = payload["hook_event_name"].text, "opening the store"
        self.reply = vendor.reply(payload, "")
        events = vendor.read(payload)
        if not events:
            return
        home, directory = Home.find(self._args.home), events[0].directory or self._args.directory
        actor = current_actor(self._args.agent or vendor.name, events[0].session or None)
        events = receive(home, checkout_root(directory), actor, events)
        if not events:
            return
        with Store.open(
            directory,
            home=self._args.home,
            agent=actor.name,
            session=actor.session,
            lock_wait=_LOCK_WAIT,
        ) as store:
            sessions, first = store.sessions, events[0]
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
            self.reply = vendor.answer(payload, [sessions.context_for(e, deadline) for e in events])


def _read_payload() -> Payload:
    # Unbuffered: Python aborts at exit if an abandoned thread still holds a buffer's lock.
    read = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer).read
    content = bytearray(read(limits.MB))
    payload = Payload.parse(bytes(content))
    if not payload.names:  # Most come whole, and then it does not matter if stdin stays open.
        while chunk := read(limits.MB):
            content += chunk
            limits.HOOK_PAYLOAD.enforce(len(content))
        payload = Payload.parse(content.decode("utf-8-sig", errors="replace"))
    if not payload.names:
        raise InvalidInput("Expected an event, as a JSON object, on standard input.")
    return payload
