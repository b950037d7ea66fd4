"""Claude Code: its hooks, wiring and notes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from aimem.store.agents.places import DiskScan, NoteFile, user_level
from aimem.store.agents.vendor import (
    SERVER,
    Launcher,
    Listed,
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
    tool_hook,
)
from aimem.store.base.settings import agent_folder
from aimem.store.base.text import split_lines

LONGEST_SLUG = 200  # A longer one is cut here, and a hash is added.
_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_HOPS = 4
_INDEX = "MEMORY.md"
_INDEX_LINES = 200
_INDEX_BYTES = 25_000


def slug(path: str) -> str:
    """The name of a project's folder. Claude Code works it out on UTF-16 code units."""
    data = path.encode("utf-16-be", "surrogatepass")
    units = [int.from_bytes(data[n : n + 2]) for n in range(0, len(data), 2)]
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in map(chr, units))
    if len(name) <= LONGEST_SLUG:
        return name
    hashed = 0
    for unit in units:
        hashed = (31 * hashed + unit) % 2**32
    hashed, digits = min(hashed, 2**32 - hashed), ""
    while hashed:
        hashed, digit = divmod(hashed, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:LONGEST_SLUG]}-{digits or 0}"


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
            return tool_done(tool, arguments)
        case "PostToolUseFailure" if not payload["is_interrupt"]:
            return tool_failed(tool, arguments, payload["error"].text)
        case "Stop":
            return [SessionEvent("message", text=payload["last_assistant_message"].text)]
        case "SessionEnd":
            return [SessionEvent("end")]
    return []


def tool_done(tool: str, arguments: Payload) -> list[SessionEvent]:
    if tool in _EDITORS:
        return edit_event([arguments["file_path"].text, arguments["notebook_path"].text])
    if tool in _SHELLS and not arguments["run_in_background"]:
        return command_event(arguments["command"].text, 0, "")
    return []


def tool_failed(tool: str, arguments: Payload, error: str) -> list[SessionEvent]:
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


def find_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from disk.once(_outside_the_checkout)
    own = [path for folder in folders for path in disk.each(folder, *_NAMES)]
    for path in own or [path for folder in folders for path in disk.each(folder, "AGENTS.md")]:
        yield NoteFile(path, hops=_HOPS)
    for folder in folders:
        for path in disk.under(disk.find(folder, ".claude/rules"), ".md"):
            yield NoteFile(path, loaded=_applies_everywhere(disk, path), hops=_HOPS)


def _applies_everywhere(disk: DiskScan, rule: str) -> bool:
    return not disk.front_matter(rule).get("paths")


def _outside_the_checkout(disk: DiskScan) -> Iterator[NoteFile]:
    folders = disk.agent_folders["claude"]
    for path in disk.existing(folders, "CLAUDE.md"):
        yield user_level(path, hops=_HOPS)
    for rules in disk.existing(folders, "rules"):
        for path in disk.under(rules, ".md"):
            yield user_level(path, loaded=_applies_everywhere(disk, path), hops=_HOPS)
    # They cost tokens here, but speak of a wider folder than this workspace.
    for path in disk.existing([str(parent) for parent in Path(disk.root).parents], "CLAUDE.md"):
        yield NoteFile(path, form="unread", personal=True)
    for folder in folders:
        yield from _automatic_memory(disk, folder)


def _automatic_memory(disk: DiskScan, claude_folder: str) -> Iterator[NoteFile]:
    moved = disk.setting(os.path.join(claude_folder, "settings.json"), "autoMemoryDirectory")
    if isinstance(moved, str) and moved:
        folder = os.path.join(disk.home, moved.removeprefix("~/"))
        if disk.exists(folder):
            yield from _memory_files(disk, folder, is_global=True)  # Every project writes there.
        return
    for root in disk.main_roots:
        for folder in disk.existing([claude_folder], f"projects/{slug(root)}/memory"):
            yield from _memory_files(disk, folder, is_global=False)
            if others := sorted(set(_folders_with_slug(Path(root).anchor, slug(root))) - {root}):
                cause = f"Claude Code shares this memory folder with {', '.join(others)}"
                disk.report(folder, None, f"{cause}, so some notes may be about that one.")


def _memory_files(disk: DiskScan, folder: str, *, is_global: bool) -> Iterator[NoteFile]:
    for path in disk.under(folder, ".md"):
        place = NoteFile(path, loaded=False, personal=True, is_global=is_global, author="claude")
        if path == os.path.join(folder, _INDEX):
            place = place._replace(loaded=True, max_lines=_INDEX_LINES, max_bytes=_INDEX_BYTES)
            _report_dangling_links(disk, path)
        yield place


def _report_dangling_links(disk: DiskScan, index: str) -> None:
    for number, line in enumerate(split_lines(disk.text(index)), start=1):
        for target in re.findall(r"\]\(([^():#]{1,255}\.md)\)", line):
            if not os.path.exists(os.path.join(os.path.dirname(index), unquote(target))):
                disk.report(index, number, f"It links to {target}, and there is no such file.")


def _folders_with_slug(folder: str, wanted: str) -> Iterator[str]:
    """A slug cannot be reversed: `shop-web` and `shop/web` have the same one."""
    rest = wanted[len(slug(os.path.join(folder, ""))) :]
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if not rest.startswith(entry.name[0]) and entry.name[0].isalnum():
                continue
            name = slug(entry.name)
            if rest == name and entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif rest.startswith(f"{name}-") and entry.is_dir(follow_symlinks=False):
                yield from _folders_with_slug(entry.path, wanted)
