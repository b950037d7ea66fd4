"""Cursor, as its documentation describes it: its hooks, wiring and rules."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from aimem.store.agents.places import DiskScan, NoteFile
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
    hooks,
    in_session,
    touch_event,
)
from aimem.store.base.settings import agent_folder

_SHELL = "Shell"
_FILE_TOOLS = ("Read", "Write")
_PROMPT = "beforeSubmitPrompt"


def _read(payload: Payload) -> list[SessionEvent]:
    roots = [root.text for root in payload["workspace_roots"].items]
    if not roots:  # A window with no folder. The hook's own directory is Cursor's, not a project.
        return []
    return in_session(_events(payload), payload["conversation_id"].text, roots[0])


def _events(payload: Payload) -> list[SessionEvent]:
    command = payload["tool_input"]["command"].text if payload["tool_name"].text == _SHELL else ""
    match payload["hook_event_name"].text:
        case "sessionStart":
            return [SessionEvent("start")]
        case "beforeSubmitPrompt":
            return [SessionEvent("prompt", text=payload["prompt"].text)]
        case "postToolUse" if payload["tool_name"].text in _FILE_TOOLS:
            return touch_event(payload["tool_input"][key].text for key in ("file_path", "path"))
        case "postToolUse":
            result = payload["tool_output"]
            output = "".join(result[stream].text for stream in ("output", "stdout", "stderr"))
            return command_event(command, result["exitCode"].number or 0, output)
        case "postToolUseFailure" if command and _ran_to_its_end(payload):
            return [SessionEvent("failure", text=payload["error_message"].text, command=command)]
        case "afterFileEdit":
            return edit_event([payload["file_path"].text])
        case "afterAgentResponse":
            return [SessionEvent("message", text=payload["text"].text)]
        case "preCompact":
            return [SessionEvent("compaction")]
        case "sessionEnd":
            return [SessionEvent("end")]
    return []


def _ran_to_its_end(payload: Payload) -> bool:
    return not payload["is_interrupt"] and payload["failure_type"].text != "permission_denied"


def _reply(payload: Payload, text: str) -> str:
    reply = {"continue": True} if payload["hook_event_name"].text == _PROMPT else {}
    return json.dumps(reply | ({"additional_context": text} if text else {}))


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    folder = agent_folder("cursor")
    awaited, detached = {"command": launcher.awaited}, {"command": launcher.detached()}
    wired = hooks(
        sessionStart=[awaited],
        beforeSubmitPrompt=[awaited],
        postToolUse=[detached | {"matcher": _SHELL}, awaited | {"matcher": "|".join(_FILE_TOOLS)}],
        postToolUseFailure=[awaited | {"matcher": _SHELL}],
        afterFileEdit=[detached],
        afterAgentResponse=[detached],
        preCompact=[detached],
        sessionEnd=[awaited],
    )
    server = {"type": "stdio", **launcher.server_with_places}
    # Cursor does not promise to start a server in the open folder.
    server["args"] = [*server["args"], "-C", "${workspaceFolder}"]
    return [
        SettingsFile(folder / "mcp.json", [Server(("mcpServers", SERVER), server)]),
        SettingsFile(folder / "hooks.json", [Default(("version",), 1, shared=True), *wired]),
    ]


CURSOR = Vendor(
    name="cursor",
    title="Cursor",
    program="cursor-agent",
    aliases=("cursor-vscode", "cursor-agent"),
    prompt_flags=(),
    read=_read,
    reply=_reply,
    wiring=_wiring,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from disk.notes(disk.root, "CLAUDE.md")
    for folder in folders:
        yield from disk.notes(folder, "AGENTS.md", ".cursorrules")
        yield from rules_in(disk, folder)


def rules_in(disk: DiskScan, folder: str) -> Iterator[NoteFile]:
    for path in disk.under(disk.find(folder, ".cursor/rules"), ".mdc"):
        rule = NoteFile(path, hops=1)
        if str(disk.front_matter(path).get("alwaysapply")).lower() != "true":
            rule = disk.for_some_files(rule, folder, "globs").later()
            rule = rule._replace(scope=rule.scope or ())
        yield rule
