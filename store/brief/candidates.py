"""The memories that a brief may hold, found by index: it must not read a large store whole."""

import json
from collections.abc import Collection, Iterable, Sequence

from aimem.store.base.model import GLOBAL, TIERS, Memory
from aimem.store.context import Context
from aimem.store.db.rows import COLUMNS, IS_ACTIVE, ROW_BITS, to_memory
from aimem.store.search.tags import mentioning

_LISTED = "(SELECT value FROM json_each(?))"
# Captures reach the next agent in a handoff, and lessons when their failure comes back.
_ELIGIBLE = (
    f"{IS_ACTIVE} AND m.id NOT IN {_LISTED} AND m.kind != 'handoff' "
    "AND (m.pinned OR m.kind IN ('note', 'outcome') OR (m.kind = 'summary' AND m.task IS ?)) "
    "AND m.tier = coalesce(?, m.tier)"
)
# Each has a partial index, and a row that is not eligible for its own sake meets one of them.
_MARKS = (
    "state != 'active'",
    "expires_at IS NOT NULL",
    "kind != 'note'",
    "source_path IS NOT NULL",
)
_STATED = "m.source_path IS NOT NULL AND m.tier = 'fact'"
_MENTIONS_READ = 2000  # Captures name files too, and must not hide the notes behind them.
_NEWEST_FIRST = "ORDER BY m.updated_at DESC, m.number DESC"


class Candidates:
    """Each method gives at most `size` of a kind, not yet verified."""

    def __init__(
        self, ctx: Context, *, size: int, task: str | None, tier: str | None, skip: Collection[str]
    ) -> None:
        self._ctx = ctx
        self.size = size
        self.task = task
        self._tiers = (tier,) if tier else TIERS
        self._skip = json.dumps(list(skip))
        self._params = (ctx.now(), self._skip, task, tier)

    def pins(self) -> list[Memory]:
        """Oldest first, so that a new pin never pushes an old one out."""
        return self._read("memory_pinned", "m.pinned", order="ORDER BY m.created_at, m.number")

    def of_task(self) -> list[Memory]:
        if self.task is None:
            return []
        order = "ORDER BY m.tier = 'decision' DESC, m.updated_at DESC"
        return self._read("memory_in_task", "m.task = ?", self.task, order=order)

    def confirmed(self) -> list[Memory]:
        order = "ORDER BY m.confirmed_at DESC"
        return self._read("memory_confirmed", "m.confirmed_at IS NOT NULL", order=order)

    def newest(self, *, not_by: Iterable[str] = ()) -> list[Memory]:
        """The newest of each tier, here and among the global ones, but for `statements`."""
        condition = (
            f"m.workspace = ? AND m.tier = ? AND m.created_by NOT IN {_LISTED} AND NOT ({_STATED})"
        )
        authors = json.dumps(list(not_by))
        return [
            memory
            for workspace in (self._ctx.workspace, GLOBAL)
            for tier in self._tiers
            for memory in self._read(
                "memory_workspace_tier_updated_at", condition, workspace, tier, authors
            )
        ]

    def statements(self) -> list[Memory]:
        """Facts that files state: a subfolder's last, and each file from its top."""
        in_subfolder = "m.source_path GLOB '[^/~]*/*' AND m.source_path NOT GLOB '?:*'"
        order = f"ORDER BY {in_subfolder}, m.updated_at DESC, m.source_line"
        return self._read("memory_mirrored", _STATED, order=order)

    def about(self, files: Sequence[str]) -> list[Memory]:
        """Those whose text or anchors name one of the files."""
        numbers = mentioning(self._ctx, files, _MENTIONS_READ) if files else []
        return self._read(None, f"m.number IN {_LISTED}", json.dumps(numbers))

    def following(self, number: int) -> list[tuple[int, Memory]]:
        """Those after a row number, with their own numbers, going on from the first at the end."""
        end = 1 << 62
        found: list[tuple[int, Memory]] = []
        for after, until in ((number, end), (-1, number)):
            for block in (0, self._ctx.checkout.workspace.number):
                bounds = max(after + 1, block << ROW_BITS), min(until + 1, (block + 1) << ROW_BITS)
                if len(found) < self.size:
                    condition = "m.number >= ? AND m.number < ?"
                    found += self._rows(None, condition, bounds, "ORDER BY m.number")
        return found[: self.size]

    def row_span(self) -> range:
        """The row numbers that this workspace has used."""
        first = self._ctx.checkout.workspace.number << ROW_BITS
        last = self._ctx.db.value(
            "SELECT max(number) FROM memory WHERE number >= ? AND number < ?",
            (first, first + (1 << ROW_BITS)),
        )
        return range(first, (last or first) + 1)

    def count(self) -> int:
        """How many there are in all: every row, less the few that are not eligible."""
        ctx, tiers = self._ctx, self._tiers
        here = f"workspace IN ('{ctx.workspace}', '{GLOBAL}')"
        ours = f"{here} AND tier IN ({','.join('?' * len(tiers))})"
        if tiers == TIERS:  # Counting 100,000 rows takes 10 ms, and the search index keeps count.
            sql = "SELECT total(entries) FROM search_total WHERE workspace IN (0, ?)"
            rows = ctx.db.value(sql, (ctx.checkout.workspace.number,))
        else:
            rows = ctx.db.value(f"SELECT count(*) FROM memory WHERE {ours}", tiers)
        marked = " UNION ALL ".join(
            [f"SELECT number FROM memory WHERE {here} AND {mark}" for mark in _MARKS]
            + [f"SELECT number FROM memory WHERE id IN {_LISTED}"]
        )
        ineligible = ctx.db.value(
            f"SELECT count(*) FROM memory AS m NOT INDEXED WHERE m.number IN ({marked}) "
            f"AND {ours} AND NOT ({ctx.visible} AND {_ELIGIBLE})",
            (self._skip, *tiers, *self._params),
        )
        return int(rows - ineligible)

    def _read(
        self, index: str | None, condition: str, *params: str, order: str = _NEWEST_FIRST
    ) -> list[Memory]:
        return [memory for _, memory in self._rows(index, condition, params, order)]

    def _rows(
        self, index: str | None, condition: str, params: Iterable[object], order: str
    ) -> list[tuple[int, Memory]]:
        ctx = self._ctx
        rows = ctx.db.rows(
            f"SELECT m.number, {COLUMNS} FROM memory AS m "
            f"{f'INDEXED BY {index}' if index else 'NOT INDEXED'} "
            f"WHERE {condition} AND {ctx.visible} AND {_ELIGIBLE} {order} LIMIT ?",
            (*params, *self._params, self.size),
        )
        now = ctx.now()
        return [(row[0], to_memory(row[1:], now)) for row in rows]
