"""GitHub Copilot CLI: its hooks, wiring and instructions."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from aimem.store.agents.places import (
    EVERY_FILE,
    DiskScan,
    Import,
    NoteFile,
    load_settings,
    user_level,
)
from aimem.store.agents.vendor import (
    SERVER,
    Default,
    Launcher,
    Payload,
    Server,
    SessionEvent,
    SettingsFile,
    Vendor,
    command_event,
    edit_event,
    files_patched,
    files_shown,
    hooks,
    opening,
    reader_of,
    touch_event,
)
from aimem.store.base.errors import MB
from aimem.store.base.git import Repository
from aimem.store.base.settings import agent_folder

_SHELL, _READER, _EDITORS = "Bash", "Read", ("Write", "Edit")
_FOOTER = r"\n?<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,10})>\s*\Z"
_TRANSCRIPT_TAIL = 1 * MB
_HOPS = 8
_IMPORTING = (".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md")
_SUFFIX = ".instructions.md"


def _events(payload: Payload) -> list[SessionEvent]:
    """Hooks that are named as Claude Code's get payloads and tool names much like its own."""
    tool, arguments = payload["tool_name"].text, payload["tool_input"]
    match payload["hook_event_name"].text:
        case "SessionStart":
            return opening(payload)
        case "UserPromptSubmit":
            return [SessionEvent("prompt", text=payload["prompt"].text)]
        case "PostToolUse" if tool == _SHELL:
            command, output = (
                arguments["command"].text,
                payload["tool_result"]["text_result_for_llm"].text,
            )
            return command_event(command, *shell_outcome(output)) + touch_event(
                files_shown(command)
            )
        case "PostToolUse" if tool in (_READER, *_EDITORS):
            patch = arguments.text or arguments["input"].text
            paths = [arguments["path"].text, *files_patched(patch)]
            return edit_event(paths if tool in _EDITORS else ()) + touch_event(paths)
        case "PreCompact":
            return [SessionEvent("compaction")]
        case "Stop":
            return [SessionEvent("message", text=_last_message(payload["transcript_path"].text))]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def shell_outcome(report: str) -> tuple[int | None, str]:
    """The exit code and the output, from the report that the model gets."""
    footer = re.search(_FOOTER, report[-200:])
    return (int(footer[1]), report.removesuffix(footer[0])) if footer else (None, report)


def _last_message(transcript: str) -> str:
    if not os.path.isfile(transcript):
        return ""
    with open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL, 0))
        lines = [line for line in file if b'"assistant.message"' in line]
    said = (e for e in map(Payload.parse, reversed(lines)) if e["type"].text == "assistant.message")
    return next(filter(None, (event["data"]["content"].text for event in said)), "")


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    def hook(command: str, *tools: str) -> list[dict[str, Any]]:
        handler = {"type": "command", "bash": command, "powershell": launcher.for_powershell}
        return [handler | ({"matcher": "|".join(tools)} if tools else {})]

    folder, posix = agent_folder("copilot"), launcher._replace(has_sh=True)
    wired = hooks(
        SessionStart=hook(posix.awaited),
        UserPromptSubmit=hook(posix.awaited),
        PostToolUse=hook(posix.awaited, _SHELL, _READER, *_EDITORS),
        PreCompact=hook(posix.awaited),
        Stop=hook(posix.awaited),
        SessionEnd=hook(posix.awaited),
    )
    server = Server(("mcpServers", SERVER), {"type": "local", **launcher.server, "tools": ["*"]})
    version = Default(("version",), 1, shared=True)
    return [
        SettingsFile(folder / "mcp-config.json", [server]),
        SettingsFile(folder / "hooks" / "aimem.json", [version, *wired]),
    ]


def _obstacle(start: Path) -> str | None:
    repository = Repository.holding(start)
    own = (repository.root if repository else start) / ".github" / "copilot"
    paths = (
        own / "settings.local.json",
        own / "settings.json",
        agent_folder("copilot") / "settings.json",
    )
    for path in paths:
        if (is_off := load_settings(path)["disableAllHooks"].flag) is not None:
            cause = f"Copilot CLI runs no hooks while disableAllHooks is set in {path}."
            return cause if is_off else None
    return None


COPILOT = Vendor(
    name="copilot",
    title="GitHub Copilot CLI",
    program="copilot",
    aliases=("copilot-cli", "github-copilot", "github-copilot-cli"),
    prompt_flags=("-i",),
    read=reader_of(_events),
    reply=lambda payload, text: json.dumps({"additionalContext": text}) if text else "",
    wiring=_wiring,
    obstacle=_obstacle,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    """It takes a file's name in any letter case."""
    follow, users = partial(_imported, disk), disk.agent_folders["copilot"]
    for path in disk.existing(users, "copilot-instructions.md"):
        yield user_level(path, hops=_HOPS, follow=follow)
    for folder in disk.existing(users, "instructions"):
        yield from (_rule(disk, user_level(path), disk.root) for path in disk.under(folder, ".md"))
    for folder in folders:
        for path in disk.each(folder, *_IMPORTING):
            yield NoteFile(path, hops=_HOPS, follow=follow)
        yield from map(NoteFile, disk.each(folder, "GEMINI.md"))
    for folder in dict.fromkeys([disk.root, folders[-1]]):
        for path in disk.under(disk.find(folder, ".github/instructions"), ".md"):
            yield _rule(disk, NoteFile(path), folder)
        for path in disk.under(disk.find(folder, ".claude/rules"), ".md"):
            yield _scoped(disk, NoteFile(path), folder, "paths")


def _scoped(disk: DiskScan, rule: NoteFile, folder: str, key: str) -> NoteFile:
    scoped = disk.for_some_files(rule, folder, key)
    return scoped if set(scoped.globs).isdisjoint(EVERY_FILE) else rule


def _rule(disk: DiskScan, rule: NoteFile, folder: str) -> NoteFile:
    rule = _scoped(disk, rule, folder, "applyto")
    if not rule.path.endswith(_SUFFIX):
        return rule.never(f"Its name must end in {_SUFFIX}.")
    if "coding-agent" in str(disk.front_matter(rule.path).get("excludeagent")):
        return rule.never("Its excludeAgent keeps it for code review.")
    return rule


def _imported(disk: DiskScan, written: Import, note: NoteFile) -> NoteFile:
    is_apart = written.before in ("", "(") and not written.after.strip(".,:;)")
    if is_apart and " " not in written.target and not written.target.startswith(("~", "/")):
        return note
    why = "Copilot CLI follows only a relative import that stands between spaces."
    return note.never(why, note.mistake if disk.uses("copilot") else None)
