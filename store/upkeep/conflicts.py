"""Finds statements that cannot both hold: one subject with two values, or opposite rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from aimem.store.upkeep.claims import Claim, stem
from aimem.store.upkeep.duplicates import overlap

_LONGEST = 20  # Telling words. Longer statements that differ in one are seldom about that one.
_MOST_VALUES = 3  # More is a numbered series, not a disagreement.
_OVERLAP_OF_OPPOSITES = 0.75
_NUMBER = re.compile(r"v?\d+(?:[.,]\d+)*(?:[smhdx]|ms|[kmg]i?b?|\.x)?\+?")
_NUMBERS_A_SERIES = {stem(w) for w in ("step", "phase", "part", "item", "example", "issue")}
_SETTING = re.compile(
    r"(?P<subject>[^\n=:]{1,80}?)(?: (?:is|are|defaults to|lives in|runs on) | ?= ?)"
    r"(?P<value>`[^`]+`|[A-Z][\w+#.-]*|\w+[./-][\w./-]+)\.?"
)
# A project picks one of each.
_RIVALS = (
    "npm pnpm yarn bun",
    "pip uv poetry pipenv conda",
    "tabs spaces",
    "postgres mysql mariadb sqlite mongodb",
    "jest vitest mocha",
    "pytest unittest",
    "rebase merge squash",
    "main master",
    "single double",
    "camelcase snake_case kebab-case pascalcase",
    "true false",
    "enabled disabled",
    "required optional",
    "allowed forbidden",
)
_FAMILY = {stem(word): family for family in _RIVALS for word in family.split()}


def are_opposite(one: Claim, other: Claim) -> bool:
    """Whether, of two similar claims, one forbids what the other asks for."""
    if one.denied == other.denied or overlap(one, other) < _OVERLAP_OF_OPPOSITES:
        return False
    smaller, larger = sorted((one, other), key=lambda claim: len(claim.words))
    if not smaller.words <= larger.words or (larger.words - smaller.words) & set(larger.literals()):
        return False
    if smaller.denied and larger.denied:  # "A, not B" against "B, not A".
        return smaller.denied.isdisjoint(larger.denied) and smaller.words == larger.words
    return bool((smaller.denied or larger.denied) & smaller.words)


def rival_values(claims: Sequence[Claim]) -> Iterator[tuple[int, int]]:
    """The positions of statements that are alike but for one value."""
    by_subject: dict[object, dict[str, list[int]]] = defaultdict(dict)
    for n, claim in enumerate(claims):
        if 2 <= len(claim.sequence) <= _LONGEST:
            for subject, value in _readings(claim):
                by_subject[subject].setdefault(value, []).append(n)
    for by_value in by_subject.values():
        if 2 <= len(by_value) <= _MOST_VALUES:
            for these, those in combinations(by_value.values(), 2):
                yield these[0], those[0]


def _readings(claim: Claim) -> Iterator[tuple[object, str]]:
    """Each way to read the statement as a subject and its value."""
    words = claim.sequence
    for word in claim.words - claim.denied:
        if word in _FAMILY or (not word.isalpha() and _is_quantity(word, words)):
            yield (_FAMILY.get(word), claim.words - {word}, claim.denied), word
    if not claim.denied and (setting := _SETTING.fullmatch(claim.text)):
        subject = setting["subject"].casefold().removeprefix("the ").removeprefix("our ")
        if subject not in ("this", "it", "these", "they", "there", "that"):
            yield subject, setting["value"].strip("`.").casefold()


def _is_quantity(word: str, words: tuple[str, ...]) -> bool:
    if not _NUMBER.fullmatch(word):
        return False
    position = words.index(word)
    return not position or words[position - 1] not in _NUMBERS_A_SERIES
