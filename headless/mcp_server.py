"""The MCP server: one client's use of the store, over the SDK's low-level server."""

import asyncio
import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import anyio
from anyio import AsyncFile
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from aimem.headless.call import note
from aimem.headless.mcp_tools import (
    INSTRUCTIONS,
    TOOLS,
    Caller,
    Usage,
    read_arguments,
    schema_of,
    unknown_names,
)
from aimem.store import AimemError, Store
from aimem.store.agents.registry import agent_named, vendor_named
from aimem.store.agents.vendor import Payload, SessionEvent, log_error
from aimem.store.base.model import UPKEEP, USER, Actor, random_token
from aimem.store.base.settings import Home, current_actor
from aimem.store.base.text import one_line, printable
from aimem.store.sessions.hooks import Hook

_NAMELESS = "mcp-client"
Incoming = SessionMessage | Exception
_HOOK = "hook"  # Called by the client's own hooks. It is not listed, so no model sees it.

Request = ServerRequestContext[Any]

_ANSWER_WITHIN = 1.0
_HEAD_START = 0.02  # Lets the answer leave before the writer competes for the interpreter.


class HookTool:
    """The unlisted `hook` tool: it answers first, and writes just after."""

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
            hook = Hook(vendor_named(agent), payload)
            store = self._store.acting_as(hook.vendor.name, hook.session)
            if hook.events:
                hook.set_aside(store.home, store.root, store.actor)
                self._work.set()
            return hook.reply([self._context_for(store, event) for event in hook.events])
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
        if event.kind == "touch":
            return text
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
            with suppress(AimemError):  # The event waits until the store opens.
                hook = Hook(vendor_named(agent), Payload(dict(arguments)))
                hook.set_aside(home, self._directory, Actor(hook.vendor.name, hook.session))
            log_error(home, agent, str(arguments.get("hook_event_name")), error)
            return ""

    async def call(
        self, name: str, arguments: Mapping[str, Any], client: str, session: str | None
    ) -> str:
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
        elif tool.is_slow:
            text = await asyncio.to_thread(run)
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


async def converse(server: Server[Any], reading: AsyncIterable[Incoming], writing: Any) -> None:
    """Run the server on these streams, but each `server/discover` on a connection of its own.

    The SDK holds a connection to the protocol revision of its first request. A client that tires
    of waiting for that answer falls back to `initialize`, and would be refused for good.
    """
    relay, relayed = anyio.create_memory_object_stream[Incoming](math.inf)
    async with anyio.create_task_group() as tasks, relay:
        tasks.start_soon(server.run, relayed, writing, server.create_initialization_options())
        async for incoming in reading:
            if _is_probe(incoming):
                await writing.send(await _answer_apart(server, incoming))
            else:
                relay.send_nowait(incoming)


def _is_probe(incoming: Incoming) -> bool:
    message = incoming.message if isinstance(incoming, SessionMessage) else None
    return isinstance(message, types.JSONRPCRequest) and message.method == "server/discover"


async def _answer_apart(server: Server[Any], probe: Incoming) -> SessionMessage:
    asking, reading = anyio.create_memory_object_stream[Incoming](1)
    writing, answers = anyio.create_memory_object_stream[SessionMessage](1)
    async with anyio.create_task_group() as tasks, answers, asking:
        tasks.start_soon(server.run, reading, writing, server.create_initialization_options())
        asking.send_nowait(probe)
        answer = await answers.receive()
    return answer


class _Output(AsyncFile[str]):
    """Writes on the event loop. The SDK would pass each answer to a thread and back, twice."""

    @classmethod
    def claim(cls) -> Self:
        """Take standard output for the protocol; anything else printed goes to standard error."""
        wire = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        return cls(os.fdopen(wire, "w", encoding="utf-8", newline="\n"))

    async def write(self, text: Any) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        self.wrapped.flush()


def build_server(service: Service) -> Server[Any]:
    async def list_tools(request: Request, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_declared(name) for name in TOOLS])

    async def call_tool(
        request: Request, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments, client = call.arguments or {}, _client(request)
        if call.name == _HOOK:
            return _result(service.hook(arguments, client))
        if call.name not in TOOLS:
            advice = f"{call.name[:40]!r} is not a tool. Choose from {', '.join(TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, advice)
        try:
            return _result(await service.call(call.name, arguments, client, _session(request)))
        except (AimemError, OSError) as error:
            return _result(printable(str(error)), failed=True)
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", call.name)
            advice = "Ask the user to run `aimem doctor`."
            return _result(f"Unexpected {type(error).__name__}. {advice}", failed=True)

    server = Server(
        "aimem",
        version=version("aimem-tui"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # Tracing, which nobody here reads and every call would pay for.
    return server


def serve(service: Service) -> None:
    """Answer on standard input and output until the client goes."""

    def leave() -> None:
        try:
            service.close()
        finally:
            os._exit(0)  # The SDK's reading thread would otherwise hold us until the input ends.

    async def run() -> None:
        server, loop = build_server(service), asyncio.get_running_loop()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda number, frame: loop.call_soon_threadsafe(leave))
        async with stdio_server(stdout=_Output.claim()) as (reading, writing):
            await converse(server, reading, writing)

    asyncio.run(run())


def _declared(name: str) -> types.Tool:
    tool = TOOLS[name]
    # Codex runs a tool unasked only with these hints. Nothing is destroyed: all can be undone.
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=False, open_world_hint=False
    )
    return types.Tool(
        name=name,
        description=tool.description,
        input_schema=schema_of(tool.parameters),
        annotations=hints,
    )


def _client(request: Request) -> str:
    params = request.session.client_params
    return params.client_info.name if params else ""


def _session(request: Request) -> str | None:
    """Codex names its session in each call, as one server may serve several."""
    meta: dict[str, Any] = dict(request.meta or {})
    named = meta.get("threadId") or meta.get("sessionId")
    return named if isinstance(named, str) else None


def _result(text: str, *, failed: bool = False) -> types.CallToolResult:
    # Text alone: given structured content too, some clients show the model only that.
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)], is_error=failed
    )
