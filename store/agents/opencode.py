"""OpenCode. It has plugins instead of hooks; ours, opencode.js, sends what is read here."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from aimem.store.agents.places import DiskScan, NoteFile, user_level
from aimem.store.agents.vendor import (
    SERVER,
    Launcher,
    Payload,
    Plugin,
    Server,
    SessionEvent,
    SettingsFile,
    Vendor,
    Wiring,
    command_event,
    edit_event,
    reader_of,
    touch_event,
)
from aimem.store.base.files import is_within
from aimem.store.base.settings import agent_folder, loading_switches

_CONFIGS = ("opencode.json", "opencode.jsonc")


def _events(payload: Payload) -> list[SessionEvent]:
    text = payload["text"].text
    match kind := payload["hook_event_name"].text:
        case "start" | "resume" | "prompt" | "message":
            return [SessionEvent(kind, text=text)]
        case "command":
            return command_event(payload["command"].text, payload["exit_code"].number, text)
        case "edit" | "read":
            files = payload["files"].texts
            heard = touch_event(files, payload["subagent"].text) if payload["heard"] else []
            return edit_event(files if kind == "edit" else ()) + heard
    return []


def _wiring(launcher: Launcher) -> list[Wiring]:
    folder = agent_folder("opencode")
    plain, commented = folder / "opencode.json", folder / "opencode.jsonc"
    # OpenCode reads both. Our entry stays where it is if the other file appears later.
    in_commented = commented.exists() and not Payload.load(plain)["mcp"][SERVER]
    command = [launcher.server["command"], *launcher.server["args"]]
    server = Server(("mcp", SERVER), {"type": "local", "command": command})
    template = Path(__file__).with_suffix(".js").read_text("utf-8")
    plugin = template.replace('["aimem", "hook", "opencode"]', json.dumps(launcher.hook_argv))
    return [
        SettingsFile(commented if in_commented else plain, [server]),
        Plugin(folder / "plugins" / "aimem.js", plugin),
    ]


OPENCODE = Vendor(
    name="opencode",
    title="OpenCode",
    program="opencode",
    aliases=(),
    prompt_flags=("--prompt",),
    read=reader_of(_events),
    reply=lambda payload, text: text,
    wiring=_wiring,
    most_tokens=15_000,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    off = next((name for name in loading_switches() if name.startswith("OPENCODE_")), None)
    for note in _notes(disk, folders):
        yield note.never(f"{off} is set.") if off and note.path.endswith("CLAUDE.md") else note


def _notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    users = disk.agent_folders["opencode"]
    own = disk.existing(users, "AGENTS.md") + disk.existing([disk.home], ".claude/CLAUDE.md")
    yield from disk.first_of(map(user_level, own))
    first, second = (
        [note for folder in folders for note in disk.notes(folder, name)]
        for name in ("AGENTS.md", "CLAUDE.md")
    )
    yield from first
    rival = next((note for note in first if note.when == "start"), None)
    yield from (note.never(disk.displaced_by(rival)) if rival else note for note in second)
    for path in (
        path for name in (*_CONFIGS, "config.json") for path in disk.existing(users, name)
    ):
        yield from _instructions(disk, path, folders, is_users=True)
    for folder in folders:
        for path in disk.each(folder, *_CONFIGS, *(f".opencode/{name}" for name in _CONFIGS)):
            yield from _instructions(disk, path, folders, is_users=False)


def _instructions(
    disk: DiskScan, config: str, folders: Sequence[str], *, is_users: bool
) -> Iterator[NoteFile]:
    """A relative pattern is tried in every folder from the root down."""
    for listed in disk.settings(config)["instructions"].paths:
        pattern = disk.home + listed[1:] if listed.startswith("~/") else listed
        for folder in () if "://" in pattern else folders:
            path = os.path.normpath(os.path.join(folder, pattern))
            is_outside = not is_within(path, disk.root)
            if is_outside and not is_users:  # A repository never brings in a file from outside.
                continue
            if re.search(r"[*?\[{]", pattern):
                paths = disk.glob(folder, pattern)
            else:
                paths = [path] if disk.exists(path) else []
                disk.other_names.update({pattern} & {os.path.basename(path)})
            yield from map(user_level if is_outside else NoteFile, paths)
