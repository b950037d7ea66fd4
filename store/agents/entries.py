"""Puts our entries into an agent's settings, as plain data, and takes them out again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aimem.store.agents.wiring import (
    HOOK_TOOL,
    SERVER,
    Default,
    Entry,
    Hooks,
    Keys,
    Listed,
    Server,
    is_our_command,
)

Data = dict[str, Any]
# By dotted keys, what stood where our entries went: an empty container, or the user's own value.
Earlier = dict[str, Any]

_MISSING = object()


class WrongShape(Exception):
    """Something of another type stands where our entry belongs."""


def with_entries(data: Data, entries: Sequence[Entry]) -> Data:
    for entry in entries:
        found = _find(data, entry.keys)
        match entry:
            case Server(keys, fields):
                value: Any = _container(found, dict, keys) | dict(fields)
            case Hooks(keys, items):
                value = _replacing_ours(_container(found, list, keys), items)
            case Listed(keys, item):
                listed = _container(found, list, keys)
                value = listed if item in listed else [*listed, item]
            case Default(_, usual):
                value = usual if found is _MISSING else found
        data = _with(data, entry.keys, value)
    return data


def what_stood(data: Data, entries: Sequence[Entry]) -> Earlier:
    """What `without_entries` will need to know, to give this data back."""
    earlier: Earlier = {}
    for entry in entries:
        for length in range(1, len(entry.keys) + 1):
            if (found := _find(data, entry.keys[:length])) in ({}, [], None):
                earlier[_dotted(entry.keys[:length])] = found
        match entry:
            case Server(keys, fields) if isinstance(found, dict) and not _is_our_server(found):
                earlier[_dotted(keys)] = {name: found[name] for name in fields if name in found}
            case Listed(keys, item) if isinstance(found, list) and item in found:
                earlier[_dotted(keys)] = item
            case Default(keys) if found is not _MISSING:
                earlier[_dotted(keys)] = found
    return earlier


def without_entries(data: Data, entries: Sequence[Entry], earlier: Earlier) -> Data:
    for entry in reversed(entries):
        found, before = _find(data, entry.keys), earlier.get(_dotted(entry.keys), _MISSING)
        value = found
        match entry:
            case Server(_, fields) if _is_our_server(found):
                added = {name: value for name, value in found.items() if name not in fields}
                value = added | before if isinstance(before, dict) else _MISSING
            case Hooks() if isinstance(found, list):
                value = _replacing_ours(found, ())
            case Listed(_, item) if isinstance(found, list) and before != item:
                value = [other for other in found if other != item]
            case Default(_, usual, shared) if found == usual and before is _MISSING:
                value = found if shared and len(data) > 1 else _MISSING
        if value != found:
            data = _with_pruned(data, entry.keys, value, earlier)
    return data


def holds_ours(data: Data, entry: Entry) -> bool:
    """Whether the server or a hook is there, even if not as it would be written today."""
    found = _find(data, entry.keys)
    if isinstance(entry, Hooks):
        return isinstance(found, list) and _replacing_ours(found, ()) != found
    return isinstance(entry, Server) and _is_our_server(found)


def _is_our_server(entry: Any) -> bool:
    words = (entry.get("args") or entry.get("command")) if isinstance(entry, dict) else None
    return isinstance(words, list) and "mcp" in words and "--agent" in words


def _is_our_handler(handler: Any) -> bool:
    return isinstance(handler, dict) and (
        (handler.get("server"), handler.get("tool")) == (SERVER, HOOK_TOOL)
        or is_our_command(str(handler.get("command")))
    )


def _replacing_ours(listed: list[Any], items: Sequence[Any]) -> list[Any]:
    """Ours keep their places, and new ones go last: Codex trusts a hook by its position."""
    result, waiting = [], list(items)
    for item in listed:
        grouped = isinstance(item, dict) and isinstance(item.get("hooks"), list)
        handlers = item["hooks"] if grouped else [item]
        theirs = [handler for handler in handlers if not _is_our_handler(handler)]
        if theirs == handlers:
            result.append(item)
        elif theirs:
            result.append(item | {"hooks": theirs})
        elif waiting:
            result.append(waiting.pop(0))
    return result + waiting


def _dotted(keys: Keys) -> str:
    return ".".join(keys)


def _find(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data.get(key, _MISSING) if isinstance(data, dict) else _MISSING
    return data


def _container(found: Any, kind: type[Any], keys: Keys) -> Any:
    if found is _MISSING or found is None:
        return kind()
    if not isinstance(found, kind):
        raise WrongShape(f"`{_dotted(keys)}` should be a {'list' if kind is list else 'table'}")
    return found


def _with(data: Data, keys: Keys, value: Any) -> Data:
    if len(keys) > 1:
        inner = _container(_find(data, keys[:-1]), dict, keys[:-1])
        return _with(data, keys[:-1], inner | {keys[-1]: value})
    return data | {keys[0]: value}


def _with_pruned(data: Data, keys: Keys, value: Any, earlier: Earlier) -> Data:
    """A container that this leaves empty goes too, unless it was there before."""
    if value in ({}, []):
        before = earlier.get(_dotted(keys), _MISSING)
        value = before if before in ({}, [], None) else _MISSING
    if value is not _MISSING:
        return _with(data, keys, value)
    parent = {key: held for key, held in _find(data, keys[:-1]).items() if key != keys[-1]}
    return _with_pruned(data, keys[:-1], parent, earlier) if keys[:-1] else parent
