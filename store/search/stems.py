"""English stems, by the algorithm that Martin Porter published in 1980.

SQLite has the same stemmer but keeps its answers to itself, and ranking and highlighting need them.
"""

from functools import lru_cache

_LONGEST_WORD = 64
# In each table the first suffix that fits decides, so a longer one stands before its own ending.
_DERIVED = {
    **{"ational": "ate", "tional": "tion", "enci": "ence", "anci": "ance", "izer": "ize"},
    **{"logi": "log", "bli": "ble", "alli": "al", "entli": "ent", "eli": "e", "ousli": "ous"},
    **{"ization": "ize", "ation": "ate", "ator": "ate", "alism": "al", "iveness": "ive"},
    **{"fulness": "ful", "ousness": "ous", "aliti": "al", "iviti": "ive", "biliti": "ble"},
}
_QUALITIES = {
    **{"icate": "ic", "ative": "", "alize": "al", "iciti": "ic", "ical": "ic"},
    **{"ful": "", "ness": ""},
}
_ENDINGS = dict.fromkeys(
    (
        *("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent"),
        *("ou", "ism", "ate", "iti", "ous", "ive", "ize"),
    ),
    "",
) | {"sion": "s", "tion": "t"}
# Each table, with how many syllables it must leave.
_STEPS = [(tuple(table), table, n) for table, n in ((_DERIVED, 1), (_QUALITIES, 1), (_ENDINGS, 2))]


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """What `cache`, `caches` and `caching` have in common. The word is in lower case."""
    if not (2 < len(word) <= _LONGEST_WORD and word.isascii() and word.isalpha()):
        return word
    word = _without_tense(_singular(word))
    if word.endswith("y") and "v" in _shape(word[:-1]):
        word = word[:-1] + "i"
    for suffixes, replacements, syllables in _STEPS:
        if word.endswith(suffixes):
            word = _replace(word, replacements, syllables)
    if word.endswith("e") and _syllables(word[:-1]) > _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _syllables(word) > 1 else word


def _singular(word: str) -> str:
    if word.endswith(("sses", "ies")):
        return word[:-2]
    return word if word.endswith("ss") else word.removesuffix("s")


def _without_tense(word: str) -> str:
    if word.endswith("eed"):
        return word[:-1] if _syllables(word[:-3]) else word
    base = word[:-3] if word.endswith("ing") else word.removesuffix("ed")
    if base == word or "v" not in _shape(base):
        return word
    if base.endswith(("at", "bl", "iz")) or _is_short(base):
        return base + "e"
    doubled = base[-2:] == base[-1] * 2 and base[-1] not in "aeioulsz"
    return base[:-1] if doubled else base


def _replace(word: str, suffixes: dict[str, str], syllables: int) -> str:
    suffix = next(filter(word.endswith, suffixes))
    base = word.removesuffix(suffix)
    kept = base + suffixes[suffix]
    return kept if _syllables(kept if suffixes is _ENDINGS else base) >= syllables else word


def _shape(word: str) -> str:
    """A `v` for each vowel and a `c` for each consonant."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _syllables(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """Whether it is one syllable like `hop`, which an `e` would turn into another word."""
    shape = _shape(word)
    return shape.count("vc") == 1 and shape.endswith("cvc") and word[-1] not in "wxy"
