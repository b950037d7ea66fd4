"""The memories that a brief may hold, and their order. It must not read a large store whole."""

import json
import zlib
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from aimem.store.base.model import GLOBAL, TIERS, UPKEEP, USER, Memory
from aimem.store.base.settings import Settings
from aimem.store.base.text import DAY
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.queries import COLUMNS, IS_ACTIVE, ROW_BITS
from aimem.store.db.scope import Scope, to_memory
from aimem.store.search.index import path_key
from aimem.store.upkeep.standing import strength

_LISTED = "(SELECT value FROM json_each(?))"
# Captures reach the next agent in a handoff, and lessons when their failure comes back.
_ELIGIBLE = (
    f"{IS_ACTIVE} AND m.id NOT IN {_LISTED} AND m.kind != 'handoff' "
    "AND (m.pinned OR m.kind IN ('note', 'outcome') OR (m.kind = 'summary' AND m.task IS ?)) "
    f"AND (m.pinned OR {queries.NOT_A_PROCEDURE}) AND m.tier = coalesce(?, m.tier)"
)
# Each has a partial index, and a row that is not eligible for its own sake meets one of them.
_MARKS = (
    "state != 'active'",
    "expires_at IS NOT NULL",
    "kind != 'note'",
    "source_path IS NOT NULL",
)
_STATED = "m.source_path IS NOT NULL AND m.tier = 'fact'"
_STATEMENTS_READ = 3  # Times `size`: enough to choose a file's best sections from.
_NEWEST_FIRST = "ORDER BY m.updated_at DESC, m.number DESC"
# Lifts a fact above newer ones until it is two windows old, with the default decay.
_CONFIRMED = 1.4
_ROTATION_SPACE = "rotation"


class Candidates:
    """Each method gives at most `size` of a kind, not yet verified."""

    def __init__(
        self, scope: Scope, *, size: int, task: str | None, tier: str | None, skip: Collection[str]
    ) -> None:
        self._scope = scope
        self.size = size
        self.task = task
        self._tiers = (tier,) if tier else TIERS
        self._skip = json.dumps(list(skip))
        self._params = (scope.now(), self._skip, task, tier)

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
            for workspace in (self._scope.workspace, GLOBAL)
            for tier in self._tiers
            for memory in self._read(
                "memory_workspace_tier_updated_at", condition, workspace, tier, authors
            )
        ]

    def files(self) -> dict[str, int]:
        """How many facts each file states."""
        sql = queries.FACTS_BY_FILE.format(condition=f"{self._scope.visible} AND {_ELIGIBLE}")
        return dict(self._scope.db.rows(sql, self._params))

    def statements(self, files: Sequence[str]) -> dict[str, list[Memory]]:
        """The facts that the files state, by file. Where they are too many, those at each top."""
        if not files:
            return {}
        found: dict[str, list[Memory]] = {name: [] for name in files}
        condition = f"{_STATED} AND m.source_path IN {_LISTED}"
        order, size = "ORDER BY m.source_line", self.size * _STATEMENTS_READ
        for _, memory in self._rows("memory_mirrored", condition, [json.dumps(files)], order, size):
            found[memory.source.path if memory.source else ""].append(memory)
        return found

    def among(self, ids: Iterable[str]) -> list[Memory]:
        return self._read("memory_id_workspace_checkout", f"m.id IN {_LISTED}", json.dumps([*ids]))

    def inside(self, folder: str) -> list[Memory]:
        """The stored ones whose text or anchors name the folder, or anything in it."""
        return self._read(None, queries.NAMES_INSIDE, *[path_key(folder)] * 3) if folder else []

    def following(self, number: int) -> list[tuple[int, Memory]]:
        """The stored ones after a row number, with their own. At the end it wraps round."""
        end = 1 << 62
        found: list[tuple[int, Memory]] = []
        for after, until in ((number, end), (-1, number)):
            for block in (0, self._scope.checkout.workspace.number):
                bounds = max(after + 1, block << ROW_BITS), min(until + 1, (block + 1) << ROW_BITS)
                if len(found) < self.size:
                    condition = "m.number >= ? AND m.number < ? AND m.source_path IS NULL"
                    found += self._rows(None, condition, bounds, "ORDER BY m.number")
        return found[: self.size]

    def row_span(self) -> range:
        """The row numbers that this workspace has used."""
        first = self._scope.checkout.workspace.number << ROW_BITS
        last = self._scope.db.value(queries.LAST_NUMBER, (first, first + (1 << ROW_BITS)))
        return range(first, (last or first) + 1)

    def count(self) -> int:
        """How many there are in all: every row, less the few that are not eligible."""
        tiers = self._tiers
        here = f"workspace IN ('{self._scope.workspace}', '{GLOBAL}')"
        ours = f"{here} AND tier IN ({','.join('?' * len(tiers))})"
        if tiers == TIERS:  # Counting 100,000 rows takes 10 ms, and the search index keeps count.
            sql = "SELECT total(entries) FROM search_total WHERE workspace IN (0, ?)"
            rows = self._scope.db.value(sql, (self._scope.checkout.workspace.number,))
        else:
            rows = self._scope.db.value(f"SELECT count(*) FROM memory WHERE {ours}", tiers)
        marked = " UNION ALL ".join(
            [f"SELECT number FROM memory WHERE {here} AND {mark}" for mark in _MARKS]
            + [f"SELECT number FROM memory WHERE id IN {_LISTED}"]
        )
        ineligible = self._scope.db.value(
            f"SELECT count(*) FROM memory AS m NOT INDEXED WHERE m.number IN ({marked}) "
            f"AND {ours} AND NOT ({self._scope.visible} AND {_ELIGIBLE})",
            (self._skip, *tiers, *self._params),
        )
        return int(rows - ineligible)

    def _read(
        self, index: str | None, condition: str, *params: str, order: str = _NEWEST_FIRST
    ) -> list[Memory]:
        return [memory for _, memory in self._rows(index, condition, params, order)]

    def _rows(
        self, index: str | None, condition: str, params: Iterable[object], order: str, size: int = 0
    ) -> list[tuple[int, Memory]]:
        rows = self._scope.db.rows(
            f"SELECT m.number, {COLUMNS} FROM memory AS m "
            f"{f'INDEXED BY {index}' if index else 'NOT INDEXED'} "
            f"WHERE {condition} AND {self._scope.visible} AND {_ELIGIBLE} {order} LIMIT ?",
            (*params, *self._params, size or self.size),
        )
        now = self._scope.now()
        return [(row[0], to_memory(row[1:], now)) for row in rows]


def ranked(
    candidates: Candidates,
    settings: Settings,
    now: int,
    extra: list[Memory],
    near: Mapping[str, int],
) -> list[Memory]:
    """The current task's, then the nearest to the work, then the rest; each by strength."""
    task = candidates.task
    pool = [*extra, *candidates.of_task(), *candidates.confirmed(), *candidates.newest()]
    pool += _behind_a_flood(candidates, pool)
    summaries = {m.id: m.updated_at for m in pool if m.kind == "summary" and m.session}
    outdated = set(sorted(summaries, key=summaries.__getitem__)[:-1])

    def rank(memory: Memory) -> tuple[bool, bool, bool, int, float, int]:
        in_task = task is not None and memory.task == task
        return (
            memory.id not in outdated,  # The last session's summary says where the work stands.
            in_task and memory.tier == "decision",
            in_task,
            near.get(memory.id, 0),
            strength(memory, now, settings) * (_CONFIRMED if memory.confirmed_at else 1),
            0 if memory.source else memory.updated_at,  # Statements keep the order they came in.
        )

    return sorted({m.id: m for m in pool}.values(), key=rank, reverse=True)


def agent_behind(memory: Memory) -> str | None:
    """The agent whose share of the brief a memory counts against."""
    return None if memory.created_by in (USER, UPKEEP) else memory.created_by


def _behind_a_flood(candidates: Candidates, pool: list[Memory]) -> list[Memory]:
    """What the others wrote, when one agent wrote most of the newest."""
    [(author, count)] = Counter(map(agent_behind, pool)).most_common(1) or [(None, 0)]
    return candidates.newest(not_by=[author]) if author and count > candidates.size / 2 else []


class Rotation:
    """Each agent goes round the rows in order, and each day starts where its last one ended."""

    def __init__(
        self, scope: Scope, cache: Cache, agent: str | None, candidates: Candidates
    ) -> None:
        self._scope = scope
        self._cache = cache
        self._key = f"{scope.workspace} {agent}"
        self._day = scope.now() // DAY
        self._known = cache.get(_ROTATION_SPACE, self._key)
        if self._known and (self._known["day"] == self._day or scope.db.is_writable()):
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
            self._cache.put(_ROTATION_SPACE, self._key, state)
