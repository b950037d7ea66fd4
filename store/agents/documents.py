"""A settings file as plain data, and the smallest edits that make its text say other data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from aimem.store.base.errors import InvalidInput, Refused

_BOM = "\ufeff"
_REMOVED = object()

Step = str | int


class _Syntax(Protocol):
    """A module for one format. The text that it edits is empty, or ends in a bare newline."""

    def load(self, text: str) -> Any: ...
    def put(self, text: str, path: Sequence[Step], value: Any) -> str: ...
    def remove(self, text: str, path: Sequence[Step]) -> str: ...


def parse(path: Path, text: str) -> dict[str, Any]:
    try:
        data = _syntax(path).load(text.removeprefix(_BOM))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"Cannot parse {path}: {error}. Mend it, and try again.") from error
    if not isinstance(data, dict):
        raise InvalidInput(f"{path} does not hold settings by name. Mend it, and try again.")
    return data


def rewrite(path: Path, text: str, wanted: dict[str, Any]) -> str:
    """The text, changed to hold the wanted data. The result is read back, to be sure."""
    edits = list(_edits((), parse(path, text), wanted))
    if not edits:
        return text
    syntax, body = _syntax(path), text.removeprefix(_BOM)
    uses_crlf = 0 < body.count("\r\n") == body.count("\n")
    body = body.replace("\r\n", "\n") if uses_crlf else body
    is_unended = body[-1:] not in ("", "\n")
    body += "\n" * is_unended
    try:
        for keys, value in edits:
            body = syntax.remove(body, keys) if value is _REMOVED else syntax.put(body, keys, value)
        sound = _pruned(syntax.load(body)) == _pruned(wanted)
    except (ValueError, TypeError, LookupError, AttributeError):  # Such as YAML's merge keys.
        sound = False
    if not sound:
        raise Refused(
            f"Cannot change {path} without disturbing the rest of it. "
            f"Write `{edits[0][0][0]}` there in the plain, nested way, and try again."
        )
    body = body.removesuffix("\n") if is_unended else body
    body = body.replace("\n", "\r\n") if uses_crlf else body
    return _BOM + body if text.startswith(_BOM) else body


def _syntax(path: Path) -> _Syntax:
    name = {".toml": "toml", ".yaml": "yaml"}.get(path.suffix, "json")
    return import_module(f"{__package__}.{name}_text")


def _edits(keys: tuple[Step, ...], old: Any, new: Any) -> Iterator[tuple[tuple[Step, ...], Any]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _edits((*keys, key), old.get(key, _REMOVED), value)
        yield from (((*keys, key), _REMOVED) for key in old if key not in new)
    elif isinstance(old, list) and isinstance(new, list):
        from difflib import SequenceMatcher

        # From the end, so that positions hold. Items are only ever added at the end.
        matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
        for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            if new_end - new_start > end - start and end < len(old):
                yield keys, new
                return
            for position, item in enumerate(new[new_start:new_end], start):
                yield from _edits(
                    (*keys, position), old[position] if position < end else _REMOVED, item
                )
            surplus = range(start + new_end - new_start, end)
            yield from (((*keys, position), _REMOVED) for position in reversed(surplus))
    else:
        yield keys, new


def _pruned(data: dict[str, Any]) -> dict[str, Any]:
    """Without empty sections, as TOML has none where it has no header."""
    return {key: value for key, value in data.items() if value != {}}
