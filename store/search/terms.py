"""Turns a query's words into terms: each with the forms that count as a match for it."""

from collections.abc import Iterable
from typing import NamedTuple

from aimem.store.search.corpus import Corpus, Holders
from aimem.store.search.stems import stem
from aimem.store.search.words import STOP_WORDS, Word, is_unspaced, stems, words

# What a form is worth beside the word as it was typed.
_COMPLETED = 0.5
_CORRECTED = 0.8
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


def read_terms(corpus: Corpus, text: str, *, forgiving: bool = True) -> list[Term]:
    """A term for each word that says something. `forgiving` completes and corrects them."""
    typed = [word for word in words(text) if word.parts]
    parts = [part for word in typed for part in word.parts]
    telling = [part for part in parts if part not in STOP_WORDS]
    last = parts[-1] if forgiving and parts and (len(parts[-1]) > 1 or len(parts) == 1) else None
    if forgiving and not telling:
        telling = parts
    terms = {
        stem(part): _term(corpus, part, complete=part == last or _is_lone_character(part))
        for part in dict.fromkeys(telling)
    }
    if last and last not in telling:
        terms[last] = _begun_as_a_stop_word(corpus, last)
    wholes = {w.whole: _term(corpus, w.whole) for w in typed if w.whole and w.whole[1:]}
    if forgiving:
        spelled = {part for w in typed if w.whole and _is_known(w, wholes) for part in w.parts}
        unknown = [key for key, term in terms.items() if not term.forms and term.typed in telling]
        for key in unknown[:_MOST_CORRECTED_WORDS]:
            if (word := terms[key].typed) not in spelled:
                terms[key] = _corrected(corpus, word, complete=word == last, alone=len(terms) == 1)
    if len(typed) == 1 and "_" in text and not is_unspaced(parts[0]):
        terms = _all_required(terms, telling, wholes.values())
    found = [*terms.values(), *(term for term in wholes.values() if term.forms)]
    if len(found) > _MOST_TERMS:
        found = sorted((t for t in found if t.forms), key=lambda t: -t.forms[0].weight)
    return found[:_MOST_TERMS]


def phrase_term(corpus: Corpus, phrase: str) -> Term:
    joined = " ".join(stems(phrase))
    form = _form(corpus, joined, phrase, prefix=_is_lone_character(joined))
    return Term(f'"{phrase}"', _weighed(corpus, [form], 1), required=True)


def _is_known(word: Word, wholes: dict[str, Term]) -> bool:
    return word.whole in wholes and bool(wholes[word.whole].forms)


def _all_required(
    terms: dict[str, Term], telling: list[str], wholes: Iterable[Term]
) -> dict[str, Term]:
    """Somebody who seeks one unknown `snake_case` name does not want whatever has a part of it."""
    if any(whole.forms for whole in wholes):
        return terms
    return {key: term._replace(required=term.typed in telling) for key, term in terms.items()}


def _is_lone_character(part: str) -> bool:
    return len(part) == 1 and is_unspaced(part)


def _term(corpus: Corpus, word: str, *, complete: bool = False) -> Term:
    forms = _weighed(corpus, [_form(corpus, stem(word), word)], 1)
    if complete:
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

    if not alone and typos.is_mistyped_stop_word(word):
        return Term(word, [])
    guesses = _likeliest(corpus, typos.corrections(corpus, word))
    for pair in [] if guesses else typos.splits(corpus, word)[:_MOST_GUESSES]:
        guesses.append(_form(corpus, " ".join(map(stem, pair)), " ".join(pair)))
    forms = _weighed(corpus, guesses, _CORRECTED)
    if complete and len(word) > _SHORTEST_CORRECTED:
        prefixes = typos.corrected_prefixes(corpus, word)[:_MOST_GUESSES]
        begun = [form for prefix in prefixes for form in _completions(corpus, prefix)]
        forms += _weighed(corpus, begun, _CORRECTED * _COMPLETED, beside=forms)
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
