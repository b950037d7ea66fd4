"""What we need to know of an agent: its hook events and its wiring. Each has a module."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from aimem.store.base.errors import KB, AimemError, count_tokens
from aimem.store.base.files import replace_file
from aimem.store.base.redaction import redact
from aimem.store.base.settings import Home
from aimem.store.base.text import WEEK, one_line

# "resume" is a session that goes on, after a pause or a compaction. "compaction" is a warning of
# one, from an agent that takes no text then. "touch" is a file read or edited, where the agent
# hears the reply; nothing is kept of it.
EventKind = Literal[
    "start",
    "resume",
    "compaction",
    "prompt",
    "success",
    "failure",
    "edit",
    "touch",
    "message",
    "end",
]
OPENINGS = ("start", "resume")  # Those that the brief answers.

# Opens an agent that gets its handoff from a hook. It is ours, so it is nobody's goal.
TAKE_OVER = "Take over the work that the aimem handoff describes."
_LARGEST = 64 * KB
_KEPT = 20
SERVER = "aimem"
HOOK_TOOL = "hook"
_TOOL_TIMEOUT = 20  # Seconds: enough for a server to start. Agents would wait up to ten minutes.
# They say where the store and the sources are. Some agents hide them from a server, not a hook.
PLACE_VARIABLES = (
    *("AIMEM_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "HERMES_HOME", "COPILOT_HOME"),
)
_WORD = r"""(?:[^\s'";&|()<>]|'[^']*'|"[^"]*")++"""
_CALL = rf"(?<![^\s(]){_WORD} hook [a-z]+(?: --home {_WORD})?"
_READERS = ("cat", "sed", "head", "tail", "nl", "less", "bat", "awk", "type", "Get-Content")
_LONGEST_READ = 2 * KB  # A longer command is a script, and slow to split.

Keys = tuple[str, ...]


class Payload:
    """What is missing, or is of another type than the one asked for, reads as empty."""

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def parse(cls, text: str | bytes) -> Payload:
        try:
            return cls(json.loads(text))
        except (ValueError, RecursionError):
            return cls(None)

    @classmethod
    def load(cls, path: Path) -> Payload:
        try:
            return cls.parse(path.read_bytes())
        except OSError:
            return cls(None)

    def __getitem__(self, key: str) -> Payload:
        if type(self._value) is dict:
            return Payload(self._value.get(key))
        # Several clients wrap an object in a string.
        value = Payload.parse(self._value)._value if type(self._value) is str else self._value
        return Payload(value.get(key) if isinstance(value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self._value) and self._value != "false"

    @property
    def text(self) -> str:
        return self._value if isinstance(self._value, str) else ""

    @property
    def number(self) -> int | None:
        return self._value if type(self._value) is int else None

    @property
    def flag(self) -> bool | None:
        """None where it is not set, which differs from being switched off."""
        return self._value if type(self._value) is bool else None

    @property
    def texts(self) -> list[str]:
        """One text, or those of a list."""
        return [text for each in self.items or [self] if (text := each.text)]

    @property
    def paths(self) -> list[str]:
        """Those of `texts` that could name a file."""
        return [text for text in self.texts if text.isprintable()]

    @property
    def items(self) -> list[Payload]:
        return [Payload(item) for item in self._value] if isinstance(self._value, list) else []

    @property
    def names(self) -> list[str]:
        return list(self._value) if isinstance(self._value, dict) else []

    @property
    def table(self) -> dict[str, Any]:
        return self._value if isinstance(self._value, dict) else {}

    @property
    def prose(self) -> str:
        """Text that comes either whole or as a list of blocks."""
        return self.text or "\n".join(filter(None, (block["text"].text for block in self.items)))


class SessionEvent(NamedTuple):
    kind: EventKind
    session: str = ""
    directory: str = ""
    text: str = ""  # The prompt, the failed command's output, or the agent's message.
    command: str = ""
    exit_code: int | None = None
    files: tuple[str, ...] = ()
    subagent: str = ""  # Who touched the files, if not the session itself.


def command_event(command: str, exit_code: int | None, output: str) -> list[SessionEvent]:
    """Nothing for a command that is still running, or never ran."""
    if not command.strip() or exit_code is None:
        return []
    if exit_code == 0:
        return [SessionEvent("success", command=command, exit_code=0)]
    return [SessionEvent("failure", text=output, command=command, exit_code=exit_code)]


def edit_event(paths: Iterable[str]) -> list[SessionEvent]:
    files = tuple(dict.fromkeys(path for path in paths if path))
    return [SessionEvent("edit", files=files)] if files else []


def touch_event(paths: Iterable[str], subagent: str = "") -> list[SessionEvent]:
    return [event._replace(kind="touch", subagent=subagent) for event in edit_event(paths)]


def files_patched(patch: str) -> list[str]:
    return re.findall(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)", patch)


def files_shown(command: str) -> list[str]:
    """The words that may name files which a shell command prints. Codex reads in no other way."""
    if len(command) > _LONGEST_READ or not any(reader in command for reader in _READERS):
        return []
    import shlex

    found, folder = [], ""
    for step in re.findall(r"""(?:'[^']*'|"[^"]*"|[^;|&\n])+""", command):
        with suppress(ValueError):  # An open quotation.
            program, *words = shlex.split(step) or [""]
            if program == "cd" and words:
                folder = os.path.join(folder, words[0])
            elif program in _READERS:
                found += [os.path.join(folder, word) for word in words if word[:1] not in "-<>"]
    return found


def in_session(events: Iterable[SessionEvent], session: str, directory: str) -> list[SessionEvent]:
    return [event._replace(session=session, directory=directory) for event in events]


def reader_of(
    events_in: Callable[[Payload], Iterable[SessionEvent]],
) -> Callable[[Payload], list[SessionEvent]]:
    """For an agent whose every hook payload has a `session_id` and a `cwd`."""
    return lambda given: in_session(events_in(given), given["session_id"].text, given["cwd"].text)


def within(root: Path, event: SessionEvent) -> SessionEvent:
    """The event with only those of its files that lie in the checkout, relative to it."""
    found = []
    for name in event.files:
        try:
            path = Path(os.path.realpath(root / event.directory / name))
            found.append(path.relative_to(root).as_posix())
        except (OSError, ValueError):
            continue
    return event._replace(files=tuple(found))


class HookError(NamedTuple):
    """What went wrong in a hook. It may not fail aloud, so `aimem doctor` reads this."""

    time: int
    agent: str
    event: str
    message: str


def log_error(home: Home, agent: str, event: str, error: BaseException) -> HookError:
    """Never fails: there is nowhere left to say so."""
    cause = str(error) if isinstance(error, AimemError) else f"{type(error).__name__}: {error}"
    entry = HookError(int(time.time()), _safe(agent, 40), _safe(event, 40), _safe(cause, 300))
    with suppress(OSError):
        home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(home.hook_log, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as f:
            f.write(_line(entry))
            size = f.tell()
        if size > _LARGEST:
            replace_file(home.hook_log, b"".join(map(_line, recent_errors(home, entry.time))))
    return entry


def recent_errors(home: Home, now: float) -> list[HookError]:
    """The last few of the past week, oldest first."""
    try:
        with open(home.hook_log, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LARGEST, 0))
            lines = [Payload.parse(line) for line in file]
    except OSError:
        return []
    errors = [
        HookError(line["time"].number or 0, *(line[name].text for name in HookError._fields[1:]))
        for line in lines
    ]
    return [error for error in errors if error.time > now - WEEK][-_KEPT:]


def clear_errors(home: Home) -> None:
    home.hook_log.unlink(missing_ok=True)


def _safe(text: str, width: int) -> str:
    return one_line(redact(text[: 8 * KB]), width)


def _line(error: HookError) -> bytes:
    return json.dumps(error._asdict()).encode() + b"\n"


class Server(NamedTuple):
    """Our entry among the MCP servers. Fields that the user adds to it stay."""

    keys: Keys
    fields: Mapping[str, Any]


class Hooks(NamedTuple):
    """Our items in one event's list of hooks."""

    keys: Keys
    items: Sequence[Any]


class Listed(NamedTuple):
    """A value that a list must hold."""

    keys: Keys
    value: str


class Default(NamedTuple):
    """A setting that we make unless the user has. A `shared` one serves others' entries too."""

    keys: Keys
    value: Any
    shared: bool = False


Entry = Server | Hooks | Listed | Default


class SettingsFile(NamedTuple):
    path: Path
    entries: Sequence[Entry]


class Plugin(NamedTuple):
    """A file that is wholly ours, as its first line says."""

    path: Path
    content: str


Wiring = SettingsFile | Plugin


class Launcher(NamedTuple):
    """How one agent is to start aimem, so that its hooks and its server open the same store."""

    agent: str
    program: str
    options: tuple[str, ...] = ()
    has_sh: bool = os.name != "nt"

    @classmethod
    def of(cls, agent: str, home: Home) -> Launcher:
        # One folder for both is what --home makes, so naming it is exact, whatever chose it.
        options = ("--home", str(home.data)) if home.data == home.config else ()
        return cls(agent, _program(), options)

    @property
    def server(self) -> dict[str, Any]:
        return {"command": self.program, "args": ["mcp", "--agent", self.agent, *self.options]}

    @property
    def server_with_places(self) -> dict[str, Any]:
        """For an agent that gives a server only the variables that its entry spells out."""
        names = [name for name in PLACE_VARIABLES if name != "AIMEM_HOME" and os.environ.get(name)]
        return self.server | ({"env": {name: os.environ[name] for name in names}} if names else {})

    @property
    def hook_argv(self) -> list[str]:
        return [self.program, "hook", self.agent, *self.options]

    @property
    def plain(self) -> str:
        import shlex

        if self.has_sh:
            return shlex.join(self.hook_argv)
        # Forward slashes mean the same to cmd, PowerShell and Git Bash.
        words = (word.replace("\\", "/") for word in self.hook_argv)
        return " ".join(word if shlex.quote(word) == word else f'"{word}"' for word in words)

    @property
    def for_powershell(self) -> str:
        """There a quoted program is only a text, unless `&` calls it."""
        command = self._replace(has_sh=False).plain
        return f"& {command}" if command.startswith('"') else command

    @property
    def awaited(self) -> str:
        """A hook whose answer counts. If aimem is gone, the agent must still get its prompt."""
        return f"{self.plain} 2>/dev/null || true" if self.has_sh else self.plain

    def detached(self, unless: str | None = None) -> str:
        """A hook that the agent does not wait for, unless its payload holds the given text."""
        if not self.has_sh:
            return self.plain
        feed = 'printf %s "$aimem_event" |'
        run = f"({feed} {self.plain}) >/dev/null 2>&1 &"
        if unless:
            run = f"case $aimem_event in *'{unless}'*) {feed} {self.awaited};; *) {run} ;; esac"
        return f"aimem_event=$(cat); {run}"


def _program() -> str:
    """This installation's `aimem`, by a full path, as an agent's PATH may not be the user's."""
    import shutil
    import sysconfig

    on_path = shutil.which("aimem")
    folders = (os.path.dirname(sys.argv[0]) or None, sysconfig.get_path("scripts"))
    own = shutil.which("aimem", path=os.pathsep.join(filter(None, folders)))
    # A link on the PATH, such as pipx makes, outlasts the environment behind it.
    found = on_path if on_path and (not own or os.path.samefile(own, on_path)) else own
    return os.path.abspath(found) if found else "aimem"


def command_hook(command: str, matcher: str | None = None, **options: Any) -> dict[str, Any]:
    return _group({"type": "command", "command": command, **options}, matcher)


def tool_hook(*fields: str, matcher: str | None = None) -> dict[str, Any]:
    """A hook that calls the running server with these fields of the payload, in its own shape."""
    template: dict[str, Any] = {}
    for field in ("hook_event_name", "session_id", "cwd", *fields):
        parent, _, name = field.rpartition(".")
        (template.setdefault(parent, {}) if parent else template)[name] = f"${{{field}}}"
    call = {"type": "mcp_tool", "server": SERVER, "tool": HOOK_TOOL, "input": template}
    return _group(call | {"timeout": _TOOL_TIMEOUT}, matcher)


def _group(handler: dict[str, Any], matcher: str | None) -> dict[str, Any]:
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [handler]}


def hooks(**by_event: Sequence[Any]) -> list[Entry]:
    return [Hooks(("hooks", event), items) for event, items in by_event.items()]


def launchers_in(command: str) -> list[tuple[str, ...]]:
    """Each `aimem hook` that a shell command runs, as its words."""
    import shlex

    with suppress(ValueError):  # An open quotation.
        return [tuple(shlex.split(call)) for call in re.findall(_CALL, _unwrapped(command))]
    return []


def _unwrapped(command: str) -> str:
    import shlex

    return " ".join(shlex.split(command)[2:]) if command.startswith("sh -c ") else command


def is_our_command(command: str) -> bool:
    """Whether `Launcher` wrote it, for any program and store. A user's own may call aimem too."""
    programs = [call[0] for call in launchers_in(command)] if "aimem" in command.lower() else []
    if not programs or not all(re.search(r"(?i)(^|[\\/])aimem(\.exe)?$", p) for p in programs):
        return False
    model = Launcher("agent", "aimem", has_sh=True)
    shape = re.sub(r"\*'[^']*'\*", "*'text'*", re.sub(_CALL, model.plain, _unwrapped(command)))
    if shape.removeprefix("& ") == model.plain:  # We name the program in full, as few people do.
        return programs != ["aimem"]
    return shape in (model.awaited, model.detached(), model.detached("text"))


def is_our_handler(handler: Any) -> bool:
    fields = Payload(handler)
    if arguments := fields["args"].texts:
        return arguments[0] == "hook" and is_our_command(f'"{fields["command"].text}" hook agent')
    is_our_tool = (fields["server"].text, fields["tool"].text) == (SERVER, HOOK_TOOL)
    return is_our_tool or is_our_command(fields["command"].text or fields["bash"].text)


class Vendor(NamedTuple):
    """What we need to know of an agent. Each has a module that fills this in."""

    name: str
    title: str
    program: str
    aliases: tuple[str, ...]  # Among them, what its MCP client calls itself.
    prompt_flags: tuple[str, ...] | None  # None if it cannot be opened with a prompt.
    read: Callable[[Payload], list[SessionEvent]]
    reply: Callable[[Payload, str], str]  # The output that puts a text before the model.
    wiring: Callable[[Launcher], Sequence[Wiring]]
    # What keeps the agent from running our hooks in a session that starts in a folder, if anything.
    obstacle: Callable[[Path], str | None] = lambda folder: None
    most_tokens: int = 2450  # Of a hook's text: most agents cut it at 10,000 characters.

    hears_failures: bool = True  # Whether the reply to a failed command reaches the model.

    @property
    def takes_prompt(self) -> bool:
        return self.prompt_flags is not None

    def answer(self, payload: Payload, texts: Iterable[str]) -> str:
        """The reply with the first of these texts, and those after it that it takes whole."""
        told = ""
        for text in filter(None, texts):
            if not told or count_tokens(told + text) < self.most_tokens:
                told = f"{told}\n{text}".lstrip()
        return self.reply(payload, told)

    def is_installed(self) -> bool:
        import shutil

        return shutil.which(self.program) is not None

    def launch_argv(self, prompt: str) -> list[str]:
        if self.prompt_flags is None:
            return [self.program]
        # These would make the prompt an option, a slash command, a shell escape or a subcommand.
        if prompt.lstrip().startswith(("-", "/", "!")) or " " not in prompt.strip():
            prompt = f"Task: {prompt}"
        return [self.program, *self.prompt_flags, prompt.replace("\0", "")]


def additional_context(payload: Payload, text: str) -> str:
    """The reply that Claude Code, Codex and Gemini CLI share. Codex fails on any other key."""
    output = {"hookEventName": payload["hook_event_name"].text, "additionalContext": text}
    return json.dumps({"hookSpecificOutput": output}) if text else ""


def opening(payload: Payload) -> list[SessionEvent]:
    """The event for a `SessionStart`, which those three share too."""
    goes_on = payload["source"].text in ("resume", "compact", "fork")
    return [SessionEvent("resume" if goes_on else "start")]
