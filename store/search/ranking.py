"""Puts the matches of one query in order, the same for the app, commands, MCP and hooks."""

import heapq
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from aimem.store.base.model import Match, Memory, Status
from aimem.store.base.text import DAY, short_span
from aimem.store.db import queries
from aimem.store.db.scope import Scope
from aimem.store.search.index import analyse, is_unspaced, spellings, stems
from aimem.store.search.languages import STEM_MARK, codes_of, stems_in
from aimem.store.search.query import Condition, Query
from aimem.store.search.terms import (
    PASSAGE,
    Corpus,
    Holders,
    Term,
    literal_terms,
    passage_damping,
    phrase_term,
    read_terms,
    size_damping,
    word_strength,
)

_WHOLE_SHARE = 0.3  # Of a long memory's score; the rest is its best passage's.
_PAIR = 0.3  # What two words add, beside the commoner one's weight, by standing together.
_LONG = 600  # Characters from which a memory is given by an excerpt.
_EXCERPT = 320
_LEAD = 80  # How far back to look for the start of the sentence.
POOL = 24  # How many of the best estimates are scored in full, at the least.
VERDICTS: Mapping[Status, float] = {"elsewhere": 0.9, "moved": 0.9, "changed": 0.8, "gone": 0.7}
_PINNED = 1.3
_CURRENT_TASK = 1.15
_AGE_EFFECT = 0.1  # The most that age takes away; half of it is gone after _HALF_AGE.
_HALF_AGE = 180 * DAY
_MEANING = 2.0  # What the very same meaning is worth, beside the best match by words.


def estimates(terms: Sequence[Term]) -> dict[int, float]:
    """A rough score for every memory that matches, by row number."""
    totals: dict[int, float] = {}
    shares = [share for term in terms for share in _shares_by_form(term)]
    # The largest comes first, as filling a dictionary is quicker than adding to one.
    for weight, holders in sorted(shares, key=lambda share: -len(share[1])):
        if not totals:
            totals = {number: weight * held for number, held in holders.items()}
            continue
        for number, held in holders.items():
            totals[number] = totals[number] + weight * held if number in totals else weight * held
    for term in terms:
        if term.required:
            totals = {n: totals[n] for form in term.forms for n in form.holders.keys() & totals}
    return totals


def _shares_by_form(term: Term) -> Iterator[tuple[float, Holders]]:
    """Each form's weight, with the memories that hold it and no worthier one."""
    for place, form in enumerate(term.forms):
        holders = form.holders
        for worthier in term.forms[:place]:
            holders = {number: holders[number] for number in holders.keys() - worthier.holders}
        yield form.weight, holders


class Scorer:
    """Scores entries for one query."""

    def __init__(self, corpus: Corpus, terms: Sequence[Term]) -> None:
        self._average = corpus.average_size
        matched = [term for term in terms if term.forms]
        self.labels = [_label(term) for term in matched]
        self._needles = [[(form.needle, form.weight) for form in term.forms] for term in matched]
        for (first, *_), (second, *_) in pairwise(term.forms for term in matched):
            self.labels.append(f"“{first.shown} {second.shown}” together")
            weight = _PAIR * min(first.weight, second.weight)
            self._needles.append([(f" {first.stems}{second.needle}", weight)])

    def shares(self, size: int, text: str, extra: str) -> list[float]:
        """What each of `labels` adds to an entry's score."""
        whole = self._shares_in(f" {text}  {extra} ", size_damping(size, self._average))
        stems = text.split() if size > PASSAGE else ()
        if len(stems) <= PASSAGE:
            return whole
        damping = passage_damping(size, self._average)
        best = max((self._shares_in(each, damping) for each in _passages(stems, extra)), key=sum)
        return [_WHOLE_SHARE * w + (1 - _WHOLE_SHARE) * b for w, b in zip(whole, best, strict=True)]

    def _shares_in(self, text: str, damping: float) -> list[float]:
        shares = []
        for forms in self._needles:
            for needle, weight in forms:
                if count := text.count(needle):
                    shares.append(weight * word_strength(count, damping))
                    break
            else:
                shares.append(0.0)
        return shares


def _passages(stems: Sequence[str], extra: str) -> Iterator[str]:
    """Each stretch of a text's stems, with the like stretch of those in its own language."""
    native = [found for found in extra.split() if found.startswith(STEM_MARK)]
    share = len(native) / len(stems)
    for start in range(0, len(stems) - PASSAGE // 2, PASSAGE // 2):
        beside = native[int(start * share) : math.ceil((start + PASSAGE) * share)]
        yield f" {' '.join([*stems[start : start + PASSAGE], *beside])} "


def _label(term: Term) -> str:
    return f"{term.typed} (as {term.forms[0].shown})" if term.corrected else term.typed


class Highlighter:
    def __init__(self, terms: Sequence[Term]) -> None:
        forms = [(term, form) for term in terms for form in term.forms]
        self._exact = {stem: term for term, form in forms for stem in form.stems.split()}
        self._prefixes = {form.stems: term for term, form in forms if form.prefix}
        self._starts = tuple(self._prefixes)
        self._languages = codes_of(self._exact)
        # Stemming may have changed a stem's last letter, but never its first three besides.
        self._beginnings = {stem[:-1][:3] or stem for stem in self._exact}

    def mark(self, memory: Memory, score: float = 0.0, reasons: tuple[str, ...] = ()) -> Memory:
        """Give its match to a memory that was just read, and that nobody else has yet."""
        text = " ".join([memory.text, memory.rationale or "", *memory.topics])
        found = self._hits(text) if self._exact else {}
        excerpt = self._excerpt(memory.text, found) if len(memory.text) > _LONG else None
        # Copying each result would be a tenth of a search's time.
        object.__setattr__(memory, "match", Match(score, tuple(found), excerpt, reasons))
        return memory

    @staticmethod
    def _excerpt(text: str, found: dict[str, Term]) -> str | None:
        """The stretch of a long text that holds the most of the query."""
        hits = sorted(
            (place, term.typed, term.forms[0].weight)
            for word, term in found.items()
            for place in _places(text, word)
        )
        if not hits:
            return None
        best, start, end = 0.0, 0, 0
        for first, (place, _, _) in enumerate(hits):
            while end < len(hits) and hits[end][0] < place + _EXCERPT - _LEAD:
                end += 1
            weight = sum({typed: weight for _, typed, weight in hits[first:end]}.values())
            if weight > best + 1e-9:
                best, start = weight, place
        return _passage_at(text, start)

    def _hits(self, text: str) -> dict[str, Term]:
        hits, exact, starts = {}, self._exact, self._starts
        for spelling in spellings(self._likely_part(text)):
            _, stems, _, whole = analyse(spelling)
            if self._languages:
                stems += stems_in(self._languages, spelling)
            for stem in (*stems, whole) if whole else stems:
                if stem in exact:
                    term, matched = exact[stem], stem
                elif stem.startswith(starts):
                    matched = next(prefix for prefix in starts if stem.startswith(prefix))
                    term = self._prefixes[matched]
                else:
                    continue
                hits[matched if is_unspaced(matched) and matched in spelling else spelling] = term
        return hits

    def _likely_part(self, text: str) -> str:
        """The text less most of the words that cannot match, which spares stemming them."""
        if self._languages or not text.isascii():
            return text
        bare = text.lower().replace("_", "").replace("-", "").split(" ")
        likely = {n for start in self._beginnings for n, word in enumerate(bare) if start in word}
        written = text.split(" ")
        return " ".join([written[n] for n in sorted(likely)])


def _places(text: str, word: str) -> list[int]:
    places: list[int] = []
    place = text.find(word)
    while place >= 0:
        places.append(place)
        place = text.find(word, place + _LEAD)
    return places


def _passage_at(text: str, place: int) -> str:
    earliest = max(place - _LEAD, 0)
    start = max(text.rfind("\n", earliest, place), text.rfind(". ", earliest, place)) + 1
    if not start and earliest:
        start = text.find(" ", earliest, place) + 1 or earliest
    end = start + _EXCERPT
    if end < len(text) and (space := text.rfind(" ", end - _LEAD // 2, end)) > 0:
        end = space
    return f"{'… ' * (start > 0)}{text[start:end].strip()}{' …' * (end < len(text))}"


# How like a text each related memory of some workspaces is, by row number, times a weight.
Likenesses = Callable[[str, Sequence[int], float], dict[int, float]]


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
        scope: Scope,
        read_corpus: Callable[[], Corpus],
        query: Query,
        *,
        likenesses: Likenesses | None = None,
        literal: bool = False,
    ) -> None:
        """With `likenesses`, meaning counts too."""
        self._db, self._now = scope.db, scope.now()
        with scope.db.reading():
            self.corpus = corpus = read_corpus()
            phrases = [phrase_term(corpus, phrase) for phrase in query.phrases if stems(phrase)]
            self.terms = phrases + (literal_terms if literal else read_terms)(corpus, query.text)
            unwanted = [form for text in query.excluded for form in phrase_term(corpus, text).forms]
        self.has_words = bool(self.terms or stems(query.text))
        self.excluded = {number for form in unwanted for number in form.holders}
        self._scorer = Scorer(corpus, self.terms)
        self.highlighter = Highlighter(self.terms)
        self.estimates = estimates(self.terms)
        self._task = scope.current_task() if corpus.tasks else None
        self._meanings: dict[int, float] = {}
        if likenesses and self.has_words:
            self._add_meanings(query, likenesses)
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
        rows = self._db.rows(
            queries.ENTRIES_WHERE + where.sql, (json.dumps(numbers), *where.params)
        )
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

    def _add_meanings(self, query: Query, likenesses: Likenesses) -> None:
        """Fuse by a weighted sum, which keeps what ranks lose: how far ahead the best match is."""
        best = self.hits(next(self._ever_larger_steps(POOL)), Condition("1"))
        worth = _MEANING * max((sum(hit.shares) for hit in best), default=1.0)
        text = " ".join([*query.phrases, query.text])
        self._meanings = meanings = likenesses(text, self.corpus.workspaces, worth)
        estimates = self.estimates
        for number in estimates.keys() & meanings.keys():
            estimates[number] += meanings[number]
        if not query.phrases:
            self.estimates = meanings | estimates


def judged(hit: Hit, status: Status) -> Hit:
    """The hit with its check's verdict counted in."""
    return hit._replace(score=hit.score * VERDICTS[status]) if status in VERDICTS else hit
