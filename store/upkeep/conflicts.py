"""Finds statements that cannot both hold: one subject with two values, or opposite rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from aimem.store.base.text import DAY, HOUR, WEEK
from aimem.store.upkeep.compare import Gist, read_gist, stems, swapped_around

# A project picks one of each.
_RIVALS = (
    "npm pnpm yarn bun",
    "pip uv poetry pipenv conda",
    "maven gradle",
    "webpack vite rollup parcel",
    "postgres mysql mariadb sqlite mongodb",
    "jest vitest mocha",
    "pytest unittest",
    "black ruff yapf",
    "prettier biome",
    "bcrypt scrypt argon2 argon2id pbkdf2",
    "rebase merge squash",
    "main master",
    "react vue svelte angular",
    "stdout stderr",
    "tabs spaces",
    "single double",
    "lf crlf",
    "camelcase snake_case kebab-case pascalcase",
    "uppercase lowercase",
    "absolute relative",
    "british american",
    "true false",
    "enabled disabled",
    "required optional",
)
FAMILY = {word: family for family in map(stems, _RIVALS) for word in family}

# "Staging listens on port 1" and "the staging port is 2" have one subject.
_LIGHT = stems("run listen set live stored kept go put currently now default project repo")
# These tell of one among several: "supports Node 18" leaves room for Node 20.
_ONE_OF_SEVERAL = stems("support compatible works fixed added released see accept include handle")
_ASKS_FOR_A_TEST = re.compile(r"\W*test(?:ed)? (?!.*\b(?:is|are|must|should|in)\b)[^:=]*$", re.I)
_NUMBERED = stems(
    "step phase stage part item example issue bug ticket pr rule option case chapter section "
    "worker shard replica server tier number"
)
_LABEL = re.compile(
    r"#(\d+)|\b(?:from|in|of) (20\d\d)\b"
    r"|(?<![\d.])(\d[\d.]*)(?::| is| are| was| means| [a-z]+(?:s|ed) (?:an?|the)) "
)
_DEMANDS = stems("required minimum maximum default")

_NUMBER = re.compile(r"v?(\d+(?:[.,:]\d+)*)(?:\.x)?\+?([a-z]{0,3})")
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELT = {word: str(n) for n, count in enumerate(_COUNTS, 1) for word in stems(count)}
_UNITS = {
    "ms millisecond": (0.001, "s"),
    "s sec second": (1, "s"),
    "m min minute": (60, "s"),
    "h hr hour": (HOUR, "s"),
    "d day": (DAY, "s"),
    "w week": (WEEK, "s"),
    "month": (30 * DAY, "s"),
    "year": (365 * DAY, "s"),
    "k": (1000, ""),
    "kb kib": (2**10, "b"),
    "mb mib": (2**20, "b"),
    "g gb gib": (2**30, "b"),
    "x": (1, ""),
    "char character column": (1, "c"),
}
_UNIT = {word: unit for words, unit in _UNITS.items() for word in stems(words)}

_VALUE = r"(?P<value>`[^`]+`|[\w@~./][\w+#./:@-]*(?-i:(?: [A-Z]\w+){0,2}))"
_SUBJECT = r"(?P<subject>[^\n=:]{1,80}?)"
_PLACED = r"(?:lives?|go(?:es)?|belongs?|(?:is|are) (?:stored|kept|hosted|written|deployed))"
_USE = r"(?:(?:we|always|only|please) )*(?:use|prefer)"
# In these, any word is a value.
_CHOICE = re.compile(rf"{_USE} {_VALUE} (?:for|to|as) {_SUBJECT}", re.I)
_CHOICE_FOR = re.compile(rf"for {_SUBJECT},? {_USE} {_VALUE}", re.I)
_PROPERTY = re.compile(
    r"(?:the |our )?(?P<subject>(?:default|primary|base|target)(?: [\w-]+){1,2}|(?:[\w-]+ )?"
    r"(?:name|level|format|region|zone|language|licen[cs]e|encoding|prefix|owner|version))"
    rf"(?: is |: ){_VALUE}(?<!ed)(?<!able)",
    re.I,
)
# In these, only a name is: "the build is slow" leaves room for "the build is flaky".
_NAMING = re.compile(
    rf"{_SUBJECT}(?: (?:is|are|defaults to|is at|{_PLACED} (?:in|on|to|at|under)"
    rf"|(?:must|should) be(?: in)?|runs on(?= \S*\d)) | ?= ?){_VALUE}",
    re.I,
)
_BY_MEANS_OF = re.compile(
    r"(?P<subject>deploy|build|format|lint|install|[\w-]+ [^\n=:]{3,70}?)"
    rf" (?:with|using|via) {_VALUE}",
    re.I,
)
_PLACING = re.compile(
    rf"(?:we )?(?:put|store|keep|host|deploy) {_SUBJECT} (?:in|on|to) {_VALUE}", re.I
)
_LABELLED = re.compile(
    r"(?P<subject>(?:[\w-]+ )?(?:database|framework|manager|runner|linter|formatter|provider"
    rf"|queue|cache|orm|ci|branch|host|url|command)): {_VALUE}",
    re.I,
)
_ANY_WORD = (_CHOICE, _CHOICE_FOR, _PROPERTY)
_NAMES_ONLY = (_NAMING, _BY_MEANS_OF, _PLACING, _LABELLED)
_NAME = re.compile(r"`[^-]|[A-Z]|[^`]*[\d./_]")

Pair = tuple[int, int]  # Positions of two gists.

_LONGEST = 20  # Telling words. Longer statements that differ in one are seldom about that one.
_MOST_VALUES = 3  # More is a numbered series, not a disagreement.
_MOST_ALIKE = 8  # Of statements on one side, those that are paired with the other side.
_REASON = re.compile(r",? (?:because|since|so that|as it|as they) |; (?:it|they|we) ")
_EXCEPTION = re.compile(r"\b(?:only|except|unless|if|when)\b", re.I)
_USES = re.compile(r"\W*(?:(?:we|always) )*(?:use|prefer) (\S+)", re.I)
_ORDER = stems("before after")


class Reading(NamedTuple):
    subject: object  # Equal for statements about one thing.
    value: frozenset[str]  # One that holds all of another only says it more exactly.


def readings(gist: Gist) -> Iterator[Reading]:
    """A statement as a subject and its value: a quantity, one of some rivals, or a name."""
    if not _ONE_OF_SEVERAL.isdisjoint(gist.sequence[:2]) or _ASKS_FOR_A_TEST.match(gist.text):
        return
    yield from _quantities(gist)
    yield from _rivals(gist)
    if not gist.denied:
        yield from _names(gist)


def _quantities(gist: Gist) -> Iterator[Reading]:
    words = gist.sequence
    for n, word in enumerate(words):
        if (word.isalpha() and word not in _SPELT) or word in gist.denied:
            continue
        if not (number := _NUMBER.fullmatch(_SPELT.get(word, word))):
            continue
        digits, suffix = number.groups()
        unit = suffix or next((w for w in words[n + 1 : n + 2] if w in _UNIT), "")
        if unit not in _UNIT and (suffix or _is_a_label(gist, n)):
            continue
        if subject := gist.words - {word, unit} - _LIGHT - _DEMANDS:
            yield Reading((subject, gist.denied), _amount(digits, unit))


def _is_a_label(gist: Gist, position: int) -> bool:
    """Whether a number says which thing is meant, as in "step 2" and "port 80 is open"."""
    if position and gist.sequence[position - 1] in _NUMBERED:
        return True
    labels = [found[found.lastindex or 0] for found in _LABEL.finditer(gist.text)]
    return gist.sequence[position] in labels and gist.words.isdisjoint(_DEMANDS)


def _amount(digits: str, unit: str) -> frozenset[str]:
    """Equal for "60s" and "1 minute". Version 3.11.4 holds 3.11, which holds 3."""
    digits = digits.replace(",", "")
    if unit and re.fullmatch(r"\d+(?:\.\d+)?", digits):
        factor, measure = _UNIT[unit]
        return frozenset([f"{float(digits) * factor:.12g}", measure]) - {""}
    parts = digits.split(".")
    if parts[0] == "0":
        return frozenset([digits])
    return frozenset(".".join(parts[:n]) for n in range(1, len(parts) + 1))


def _rivals(gist: Gist) -> Iterator[Reading]:
    for word in sorted(FAMILY.keys() & gist.words - gist.denied):
        family, place = FAMILY[word], gist.sequence.index(word)
        if place == 0 and gist.sequence.count(word) > 1 and ": `" in gist.text:
            continue  # "Enable it: `tool enable`" says how to, not that one should.
        # The number in "4 spaces" or "Postgres 15" is part of the value.
        beside = filter(_NUMBER.fullmatch, gist.sequence[max(place - 1, 0) : place + 2])
        subject = gist.words.difference(family, beside, _LIGHT)
        yield Reading((family, subject, gist.denied - family), gist.words & family - gist.denied)


def _names(gist: Gist) -> Iterator[Reading]:
    text = gist.text.replace("**", "").removesuffix(".")
    for pattern in (*_ANY_WORD, *_NAMES_ONLY):
        found = pattern.fullmatch(text)
        if found and (pattern in _ANY_WORD or _NAME.match(found["value"])):
            subject, value = (read_gist(found[part]).words for part in ("subject", "value"))
            if subject - _LIGHT and value and not _NUMBER.fullmatch(found["value"].strip("`")):
                yield Reading(subject - _LIGHT, value)
            return


def find_conflicts(gists: Sequence[Gist], similar: Sequence[Pair]) -> dict[Pair, str]:
    """Why each pair that clashes does. `similar` are the pairs that share most of their words."""
    rules = [_rule_of(gist) for gist in gists]
    opposite = [(a, b) for a, b in similar if _are_opposite(gists[a], gists[b])]
    found = {
        "One subject has two values": _rival_values(rules),
        "One forbids what the other asks for": [*opposite, *_opposite_rules(rules)],
    }
    return {(min(a, b), max(a, b)): why for why, pairs in found.items() for a, b in pairs if a != b}


def _rule_of(gist: Gist) -> Gist:
    """The gist without its reason: two rules clash whatever is said in their favour."""
    reason = _REASON.search(gist.text)
    return read_gist(gist.text[: reason.start()]) if reason else gist


def _are_opposite(smaller: Gist, larger: Gist) -> bool:
    """Whether, of two similar gists, one forbids what the other asks for."""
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


def _opposite_rules(rules: Sequence[Gist]) -> Iterator[Pair]:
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
            thing = read_gist(used[1]).words - rule.denied
            yield from ((other, n) for other in outright.get(thing, ())[:_MOST_ALIKE])


def _bans_outright(rule: Gist) -> bool:
    """As "never use npm" and "use pnpm, not npm" do."""
    banned, *others = rule.denied
    return not others and rule.words <= FAMILY.get(banned, rule.denied)


def _rival_values(rules: Sequence[Gist]) -> Iterator[Pair]:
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
