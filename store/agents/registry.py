"""Every agent that we know: by name, by where it keeps notes, and by its transcripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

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
from aimem.store.agents.vendor import Payload, SessionEvent, Vendor, in_session, within
from aimem.store.base.errors import MB, InvalidInput
from aimem.store.base.git import Repository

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
_HEAD, _TAIL = 2 * MB, 16 * MB  # Of a longer file: the goal is at one end, the state at the other.
_ORIGIN_LINES = 50
_MOST_FILES = 2000


def agent_named(name: str) -> str | None:
    """Our name for the agent that a user or an MCP client calls this."""
    spelled = "-".join(name.casefold().split())
    return next((v.name for v in VENDORS.values() if spelled in (v.name, *v.aliases)), None)


def vendor_named(name: str) -> Vendor:
    if agent := agent_named(name):
        return VENDORS[agent]
    raise InvalidInput(f"{name[:40]!r} is not an agent. Choose from {', '.join(VENDORS)}.")


class Transcript(NamedTuple):
    """Its events are neither redacted nor cut. Their files are relative to the checkout."""

    agent: str
    session: str
    time: int
    events: tuple[SessionEvent, ...]


class _Format(NamedTuple):
    agent: str
    files: Callable[[Path], Iterable[Path]]
    origin: Callable[[Payload], tuple[str, str]]  # The session and its directory, if a line says.
    events: Callable[[Iterable[Payload]], Iterable[SessionEvent]]


_FORMATS = (
    _Format("claude", claude.transcript_files, claude.transcript_origin, claude.transcript_events),
    _Format("codex", codex.transcript_files, codex.transcript_origin, codex.transcript_events),
)


def newest_transcript(root: Path, since: float = 0) -> Transcript | None:
    """The last session in this checkout in which something was asked."""
    found = []
    for format in _FORMATS:
        for path in format.files(root):
            with suppress(OSError):
                if path.is_file() and (time := path.stat().st_mtime) >= since:
                    found.append((time, path, format))
    found.sort(key=lambda candidate: candidate[:2], reverse=True)
    for time, path, format in found[:_MOST_FILES]:
        with suppress(OSError):
            session, directory = _origin(path, format)
            if not session or not _is_in_checkout(directory, root):
                continue
            events = in_session(format.events(_lines(path)), session, directory)
            if any(event.kind == "prompt" for event in events):
                placed = tuple(within(root, event) for event in events)
                return Transcript(format.agent, session, int(time), placed)
    return None


def _origin(path: Path, format: _Format) -> tuple[str, str]:
    origins = map(format.origin, islice(_lines(path), _ORIGIN_LINES))
    return next((origin for origin in origins if origin[1]), ("", ""))


def _is_in_checkout(directory: str, root: Path) -> bool:
    try:
        path = Path(os.path.realpath(directory))
    except ValueError:
        return False
    repository = Repository.holding(path) if path.is_relative_to(root) else None
    return (repository.root if repository else path) == root


def _lines(path: Path) -> Iterator[Payload]:
    """A line that is cut or damaged reads as an empty one."""
    with open(path, "rb") as file:
        tail = os.fstat(file.fileno()).st_size - _TAIL
        while line := file.readline(_TAIL):
            yield Payload.parse(line)
            if _HEAD < file.tell() < tail:
                file.seek(tail)
