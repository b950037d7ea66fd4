"""Keeps a client's `server/discover` from settling the protocol's revision.

The SDK holds a connection to the revision of its first request. A client that tires of waiting for
that answer, as on a slow start, falls back to `initialize`, and would be refused for good.
"""

import math
from collections.abc import AsyncIterable
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

Incoming = SessionMessage | Exception


async def converse(server: Server[Any], reading: AsyncIterable[Incoming], writing: Any) -> None:
    """Run the server on these streams, but each probe on a connection of its own."""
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
