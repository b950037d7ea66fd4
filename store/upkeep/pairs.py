"""Proposals, and the pairs behind them: memories that repeat or contradict each other.

Dropping a duplicate must leave every agent knowing all that it knew. So the kept copy says all
that the other does, in the same context, and reaches everyone whom the other reaches.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from math import inf
from typing import Any, Literal, NamedTuple, get_args

from aimem.store.base.errors import InvalidInput, Refused, count_tokens
from aimem.store.base.model import Memory, Source, is_main_file
from aimem.store.base.text import exact_form
from aimem.store.db.scope import Scope
from aimem.store.documents.forms import Document
from aimem.store.documents.statements import Label
from aimem.store.documents.tidy import BULLET
from aimem.store.sources.identity import context_reverses
from aimem.store.sources.mirror import Mirror, read_document
from aimem.store.upkeep.compare import Gist, covers, read_gist, say_the_same, similar_pairs
from aimem.store.upkeep.conflicts import find_conflicts
from aimem.store.upkeep.standing import apply_together, folder_of, proposal_key, renewed_at

ProposalKind = Literal["conflict", "stale", "duplicate", "unused"]
KINDS: tuple[ProposalKind, ...] = get_args(ProposalKind)  # In the order of the queue.

_LOOKED_BACK = 8  # Copies tried as the original, so that a line in every folder costs linear time.


class Proposal(NamedTuple):
    """One memory to expire, or two of which the first is to be kept."""

    key: str  # The same for as long as it is about the same memories.
    kind: ProposalKind
    reason: str
    memories: tuple[Memory, ...]
    tokens: int  # What accepting it saves.
    exact: bool = False  # A duplicate whose merging loses nothing.

    @property
    def dropped(self) -> tuple[Memory, ...]:
        """What accepting it takes out of service."""
        return self.memories[-1:]


def propose(kind: ProposalKind, reason: str, *memories: Memory, exact: bool = False) -> Proposal:
    tokens = count_tokens(memories[-1].text + (memories[-1].rationale or ""))
    return Proposal(proposal_key(kind, *memories), kind, reason, memories, tokens, exact)


def tokens_saved(proposals: Iterable[Proposal]) -> int:
    """A memory that several of them drop counts once."""
    return sum({proposal.dropped[0].id: proposal.tokens for proposal in proposals}.values())


class _Place(NamedTuple):
    """How a statement stands in its file."""

    title: tuple[str, ...]  # That of the whole file, if it has one.
    labels: tuple[Label, ...]  # The rest of its context.
    is_bound: bool  # What is around it needs it there.
    is_prose: bool

    @property
    def context(self) -> tuple[str, ...]:
        return tuple(_plain(label.text) for label in self.labels)


def _plain(label: str) -> str:
    return label.strip("*_:： ").casefold()


class Lines:
    """Who reads each line of the sources, and how it stands there. Files are parsed on demand."""

    def __init__(self, scope: Scope, mirror: Mirror) -> None:
        self._scope = scope
        self._mirror = mirror
        self._places = cache(self._read_places)
        self._loads = cache(self._loads_of)

    def place(self, source: Source) -> _Place | None:
        return self._places(source.path).get(source.line)

    def readers(self, source: Source) -> set[tuple[str, str]]:
        """Each agent that loads it at the start, with the folder where that session starts."""
        return {reader for reader, last in self._loads(source.path) if source.line <= last}

    def loss(self, kept: Memory, dropped: Memory) -> str | None:
        """Who would go without, were only the one kept."""
        if dropped.is_global and not kept.is_global:
            return "other workspaces do not see"
        if not (kept.source and dropped.source):
            # A line can leave its file at any time, and agents load no stored note by themselves.
            is_mixed = kept.source or dropped.source
            return "a line and a stored note do not reach the same readers as" if is_mixed else None
        path, readers = kept.source.path, self.readers(dropped.source)
        whole = {reader for reader, last in self._loads(path) if kept.source.end_line <= last}
        if missed := sorted({agent for agent, _ in readers - whole}):
            return f"{' and '.join(missed)} would not always load"
        if path == dropped.source.path:
            return None
        if not readers:  # It is read on demand, and we cannot tell with what else.
            return f"a reader of {dropped.source.path} may not load"
        if path in self._unshared and dropped.source.path not in self._unshared:
            return "teammates do not get"
        return None

    def require_reach(self, kept: Memory, dropped: Memory) -> None:
        if loss := self.loss(kept, dropped):
            raise Refused(
                f"{_name(dropped)} was not dropped, as {loss} {_name(kept)}. "
                "Accept the proposal as it stands, or keep both."
            )

    def allow(self, kept: Memory, dropped: Memory) -> bool:
        """Whether the one can stand for the other, given that their words say the same."""
        if self.loss(kept, dropped):
            return False
        if not (kept.source and dropped.source):
            return kept.context == dropped.context
        ours, theirs = self.place(kept.source), self.place(dropped.source)
        if not (ours and theirs) or theirs.is_bound:
            return False
        if kept.source.path == dropped.source.path:
            # Within a section, a repeated paragraph or sample belongs to the text around it.
            first, second = sorted((kept.source, dropped.source))
            is_adjacent = second.line <= first.end_line + 2
            return ours.labels == theirs.labels and (is_adjacent or not theirs.is_prose)
        if ours.title != theirs.title and (
            (ours.title and not is_main_file(kept.source.path))
            or context_reverses(ours.title, theirs.title)
        ):
            return False
        return ours.context == theirs.context

    def setting(self, memory: Memory) -> tuple[str, ...]:
        """Its context, without its file's title."""
        place = self.place(memory.source) if memory.source else None
        return place.context if place else memory.context

    @cached_property
    def _unshared(self) -> set[str]:
        return self._scope.checkout.unshared(self._mirror.watch.digests)

    def _loads_of(self, path: str) -> list[tuple[tuple[str, str], int]]:
        return [
            ((agent, start), last[path])
            for start, agents in self._mirror.watch.loads.items()
            for agent, last in agents.items()
            if path in last
        ]

    def _read_places(self, path: str) -> dict[int, _Place]:
        with suppress(InvalidInput):
            return dict(_places_in(read_document(self._scope, path)))
        return {}


def _places_in(document: Document) -> Iterator[tuple[int, _Place]]:
    page = document.page
    leading = {label.line for statement in document.statements for label in statement.labels}
    for statement in document.statements:
        first = statement.own_lines.start
        labels = tuple(label for label in statement.labels if label.text)
        has_title = bool(labels and page.title and labels[0].line == page.title.line)
        bullet = BULLET.match(page.raw[first - 1])
        is_bound = (
            not leading.isdisjoint(statement.own_lines)
            or bool(bullet and bullet["mark"][0].isdigit())  # A step, which may well recur.
            or any(first in generated.lines for generated in page.generated)
            or document.form == "decision-record"
        )
        is_prose = document.form == "markdown" and not bullet
        is_prose = is_prose and page.lines[first - 1].kind != "row"
        title = tuple(_plain(label.text) for label in labels[:has_title])
        yield statement.line, _Place(title, labels[has_title:], is_bound, is_prose)


def pairs(memories: Sequence[Memory], lines: Lines) -> Iterator[Proposal]:
    """Duplicates and conflicts. Of several exact copies, only those to keep are compared on."""
    # A step of a skill holds only while that skill runs.
    notes = [m for m in memories if m.kind == "note" and not m.is_procedure]
    repeats = list(_exact_copies(notes, lines))
    dropped = {copy.id for _, copy in repeats}
    shared = Counter(_files(*pair) for pair in repeats)
    for kept, copy in repeats:
        reason = f"The same text as {_name(kept)}{_also_loaded(kept, copy, lines)}."
        if (files := _files(kept, copy)) and shared[files] > 2:
            reason += f" {files[1]} repeats {shared[files]:,} statements of that file."
        yield propose("duplicate", reason, kept, copy, exact=_loses_nothing(kept, copy, lines))
    yield from _near_pairs([memory for memory in notes if memory.id not in dropped], lines)
    yield from _linked_conflicts(memories)


def _exact_copies(notes: Sequence[Memory], lines: Lines) -> Iterator[tuple[Memory, Memory]]:
    alike: dict[str, list[Memory]] = defaultdict(list)
    for memory in notes:
        alike[exact_form(memory.words)].append(memory)
    for group in (group for group in alike.values() if len(group) > 1):
        originals: dict[tuple[str, ...], list[Memory]] = defaultdict(list)
        for copy in sorted(group, key=lambda memory: _standing(memory, lines)):
            kept = originals[lines.setting(copy)]
            tried = (*kept[:_LOOKED_BACK], *kept[_LOOKED_BACK:][-_LOOKED_BACK:])
            if original := next((m for m in tried if _can_replace(m, copy, lines)), None):
                yield original, copy
            else:
                kept.append(copy)


def _near_pairs(memories: Sequence[Memory], lines: Lines) -> Iterator[Proposal]:
    """Likeness goes by a statement's own words: siblings share their lead-in."""
    gists = [read_gist(memory.words) for memory in memories]
    whole = [
        g if g.text == m.text else read_gist(m.text) for g, m in zip(gists, memories, strict=True)
    ]
    similar = list(similar_pairs(gists))
    clashes = find_conflicts(whole, similar)
    for (one, other), reason in clashes.items():
        if apply_together(memories[one], memories[other]):
            yield _settlement(reason, memories[one], memories[other])
    agreeing = [pair for pair in similar if (min(pair), max(pair)) not in clashes]
    yield from _near_duplicates(memories, gists, agreeing, lines)


def _near_duplicates(
    memories: Sequence[Memory],
    gists: Sequence[Gist],
    similar: Sequence[tuple[int, int]],
    lines: Lines,
) -> Iterator[Proposal]:
    def worth(n: int) -> tuple[Any, ...]:
        return _protection(memories[n]), -len(gists[n].words), _standing(memories[n], lines)

    repeated: set[int] = set()
    for pair in similar:
        if repeated.isdisjoint(pair) and say_the_same(gists[pair[0]], gists[pair[1]]):
            keep, drop = sorted(pair, key=worth)
            kept, copy = memories[keep], memories[drop]
            says_it_all = covers(gists[keep], gists[drop], word_for_word=bool(copy.source))
            if says_it_all and _can_replace(kept, copy, lines):
                repeated.add(drop)
                reason = f"Nearly the same words as {_name(kept)}{_also_loaded(kept, copy, lines)}."
                yield propose("duplicate", reason, kept, copy)


def _linked_conflicts(memories: Sequence[Memory]) -> Iterator[Proposal]:
    by_id = {memory.id: memory for memory in memories}
    for memory in memories:
        for relation, target in memory.links:
            if relation == "contradicts" and target in by_id:
                yield _settlement("They are linked as contradicting", memory, by_id[target])


def _settlement(reason: str, one: Memory, other: Memory) -> Proposal:
    """Suggests the pinned one, else the one that the disk bears out, else the later."""
    kept, dropped = sorted(
        (one, other), key=lambda m: (not m.pinned, m.check.stale, -renewed_at(m))
    )
    return propose("conflict", f"{reason}.", kept, dropped)


def _name(memory: Memory) -> str:
    return str(memory.source or memory.id)


def _files(kept: Memory, copy: Memory) -> tuple[str, str] | None:
    """Their two paths, if they stand in two files."""
    if kept.source and copy.source and kept.source.path != copy.source.path:
        return kept.source.path, copy.source.path
    return None


def _also_loaded(kept: Memory, copy: Memory, lines: Lines) -> str:
    if not (copy.source and _files(kept, copy)):
        return ""
    agents = sorted({agent for agent, _ in lines.readers(copy.source)})
    return f", which is loaded with it by {', '.join(agents)}"


def _protection(memory: Memory) -> tuple[bool, ...]:
    return not memory.pinned, not memory.is_global, memory.tier != "decision"


def _standing(memory: Memory, lines: Lines) -> tuple[Any, ...]:
    """Sorts first the copy to keep: the one that is protected, lasts, and reaches furthest."""
    source = memory.source
    return (
        *_protection(memory),
        memory.expires_at is not None,
        -len(lines.readers(source)) if source else 0,
        not (source and is_main_file(source.path)),
        source or (),
        memory.created_at,
        memory.id,
    )


def _loses_nothing(kept: Memory, copy: Memory, lines: Lines) -> bool:
    if copy.tier == "decision" and kept.tier != "decision":
        return False
    if kept.context != copy.context and copy.context and not lines.setting(copy):
        return False  # Only a person can tell whether its file's title gives it another sense.
    return not copy.rationale or kept.rationale in (None, copy.rationale)


def _can_replace(kept: Memory, dropped: Memory, lines: Lines) -> bool:
    if dropped.pinned or dropped.check.status == "elsewhere":
        return False
    if (kept.expires_at or inf) < (dropped.expires_at or inf):
        return False
    # One task's note says nothing for another, and a path may name another file in a subfolder.
    if kept.task not in (None, dropped.task):
        return False
    if folder_of(kept) != folder_of(dropped) and _paths_named(dropped) - _paths_named(kept):
        return False
    return lines.allow(kept, dropped)


def _paths_named(memory: Memory) -> set[str]:
    return {finding.path for finding in memory.check.findings if finding.path}
