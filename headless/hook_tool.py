"""The MCP server's unlisted `hook` tool: it answers first, and writes just after."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aimem.store import AimemError, Store
from aimem.store.agents.events import SessionEvent
from aimem.store.agents.hook_log import log_error
from aimem.store.agents.payload import Payload
from aimem.store.agents.registry import vendor_named
from aimem.store.base.home import Home
from aimem.store.base.model import Actor
from aimem.store.sessions.receiving import checkout_root, receive

_ANSWER_WITHIN = 1.0
_HEAD_START = 0.02  # Lets the answer leave before the writer competes for the interpreter.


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
