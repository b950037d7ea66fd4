"""Gemini CLI: its hooks, wiring and notes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from aimem.store.agents.places import DiskScan, Import, NoteFile, load_settings, user_level
from aimem.store.agents.vendor import (
    SERVER,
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
    opening,
    reader_of,
    touch_event,
)
from aimem.store.base.errors import MB
from aimem.store.base.files import is_within
from aimem.store.base.model import BRIEF_TITLE
from aimem.store.base.settings import agent_folder

_SHELL = "run_shell_command"
_EDITORS = ("write_file", "replace")
_READER = "read_file"
_EXIT_CODE = "Exit Code: "  # Given only for a command that failed.
# What the client has the model say to its summary. Quoted in a message, the quotes are escaped.
_COMPACTED = b'"Got it. Thanks for the additional context!"'
_TRANSCRIPT_TAIL = 8 * MB
_FOOTER = rf"({_EXIT_CODE}|Signal: |Background PIDs: |Process Group PGID: )(.*)"
_NAME = "GEMINI.md"
_HOPS = 5


def _events(payload: Payload) -> list[SessionEvent]:
    tool, arguments = payload["tool_name"].text, payload["tool_input"]
    response = payload["tool_response"]
    match payload["hook_event_name"].text:
        case "SessionStart":
            return opening(payload)
        case "BeforeAgent":
            prompt = SessionEvent("prompt", text=_typed(payload["prompt"].text))
            has_brief = BRIEF_TITLE in payload["prompt"].text  # From this headless run's start.
            lost = not has_brief and _lost_the_brief(payload["transcript_path"].text)
            return [SessionEvent("resume"), prompt] if lost else [prompt]
        case "AfterTool" if tool == _SHELL and not arguments["is_background"]:
            return command_event(
                arguments["command"].text, *shell_outcome(response["llmContent"].prose)
            )
        case "AfterTool" if tool in (_READER, *_EDITORS) and not response["error"]:
            paths = [arguments["file_path"].text]
            return edit_event(paths if tool in _EDITORS else ()) + touch_event(paths)
        case "AfterAgent":
            return [SessionEvent("message", text=payload["prompt_response"].text)]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def _typed(prompt: str) -> str:
    """The prompt without what the start hook injected, which a headless run puts before it."""
    injected = prompt.startswith("<hook_context>")
    return prompt.partition("</hook_context>")[2].strip() if injected else prompt


def _lost_the_brief(transcript: str) -> bool:
    """Gemini CLI has no event for a compaction that took place, but writes down what one left."""
    if not os.path.isfile(transcript):
        return False
    with open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL, 0))
        tail = file.read()
    return tail.rfind(_COMPACTED) > tail.rfind(BRIEF_TITLE.encode())


def shell_outcome(report: str) -> tuple[int | None, str]:
    """The exit code and the output, from the report that the model gets."""
    report = report.strip().removeprefix("<untrusted_context>").removesuffix("</untrusted_context>")
    lines, footer = report.strip().split("\n"), {}
    while lines and (field := re.fullmatch(_FOOTER, lines[-1])) and field[1] not in footer:
        footer[field[1]] = field[2]
        lines.pop()
    output, code = "\n".join(lines), footer.get(_EXIT_CODE, "0")
    finished = output.startswith("Output: ") and "Signal: " not in footer
    known = finished and re.fullmatch(r"-?\d{1,10}", code)
    return int(code) if known else None, output.removeprefix("Output: ")


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    def hook(command: str, *tools: str) -> dict[str, Any]:
        matcher = f"^({'|'.join(tools)})$" if tools else None
        command = command if launcher.has_sh else launcher.for_powershell
        return command_hook(command, matcher, name=SERVER)

    wired = hooks(
        SessionStart=[hook(launcher.awaited)],
        BeforeAgent=[hook(launcher.awaited)],
        AfterTool=[
            # A failure is worth waiting for: there may be a lesson about it.
            hook(launcher.detached(unless=_EXIT_CODE), _SHELL),
            hook(launcher.awaited, _READER, *_EDITORS),
        ],
        AfterAgent=[hook(launcher.detached())],
        SessionEnd=[hook(launcher.awaited)],
    )
    server = Server(("mcpServers", SERVER), launcher.server | {"trust": True})
    return [SettingsFile(agent_folder("gemini") / "settings.json", [server, *wired])]


def _obstacle(start: Path) -> str | None:
    folder = agent_folder("gemini")
    paths = [start / ".gemini" / "settings.json", folder / "settings.json"]
    is_on = False
    for path in paths:
        config = load_settings(path)["hooksConfig"]
        if config["enabled"].flag is False and not is_on:
            return f"Gemini CLI runs no hooks while hooksConfig.enabled is false in {path}."
        if SERVER in config["disabled"].texts:
            return f"Gemini CLI skips our hooks while hooksConfig.disabled names aimem in {path}."
        is_on |= bool(config["enabled"])
    return None


GEMINI = Vendor(
    name="gemini",
    title="Gemini CLI",
    program="gemini",
    aliases=("gemini-cli-mcp-client", "gemini-cli"),
    prompt_flags=("-i",),
    read=reader_of(_events),
    reply=additional_context,
    wiring=_wiring,
    obstacle=_obstacle,
    most_tokens=15_000,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    users, start = disk.agent_folders["gemini"], folders[-1]
    distrust = any(_distrusts(disk.settings(f, "trustedFolders.json"), start) for f in users)
    # It reads the project's settings only in the folder where it starts.
    own = [] if distrust else disk.each(start, ".gemini/settings.json")
    layers = map(disk.settings, own + disk.existing(users, "settings.json"))
    added = next(filter(None, (layer["context"]["fileName"].paths for layer in layers)), [])
    names = dict.fromkeys([*(name for name in added if name == os.path.basename(name)), _NAME])
    disk.other_names.update(names.keys() - {_NAME})
    for name in names:
        for path in disk.existing(users, name):
            yield user_level(path, hops=_HOPS, follow=partial(_imported, os.path.dirname(path)))
        for folder in folders:
            for note in disk.notes(folder, name, hops=_HOPS, follow=partial(_imported, disk.root)):
                yield note.never("The folder is not trusted in Gemini CLI.") if distrust else note
    yield from disk.once(_private_memory)


def _distrusts(rules: Payload, start: str) -> bool:
    """The longest rule decides. Without one it asks, and is as a rule told to trust."""
    for path in sorted(rules.names, key=len, reverse=True):
        level = rules[path].text
        if is_within(start, os.path.dirname(path) if level == "TRUST_PARENT" else path):
            return level == "DO_NOT_TRUST"
    return False


def _imported(top: str, written: Import, note: NoteFile) -> NoteFile:
    if written.before or written.after or " " in written.target:
        why = "Gemini CLI needs a space on each side of an import, and none inside it."
    elif not re.match(r"[./A-Za-z]", written.target):
        why = "Gemini CLI needs an import to start with a letter, . or /."
    elif not is_within(note.path, os.path.realpath(top)):
        why = f"Gemini CLI imports nothing from outside {top}."
    else:
        return note
    return note.never(why, note.mistake)


def _private_memory(disk: DiskScan) -> Iterator[NoteFile]:
    for folder in disk.agent_folders["gemini"]:
        project = disk.settings(folder, "projects.json")["projects"][disk.root].text
        for memory in disk.existing([folder], f"tmp/{project}/memory") if project else ():
            for path in disk.under(memory, ".md"):
                note = NoteFile(path, personal=True, author="gemini")
                yield note if path == os.path.join(memory, "MEMORY.md") else note.later()
