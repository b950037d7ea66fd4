"""The user's answer to what waits for approval."""

from collections.abc import Callable, Sequence
from typing import Any

from aimem.store.base.errors import Refused
from aimem.store.base.model import Link, Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.chain import chain_of, fold_fields
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.adding import supersession
from aimem.store.memories.lookup import find_memories


def approve(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    return _settle(ctx, "approve", ids, _approval)


def reject(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    return _settle(ctx, "reject", ids, _rejection)


def _settle(
    ctx: Context,
    op: str,
    ids: Sequence[str],
    changes_for: Callable[[Context, Memory], list[Change]],
) -> list[Memory]:
    permissions.require_user(ctx, f"{op} a change")
    with open_batch(ctx, op) as batch:
        waiting = {m.id: m for named in find_memories(ctx, ids) for m in _waiting(ctx, named)}
        for memory in waiting.values():
            batch.record(changes_for(ctx, memory))
        return find_memories(ctx, list(waiting))


def _waiting(ctx: Context, named: Memory) -> list[Memory]:
    """What naming a memory settles: itself if it waits, else the held memories that replace it."""
    if named.state == "held" or named.pending:
        return [named]
    held = ctx.memories("m.state != 'active' AND m.state = 'held'")
    if successors := [m for m in held if Link("supersedes", named.id) in m.links]:
        return successors
    raise Refused(
        f"Nothing about {named.id} waits for approval. `aimem query is:held` lists what does."
    )


def _approval(ctx: Context, memory: Memory) -> list[Change]:
    fields: dict[str, Any] = {**memory.pending.changes, "pending": None} if memory.pending else {}
    if memory.state != "held":
        return [Change.to(memory, "approve", fields)]
    replaced = ctx.memories_with("id", [to for how, to in memory.links if how == "supersedes"])
    fields = _adoption(ctx, memory) | fields | {"state": "active"}
    if any(old.pinned for old in replaced):
        fields |= lifetime.PINNED
    elif memory.expires_at is not None and memory.expires_at <= ctx.now():
        fields |= lifetime.revival(ctx, memory)
    return [*map(supersession, replaced), Change.to(memory, "approve", fields)]


def _rejection(ctx: Context, memory: Memory) -> list[Change]:
    fields = _adoption(ctx, memory) | {"state": "expired"} if memory.state == "held" else {}
    return [Change.to(memory, "reject", fields | ({"pending": None} if memory.pending else {}))]


def _adoption(ctx: Context, memory: Memory) -> dict[str, Any]:
    """What only an untrusted device has said of a memory, to be said again by this one."""
    chain = chain_of(ctx.db, memory)
    if memory.source or not chain.is_from_stranger:
        return {}
    return fold_fields(chain.all_steps) | {"pinned": False}
