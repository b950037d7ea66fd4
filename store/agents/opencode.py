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
    in_session,
)
from aimem.store.base.settings import agent_folder


def _read(payload: Payload) -> list[SessionEvent]:
    return in_session(_events(payload), payload["session_id"].text, payload["cwd"].text)


def _events(payload: Payload) -> list[SessionEvent]:
    text = payload["text"].text
    match kind := payload["hook_event_name"].text:
        case "start" | "resume" | "prompt" | "message":
            return [SessionEvent(kind, text=text)]
        case "command":
            return command_event(payload["command"].text, payload["exit_code"].number, text)
        case "edit":
            return edit_event(file.text for file in payload["files"].items)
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
    read=_read,
    reply=lambda payload, text: text,
    wiring=_wiring,
    most_tokens=15_000,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    own = disk.existing(disk.agent_folders["opencode"], "AGENTS.md")
    yield from map(user_level, own or disk.existing([disk.home], ".claude/CLAUDE.md"))
    for name in ("AGENTS.md", "CLAUDE.md"):
        if paths := [path for folder in folders for path in disk.each(folder, name)]:
            yield from map(NoteFile, paths)
            break
    yield from disk.once(_instructions)


def _instructions(disk: DiskScan) -> Iterator[NoteFile]:
    for settings in disk.each(disk.root, "opencode.json"):
        listed = disk.setting(settings, "instructions")
        for pattern in listed if isinstance(listed, list) else ():
            if isinstance(pattern, str):
                yield from map(NoteFile, _matches(disk, pattern.removeprefix("./")))


def _matches(disk: DiskScan, pattern: str) -> list[str]:
    from wcmatch import fnmatch

    fixed = re.split(r"[*?\[]", pattern)[0]
    if fixed == pattern:
        return disk.each(disk.root, pattern)
    # A pattern with no folder of its own would have the whole tree watched.
    candidates = disk.under(disk.find(disk.root, os.path.dirname(fixed)), ".md", ".mdc", ".txt")
    matches = fnmatch.compile(pattern.replace("**/", "*"), flags=fnmatch.DOTMATCH).match
    return [path for path in candidates if matches(disk.name(path))]
