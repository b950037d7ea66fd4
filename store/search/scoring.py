"""BM25: first estimated for every match from the index alone, then worked out for the best."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from aimem.store.search import bm25
from aimem.store.search.bm25 import PASSAGE, strength
from aimem.store.search.corpus import Corpus, Holders
from aimem.store.search.terms import Term

_WHOLE_SHARE = 0.3  # Of a long memory's score; the rest is its best passage's.
_PAIR = 0.3  # What two words add, beside the commoner one's weight, by standing together.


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
        whole = self._shares_in(f" {text}  {extra} ", bm25.damping(size, self._average))
        stems = text.split() if size > PASSAGE else ()
        if len(stems) <= PASSAGE:
            return whole
        damping = bm25.passage_damping(size, self._average)
        passages = (
            f" {' '.join(stems[start : start + PASSAGE])} "
            for start in range(0, len(stems) - PASSAGE // 2, PASSAGE // 2)
        )
        best = max((self._shares_in(passage, damping) for passage in passages), key=sum)
        return [_WHOLE_SHARE * w + (1 - _WHOLE_SHARE) * b for w, b in zip(whole, best, strict=True)]

    def _shares_in(self, text: str, damping: float) -> list[float]:
        shares = []
        for forms in self._needles:
            for needle, weight in forms:
                if count := text.count(needle):
                    shares.append(weight * strength(count, damping))
                    break
            else:
                shares.append(0.0)
        return shares


def _label(term: Term) -> str:
    return f"{term.typed} (as {term.forms[0].shown})" if term.corrected else term.typed
