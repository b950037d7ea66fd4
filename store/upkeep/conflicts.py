"""Finds statements that cannot both hold: one subject with two values, or opposite rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from aimem.store.upkeep.claims import Claim, read_claim, stems
from aimem.store.upkeep.duplicates import swapped_around
from aimem.store.upkeep.values import FAMILY, readings

Pair = tuple[int, int]  # Positions of two claims.

_LONGEST = 20  # Telling words. Longer statements that differ in one are seldom about that one.
_MOST_VALUES = 3  # More is a numbered series, not a disagreement.
_MOST_ALIKE = 8  # Of statements on one side, those that are paired with the other side.
_REASON = re.compile(r",? (?:because|since|so that|as it|as they) |; (?:it|they|we) ")
_EXCEPTION = re.compile(r"\b(?:only|except|unless|if|when)\b", re.I)
_USES = re.compile(r"\W*(?:(?:we|always) )*(?:use|prefer) (\S+)", re.I)
_ORDER = stems("before after")


def find(claims: Sequence[Claim], similar: Sequence[Pair]) -> dict[Pair, str]:
    """Why each pair that clashes does. `similar` are the pairs that share most of their words."""
    rules = [_rule_of(claim) for claim in claims]
    opposite = [(a, b) for a, b in similar if _are_opposite(claims[a], claims[b])]
    found = {
        "One subject has two values": _rival_values(rules),
        "One forbids what the other asks for": [*opposite, *_opposite_rules(rules)],
    }
    return {(min(a, b), max(a, b)): why for why, pairs in found.items() for a, b in pairs if a != b}


def _rule_of(claim: Claim) -> Claim:
    """The claim without its reason: two rules clash whatever is said in their favour."""
    reason = _REASON.search(claim.text)
    return read_claim(claim.text[: reason.start()]) if reason else claim


def _are_opposite(smaller: Claim, larger: Claim) -> bool:
    """Whether, of two similar claims, one forbids what the other asks for."""
    if smaller.words == larger.words:
        if smaller.denied == larger.denied:  # "A before B" against "B before A".
            return not smaller.denied and not _ORDER.isdisjoint(
                swapped_around(smaller, larger) or ()
            )
        return smaller.denied.isdisjoint(larger.denied)
    # A narrower ban is an exception to a rule, but a narrower rule breaks a ban.
    return (
        bool(smaller.denied)
        and not larger.denied
        and smaller.words < larger.words
        and (larger.words - smaller.words).isdisjoint(larger.literals())
        and not _EXCEPTION.search(larger.text)
    )


def _opposite_rules(rules: Sequence[Claim]) -> Iterator[Pair]:
    """Rules in the same words, one denied; and a ban on a thing, against a rule to use it."""
    bans: dict[frozenset[str], list[int]] = defaultdict(list)
    outright: dict[frozenset[str], list[int]] = defaultdict(list)
    for n, rule in enumerate(rules):
        if rule.denied:
            bans[rule.words].append(n)
            if _bans_outright(rule):
                outright[rule.denied].append(n)
    for n, rule in enumerate(rules):
        for other in bans.get(rule.words, ())[:_MOST_ALIKE]:
            if _are_opposite(rule, rules[other]):
                yield other, n
        if outright and (used := _USES.match(rule.text)) and not _EXCEPTION.search(rule.text):
            thing = read_claim(used[1]).words - rule.denied
            yield from ((other, n) for other in outright.get(thing, ())[:_MOST_ALIKE])


def _bans_outright(rule: Claim) -> bool:
    """As "never use npm" and "use pnpm, not npm" do."""
    banned, *others = rule.denied
    return not others and rule.words <= FAMILY.get(banned, rule.denied)


def _rival_values(rules: Sequence[Claim]) -> Iterator[Pair]:
    """Statements that give one subject different values."""
    by_subject: dict[object, dict[frozenset[str], list[int]]] = defaultdict(dict)
    for n, rule in enumerate(rules):
        if len(rule.sequence) <= _LONGEST:
            for subject, value in readings(rule):
                by_subject[subject].setdefault(value, []).append(n)
    for by_value in by_subject.values():
        if 2 <= len(by_value) <= _MOST_VALUES:
            for one, other in combinations(by_value, 2):
                if not (one <= other or other <= one):
                    yield from product(by_value[one][:_MOST_ALIKE], by_value[other][:_MOST_ALIKE])
