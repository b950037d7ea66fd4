"""Hermes Agent: its hooks, wiring and notes."""

from __future__ import annotations

import json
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
    command_event,
    edit_event,
    hooks,
    in_session,
    is_our_command,
)
from aimem.store.base.model import BRIEF_TITLE
from aimem.store.base.settings import agent_folder

_SUMMARY = "[CONTEXT COMPACTION"


def _read(payload: Payload) -> list[SessionEvent]:
    return in_session(_events(payload), payload["session_id"].text, payload["cwd"].text)


def _events(payload: Payload) -> list[SessionEvent]:
    extra = payload["extra"]
    if extra["platform"].text == "subagent":  # It must not take a handoff meant for the user.
        return []
    match payload["hook_event_name"].text:
        case "pre_llm_call":  # The only event that can inject, so it stands for the start too.
            prompt = SessionEvent("prompt", text=extra["user_message"].prose)
            if extra["is_first_turn"]:
                return [SessionEvent("start"), prompt]
            lost = _lost_the_brief(extra["conversation_history"].items)
            return [SessionEvent("resume"), prompt] if lost else [prompt]
        case "post_tool_call" if payload["tool_name"].text == "terminal":
            arguments, result = payload["tool_input"], extra["result"]
            ran = not arguments["background"] and not result["error"]
            code = result["exit_code"].number if ran else None
            return command_event(arguments["command"].text, code, result["output"].text)
        case "post_tool_call":
            return edit_event(file.text for file in extra["result"]["files_modified"].items)
        case "post_llm_call":
            return [SessionEvent("message", text=extra["assistant_response"].text)]
        case "on_session_finalize":
            return [SessionEvent("end")]
    return []


def _lost_the_brief(history: list[Payload]) -> bool:
    """Hermes has no event for a compaction, but its history shows what one has left."""
    compacted = any(_SUMMARY in message["content"].prose for message in history)
    return compacted and not any(BRIEF_TITLE in message["api_content"].prose for message in history)


def _reply(payload: Payload, text: str) -> str:
    heard = text and payload["hook_event_name"].text == "pre_llm_call"
    return json.dumps({"context": text}) if heard else ""


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    import shlex

    # Hermes runs a command without a shell.
    detached = shlex.join(["sh", "-c", launcher.detached()]) if launcher.has_sh else launcher.plain
    wired = hooks(
        pre_llm_call=[{"command": launcher.plain}],
        post_tool_call=[{"command": detached, "matcher": "terminal|write_file|patch"}],
        post_llm_call=[{"command": detached}],
        on_session_finalize=[{"command": launcher.plain}],
    )
    server = Server(("mcp_servers", SERVER), launcher.server_with_places)
    return [SettingsFile(agent_folder("hermes") / "config.yaml", [server, *wired])]


def _obstacle() -> str | None:
    approvals = Payload.load(agent_folder("hermes") / "shell-hooks-allowlist.json")["approvals"]
    if any(is_our_command(approval["command"].text) for approval in approvals.items):
        return None
    return "Hermes asks before it first runs a hook: start it in a terminal, and allow aimem's."


HERMES = Vendor(
    name="hermes",
    title="Hermes",
    program="hermes",
    aliases=("hermes-agent",),
    prompt_flags=None,
    read=_read,
    reply=_reply,
    wiring=_wiring,
    obstacle=_obstacle,
    hears_failures=False,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for name in ("memories/MEMORY.md", "memories/USER.md"):
        for path in disk.existing(disk.agent_folders["hermes"], name):
            yield user_level(path, form="entries", author="hermes")
    start = folders[-1]
    own = [
        path for folder in folders[::-1] for path in disk.each(folder, ".hermes.md", "HERMES.md")
    ]
    context = own + disk.each(start, "AGENTS.md", "CLAUDE.md")
    for n, path in enumerate(context):
        yield NoteFile(path, loaded=n == 0)
    if not context:
        rules = disk.under(disk.find(start, ".cursor/rules"), ".mdc")
        yield from map(NoteFile, disk.each(start, ".cursorrules") + rules)
