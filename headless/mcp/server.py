"""The protocol, on the SDK's low-level server, which speaks both old and new revisions."""

import asyncio
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Any, Self

from anyio import AsyncFile
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from aimem.headless.mcp.arguments import schema_of
from aimem.headless.mcp.probes import converse
from aimem.headless.mcp.service import Service
from aimem.headless.mcp.tools import INSTRUCTIONS, TOOLS
from aimem.store import AimemError
from aimem.store.base.text import printable

_HOOK = "hook"  # Called by the client's own hooks. It is not listed, so no model sees it.

Request = ServerRequestContext[Any]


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
