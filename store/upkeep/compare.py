"""Compares statements by their gist, to find those that repeat or contradict each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, combinations, groupby, product
from math import ceil
from typing import NamedTuple
from unicodedata import category

from aimem.store.base.text import DAY, HOUR, WEEK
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


# Reads a statement as a subject and its value: a quantity, one of some rivals, or a name.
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


class Reading(NamedTuple):
    subject: object  # Equal for statements about one thing.
    value: frozenset[str]  # One that holds all of another only says it more exactly.


def readings(gist: Gist) -> Iterator[Reading]:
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


# Finds statements that cannot both hold: one subject with two values, or opposite rules.
Pair = tuple[int, int]  # Positions of two gists.

_LONGEST = 20  # Telling words. Longer statements that differ in one are seldom about that one.
_MOST_VALUES = 3  # More is a numbered series, not a disagreement.
_MOST_ALIKE = 8  # Of statements on one side, those that are paired with the other side.
_REASON = re.compile(r",? (?:because|since|so that|as it|as they) |; (?:it|they|we) ")
_EXCEPTION = re.compile(r"\b(?:only|except|unless|if|when)\b", re.I)
_USES = re.compile(r"\W*(?:(?:we|always) )*(?:use|prefer) (\S+)", re.I)
_ORDER = stems("before after")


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
