"""Reads the values of a JSON object or of front matter, as people and other tools write them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from typing import Any

from aimem.store.base import limits
from aimem.store.base.errors import InvalidInput
from aimem.store.base.times import parse_instant
from aimem.store.sources.markdown.front_matter import as_list

_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Says where in the input a refusal arose."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


@lru_cache(maxsize=512)
def _plain(key: object) -> str:
    return str(key).strip().lower().replace("_", "").replace("-", "").replace(" ", "")


def _split(names: str) -> list[str]:
    is_list = names.startswith("[") and names.endswith("]")  # One that was written out as text.
    return as_list(names[1:-1]) if is_list else re.split(r"[,;]", names)


class Values:
    """An object whose keys match in any letter case or spelling: `expires_at`, `ExpiresAt`."""

    def __init__(self, given: object, place: str) -> None:
        if not isinstance(given, Mapping):
            raise InvalidInput(f"{place}: Expected an object, not {str(given)[:40]!r}.")
        self.place = place
        self._given = {_plain(key): value for key, value in given.items()}
        self.repeats_a_key = len(self._given) < len(given)

    def __contains__(self, key: str) -> bool:
        return _plain(key) in self._given

    def has_only(self, keys: frozenset[str]) -> bool:
        return self._given.keys() <= keys

    def get(self, *keys: str) -> Any:
        """The value of the first key that has one. `a.b` reaches inside `a`."""
        for key in keys:
            value = self._given.get(_plain(key))
            if value is None and "." in key:
                outer, inner = key.split(".", 1)
                if isinstance(nested := self.get(outer), Mapping):
                    value = Values(nested, self.place).get(inner)
            if value is not None and value != "":
                return value
        return None

    def text(self, *keys: str) -> str | None:
        value = self.get(*keys)
        if isinstance(value, list | Mapping):
            raise self._refusal(keys[0], "Expected text, not a list or an object.")
        return None if value is None else str(value).strip() or None

    def word(self, *keys: str) -> str:
        return (self.text(*keys) or "").lower()

    def flag(self, key: str) -> bool | None:
        word = self.word(key)
        if word and word not in _YES + _NO:
            raise self._refusal(key, f"Expected true or false, not {word[:40]!r}.")
        return word in _YES if word else None

    def instant(self, *keys: str) -> int | None:
        value = self.get(*keys)
        if value is None:
            return None
        try:
            return parse_instant(value.isoformat() if isinstance(value, date) else str(value))
        except InvalidInput as error:
            raise self._refusal(keys[0], str(error)) from None

    def items(self, *keys: str) -> list[Any]:
        """A list, though a single item may stand alone."""
        value = self.get(*keys)
        if not isinstance(value, list):
            return [] if value is None else [value]
        limits.RECORDS.enforce(len(value), self.place)
        return value

    def objects(self, key: str) -> list[Values]:
        return [Values(v, f"{self.place}, {key} {n}") for n, v in enumerate(self.items(key), 1)]

    def labels(self, *keys: str) -> list[str]:
        """A list of names, or one string with commas or semicolons between them."""
        value = self.get(*keys)
        items = _split(value) if isinstance(value, str) else self.items(*keys)
        if any(isinstance(item, list | Mapping) for item in items):
            raise self._refusal(keys[0], "Expected a list of names.")
        return [name for item in items if item is not None and (name := str(item).strip())]

    def _refusal(self, key: str, cause: str) -> InvalidInput:
        return InvalidInput(f"{self.place}: {key}: {cause}")
