"""Gemini CLI: its hooks, wiring and notes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from aimem.store.agents.places import DiskScan, NoteFile, user_level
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
    in_session,
    opening,
)
from aimem.store.base.errors import MB
from aimem.store.base.model import BRIEF_TITLE
from aimem.store.base.settings import agent_folder

_SHELL = "run_shell_command"
_EDITORS = ("write_file", "replace")
_EXIT_CODE = "Exit Code: "  # Given only for a command that failed.
# What the client has the model say to its summary. Quoted in a message, the quotes are escaped.
_COMPACTED = b'"Got it. Thanks for the additional context!"'
_TRANSCRIPT_TAIL = 8 * MB
_FOOTER = rf"({_EXIT_CODE}|Signal: |Background PIDs: |Process Group PGID: )(.*)"
_NAME = "GEMINI.md"
_HOPS = 5


def _read(payload: Payload) -> list[SessionEvent]:
    return in_session(_events(payload), payload["session_id"].text, payload["cwd"].text)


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
        case "AfterTool" if tool in _EDITORS and not response["error"]:
            return edit_event([arguments["file_path"].text])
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
    tools = f"^({'|'.join((_SHELL, *_EDITORS))})$"
    wired = hooks(
        SessionStart=[command_hook(launcher.awaited, name=SERVER)],
        BeforeAgent=[command_hook(launcher.awaited, name=SERVER)],
        # A failure is worth waiting for: there may be a lesson about it.
        AfterTool=[command_hook(launcher.detached(unless=_EXIT_CODE), tools, name=SERVER)],
        AfterAgent=[command_hook(launcher.detached(), name=SERVER)],
        SessionEnd=[command_hook(launcher.awaited, name=SERVER)],
    )
    server = Server(("mcpServers", SERVER), launcher.server | {"trust": True})
    return [SettingsFile(agent_folder("gemini") / "settings.json", [server, *wired])]


GEMINI = Vendor(
    name="gemini",
    title="Gemini CLI",
    program="gemini",
    aliases=("gemini-cli-mcp-client", "gemini-cli"),
    prompt_flags=("-i",),
    read=_read,
    reply=additional_context,
    wiring=_wiring,
    most_tokens=15_000,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    names = _context_names(disk)
    for name in dict.fromkeys([*names, _NAME]):
        for path in disk.existing(disk.agent_folders["gemini"], name):
            yield user_level(path, loaded=name in names, hops=_HOPS)
        for folder in folders:
            for path in disk.each(folder, name):
                yield NoteFile(path, loaded=name in names, hops=_HOPS)
    yield from disk.once(_private_memory)


def _context_names(disk: DiskScan) -> list[str]:
    settings = disk.each(disk.root, ".gemini/settings.json")
    for path in settings + disk.existing(disk.agent_folders["gemini"], "settings.json"):
        value = disk.setting(path, "context", "fileName")
        listed = value if isinstance(value, list) else [value]
        if names := [n for n in listed if isinstance(n, str) and n and n == os.path.basename(n)]:
            return names
    return [_NAME]


def _private_memory(disk: DiskScan) -> Iterator[NoteFile]:
    for folder in disk.agent_folders["gemini"]:
        project = disk.setting(os.path.join(folder, "projects.json"), "projects", disk.root)
        if not isinstance(project, str):
            continue
        for memory in disk.existing([folder], f"tmp/{project}/memory"):
            for path in disk.under(memory, ".md"):
                is_index = path == os.path.join(memory, "MEMORY.md")
                yield NoteFile(path, loaded=is_index, personal=True, author="gemini")
