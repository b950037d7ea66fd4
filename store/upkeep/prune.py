"""The prune queue, the user's answers to it, and the figures behind the app's charts."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from peewee import SQL, fn

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import (
    GLOBAL,
    STALE,
    STATES,
    STATUSES,
    TIERS,
    Link,
    Memory,
    Progress,
    describe_finding,
)
from aimem.store.base.settings import Settings
from aimem.store.base.text import DAY, WEEK, YEAR, parse_deadline, short_span
from aimem.store.db import tables
from aimem.store.db.connection import Cache
from aimem.store.db.queries import IS_ACTIVE, STATE
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.batch import Batch
from aimem.store.memories.curate import Draft, add_to, supersession
from aimem.store.memories.events import COPY_OF, copy_mark
from aimem.store.memories.fields import clean_text
from aimem.store.memories.writer import PINNED, Change, Part, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.upkeep.failures import Failure, add_failure
from aimem.store.upkeep.pairs import KINDS, Lines, Proposal, pairs, propose
from aimem.store.upkeep.standing import dismissed_keys, last_served, renewed_at
from aimem.store.upkeep.tasks import Report, run_upkeep
from aimem.store.verify.verdicts import Verifier

_CHECKED_AT_ONCE = 500
DAYS_OF_ACTIVITY = 14
_AGES = {"day": DAY, "week": WEEK, "month": 30 * DAY, "quarter": 91 * DAY, "year": YEAR}


def checked_in_steps(
    verifier: Verifier, memories: Sequence[Memory], progress: Progress | None
) -> list[Memory]:
    verified: list[Memory] = []
    for start in range(0, len(memories), _CHECKED_AT_ONCE):
        if progress:
            progress(start, len(memories))
        verified += verifier.checked(memories[start : start + _CHECKED_AT_ONCE])
    return verified


def _singles(
    scope: Scope, cache: Cache, settings: Settings, memories: Sequence[Memory]
) -> Iterator[Proposal]:
    served, now = last_served(scope, cache), scope.now()
    for memory in memories:
        # A decision often names the very thing that it removed, and never fades.
        if memory.pinned or memory.tier == "decision":
            continue
        idle = now - max(renewed_at(memory), served.get(memory.id, 0))
        if memory.check.stale:
            if not _only_its_list_changed(memory):
                yield propose("stale", _why_stale(memory), memory)
        elif idle >= settings.review_after and _is_used_only_here(memory):
            reason = f"Not served, changed or confirmed for {short_span(idle)}."
            yield propose("unused", reason, memory)


def _only_its_list_changed(memory: Memory) -> bool:
    """The finding may stand on an item that is true. Dropping that would make the list worse."""
    return all(f.kind == "list" and f.now for f in memory.check.findings if f.status in STALE)


def _is_used_only_here(memory: Memory) -> bool:
    """Agents read a source by themselves, and other workspaces and branches are out of sight."""
    return not (memory.source or memory.is_global or memory.check.status == "elsewhere")


def _why_stale(memory: Memory) -> str:
    findings = [f for f in memory.check.findings if f.status in STALE]
    fixable = all(finding.replacement for finding in findings)
    advice = " `aimem verify --fix` can correct it instead." if fixable else ""
    return f"{'; '.join(map(describe_finding, findings))}.{advice}"


def keeping(scope: Scope, proposal: Proposal, id: str) -> Proposal:
    """The proposal, with this one of its two memories as the one to keep."""
    kept = scope.find(id).id
    if len(proposal.memories) < 2 or kept not in (memory.id for memory in proposal.memories):
        raise InvalidInput(f"{kept} is not one of two memories in proposal {proposal.key}.")
    return proposal._replace(memories=tuple(sorted(proposal.memories, key=lambda m: m.id != kept)))


def _as_shown(scope: Scope, proposal: Proposal) -> list[Memory]:
    """The proposal's memories as they are now; none if one has changed since it was made."""
    now = {m.id: m for m in scope.memories_with("id", [m.id for m in proposal.memories])}
    unchanged = all(
        (memory := now.get(shown.id))
        and (memory.state, memory.pinned, memory.context) == ("active", shown.pinned, shown.context)
        and copy_mark(memory) == copy_mark(shown)
        for shown in proposal.memories
    )
    return [now[shown.id] for shown in proposal.memories] if unchanged else []


def _replace(
    batch: Batch, kept: Memory, dropped: Memory, *, absorb: bool, is_copy: bool = False
) -> None:
    """A copy is out of service only for as long as the kept one stands."""
    fields: dict[str, Any] = {"links": [*kept.links, Link("supersedes", dropped.id)]}
    if dropped.pinned and batch.writer.actor.is_user:
        fields |= PINNED
    if absorb:
        fields |= _absorbed(kept, dropped)
    if COPY_OF in kept.details:  # It returned, and must now stand by itself.
        details = {name: value for name, value in kept.details.items() if name != COPY_OF}
        batch.record([Change.to(kept, "restore", {"state": "active", "details": details})])
    gives_way = dict(supersession(dropped).fields)
    if is_copy:
        gives_way["details"] = {
            **gives_way.get("details", dropped.details),
            COPY_OF: copy_mark(kept),
        }
    _change(batch, dropped, "supersede", gives_way)
    _change(batch, kept, "merge", fields)


def _absorbed(kept: Memory, dropped: Memory) -> dict[str, Any]:
    """What only the dropped one knew."""
    reasons = dict.fromkeys(filter(None, (kept.rationale, dropped.rationale)))
    fields: dict[str, Any] = {"rationale": "\n".join(reasons) or None}
    if not dropped.source:  # A statement's topics are just the headings above it.
        fields["topics"] = [*kept.topics, *dropped.topics]
    named = {anchor[:2] for anchor in kept.anchors or ()}
    given = [a for a in dropped.anchors or () if a.given and a[:2] not in named]
    if given and kept.anchors is not None:
        fields["anchors"] = [*kept.anchors, *given]
    return fields


def _change(batch: Batch, memory: Memory, op: str, fields: dict[str, Any]) -> None:
    batch.record(batch.writer.permitted_change(memory, op, fields))


class Overview(NamedTuple):
    """Counts, in the order to draw them. All but `by_state` are of active memories."""

    total: int
    by_tier: dict[str, int]
    by_check: dict[str, int]
    by_age: dict[str, int]  # Last changed within a day, week, month, quarter or year; or older.
    by_state: dict[str, int]
    activity: dict[str, tuple[int, ...]]  # Each author's changes on each day, today last.


def _age(seconds: int) -> str:
    return next((name for name, within in _AGES.items() if seconds < within), "older")


def _activity(scope: Scope) -> dict[str, tuple[int, ...]]:
    """The busiest author first. A day is 24 hours counted back from now."""
    now = scope.now()
    days: dict[str, list[int]] = defaultdict(lambda: [0] * DAYS_OF_ACTIVITY)
    event, ago = tables.Event, (now - tables.Event.time) / DAY
    query = event.select(event.author, ago, fn.COUNT(event.seq)).where(
        event.workspace.in_([scope.workspace, GLOBAL]),
        event.time.between(now - DAYS_OF_ACTIVITY * DAY + 1, now),
    )
    for author, days_ago, count in scope.db.rows(query.group_by(event.author, ago)):
        days[author][-1 - days_ago] = count
    return {author: tuple(days[author]) for author in sorted(days, key=lambda a: -sum(days[a]))}


class Upkeep(Part):
    """`store.upkeep`"""

    def __init__(self, writer: Writer, verifier: Verifier, cache: Cache, mirror: Mirror) -> None:
        self._writer = writer
        self._mirror = mirror
        self._verifier = verifier
        self._cache = cache

    def run(self, seconds: float | None = None) -> Report:
        """Learn, summarise, hibernate, fade and delete what is due, for about this long at most."""
        return run_upkeep(
            self._writer, self._cache, None if seconds is None else time.monotonic() + seconds
        )

    def add_failure(
        self,
        command: str,
        output: str,
        *,
        topics: Sequence[str] = (),
        task: str | None = None,
        ttl: str | float | None = None,
    ) -> Failure:
        """Store a failed command with its output. The second with one cause makes a lesson."""
        expires_at = None if ttl is None else parse_deadline(ttl, self._writer.clock())
        self._to_write()
        return add_failure(
            self._writer, command, output, topics=topics, task=task, expires_at=expires_at
        )

    def proposals(self, progress: Progress | None = None) -> list[Proposal]:
        """The prune queue: conflicts, then stale, duplicate and unused memories."""
        query = tables.visible(self._writer).where(
            m.tier != "ephemera", m.kind.in_(["note", "outcome"]), tables.active(self._writer.now())
        )
        lasting = self._writer.read(query.order_by(m.number))
        memories = checked_in_steps(self._verifier, lasting, progress)
        dismissed = dismissed_keys(self._writer)
        found = {
            p.key: p
            for p in (
                *_singles(self._writer, self._cache, self._writer.settings, memories),
                *pairs(memories, Lines(self._writer, self._mirror)),
            )
        }
        # Ids and keys are random, so equal proposals go by the order of their memories.
        order = {memory.id: n for n, memory in enumerate(memories)}
        return sorted(
            (proposal for key, proposal in found.items() if key not in dismissed),
            key=lambda p: (
                (KINDS.index(p.kind), not p.exact, -p.tokens),
                [order[memory.id] for memory in p.memories],
            ),
        )

    def accept(self, *proposals: Proposal, keep: str | None = None) -> list[Memory]:
        """Do as proposed, in one undo, and give what was dropped. `keep` picks one pair's side."""
        self._to_write()
        if keep is not None:
            if len(proposals) != 1:
                raise InvalidInput("Choose the memory to keep for one proposal at a time.")
            proposals = (keeping(self._writer, proposals[0], keep),)
            if proposals[0].kind == "duplicate":
                Lines(self._writer, self._mirror).require_reach(*proposals[0].memories)
        dropped = []
        with self._writer.batch("prune") as batch:
            self._writer.enforce_rate_limit()
            # Duplicates come last: a copy would return if its original were then expired.
            for proposal in sorted(proposals, key=lambda each: each.kind == "duplicate"):
                # One that an earlier acceptance overtook is passed over, so both sides never go.
                if not (memories := _as_shown(self._writer, proposal)):
                    continue
                if len(memories) == 1:
                    _change(batch, memories[0], "expire", {"state": "expired"})
                else:
                    is_copy = proposal.kind == "duplicate"
                    _replace(batch, *memories, absorb=is_copy, is_copy=is_copy)
                dropped.append(memories[-1].id)
            memories = self._writer.find_all(dropped)
        return self._verifier.checked(memories)

    def merge(self, proposal: Proposal, text: str | None = None) -> list[Memory]:
        """Make one memory of a pair, in this wording or the first one's. It comes back first."""
        self._to_write()
        if len(proposal.memories) < 2:
            raise InvalidInput("Only a duplicate or a conflict has two memories to merge.")
        if text is None and proposal.kind == "conflict":
            raise InvalidInput("These two disagree. Give the wording that is to replace both.")
        first = proposal.memories[0]
        text = first.text if text is None else clean_text(text)
        anchors = () if first.is_global else self._verifier.reanchor(first, text)
        with self._writer.batch("merge") as batch:
            self._writer.enforce_rate_limit()
            if not (memories := _as_shown(self._writer, proposal)):
                raise Refused("One of these memories has changed since. Open the queue again.")
            is_global = all(memory.is_global for memory in memories)
            tier = "decision" if any(m.tier == "decision" for m in memories) else first.tier
            draft = Draft(text, tier=tier, task=first.task, anchors=anchors, is_global=is_global)
            context = first.context or memories[1].context
            kept = next((memory.id for memory in memories if memory.text == text), None) or add_to(
                batch, draft._replace(context=context)
            )
            replaced = [memory for memory in memories if memory.id != kept]
            for memory in replaced:
                is_copy = proposal.kind == "duplicate"
                _replace(batch, self._writer.find(kept), memory, absorb=True, is_copy=is_copy)
            memories = self._writer.find_all([kept, *(memory.id for memory in replaced)])
        return self._verifier.checked(memories)

    def dismiss(self, *proposals: Proposal) -> None:
        """Keep things as they are, and never propose this again."""
        self._to_write()
        self._writer.require_user("dismiss a proposal for good")
        if proposals:
            with self._writer.batch("keep") as batch:
                batch.make_undoable()
                row = {"workspace": self._writer.workspace, "batch": batch.id}
                for proposal in proposals:
                    self._writer.db.run(tables.Dismissal.replace(key=proposal.key, **row))

    def overview(self, progress: Progress | None = None) -> Overview:
        """Memories by tier, check, age and state, and each author's recent activity."""
        now = self._writer.now()
        memories = checked_in_steps(
            self._verifier, self._writer.memories(IS_ACTIVE, (now,)), progress
        )
        tiers = Counter(memory.tier for memory in memories)
        checks = Counter(memory.check.status for memory in memories)
        ages = Counter(_age(now - memory.updated_at) for memory in memories)
        query = tables.visible(self._writer, SQL(STATE, [now]), fn.COUNT(m.id)).group_by(SQL("1"))
        states = dict(self._writer.db.rows(query))
        return Overview(
            total=len(memories),
            by_tier={tier: tiers[tier] for tier in TIERS},
            by_check={status: checks[status] for status in STATUSES},
            by_age={age: ages[age] for age in (*_AGES, "older")},
            by_state={state: states.get(state, 0) for state in STATES},
            activity=_activity(self._writer),
        )
