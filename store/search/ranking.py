"""Puts the matches of one query in order, the same for the app, commands, MCP and hooks."""

import heapq
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from aimem.store.base.model import Memory, Status
from aimem.store.base.times import DAY, short_span
from aimem.store.context import Context
from aimem.store.search import scoring
from aimem.store.search.corpus import corpus_of
from aimem.store.search.excerpts import Highlighter
from aimem.store.search.filters import Condition
from aimem.store.search.query import Query
from aimem.store.search.terms import literal_terms, phrase_term, read_terms
from aimem.store.search.words import stems

POOL = 24  # How many of the best estimates are scored in full, at the least.
VERDICTS: Mapping[Status, float] = {"elsewhere": 0.9, "moved": 0.9, "changed": 0.8, "gone": 0.7}
_PINNED = 1.3
_CURRENT_TASK = 1.15
_AGE_EFFECT = 0.1  # The most that age takes away; half of it is gone after _HALF_AGE.
_HALF_AGE = 180 * DAY
_MEANING = 2.0  # What the very same meaning is worth, beside the best match by words.
_CANDIDATES = (
    "SELECT m.number, m.id, m.pinned, m.task, m.updated_at, e.size, e.text, e.extra "
    "FROM json_each(?) AS wanted CROSS JOIN memory AS m ON m.number = wanted.value "
    "CROSS JOIN search_entry AS e ON e.number = m.number WHERE "
)


class Hit(NamedTuple):
    """Sorts worst first: of two equal scores, the later memory is the better."""

    score: float
    recency: int
    number: int
    id: str
    shares: Sequence[float] = ()  # What each of the scorer's labels added.


class Ranking:
    def __init__(
        self,
        ctx: Context,
        query: Query,
        *,
        semantic: bool = False,
        everywhere: bool = False,
        literal: bool = False,
    ) -> None:
        self._ctx, self._now = ctx, ctx.now()
        with ctx.db.reading():
            self.corpus = corpus = corpus_of(ctx, everywhere=everywhere)
            phrases = [phrase_term(corpus, phrase) for phrase in query.phrases if stems(phrase)]
            self.terms = phrases + (literal_terms if literal else read_terms)(corpus, query.text)
            unwanted = [form for text in query.excluded for form in phrase_term(corpus, text).forms]
        self.has_words = bool(self.terms or stems(query.text))
        self.excluded = {number for form in unwanted for number in form.holders}
        self._scorer = scoring.Scorer(corpus, self.terms)
        self.highlighter = Highlighter(self.terms)
        self.estimates = scoring.estimates(self.terms)
        self._task = ctx.current_task() if corpus.tasks else None
        self._meanings: dict[int, float] = {}
        if semantic and self.has_words:
            self._add_meanings(query)
        for number in self.excluded:
            self.estimates.pop(number, None)
        in_task = corpus.tasks.get(self._task or "", ())
        for numbers, factor in ((corpus.pinned, _PINNED), (in_task, _CURRENT_TASK)):
            for number in self.estimates.keys() & numbers:
                self.estimates[number] *= factor

    def by_estimate(self, numbers: Iterable[int]) -> list[int]:
        """These matches' row numbers, the most promising first and then the latest."""
        return sorted(sorted(numbers), key=self.estimates.__getitem__)[::-1]

    def pools(self, where: Condition, size: int) -> Iterator[list[Hit]]:
        """Every match that meets the condition, in sorted pools, the most promising first."""
        pool: list[Hit] = []
        for numbers in self._ever_larger_steps(size):
            pool += self.hits(numbers, where)
            if len(pool) >= size // 2:
                yield sorted(pool, reverse=True)
                pool = []
        yield sorted(pool, reverse=True)

    def _ever_larger_steps(self, size: int) -> Iterator[list[int]]:
        # The first step is nearly always enough, and is found without sorting the rest.
        least = min(heapq.nlargest(size, self.estimates.values()), default=0)
        yield self.by_estimate([n for n, score in self.estimates.items() if score >= least])[:size]
        numbers = self.by_estimate(self.estimates)
        while size < len(numbers):
            yield numbers[size : 2 * size]
            size *= 2

    def hits(self, numbers: Sequence[int], where: Condition) -> list[Hit]:
        """Those of the matches that meet the condition, scored in full."""
        rows = self._ctx.db.rows(_CANDIDATES + where.sql, (json.dumps(numbers), *where.params))
        hits = []
        for number, id, pinned, task, updated_at, size, text, extra in rows:
            shares = self._scorer.shares(size, text, extra)
            score = sum(shares) + self._meanings.get(number, 0.0)
            for factor in self._factors(pinned, task, updated_at):
                score *= factor
            hits.append(Hit(score, updated_at, number, id, shares))
        return hits

    def mark(self, memory: Memory, hit: Hit, *, explain: bool = False) -> Memory:
        reasons = self._reasons(memory, hit) if explain else ()
        return self.highlighter.mark(memory, judged(hit, memory.check.status).score, reasons)

    def _factors(self, pinned: bool, task: str | None, updated_at: int) -> tuple[float, ...]:
        age = max(self._now - updated_at, 0)
        return (
            _PINNED if pinned else 1,
            _CURRENT_TASK if task and task == self._task else 1,
            1 if pinned else 1 - _AGE_EFFECT * age / (age + _HALF_AGE),
        )

    def _reasons(self, memory: Memory, hit: Hit) -> tuple[str, ...]:
        if not self.has_words:
            return ("pinned" if memory.pinned else "newest first, as there are no words to match",)
        shares = [*zip(self._scorer.labels, hit.shares, strict=True)]
        shares.append(("meaning", self._meanings.get(hit.number, 0.0)))
        status, age = memory.check.status, short_span(self._now - memory.updated_at)
        factors = [
            *zip(
                ("pinned", "current task", f"{age} old"),
                self._factors(memory.pinned, memory.task, memory.updated_at),
                strict=True,
            ),
            (status, VERDICTS.get(status, 1)),
        ]
        return (
            *(f"{label} +{share:.2f}" for label, share in shares if share),
            *(f"{label} ×{factor:.2f}" for label, factor in factors if round(factor, 2) != 1),
        )

    def _add_meanings(self, query: Query) -> None:
        """Fuse by a weighted sum, which keeps what ranks lose: how far ahead the best match is."""
        from aimem.store.search.meaning import likenesses

        best = self.hits(next(self._ever_larger_steps(POOL)), Condition("1"))
        worth = _MEANING * max((sum(hit.shares) for hit in best), default=1.0)
        text = " ".join([*query.phrases, query.text])
        self._meanings = meanings = likenesses(self._ctx, text, self.corpus.workspaces, worth)
        estimates = self.estimates
        for number in estimates.keys() & meanings.keys():
            estimates[number] += meanings[number]
        if not query.phrases:
            self.estimates = meanings | estimates


def judged(hit: Hit, status: Status) -> Hit:
    """The hit with its check's verdict counted in."""
    return hit._replace(score=hit.score * VERDICTS[status]) if status in VERDICTS else hit
