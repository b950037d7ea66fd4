"""Edits TOML, keeping comments and layout."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.items import Table

Step = str | int


def load(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[Step], value: Any) -> str:
    """Replace the value at the path, or add it."""
    if isinstance(value, dict) and value:
        for key in reversed(path):
            value = {key: value}
        # At the very end, a new table parts no comment from the table that it describes.
        extended = text + ("\n" if text else "") + tomlkit.dumps(value)
        with suppress(tomllib.TOMLDecodeError):  # Its parent is an inline table.
            load(extended)
            return extended
        for key in path:
            value = value[key]
    document = tomlkit.parse(text)
    parent, last = _at(document, path[:-1]), path[-1]
    if len(path) == 1 and last not in parent:
        # First, for the same reason; but a schema directive must open the file.
        directive = re.match(r"(#:.*\n)?", text)
        at = directive.end() if directive else 0
        return text[:at] + tomlkit.dumps({str(last): value}) + text[at:]
    if isinstance(last, int) and last == len(parent):
        parent.append(value)
    else:
        parent[last] = value
    return document.as_string()


def remove(text: str, path: Sequence[Step]) -> str:
    document = tomlkit.parse(text)
    parent = _at(document, path[:-1])
    if not isinstance(parent[path[-1]], Table):
        del parent[path[-1]]
        return document.as_string()
    # The comments before the next table count as this one's, so it is emptied rather than deleted.
    _empty(parent[path[-1]])
    name = re.escape(".".join(map(str, path)))
    emptied, headers = re.subn(rf"(?m)\n?^\[{name}(\.[\w.-]+)?\]\n", "", document.as_string())
    if headers:
        return emptied
    del parent[path[-1]]
    return document.as_string()


def _empty(table: Table) -> None:
    for key, value in list(table.items()):
        if isinstance(value, Table):
            _empty(value)
        else:
            del table[key]


def _at(node: Any, path: Sequence[Step]) -> Any:
    for key in path:
        node = node[key]
    return node
