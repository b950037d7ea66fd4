"""Codex: its hooks, wiring and notes."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aimem.store.agents.places import DiskScan, NoteFile, user_level
from aimem.store.agents.vendor import (
    PLACE_VARIABLES,
    SERVER,
    Default,
    Launcher,
    Payload,
    Server,
    SessionEvent,
    SettingsFile,
    Vendor,
    additional_context,
    command_event,
    command_hook,
    edit_event,
    hooks,
    in_session,
    is_our_command,
    opening,
    tool_hook,
)
from aimem.store.base.errors import KB, MB, byte_size
from aimem.store.base.settings import agent_folder

_PATCHED_FILE = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)"
# How far back to look for a command in the transcript, and how long to wait before each disk.
_LOOKS = ((64 * KB, 0), (4 * MB, 0), (4 * MB, 0.005), (4 * MB, 0.02))
_NAMES = ("AGENTS.override.md", "AGENTS.md")  # The first that exists is loaded.
_PROJECT_BYTES = 32_768  # For all of a project's files together.


def _read(payload: Payload) -> list[SessionEvent]:
    directory = payload["cwd"].text
    if Path(directory) == agent_folder("codex") / "memories":  # Codex, tidying its own notes.
        return []
    return in_session(_events(payload), payload["session_id"].text, directory)


def _events(payload: Payload) -> list[SessionEvent]:
    tool, command = payload["tool_name"].text, payload["tool_input"]["command"].text
    match payload["hook_event_name"].text:
        case "SessionStart":
            return opening(payload)
        case "UserPromptSubmit":
            return [SessionEvent("prompt", text=payload["prompt"].text)]
        case "PostToolUse" if tool == "apply_patch":
            return edit_event(re.findall(_PATCHED_FILE, command))
        case "PostToolUse" if tool == "Bash":
            code = _exit_code(payload["transcript_path"].text, payload["tool_use_id"].text)
            return command_event(command, code, payload["tool_response"].text)
        case "Stop":
            return [SessionEvent("message", text=payload["last_assistant_message"].text)]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def _exit_code(transcript: str, call: str) -> int | None:
    """To a hook a failed command looks like any other; only the transcript tells them apart."""
    if not call or not os.path.isfile(transcript):
        return None
    mark = call.encode(errors="replace")
    with open(transcript, "rb") as file:
        for size, pause in _LOOKS:
            if pause:
                time.sleep(pause)
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            for line in reversed(file.read(size).split(b"\n")):
                item = Payload.parse(line if mark in line else "")["payload"]["item"]
                if item["id"].text == call and item["type"].text == "CommandExecution":
                    return item["exit_code"].number
    return None


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    folder = agent_folder("codex")
    server = launcher.server | {"env_vars": list(PLACE_VARIABLES)}
    # Codex fails a hook that names a field which the payload lacks.
    used = ("tool_name", "tool_input", "tool_response", "tool_use_id", "transcript_path")
    wired = hooks(
        SessionStart=[command_hook(launcher.awaited)],
        UserPromptSubmit=[tool_hook("prompt")],
        PostToolUse=[tool_hook(*used, matcher="^(Bash|apply_patch)$")],
        Stop=[tool_hook("last_assistant_message")],
        SessionEnd=[command_hook(launcher.awaited, timeout=3)],
    )
    # By default Codex waits about a second for a server, which is how long ours takes to start.
    patience = Default(("mcp_optional_startup_grace_ms",), 5000)
    return [
        SettingsFile(folder / "config.toml", [patience, Server(("mcp_servers", SERVER), server)]),
        SettingsFile(folder / "hooks.json", wired),
    ]


def _obstacle() -> str | None:
    import tomllib

    folder = agent_folder("codex")
    try:
        config = Payload(tomllib.loads((folder / "config.toml").read_text("utf-8-sig")))
    except (OSError, ValueError, RecursionError):
        config = Payload(None)
    groups = Payload.load(folder / "hooks.json")["hooks"]["SessionStart"].items
    for position, group in enumerate(groups):
        key = f"{folder / 'hooks.json'}:session_start:{position}:0"
        ours = any(is_our_command(handler["command"].text) for handler in group["hooks"].items)
        if ours and config["hooks"]["state"][key]["trusted_hash"]:
            return None
    return "Codex skips hooks until you trust them: start it, and approve aimem's in /hooks."


CODEX = Vendor(
    name="codex",
    title="Codex",
    program="codex",
    aliases=("codex-mcp-client", "codex-cli"),
    prompt_flags=(),
    read=_read,
    reply=additional_context,
    wiring=_wiring,
    obstacle=_obstacle,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from disk.once(_user_level)
    left = _project_bytes(disk)
    for folder in folders:
        for n, path in enumerate(disk.each(folder, *_NAMES)):
            yield NoteFile(path, loaded=n == 0, max_bytes=left)
            left = max(left - byte_size(disk.text(path)), 0) if n == 0 else left


def _project_bytes(disk: DiskScan) -> int:
    configs = (_config(disk, folder) for folder in disk.agent_folders["codex"])
    sizes = (config.get("project_doc_max_bytes") for config in configs)
    return next((size for size in sizes if type(size) is int), _PROJECT_BYTES)


def _config(disk: DiskScan, folder: str) -> dict[str, Any]:
    path = os.path.join(folder, "config.toml")
    text = disk.text(path) if disk.exists(path) else ""
    if "memories" not in text and "project_doc_max_bytes" not in text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _user_level(disk: DiskScan) -> Iterator[NoteFile]:
    for folder in disk.agent_folders["codex"]:
        found = [path for name in _NAMES for path in disk.existing([folder], name)]
        for n, path in enumerate(found):
            yield user_level(path, loaded=n == 0)
        # Codex writes these afresh from its own records, so an edit would be lost.
        for path in disk.existing([folder], "memories/memory_summary.md"):
            features = _config(disk, folder).get("features")
            loaded = isinstance(features, dict) and features.get("memories") is True
            yield user_level(path, loaded=loaded, author="codex", read_only=True)
        for path in disk.existing([folder], "memories/MEMORY.md"):
            yield NoteFile(
                path, False, "task-groups", personal=True, author="codex", read_only=True
            )
