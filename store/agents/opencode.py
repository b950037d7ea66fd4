"""OpenCode. It has plugins instead of hooks; ours, opencode.js, sends what is read here."""

from __future__ import annotations

import json
from pathlib import Path

from aimem.store.agents.events import SessionEvent, command_event, edit_event, in_session
from aimem.store.agents.identity import agent_folder
from aimem.store.agents.payload import Payload
from aimem.store.agents.vendor import Vendor
from aimem.store.agents.wiring import SERVER, Launcher, Plugin, Server, SettingsFile, Wiring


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
