"""Gives each statement of a file its id: the one that it had, if it is still that statement.

A statement is the same while it has the same context and makes nearly the same claim. A pin, an
expiry or a confirmation goes with the id, so a new statement must not be taken for an old one.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import count
from typing import NamedTuple

from aimem.store.base.model import derived_id, own_words, text_key

# How much of its claim a statement may lose by hand, and keep what was recorded about it.
ANY_DRIFT, PIN_DRIFT, NO_DRIFT = 1.0, 0.25, 0.0

_ALIKE = 75
_ALIKE_IN_PLACE = 55
_COMPARED = 1000  # Characters.
_MOST_PAIRS = 20_000
_TOKEN = re.compile(r"ない|ません|[\u2e80-\u9fff]|\w++|[❌🚫⛔]")
_NEGATION = re.compile(
    r"not?|never|cannot|donts?|avoid|without|except|unless|skip|stop|forbidden|prohibited|banned"
    r"|deprecated|anti|antipatterns?|bad|nicht|nie|niemals|kein\w*|pas|jamais|nunca|jamás|não|non"
    r"|inte|ikke|aldrig|aldri|älä|nem|nikdy|nigdy|değil|asla|tidak|jangan|không|đừng|δεν|μην"
    r"|לא|אל|لا|ні|ніколи"
    r"|niet|nooit|не|нет|никогда|нельзя|ない|ません|[不禁勿别没无❌🚫⛔]|\w*(?:않|마세요|금지)\w*"
)
_PIVOT = re.compile(
    r"before|after|only|true|false|on|off|min\w*|max\w*|more|less|(?:en|dis)abl\w+|allow\w*|deny"
    r"|optional|required|\w*\d\w*"
)
_FILLERS = {"a", "an", "the", "please", "always", "do", "is", "are", "be", "you", "your", "our"}
_NEW_CLAUSE = re.compile(r"[\s*_]*+[,.;!(\n—–，。-]")


class Said(NamedTuple):
    """What a statement says. Its context is None if an earlier release mirrored it."""

    text: str
    context: tuple[str, ...] | None

    @property
    def words(self) -> str:
        return own_words(self.text, self.context or ())


class Known(NamedTuple):
    """A statement as it was last mirrored."""

    id: str
    said: Said
    end_line: int


def keys_of(texts: Iterable[str]) -> list[str]:
    """Each text's key. A repeat within the file has its number added."""
    return _numbered(map(text_key, texts))


def placed_key(said: Said, *, has_title: bool) -> str:
    """As the key of its text, but for one context. A file's title may change under it."""
    context = said.context or ()
    return f"{sense_key(said)}{text_key(' > '.join(context[has_title:]))[:12]}"


def sense_key(said: Said) -> str:
    """The start of a placed key: its text, and whether its context turns that around."""
    return f"{text_key(said.text)}@{min(_negations(' '.join(said.context or ())), 1)}"


def exact_keys(text: str) -> Callable[[int], str]:
    """Gives the key of the statement at a line, in a file that has exactly this text."""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
    return lambda line: f"={digest}:{line}"


def _numbered(keys: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbered = []
    for key in keys:
        numbered.append(f"{key}-{seen[key]}" if seen[key] else key)
        seen[key] += 1
    return numbered


def _tokens(text: str) -> list[str]:
    plain = re.sub(r"n['’]ts?\b", " not", text[: 4 * _COMPARED].casefold())
    return [token for token in _TOKEN.findall(plain) if token not in _FILLERS]


def negations(text: str) -> list[str]:
    """Its words and signs that turn a claim around, in many languages."""
    return [token for token in _tokens(text) if _NEGATION.fullmatch(token)]


def _negations(text: str) -> int:
    return len(negations(text))


def _gains_a_clause(one: str, other: str) -> bool:
    """Whether one is the other with a clause added, which leaves the first claim standing."""
    short, long = sorted((one.rstrip(".。 "), other), key=len)
    short = short.rstrip(".。 ")
    return long.startswith(short) and bool(_NEW_CLAUSE.match(long + ".", len(short)))


def reverses(old: str, new: str) -> bool:
    return _negations(old) != _negations(new) and not _gains_a_clause(old, new)


def context_reverses(old: Sequence[str], new: Sequence[str]) -> bool:
    lost, gained = ([x for x in one if x not in other] for one, other in ((old, new), (new, old)))
    if lost and gained:
        return reverses(" ".join(lost), " ".join(gained))
    return _negations(" ".join(lost or gained)) > 0


def drift(old: str, new: str) -> float:
    """The share of a claim's words that changed, from 0 to 1. It is more if the claim turned.

    Spelling and small words count for nothing, and so does a short clause at its end.
    """
    if reverses(old, new):
        return 2
    before, after = _tokens(old), _tokens(new)
    size = max(len(before), len(after), 1)
    if _gains_a_clause(old, new):
        return 0 if 2 * min(len(before), len(after)) >= size else PIN_DRIFT
    changed = 0.0
    for tag, i, j, k, m in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        lost = [a for a in before[i:j] if not any(_is_respelled(a, b) for b in after[k:m])]
        gained = [b for b in after[k:m] if not any(_is_respelled(a, b) for a in before[i:j])]
        if tag == "replace" and any(map(_PIVOT.fullmatch, lost)) and gained:
            return 1
        changed += max(len(lost), len(gained)) * (2 if lost and gained else 0.5)
    return min(changed / size, 1)


def _is_respelled(one: str, other: str) -> bool:
    """As a typo or an ending differs. A prefix, as in `unsafe`, makes another word."""
    from rapidfuzz.distance import OSA

    if one == other or _NEGATION.fullmatch(one) and _NEGATION.fullmatch(other):
        return True
    short, long = sorted((one, other), key=len)
    if len(short) < 3 or not (one + other).isalpha() or one[:2] != other[:2]:
        return False
    is_inflected = re.fullmatch(rf"{short.removesuffix('e')}\w?(?:s|ed|ing)", long)
    return bool(is_inflected) or (len(short) > 4 and OSA.distance(one, other) == 1)


def _likeness(old: str, new: str) -> float:
    """From 0 to 100."""
    from rapidfuzz import fuzz

    old, new = old[:_COMPARED].casefold(), new[:_COMPARED].casefold()
    grew_or_shrank = new.startswith(old.rstrip(".")) or old.startswith(new.rstrip("."))
    return max(
        fuzz.ratio(new, old), fuzz.token_sort_ratio(new, old), _ALIKE_IN_PLACE * grew_or_shrank
    )


class _Outline:
    """The contexts that a file had and has, to tell a renamed section from another one."""

    def __init__(self, before: Iterable[Said], after: Iterable[Said]) -> None:
        self._had, self._has = (
            {c[:n] for c in {s.context or () for s in side} for n in range(len(c) + 1)}
            for side in (before, after)
        )

    def continues(self, old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> bool:
        if old is None or new is None or old == new:
            return True
        is_new, has_gone = new not in self._had, old not in self._has
        is_split, is_merged = is_new and new[: len(old)] == old, has_gone and old[: len(new)] == new
        return (is_new and has_gone or is_split or is_merged) and not context_reverses(old, new)


class Naming:
    """The search for one file's ids, in steps from the surest evidence to none."""

    def __init__(
        self, said: Sequence[Said], placed: Iterable[str], lines: Sequence[range], taken: set[str]
    ) -> None:
        self.said = said
        self.keys = keys_of(each.text for each in said)
        self.placed = _numbered(placed)
        self.ids: dict[int, str] = {}  # By position.
        self._lines = lines
        self._taken = taken  # Shared by all files, as an id stands once in a checkout.

    def by_line(self, id_at: Callable[[int], str | None]) -> None:
        for n in self.unnamed():
            self.claim(n, id_at(self._lines[n].start))

    def unchanged(self, before: Sequence[Known]) -> None:
        """Of statements that repeat, each is told from the others by its neighbours."""
        has_contexts = all(known.said.context is not None for known in before)
        old, new = (
            [(text_key(each.text), has_contexts and each.context) for each in side]
            for side in ([known.said for known in before], self.said)
        )
        for back, on in ((1, 1), (1, 0), (0, 1), (0, 0)):
            self._pair(
                ((_around(old, n, back, on), known) for n, known in enumerate(before)),
                lambda n, back=back, on=on: _around(new, n, back, on),  # type: ignore[misc]
            )

    def in_renamed_sections(self, before: Sequence[Known]) -> None:
        outline = _Outline((known.said for known in before), self.said)
        self._by_words(before, outline.continues)

    def from_other_files(self, lost: Sequence[Known]) -> None:
        self._by_words(lost, lambda old, new: old is None or not context_reverses(old, new or ()))

    def by_wording(self, ids: Mapping[str, str], barred: Callable[[int, str], bool]) -> None:
        """A text's own key counts only while the text has been seen in no context."""
        seen = {key.partition("@")[0] for key in ids if "@" in key}
        for n in self.unnamed():
            if (id := ids.get(self.placed[n])) and not barred(n, id):
                self.claim(n, id)
            elif self.keys[n].partition("-")[0] not in seen:
                self.claim(n, ids.get(self.keys[n]))

    def by_likeness(self, before: Sequence[Known], may_drift: Mapping[str, float]) -> None:
        outline = _Outline((known.said for known in before), self.said)
        kept, above, gone = set(self.ids.values()), None, []
        for known in before:
            if known.id in kept:
                above = known.id
            elif known.id not in self._taken:
                gone.append((known, known.said.words, above))
        new, above = [], None
        for n in range(len(self.said)):
            above = self.ids.get(n, above)
            new += [(n, above)] * (n not in self.ids)
        pairs = []
        for rank, (n, above) in enumerate(new):
            # When very many change at once, each is compared only with those near its place.
            reach, middle = _MOST_PAIRS // len(new) + 1, rank * len(gone) // len(new)
            said = self.said[n]
            words = said.words
            for known, old, was_below in gone[max(middle - reach, 0) : middle + reach]:
                in_place = above == was_below
                likeness = _likeness(old, said.text if known.said.context is None else words)
                if known.said.context is None and self._is_read_anew(n, known):
                    pairs.append((-200.0, n, known, 0))
                elif likeness >= (_ALIKE_IN_PLACE if in_place else _ALIKE):
                    pairs.append((-likeness - in_place, n, known, 1))
        for _, n, known, is_reworded in sorted(pairs, key=lambda pair: pair[:2]):
            was, said = known.said, self.said[n]
            if n in self.ids or known.id in self._taken:
                continue
            words = said.text if was.context is None else said.words
            if not is_reworded or (
                outline.continues(was.context, said.context)
                and drift(was.words, words) <= may_drift.get(known.id, ANY_DRIFT)
            ):
                self.claim(n, known.id)

    def afresh(self, seed: str, path: str, retired: Collection[str]) -> None:
        for n in self.unnamed():
            for attempt in count():
                id = derived_id(seed, path, self.keys[n], str(attempt))
                if id not in retired and self.claim(n, id):
                    break

    def unnamed(self) -> list[int]:
        return [n for n in range(len(self.said)) if n not in self.ids]

    def claim(self, n: int, id: str | None) -> bool:
        if id is None or id in self._taken:
            return False
        self._taken.add(id)
        self.ids[n] = id
        return True

    def _is_read_anew(self, n: int, known: Known) -> bool:
        """An earlier release left words out of some statements, such as a cell after a bar."""
        now = iter(_tokens(self.said[n].text))
        is_within = self._lines[n][-1] == known.end_line and all(
            token in now for token in _tokens(known.said.text)
        )
        has_parts = "|" in self.said[n].text or ":\n" in self.said[n].text
        return is_within and has_parts

    def _pair(
        self, before: Iterable[tuple[Hashable, Known]], key_of: Callable[[int], Hashable]
    ) -> None:
        unnamed = self.unnamed()
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for key, known in before if unnamed else ():
            if known.id not in self._taken:
                waiting[key].append(known.id)
        for n in unnamed if waiting else ():
            if ids := waiting.get(key_of(n)):
                self.claim(n, ids.popleft())

    def _by_words(
        self,
        before: Sequence[Known],
        fits: Callable[[tuple[str, ...] | None, tuple[str, ...] | None], bool],
    ) -> None:
        waiting: dict[str, deque[Known]] = defaultdict(deque)
        for known in before:
            if known.id not in self._taken:
                waiting[text_key(known.said.words)].append(known)
        for n in self.unnamed() if waiting else ():
            said = self.said[n]
            same = waiting.get(text_key(said.words)) or waiting.get(text_key(said.text), deque())
            for known in same:
                if fits(known.said.context, said.context) and self.claim(n, known.id):
                    same.remove(known)
                    break


def _around(keys: Sequence[Hashable], n: int, back: int, on: int) -> Hashable:
    return tuple(keys[m] if 0 <= m < len(keys) else None for m in range(n - back, n + on + 1))
