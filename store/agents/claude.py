"""Claude Code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from aimem.store.agents.claude_projects import LONGEST_SLUG, slug
from aimem.store.agents.events import SessionEvent, command_event, edit_event, in_session
from aimem.store.agents.identity import agent_folder
from aimem.store.agents.payload import Payload
from aimem.store.agents.vendor import Vendor, additional_context, opening
from aimem.store.agents.wiring import (
    SERVER,
    Launcher,
    Listed,
    Server,
    SettingsFile,
    command_hook,
    hooks,
    tool_hook,
)

_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
# How the client opens what it writes in the name of the user.
_NOT_TYPED = ("<command-", "<local-command-", "[Request interrupted")


def _read(payload: Payload) -> list[SessionEvent]:
    if payload["cursor_version"]:  # Cursor runs Claude Code's hooks besides its own.
        return []
    return in_session(_events(payload), payload["session_id"].text, payload["cwd"].text)


def _events(payload: Payload) -> list[SessionEvent]:
    tool, arguments = payload["tool_name"].text, payload["tool_input"]
    match payload["hook_event_name"].text:
        case "SessionStart":
            return opening(payload)
        case "UserPromptSubmit":
            return [SessionEvent("prompt", text=payload["prompt"].text)]
        case "PostToolUse":
            return _tool_done(tool, arguments)
        case "PostToolUseFailure" if not payload["is_interrupt"]:
            return _tool_failed(tool, arguments, payload["error"].text)
        case "Stop":
            return [SessionEvent("message", text=payload["last_assistant_message"].text)]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def _tool_done(tool: str, arguments: Payload) -> list[SessionEvent]:
    if tool in _EDITORS:
        return edit_event([arguments["file_path"].text, arguments["notebook_path"].text])
    if tool in _SHELLS and not arguments["run_in_background"]:
        return command_event(arguments["command"].text, 0, "")
    return []


def _tool_failed(tool: str, arguments: Payload, error: str) -> list[SessionEvent]:
    # Without an exit code, the command was refused or never started.
    if tool in _SHELLS and (code := re.match(r"Exit code (-?\d{1,10})\n?", error)):
        return command_event(arguments["command"].text, int(code[1]), error[code.end() :])
    return []


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    folder = agent_folder("claude")
    state = (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    # Without `alwaysLoad` the model would have to search for the tools before using them.
    server = {"type": "stdio", **launcher.server, "alwaysLoad": True}
    command, shells = ("tool_name", "tool_input.command"), "|".join(_SHELLS)
    edited = ("tool_name", "tool_input.file_path", "tool_input.notebook_path")
    wired = hooks(
        # The server is not there yet at the start, and no longer at the end.
        SessionStart=[command_hook(launcher.awaited)],
        UserPromptSubmit=[tool_hook("prompt")],
        PostToolUse=[
            tool_hook(*command, "tool_input.run_in_background", matcher=shells),
            tool_hook(*edited, matcher="|".join(_EDITORS)),
        ],
        PostToolUseFailure=[tool_hook(*command, "error", "is_interrupt", matcher=shells)],
        Stop=[tool_hook("last_assistant_message")],
        SessionEnd=[command_hook(launcher.awaited, timeout=3)],
    )
    allowed = Listed(("permissions", "allow"), f"mcp__{SERVER}")
    return [
        SettingsFile(state, [Server(("mcpServers", SERVER), server)]),
        SettingsFile(folder / "settings.json", [*wired, allowed]),
    ]


def _obstacle() -> str | None:
    path = agent_folder("claude") / "settings.json"
    if Payload.load(path)["disableAllHooks"]:
        return f"Claude Code runs no hooks while disableAllHooks is set in {path}."
    return None


def transcript_files(root: Path) -> Iterator[Path]:
    """Those that may be of sessions in this checkout: a folder's name cannot tell for sure."""
    opening = slug(str(root))[:LONGEST_SLUG]
    return (agent_folder("claude") / "projects").glob(f"{opening}*/*.jsonl")


def transcript_origin(line: Payload) -> tuple[str, str]:
    return line["sessionId"].text, line["cwd"].text


def transcript_events(lines: Iterable[Payload]) -> Iterator[SessionEvent]:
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
                    yield from _tool_failed(tool, arguments, block["content"].prose)
                else:
                    yield from _tool_done(tool, arguments)


CLAUDE = Vendor(
    name="claude",
    title="Claude Code",
    program="claude",
    aliases=("claude-code",),
    prompt_flags=(),
    read=_read,
    reply=additional_context,
    wiring=_wiring,
    obstacle=_obstacle,
)
