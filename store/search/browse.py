"""Long lists of memories for the app, a page at a time, with their counts and neighbours."""

import json
import os
from array import array
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.model import STALE, STATUSES, TIERS, Memory, Relation, Status, parse_choice
from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.queries import COLUMNS, NEWEST, PINS_THEN_NEWEST, ROW_BITS
from aimem.store.db.scope import Scope, revision, to_memory
from aimem.store.search.find import Search
from aimem.store.search.index import Tag, tags_of
from aimem.store.search.query import (
    Condition,
    Query,
    all_of,
    negation,
    only_active,
    parse,
    visible_and,
    with_ids,
    with_topic,
)
from aimem.store.search.ranking import POOL, Highlighter, Ranking, judged
from aimem.store.verify.verdicts import Verifier, with_checks

Kind = Literal["all", "review", "pinned", "tier", "inactive", "stored", "source", "topic", "task"]

_NAMED_BY: dict[Kind, str] = {"source": "source_path", "task": "task"}
_NEEDS_A_LOOK: tuple[Status, ...] = ("elsewhere", "changed", "moved", "gone")
# Each part reads an index. Joined by OR, they would read every row before the app's first screen.
_WAITING = (
    "SELECT number FROM memory INDEXED BY memory_inactive WHERE state != 'active' "
    "AND state = 'held' UNION ALL SELECT number FROM memory INDEXED BY memory_pending "
    "WHERE pending IS NOT NULL UNION ALL SELECT number FROM memory INDEXED BY memory_conflicted "
    "WHERE conflicted"
)
_MOST_TOPICS = 20
_MAIN_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "copilot-instructions.md")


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
            found = all_of([flagged, active])
            rows = f"{_WAITING} UNION ALL SELECT m.number FROM memory AS m WHERE {found.sql}"
            return Condition(f"m.number IN ({rows})", found.params)
        case "pinned":
            narrower = Condition("m.pinned")
        case "stored":
            narrower = Condition("m.source_path IS NULL AND m.tier != 'ephemera'")
        case "topic":
            narrower = with_topic(view.name)
        case "tier" | "task":
            narrower = Condition(f"m.{view.kind} = ?", (view.name,))
        case "source":
            narrower = Condition("m.source_path = ?", (view.name,))
    return all_of([narrower, active])


def count_views(scope: Scope, now: int, statuses: Mapping[str, Status]) -> dict[View, int]:
    fixed = [View("all"), View("review"), View("pinned"), *(View("tier", t) for t in TIERS)]
    fixed += [View("inactive"), View("stored")]
    views = {view: view_condition(view, now, statuses) for view in fixed}
    [totals] = scope.db.rows(
        f"SELECT {', '.join(f'count(*) FILTER (WHERE {c.sql})' for c in views.values())} "
        f"FROM memory AS m WHERE {scope.visible}",
        [param for condition in views.values() for param in condition.params],
    )
    counts, active = dict(zip(views, totals, strict=True)), only_active(now)
    for kind, column in _NAMED_BY.items():
        rows = scope.db.rows(
            f"SELECT m.{column}, count(*) FROM memory AS m WHERE m.{column} IS NOT NULL "
            f"AND {scope.visible} AND {active.sql} GROUP BY 1 ORDER BY 1",
            active.params,
        )
        counts |= {View(kind, name): count for name, count in rows}
    return counts | _largest_topics(scope, active)


def _largest_topics(scope: Scope, active: Condition) -> dict[View, int]:
    """Tags alone say which topics may be large; only those are counted against the memories."""
    likely = (
        f"SELECT name FROM search_tag WHERE kind = 'topic' AND number >> {ROW_BITS} IN (0, ?) "
        f"GROUP BY name ORDER BY count(*) DESC, name LIMIT {10 * _MOST_TOPICS}"
    )
    rows = scope.db.rows(
        "SELECT t.name, count(*) FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
        f"WHERE t.kind = 'topic' AND t.name IN ({likely}) AND {scope.visible} AND {active.sql} "
        f"GROUP BY t.name ORDER BY 2 DESC, 1 LIMIT {_MOST_TOPICS}",
        (scope.checkout.workspace.number, *active.params),
    )
    return {View("topic", name): count for name, count in rows}


class Listing:
    """The memories that matched when it was made. Make another when the store's revision moves."""

    def __init__(
        self,
        scope: Scope,
        verifier: Verifier,
        numbers: Sequence[int],
        highlighter: Highlighter,
        corrections: Mapping[str, str],
    ) -> None:
        self._scope = scope
        self._verifier = verifier
        self._numbers = array("q", numbers)
        self._highlighter = highlighter
        self.corrections = corrections  # What each mistyped word was taken for.

    def __len__(self) -> int:
        return len(self._numbers)

    def page(self, start: int, count: int) -> list[Memory]:
        """Memories by position, each with its last known check in place of a fresh one."""
        numbers = self._numbers[max(start, 0) : max(start + count, 0)].tolist()
        rows = self._scope.db.rows(f"SELECT {COLUMNS} {queries.IN_ORDER}", (json.dumps(numbers),))
        now = self._scope.clock()
        memories = as_last_checked(self._verifier, [to_memory(row, now) for row in rows])
        return [self._highlighter.mark(memory) for memory in memories]

    def position(self, id: str) -> int | None:
        """Where the memory with this whole id stands, if it is listed."""
        for (number,) in self._scope.db.rows(queries.NUMBERS_OF_ID, (id,)):
            if number in self._numbers:
                return self._numbers.index(number)
        return None

    def ids(self) -> list[str]:
        """Every id, in order."""
        rows = self._scope.db.rows(
            f"SELECT m.id {queries.IN_ORDER}", (json.dumps(self._numbers.tolist()),)
        )
        return [id for (id,) in rows]


def as_last_checked(verifier: Verifier, memories: Sequence[Memory]) -> list[Memory]:
    return with_checks(memories, verifier.verdicts.get(memory.id for memory in memories))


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


def neighbours(scope: Scope, memory: Memory, limit: int) -> list[Related]:
    targets = {m.id: m for m in scope.memories_with("id", [link.to for link in memory.links])}
    found = [
        Related(targets[link.to], _LINKS[link.relation][0])
        for link in memory.links
        if link.to in targets
    ]
    for other in scope.memories(queries.LINKING, (memory.id,)):
        found += [Related(other, _LINKS[r][1]) for r, target in other.links if target == memory.id]
    first: dict[str, Related] = {}
    for neighbour in (*found, *_sharing(scope, memory, limit + len(found))):
        first.setdefault(neighbour.memory.id, neighbour)
    return list(first.values())[:limit]


def _sharing(scope: Scope, memory: Memory, limit: int) -> list[Related]:
    """The fewer memories share a thing, the more it says that these two do."""
    shared: dict[int, list[tuple[float, Tag]]] = {}
    for tag in sorted(tags_of(memory)):
        rows = scope.db.rows(
            queries.SHARING_A_TAG.format(visible=scope.visible),
            (*tag, memory.id, scope.now(), _SHARERS),
        )
        for (number,) in rows:
            weight = 1 + 1 / len(rows)
            weight *= _TOPIC_WEIGHT if tag.kind == "topic" else 1
            shared.setdefault(number, []).append((weight, tag))
    closest = sorted(shared, key=lambda n: (sum(weight for weight, _ in shared[n]), n))[::-1]
    return [
        Related(other, _reason(max(shared[number])[1], other))
        for number in closest[:limit]
        for other in scope.memories_with("number", [number])
    ]


def _reason(tag: Tag, other: Memory) -> str:
    """Tags are in lower case, so the name is given as the other memory spells it."""
    written = " ".join([*other.topics, other.text, *(a.subject for a in other.anchors or ())])
    start = written.lower().find(tag.name)
    name = written[start : start + len(tag.name)]
    name = name if start >= 0 and name.lower() == tag.name else tag.name
    return f"shares the topic {name}" if tag.kind == "topic" else f"shares {name}"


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


class Browser:
    """`store.browser`. Nothing here is verified: memories carry their last known check."""

    def __init__(self, scope: Scope, verifier: Verifier, search: Search) -> None:
        self._scope = scope
        self._verifier = verifier
        self._search = search

    def listing(
        self,
        query: str = "",
        view: View = _ALL,
        sort: str = "relevance",
        *,
        semantic: bool = False,
    ) -> Listing:
        """What a view holds that matches the query, stale memories too, in one of `SORTS`."""
        order = parse_choice(sort, SORTS, "sort")
        parsed, statuses = parse(query, self._scope.now()), self._verifier.known_statuses()
        ranking = self._search.ranking(parsed, semantic=semantic)
        where = _condition(self._scope, self._search, parsed, view, statuses)
        if order == "relevance" and not ranking.has_words:
            order = _WITHOUT_WORDS.get(view.kind, order)
        selection = self._search.selection(revision(self._scope.db), where)
        if ranking.has_words and order == "relevance":
            numbers = _by_relevance(ranking, selection.members, statuses)
        else:
            numbers = selection.ordered(_ORDERS[order])
            if ranking.has_words:
                numbers = list(filter(ranking.estimates.__contains__, numbers))
            elif ranking.excluded:
                numbers = [number for number in numbers if number not in ranking.excluded]
        if order == "status":
            numbers = _worst_first(self._scope.db, numbers, statuses)
        corrections = {t.typed: t.forms[0].shown for t in ranking.terms if t.corrected and t.forms}
        return Listing(self._scope, self._verifier, numbers, ranking.highlighter, corrections)

    def statements(self, path: str) -> list[Memory]:
        """All that a source file holds, in any state, in its order."""
        return as_last_checked(self._verifier, self._scope.statements_of(path))

    def main_file(self) -> str | None:
        """The repository's main instruction file: the longest of those nearest its root."""
        sizes = self._scope.db.rows(queries.STATEMENTS_BY_FILE, (self._scope.checkout.number,))
        ranked = [
            (not path.endswith(_MAIN_FILES), path.count("/"), -size, path)
            for path, size in sizes
            if not os.path.isabs(path)
        ]
        return min(ranked)[-1] if ranked else None

    def counts(self) -> dict[View, int]:
        """How many memories each view holds: the fixed views, sources, tasks, then top topics."""
        return count_views(self._scope, self._scope.now(), self._verifier.known_statuses())

    def related(self, id: str, limit: int = 12) -> list[Related]:
        """The neighbours of the memory with this whole id, the closest first."""
        for memory in self._scope.memories_with("id", [id]):
            found = neighbours(self._scope, memory, limit)
            others = as_last_checked(self._verifier, [other for other, _ in found])
            return list(map(Related, others, (reason for _, reason in found)))
        raise UnknownMemory(f"No memory in this workspace has the id {id[:60]}.")


def _condition(
    scope: Scope,
    search: Search,
    query: Query,
    view: View,
    statuses: Mapping[str, Status],
) -> Condition:
    # The latest expiry selects the same rows as the present does, and changes far less often.
    now = scope.db.value(queries.LAST_EXPIRY, (scope.now(),))
    now = -1 if now is None else now
    conditions = [
        view_condition(view, now, statuses, any_state=query.names_a_state),
        *search.conditions(query, now),
    ]
    if query.stale is not None:
        stale = with_ids(id for id, status in statuses.items() if status in STALE)
        conditions.append(stale if query.stale else negation(stale))
    return visible_and(scope, conditions)


def _by_relevance(
    ranking: Ranking, members: frozenset[int], statuses: Mapping[str, Status]
) -> list[int]:
    """The head is scored in full, as for any search; further down the estimate is close enough."""
    numbers = ranking.by_estimate(filter(members.__contains__, ranking.estimates))
    head = ranking.hits(numbers[:POOL], Condition("1"))
    head = sorted((judged(hit, statuses.get(hit.id, "unchecked")) for hit in head), reverse=True)
    return [hit.number for hit in head] + numbers[POOL:]


def _worst_first(db: Database, numbers: Sequence[int], statuses: Mapping[str, Status]) -> list[int]:
    """What waits for the user, then the worst verdicts."""
    rows = db.rows_in(queries.NUMBERS_OF_IDS, (), statuses)
    badness = {number: STATUSES.index(statuses[id]) for number, id in rows}
    waiting = db.rows(_WAITING)
    badness |= {number: len(STATUSES) for (number,) in waiting}
    return sorted(numbers, key=lambda number: -badness.get(number, 0))
