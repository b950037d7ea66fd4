"""Adding a memory, and changing those that exist: edit, link, pin, confirm, expire, approve."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.errors import ChangedMeanwhile, InvalidInput, Refused
from aimem.store.base.model import (
    GLOBAL,
    Anchor,
    Kind,
    Link,
    Memory,
    Relation,
    Tier,
    new_id,
    text_key,
)
from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope
from aimem.store.memories.batch import Batch
from aimem.store.memories.events import COPY_OF, chain_of, fold_fields
from aimem.store.memories.fields import Fields, clean_text
from aimem.store.memories.writer import PINNED, Change, Writer
from aimem.store.verify.verdicts import Verifier


class Draft(NamedTuple):
    """A memory to be. What it leaves unsaid takes its default, or stays if the text is known."""

    text: str
    tier: Tier | None = None
    rationale: str | None = None
    topics: Sequence[str] = ()
    task: str | None = None
    anchors: Sequence[Anchor] | None = None
    expires_at: int | None = None
    pinned: bool = False
    is_global: bool = False
    supersedes: str | None = None
    links: Sequence[Link] = ()
    kind: Kind = "note"
    details: Mapping[str, Any] | None = None
    context: Sequence[str] = ()


class Curator:
    """The deliberate changes of one actor. Each call is one batch, and so one undo."""

    def __init__(self, writer: Writer, verifier: Verifier) -> None:
        self._writer = writer
        self._verifier = verifier

    def add(self, draft: Draft, anchors: Sequence[str] = ()) -> Memory:
        """Add a memory deliberately, anchored to the disk as it is now."""
        if draft.pinned:
            self._writer.require_user("pin a memory")
            if draft.expires_at is not None:
                raise InvalidInput(
                    "A pinned memory never expires. Give it a pin or a time, not both."
                )
        if draft.is_global and anchors:
            raise InvalidInput(
                "A global memory has no one checkout to be anchored in. Drop --anchor."
            )
        text = clean_text(draft.text)
        recorded = () if draft.is_global else self._verifier.record_anchors(text, anchors)
        with self._writer.batch("add") as batch:
            self._writer.enforce_rate_limit()
            return self._writer.find(add_to(batch, draft._replace(text=text, anchors=recorded)))

    def edit(
        self, id: str, text: str | None = None, seen: Memory | None = None, **others: Any
    ) -> Memory:
        """Rewording a mirrored statement leaves its file alone: a new memory supersedes it."""
        before = find_as_seen(self._writer, id, seen)
        wording: dict[str, Any] = {}
        if text is not None and ((text := clean_text(text)) != before.text or before.conflicted):
            wording = {"text": text, "anchors": self._verifier.reanchor(before, text)}
        with self._writer.batch("edit") as batch:
            self._writer.enforce_rate_limit()
            memory = find_as_seen(self._writer, before.id, seen)
            fields = edited_fields(self._writer, memory, **others)
            if memory.source and text not in (None, memory.text):
                return self._writer.find(_supersede_statement(batch, memory, fields | wording))
            if not memory.source:
                fields |= wording
            batch.record(self._writer.permitted_change(memory, "edit", fields))
            return self._writer.find(memory.id)

    def link(self, id: str, relation: Relation, target_id: str) -> list[Memory]:
        with self._writer.batch("link") as batch:
            self._writer.enforce_rate_limit()
            memory, target = self._writer.find(id), self._writer.find(target_id)
            if memory.id == target.id:
                raise InvalidInput("A memory cannot be linked to itself. Name two different ids.")
            fields: dict[str, Any] = {"links": [*memory.links, Link(relation, target.id)]}
            changes = []
            if relation == "supersedes":
                if memory.state != "active":
                    raise Refused(
                        f"{memory.id} is {memory.state}, so it can replace nothing. "
                        "Restore it first."
                    )
                changes = self._writer.permitted_change(
                    target, "supersede", supersession(target).fields
                )
                if target.pinned and self._writer.actor.is_user:
                    fields |= PINNED
            batch.record(changes + self._writer.permitted_change(memory, "link", fields))
            return self._writer.find_all([memory.id, target.id])

    def pin(self, ids: Sequence[str]) -> list[Memory]:
        self._writer.require_user("pin a memory")

        def fields(memory: Memory) -> Fields:
            # A pin is served first, which an expired or sleeping memory would not be.
            wakes = memory.state in ("expired", "hibernated")
            return PINNED | ({"state": "active"} if wakes else {})

        return self._change_each("pin", ids, fields)

    def unpin(self, ids: Sequence[str]) -> list[Memory]:
        self._writer.require_user("unpin a memory")

        def fields(memory: Memory) -> Fields:
            expiry = self._writer.default_expiry(memory.tier)
            return {"pinned": False, "expires_at": expiry} if memory.pinned else {}

        return self._change_each("unpin", ids, fields)

    def confirm(self, ids: Sequence[str]) -> list[Memory]:
        """Vouch for memories as served: that re-anchors them and settles their conflicts."""
        anchors = self._verifier.vouch(self._writer.find_all(ids), self._writer.actor.name)

        def fields(memory: Memory) -> Fields:
            vouched = {"confirmed_at": self._writer.now(), "anchors": anchors[memory.id]}
            if memory.conflicted and self._writer.actor.is_user:
                conflicts = chain_of(self._writer.db, memory).conflicts()
                return {
                    name: rivals[-1].fields[name] for name, rivals in conflicts.items()
                } | vouched
            return vouched

        return self._change_each("confirm", list(anchors), fields)

    def expire(
        self, ids: Sequence[str], at: int | None = None, reason: str | None = None
    ) -> list[Memory]:
        return self._change_each("expire", ids, lambda memory: expiry_fields(memory, at, reason))

    def restore(self, ids: Sequence[str]) -> list[Memory]:
        """Make memories active again, and call off an expiry that was set for later."""

        def fields(memory: Memory) -> Fields:
            if memory.state == "held":
                raise Refused(f"{memory.id} waits for approval. The user can `aimem approve` it.")
            return self._writer.revival(memory)

        return self._change_each("restore", ids, fields)

    def approve(self, ids: Sequence[str]) -> list[Memory]:
        return self._settle("approve", ids, self._approval)

    def reject(self, ids: Sequence[str]) -> list[Memory]:
        return self._settle("reject", ids, self._rejection)

    def _change_each(
        self, op: str, ids: Sequence[str], fields_for: Callable[[Memory], Fields]
    ) -> list[Memory]:
        """One batch, so one undo, for all of the memories; if one is refused, none changes."""
        with self._writer.batch(op) as batch:
            self._writer.enforce_rate_limit()
            memories = self._writer.find_all(ids)
            batch.record(
                change
                for memory in memories
                for change in self._writer.permitted_change(memory, op, fields_for(memory))
            )
            return self._writer.find_all([memory.id for memory in memories])

    def _settle(
        self,
        op: str,
        ids: Sequence[str],
        changes_for: Callable[[Memory], list[Change]],
    ) -> list[Memory]:
        self._writer.require_user(f"{op} a change")
        with self._writer.batch(op) as batch:
            waiting = {
                m.id: m for named in self._writer.find_all(ids) for m in self._waiting(named)
            }
            for memory in waiting.values():
                batch.record(changes_for(memory))
            return self._writer.find_all(list(waiting))

    def _waiting(self, named: Memory) -> list[Memory]:
        """What naming a memory settles: itself if it waits, else the held ones that replace it."""
        if named.state == "held" or named.pending:
            return [named]
        held = self._writer.memories(queries.HELD)
        if successors := [m for m in held if Link("supersedes", named.id) in m.links]:
            return successors
        raise Refused(
            f"Nothing about {named.id} waits for approval. `aimem query is:held` lists what does."
        )

    def _approval(self, memory: Memory) -> list[Change]:
        fields: dict[str, Any] = (
            {**memory.pending.changes, "pending": None} if memory.pending else {}
        )
        if memory.state != "held":
            return [Change.to(memory, "approve", fields)]
        replaced = self._writer.memories_with(
            "id", [to for how, to in memory.links if how == "supersedes"]
        )
        fields = _adoption(self._writer.db, memory) | fields | {"state": "active"}
        if any(old.pinned for old in replaced):
            fields |= PINNED
        elif memory.expires_at is not None and memory.expires_at <= self._writer.now():
            fields |= self._writer.revival(memory)
        return [*map(supersession, replaced), Change.to(memory, "approve", fields)]

    def _rejection(self, memory: Memory) -> list[Change]:
        fields = (
            _adoption(self._writer.db, memory) | {"state": "expired"}
            if memory.state == "held"
            else {}
        )
        return [Change.to(memory, "reject", fields | ({"pending": None} if memory.pending else {}))]


def add_to(batch: Batch, draft: Draft) -> str:
    """Record the draft in a batch whose transaction is open, and give the memory's id."""
    writer = batch.writer
    old = writer.find(draft.supersedes) if draft.supersedes else None
    same = _with_same_text(batch.writer, draft) if draft.kind == "note" else None
    repeats_line = old and old.source and text_key(old.text) == text_key(draft.text)
    if old and (repeats_line or (same and old.id == same.id)):
        raise InvalidInput(f"{old.id} already says that. A memory cannot supersede itself.")
    held = writer.writes_are_held() or bool(old and writer.needs_approval(old))
    if old:
        draft = draft._replace(links=[*draft.links, Link("supersedes", old.id)])
        if not held:
            draft = draft._replace(pinned=draft.pinned or old.pinned)
            batch.record([supersession(old)])
    if same:
        changes = writer.permitted_change(same, "add", _repeated(batch.writer, same, draft))
        if old and held:  # The memory is there already; only its claim to replace the old waits.
            changes += writer.permitted_change(old, "supersede", supersession(old).fields)
        batch.record(changes)
        return same.id
    change = creation(batch.writer, draft, held=held)
    batch.record([change])
    return change.id


def creation(writer: Writer, draft: Draft, *, held: bool = False) -> Change:
    tier = draft.tier or "fact"
    in_task = tier != "fact" and not draft.is_global
    fields: dict[str, Any] = {
        "text": draft.text,
        "tier": tier,
        "state": "held" if held else None,
        "pinned": draft.pinned,
        "rationale": draft.rationale,
        "topics": draft.topics,
        "context": draft.context,
        "task": draft.task or (writer.current_task() if in_task else None),
        "kind": None if draft.kind == "note" else draft.kind,
        "details": draft.details,
        "links": draft.links,
        "expires_at": None if draft.pinned else draft.expires_at or writer.default_expiry(tier),
    }
    said = {name: value for name, value in fields.items() if value} | {"text": draft.text}
    if draft.anchors is not None:
        said["anchors"] = draft.anchors
    return Change(GLOBAL if draft.is_global else writer.workspace, new_id(), "add", said)


def supersession(old: Memory) -> Change:
    """The old memory's side of being replaced. Its pin passes to the new one."""
    fields: dict[str, Any] = {"state": "superseded", "pinned": False}
    details = {name: value for name, value in old.details.items() if name != COPY_OF}
    if old.source:  # Reworded in its file, it says something that nothing has replaced.
        details["superseded"] = text_key(old.text)
    if old.source or details != old.details:
        fields["details"] = details
    return Change.to(old, "supersede", fields)


def _with_same_text(scope: Scope, draft: Draft) -> Memory | None:
    twins = [
        memory
        for memory in scope.memories_with("text_key", [text_key(clean_text(draft.text))])
        if memory.is_global == draft.is_global
        and memory.kind == "note"
        and not memory.source  # What is stored must not go when a file loses a line.
        and memory.context == tuple(draft.context)
        and not (memory.state == "held" and chain_of(scope.db, memory).is_from_stranger)
    ]
    return min(twins, key=lambda m: (m.state != "active", m.created_at, m.id), default=None)


def _repeated(writer: Writer, same: Memory, draft: Draft) -> dict[str, Any]:
    """What saying a known text again changes."""
    tier, pinned = draft.tier or same.tier, draft.pinned or same.pinned
    fields: dict[str, Any] = {
        "state": "active",
        "tier": tier,
        "pinned": pinned,
        "rationale": draft.rationale or same.rationale,
        "topics": [*same.topics, *draft.topics],
        "task": draft.task or same.task,
        "links": [*same.links, *draft.links],
    }
    if pinned:
        fields["expires_at"] = None
    elif draft.expires_at or same.state != "active" or "ephemera" in (tier, same.tier):
        fields["expires_at"] = draft.expires_at or writer.default_expiry(tier)
    # Only anchors that were asked for: inferring the rest afresh would silence a finding.
    if given := [anchor for anchor in draft.anchors or () if anchor.given]:
        kept = draft.anchors if same.anchors is None else same.anchors
        named = {anchor[:2] for anchor in given}
        fields["anchors"] = [anchor for anchor in kept or () if anchor[:2] not in named] + given
    return fields


def find_as_seen(scope: Scope, id: str, seen: Memory | None) -> Memory:
    """The memory, provided that it is still as a form showed it."""
    if seen is None:
        return scope.find(id)
    if not (found := scope.memories_with("id", [seen.id])):
        raise ChangedMeanwhile(f"{seen.id} has gone since it was opened, so nothing was saved.")
    shown = ("text", "context", "rationale", "tier", "topics", "task", "state")
    if fields := tuple(name for name in shown if getattr(seen, name) != getattr(found[0], name)):
        raise ChangedMeanwhile(
            f"The {' and '.join(fields)} of {seen.id} changed since it was opened, "
            "so nothing was saved. Look at it again.",
            fields,
        )
    return found[0]


def edited_fields(
    writer: Writer,
    memory: Memory,
    *,
    rationale: str | None = None,
    tier: Tier | None = None,
    topics: Sequence[str] | None = None,
    task: str | None = None,
) -> dict[str, Any]:
    """An edit of anything but the text. None leaves a field alone; an empty value clears it."""
    given = {"rationale": rationale, "topics": topics, "task": task}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return fields | (writer.change_of_tier(memory, tier) if tier else {})


def _supersede_statement(batch: Batch, statement: Memory, fields: Fields) -> str:
    names = ("tier", "rationale", "topics", "task", "context")
    kept = {name: getattr(statement, name) for name in names}
    draft = Draft(**{**kept, **fields}, is_global=statement.is_global, supersedes=statement.id)
    return add_to(batch, draft)


def expiry_fields(memory: Memory, at: int | None = None, reason: str | None = None) -> Fields:
    noted = {"details": {**memory.details, "expired_because": reason}} if reason else {}
    if at is None:
        return {"state": "expired", **noted}
    if memory.pinned:
        raise Refused(f"{memory.id} is pinned, and a pin never lapses. Unpin it, or expire it now.")
    if memory.state not in ("active", "hibernated"):
        raise Refused(f"{memory.id} is already {memory.state}. Restore it first.")
    return {"expires_at": at, **noted}


def _adoption(db: Database, memory: Memory) -> dict[str, Any]:
    """What only an untrusted device has said of a memory, to be said again by this one."""
    chain = chain_of(db, memory)
    if memory.source or not chain.is_from_stranger:
        return {}
    return fold_fields(chain.all_steps) | {"pinned": False}
