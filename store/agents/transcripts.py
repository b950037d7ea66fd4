"""Reads the transcripts that agents keep of their sessions."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from aimem.store.agents import claude
from aimem.store.agents.vendor import (
    Payload,
    SessionEvent,
    command_event,
    edit_event,
    in_session,
    within,
)
from aimem.store.base.errors import MB
from aimem.store.base.git import Repository
from aimem.store.base.settings import agent_folder

_HEAD, _TAIL = 2 * MB, 16 * MB  # Of a longer file: the goal is at one end, the state at the other.
_ORIGIN_LINES = 50
_MOST_FILES = 2000
# How the client opens what it writes in the name of the user.
_NOT_TYPED = ("<command-", "<local-command-", "[Request interrupted")


def _claude_files(root: Path) -> Iterator[Path]:
    """Those that may be of sessions in this checkout: a folder's name cannot tell for sure."""
    opening = claude.slug(str(root))[: claude.LONGEST_SLUG]
    return (agent_folder("claude") / "projects").glob(f"{opening}*/*.jsonl")


def _claude_origin(line: Payload) -> tuple[str, str]:
    return line["sessionId"].text, line["cwd"].text


def _claude_events(lines: Iterable[Payload]) -> Iterator[SessionEvent]:
    calls: dict[str, Payload] = {}
    for line in lines:
        if line["isMeta"] or line["isCompactSummary"] or line["isSidechain"]:
            continue
        role, content = line["type"].text, line["message"]["content"]
        said = content.prose
        if said and role == "assistant" and not line["isApiErrorMessage"]:
            yield SessionEvent("message", text=said)
        elif said and role == "user" and not said.startswith(_NOT_TYPED):
            yield SessionEvent("prompt", text=said)
        for block in content.items:
            if block["type"].text == "tool_use":
                calls[block["id"].text] = block
            elif call := calls.pop(block["tool_use_id"].text, None):
                tool, arguments = call["name"].text, call["input"]
                if block["is_error"]:
                    yield from claude.tool_failed(tool, arguments, block["content"].prose)
                else:
                    yield from claude.tool_done(tool, arguments)


def _codex_files(root: Path) -> Iterator[Path]:
    """All of them, as Codex files its sessions by day."""
    return (agent_folder("codex") / "sessions").glob("*/*/*/rollout-*.jsonl")


def _codex_origin(line: Payload) -> tuple[str, str]:
    about = line["payload"] if line["type"].text == "session_meta" else Payload(None)
    # A subagent's transcript holds a part of the work, and not what the user asked for.
    return "" if about["source"]["subagent"] else about["id"].text, about["cwd"].text


def _codex_events(lines: Iterable[Payload]) -> Iterator[SessionEvent]:
    for line in lines:
        if line["type"].text != "event_msg":  # Other lines mix injected text in with the user's.
            continue
        record = line["payload"]
        item = record["item"] if record["type"].text == "item_completed" else record
        match item["type"].text:
            case "UserMessage" | "user_message":
                yield SessionEvent("prompt", text=item["content"].prose or item["message"].text)
            case "AgentMessage" | "agent_message":
                yield SessionEvent("message", text=item["content"].prose or item["message"].text)
            case "CommandExecution":
                command = _typed([word.text for word in item["command"].items])
                output = item["aggregated_output"].text
                yield from command_event(command, item["exit_code"].number, output)
            case "FileChange" if item["status"].text == "completed":
                yield from edit_event(item["changes"].names)


def _typed(argv: list[str]) -> str:
    """The command as the model wrote it, without the shell that ran it."""
    import shlex

    through_shell = len(argv) >= 3 and argv[-2] in ("-c", "-lc", "-Command")
    return argv[-1] if through_shell else shlex.join(argv)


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
    _Format("claude", _claude_files, _claude_origin, _claude_events),
    _Format("codex", _codex_files, _codex_origin, _codex_events),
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
