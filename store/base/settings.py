"""The settings file, read once into a typed value. Everything works without one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.limits import MB
from aimem.store.base.times import DAY, HOUR, parse_duration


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
