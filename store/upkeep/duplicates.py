"""Finds the statements that say the same, without comparing each with every other."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil

from aimem.store.upkeep.claims import Claim, read_claim, stems

_OVERLAP = 0.6  # Of two statements' telling words, the share that both must have.
_IF_REWORDED = 0.8  # The same, where each has words that the other lacks.
_FEWEST_WORDS = 3  # Fewer must be the very same words.
_LOOKED_BACK = 25  # Statements tried for each word, so that a template costs linear time.
_SHORTEST_MISTYPED = 5
_CHANGES_THE_SENSE = stems("off except disable skip remove deprecated optional")


def overlap(one: Claim, other: Claim) -> float:
    shared = len(one.words & other.words)
    return shared / (len(one.words) + len(other.words) - shared or 1)


def similar_pairs(claims: Sequence[Claim]) -> Iterator[tuple[int, int]]:
    """The positions of claims that share most of their words.

    Two sets that overlap this much must share one of the few rarest words of each, so only
    those are indexed (prefix filtering), the smallest sets first.
    """
    sets = [claim.words for claim in claims]
    frequency = Counter(chain.from_iterable(sets))
    rank = {word: n for n, word in enumerate(sorted(frequency, key=lambda w: (frequency[w], w)))}
    least = _OVERLAP / (1 + _OVERLAP) - 1e-9  # The same share, of the two sizes added together.
    index: dict[str, list[int]] = defaultdict(list)
    for n in sorted(range(len(sets)), key=lambda n: len(sets[n])):
        words, size = sets[n], len(sets[n])
        rarest = sorted(words, key=rank.__getitem__)
        candidates: set[int] = set()
        for word in rarest[: size - ceil(_OVERLAP * size) + 1]:
            candidates.update(index[word][-_LOOKED_BACK:])
        yield from sorted(
            (other, n)
            for other in candidates
            if len(words & sets[other]) >= least * (size + len(sets[other]))
        )
        # Every later set is at least as large, which allows a shorter prefix here.
        for word in rarest[: size - ceil(2 * least * size) + 1]:
            index[word].append(n)


def are_duplicates(one: str, other: str) -> bool:
    smaller, larger = sorted(map(read_claim, (one, other)), key=lambda claim: len(claim.words))
    return overlap(smaller, larger) >= _OVERLAP and say_the_same(smaller, larger)


def say_the_same(smaller: Claim, larger: Claim) -> bool:
    """Whether the larger of two similar claims repeats the smaller, with at most a little more."""
    shared = smaller.words & larger.words
    if smaller.denied & shared != larger.denied & shared:
        return False
    if len(smaller.words) < _FEWEST_WORDS:
        return smaller.sequence == larger.sequence
    added = larger.words - shared
    if added & _CHANGES_THE_SENSE or swapped_around(smaller, larger) is not None:
        return False
    lacking = [w for w in smaller.words - shared if not any(_is_typo(w, other) for other in added)]
    # One word put for another is how parallel statements differ: "unit tests", "browser tests".
    if lacking and (len(lacking) == len(added) == 1 or overlap(smaller, larger) < _IF_REWORDED):
        return False
    return not _literals_differ(smaller, larger)


def swapped_around(one: Claim, other: Claim) -> tuple[str, ...] | None:
    """If the claims differ only in that two words changed places, what lies between those."""
    these, those = one.sequence, other.sequence
    if len(these) != len(those) or one.words != other.words:
        return None
    places = [n for n, word in enumerate(these) if word != those[n]]
    return these[places[0] + 1 : places[1]] if len(places) == 2 else None


def _literals_differ(smaller: Claim, larger: Claim) -> bool:
    these, those = set(smaller.code()), set(larger.code())
    if these - those and those - these:  # `make test` and `make test --all` are two commands.
        return True
    own, others = smaller.literals(), larger.literals()
    if not larger.words.issuperset(own):
        return True
    both = set(own) & set(others)
    # "Copy `a` to `b`" is not "copy `b` to `a`", though a clause may move to the front.
    swapped = [word for word in own if word in both] != [word for word in others if word in both]
    return swapped and _frame(smaller, both) == _frame(larger, both)


def _frame(claim: Claim, literals: set[str]) -> list[str]:
    return ["" if word in literals else word for word in claim.sequence]


def _is_typo(word: str, other: str) -> bool:
    # Slow to load, and most uses of `store.upkeep` never need it.
    from rapidfuzz.distance import OSA

    return (
        min(len(word), len(other)) >= _SHORTEST_MISTYPED
        and word[0] == other[0]
        and OSA.distance(word, other, score_cutoff=1) <= 1
    )
