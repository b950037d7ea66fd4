"""What an agent must be warned of: lines of its own files that no longer hold, and conflicts."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, filterfalse
from typing import Any, NamedTuple

from aimem.store.base.model import GLOBAL, Memory
from aimem.store.base.text import spoken_form
from aimem.store.brief.page import findings, inline
from aimem.store.db import queries
from aimem.store.db.queries import ROW_BITS
from aimem.store.db.scope import Scope
from aimem.store.search.index import LARGEST_SIZE, SIZE_BITS, stem, stems
from aimem.store.search.languages import STOP_WORDS
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.upkeep.standing import apply_together, dismissed_keys, proposal_key
from aimem.store.verify.verdicts import Verifier, is_withheld

CORRECTED = "## Corrections to files that you load"
_OPENING_WIDTH = 48  # An agent sees no line numbers, so it needs the first words too.
_SPACE = "conflicts"
_RIVALS_NAMED = 2
_RIVAL_WIDTH = 100
_MOST_SCREENED = 30
_MOST_DIFFERING = 5  # Words, of those that open two rivals.
_MOST_KEPT = 200
_MOST_LOOKED_UP = 60  # Notes whose rivals are sought in the index: about what a brief holds.
_MOST_ALIKE = 8  # Possible rivals that are read for each.
_MOST_OMITTED = 2  # Words of a value, as in "Apache Kafka".
_AT_AN_END = 3  # Words. A longer rule's rival shares those at its start, or those at its end.
_CHOOSING = (stem("prefer"), stem("use"))  # Both count as the first, which is no stop word.
_CHOICES, _AS_ONE = frozenset(_CHOOSING), dict.fromkeys(_CHOOSING, _CHOOSING[0])
_OPENING_READ = 200
_CLAUSE_END = r"[.,;] | because | since "


class Outdated(NamedTuple):
    statement: Memory
    successor: Memory | None


def sort_out(scope: Scope, loaded: Sequence[Memory]) -> tuple[list[Memory], list[Outdated]]:
    """The statements that still stand, and those that were expired or superseded.

    One that was merged with its duplicate stands: it is as true as before. So does one that gave
    way to a line which this checkout's files do not hold.
    """
    standing, outdated = [m for m in loaded if m.state == "active"], []
    for memory in loaded:
        if memory.state in ("expired", "superseded"):
            successor = scope.successor_of(memory)
            is_alone = memory.state == "superseded" and not (successor or scope.heirs_of(memory))
            if is_alone or (successor and _repeats(memory.text, successor.text)):
                standing.append(memory)
            else:
                outdated.append(Outdated(memory, successor))
    return standing, outdated


def corrections(
    verifier: Verifier,
    standing: Sequence[Memory],
    outdated: Sequence[Outdated],
    deadline: float | None,
) -> list[tuple[Memory, str]]:
    """Each statement that is stale or outdated, with its entry; pins first."""
    verified = verifier.checked(standing, deadline=deadline)
    found = [(m, f"{_place(m)} {'; '.join(findings(m))}") for m in verified if m.check.stale]
    for memory, successor in outdated:
        opening = inline(memory.text, _OPENING_WIDTH)
        verdict = f"is superseded by {successor.id}" if successor else "no longer applies"
        found.append((memory, f"{_place(memory)} “{opening}” {verdict}"))
    return sorted(found, key=lambda pair: not pair[0].pinned)


def _repeats(one: str, other: str) -> bool:
    if spoken_form(one) == spoken_form(other):
        return True
    from aimem.store.upkeep.compare import are_duplicates  # Compiles its patterns.

    return are_duplicates(one, other)


def _place(memory: Memory) -> str:
    return f"- [{memory.id}] {inline(str(memory.source), None)}:"


def conflicts(
    checkout: OpenCheckout,
    memories: Iterable[Memory],
    deadline: float | None,
    *,
    reader: str | None = None,
) -> dict[str, str]:
    """By id, the lines that say what a memory conflicts with."""
    found = find_rivals(checkout, memories, deadline, reader=reader)
    return {id: "".join(map(_warning, others[:_RIVALS_NAMED])) for id, others in found.items()}


def find_rivals(
    checkout: OpenCheckout,
    memories: Iterable[Memory],
    deadline: float | None,
    *,
    reader: str | None = None,
) -> dict[str, list[Memory]]:
    """By id, what a memory conflicts with, by the prune queue's rules.

    The memories are compared with each other, and the first of them with those in the store that
    are worded alike. What is found is kept. `reader` names a brief, which is compared only once.
    """
    scope = checkout.scope
    here = (scope.workspace, GLOBAL)
    notes = {m.id: m for m in memories if _is_a_rule(m) and m.workspace in here}
    if not notes:
        return {}
    pairs = _clashing(checkout, list(notes.values()), reader)
    for memory in scope.memories(queries.CONTRADICTING):
        pairs += [(memory.id, to, 0) for relation, to in memory.links if relation == "contradicts"]
    if not (pairs := [pair for pair in pairs if pair[0] in notes or pair[1] in notes]):
        return {}

    involved = scope.memories_with("id", {id for pair in pairs for id in pair[:2]})
    checked = checkout.verifier.checked([*filter(_is_in_force, involved)], deadline=deadline)
    standing, dismissed = {m.id: m for m in checked if not is_withheld(m)}, dismissed_keys(scope)
    rivals: dict[str, dict[str, Memory]] = defaultdict(dict)
    for first, second, wording in pairs:
        if (one := standing.get(first)) and (other := standing.get(second)):
            is_open = proposal_key("conflict", one, other) not in dismissed
            if is_open and wording in (0, _wording([one, other])):
                rivals[first][second], rivals[second][first] = other, one
    return {id: list(others.values()) for id, others in rivals.items() if id in notes}


def _is_a_rule(memory: Memory) -> bool:
    return memory.kind == "note" and _is_in_force(memory)


def _is_in_force(memory: Memory) -> bool:
    return memory.state == "active" and not memory.is_procedure


def _warning(rival: Memory) -> str:
    place = f" ({inline(str(rival.source))})" if rival.source else ""
    said = inline(rival.text, _RIVAL_WIDTH)
    return f"\n  ! In conflict with {rival.id}{place}: “{said}”. Check which holds."


def _clashing(checkout: OpenCheckout, notes: list[Memory], reader: str | None) -> list[Any]:
    """Two ids and their `_wording`, for each clash among these notes or found before."""
    key = str(checkout.scope.checkout.number)
    known = checkout.cache.get(_SPACE, key) or {"compared": {}, "pairs": []}
    state = _wording(notes)
    if known["compared"].get(reader) == state:
        return list(known["pairs"])
    alike = _worded_alike(checkout.scope, notes)
    if not (alike or _may_clash(notes)):
        return list(known["pairs"])
    notes = [*notes, *alike]
    from aimem.store.upkeep.compare import read_gist, similar_pairs  # Slow to load.
    from aimem.store.upkeep.conflicts import find_conflicts

    gists = [read_gist(note.text) for note in notes]
    found = [
        [notes[a].id, notes[b].id, _wording([notes[a], notes[b]])]
        for a, b in find_conflicts(gists, list(similar_pairs(gists)))
        if apply_together(notes[a], notes[b])
    ]
    ids = {note.id for note in notes}
    pairs = [pair for pair in known["pairs"] if not ids.issuperset(pair[:2])][-_MOST_KEPT:] + found
    now = {"compared": known["compared"] | ({reader: state} if reader else {}), "pairs": pairs}
    if now != known:
        checkout.cache.put(_SPACE, key, now)
    return list(pairs)


def _wording(memories: Iterable[Memory]) -> int:
    said = sorted(f"{memory.id}{memory.text}" for memory in memories)
    return zlib.crc32("".join(said).encode(errors="replace"))


def _may_clash(notes: Sequence[Memory]) -> bool:
    """Spares most searches the comparison: rivals open with much the same words."""
    if len(notes) > _MOST_SCREENED:
        return True
    openings = [(note, _telling(_opening(note.words))) for note in notes]
    return any(
        _open_alike(a, b) and apply_together(one, other)
        for (one, a), (other, b) in combinations(openings, 2)
    )


def _open_alike(one: Iterable[str], other: Iterable[str]) -> bool:
    a, b = set(one) - _CHOICES, set(other) - _CHOICES
    shared = len(a & b)
    if not shared:
        return len(a) == len(b) == 1
    return len(a) + len(b) - 2 * shared <= max(shared, _MOST_DIFFERING)


def _opening(text: str) -> list[str]:
    """The stems of its first clause."""
    return stems(re.split(_CLAUSE_END, text[:_OPENING_READ], maxsplit=1)[0])


def _telling(words: Sequence[str]) -> list[str]:
    # A search weighs about a hundred possible rivals, so no loop here is Python's.
    plain = map(_AS_ONE.get, words, words)
    return list(dict.fromkeys(filterfalse(STOP_WORDS.__contains__, plain)))


def _worded_alike(scope: Scope, notes: Sequence[Memory]) -> list[Memory]:
    """Other notes that may be rivals of these. A search for "NATS" does not bring up "Redis"."""
    ids, shift = {note.id for note in notes}, ROW_BITS + SIZE_BITS
    seekers: dict[str, list[Memory]] = defaultdict(list)  # By id: whose rival it may be.
    for note in notes[:_MOST_LOOKED_UP]:
        clause = _opening(note.words)
        opening = _telling(clause)
        block = 0 if note.is_global else scope.checkout.workspace.number
        span = (block << shift, (block + 1) << shift)
        shared: dict[str, int] = {}
        for expression in _expressions([word for word in opening if not word.isdigit()]):
            params = (expression, *span, LARGEST_SIZE, len(clause), SIZE_BITS)
            for id, text in scope.db.rows(queries.WORDED_ALIKE, params):
                if id in ids:
                    continue
                start = text.split()[: len(clause) + _MOST_DIFFERING]
                theirs = _telling(start)[: len(opening) + _MOST_OMITTED]
                if _open_alike(opening, theirs):
                    shared[id] = len(set(opening).intersection(theirs))
        for id in sorted(shared, key=lambda id: -shared[id])[:_MOST_ALIKE]:
            seekers[id].append(note)
    return [
        other
        for other in filter(_is_a_rule, scope.memories_with("id", seekers))
        if any(apply_together(note, other) for note in seekers[other.id])
    ]


def _expressions(words: Sequence[str]) -> list[str]:
    """Searches of the index for the words less any value among them, the closest first."""
    if len(words) >= 2 * _AT_AN_END + 1:
        searches = [[words[:_AT_AN_END], words[-_AT_AN_END:]]]
    else:
        searches = [
            [[*words[:n], *words[n + omitted :]] or words for n in range(len(words) - omitted + 1)]
            for omitted in range(1, min(_MOST_OMITTED, max(len(words) - 1, 1), len(words)) + 1)
        ]
    if len(words) > 2 + _MOST_OMITTED and _CHOOSING[0] in words[:2]:  # Against "Never use npm".
        searches.append([words[words.index(_CHOOSING[0]) :][:2]])
    either = "(" + " OR ".join(f'"{word}"' for word in _CHOOSING) + ")"
    term = {word: either if word in _CHOICES else f'"{word}"' for word in words}.__getitem__
    return [" OR ".join([" AND ".join(map(term, part)) for part in each]) for each in searches]
