"""Hermes Agent."""

from __future__ import annotations

import json

from aimem.store.agents.events import (
    SessionEvent,
    command_event,
    edit_event,
    in_session,
)
from aimem.store.agents.identity import agent_folder
from aimem.store.agents.payload import Payload
from aimem.store.agents.vendor import Vendor
from aimem.store.agents.wiring import SERVER, Launcher, Server, SettingsFile, hooks, is_our_command
from aimem.store.base.wording import BRIEF_TITLE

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
