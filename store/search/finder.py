"""The one search pipeline: filter, rank, verify."""

from collections.abc import Callable, Iterable, Iterator

from aimem.store.base.model import Memory, Tier
from aimem.store.context import Context
from aimem.store.search import filters
from aimem.store.search.filters import Condition
from aimem.store.search.query import Filter, parse
from aimem.store.search.ranking import POOL, Hit, Ranking, judged
from aimem.store.verify.verdicts import checked, is_withheld

# Statements that were mirrored together keep the order of their file.
NEWEST = "m.updated_at DESC, m.source_path, m.source_line, m.number DESC"
PINS_THEN_NEWEST = f"m.pinned DESC, {NEWEST}"
_NO_LIMIT = 1 << 40


def find(
    ctx: Context,
    query: str = "",
    *,
    limit: int = 10,
    topic: str | None = None,
    tier: Tier | None = None,
    everything: bool = False,
    semantic: bool = False,
    explain: bool = False,
    deadline: float | None = None,
    withheld: list[Memory] | None = None,
) -> list[Memory]:
    """The best matches, verified. A limit of 0 is none. What is withheld is added to `withheld`."""
    now, limit = ctx.now(), min(limit or _NO_LIMIT, _NO_LIMIT)
    parsed = parse(query, now)
    conditions = filters.conditions_of(ctx, parsed, now)
    for key, value in (("topic", topic), ("tier", tier)):
        if value:
            conditions.append(filters.condition_of(ctx, Filter(key, value), now))
    if not (everything or parsed.names_a_state):
        conditions.append(filters.active(now))
    stale = parsed.stale

    def wanted(memory: Memory) -> bool:
        if stale is not None:
            return memory.check.stale == stale
        if everything or not is_withheld(memory):
            return True
        if withheld is not None:
            withheld.append(memory)
        return False

    ranking = Ranking(ctx, parsed, semantic=semantic)
    where, size = filters.visible_and(ctx, conditions), max(POOL, 2 * limit)
    pools = ranking.pools(where, size) if ranking.has_words else _newest(ctx, ranking, where, size)
    return [
        ranking.mark(memory, hit, explain=explain)
        for hit, memory in best_verified(ctx, pools, limit, wanted, deadline)
    ]


def best_verified(
    ctx: Context,
    pools: Iterable[list[Hit]],
    limit: int,
    wanted: Callable[[Memory], bool],
    deadline: float | None,
) -> list[tuple[Hit, Memory]]:
    """Verify from the top until no other hit could make the list, as a verdict only lowers one."""
    kept: list[tuple[Hit, Hit, Memory]] = []
    for pool in pools:
        start, step = 0, limit
        while start < len(pool) and (len(kept) < limit or pool[start] > kept[-1][0]):
            hits = {hit.number: hit for hit in pool[start : start + step]}
            by_id = {hit.id: hit for hit in hits.values()}
            for memory in checked(ctx, ctx.memories_with("number", hits), deadline=deadline):
                if memory.id in by_id and wanted(memory):
                    hit = by_id[memory.id]
                    kept.append((judged(hit, memory.check.status), hit, memory))
            kept = sorted(kept, key=lambda found: found[0], reverse=True)[:limit]
            start, step = start + step, step * 2
        if len(kept) == limit:
            break
    return [(hit, memory) for _, hit, memory in kept]


def _newest(ctx: Context, ranking: Ranking, where: Condition, size: int) -> Iterator[list[Hit]]:
    """With no words to rank by, the score only says whether a memory is pinned."""
    sql = (
        "SELECT m.pinned, m.number, m.id FROM memory AS m "
        f"WHERE {where.sql} ORDER BY {PINS_THEN_NEWEST} LIMIT ? OFFSET ?"
    )
    start = 0
    while rows := ctx.db.rows(sql, (*where.params, size, start)):
        yield [
            Hit(pinned, -place, number, id)
            for place, (pinned, number, id) in enumerate(rows, start)
            if number not in ranking.excluded
        ]
        if len(rows) < size:
            break
        start, size = start + size, size * 8
