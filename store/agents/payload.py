"""JSON from an agent, read without trusting its shape."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


class Payload:
    """What is missing, or is of another type than the one asked for, reads as empty."""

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
    def items(self) -> list[Payload]:
        return [Payload(item) for item in self._value] if isinstance(self._value, list) else []

    @property
    def names(self) -> list[str]:
        return list(self._value) if isinstance(self._value, dict) else []

    @property
    def prose(self) -> str:
        """Text that comes either whole or as a list of blocks."""
        return self.text or "\n".join(filter(None, (block["text"].text for block in self.items)))
