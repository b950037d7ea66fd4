"""Boils ephemera down to a few lines, with no language model: what, where, and how it ended."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from aimem.store.base.model import Memory
from aimem.store.base.text import one_line
from aimem.store.upkeep.decay import is_derived

_LINE_WIDTH = 200
_NOTES_KEPT = 12
_FILES_KEPT = 40
_FILES_NAMED = 8


class Digest(NamedTuple):
    goal: str
    files: Sequence[str]
    notes: Sequence[str]
    last: str  # The last message of the last session.

    @classmethod
    def of(cls, memories: Iterable[Memory]) -> "Digest":
        """Of ephemera given oldest first. An earlier summary passes on what it holds."""
        goal, last = "", ""
        files: list[str] = []
        notes: list[str] = []
        for memory in memories:
            line, details = one_line(memory.text, _LINE_WIDTH), memory.details
            if memory.kind == "summary" and is_derived(memory):
                goal, last = details.get("goal") or goal, details.get("last") or last
                notes += _texts(details.get("notes"))
            elif memory.kind == "goal":
                goal = line
            elif memory.kind == "message":
                last = line
            elif memory.kind in ("note", "summary"):
                notes.append(line)
            files += _texts(details.get("files"))
        return cls(goal, _latest(files, _FILES_KEPT), _latest(notes, _NOTES_KEPT), last)

    def edited(self) -> str:
        more = len(self.files) - _FILES_NAMED
        named = ", ".join(one_line(file, _LINE_WIDTH) for file in self.files[-_FILES_NAMED:])
        return named + (f" and {more} more" if more > 0 else "")

    def lines(self) -> list[str]:
        parts = [("Goal", self.goal), ("Edited", self.edited())]
        parts += [*(("Note", note) for note in self.notes), ("Last message", self.last)]
        return [f"{label}: {text}" for label, text in parts if text]


def _texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _latest(items: Sequence[str], count: int) -> list[str]:
    return list(dict.fromkeys(reversed(items)))[:count][::-1]
