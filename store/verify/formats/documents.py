"""Reads JSON and TOML that may be broken, or shaped like nothing we expect."""

import json
import tomllib
from functools import lru_cache
from typing import Any

from aimem.store.verify.formats.syntax import Syntax


@lru_cache(maxsize=256)
def _parse(text: str, is_toml: bool) -> Any:
    try:
        if is_toml:
            return tomllib.loads(text)
        return json.loads(Syntax("file.json", text).without_comments())
    except (ValueError, RecursionError):
        return None


class Unreadable(Exception):
    """A manifest that is being edited or merged. It proves nothing, least of all an absence."""


def _document(text: str, is_toml: bool) -> Any:
    if (document := _parse(text, is_toml)) is None and text.strip():
        raise Unreadable
    return document


def from_json(text: str) -> Any:
    return _document(text, False)


def from_toml(text: str) -> Any:
    return _document(text, True)


def table(document: Any, *keys: str) -> dict[str, Any]:
    """The table under those keys; empty if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def strings(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, str)]


def line_of(text: str, name: str) -> int:
    """The line that most likely declares the name; 0 if none holds it."""
    for form in (f'"{name}":', f"\n{name} ", f"\n{name}:", f" {name}:", f'"{name}', name):
        if (offset := text.find(form)) >= 0:
            return text.count("\n", 0, offset + 1) + 1
    return 0
