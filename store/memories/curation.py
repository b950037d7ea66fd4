"""Changing memories that exist: edit, link, pin, confirm, expire and restore."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import Link, Memory, Relation, Tier
from aimem.store.context import Context
from aimem.store.ledger.batch import Batch, open_batch
from aimem.store.ledger.chain import chain_of
from aimem.store.ledger.fields import clean_text
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.adding import Draft, add_to, supersession
from aimem.store.memories.lookup import find_memories, find_memory
from aimem.store.verify.anchoring import reanchor

Fields = Mapping[str, Any]


def _change_each(
    ctx: Context, op: str, ids: Sequence[str], fields_for: Callable[[Memory], Fields]
) -> list[Memory]:
    """One batch, so one undo, for all of the memories; if one is refused, none changes."""
    with open_batch(ctx, op) as batch:
        permissions.enforce_rate_limit(ctx)
        memories = find_memories(ctx, ids)
        batch.record(
            change
            for memory in memories
            for change in permissions.permitted_change(ctx, memory, op, fields_for(memory))
        )
        return find_memories(ctx, [memory.id for memory in memories])


def edited_fields(
    ctx: Context,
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
    return fields | (lifetime.change_of_tier(ctx, memory, tier) if tier else {})


def edit(ctx: Context, id: str, text: str | None = None, **others: Any) -> Memory:
    """Rewording a mirrored statement leaves its file alone: a new memory supersedes it."""
    before = find_memory(ctx, id)
    wording: dict[str, Any] = {}
    if text is not None and ((text := clean_text(text)) != before.text or before.conflicted):
        wording = {"text": text, "anchors": reanchor(ctx, before, text)}
    with open_batch(ctx, "edit") as batch:
        permissions.enforce_rate_limit(ctx)
        memory = find_memory(ctx, before.id)
        fields = edited_fields(ctx, memory, **others)
        if memory.source and text not in (None, memory.text):
            return find_memory(ctx, _supersede_statement(batch, memory, fields | wording))
        if not memory.source:
            fields |= wording
        batch.record(permissions.permitted_change(ctx, memory, "edit", fields))
        return find_memory(ctx, memory.id)


def _supersede_statement(batch: Batch, statement: Memory, fields: Fields) -> str:
    kept = {name: getattr(statement, name) for name in ("tier", "rationale", "topics", "task")}
    draft = Draft(**{**kept, **fields}, is_global=statement.is_global, supersedes=statement.id)
    return add_to(batch, draft)


def link(ctx: Context, id: str, relation: Relation, target_id: str) -> list[Memory]:
    with open_batch(ctx, "link") as batch:
        permissions.enforce_rate_limit(ctx)
        memory, target = find_memory(ctx, id), find_memory(ctx, target_id)
        if memory.id == target.id:
            raise InvalidInput("A memory cannot be linked to itself. Name two different ids.")
        fields: dict[str, Any] = {"links": [*memory.links, Link(relation, target.id)]}
        changes = []
        if relation == "supersedes":
            if memory.state != "active":
                raise Refused(
                    f"{memory.id} is {memory.state}, so it can replace nothing. Restore it first."
                )
            changes = permissions.permitted_change(
                ctx, target, "supersede", supersession(target).fields
            )
            if target.pinned and ctx.actor.is_user:
                fields |= lifetime.PINNED
        batch.record(changes + permissions.permitted_change(ctx, memory, "link", fields))
        return find_memories(ctx, [memory.id, target.id])


def pin(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    permissions.require_user(ctx, "pin a memory")

    def fields(memory: Memory) -> Fields:
        # A pin is served first, which an expired or sleeping memory would not be.
        wakes = memory.state in ("expired", "hibernated")
        return lifetime.PINNED | ({"state": "active"} if wakes else {})

    return _change_each(ctx, "pin", ids, fields)


def unpin(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    permissions.require_user(ctx, "unpin a memory")

    def fields(memory: Memory) -> Fields:
        expiry = lifetime.default_expiry(ctx, memory.tier)
        return {"pinned": False, "expires_at": expiry} if memory.pinned else {}

    return _change_each(ctx, "unpin", ids, fields)


def confirm(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    """Vouch for memories as they are served: that re-anchors them and settles their conflicts."""
    anchors = {m.id: reanchor(ctx, m, m.text, confirmed=True) for m in find_memories(ctx, ids)}

    def fields(memory: Memory) -> Fields:
        vouched = {"confirmed_at": ctx.now(), "anchors": anchors[memory.id]}
        if memory.conflicted and ctx.actor.is_user:
            conflicts = chain_of(ctx.db, memory).conflicts()
            return {name: rivals[-1].fields[name] for name, rivals in conflicts.items()} | vouched
        return vouched

    return _change_each(ctx, "confirm", list(anchors), fields)


def expiry_fields(memory: Memory, at: int | None = None, reason: str | None = None) -> Fields:
    noted = {"details": {**memory.details, "expired_because": reason}} if reason else {}
    if at is None:
        return {"state": "expired", **noted}
    if memory.pinned:
        raise Refused(f"{memory.id} is pinned, and a pin never lapses. Unpin it, or expire it now.")
    if memory.state not in ("active", "hibernated"):
        raise Refused(f"{memory.id} is already {memory.state}. Restore it first.")
    return {"expires_at": at, **noted}


def expire(
    ctx: Context, ids: Sequence[str], at: int | None = None, reason: str | None = None
) -> list[Memory]:
    return _change_each(ctx, "expire", ids, lambda memory: expiry_fields(memory, at, reason))


def restore(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    """Make memories active again, and call off an expiry that was set for later."""

    def fields(memory: Memory) -> Fields:
        if memory.state == "held":
            raise Refused(f"{memory.id} waits for approval. The user can `aimem approve` it.")
        return lifetime.revival(ctx, memory)

    return _change_each(ctx, "restore", ids, fields)
