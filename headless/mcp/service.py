"""One client's use of the store: who is calling, and on which thread each call runs."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from aimem.headless.call import note
from aimem.headless.hook_tool import HookTool, keep_for_later
from aimem.headless.mcp.arguments import read_arguments, unknown_names
from aimem.headless.mcp.tools import TOOLS, Caller
from aimem.headless.mcp.usage import Usage
from aimem.store import AimemError, InvalidInput, Store
from aimem.store.agents.hook_log import log_error
from aimem.store.agents.identity import current_actor
from aimem.store.agents.registry import agent_named
from aimem.store.base.home import Home
from aimem.store.base.ids import random_token
from aimem.store.base.model import UPKEEP, USER
from aimem.store.base.text import one_line

_NAMELESS = "mcp-client"


class _Opened:
    """The store, and what lives as long as it does."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.usage = Usage(store)
        self.hook = HookTool(store)
        self._closing = threading.Event()
        self._embedder: threading.Thread | None = None
        self.keep_meaning_ready()

    def keep_meaning_ready(self) -> None:
        """Load the model and embed what is new, in the background; recall never waits for it."""
        if not self.store.settings.semantic or (self._embedder and self._embedder.is_alive()):
            return
        meaning = self.store.meaning
        if not (meaning.ready or meaning.reason):
            self._embedder = threading.Thread(target=self._embed, daemon=True)
            self._embedder.start()

    def close(self) -> None:
        self._closing.set()
        self.hook.close()
        self.usage.flush()
        if not (self._embedder and self._embedder.is_alive()):  # It still uses its connection.
            self.store.close()

    def _embed(self) -> None:
        with suppress(AimemError):
            if reason := self.store.meaning.prepare(stop=self._closing).reason:
                note(reason)


class Service:
    """The store opens on the first call, so one that cannot is an error that the agent reads."""

    def __init__(self, directory: str, home: str | None = None, agent: str | None = None) -> None:
        self._directory = directory
        self._home = home
        self._agent = agent
        self._hooked_session: str | None = None
        self._own_session = f"mcp-{random_token()}"
        # A write may wait for the lock, and hooks must be answered meanwhile.
        self._writer = ThreadPoolExecutor(1)

    @cached_property
    def _opened(self) -> _Opened:
        return _Opened(Store.open(self._directory, home=self._home))

    def close(self) -> None:
        self._writer.shutdown()
        if "_opened" in vars(self):
            self._opened.close()

    def hook(self, arguments: Mapping[str, Any], client: str) -> str:
        """Never fails: an error here would interrupt the agent's own work."""
        if isinstance(session := arguments.get("session_id"), str) and session:
            self._hooked_session = session
        agent = self._agent_of(client)
        try:
            if "prompt" in arguments:  # It must not bring up what was just recalled.
                self._opened.usage.flush()
            return self._opened.hook.answer(agent, arguments)
        except (AimemError, OSError) as error:
            home = Home.find(self._home)
            keep_for_later(home, self._directory, agent, arguments)
            log_error(home, agent, str(arguments.get("hook_event_name")), error)
            return ""

    async def call(
        self, name: str, arguments: Mapping[str, Any], client: str, session: str | None
    ) -> str:
        if name not in TOOLS:
            raise InvalidInput(f"{name[:40]!r} is not a tool. Choose from {', '.join(TOOLS)}.")
        tool, opened, agent = TOOLS[name], self._opened, self._agent_of(client)
        opened.keep_meaning_ready()
        values = read_arguments(tool.parameters, arguments)
        session = session or self._hooked_session or current_actor(agent).session
        store = opened.store.acting_as(agent, session or self._own_session)

        def run() -> str:
            store.sessions.flush()  # What hooks have captured comes before this call.
            return tool.run(Caller(store, opened.usage), **values)

        if tool.read_only:
            text = run()
        else:
            text = await asyncio.wrap_future(self._writer.submit(run))
            self._writer.submit(store.back_up_if_due)
        if unknown := unknown_names(tool.parameters, arguments):
            text += f"\nIgnored, as {name} has no such argument: {one_line(', '.join(unknown), 80)}"
        return text

    def _agent_of(self, client: str) -> str:
        """Whatever a client is called, it is an agent: it never gets the user's rights."""
        for name in (self._agent, agent_named(client), one_line(client, 60)):
            if name and name not in (USER, UPKEEP):
                return name
        return _NAMELESS
