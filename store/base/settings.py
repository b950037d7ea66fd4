"""What the environment decides: where files live, the settings, and who is calling."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from aimem.store.base.errors import MB, InvalidInput
from aimem.store.base.model import USER, Actor
from aimem.store.base.text import DAY, HOUR, parse_duration

_APPLICATION = "aimem"
# What platformdirs answers unless a variable says otherwise. Importing it would slow every read.
_USUAL = {"linux": (".local/share", ".config"), "darwin": ("Library/Application Support",) * 2}
_MOVED_BY = ("XDG_DATA_HOME", "XDG_CONFIG_HOME")
AGENTS = ("claude", "codex", "gemini", "cursor", "opencode", "hermes", "copilot")
_SWITCHES = (
    *("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_CLAUDE_MDS"),
    *("OPENCODE_DISABLE_CLAUDE_CODE", "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT"),
)

# The variable that marks an agent's shell, and the one that holds its session, if any. An agent
# that another started sees both sets; Claude Code, the likeliest to start one, comes last.
_SHELLS = {
    "codex": ("CODEX_SESSION_ID", "CODEX_SESSION_ID"),
    "gemini": ("GEMINI_CLI", ""),
    "cursor": ("CURSOR_AGENT", ""),
    "opencode": ("OPENCODE_SESSION_ID", "OPENCODE_SESSION_ID"),
    "hermes": ("HERMES_SESSION_ID", "HERMES_SESSION_ID"),
    "copilot": ("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"),
    "claude": ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID"),
}


class Home(NamedTuple):
    data: Path
    config: Path

    @classmethod
    def find(cls, chosen: str | os.PathLike[str] | None = None) -> Home:
        """The chosen folder, else `AIMEM_HOME`, else the platform's usual folders."""
        if chosen := chosen or os.environ.get("AIMEM_HOME"):
            folder = Path(os.path.abspath(os.path.expanduser(chosen)))
            return cls(folder, folder)
        if usual := _USUAL.get(sys.platform):
            user = os.path.expanduser("~")
            if os.path.isabs(user) and not any(map(os.environ.get, _MOVED_BY)):
                return cls(Path(user, usual[0], _APPLICATION), Path(user, usual[1], _APPLICATION))
        import platformdirs

        folders = platformdirs.PlatformDirs(_APPLICATION, appauthor=False)
        return cls(folders.user_data_path, folders.user_config_path)

    @property
    def store(self) -> Path:
        return self.data / "aimem.db"

    @property
    def cache(self) -> Path:
        return self.data / "cache.db"

    @property
    def backups(self) -> Path:
        return self.data / "backups"

    @property
    def sync(self) -> Path:
        return self.data / "sync"

    @property
    def captures(self) -> Path:
        return self.data / "captures"

    @property
    def capture_off(self) -> Path:
        return self.data / "capture-off"

    @property
    def session_index(self) -> Path:
        return self.data / "sessions.db"

    def erase_session_index(self) -> None:
        """With its journal, which a killed process leaves behind, full of the same text."""
        for path in self.data.glob(f"{self.session_index.name}*"):
            path.unlink(missing_ok=True)

    @property
    def unfinished_writes(self) -> Path:
        """The folder that exists while a change to a file may have been cut short."""
        return self.data / "writing"

    @property
    def wiring(self) -> Path:
        return self.data / "wiring.json"

    @property
    def hook_log(self) -> Path:
        return self.data / "hook-errors.log"

    @property
    def app_state(self) -> Path:
        return self.data / "app-state.json"

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def themes(self) -> Path:
        return self.config / "themes"


class Settings(NamedTuple):
    """Durations are in seconds here, and written as `2h` or `7d` in the file."""

    budget: int = 2000
    semantic: bool = False
    ephemera_ttl: int = DAY
    ephemera_max_count: int = 500
    ephemera_max_bytes: int = 2 * MB
    decay_factor: float = 0.5
    decay_window: int = 30 * DAY
    compact_after: int = 6 * HOUR
    hibernate_after: int = 12 * HOUR
    review_after: int = 90 * DAY
    agent_writes_per_hour: int = 300
    hold_agents: tuple[str, ...] = ()
    backups_kept: int = 3
    theme: str | None = None
    keys: Mapping[str, str] = MappingProxyType({})


def _expect(wanted: str, test: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not test(value):
            raise InvalidInput(f"Expected {wanted}, not {value!r}.")
        return tuple(value) if isinstance(value, list) else value

    return read


def _all_text(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _duration(value: Any) -> int:
    return parse_duration(str(value))


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `memory.pin` as two tables; it is meant as one name."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _dotted(value, f"{prefix}{key}.") if type(value) is dict else {prefix + key: value}
    return flat


def _keys(value: Any) -> dict[str, str]:
    if type(value) is not dict or not _all_text(_dotted(value).values()):
        raise InvalidInput('Expected a table of actions and keys, such as "memory.pin" = "P".')
    return _dotted(value)


_count = _expect("a whole number above 0", lambda value: type(value) is int and value > 0)

# How each key is read, and what it means. The reference in docs/ is generated from this.
KEYS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "budget": (_count, "Tokens in a brief."),
    "semantic": (
        _expect("true or false", lambda value: type(value) is bool),
        "Search by meaning too, in the app and the MCP server.",
    ),
    "ephemera_ttl": (_duration, "How long ephemera last unless given another time."),
    "ephemera_max_count": (_count, "Ephemera kept for each workspace."),
    "ephemera_max_bytes": (_count, "Bytes of ephemera kept for each workspace."),
    "decay_factor": (
        _expect("a number above 0, up to 1", lambda v: type(v) in (int, float) and 0 < v <= 1),
        "δ: what a derived memory's strength is multiplied by after each window.",
    ),
    "decay_window": (_duration, "W: the length of that window."),
    "compact_after": (_duration, "Age at which a running task's ephemera are summarised."),
    "hibernate_after": (_duration, "Idle time after which a task hibernates."),
    "review_after": (_duration, "Time unused after which a memory is proposed for review."),
    "agent_writes_per_hour": (_count, "Changes that one agent may make to a workspace in an hour."),
    "hold_agents": (
        _expect("a list of names", lambda value: type(value) is list and _all_text(value)),
        'Agents whose writes wait for approval; `"*"` for all.',
    ),
    "backups_kept": (_count, "Automatic backups to keep."),
    "theme": (_expect("a name", lambda value: type(value) is str), "The app's theme."),
    "keys": (_keys, "The app's keys, by action."),
}


def load_settings(path: Path) -> Settings:
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return Settings()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    import tomllib

    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid TOML in UTF-8: {error}.") from error
    return Settings(**{key: _read_key(path, key, value) for key, value in table.items()})


def _read_key(path: Path, key: str, value: Any) -> Any:
    if key not in KEYS:
        from difflib import get_close_matches

        close = get_close_matches(key, KEYS, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(KEYS)}."
        raise InvalidInput(f"{path}: {key} is not a setting. {advice}")
    try:
        return KEYS[key][0](value)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {key}: {error}") from None


def current_actor(name: str | None = None, session: str | None = None) -> Actor:
    """The named actor, else `AIMEM_AGENT`, else the agent whose shell this is, else the user."""
    shell = next((agent for agent, (mark, _) in _SHELLS.items() if os.environ.get(mark)), USER)
    name = name or os.environ.get("AIMEM_AGENT") or shell
    if session is None and name in _SHELLS:
        session = os.environ.get(_SHELLS[name][1])
    return Actor(name, session)


def is_capture_off() -> bool:
    """Whether `AIMEM_CAPTURE` keeps this process, and so its children, off the record."""
    return _is_off("AIMEM_CAPTURE") or are_hooks_off()


def are_hooks_off() -> bool:
    """Whether `AIMEM_HOOKS` says that, besides, the agent is to be told nothing unasked."""
    return _is_off("AIMEM_HOOKS")


def _is_off(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("off", "0", "false", "no")


def loading_switches() -> list[str]:
    """Those that are on, of the variables that keep an agent from loading its notes."""
    return [name for name in _SWITCHES if os.environ.get(name, "").lower() in ("1", "true")]


def agent_folder(agent: str) -> Path:
    """The agent's user-level folder, wherever its own variables have moved it."""

    def moved(variable: str, usual: Path) -> Path:
        return Path(os.environ.get(variable) or usual)

    home = Path.home()
    if agent == "hermes":
        return _in_active_profile(moved("HERMES_HOME", home / ".hermes"))
    return {
        "claude": moved("CLAUDE_CONFIG_DIR", home / ".claude"),
        "codex": moved("CODEX_HOME", home / ".codex"),
        "gemini": moved("GEMINI_CLI_HOME", home) / ".gemini",
        "cursor": home / ".cursor",
        "opencode": moved("XDG_CONFIG_HOME", home / ".config") / "opencode",
        "copilot": moved("COPILOT_HOME", home / ".copilot"),
    }[agent]


def _in_active_profile(hermes: Path) -> Path:
    try:
        name = (hermes / "active_profile").read_text("utf-8").strip()
    except (OSError, ValueError):
        return hermes
    is_named = name != "default" and name.replace("-", "").replace("_", "").isalnum()
    return hermes / "profiles" / name if is_named else hermes
