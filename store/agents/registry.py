"""Every agent that we know: by name, and by where it keeps notes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from aimem.store.agents import claude, codex, cursor, gemini, hermes, opencode
from aimem.store.agents.places import (
    DiskScan,
    NoteFile,
    cline_notes,
    copilot_notes,
    decision_records,
    serena_notes,
    windsurf_notes,
)
from aimem.store.agents.vendor import Vendor
from aimem.store.base.errors import InvalidInput

_WIRED = claude.CLAUDE, codex.CODEX, gemini.GEMINI, cursor.CURSOR, opencode.OPENCODE, hermes.HERMES
VENDORS = {vendor.name: vendor for vendor in _WIRED}
# A search is given the folders from the checkout's root down to where the agent starts. It yields
# every file that the vendor keeps there or at user level, marked with whether the agent loads it.
SEARCHES: dict[str, Callable[[DiskScan, Sequence[str]], Iterator[NoteFile]]] = {
    "claude": claude.find_notes,
    "codex": codex.find_notes,
    "gemini": gemini.find_notes,
    "cursor": cursor.find_notes,
    "opencode": opencode.find_notes,
    "hermes": hermes.find_notes,
    "copilot": copilot_notes,
    "windsurf": windsurf_notes,
    "cline": cline_notes,
    "serena": serena_notes,
    "decision records": decision_records,
}


def agent_named(name: str) -> str | None:
    """Our name for the agent that a user or an MCP client calls this."""
    spelled = "-".join(name.casefold().split())
    return next((v.name for v in VENDORS.values() if spelled in (v.name, *v.aliases)), None)


def vendor_named(name: str) -> Vendor:
    if agent := agent_named(name):
        return VENDORS[agent]
    raise InvalidInput(f"{name[:40]!r} is not an agent. Choose from {', '.join(VENDORS)}.")
