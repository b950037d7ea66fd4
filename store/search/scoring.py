"""BM25: first estimated for every match from the index alone, then worked out for the best."""

from collections.abc import Sequence
from itertools import pairwise

from aimem.store.search.corpus import Corpus
from aimem.store.search.entries import LARGEST_SIZE, REPEATED, SIZE_BITS
from aimem.store.search.terms import Term

PASSAGE = 50  # Words. A longer memory is also scored by its best stretch of this many.
_SATURATION = 0.9  # BM25's k1.
_SIZE_EFFECT = 0.75  # BM25's b.
_WHOLE_SHARE = 0.4  # Of a long memory's score; the rest is its best passage's.
_PAIR = 0.3  # What two words add, beside the commoner one's weight, by standing together.
_REPEAT = 0.4  # What an estimate adds for a word that occurs more than once.


def estimates(corpus: Corpus, terms: Sequence[Term]) -> dict[int, float]:
    """A rough score for every memory that matches, by row number."""
    totals: dict[int, float] = {}
    total_of = totals.get
    for term in terms:
        weights: dict[int, float] = {}
        for form in reversed(term.forms):
            weights |= dict.fromkeys(form.postings, form.weight)
        for form in term.forms[:1]:
            if len(form.postings) > 1 and not form.prefix and " " not in form.stems:
                repeats = corpus.postings(REPEATED + form.stems)
                weights |= dict.fromkeys(repeats, form.weight * (1 + _REPEAT))
        if len(weights) > len(totals):  # Adding is the slow part, so add the fewer to the more.
            totals, weights, total_of = weights, totals, weights.get
        for posting, weight in weights.items():
            totals[posting] = total_of(posting, 0.0) + weight
    for term in terms:
        if term.required:
            holders = {posting for form in term.forms for posting in form.postings}
            totals = {posting: totals[posting] for posting in holders.intersection(totals)}
    average = min(corpus.average_size, PASSAGE)
    factors = [(_SATURATION + 1) / (1 + _damping(size, average)) for size in range(PASSAGE + 1)]
    factors += factors[-1:] * (LARGEST_SIZE - PASSAGE)
    return {p >> SIZE_BITS: total * factors[p & LARGEST_SIZE] for p, total in totals.items()}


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
        whole = self._bm25(f" {text}  {extra} ", _damping(size, self._average))
        stems = text.split() if size > PASSAGE else ()
        if len(stems) <= PASSAGE:
            return whole
        damping = _damping(PASSAGE, min(self._average, PASSAGE))
        passages = (
            f" {' '.join(stems[start : start + PASSAGE])} "
            for start in range(0, len(stems) - PASSAGE // 2, PASSAGE // 2)
        )
        best = max((self._bm25(passage, damping) for passage in passages), key=sum)
        return [_WHOLE_SHARE * w + (1 - _WHOLE_SHARE) * b for w, b in zip(whole, best, strict=True)]

    def _bm25(self, text: str, damping: float) -> list[float]:
        shares = []
        for forms in self._needles:
            for needle, weight in forms:
                if count := text.count(needle):
                    shares.append(weight * count * (_SATURATION + 1) / (count + damping))
                    break
            else:
                shares.append(0.0)
        return shares


def _damping(size: int, average: float) -> float:
    return _SATURATION * (1 - _SIZE_EFFECT + _SIZE_EFFECT * size / average)


def _label(term: Term) -> str:
    return f"{term.typed} (as {term.forms[0].shown})" if term.corrected else term.typed
