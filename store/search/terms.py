"""Looks a query's words up in the index, completing and correcting them on the way."""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.queries import ROW_BITS
from aimem.store.search.index import (
    LARGEST_SIZE,
    REPEATED,
    SIZE_BITS,
    Word,
    analyse,
    is_unspaced,
    stem,
    stems,
    words,
)
from aimem.store.search.languages import STEM_MARK, STOP_WORDS, plain_words, possible_stems

PASSAGE = 50  # Words. A longer memory is judged mostly by its best stretch of this many.
_SATURATION = 0.9  # k1.
_SIZE_EFFECT = 0.75  # b.
Holders = dict[int, float]  # By row number, how strongly a memory holds something. Never changed.

_LAST_CHARACTER = "\U0010ffff"
_STEM_ENDINGS = ("", "e", "i", "l")  # What stemming puts in place of a suffix.
_FEW = 24  # Holders. So few will all be scored in full, repeats and all.
_MOST_REMEMBERED = 100_000  # Postings: about 10 MB.
_TWO_SLIPS_FROM = 8  # Letters. A shorter word is two slips away from too many others.
_ALPHABET = "abcdefghijklmnopqrstuvwxyz"
_VOWELS = frozenset("aeiou")
_LONGEST_WORD = 64
# What a form is worth beside the word as it was typed.
_INFLECTED = 0.9
_COMPLETED = 0.5
_CORRECTED = 0.8
_DOUBTFUL = 0.2
_MOST_GUESSES = 5
_MOST_CORRECTED_WORDS = 8
_MOST_TERMS = 48  # Of a long prompt, the rarest.
_SHORTEST_CORRECTED = 3


def size_damping(size: int, average: float) -> float:
    return _SATURATION * (1 - _SIZE_EFFECT + _SIZE_EFFECT * size / average)


def word_strength(count: int, damping: float) -> float:
    return count * (_SATURATION + 1) / (count + damping)


def passage_damping(size: int, average: float) -> float:
    return size_damping(min(size, PASSAGE), min(average, PASSAGE))


def strengths_by_size(count: int, average: float, largest: int) -> list[float]:
    """For each size up to the largest, supposing that one passage holds the word `count` times."""
    listed = [word_strength(count, passage_damping(size, average)) for size in range(PASSAGE + 1)]
    return listed + listed[-1:] * (largest - PASSAGE)


class Corpus:
    """One revision of the index. It remembers what it read, as the costly words recur."""

    def __init__(self, db: Database, workspace: int | None) -> None:
        self._db, self._everywhere = db, workspace is None
        totals = [
            row
            for row in db.rows(queries.INDEX_TOTALS)
            if row[1] and (self._everywhere or row[0] in (0, workspace))
        ]
        self.workspaces: list[int] = [number for number, _, _ in totals]
        self.entries: int = sum(entries for _, entries, _ in totals)
        self.average_size: float = max(sum(size for _, _, size in totals) / (self.entries or 1), 1)
        self._once = strengths_by_size(1, self.average_size, LARGEST_SIZE)
        self._twice = strengths_by_size(2, self.average_size, LARGEST_SIZE)
        self._remembered: dict[str, Holders] = {}
        self._room = _MOST_REMEMBERED

    def holders(self, stems: str, *, prefix: bool = False) -> Holders:
        """The memories that hold these stems in a row. Stems have no quotes to escape."""
        expression = f'"{stems}"{"*" * prefix}'
        if (found := self._remembered.get(expression)) is None:
            found = self._read(expression, self._once)
            if len(found) > _FEW and not prefix and " " not in stems:
                found |= self._read(f'"{REPEATED}{stems}"', self._twice)
            if len(found) >= self._room:
                self._remembered, self._room = {}, _MOST_REMEMBERED
            self._remembered[expression] = found
            self._room -= len(found) + 1
        return found

    def rarity(self, holders: int) -> float:
        """BM25's inverse document frequency, in the form that is never negative."""
        return math.log(1 + (max(self.entries - holders, 0) + 0.5) / (holders + 0.5))

    @cached_property
    def pinned(self) -> frozenset[int]:
        return frozenset(n for (n,) in self._db.rows(queries.PINNED_NUMBERS))

    @cached_property
    def tasks(self) -> dict[str, list[int]]:
        """The row numbers of each task's memories."""
        return {
            task: json.loads(numbers) for task, numbers in self._db.rows(queries.NUMBERS_BY_TASK)
        }

    @cached_property
    def is_multilingual(self) -> bool:
        return bool(self.listed([STEM_MARK]))

    def words_from(self, prefix: str, shortest: int, longest: int) -> list[str]:
        joined = self._db.value(
            queries.WORDS_BETWEEN,
            (prefix, prefix + _LAST_CHARACTER, shortest, longest),
        )
        return joined.split() if joined else []

    def words_beginning(self, prefixes: Sequence[str]) -> list[str]:
        rows = self._db.rows(
            queries.WORDS_BEGINNING,
            (json.dumps(prefixes, ensure_ascii=False), _LAST_CHARACTER),
        )
        return [word for (word,) in rows]

    def listed(self, words: Sequence[str]) -> list[str]:
        """Those of the words that some memory has."""
        return [word for (word,) in self._db.rows(queries.LISTED_WORDS, (json.dumps(words),))]

    def stems_shorter_than(self, prefix: str) -> list[str]:
        """The stems of words with this prefix that lack it themselves: `run`, for `runn`."""
        cuts = range(max(len(prefix) - 8, 2), len(prefix))
        possible = [prefix[:cut] + ending for cut in cuts for ending in _STEM_ENDINGS]
        rows = self._db.rows(
            queries.SHORTER_STEMS,
            (json.dumps(possible), prefix, prefix + _LAST_CHARACTER),
        )
        return [stem for (stem,) in rows if not stem.startswith(prefix)]

    def _read(self, expression: str, strengths: Sequence[float]) -> Holders:
        shift = ROW_BITS + SIZE_BITS
        spans = [(number << shift, (number + 1) << shift) for number in self.workspaces]
        return {
            posting >> SIZE_BITS: strengths[posting & LARGEST_SIZE]
            for span in ([(0, 1 << 62)] if self._everywhere else spans)
            # One JSON value costs a third of what a row for each posting would.
            for posting in json.loads(self._db.value(queries.POSTINGS, (expression, *span)))
        }


def corrected_words(corpus: Corpus, word: str) -> list[str]:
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
    from rapidfuzz import distance, process

    known = corpus.words_from(typed[0], len(typed) + 1, 4 * len(typed))
    found = process.extract(
        typed, known, scorer=distance.LCSseq.similarity, score_cutoff=len(typed), limit=None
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
    from rapidfuzz import process  # It is slow to import, and seldom needed.
    from rapidfuzz.distance import OSA

    found = process.extract(word, list(known), scorer=OSA.distance, score_cutoff=slips, limit=None)
    return sorted({other for other, distance, _ in found if distance == found[0][1]})


class Form(NamedTuple):
    stems: str
    prefix: bool
    shown: str
    holders: Holders
    weight: float = 0.0

    @property
    def needle(self) -> str:
        """How it looks inside an entry that has a space at either end."""
        return f" {self.stems}" if self.prefix else f" {self.stems} "


class Term(NamedTuple):
    typed: str
    forms: list[Form]  # The worthiest first; none if nothing matches.
    required: bool = False
    corrected: bool = False


def read_terms(corpus: Corpus, text: str) -> list[Term]:
    """A term for each word of a query that says something, completed and corrected."""
    typed = [word for word in words(text) if word.parts]
    parts = [part for word in typed for part in word.parts]
    telling = _telling(parts) or list(dict.fromkeys(parts))
    # One more letter after other words would match nearly everything.
    last = parts[-1] if len(parts) == 1 or (parts and len(parts[-1]) > 1) else None
    native = _native_stems(corpus, text)
    terms = [_term(corpus, part, native.get(part, ()), complete=part == last) for part in telling]
    known, wholes = _known_identifiers(corpus, typed)
    unknown = [n for n, term in enumerate(terms) if not term.forms and term.typed not in known]
    for n in unknown[:_MOST_CORRECTED_WORDS]:
        terms[n] = _corrected(corpus, telling[n], complete=telling[n] == last, alone=not terms[1:])
    if len(typed) == 1 and "_" in text and not wholes:
        # Who seeks one unknown `snake_case` name does not want whatever has a part of it.
        terms = [term._replace(required=True) for term in terms]
    if last in STOP_WORDS and last not in telling:
        terms.append(_begun_as_a_stop_word(corpus, last))
    return _rarest([*terms, *wholes])


def literal_terms(corpus: Corpus, text: str) -> list[Term]:
    """The same for a text that was not written as a query, so nothing in it is guessed at."""
    typed = words(text)
    native = _native_stems(corpus, text)
    telling = _telling([part for word in typed for part in word.parts])
    terms = [_term(corpus, part, native.get(part, ())) for part in telling]
    return _rarest([*terms, *_known_identifiers(corpus, typed)[1]])


def phrase_term(corpus: Corpus, phrase: str) -> Term:
    joined = " ".join(stems(phrase))
    form = _form(corpus, joined, phrase, prefix=_is_lone_character(joined))
    native = {} if " " in joined else _native_stems(corpus, phrase)
    forms = _with_inflections(corpus, form, [found for each in native.values() for found in each])
    return Term(f'"{phrase}"', forms, required=True)


def _native_stems(corpus: Corpus, text: str) -> dict[str, list[str]]:
    """By each word's bare spelling, its stems in the languages that some memory has it in."""
    if not corpus.is_multilingual:
        return {}
    possible = {word: possible_stems(word) for word in plain_words(text) if word not in STOP_WORDS}
    held = set(corpus.listed([found for each in possible.values() for found in each]))
    return {
        "".join(analyse(word).parts): [found for found in each if found in held]
        for word, each in possible.items()
    }


def _with_inflections(corpus: Corpus, typed: Form, native: Sequence[str]) -> list[Form]:
    inflected = [_form(corpus, found, typed.shown) for found in native]
    return [
        *_weighed(corpus, [typed], 1, beside=inflected),
        *_weighed(corpus, inflected, _INFLECTED, beside=[typed]),
    ]


def _telling(parts: list[str]) -> list[str]:
    """One of each stem, leaving out the stop words."""
    return list({stem(part): part for part in parts if part not in STOP_WORDS}.values())


def _known_identifiers(corpus: Corpus, typed: list[Word]) -> tuple[set[str], list[Term]]:
    """The parts of those that some memory has whole, and a term for each of the wholes."""
    parts: set[str] = set()
    wholes: dict[str, Term] = {}
    for word in typed:
        if word.whole and word.whole[1:] and (term := _term(corpus, word.whole)).forms:
            parts.update(word.parts)
            wholes[word.whole] = term
    return parts, list(wholes.values())


def _rarest(terms: list[Term]) -> list[Term]:
    if len(terms) <= _MOST_TERMS:
        return terms
    return sorted((t for t in terms if t.forms), key=lambda t: -t.forms[0].weight)[:_MOST_TERMS]


def _is_lone_character(part: str) -> bool:
    return len(part) == 1 and is_unspaced(part)


def _term(corpus: Corpus, word: str, native: Sequence[str] = (), *, complete: bool = False) -> Term:
    forms = _with_inflections(corpus, _form(corpus, stem(word), word), native)
    if complete or _is_lone_character(word):
        longer = [
            form for form in _completions(corpus, word) if form.stems != stem(word) or form.prefix
        ]
        forms += _weighed(corpus, longer, _COMPLETED if forms else 1, beside=forms)
    return Term(word, forms)


def _completions(corpus: Corpus, prefix: str) -> list[Form]:
    shorter = corpus.stems_shorter_than(prefix)[:_MOST_GUESSES] if prefix[2:] else []
    return [
        _form(corpus, prefix, prefix, prefix=True),
        *(_form(corpus, found, prefix) for found in shorter),
    ]


def _begun_as_a_stop_word(corpus: Corpus, prefix: str) -> Term:
    """`the` says nothing, but may be the start of `theme`."""
    longer = corpus.words_from(prefix, len(prefix) + 1, 4 * len(prefix)) if prefix[2:] else []
    guesses = [word for word in sorted(longer, key=len) if word not in STOP_WORDS]
    return Term(prefix, _weighed(corpus, _likeliest(corpus, guesses), _COMPLETED))


def _corrected(corpus: Corpus, word: str, *, complete: bool, alone: bool) -> Term:
    if len(word) < _SHORTEST_CORRECTED or not word[0].isalpha():
        return Term(word, [])

    meant = corrected_words(corpus, word)
    worth = _CORRECTED
    if not alone and is_near_a_stop_word(word):  # Is `shel` for `shell`, or for `she`?
        meant, worth = [other for other in meant if other not in STOP_WORDS], _DOUBTFUL
    guesses = _likeliest(corpus, meant)
    for pair in [] if guesses else splits(corpus, word)[:_MOST_GUESSES]:
        guesses.append(_form(corpus, " ".join(map(stem, pair)), " ".join(pair)))
    forms = _weighed(corpus, guesses, worth)
    if complete and len(word) > _SHORTEST_CORRECTED:
        prefixes = corrected_prefixes(corpus, word)[:_MOST_GUESSES]
        begun = [form for prefix in prefixes for form in _completions(corpus, prefix)]
        forms += _weighed(corpus, begun, worth * _COMPLETED, beside=forms)
    if alone and not forms:  # Among other words, an unknown one is more likely an acronym.
        forms = _weighed(corpus, _likeliest(corpus, expansions(corpus, word)), worth)
    return Term(word, forms, corrected=True)


def _likeliest(corpus: Corpus, guesses: list[str]) -> list[Form]:
    """The guesses that most memories have."""
    by_stem = {stem(word): word for word in reversed(guesses[: 4 * _MOST_GUESSES])}
    forms = [_form(corpus, found, word) for found, word in by_stem.items()]
    forms.sort(key=lambda form: -len(form.holders))
    return [form for form in forms[:_MOST_GUESSES] if form.holders]


def _form(corpus: Corpus, found: str, shown: str, *, prefix: bool = False) -> Form:
    return Form(found, prefix, shown, corpus.holders(found, prefix=prefix))


def _weighed(
    corpus: Corpus, forms: list[Form], worth: float, beside: Iterable[Form] = ()
) -> list[Form]:
    """Guesses share one weight, or the least likely of them would count for most."""
    held = sum(len(form.holders) for form in forms)
    weight = worth * corpus.rarity(max([held, *(len(form.holders) for form in beside)]))
    return [Form(*form[:4], weight) for form in forms if form.holders]
