"""The one search pipeline: filter, rank, verify."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from aimem.store.base.errors import QUERY_LIMIT, StoreBusy
from aimem.store.base.model import RAW_CAPTURES, Memory, Progress, Tier
from aimem.store.base.text import head_and_tail, one_line
from aimem.store.db.scope import Context, Part
from aimem.store.search.index import STOP_WORDS, words
from aimem.store.search.query import (
    Condition,
    Filter,
    Query,
    all_of,
    condition_of,
    conditions_of,
    negation,
    only_active,
    parse,
    visible_and,
    with_ids,
)
from aimem.store.search.ranking import POOL, Hit, Ranking, judged
from aimem.store.search.terms import corpus_of
from aimem.store.verify.verdicts import checked, is_withheld

if TYPE_CHECKING:
    from aimem.store.search.semantic import VectorIndex

_BY_WORDS = "Searching by words alone"
# Statements that were mirrored together keep the order of their file.
NEWEST = "m.updated_at DESC, m.source_path, m.source_line, m.number DESC"
PINS_THEN_NEWEST = f"m.pinned DESC, {NEWEST}"
_NO_LIMIT = 1 << 40
_UNASKED = f"m.kind NOT IN {(*RAW_CAPTURES, 'handoff')}"
_OVERLAP = 0.5
_ALWAYS_RARE = 10  # Memories. In a larger store, a word is rare if this share of them has it:
_RARE_SHARE = 0.02


class MeaningState(NamedTuple):
    enabled: bool  # In the settings.
    ready: bool
    reason: str | None
    embedded: int
    total: int


class Meaning(Part):
    """`store.meaning`"""

    @property
    def ready(self) -> bool:
        """Whether a search by meaning would answer now, without loading or embedding at length."""
        return self._ctx.keep(_Engine).ready

    @property
    def reason(self) -> str | None:
        """Why the model could not be loaded, in one line, once that has been tried."""
        return self._ctx.keep(_Engine).reason

    def state(self) -> MeaningState:
        """How far it has come. This loads nothing."""
        ctx = self._ctx
        has_vector = "EXISTS (SELECT 1 FROM search_vector AS v WHERE v.number = m.number)"
        [(embedded, total)] = ctx.db.rows(
            f"SELECT total({has_vector}), count(*) FROM memory AS m WHERE {ctx.visible}"
        )
        return MeaningState(ctx.settings.semantic, self.ready, self.reason, int(embedded), total)

    def prepare(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> MeaningState:
        """Load the model, fetching it once, and embed what is missing. Meant for a thread."""
        self._ctx.keep(_Engine).prepare(progress, stop)
        return self.state()


def likenesses(
    ctx: Context, text: str, workspaces: Sequence[int], worth: float
) -> dict[int, float]:
    """How like the text each related memory is, times `worth`; nothing if there is no model."""
    index = ctx.keep(_Engine).prepare()
    return index.likenesses(text, workspaces, worth) if index else {}


class _Engine:
    """An open store's model and vectors. Loading is tried once."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._loading = threading.Lock()
        self._index: VectorIndex | None = None
        self.reason: str | None = None
        self._is_warm = False

    @property
    def ready(self) -> bool:
        return bool(self._is_warm and self._index and self._index.is_nearly_complete)

    def prepare(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> VectorIndex | None:
        with self._loading:
            if not (self._index or self.reason):
                self._load()
        if self._index:
            with suppress(StoreBusy):  # What is left is found by its words until the next time.
                self._index.embed_missing(progress, stop)
            if not (self._is_warm or (stop and stop.is_set())):
                self._index.read(corpus_of(self._ctx).workspaces)
                self._is_warm = True
        return self._index

    def _load(self) -> None:
        try:
            from aimem.store.search.semantic import REPOSITORY, Model, VectorIndex
        except ImportError:
            self.reason = f'{_BY_WORDS}: for meaning, run pip install "aimem-tui[semantic]".'
            return
        try:
            self._index = VectorIndex(self._ctx, Model())
        except Exception as error:  # Three libraries, with no base class among their errors.
            self.reason = (
                f"{_BY_WORDS}: cannot load the model {REPOSITORY} ({one_line(str(error), 80)}). "
                "It is fetched from huggingface.co once; try again when that can be reached."
            )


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
    conditions = conditions_of(ctx, parsed, now)
    for key, value in (("topic", topic), ("tier", tier)):
        if value:
            conditions.append(condition_of(ctx, Filter(key, value), now))
    if not (everything or parsed.names_a_state):
        conditions.append(only_active(now))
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
    where, size = visible_and(ctx, conditions), max(POOL, 2 * limit)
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


def strong_matches(
    ctx: Context,
    prompt: str,
    *,
    limit: int = 3,
    exclude: Collection[str] = (),
    deadline: float | None = None,
) -> list[Memory]:
    """Active, verified memories that the prompt is plainly about. It is read as plain text.

    A memory must share two words with it, one of them rare, and those must be half of
    what the shorter of the two says.
    """
    text = head_and_tail(prompt, QUERY_LIMIT.size).encode(errors="replace").decode()
    ranking = Ranking(ctx, Query(text), literal=True)
    few = max(_ALWAYS_RARE, _RARE_SHARE * ranking.corpus.entries)
    rare = [len(term.forms[0].holders) <= few for term in ranking.terms if term.forms]
    where = all_of(
        [
            Condition(ctx.visible),
            Condition(_UNASKED),
            only_active(ctx.now()),
            negation(with_ids(exclude)),
        ]
    )

    def shared(hit: Hit) -> list[bool]:  # The terms' shares come before those of their pairs.
        return [is_rare for is_rare, share in zip(rare, hit.shares, strict=False) if share]

    pool = next(ranking.pools(where, POOL), [])
    overlaps = {hit.id: len(shared(hit)) for hit in pool if any(shared(hit))}
    said = _telling_words(text)
    strong = {
        memory.id
        for memory in ctx.memories_with("id", overlaps)
        if overlaps[memory.id] >= max(2, _OVERLAP * min(said, _telling_words(memory.text)))
    }
    pools = [[hit for hit in pool if hit.id in strong]]
    found = best_verified(ctx, pools, limit, lambda memory: not is_withheld(memory), deadline)
    return [ranking.mark(memory, hit) for hit, memory in found]


def _telling_words(text: str) -> int:
    return len({part for word in words(text) for part in word.parts} - STOP_WORDS)
