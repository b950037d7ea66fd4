"""Codex: its hooks, wiring and notes."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from aimem.store.agents.places import DiskScan, NoteFile, load_settings, user_level
from aimem.store.agents.vendor import (
    PLACE_VARIABLES,
    SERVER,
    Default,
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
    files_patched,
    files_shown,
    hooks,
    in_session,
    is_our_handler,
    opening,
    tool_hook,
    touch_event,
)
from aimem.store.base.errors import KB, MB, byte_size
from aimem.store.base.git import Repository
from aimem.store.base.settings import agent_folder

# How far back to look for a command in the transcript, and how long to wait before each disk.
_LOOKS = ((64 * KB, 0), (4 * MB, 0), (4 * MB, 0.005), (4 * MB, 0.02))
_NAMES = ("AGENTS.override.md", "AGENTS.md")  # The first that exists is loaded.
_PROJECT_BYTES = 32_768  # For all of a project's files together.


def _read(payload: Payload) -> list[SessionEvent]:
    directory = payload["cwd"].text
    if Path(directory) == agent_folder("codex") / "memories":  # Codex, tidying its own notes.
        return []
    return in_session(_events(payload), payload["session_id"].text, directory)


def _events(payload: Payload) -> list[SessionEvent]:
    tool, command = payload["tool_name"].text, payload["tool_input"]["command"].text
    match payload["hook_event_name"].text:
        case "SessionStart":
            return opening(payload)
        case "UserPromptSubmit":
            return [SessionEvent("prompt", text=payload["prompt"].text)]
        case "PostToolUse" if tool == "apply_patch":
            patched = files_patched(command)
            return edit_event(patched) + touch_event(patched)
        case "PostToolUse" if tool == "Bash":
            code = _exit_code(payload["transcript_path"].text, payload["tool_use_id"].text)
            ran = command_event(command, code, payload["tool_response"].text)
            return ran + touch_event(files_shown(command))
        case "Stop":
            return [SessionEvent("message", text=payload["last_assistant_message"].text)]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def _exit_code(transcript: str, call: str) -> int | None:
    """To a hook a failed command looks like any other; only the transcript tells them apart."""
    if not call or not os.path.isfile(transcript):
        return None
    mark = call.encode(errors="replace")
    with open(transcript, "rb") as file:
        for size, pause in _LOOKS:
            if pause:
                time.sleep(pause)
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            for line in reversed(file.read(size).split(b"\n")):
                item = Payload.parse(line if mark in line else "")["payload"]["item"]
                if item["id"].text == call and item["type"].text == "CommandExecution":
                    return item["exit_code"].number
    return None


def _wiring(launcher: Launcher) -> list[SettingsFile]:
    folder = agent_folder("codex")
    server = launcher.server | {"env_vars": list(PLACE_VARIABLES)}
    # Codex fails a hook that names a field which the payload lacks.
    used = ("tool_name", "tool_input", "tool_response", "tool_use_id", "transcript_path")
    wired = hooks(
        SessionStart=[command_hook(launcher.awaited)],
        UserPromptSubmit=[tool_hook("prompt")],
        PostToolUse=[tool_hook(*used, matcher="^(Bash|apply_patch)$")],
        Stop=[tool_hook("last_assistant_message")],
        SessionEnd=[command_hook(launcher.awaited, timeout=3)],
    )
    # By default Codex waits about a second for a server, which is how long ours takes to start.
    patience = Default(("mcp_optional_startup_grace_ms",), 5000)
    return [
        SettingsFile(folder / "config.toml", [patience, Server(("mcp_servers", SERVER), server)]),
        SettingsFile(folder / "hooks.json", wired),
    ]


def _obstacle(start: Path) -> str | None:
    folder, repository = agent_folder("codex"), Repository.holding(start)
    root = repository.root if repository else start
    config = load_settings(folder / "config.toml")
    layers = {folder / "config.toml": config}
    if _trust_in(config, [str(root)]) == "trusted":
        inside = [place for place in (*start.parents[::-1], start) if place.is_relative_to(root)]
        layers |= {(p := place / ".codex" / "config.toml"): load_settings(p) for place in inside}
    for path, layer in reversed(layers.items()):
        if layer["features"]["hooks"].flag is False:
            return f"Codex runs no hooks while features.hooks is false in {path}."
        if layer["features"]["hooks"]:
            break
    states = dict(_hook_states(folder / "hooks.json", config["hooks"]["state"]))
    if "new" in states.values() or not states:
        return "Codex skips hooks until you trust them: start it, and approve aimem's in /hooks."
    for state, cause in (("changed", "changed since you trusted it"), ("off", "switched off")):
        if events := [event for event in states if states[event] == state]:
            return f"Codex skips aimem's hook on {', '.join(events)}, {cause}: see its /hooks."
    return None


def _hook_states(path: Path, states: Payload) -> Iterator[tuple[str, str]]:
    """Each event with a hook of ours that Codex will not run, and why; else with nothing."""
    events = Payload.load(path)["hooks"]
    for event in events.names:
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        for n, group in enumerate(events[event].items):
            for m, handler in enumerate(group["hooks"].items):
                state = states[f"{path}:{name}:{n}:{m}"]
                if not is_our_handler(handler.table):
                    continue
                if not state["trusted_hash"]:
                    yield event, "new"
                elif state["trusted_hash"].text != hook_hash(name, group, handler):
                    yield event, "changed"
                else:
                    yield event, "off" if state["enabled"].flag is False else ""


def hook_hash(event: str, group: Payload, handler: Payload) -> str:
    """What Codex records of a hook when the user trusts it."""
    import hashlib

    usual = {"timeout": 600} | ({"async": False} if handler["type"].text == "command" else {})
    identity = {"event_name": event, "hooks": [usual | handler.table]}
    identity |= {"matcher": group["matcher"].text} if group["matcher"] else {}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _trust_in(config: Payload, folders: Sequence[str]) -> str:
    levels = (config["projects"][folder]["trust_level"].text for folder in folders)
    return next(filter(None, levels), "")


CODEX = Vendor(
    name="codex",
    title="Codex",
    program="codex",
    aliases=("codex-mcp-client", "codex-cli"),
    prompt_flags=(),
    read=_read,
    reply=additional_context,
    wiring=_wiring,
    obstacle=_obstacle,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from disk.once(_user_level)
    users = [disk.settings(folder, "config.toml") for folder in disk.agent_folders["codex"]]
    trust = {_trust_in(config, [folders[-1], *disk.main_roots]) for config in users}
    own = [disk.settings(f, ".codex", "config.toml") for f in folders if "trusted" in trust]
    layers = [*reversed(own), *users]

    def setting(key: str, among: Sequence[Payload] = layers) -> Payload | None:
        return next((layer[key] for layer in among if key in layer.names), None)

    fallbacks = (setting("project_doc_fallback_filenames") or Payload(None)).paths
    names = dict.fromkeys([*_NAMES, *(n for n in fallbacks if n == os.path.basename(n))])
    disk.other_names.update(names.keys() - _NAMES)
    limit = setting("project_doc_max_bytes")
    left = _PROJECT_BYTES if limit is None or limit.number is None else limit.number
    searched = _from_its_root(disk, folders, setting("project_root_markers", users))
    for folder in dict.fromkeys([*searched, *folders]):
        if folder in folders:
            notes = disk.notes(folder, *names)
        else:
            paths = [path for name in names for path in disk.existing([folder], name)]
            notes = [NoteFile(path, form="unread", personal=True) for path in paths]
        for note in disk.first_of(notes):
            if "untrusted" in trust:
                note = note.never("The project is marked as untrusted in Codex.")
            if folder not in searched:
                note = note.never("It lies above the root that project_root_markers gives.")
            yield note._replace(max_bytes=left)
            if note.when == "start":
                left = max(left - byte_size(disk.text(note.path)), 0)


def _from_its_root(disk: DiskScan, folders: Sequence[str], markers: Payload | None) -> list[str]:
    """The folders from what Codex takes for the root down to where it starts."""
    if markers is None:
        return list(folders if disk.checkout.repository else folders[-1:])
    chain = [*disk.above, *folders]
    for n in reversed(range(len(chain))):
        # Not watched, as `.git` changes all the time.
        if any(os.path.exists(os.path.join(chain[n], marker)) for marker in markers.paths):
            return chain[n:]
    return chain[-1:]


def _user_level(disk: DiskScan) -> Iterator[NoteFile]:
    for folder in disk.agent_folders["codex"]:
        found = [path for name in _NAMES for path in disk.existing([folder], name)]
        yield from disk.first_of(map(user_level, found), skip_empty=True)
        # Codex writes these afresh from its own records, so an edit would be lost.
        for path in disk.existing([folder], "memories/memory_summary.md"):
            summary = user_level(path, author="codex", read_only=True)
            is_on = disk.settings(folder, "config.toml")["features"]["memories"].flag
            yield summary if is_on else summary.never("features.memories is off in Codex.")
        for path in disk.existing([folder], "memories/MEMORY.md"):
            groups = NoteFile(path, form="task-groups", personal=True, author="codex")
            yield groups._replace(read_only=True).later()
