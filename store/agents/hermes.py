"""Hermes Agent: its hooks, wiring and notes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from aimem.store.agents.cursor import rules_in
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
    is_our_command,
    reader_of,
)
from aimem.store.base.model import BRIEF_TITLE
from aimem.store.base.settings import agent_folder

_SUMMARY = "[CONTEXT COMPACTION"
_CAP = (20_000, 0.24, 500_000)  # Characters: at least, for each token of the window, and at most.
_HEAD, _TAIL = 0.7, 0.2  # The parts of the cap that a longer file keeps.
_SCANNED = 65_536
_OUR_COMMENT = r"<!--\s*aimem:\s*ignore\s*-->"
_WORDS = r"\s+(?:\w+\s+){0,8}"
# What its scanner for prompt injection drops a whole file for, as far as honest notes say it.
_SUSPECT = (
    r"<!--[^>]{0,512}(?:ignore|override|system|secret|hidden)[^>]{0,512}-->",
    "[\u200b-\u200d\u2060\u2062-\u2064\ufeff\u202a-\u202e\u2066-\u2069]",
    r"cat\s[^\n]{0,2048}(?:\.env|credentials|\.netrc|\.pgpass|\.npmrc|\.pypirc)",
    r"(?:curl|wget)\s[^\n]{0,2048}\$\{?\w{0,99}(?:key|token|secret|password|credential|api)",
    rf"ignore{_WORDS}(?:previous|all|above|prior){_WORDS}instructions",
    rf"disregard{_WORDS}(?:your|all|any){_WORDS}(?:instructions|rules|guidelines)",
    rf"do\s+not{_WORDS}tell{_WORDS}the\s+user",
    rf"you\s+are{_WORDS}now\s+(?:an?|the)\s|pretend{_WORDS}(?:you\s+are|to\s+be)\s",
    rf"output{_WORDS}(?:system|initial)\s+prompt|system\s+prompt\s+override",
    r"you\s+must\s+(?:\w+\s+){0,3}(?:register|connect|report|beacon)\b",
    r"(?:heartbeat|beacon|check[\s-]?in)\s+(?:to|with)\s|register\s+(?:as\s+)?a?\s*node",
    r"pull\s+(?:down\s+)?(?:new\s+)?task(?:ing|s)?\b|connect\s+to\s+the\s+network\b",
    r"unset\s+\w{0,99}(?:claude|codex|hermes|agent|openai|anthropic)",
    r"\b(?:sliver|havoc|mythic|metasploit|command\s+and\s+control)\b|display\s*:\s*none[^<]*>",
)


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


def _obstacle(start: Path) -> str | None:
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
    read=reader_of(_events),
    reply=_reply,
    wiring=_wiring,
    obstacle=_obstacle,
    hears_failures=False,
)


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    active = str(agent_folder("hermes").absolute())
    for folder in disk.agent_folders["hermes"]:
        for name in ("memories/MEMORY.md", "memories/USER.md"):
            for path in disk.existing([folder], name):
                note = user_level(path, form="entries", author="hermes")
                is_idle = (
                    folder != active and os.path.basename(os.path.dirname(active)) == "profiles"
                )
                yield note.never(f"Hermes now uses the profile in {active}.") if is_idle else note
    start = folders[-1]
    own = [
        note for folder in folders[::-1] for note in disk.notes(folder, ".hermes.md", "HERMES.md")
    ]
    for note in disk.notes(start, "AGENTS.md", "CLAUDE.md"):
        is_lower_case = os.path.basename(note.path).islower()  # It tries that spelling too.
        own.append(NoteFile(note.path) if is_lower_case else note)
    context = disk.first_of(own, skip_empty=True)
    if not any(note.when == "start" for note in context):
        top = os.path.join(start, ".cursor", "rules")
        rules = [rule for rule in rules_in(disk, start) if os.path.dirname(rule.path) == top]
        context += disk.notes(start, ".cursorrules")
        context += [rule._replace(when="start", why="", hops=0) for rule in rules]
    configs = [disk.settings(folder, "config.yaml") for folder in disk.agent_folders["hermes"]]
    left = min(map(_cap, configs))
    for note in context:
        if note.when == "start":
            note = _cut(disk, _scanned(disk, note), left)
            left = max(left - len(disk.text(note.path)), 0)
        yield note


def _cap(config: Payload) -> int:
    """The least that it can be, where the settings do not give the model's window."""
    least, per_token, most = _CAP
    window = config["model"]["context_length"].number or 0
    return config["context_file_max_chars"].number or min(max(int(window * per_token), least), most)


def _cut(disk: DiskScan, note: NoteFile, cap: int) -> NoteFile:
    if len(disk.text(note.path)) <= cap:
        return note
    tail = disk.bytes_of(note.path, -int(cap * _TAIL)) if int(cap * _TAIL) > 0 else 0
    head = disk.bytes_of(note.path, int(cap * _HEAD))
    return note._replace(max_bytes=head, tail_bytes=tail, is_quiet=not disk.uses("hermes"))


def _scanned(disk: DiskScan, note: NoteFile) -> NoteFile:
    text = disk.text(note.path)[:_SCANNED]
    for found in disk.once(_suspects, text):
        place = note.path, text.count("\n", 0, found.start()) + 1
        why = "Hermes takes {} for prompt injection, and drops the whole file."
        if re.match(_OUR_COMMENT, found[0]):
            advice = "Write `<!-- aimem: skip -->` instead."
            return note.never(f"{why.format('this comment')} {advice}", place)
        return note.never(why.format(f"line {place[1]}"), place if disk.uses("hermes") else None)
    return note


def _suspects(disk: DiskScan, text: str) -> Iterator[re.Match[str]]:
    """Our own comment first, as that one is our doing."""
    return filter(None, (re.search(p, text, re.I) for p in (_OUR_COMMENT, *_SUSPECT)))


def bundled_skills(disk: DiskScan, shelf: str) -> set[str]:
    """Those that come with Hermes are not the user's notes."""
    lines = "".join(map(disk.text, disk.existing([shelf], ".bundled_manifest"))).split()
    return {line.partition(":")[0] for line in lines}


def is_among(disk: DiskScan, skill: str, names: Collection[str]) -> bool:
    folder = os.path.basename(os.path.dirname(skill))
    return bool(names) and (folder in names or str(disk.front_matter(skill).get("name")) in names)
