"""A list of any length that holds only row numbers, and reads memories a page at a time."""

import json
from array import array
from collections.abc import Mapping, Sequence

from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.db.rows import COLUMNS, to_memory
from aimem.store.search.excerpts import Highlighter
from aimem.store.verify.remembered import Remembered
from aimem.store.verify.verdicts import with_checks

_IN_ORDER = "FROM json_each(?) AS wanted CROSS JOIN memory AS m ON m.number = wanted.value"


class Listing:
    """The memories that matched when it was made. Make another when the store's revision moves."""

    def __init__(
        self,
        ctx: Context,
        numbers: Sequence[int],
        highlighter: Highlighter,
        corrections: Mapping[str, str],
    ) -> None:
        self._ctx = ctx
        self._numbers = array("q", numbers)
        self._highlighter = highlighter
        self.corrections = corrections  # What each mistyped word was taken for.

    def __len__(self) -> int:
        return len(self._numbers)

    def page(self, start: int, count: int) -> list[Memory]:
        """Memories by position, each with its last known check in place of a fresh one."""
        numbers = self._numbers[max(start, 0) : max(start + count, 0)].tolist()
        rows = self._ctx.db.rows(f"SELECT {COLUMNS} {_IN_ORDER}", (json.dumps(numbers),))
        now = self._ctx.clock()
        memories = as_last_checked(self._ctx, [to_memory(row, now) for row in rows])
        return [self._highlighter.mark(memory) for memory in memories]

    def position(self, id: str) -> int | None:
        """Where the memory with this whole id stands, if it is listed."""
        for (number,) in self._ctx.db.rows("SELECT number FROM memory WHERE id = ?", (id,)):
            if number in self._numbers:
                return self._numbers.index(number)
        return None

    def ids(self) -> list[str]:
        """Every id, in order."""
        rows = self._ctx.db.rows(f"SELECT m.id {_IN_ORDER}", (json.dumps(self._numbers.tolist()),))
        return [id for (id,) in rows]


def as_last_checked(ctx: Context, memories: Sequence[Memory]) -> list[Memory]:
    return with_checks(memories, ctx.keep(Remembered).get(memory.id for memory in memories))
