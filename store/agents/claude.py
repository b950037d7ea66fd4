"""Claude Code: its hooks, wiring and notes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from aimem.store.agents.places import DiskScan, Import, NoteFile, load_settings, user_level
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
    files_shown,
    hooks,
    in_session,
    opening,
    tool_hook,
    touch_event,
)
from aimem.store.base.files import is_within, path_matcher
from aimem.store.base.git import Repository
from aimem.store.base.settings import agent_folder, loading_switches
from aimem.store.base.text import split_lines

LONGEST_SLUG = 200  # A longer one is cut here, and a hash is added.
_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_STAND_INS = ("AGENTS.md", ".claude/AGENTS.md")  # Loaded only where there is none of those.
_HOPS = 4
_NOT_IMPORTED = (".mdx", ".mdc", ".markdown")
_MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": "C:/Program Files/ClaudeCode",
}
_AGENTS_PLUGIN = ("cc-plugin-agents-md@builtin", "agents-md@builtin")
_CHOSEN = "instructionFiles is {} in Claude Code's settings."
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
            named = [arguments["file_path"].text, arguments["notebook_path"].text]
            touched = files_shown(arguments["command"].text) if tool in _SHELLS else named
            return tool_done(tool, arguments) + touch_event(touched, payload["agent_id"].text)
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
    touched = ("tool_name", "tool_input.file_path", "tool_input.notebook_path", "agent_id")
    # Windows may give it PowerShell or Git Bash, and a list of arguments needs neither.
    program, *arguments = launcher.hook_argv
    call = partial(command_hook, launcher.awaited)
    call = call if launcher.has_sh else partial(command_hook, program, args=arguments)
    wired = hooks(
        # The server is not there yet at the start, and no longer at the end.
        SessionStart=[call()],
        UserPromptSubmit=[tool_hook("prompt")],
        PostToolUse=[
            tool_hook(*command, "tool_input.run_in_background", "agent_id", matcher=shells),
            tool_hook(*touched, matcher="|".join(("Read", *_EDITORS))),
        ],
        PostToolUseFailure=[tool_hook(*command, "error", "is_interrupt", matcher=shells)],
        Stop=[tool_hook("last_assistant_message")],
        SessionEnd=[call(timeout=3)],
    )
    allowed = Listed(("permissions", "allow"), f"mcp__{SERVER}")
    return [
        SettingsFile(state, [Server(("mcpServers", SERVER), server)]),
        SettingsFile(folder / "settings.json", [*wired, allowed]),
    ]


def _settings_files(users: Iterable[str], roots: Iterable[str], start: str) -> list[str]:
    """Those of a session that starts in a folder. The first to set a value decides it."""
    usual = _MANAGED.get(sys.platform, "/etc/claude-code")
    managed = os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or usual
    local = dict.fromkeys([*roots, start])
    return [
        os.path.join(managed, "managed-settings.json"),
        *(os.path.join(folder, ".claude", "settings.local.json") for folder in local),
        os.path.join(start, ".claude", "settings.json"),  # Not the root's, from a subfolder.
        *(os.path.join(folder, "settings.json") for folder in users),
    ]


def _obstacle(start: Path) -> str | None:
    repository = Repository.holding(start)
    roots = [str(repository.root)] if repository else []
    paths = _settings_files([str(agent_folder("claude"))], roots, str(start))
    layers = {path: load_settings(Path(path), strict=True) for path in paths}
    if layers[paths[0]]["allowManagedHooksOnly"]:
        return f"Claude Code runs no hook of ours while allowManagedHooksOnly is set in {paths[0]}."
    for path, settings in layers.items():
        if (is_off := settings["disableAllHooks"].flag) is not None:
            cause = f"Claude Code runs no hooks while disableAllHooks is set in {path}."
            return cause if is_off else None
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
    return _Session(disk, folders).notes()


class _Session:
    """What Claude Code loads when it starts in the last of the folders."""

    def __init__(self, disk: DiskScan, folders: Sequence[str]) -> None:
        self._disk, self._folders, self._start = disk, folders, folders[-1]
        self._users = disk.agent_folders["claude"]
        paths = _settings_files(self._users, disk.main_roots, self._start)
        self._layers = {path: disk.settings(path, strict=True) for path in paths}

    def notes(self) -> Iterator[NoteFile]:
        off, choice = (
            self._switched_off("CLAUDE_CODE_DISABLE_CLAUDE_MDS"),
            self._instruction_files(),
        )
        why = _CHOSEN.format(choice) if choice == "managed-only" else off
        yield from (note.never(why) if why else note for note in self._instructions(choice))
        yield from (note.never(off) if off else note for note in self._automatic_memory())

    def _instructions(self, choice: str) -> Iterator[NoteFile]:
        disk = self._disk
        for folder in self._users:
            own = map(user_level, disk.existing([folder], "CLAUDE.md"))
            yield from map(self._judged, own)
            for rules in disk.existing([folder], "rules"):
                yield from self._rules(map(user_level, disk.under(rules, ".md")), disk.root)
        named = self._named(_NAMES)
        yield from named
        loaded = (n for n in named if n.when == "start" and disk.text(n.path).strip())
        rival = next(loaded, None)
        for note in self._named(_STAND_INS):
            if choice == "claude-md":
                note = note.never(_CHOSEN.format(choice))
            is_displaced = choice != "claude-md-and-agents-md"
            yield note.never(disk.displaced_by(rival)) if rival and is_displaced else note
        for folder in self._above(".claude/rules"):
            paths = disk.under(folder, ".md")
            yield from self._rules(map(_wider, paths), disk.root)
        for folder in self._folders:
            paths = disk.under(disk.find(folder, ".claude/rules"), ".md")
            yield from self._rules(map(NoteFile, paths), folder)

    def _switched_off(self, variable: str) -> str:
        """The reason, if the variable is on in the environment or in any layer's `env`."""
        is_set = any(
            layer["env"][variable].text in ("1", "true") for layer in self._layers.values()
        )
        return f"{variable} is set." if is_set or variable in loading_switches() else ""

    def _instruction_files(self) -> str:
        """Which of CLAUDE.md and AGENTS.md it loads. A project has no say in that."""
        layers = (s for path, s in self._layers.items() if not is_within(path, self._disk.root))
        plugins = (layer["pluginConfigs"][name] for layer in layers for name in _AGENTS_PLUGIN)
        return next(filter(None, (p["options"]["instructionFiles"].text for p in plugins)), "")

    def _above(self, name: str) -> list[str]:
        """In the folders above the checkout, where the user's own `.claude` does not count."""
        own = [*self._users, os.path.join(self._disk.home, ".claude")]
        found = self._disk.existing(self._disk.above, name)
        return [path for path in found if os.path.dirname(path) not in own]

    def _named(self, names: Sequence[str]) -> list[NoteFile]:
        above = [_wider(path) for name in names for path in self._above(name)]
        inside = [note for folder in self._folders for note in self._disk.notes(folder, *names)]
        return [self._judged(note) for note in (*above, *inside)]

    def _rules(self, rules: Iterable[NoteFile], folder: str) -> Iterator[NoteFile]:
        for rule in map(self._judged, rules):
            if not rule.path.endswith(".md"):
                rule = rule.never("A rule's name must end in .md.", (rule.path, 1))
            if self._disk.real(rule.path) != rule.path:
                rule = self._if_approved(rule, None)
            yield self._scoped(rule, folder)._replace(follow=partial(self._imported, folder))

    def _scoped(self, rule: NoteFile, folder: str) -> NoteFile:
        scoped = self._disk.for_some_files(rule, folder, "paths")
        if scoped.globs and all(glob.startswith("./") for glob in scoped.globs):
            return scoped.never("A pattern that starts with ./ matches nothing.", (rule.path, 1))
        return rule if set(scoped.globs) == {"**"} else scoped

    def _judged(self, note: NoteFile) -> NoteFile:
        note = note._replace(hops=_HOPS, follow=partial(self._imported, None))
        return self._unless_excluded(note)

    def _unless_excluded(self, note: NoteFile) -> NoteFile:
        for path, settings in self._layers.items():
            if patterns := settings["claudeMdExcludes"].texts:
                matches = path_matcher(tuple(patterns))
                if any(
                    matches(Path(p).as_posix()) for p in (note.path, self._disk.real(note.path))
                ):
                    return note.never(f"claudeMdExcludes in {self._disk.name(path)} matches it.")
        return note

    def _imported(self, rules_folder: str | None, written: Import, note: NoteFile) -> NoteFile:
        if fault := _fault_in(written):
            return note.never(fault, note.mistake)
        note = self._if_approved(self._unless_excluded(note), note.mistake)
        if rules_folder is None or note.when == "never":
            return note
        # What a rule imports goes by its own `paths`, and not by the rule's.
        return self._scoped(note._replace(when="start", why=""), rules_folder)

    def _if_approved(self, note: NoteFile, mistake: tuple[str, int] | None) -> NoteFile:
        disk = self._disk
        if note.personal or is_within(disk.real(note.path), self._start):
            return note
        if any(root in disk.once(_approving_imports) for root in disk.main_roots):
            return note
        why = "It lies outside the folder where the session starts, and Claude Code has not been"
        return note.never(f"{why} allowed external imports.", mistake)

    def _automatic_memory(self) -> Iterator[NoteFile]:
        disk, off, moved = self._disk, "", None
        for path, settings in reversed(self._layers.items()):
            if (enabled := settings["autoMemoryEnabled"].flag) is not None:
                off = "" if enabled else f"autoMemoryEnabled is false in {disk.name(path)}."
            named = settings["autoMemoryDirectory"].text
            if named.startswith("~/") or os.path.isabs(named):
                moved = path, os.path.normpath(os.path.join(disk.home, named.removeprefix("~/")))
        off = self._switched_off("CLAUDE_CODE_DISABLE_AUTO_MEMORY") or off
        notes = disk.once(_moved_memory, *moved) if moved else disk.once(_usual_memory)
        return (note.never(off) if off else note for note in notes)


def _wider(path: str) -> NoteFile:
    """It costs tokens here, but speaks of a wider folder than this workspace."""
    return NoteFile(path, form="unread", personal=True)


def _fault_in(written: Import) -> str | None:
    """Why Claude Code does not take this for an import."""
    if written.in_html:
        return "An import inside an HTML block is not followed. Put a blank line before it."
    if written.before and not written.before.endswith(("*", "[", ">", "`")):
        return "An import needs a space before its @."
    if not re.fullmatch(r"[.,:;!?)\]}]*|(?:[#*`<]|\]\().*", written.after):
        return "An import needs a space after its path."
    if not written.target[0].isascii():
        return "An import must start with ./ where its name does not start in ASCII."
    if written.target.endswith(_NOT_IMPORTED):
        return "Claude Code does not import files with this ending. Rename it to .md."
    return None


def _approving_imports(disk: DiskScan) -> Iterator[str]:
    """Not watched, as Claude Code rewrites this file all the time."""
    for folder in (disk.home, *disk.agent_folders["claude"]):
        projects = load_settings(Path(folder, ".claude.json"), strict=True)["projects"]
        approved = "hasClaudeMdExternalIncludesApproved"
        yield from (os.path.normpath(root) for root in projects.names if projects[root][approved])


def _moved_memory(disk: DiskScan, settings: str, folder: str) -> Iterator[NoteFile]:
    is_users = os.path.dirname(settings) in disk.agent_folders["claude"]
    if not disk.exists(folder) or is_within(disk.home, folder):
        return
    # A repository's settings must not bring in whatever folder they name.
    is_memory = is_users or disk.exists(os.path.join(folder, _INDEX))
    for note in _memory_files(disk, folder, is_global=is_users):  # Every project writes there.
        if is_memory or {"type", "metadata.type"} & disk.front_matter(note.path).keys():
            yield note


def _usual_memory(disk: DiskScan) -> Iterator[NoteFile]:
    for root in disk.main_roots:
        for folder in disk.existing(disk.agent_folders["claude"], f"projects/{slug(root)}/memory"):
            yield from _memory_files(disk, folder, is_global=False)
            if others := sorted(set(_folders_with_slug(Path(root).anchor, slug(root))) - {root}):
                cause = f"Claude Code shares this memory folder with {', '.join(others)}"
                disk.report(folder, None, f"{cause}, so some notes may be about that one.")


def _memory_files(disk: DiskScan, folder: str, *, is_global: bool) -> Iterator[NoteFile]:
    for path in disk.under(folder, ".md"):
        note = NoteFile(path, personal=True, is_global=is_global, author="claude")
        if path == os.path.join(folder, _INDEX):
            _report_dangling_links(disk, path)
            yield note._replace(max_lines=_INDEX_LINES, max_bytes=_INDEX_BYTES)
        else:
            yield note.later()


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
