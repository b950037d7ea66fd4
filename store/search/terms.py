"""Turns a query's words into terms: each with the forms that count as a match for it."""

from collections.abc import Iterable
from typing import NamedTuple

from aimem.store.search.corpus import Corpus, Holders
from aimem.store.search.stems import stem
from aimem.store.search.words import STOP_WORDS, Word, is_unspaced, stems, words

# What a form is worth beside the word as it was typed.
_COMPLETED = 0.5
_CORRECTED = 0.8
_DOUBTFUL = 0.2
_MOST_GUESSES = 5
_MOST_CORRECTED_WORDS = 8
_MOST_TERMS = 48  # Of a long prompt, the rarest.
_SHORTEST_CORRECTED = 3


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
    terms = [_term(corpus, part, complete=part == last) for part in telling]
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
    terms = [_term(corpus, part) for part in _telling([p for word in typed for p in word.parts])]
    return _rarest([*terms, *_known_identifiers(corpus, typed)[1]])


def phrase_term(corpus: Corpus, phrase: str) -> Term:
    joined = " ".join(stems(phrase))
    form = _form(corpus, joined, phrase, prefix=_is_lone_character(joined))
    return Term(f'"{phrase}"', _weighed(corpus, [form], 1), required=True)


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


def _term(corpus: Corpus, word: str, *, complete: bool = False) -> Term:
    forms = _weighed(corpus, [_form(corpus, stem(word), word)], 1)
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
    from aimem.store.search import typos  # RapidFuzz is slow to import, and seldom needed.

    meant = typos.corrections(corpus, word)
    worth = _CORRECTED
    if not alone and typos.is_near_a_stop_word(word):  # Is `shel` for `shell`, or for `she`?
        meant, worth = [other for other in meant if other not in STOP_WORDS], _DOUBTFUL
    guesses = _likeliest(corpus, meant)
    for pair in [] if guesses else typos.splits(corpus, word)[:_MOST_GUESSES]:
        guesses.append(_form(corpus, " ".join(map(stem, pair)), " ".join(pair)))
    forms = _weighed(corpus, guesses, worth)
    if complete and len(word) > _SHORTEST_CORRECTED:
        prefixes = typos.corrected_prefixes(corpus, word)[:_MOST_GUESSES]
        begun = [form for prefix in prefixes for form in _completions(corpus, prefix)]
        forms += _weighed(corpus, begun, worth * _COMPLETED, beside=forms)
    if alone and not forms:  # Among other words, an unknown one is more likely an acronym.
        forms = _weighed(corpus, _likeliest(corpus, typos.expansions(corpus, word)), worth)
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
