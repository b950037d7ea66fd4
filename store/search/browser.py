"""Long lists of memories, a page at a time, with their counts and neighbours."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Literal, get_args

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.model import STALE, STATUSES, Status, parse_choice
from aimem.store.context import Context, Part
from aimem.store.db.connection import Database
from aimem.store.db.meta import revision
from aimem.store.search import filters, graph
from aimem.store.search.filters import Condition
from aimem.store.search.finder import NEWEST, PINS_THEN_NEWEST
from aimem.store.search.graph import Related
from aimem.store.search.listing import Listing, as_last_checked
from aimem.store.search.query import Query, parse
from aimem.store.search.ranking import POOL, Ranking, judged
from aimem.store.search.views import WAITING, View, count_views, view_condition
from aimem.store.verify.verdicts import known_statuses

__all__ = ["SORTS", "Browser", "Listing", "Related", "Sort", "View"]

Sort = Literal["relevance", "newest", "oldest", "source", "status"]
SORTS: tuple[Sort, ...] = get_args(Sort)
_ORDERS: dict[Sort, str] = {
    "relevance": PINS_THEN_NEWEST,
    "newest": NEWEST,
    "oldest": "m.updated_at, m.source_path, m.source_line, m.number",
    "source": "m.source_path IS NULL, m.source_path, m.source_line, m.number",
    "status": PINS_THEN_NEWEST,
}
_WITHOUT_WORDS: dict[str, Sort] = {"source": "source", "review": "status"}
_ALL = View("all")
# Each checkout has its own row for a mirrored statement: take this one's, else the oldest's.
_EVERYWHERE = (
    "m.checkout IN (0, ?) "
    "OR m.checkout IN (SELECT min(number) FROM checkout WHERE workspace != ? GROUP BY workspace)"
)


class Browser(Part):
    """`store.browser`. Nothing here is verified: memories carry their last known check."""

    def listing(
        self,
        query: str = "",
        view: View = _ALL,
        sort: str = "relevance",
        *,
        everywhere: bool = False,
        semantic: bool = False,
    ) -> Listing:
        """What a view holds that matches the query, stale memories too, in one of `SORTS`."""
        ctx, order = self._ctx, parse_choice(sort, SORTS, "sort")
        parsed, statuses = parse(query, ctx.now()), known_statuses(ctx)
        ranking = Ranking(ctx, parsed, semantic=semantic, everywhere=everywhere)
        where = _condition(ctx, parsed, view, statuses, everywhere)
        if order == "relevance" and not ranking.has_words:
            order = _WITHOUT_WORDS.get(view.kind, order)
        selection = ctx.keep(_selections)(revision(ctx.db), where)
        if ranking.has_words and order == "relevance":
            numbers = _by_relevance(ranking, selection.members, statuses)
        else:
            numbers = selection.ordered(_ORDERS[order])
            if ranking.has_words:
                numbers = list(filter(ranking.estimates.__contains__, numbers))
            elif ranking.excluded:
                numbers = [number for number in numbers if number not in ranking.excluded]
        if order == "status":
            numbers = _worst_first(ctx, numbers, statuses)
        corrections = {t.typed: t.forms[0].shown for t in ranking.terms if t.corrected and t.forms}
        return Listing(ctx, numbers, ranking.highlighter, corrections)

    def counts(self) -> dict[View, int]:
        """How many memories each view holds: the fixed views, sources, tasks, then top topics."""
        return count_views(self._ctx, self._ctx.now(), known_statuses(self._ctx))

    def related(self, id: str, limit: int = 12) -> list[Related]:
        """The neighbours of the memory with this whole id, the closest first."""
        ctx = self._ctx
        for memory in ctx.memories_with("id", [id]):
            found = graph.related(ctx, memory, limit)
            others = as_last_checked(ctx, [other for other, _ in found])
            return list(map(Related, others, (reason for _, reason in found)))
        raise UnknownMemory(f"No memory in this workspace has the id {id[:60]}.")


class _Selection:
    """The rows that meet a condition, at one revision."""

    def __init__(self, db: Database, _revision: int, where: Condition) -> None:
        self._db, self._where = db, where
        self._ordered: dict[str, list[int]] = {}

    def ordered(self, order: str) -> list[int]:
        if order not in self._ordered:
            self._ordered[order] = self._read(f"ORDER BY {order}")
        return self._ordered[order]

    @cached_property
    def members(self) -> frozenset[int]:
        known = list(self._ordered.values())
        return frozenset(known[0] if known else self._read(""))

    def _read(self, order: str) -> list[int]:
        rows = f"SELECT m.number FROM memory AS m WHERE {self._where.sql} {order}"
        sql = f"SELECT json_group_array(number) FROM ({rows})"
        numbers: list[int] = json.loads(self._db.value(sql, self._where.params))
        return numbers


def _selections(ctx: Context) -> Callable[[int, Condition], _Selection]:
    """Keeps the latest few, so that a keystroke need only read the index."""
    return lru_cache(maxsize=3)(partial(_Selection, ctx.db))


def _condition(
    ctx: Context, query: Query, view: View, statuses: Mapping[str, Status], everywhere: bool
) -> Condition:
    # The latest expiry selects the same rows as the present does, and changes far less often.
    expiries = "SELECT max(expires_at) FROM memory WHERE expires_at IS NOT NULL AND expires_at <= ?"
    now = ctx.db.value(expiries, (ctx.now(),))
    now = -1 if now is None else now
    conditions = [
        view_condition(view, now, statuses, any_state=query.names_a_state),
        *filters.conditions_of(ctx, query, now),
    ]
    if query.stale is not None:
        stale = filters.with_ids(id for id, status in statuses.items() if status in STALE)
        conditions.append(stale if query.stale else filters.negation(stale))
    if everywhere:
        conditions.append(Condition(_EVERYWHERE, (ctx.checkout.number, ctx.workspace)))
    return filters.all_of(conditions) if everywhere else filters.visible_and(ctx, conditions)


def _by_relevance(
    ranking: Ranking, members: frozenset[int], statuses: Mapping[str, Status]
) -> list[int]:
    """The head is scored in full, as for any search; further down the estimate is close enough."""
    numbers = ranking.by_estimate(filter(members.__contains__, ranking.estimates))
    head = ranking.hits(numbers[:POOL], Condition("1"))
    head = sorted((judged(hit, statuses.get(hit.id, "unchecked")) for hit in head), reverse=True)
    return [hit.number for hit in head] + numbers[POOL:]


def _worst_first(ctx: Context, numbers: Sequence[int], statuses: Mapping[str, Status]) -> list[int]:
    """What waits for the user, then the worst verdicts."""
    rows = ctx.db.rows_in("SELECT number, id FROM memory WHERE id IN (*)", (), statuses)
    badness = {number: STATUSES.index(statuses[id]) for number, id in rows}
    waiting = ctx.db.rows(f"SELECT m.number FROM memory AS m WHERE {WAITING.sql}")
    badness |= {number: len(STATUSES) for (number,) in waiting}
    return sorted(numbers, key=lambda number: -badness.get(number, 0))
