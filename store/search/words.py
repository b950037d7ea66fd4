"""Splits text into words, the same way for the index and for a query."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from aimem.store.search.stems import stem

# Python's \w leaves out combining marks, which are the vowels of many scripts.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0dff\u3099\u309a"
_OPTIONAL_MARKS = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]"  # Accents, and vowel points.
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean.
_UNSPACED_RUN = (
    "([\u0e01-\u0edf\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\U00020000-\U0003134f]+)"
)
_LANGUAGE = r"\b[A-Za-z](?:\+\+|#)(?![A-Za-z])"  # C++, C#, F#.
_ASCII_WORD = rf"(?a){_LANGUAGE}|\w+(?:-\w+)*"
_ANY_WORD = rf"{_LANGUAGE}|[\w{_MARKS}\u0e31-\u0e4e\u102b-\u103e\u17b4-\u17d3]+(?:-\w+)*"
_HUMP = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])"  # aB and ABc, but not URLs.
_MOST_DIGIT_PARTS = 3  # `argon2id` has parts; a hash has none.
_LONGEST = 100
_compiled = cache(re.compile)  # On first use: the large alphabets take milliseconds.

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did didn do does doesn doing don during each for from had has have having he her
    here hers him his how i if in into is isn it its just ll m me might more most must my no nor
    not of on only or other our ours please re s shall she should so some such t than that the
    their theirs them then there these they this those through to too until us ve very was we were
    what when where which while who whom whose why will with would you your yours""".split()  # noqa: SIM905
)


class Word(NamedTuple):
    """One word or identifier: `hashPassword` has two parts, and is whole as `hashpassword`."""

    parts: tuple[str, ...]  # In lower case, without accents.
    stems: tuple[str, ...]
    whole: str | None = None
    whole_stem: str | None = None


def spellings(text: str) -> list[str]:
    """The words as they stand in the text."""
    return _compiled(_ASCII_WORD if text.isascii() else _ANY_WORD).findall(text)


def words(text: str) -> list[Word]:
    return list(map(analyse, spellings(text)))


def stems(text: str) -> list[str]:
    return [found for word in words(text) for found in word.stems]


def with_names_apart(text: str) -> str:
    """The text with identifiers as separate words: `hashPassword` becomes `hash Password`."""
    return " ".join(_compiled(f"{_HUMP}|[`_]").sub(" ", text).split())


def is_unspaced(part: str) -> bool:
    """Whether it is in a script that puts no spaces between words, and so is indexed in pairs."""
    return not part.isascii() and _compiled(_UNSPACED_RUN).match(part) is not None


@lru_cache(maxsize=1 << 16)
def analyse(spelling: str) -> Word:
    if spelling.isascii() and spelling.isalpha() and spelling[1:].islower():  # Most words.
        plain = spelling[:_LONGEST].lower()
        return Word((plain,), (stem(plain),))
    if spelling.isascii():
        parts = _identifier_parts(spelling)
        whole = "".join(parts) if len(parts) > 1 else None
    else:
        parts, whole = _foreign_parts(spelling)
    whole = whole and whole[:_LONGEST]
    return Word(tuple(parts), tuple(map(stem, parts)), whole, whole and stem(whole))


def _identifier_parts(spelling: str) -> list[str]:
    if not spelling[1:].islower():
        spelling = _compiled(_HUMP).sub("_", spelling)
    parts: list[str] = []
    for part in spelling.casefold().replace("-", " ").replace("_", " ").split():
        pieces = [part] if part.isalpha() else re.findall(r"\d+|\D+", part)
        parts += pieces if len(pieces) <= _MOST_DIGIT_PARTS else [part]
    return [part[:_LONGEST] for part in parts]


def _foreign_parts(spelling: str) -> tuple[list[str], str | None]:
    bare = _compiled(_OPTIONAL_MARKS).sub("", unicodedata.normalize("NFKD", spelling))
    runs = _compiled(_UNSPACED_RUN).split(unicodedata.normalize("NFC", bare))
    parts: list[str] = []
    for position, run in enumerate(runs):
        if position % 2:
            parts += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        else:  # Normalising can bring punctuation out, as in the fraction ½.
            parts += [part for found in spellings(run) for part in _identifier_parts(found)]
    if len(runs) > 1:  # Every other character begins a pair, and is found as its prefix.
        return parts, runs[-2][-1] if len(runs[-2]) > 1 else None
    return parts, "".join(parts) if len(parts) > 1 else None
