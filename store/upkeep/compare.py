"""Reduces statements to their gist, and finds those that say the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from math import ceil
from typing import NamedTuple
from unicodedata import category

from aimem.store.search.index import stem
from aimem.store.sources.identity import negations

_READ = 4000
# Scripts without spaces, which are read two signs at a time.
_CJK = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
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


class Gist(NamedTuple):
    text: str
    sequence: tuple[str, ...]  # The telling words, stemmed, in order.
    words: frozenset[str]
    denied: frozenset[str]  # Those that appear only under a "not", "never" or the like.

    def code(self) -> list[str]:
        """What it says between backticks."""
        return _CODE.findall(self.text)

    def literals(self) -> list[str]:
        """Its code, numbers and paths, in order. A small difference in one is a real one."""
        code = set(read_gist(" ".join(self.code())).words)
        return [
            word
            for word in dict.fromkeys(self.sequence)
            if word in code or word[0] == "-" or not re.sub("['-]", "", word).isalpha()
        ]


@lru_cache(maxsize=2**16)
def _stems(token: str) -> tuple[str, ...]:
    if token in _SILENT:
        return ()
    if not token.isascii() and re.match(f"[{_CJK}]", token):
        return tuple(token[n : n + 2] for n in range(max(len(token) - 1, 1)))
    # The commonest slips are a letter not doubled, and then the `e` that stemming puts back.
    return (re.sub(r"(?<=\w{3})e$|(?<=\w\w([a-z]))\1$", "", stem(token)),)


def stems(words: str) -> frozenset[str]:
    """A list of words, in the form that gists hold them."""
    return frozenset(chain.from_iterable(map(_stems, words.split())))


def _tokens(text: str) -> list[str]:
    """Words, with the marks that join the parts of a path, version or option; and clauses' ends."""
    signs = _CJK[0] if text.isascii() else _CJK  # The whole ranges take milliseconds to compile.
    word = rf"[^\W{signs}]+(?:[./:@'+-][^\W{signs}]+)*[+#]*"
    return re.findall(rf"[{signs}]+|(?<!\w)--?[a-z][\w-]*|{word}|[.,;:!?()\n—|]", text)


def read_gist(text: str) -> Gist:
    text = text[:_READ]
    plain = text.casefold()
    for wording, usual in _SAME_AS.items():
        plain = plain.replace(wording, usual)
    tokens = _tokens(plain)
    sequence = tuple(chain.from_iterable(map(_stems, tokens)))
    words = frozenset(sequence)
    denials = _DENIALS | {"over"} if "prefer" in tokens else _DENIALS
    if denials.isdisjoint(tokens):
        return Gist(text, sequence, words, _NONE)
    return Gist(text, sequence, words, words.difference(_asserted(tokens, denials)))


def _asserted(tokens: list[str], denials: frozenset[str]) -> Iterator[str]:
    for _, group in groupby(tokens, _CLAUSE_ENDS.__contains__):
        clause = list(group)
        denial = next((n for n, token in enumerate(clause) if token in denials), len(clause))
        # With nothing after it to deny, as in "mocks must not be used", it denies its subject.
        if denial == len(clause) or any(map(_stems, clause[denial:])):
            yield from chain.from_iterable(map(_stems, clause[:denial]))


# Finds the statements that say the same, without comparing each with every other.
_OVERLAP = 0.6  # Of two statements' telling words, the share that both must have.
_IF_REWORDED = 0.8  # The same, where each has words that the other lacks.
_FEWEST_WORDS = 3  # Fewer must be the very same words.
_LOOKED_BACK = 25  # Statements tried for each word, so that a template costs linear time.
_SHORTEST_MISTYPED = 5
_FORCE = re.compile(
    r"(?i)\b(?:(?P<may>may|can|allowed|permitted|ok|okay|fine)|(?P<if>if|when)|(?P<only>only)"
    r"|(?P<should>should|prefer)|(?P<unless>unless|except)|(?P<from>from)|(?P<by>by)"
    r"|(?P<either>or)|(?P<into>(?:in|on)?to(?= (?:the|an?|our) )))\b"
)
_CHANGES_THE_SENSE = stems("off except disable skip remove deprecated optional")


def overlap(one: Gist, other: Gist) -> float:
    shared = len(one.words & other.words)
    return shared / (len(one.words) + len(other.words) - shared or 1)


def similar_pairs(gists: Sequence[Gist]) -> Iterator[tuple[int, int]]:
    """The positions of gists that share most of their words.

    Two sets that overlap this much must share one of the few rarest words of each, so only
    those are indexed (prefix filtering), the smallest sets first.
    """
    sets = [gist.words for gist in gists]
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
    smaller, larger = sorted(map(read_gist, (one, other)), key=lambda gist: len(gist.words))
    return overlap(smaller, larger) >= _OVERLAP and say_the_same(smaller, larger)


def say_the_same(smaller: Gist, larger: Gist) -> bool:
    """Whether the larger of two similar gists repeats the smaller, with at most a little more."""
    shared = smaller.words & larger.words
    if smaller.denied & shared != larger.denied & shared:
        return False
    if _unspoken(smaller) != _unspoken(larger):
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


def _unspoken(gist: Gist) -> tuple[list[str], set[str]]:
    """What turns a claim and is no English word: signs such as `<`, `~~` and ❌, and "nicht"."""
    signs = [sign for sign in gist.text if sign not in "`|" and category(sign) in ("Sm", "So")]
    return signs, set(negations(gist.text)) - _DENIALS


def covers(kept: Gist, dropped: Gist, *, word_for_word: bool) -> bool:
    """Whether, of two gists that say the same, the kept one says all that the other does.

    `word_for_word` allows it nothing more but whole clauses: a word within one may narrow it.
    """
    added, lacking = kept.words - dropped.words, dropped.words - kept.words
    typos = {word: other for word in lacking for other in added if _is_typo(word, other)}
    if lacking - typos.keys() or _force(kept) != _force(dropped):
        return False
    if max(len(kept.text), len(dropped.text)) >= _READ:
        return False
    said = [typos.get(word, word) for word in dropped.sequence]
    # A clause may move to the front. In any other order, the same words may say something else.
    is_rotated = len(said) == len(kept.sequence) and (
        f" {' '.join(kept.sequence)} " in f" {' '.join(said * 2)} "
    )
    if not word_for_word or is_rotated:
        return True
    clauses = (read_gist(clause).sequence for clause in re.split(r"[.;!?](?:\s|$)|\n", kept.text))
    return said == [word for clause in clauses if set(said) >= set(clause) for word in clause]


def _force(gist: Gist) -> set[str | None]:
    """The small words that make a rule advice, give it a condition or turn its direction."""
    return {found.lastgroup for found in _FORCE.finditer(gist.text)}


def swapped_around(one: Gist, other: Gist) -> tuple[str, ...] | None:
    """If the gists differ only in that two words changed places, what lies between those."""
    these, those = one.sequence, other.sequence
    if len(these) != len(those) or one.words != other.words:
        return None
    places = [n for n, word in enumerate(these) if word != those[n]]
    return these[places[0] + 1 : places[1]] if len(places) == 2 else None


def _literals_differ(smaller: Gist, larger: Gist) -> bool:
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


def _frame(gist: Gist, literals: set[str]) -> list[str]:
    return ["" if word in literals else word for word in gist.sequence]


def _is_typo(word: str, other: str) -> bool:
    # Slow to load, and most uses of `store.upkeep` never need it.
    from rapidfuzz.distance import OSA

    return (
        min(len(word), len(other)) >= _SHORTEST_MISTYPED
        and word[0] == other[0]
        and OSA.distance(word, other, score_cutoff=1) <= 1
    )
