"""The one search pipeline: filter, rank, verify."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aimem.store.base.errors import QUERY_LIMIT, StoreBusy
from aimem.store.base.model import GLOBAL, Memory, Progress, Tier
from aimem.store.base.text import head_and_tail, one_line
from aimem.store.db import queries
from aimem.store.db.scope import Scope, revision, to_memory
from aimem.store.search.index import words
from aimem.store.search.languages import STOP_WORDS
from aimem.store.search.query import (
    Condition,
    Filter,
    MatchingRows,
    Query,
    all_of,
    conditions_of,
    negation,
    only_active,
    parse,
    visible_and,
    with_ids,
)
from aimem.store.search.ranking import POOL, Hit, Ranking, judged
from aimem.store.search.terms import Corpus
from aimem.store.verify.verdicts import Verifier, is_withheld

if TYPE_CHECKING:
    from aimem.store.search.semantic import VectorIndex

_BY_WORDS = "Searching by words alone"
_NO_LIMIT = 1 << 40
_OVERLAP = 0.5
_ALWAYS_RARE = 10  # Memories. In a larger store, a word is rare if this share of them has it:
_RARE_SHARE = 0.02


class MeaningState(NamedTuple):
    enabled: bool  # In the settings.
    ready: bool
    reason: str | None
    embedded: int
    total: int


class Meaning:
    """`store.meaning`"""

    def __init__(self, scope: Scope, engine: MeaningEngine, *, enabled: bool) -> None:
        self._scope, self._engine, self._enabled = scope, engine, enabled

    @property
    def ready(self) -> bool:
        """Whether a search by meaning would answer now, without loading or embedding at length."""
        return self._engine.ready

    @property
    def reason(self) -> str | None:
        """Why the model could not be loaded, in one line, once that has been tried."""
        return self._engine.reason

    def state(self) -> MeaningState:
        """How far it has come. This loads nothing."""
        has_vector = "EXISTS (SELECT 1 FROM search_vector AS v WHERE v.number = m.number)"
        [(embedded, total)] = self._scope.db.rows(
            f"SELECT total({has_vector}), count(*) FROM memory AS m WHERE {self._scope.visible}"
        )
        return MeaningState(self._enabled, self.ready, self.reason, int(embedded), total)

    def prepare(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> MeaningState:
        """Load the model, fetching it once, and embed what is missing. Meant for a thread."""
        self._engine.prepare(progress, stop)
        return self.state()


class MeaningEngine:
    """An open store's model and vectors. Loading is tried once."""

    def __init__(self, scope: Scope, corpus: Callable[[], Corpus]) -> None:
        self._scope, self._corpus = scope, corpus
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
                self._index.read(self._corpus().workspaces)
                self._is_warm = True
        return self._index

    def likenesses(self, text: str, workspaces: Sequence[int], worth: float) -> dict[int, float]:
        """How like the text each related memory is, times `worth`; nothing with no model."""
        index = self.prepare()
        return index.likenesses(text, workspaces, worth) if index else {}

    def _load(self) -> None:
        try:
            from aimem.store.search.semantic import REPOSITORY, Model, VectorIndex
        except ImportError:
            advice = 'run pipx install --force ".[semantic]" in a clone of aimem-tui'
            self.reason = f"{_BY_WORDS}: for meaning, {advice}."
            return
        try:
            self._index = VectorIndex(self._scope, Model())
        except Exception as error:  # Three libraries, with no base class among their errors.
            self.reason = (
                f"{_BY_WORDS}: cannot load the model {REPOSITORY} ({one_line(str(error), 80)}). "
                "It is fetched from huggingface.co once; try again when that can be reached."
            )


def _telling_words(text: str) -> int:
    return len({part for word in words(text) for part in word.parts} - STOP_WORDS)


class Search:
    """One open store's searches. `directory` is where a relative `file:` filter starts."""

    def __init__(self, scope: Scope, verifier: Verifier, directory: Path) -> None:
        self._scope = scope
        self._verifier = verifier
        self._directory = directory
        self._latest: dict[tuple[int, int | None], Corpus] = {}
        # The latest few, so that a keystroke need only read the index.
        self.selection = lru_cache(maxsize=3)(partial(MatchingRows, scope.db))
        self.meaning = MeaningEngine(scope, self._corpus)

    def ranking(
        self,
        query: Query,
        *,
        semantic: bool = False,
        everywhere: bool = False,
        literal: bool = False,
    ) -> Ranking:
        likenesses = self.meaning.likenesses if semantic else None
        corpus = partial(self._corpus, everywhere)
        return Ranking(self._scope, corpus, query, likenesses=likenesses, literal=literal)

    def conditions(self, query: Query, now: int) -> list[Condition]:
        return conditions_of(self._scope, self._verifier, self._directory, query, now)

    def _corpus(self, everywhere: bool = False) -> Corpus:
        """What this workspace and the global memories hold, or what every workspace does."""
        workspace = None if everywhere else self._scope.checkout.workspace.number
        state = revision(self._scope.db), workspace
        if (corpus := self._latest.get(state)) is None:
            corpus = Corpus(self._scope.db, workspace)
            self._latest = {state: corpus}
        return corpus

    def find(
        self,
        query: str = "",
        *,
        limit: int = 10,
        topic: str | None = None,
        tier: Tier | None = None,
        file: str | None = None,
        everything: bool = False,
        semantic: bool = False,
        explain: bool = False,
        deadline: float | None = None,
        withheld: list[Memory] | None = None,
        others: Sequence[Verifier] | None = None,
    ) -> list[Memory]:
        """The best matches, verified. A limit of 0 is none. What is withheld joins `withheld`.

        With `others`, it searches every workspace, and checks each that has one of those checkouts.
        """
        now, limit = self._scope.now(), min(limit or _NO_LIMIT, _NO_LIMIT)
        parsed = parse(query, now)
        conditions = self.conditions(parsed, now)
        narrowed = {"topic": topic, "tier": tier, "file": file}
        given = [Filter(key, value) for key, value in narrowed.items() if value]
        conditions += self.conditions(Query(filters=tuple(given)), now)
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

        ranking = self.ranking(parsed, semantic=semantic, everywhere=others is not None)
        where, size = visible_and(self._scope, conditions), max(POOL, 2 * limit)
        read = partial(self._read_here, deadline)
        if others is not None:
            numbers = ", ".join(str(each.checkout.number) for each in (self._verifier, *others))
            where = all_of([Condition(f"m.checkout IN (0, {numbers})"), *conditions])
            read = partial(self._read_everywhere, others)
        pools = (
            ranking.pools(where, size) if ranking.has_words else self._newest(ranking, where, size)
        )
        return [
            ranking.mark(memory, hit, explain=explain)
            for hit, memory in self._best_verified(pools, limit, wanted, read)
        ]

    def strong_matches(
        self,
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
        ranking = self.ranking(Query(text), literal=True)
        few = max(_ALWAYS_RARE, _RARE_SHARE * ranking.corpus.entries)
        rare = [len(term.forms[0].holders) <= few for term in ranking.terms if term.forms]
        where = all_of(
            [
                Condition(self._scope.visible),
                Condition(queries.UNASKED),
                only_active(self._scope.now()),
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
            for memory in self._scope.memories_with("id", overlaps)
            if overlaps[memory.id] >= max(2, _OVERLAP * min(said, _telling_words(memory.text)))
        }
        pools = [[hit for hit in pool if hit.id in strong]]
        read = partial(self._read_here, deadline)
        found = self._best_verified(pools, limit, lambda memory: not is_withheld(memory), read)
        return [ranking.mark(memory, hit) for hit, memory in found]

    def _read_here(self, deadline: float | None, numbers: Collection[int]) -> list[Memory]:
        found = self._scope.memories_with("number", numbers)
        return self._verifier.checked(found, deadline=deadline)

    def _read_everywhere(
        self, others: Sequence[Verifier], numbers: Collection[int]
    ) -> list[Memory]:
        """A workspace whose folders are all gone has nothing to be checked against."""
        verifiers = {each.checkout.workspace.id: each for each in (self._verifier, *others)}
        verifiers[GLOBAL] = self._verifier
        sql = f"SELECT {queries.COLUMNS} {queries.IN_ORDER}"
        by_workspace: dict[str, list[Memory]] = {}
        for row in self._scope.db.rows(sql, (json.dumps(list(numbers)),)):
            memory = to_memory(row, self._scope.now())
            by_workspace.setdefault(memory.workspace, []).append(memory)
        return [
            memory
            for workspace, found in by_workspace.items()
            for memory in (verifiers[workspace].checked(found) if workspace in verifiers else found)
        ]

    def _best_verified(
        self,
        pools: Iterable[list[Hit]],
        limit: int,
        wanted: Callable[[Memory], bool],
        read: Callable[[Collection[int]], list[Memory]],
    ) -> list[tuple[Hit, Memory]]:
        """Verify from the top until no other hit could make the list: a verdict only lowers."""
        kept: list[tuple[Hit, Hit, Memory]] = []
        for pool in pools:
            start, step = 0, limit
            while start < len(pool) and (len(kept) < limit or pool[start] > kept[-1][0]):
                hits = {hit.number: hit for hit in pool[start : start + step]}
                by_id = {hit.id: hit for hit in hits.values()}
                for memory in read(hits):
                    if memory.id in by_id and wanted(memory):
                        hit = by_id[memory.id]
                        kept.append((judged(hit, memory.check.status), hit, memory))
                kept = sorted(kept, key=lambda found: found[0], reverse=True)[:limit]
                start, step = start + step, step * 2
            if len(kept) == limit:
                break
        return [(hit, memory) for _, hit, memory in kept]

    def _newest(self, ranking: Ranking, where: Condition, size: int) -> Iterator[list[Hit]]:
        """With no words to rank by, the score only says whether a memory is pinned."""
        sql = (
            "SELECT m.pinned, m.number, m.id FROM memory AS m "
            f"WHERE {where.sql} ORDER BY {queries.PINS_THEN_NEWEST} LIMIT ? OFFSET ?"
        )
        start = 0
        while rows := self._scope.db.rows(sql, (*where.params, size, start)):
            yield [
                Hit(pinned, -place, number, id)
                for place, (pinned, number, id) in enumerate(rows, start)
                if number not in ranking.excluded
            ]
            if len(rows) < size:
                break
            start, size = start + size, size * 8
