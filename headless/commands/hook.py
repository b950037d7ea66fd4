"""An agent's hooks, whether they reach us as `aimem hook` or as the MCP server's `hook` tool."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aimem.headless.call import Call, argument, command, note
from aimem.store import AimemError, InvalidInput, Store
from aimem.store.agents.registry import vendor_named
from aimem.store.agents.vendor import OPENINGS, Payload, SessionEvent, log_error
from aimem.store.base.errors import MB, PAYLOAD_LIMIT
from aimem.store.base.model import Actor
from aimem.store.base.settings import AGENTS, Home, current_actor
from aimem.store.sessions.queue import checkout_root, receive

# Seconds from the start, which leave room for Python's own within the promised two.
_LOCK_WAIT = 0.3
_WRITE_UNTIL = 0.6  # Where there is still a brief or a search to make.
_WORK_UNTIL = 1.2
_GIVE_UP = 1.5
_ANSWER_WITHIN = 1.0
_HEAD_START = 0.02  # Lets the answer leave before the writer competes for the interpreter.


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
        from aimem.store.agents.vendor import log_error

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


def keep_for_later(home: Home, directory: str, agent: str, arguments: Mapping[str, Any]) -> None:
    """Set an event aside while the store cannot be opened."""
    with suppress(AimemError):
        vendor = vendor_named(agent)
        if events := vendor.read(Payload(dict(arguments))):
            actor = Actor(vendor.name, events[0].session or None)
            receive(home, checkout_root(directory), actor, events)


class HookTool:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unexplained: dict[str, SessionEvent] = {}
        self._work = threading.Event()
        self._closed = False
        self._writer = threading.Thread(target=self._write, name="captures", daemon=True)
        self._writer.start()

    def answer(self, agent: str, arguments: Mapping[str, Any]) -> str:
        """What `aimem hook` would print. Never raises."""
        payload = Payload(dict(arguments))
        try:
            vendor = vendor_named(agent)
            events = vendor.read(payload)
            if not events:
                return vendor.reply(payload, "")
            store = self._store.acting_as(vendor.name, events[0].session or None)
            events = receive(store.home, store.root, store.actor, events)
            self._work.set()
            return vendor.answer(payload, [self._context_for(store, event) for event in events])
        except Exception as error:
            log_error(self._store.home, agent, payload["hook_event_name"].text, error)
            return ""

    def close(self) -> None:
        self._closed = True
        self._work.set()
        self._writer.join()

    def _context_for(self, store: Store, event: SessionEvent) -> str:
        sessions = store.sessions
        text = sessions.context_for(event, time.monotonic() + _ANSWER_WITHIN)
        # Writing a failure can be what makes it a lesson, which the next event then brings.
        earlier = self._unexplained.pop(event.session, None)
        if event.kind == "failure" and not text:
            self._unexplained[event.session] = event
        if earlier and not text and event.kind in ("success", "edit"):
            return sessions.context_for(earlier)
        return text

    def _write(self) -> None:
        closing = False
        while not closing:
            self._work.wait()
            time.sleep(_HEAD_START)
            self._work.clear()
            closing = self._closed
            try:
                self._store.sessions.flush()
            except Exception as error:  # This thread must live to write the next.
                log_error(self._store.home, "", "capture", error)
