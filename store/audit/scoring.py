"""How strongly the changes since a part was written suggest that it has become false.

Every signal is one that any repository has: rare words in common with a hunk, above all those that
the hunk takes away; words that the code is losing; a changed body of what the part names; and the
subjects of commits.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from heapq import nlargest
from itertools import chain, islice, pairwise
from typing import NamedTuple

from aimem.store.audit.changes import Changes, Hunk, Terms, Vocabulary
from aimem.store.audit.parts import Part
from aimem.store.base.files import is_prose
from aimem.store.search.index import stems
from aimem.store.search.languages import STOP_WORDS
from aimem.store.verify.trees import is_test

# A term weighs up to 1, by its rarity. These scale it by what it is to the part,
_NAME, _TOPIC = 1.4, 0.3
# and by what the hunk does with it, where taking it away counts 1.
_EDITED, _ADDED, _NEAR = 0.45, 0.25, 0.3
# These are added to that: for a term that the code has lost altogether, for the terms that share
# one line, for those that stand side by side as in the part, and for a named body that changed.
_LOST, _ONE_LINE, _PHRASE, _BODY = 3.5, 0.2, 0.3, 1.0
_PROSE, _TEST, _NEW_FILE = 0.35, 0.5, 0.75  # Of a hunk that is no edit to the product's code.
_OTHER_FILES, _MESSAGE = 0.15, 0.35
_SAMPLE = 0.7  # A line of sample code shares words with much, and claims little.
_RECORD = 0.6  # A decision record tells of its own day, and is seldom meant to be kept up.
_LENGTH = 0.15  # The power of its own weight by which a part's score is divided.
_FEW_FILES = 20  # Added to their number, so that a small repository has rare words too.
_LEAST_SHARED, _LEAST_SHARE = 0.9, 0.25  # Below both, a hunk only has some words in common.
_MOST_TRIED, _MOST_READ, _MOST_SHOWN = 1000, 25, 3

Weights = Mapping[str, float]


class Scored(NamedTuple):
    score: float
    hunks: list[Hunk]  # The best of each of a few files.
    weights: Weights


class _Uses(NamedTuple):
    """The hunks that have a term, of those that count since the same commits."""

    bases: int
    hunks: list[Hunk]
    gone: int  # How many hunks of code take it away,
    added: int  # and how many bring it.


def _uses_in(hunks: Iterable[Hunk], bases: int) -> Iterator[tuple[str, _Uses]]:
    listed: dict[str, list[Hunk]] = defaultdict(list)
    gone: Counter[str] = Counter()
    added: Counter[str] = Counter()
    for hunk in hunks:
        for term in (*hunk.gone, *hunk.edited, *hunk.added, *hunk.around):
            listed[term].append(hunk)
        if _standing(hunk.file.path) != _PROSE:
            gone.update(hunk.gone)
            added.update(hunk.added)
    for term, found in listed.items():
        yield term, _Uses(bases, found, gone.get(term, 0), added.get(term, 0))


class Scorer:
    def __init__(self, changes: Changes, vocabulary: Vocabulary) -> None:
        self._changes = changes
        # Most hunks count since the same commits as many others, so a term's are kept by those.
        alike: dict[int, list[Hunk]] = defaultdict(list)
        for hunk in changes.hunks:
            alike[hunk.bases].append(hunk)
        self._uses: dict[str, list[_Uses]] = defaultdict(list)
        for bases, hunks in alike.items():
            for term, uses in _uses_in(hunks, bases):
                self._uses[term].append(uses)
        self._messages: dict[str, list[tuple[int, Terms]]] = defaultdict(list)
        for commit in changes.commits:
            for term in (terms := vocabulary.terms(commit.subject.encode(errors="replace"))):
                self._messages[term].append((commit.bases, terms))
        self._since = cache(self._hunks_since)
        self._count = cache(lambda term, base: sum(map(len, self._since(term, base))))
        self._loss = cache(self._loss_since)

    def score(self, part: Part, base: int, bodies: Collection[Hunk]) -> Scored | None:
        """None if nothing relevant has changed. `bodies` are the hunks in code that it names."""
        weights = self._weights(part, base)
        own, terms = frozenset(part.terms), frozenset(weights)
        gone = weights | {
            term: _exact(weight + _LOST * self._loss(term, base) ** 2 * (0.5 + weight) / 2)
            for term, weight in weights.items()
            if term in own
        }
        whole = weigh(own & terms, weights)
        weight_of, if_gone = weights.__getitem__, gone.__getitem__

        def roughly(hunk: Hunk) -> float:
            total = 0.0  # This runs millions of times, and most of these sets are empty.
            if shared := hunk.gone & terms:
                total = sum(map(if_gone, shared))
            if shared := hunk.edited & terms:
                total += _EDITED * sum(map(weight_of, shared))
            if shared := hunk.added & terms:
                total += _ADDED * sum(map(weight_of, shared))
            if shared := hunk.near & terms:
                total += _NEAR * sum(map(weight_of, shared))
            return total

        def is_relevant(hunk: Hunk) -> bool:
            changed = own & (hunk.gone | hunk.edited | hunk.added)
            shared = changed | own & hunk.near
            if any(term in hunk.gone and self._loss(term, base) > 0.4 for term in changed):
                return True
            weight = weigh(shared, weights)
            is_telling = len(shared) > 1 or any(part.terms[term] for term in changed)
            return is_telling and weight >= max(_LEAST_SHARED, min(_LEAST_SHARE * whole, 2))

        tried = self._candidates(own, base)
        best = nlargest(_MOST_READ, tried, key=lambda h: roughly(h) * _standing(h.file.path))
        phrases = set(pairwise(_wording(part.text)))
        by_file: dict[str, list[tuple[float, Hunk]]] = defaultdict(list)
        for hunk in dict.fromkeys([*filter(is_relevant, best), *bodies]):
            score = roughly(hunk) + _closely(hunk, phrases, weights) + _BODY * (hunk in bodies)
            score *= _standing(hunk.file.path) * (1 if hunk.version.blob else _NEW_FILE)
            by_file[hunk.file.path].append((score, hunk))
        if not by_file:
            return None
        files = [sorted(found, key=lambda each: -each[0]) for found in by_file.values()]
        first, *others = nlargest(_MOST_SHOWN, (found[0][0] for found in files))
        score = first + _OTHER_FILES * sum(others) + _MESSAGE * self._message(own, base, weights)
        score *= (_SAMPLE if part.is_sample else 1) / (whole + 0.5) ** _LENGTH
        score *= _RECORD if part.memory.source and part.memory.tier == "decision" else 1
        shown = nlargest(_MOST_SHOWN, files, key=_worth_reading)
        return Scored(score, [found[0][1] for found in shown], weights)

    def _weights(self, part: Part, base: int) -> dict[str, float]:
        changes, weights = self._changes, {}
        files = changes.files + _FEW_FILES
        for term in (*part.topic, *part.terms):
            holders = changes.holders[term] + changes.losers(term, base)
            if holders or self._count(term, base):
                rarity = max(1 - math.log(holders + 1) / math.log(files + 1), 0)
                role = (_NAME if part.terms[term] else 1) if term in part.terms else _TOPIC
                weights[term] = _exact(rarity * role)
        return weights

    def _candidates(self, terms: Terms, base: int) -> dict[Hunk, None]:
        """Those that have its rarest terms. Any that scores well has one of them."""
        found: dict[Hunk, None] = {}
        for count, term in sorted((self._count(term, base), term) for term in terms):
            if found and len(found) + count > _MOST_TRIED:
                break
            found |= dict.fromkeys(islice(chain(*self._since(term, base)), _MOST_TRIED))
        return found

    def _hunks_since(self, term: str, base: int) -> list[list[Hunk]]:
        return [uses.hunks for uses in self._uses.get(term, ()) if uses.bases >> base & 1]

    def _loss_since(self, term: str, base: int) -> float:
        """How much of the code's use of a term has gone, from 0 to 1."""
        lost, left = self._changes.losers(term, base), self._changes.code_holders[term]
        since = [uses for uses in self._uses.get(term, ()) if uses.bases >> base & 1]
        gone, added = sum(uses.gone for uses in since), sum(uses.added for uses in since)
        return max(lost and lost / (lost + left), (gone - added) / (gone + added + left + 3))

    def _message(self, terms: Terms, base: int, weights: Weights) -> float:
        rarest = nlargest(3, sorted(terms), key=lambda term: weights.get(term, 0))
        said = (found for term in rarest for found in self._messages.get(term, ()))
        shared = {subject & terms for bases, subject in said if bases >> base & 1}
        return max((weigh(each, weights) for each in shared if len(each) > 1), default=0)


def _exact(weight: float) -> float:
    """Rounded so that a sum is the same in any order, as that of a set differs from run to run."""
    return round(weight * 2**32) / 2**32


def weigh(terms: Iterable[str], weights: Weights) -> float:
    return sum([weights.get(term, 0) for term in terms])


@lru_cache(maxsize=1 << 14)
def _standing(path: str) -> float:
    return _PROSE if is_prose(path) else _TEST if is_test(path) else 1


def _worth_reading(found: list[tuple[float, Hunk]]) -> float:
    """A reader is better off in code that can still be quoted, and that has several such hunks."""
    (best, hunk), *others = found
    worth = (best + 0.3 * sum(score for score, _ in others[:2])) * _standing(hunk.file.path)
    return worth * (0.6 if hunk.file.is_deleted else 1)


@lru_cache(maxsize=1 << 16)
def _wording(text: str) -> list[str]:
    return [stem for stem in stems(text) if stem not in STOP_WORDS]


@lru_cache(maxsize=1 << 14)
def _lines(text: bytes) -> tuple[list[list[str]], set[tuple[str, str]]]:
    lines = [_wording(line[:300]) for line in text.decode(errors="replace").split("\n")]
    return lines, {pair for line in lines for pair in pairwise(line)}


def telling_line(text: bytes, weights: Weights) -> bytes:
    pairs = zip(text.split(b"\n"), _lines(text)[0], strict=True)
    return max(pairs, key=lambda pair: (weigh(set(pair[1]), weights), len(pair[0])))[0]


def _closely(hunk: Hunk, phrases: set[tuple[str, str]], weights: Weights) -> float:
    """Ten lines have many words. One line, or one phrase, says much more."""
    (went, went_pairs), (came, came_pairs) = _lines(hunk.went), _lines(hunk.came)
    best = [max(weigh(weights.keys() & x, weights) for x in lines) for lines in (went, came)]
    taken, brought = (phrases & went_pairs) - came_pairs, phrases & came_pairs
    together = [weigh({t for pair in pairs for t in pair}, weights) for pairs in (taken, brought)]
    return _ONE_LINE * max(best[0], _ADDED * best[1]) + _PHRASE * (together[0] + together[1] / 2)
