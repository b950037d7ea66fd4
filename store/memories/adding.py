"""Adding a memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import new_id, text_key
from aimem.store.base.model import GLOBAL, Anchor, Kind, Link, Memory, Tier
from aimem.store.context import Context
from aimem.store.ledger.batch import Batch, Change, open_batch
from aimem.store.ledger.chain import chain_of
from aimem.store.ledger.fields import clean_text
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.lookup import find_memory
from aimem.store.verify.anchoring import record_anchors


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


def add(ctx: Context, draft: Draft, anchors: Sequence[str] = ()) -> Memory:
    """Add a memory deliberately, anchored to the disk as it is now."""
    if draft.pinned:
        permissions.require_user(ctx, "pin a memory")
        if draft.expires_at is not None:
            raise InvalidInput("A pinned memory never expires. Give it a pin or a time, not both.")
    if draft.is_global and anchors:
        raise InvalidInput("A global memory has no one checkout to be anchored in. Drop --anchor.")
    text = clean_text(draft.text)
    recorded = () if draft.is_global else record_anchors(ctx, text, anchors)
    with open_batch(ctx, "add") as batch:
        permissions.enforce_rate_limit(ctx)
        return find_memory(ctx, add_to(batch, draft._replace(text=text, anchors=recorded)))


def add_to(batch: Batch, draft: Draft) -> str:
    """Record the draft in a batch whose transaction is open, and give the memory's id."""
    ctx = batch.ctx
    old = find_memory(ctx, draft.supersedes) if draft.supersedes else None
    same = _with_same_text(ctx, draft) if draft.kind == "note" else None
    if old and same and old.id == same.id:
        raise InvalidInput(f"{old.id} already says that. A memory cannot supersede itself.")
    held = permissions.writes_are_held(ctx) or bool(old and permissions.needs_approval(ctx, old))
    if old:
        draft = draft._replace(links=[*draft.links, Link("supersedes", old.id)])
        if not held:
            draft = draft._replace(pinned=draft.pinned or old.pinned)
            batch.record([supersession(old)])
    if same:
        changes = permissions.permitted_change(ctx, same, "add", _repeated(ctx, same, draft))
        if old and held:  # The memory is there already; only its claim to replace the old waits.
            changes += permissions.permitted_change(ctx, old, "supersede", supersession(old).fields)
        batch.record(changes)
        return same.id
    change = creation(ctx, draft, held=held)
    batch.record([change])
    return change.id


def creation(ctx: Context, draft: Draft, *, held: bool = False) -> Change:
    tier = draft.tier or "fact"
    in_task = tier != "fact" and not draft.is_global
    fields: dict[str, Any] = {
        "text": draft.text,
        "tier": tier,
        "state": "held" if held else None,
        "pinned": draft.pinned,
        "rationale": draft.rationale,
        "topics": draft.topics,
        "task": draft.task or (ctx.current_task() if in_task else None),
        "kind": None if draft.kind == "note" else draft.kind,
        "details": draft.details,
        "links": draft.links,
        "expires_at": None
        if draft.pinned
        else draft.expires_at or lifetime.default_expiry(ctx, tier),
    }
    said = {name: value for name, value in fields.items() if value} | {"text": draft.text}
    if draft.anchors is not None:
        said["anchors"] = draft.anchors
    return Change(GLOBAL if draft.is_global else ctx.workspace, new_id(), "add", said)


def supersession(old: Memory) -> Change:
    """The old memory's side of being replaced. Its pin passes to the new one."""
    fields: dict[str, Any] = {"state": "superseded", "pinned": False}
    if old.source:  # Reworded in its file, it says something that nothing has replaced.
        fields["details"] = {**old.details, "superseded": text_key(old.text)}
    return Change.to(old, "supersede", fields)


def _with_same_text(ctx: Context, draft: Draft) -> Memory | None:
    twins = [
        memory
        for memory in ctx.memories_with("text_key", [text_key(clean_text(draft.text))])
        if memory.is_global == draft.is_global
        and memory.kind == "note"
        and not (memory.state == "held" and chain_of(ctx.db, memory).is_from_stranger)
    ]
    return min(twins, key=lambda m: (m.state != "active", m.created_at, m.id), default=None)


def _repeated(ctx: Context, same: Memory, draft: Draft) -> dict[str, Any]:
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
        fields["expires_at"] = draft.expires_at or lifetime.default_expiry(ctx, tier)
    # Only anchors that were asked for: inferring the rest afresh would silence a finding.
    if given := [anchor for anchor in draft.anchors or () if anchor.given]:
        kept = draft.anchors if same.anchors is None else same.anchors
        named = {anchor[:2] for anchor in given}
        fields["anchors"] = [anchor for anchor in kept or () if anchor[:2] not in named] + given
    return fields
