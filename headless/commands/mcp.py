"""`aimem mcp`."""

import gc
import os
import sys
from contextlib import closing

from aimem.headless.call import Call
from aimem.headless.command import command


@command(example="aimem mcp --agent codex")
def mcp(call: Call) -> None:
    """Serve memory to an agent over MCP, on standard input and output.

    The agent starts this itself, once `aimem install` has wired it up.
    """
    gc.disable()  # Clients wait only briefly for the start, most of which is this import.
    from aimem.headless.mcp.server import serve
    from aimem.headless.mcp.service import Service

    gc.freeze()
    gc.enable()
    sys.setswitchinterval(0.0005)  # Or an answer waits 5 ms at a time for a thread that writes.
    args = call.args
    agent = args.agent or os.environ.get("AIMEM_AGENT")
    with closing(Service(args.directory, args.home, agent)) as service:
        serve(service)
