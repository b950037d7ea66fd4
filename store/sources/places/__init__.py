"""Where each agent keeps its notes: a file for each vendor.

A search is given the folders from the checkout's root down to where the agent starts. It yields
every file that the vendor keeps there or at user level, marked with whether the agent loads it.
"""

from collections.abc import Callable, Iterator, Sequence

from aimem.store.sources.look import Look, Place
from aimem.store.sources.places import (
    claude,
    cline,
    codex,
    copilot,
    cursor,
    decision_records,
    gemini,
    hermes,
    opencode,
    serena,
    windsurf,
)

SEARCHES: dict[str, Callable[[Look, Sequence[str]], Iterator[Place]]] = {
    "claude": claude.search,
    "codex": codex.search,
    "gemini": gemini.search,
    "cursor": cursor.search,
    "opencode": opencode.search,
    "hermes": hermes.search,
    "copilot": copilot.search,
    "windsurf": windsurf.search,
    "cline": cline.search,
    "serena": serena.search,
    "decision records": decision_records.search,
}
