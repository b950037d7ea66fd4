"""Reduces a statement to what it claims: its telling words, and which of them it denies."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

_READ = 4000
# Scripts without spaces, which are read two signs at a time.
_CJK = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
# A word, with the marks that join the parts of a path, version or option; or the end of a clause.
_TOKEN = re.compile(
    rf"[{_CJK}]+|(?<!\w)--?[a-z][\w-]*|[^\W{_CJK}]+(?:[./:@'+-][^\W{_CJK}]+)*[+#]*|[.,;:!?()\n—|]"
)
_UNSPACED = re.compile(f"[{_CJK}]")
_CODE = re.compile(r"`+([^`]+)`")
_CLAUSE_ENDS = frozenset([*".,;:!?()\n—|", "but", "because", "so", "unless"])
_DENIALS = frozenset(
    {"not", "no", "never", "don't", "dont", "doesn't", "isn't", "aren't", "can't", "cannot"}
    | {"won't", "mustn't", "shouldn't", "avoid", "avoided", "without", "nor", "neither"}
    | {"forbidden", "prohibited", "banned", "disallowed", "discouraged"}
)
_SAME_AS = {
    "’": "'",
    "postgresql": "postgres",
    **dict.fromkeys(("instead of", "rather than", "no longer", "stop using"), "not"),
}
_FILLERS = """
    a an the this that these those it its it's is are be been being was were do does we you your our
    i they them of to in on at for from by with as and also then than that's there here which over
    please always must should shall will can may need needs just simply very really make sure ensure
    remember note important all any each every have has use uses used using prefer via into when
    allowed permitted encouraged ok okay fine instead rather ever anymore
"""
_FILLER = frozenset(_FILLERS.split())
_SILENT = _FILLER | _DENIALS | _CLAUSE_ENDS
_NONE: frozenset[str] = frozenset()


class Claim(NamedTuple):
    text: str
    sequence: tuple[str, ...]  # The telling words, stemmed, in order.
    words: frozenset[str]
    denied: frozenset[str]  # Those that appear only under a "not", "never" or the like.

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
    for ending, shortest in (("ation", 6), ("ing", 3), ("ed", 3), ("e", 3)):
        if token.endswith(ending) and len(token) - len(ending) >= shortest:
            token = token.removesuffix(ending)
            break
    return (token[:-1] if len(token) > 3 and token[-1] == token[-2] else token,)


def stems(words: str) -> frozenset[str]:
    """A list of words, in the form that claims hold them."""
    return frozenset(chain.from_iterable(map(_stems, words.split())))


def read_claim(text: str) -> Claim:
    text = text[:_READ]
    plain = text.casefold()
    for wording, usual in _SAME_AS.items():
        plain = plain.replace(wording, usual)
    tokens = _TOKEN.findall(plain)
    sequence = tuple(chain.from_iterable(map(_stems, tokens)))
    words = frozenset(sequence)
    denials = _DENIALS | {"over"} if "prefer" in tokens else _DENIALS
    if denials.isdisjoint(tokens):
        return Claim(text, sequence, words, _NONE)
    return Claim(text, sequence, words, words.difference(_asserted(tokens, denials)))


def _asserted(tokens: list[str], denials: frozenset[str]) -> Iterator[str]:
    for _, group in groupby(tokens, _CLAUSE_ENDS.__contains__):
        clause = list(group)
        denial = next((n for n, token in enumerate(clause) if token in denials), len(clause))
        # With nothing after it to deny, as in "mocks must not be used", it denies its subject.
        if denial == len(clause) or any(map(_stems, clause[denial:])):
            yield from chain.from_iterable(map(_stems, clause[:denial]))
