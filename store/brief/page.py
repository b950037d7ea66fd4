"""Text for an agent that is filled entry by entry, and never passes its budget."""

from collections.abc import Sequence
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.limits import BYTES_PER_TOKEN, byte_size, count_tokens
from aimem.store.base.model import Memory
from aimem.store.sources.markers import BEGIN, END

SMALLEST_BUDGET = 30  # The markers and the last line.
_ENTRIES_AT_LEAST = 8  # One long memory may take this part of the budget and no more,
_NARROWEST = 240  # unless that is fewer bytes than this.
_FOOTER_ROOM = 68
_TITLE_NEEDS = 600  # Bytes of budget, below which a title is not worth its room.
_IDS_NAMED = 8

Entry = tuple[str, Memory | None]


class Brief(NamedTuple):
    """What an agent is told."""

    text: str
    memories: tuple[Memory, ...]  # In the order of the text.
    tokens: int
    budget: int
    left_out: int  # How many did not fit.
    withheld: tuple[str, ...]  # The ids of those that would be served, were they not gone.


class Page:
    """Sections come out in the order of `headings`, whichever is filled first. Sizes are bytes."""

    def __init__(
        self, budget: int, title: str = "", headings: Sequence[str] = (), limit: int | None = None
    ) -> None:
        if budget < SMALLEST_BUDGET:
            raise InvalidInput(
                f"A budget of {budget} tokens holds nothing. Give at least {SMALLEST_BUDGET}."
            )
        self.budget = budget
        self.size = budget * BYTES_PER_TOKEN
        self.width = max(self.size // _ENTRIES_AT_LEAST, _NARROWEST)
        self.withheld: list[str] = []
        self._head = [BEGIN, title] if title and self.size >= _TITLE_NEEDS else [BEGIN]
        self._sections: dict[str, list[Entry]] = {h: [] for h in headings}
        self._places = limit or self.size
        self._room = self.size - sum(map(cost, [*self._head, END])) - _FOOTER_ROOM

    @property
    def room(self) -> int:
        return self._room if self._places else 0

    @property
    def memories(self) -> tuple[Memory, ...]:
        return tuple(m for entries in self._sections.values() for _, m in entries if m)

    def add(self, heading: str, text: str, memory: Memory | None = None, *, keep: int = 0) -> bool:
        """Add an entry, if that leaves `keep` bytes of room."""
        entries = self._sections.setdefault(heading, [])
        needed = cost(text) + (cost(heading) if heading and not entries else 0)
        if needed > self.room - keep:
            return False
        entries.append((text, memory))
        self._room -= needed
        self._places -= memory is not None
        return True

    def keep_files_together(self, heading: str) -> None:
        """Put each file's statements in the order of their lines, where its first one stands."""
        groups: dict[object, list[tuple[int, Entry]]] = {}
        for place, (text, memory) in enumerate(self._sections[heading]):
            source = memory.source if memory else None
            group = groups.setdefault(source.path if source else place, [])
            group.append((source.line if source else 0, (text, memory)))
        self._sections[heading] = [
            entry for group in groups.values() for _, entry in sorted(group, key=lambda e: e[0])
        ]

    def withhold(self, memory: Memory) -> None:
        if len(self.withheld) < _IDS_NAMED:
            self._room -= cost(memory.id)
        self.withheld.append(memory.id)

    def finish(self, left_out: int, when_empty: str = "") -> Brief:
        lines = list(self._head)
        for heading, entries in self._sections.items():
            lines += [heading] if heading and entries else []
            lines += [text for text, _ in entries]
        is_empty = not (left_out or self.withheld or any(self._sections.values()))
        room = self.size - sum(map(cost, [*lines, END]))
        footer = when_empty if is_empty else self._footer(left_out, room)
        text = "\n".join([*lines, *filter(None, [footer]), END])
        return Brief(
            text, self.memories, count_tokens(text), self.budget, left_out, tuple(self.withheld)
        )

    def _footer(self, left_out: int, room: int) -> str:
        """The fullest wording that there is room for."""
        count = f"{left_out:,} left out" if left_out else "Nothing left out"
        hint = "; `recall` or `aimem query` finds them" if left_out else ""
        stale = f" {len(self.withheld):,} withheld as stale" if self.withheld else ""
        named = self.withheld[:_IDS_NAMED]
        endings = [f"{stale}: {' '.join(named[:n])}" for n in range(len(named), 0, -1)] + [stale]
        wordings = [f"{count}{hint}.{endings[0]}", *(f"{count}.{ending}" for ending in endings)]
        return next((wording for wording in wordings if cost(wording) <= room), wordings[-1])


def cost(line: str) -> int:
    return byte_size(line) + 1
