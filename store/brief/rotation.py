"""The daily rotation: every memory has its turn in the brief, however low it ranks."""

import zlib
from collections.abc import Container

from aimem.store.base.model import Memory
from aimem.store.base.times import DAY
from aimem.store.brief.candidates import Candidates
from aimem.store.context import Context

_SPACE = "rotation"


class Rotation:
    """Each agent goes round the rows in order, and each day starts where its last one ended."""

    def __init__(self, ctx: Context, agent: str | None, candidates: Candidates) -> None:
        self._ctx = ctx
        self._key = f"{ctx.workspace} {agent}"
        self._day = ctx.now() // DAY
        self._known = ctx.cache.get(_SPACE, self._key)
        if self._known and (self._known["day"] == self._day or ctx.db.is_writable()):
            self._start = self._known["start" if self._known["day"] == self._day else "end"]
        else:  # With no way to remember, a place that differs by day does nearly as well.
            rows = candidates.row_span()
            self._start = rows[zlib.crc32(str(self._day).encode()) % len(rows)]
        self._turns = candidates.following(self._start)

    @property
    def queue(self) -> list[Memory]:
        return [memory for _, memory in self._turns]

    def advance(self, settled: Container[str]) -> None:
        """Let tomorrow begin at the first memory that has not had its turn."""
        end = self._start
        for number, memory in self._turns:
            if memory.id not in settled and end != self._start:
                break
            end = number
        state = {"day": self._day, "start": self._start, "end": end}
        if state != self._known:
            self._ctx.cache.put(_SPACE, self._key, state)
