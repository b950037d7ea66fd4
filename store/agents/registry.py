"""The agents that we can wire up, by any of their names."""

from aimem.store.agents.claude import CLAUDE
from aimem.store.agents.codex import CODEX
from aimem.store.agents.cursor import CURSOR
from aimem.store.agents.gemini import GEMINI
from aimem.store.agents.hermes import HERMES
from aimem.store.agents.opencode import OPENCODE
from aimem.store.agents.vendor import Vendor
from aimem.store.base.errors import InvalidInput

VENDORS = {vendor.name: vendor for vendor in (CLAUDE, CODEX, GEMINI, CURSOR, OPENCODE, HERMES)}


def agent_named(name: str) -> str | None:
    """Our name for the agent that a user or an MCP client calls this."""
    spelled = "-".join(name.casefold().split())
    return next((v.name for v in VENDORS.values() if spelled in (v.name, *v.aliases)), None)


def vendor_named(name: str) -> Vendor:
    if agent := agent_named(name):
        return VENDORS[agent]
    raise InvalidInput(f"{name[:40]!r} is not an agent. Choose from {', '.join(VENDORS)}.")
