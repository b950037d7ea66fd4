"""Reduces a statement to what it claims: its telling words, and which of them it denies."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

_READ = 4000
_CJK = (
    "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # Scripts without spaces, read two signs at a time.
)
# A word, with the marks that join the parts of a path, version or option; or the end of a clause.
_TOKEN = re.compile(
    rf"[{_CJK}]+|(?<!\w)--?[a-z][\w-]*|[^\W{_CJK}]+(?:[./:@'+-][^\W{_CJK}]+)*[+#]*|[.,;:!?()\n—|]"
)
_UNSPACED = re.compile(f"[{_CJK}]")
_CODE = re.compile(r"`+([^`]+)`")
_CLAUSE_ENDS = frozenset([*".,;:!?()\n—|", "but", "because", "so", "unless"])
_DENIALS = frozenset(
    {"not", "no", "never", "don't", "dont", "doesn't", "isn't", "aren't", "can't", "cannot"}
    | {"won't", "mustn't", "shouldn't", "avoid", "without", "instead", "rather", "nor", "neither"}
)
_FILLERS = """
    a an the this that these those it its it's is are be been being was were do does we you your our
    i they them of to in on at for from by with as and also then than that's there here which over
    please always must should shall will can may need needs just simply very really make sure ensure
    remember note important all any each every have has use uses used using prefer via into when
"""
_FILLER = frozenset(_FILLERS.split())
_SILENT = _FILLER | _DENIALS | _CLAUSE_ENDS
_NONE: frozenset[str] = frozenset()


class Claim(NamedTuple):
    text: str
    sequence: tuple[str, ...]  # The telling words, stemmed, in order.
    words: frozenset[str]
    denied: frozenset[str]  # Those that appear only after a "not", "never" or the like.

    def code(self) -> list[str]:
        """What it says between backticks."""
        return _CODE.findall(self.text)

    def literals(self) -> list[str]:
        """Its code, numbers and paths, in order. A small difference in one is a real one."""
        code = set(read_claim(" ".join(self.code())).words)
        return [
            word
            for word in dict.fromkeys(self.sequence)
            if word in code or word[0] == "-" or not re.sub("['-]", "", word).isalpha()
        ]


@lru_cache(maxsize=2**16)
def _stems(token: str) -> tuple[str, ...]:
    if token in _SILENT:
        return ()
    if _UNSPACED.match(token):
        return tuple(token[n : n + 2] for n in range(max(len(token) - 1, 1)))
    if not (token.isascii() and token.isalpha()):
        return (token,)
    if len(token) > 3 and token.endswith("s") and not token.endswith(("ss", "is", "us")):
        token = token[:-3] + "y" if token.endswith("ies") else token[:-1]
    for ending in ("ing", "ed", "e"):
        if token.endswith(ending) and len(token) - len(ending) >= 3:
            token = token.removesuffix(ending)
            break
    return (token[:-1] if len(token) > 3 and token[-1] == token[-2] else token,)


def stem(word: str) -> str:
    return _stems(word)[0]


def read_claim(text: str) -> Claim:
    text = text[:_READ]
    tokens = _TOKEN.findall(text.casefold().replace("’", "'").replace("postgresql", "postgres"))
    sequence = tuple(chain.from_iterable(map(_stems, tokens)))
    words = frozenset(sequence)
    denials = _DENIALS | {"over"} if "prefer" in tokens else _DENIALS
    if denials.isdisjoint(tokens):
        return Claim(text, sequence, words, _NONE)
    return Claim(text, sequence, words, words.difference(_asserted(tokens, denials)))


def _asserted(tokens: list[str], denials: frozenset[str]) -> Iterator[str]:
    denying = False
    for token in tokens:
        denying = token in denials or (denying and token not in _CLAUSE_ENDS)
        if not denying:
            yield from _stems(token)
