"""What a word that no memory has may have been meant to be."""

from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from aimem.store.search.corpus import Corpus
from aimem.store.search.words import STOP_WORDS

_TWO_SLIPS_FROM = 8  # Letters. A shorter word is two slips away from too many others.
_ALPHABET = "abcdefghijklmnopqrstuvwxyz"
_VOWELS = frozenset("aeiou")
_LONGEST_WORD = 64


def corrections(corpus: Corpus, word: str) -> list[str]:
    """The listed words that are the fewest slips away, if that is few enough."""
    slips = 2 if len(word) >= _TWO_SLIPS_FROM else 1
    known = corpus.words_from(word[0], len(word) - slips, len(word) + slips)
    known += corpus.listed(_with_another_start(word))
    return _closest(word, set(known) - {word}, slips)  # Another workspace may have listed it.


def splits(corpus: Corpus, word: str) -> list[tuple[str, str]]:
    """The pairs of words that it could be, run together. One may be too short to be listed."""
    pairs = [(word[:place], word[place:]) for place in range(2, len(word) - 1)]
    listed = set(corpus.listed([half for pair in pairs for half in pair]))
    return [
        pair
        for pair in pairs
        if listed.intersection(pair) and all(half in listed or len(half) == 2 for half in pair)
    ]


def expansions(corpus: Corpus, typed: str) -> list[str]:
    """The listed words that it could be short for, as `cfg` is for `config`; shortest first."""
    if not (typed.isascii() and _VOWELS.isdisjoint(typed[1:])):
        return []
    known = corpus.words_from(typed[0], len(typed) + 1, 4 * len(typed))
    found = process.extract(
        typed, known, scorer=LCSseq.similarity, score_cutoff=len(typed), limit=None
    )
    return sorted((word for word, _, _ in found), key=len)


def corrected_prefixes(corpus: Corpus, typed: str) -> list[str]:
    """The beginnings of listed words that are one slip away."""
    size = len(typed)
    known = corpus.words_from(typed[0], size, _LONGEST_WORD)
    known += corpus.words_beginning(_with_another_start(typed))
    sizes = (size - 1, size, size + 1) if size > 4 else (size, size + 1)
    close = set(_closest(typed, {word[:end] for word in known for end in sizes} - {typed}, 1))
    return sorted(prefix for prefix in close if prefix[:-1] not in close)


def is_near_a_stop_word(word: str) -> bool:
    return bool(_closest(word, STOP_WORDS, 1))


def _with_another_start(word: str) -> list[str]:
    """Every way to undo a slip in the first letter, which spares comparing the whole list."""
    replaced = [letter + rest for letter in _ALPHABET for rest in (word, word[1:])]
    return [*replaced, word[1:], word[1] + word[0] + word[2:]]


def _closest(word: str, known: Iterable[str], slips: int) -> list[str]:
    found = process.extract(word, list(known), scorer=OSA.distance, score_cutoff=slips, limit=None)
    return sorted({other for other, distance, _ in found if distance == found[0][1]})
