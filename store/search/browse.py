"""Long lists of memories for the app, a page at a time, with their counts and neighbours."""

import json
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Literal, NamedTuple, get_args

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.model import STALE, STATUSES, TIERS, Memory, Relation, Status, parse_choice
from aimem.store.db.connection import Database
from aimem.store.db.scope import COLUMNS, IS_ACTIVE, ROW_BITS, Context, Part, revision, to_memory
from aimem.store.search.find import NEWEST, PINS_THEN_NEWEST
from aimem.store.search.index import Tag, tags_of
from aimem.store.search.query import (
    Condition,
    Query,
    all_of,
    conditions_of,
    negation,
    only_active,
    parse,
    visible_and,
    with_ids,
    with_topic,
)
from aimem.store.search.ranking import POOL, Highlighter, Ranking, judged
from aimem.store.verify.verdicts import Remembered, known_statuses, with_checks

Kind = Literal["all", "review", "pinned", "tier", "inactive", "source", "topic", "task"]

_NAMED_BY: dict[Kind, str] = {"source": "source_path", "task": "task"}
_NEEDS_A_LOOK: tuple[Status, ...] = ("elsewhere", "changed", "moved", "gone")
WAITING = Condition("m.state = 'held' OR m.pending IS NOT NULL OR m.conflicted")
_MOST_TOPICS = 20


class View(NamedTuple):
    kind: Kind = "all"
    name: str = ""  # Which tier, source, topic or task.


def view_condition(
    view: View, now: int, statuses: Mapping[str, Status], *, any_state: bool = False
) -> Condition:
    """A view holds active memories, unless it is about the others or the query names a state."""
    active = Condition("1") if any_state else only_active(now)
    match view.kind:
        case "all":
            return active
        case "inactive":
            return negation(only_active(now))
        case "review":
            flagged = with_ids(id for id, s in statuses.items() if s in _NEEDS_A_LOOK)
            return all_of([all_of([flagged, active]), WAITING], "OR")
        case "pinned":
            narrower = Condition("m.pinned")
        case "topic":
            narrower = with_topic(view.name)
        case "tier" | "task":
            narrower = Condition(f"m.{view.kind} = ?", (view.name,))
        case "source":
            narrower = Condition("m.source_path = ?", (view.name,))
    return all_of([narrower, active])


def count_views(ctx: Context, now: int, statuses: Mapping[str, Status]) -> dict[View, int]:
    fixed = [View("all"), View("review"), View("pinned"), *(View("tier", t) for t in TIERS)]
    views = {view: view_condition(view, now, statuses) for view in (*fixed, View("inactive"))}
    [totals] = ctx.db.rows(
        f"SELECT {', '.join(f'count(*) FILTER (WHERE {c.sql})' for c in views.values())} "
        f"FROM memory AS m WHERE {ctx.visible}",
        [param for condition in views.values() for param in condition.params],
    )
    counts, active = dict(zip(views, totals, strict=True)), only_active(now)
    for kind, column in _NAMED_BY.items():
        rows = ctx.db.rows(
            f"SELECT m.{column}, count(*) FROM memory AS m WHERE m.{column} IS NOT NULL "
            f"AND {ctx.visible} AND {active.sql} GROUP BY 1 ORDER BY 1",
            active.params,
        )
        counts |= {View(kind, name): count for name, count in rows}
    return counts | _largest_topics(ctx, active)


def _largest_topics(ctx: Context, active: Condition) -> dict[View, int]:
    """Tags alone say which topics may be large; only those are counted against the memories."""
    likely = (
        f"SELECT name FROM search_tag WHERE kind = 'topic' AND number >> {ROW_BITS} IN (0, ?) "
        f"GROUP BY name ORDER BY count(*) DESC, name LIMIT {10 * _MOST_TOPICS}"
    )
    rows = ctx.db.rows(
        "SELECT t.name, count(*) FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
        f"WHERE t.kind = 'topic' AND t.name IN ({likely}) AND {ctx.visible} AND {active.sql} "
        f"GROUP BY t.name ORDER BY 2 DESC, 1 LIMIT {_MOST_TOPICS}",
        (ctx.checkout.workspace.number, *active.params),
    )
    return {View("topic", name): count for name, count in rows}


# A list of any length that holds only row numbers, and reads memories a page at a time.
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


# A memory's neighbours: by links in both directions, then by what both are about.
_LINKS: dict[Relation, tuple[str, str]] = {  # As seen from the link's start, and from its end.
    "supersedes": ("supersedes", "superseded by"),
    "contradicts": ("contradicts", "contradicted by"),
    "derived-from": ("derived from", "led to"),
    "relates": ("relates to", "relates to"),
}
_SHARERS = 50  # For each tag, the latest.
_TOPIC_WEIGHT = 0.1  # Beside a file or a name.


class Related(NamedTuple):
    memory: Memory
    reason: str


def neighbours(ctx: Context, memory: Memory, limit: int) -> list[Related]:
    targets = {m.id: m for m in ctx.memories_with("id", [link.to for link in memory.links])}
    found = [
        Related(targets[link.to], _LINKS[link.relation][0])
        for link in memory.links
        if link.to in targets
    ]
    for other in ctx.memories("m.links IS NOT NULL AND instr(m.links, ?)", (memory.id,)):
        found += [Related(other, _LINKS[r][1]) for r, target in other.links if target == memory.id]
    first: dict[str, Related] = {}
    for neighbour in (*found, *_sharing(ctx, memory, limit + len(found))):
        first.setdefault(neighbour.memory.id, neighbour)
    return list(first.values())[:limit]


def _sharing(ctx: Context, memory: Memory, limit: int) -> list[Related]:
    """The fewer memories share a thing, the more it says that these two do."""
    shared: dict[int, list[tuple[float, Tag]]] = {}
    for tag in sorted(tags_of(memory)):
        rows = ctx.db.rows(
            "SELECT m.number FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
            f"WHERE t.kind = ? AND t.name = ? AND m.id != ? AND {ctx.visible} AND {IS_ACTIVE} "
            "ORDER BY t.number DESC LIMIT ?",
            (*tag, memory.id, ctx.now(), _SHARERS),
        )
        for (number,) in rows:
            weight = 1 + 1 / len(rows)
            weight *= _TOPIC_WEIGHT if tag.kind == "topic" else 1
            shared.setdefault(number, []).append((weight, tag))
    closest = sorted(shared, key=lambda n: (sum(weight for weight, _ in shared[n]), n))[::-1]
    return [
        Related(other, _reason(max(shared[number])[1], other))
        for number in closest[:limit]
        for other in ctx.memories_with("number", [number])
    ]


def _reason(tag: Tag, other: Memory) -> str:
    """Tags are in lower case, so the name is given as the other memory spells it."""
    written = " ".join([*other.topics, other.text, *(a.subject for a in other.anchors or ())])
    start = written.lower().find(tag.name)
    name = written[start : start + len(tag.name)]
    name = name if start >= 0 and name.lower() == tag.name else tag.name
    return f"shares the topic {name}" if tag.kind == "topic" else f"shares {name}"


# Long lists of memories, a page at a time, with their counts and neighbours.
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
            found = neighbours(ctx, memory, limit)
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
        *conditions_of(ctx, query, now),
    ]
    if query.stale is not None:
        stale = with_ids(id for id, status in statuses.items() if status in STALE)
        conditions.append(stale if query.stale else negation(stale))
    if everywhere:
        conditions.append(Condition(_EVERYWHERE, (ctx.checkout.number, ctx.workspace)))
    return all_of(conditions) if everywhere else visible_and(ctx, conditions)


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
