"""A tool's parameters: their schema, and reading what models really send for them."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aimem.store import InvalidInput
from aimem.store.base.model import TIERS

_ADDED_BY_CLIENTS = ("wait_for_previous",)  # Gemini CLI puts it in every schema.
_LARGEST_COUNT = 2**31


class Kind(NamedTuple):
    schema: Mapping[str, Any]
    wanted: str
    read: Callable[[Any], Any]  # Raises ValueError for what it cannot make sense of.


class Parameter(NamedTuple):
    name: str
    kind: Kind
    description: str
    required: bool = False


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if type(value) not in (str, int, float):
        raise ValueError(value)
    return str(value)


def _count(value: Any) -> int:
    number = float(_text(value))
    if not (0 <= number < _LARGEST_COUNT and number.is_integer()):
        raise ValueError(value)
    return int(number)


def _texts(value: Any) -> list[str]:
    """From a list, a list written as JSON, or items with commas between them."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = value if isinstance(value, list) else _text(value).split(",")
    return [text for item in items if (text := _text(item).strip())]


TEXT = Kind({"type": "string"}, "text", _text)
TIER = Kind({"type": "string", "enum": list(TIERS)}, f"one of {', '.join(TIERS)}", _text)
COUNT = Kind({"type": "integer"}, "a whole number, 0 or more", _count)
TEXTS = Kind({"type": "array", "items": {"type": "string"}}, "a list of texts", _texts)


def schema_of(parameters: Sequence[Parameter]) -> dict[str, Any]:
    """Flat, and with no defaults or bounds, as some clients drop or refuse anything more."""
    properties = {p.name: {**p.kind.schema, "description": p.description} for p in parameters}
    required = [p.name for p in parameters if p.required]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def read_arguments(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """The values as their types. Null or empty text counts as not given."""
    values = {}
    for name, kind, _, required in parameters:
        value = given.get(name)
        if value is None or (value in ("", "null", []) and not required):
            if required:
                raise InvalidInput(f"`{name}` is missing. Give it as {kind.wanted}.")
            continue
        try:
            values[name] = kind.read(value)
        except (ValueError, OverflowError):
            raise InvalidInput(f"`{name}` must be {kind.wanted}.") from None
    return values


def unknown_names(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> list[str]:
    return sorted(given.keys() - {p.name for p in parameters} - set(_ADDED_BY_CLIENTS))
