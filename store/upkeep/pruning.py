"""The user's answers to the prune queue. Each call is one batch, and so one undo."""

from collections.abc import Sequence
from typing import Any

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import Link, Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Batch, open_batch
from aimem.store.ledger.fields import clean_text
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.adding import Draft, add_to, supersession
from aimem.store.memories.lookup import find_memories, find_memory
from aimem.store.upkeep.proposals import Proposal
from aimem.store.verify.anchoring import reanchor


def keeping(ctx: Context, proposal: Proposal, id: str) -> Proposal:
    """The proposal, with this one of its two memories as the one to keep."""
    kept = find_memory(ctx, id).id
    if len(proposal.memories) < 2 or kept not in (memory.id for memory in proposal.memories):
        raise InvalidInput(f"{kept} is not one of two memories in proposal {proposal.key}.")
    return proposal._replace(memories=tuple(sorted(proposal.memories, key=lambda m: m.id != kept)))


def accept(ctx: Context, proposals: Sequence[Proposal]) -> list[Memory]:
    """Carry out the proposals that still stand, and give the memories taken out of service."""
    dropped = []
    with open_batch(ctx, "prune") as batch:
        permissions.enforce_rate_limit(ctx)
        for proposal in proposals:
            # One that an earlier acceptance overtook is passed over, so both sides never go.
            if not (memories := _as_shown(ctx, proposal)):
                continue
            if len(memories) == 1:
                _change(batch, memories[0], "expire", {"state": "expired"})
            else:
                _replace(batch, *memories, absorb=proposal.kind == "duplicate")
            dropped.append(memories[-1].id)
        return find_memories(ctx, dropped)


def merge(ctx: Context, proposal: Proposal, text: str | None = None) -> list[Memory]:
    """Put one wording in place of both, and give it, then what it replaced."""
    if len(proposal.memories) < 2:
        raise InvalidInput("Only a duplicate or a conflict has two memories to merge.")
    if text is None and proposal.kind == "conflict":
        raise InvalidInput("These two disagree. Give the wording that is to replace both.")
    first = proposal.memories[0]
    text = first.text if text is None else clean_text(text)
    anchors = () if first.is_global else reanchor(ctx, first, text)
    with open_batch(ctx, "merge") as batch:
        permissions.enforce_rate_limit(ctx)
        if not (memories := _as_shown(ctx, proposal)):
            raise Refused("One of these memories has changed since. Open the queue again.")
        is_global = all(memory.is_global for memory in memories)
        tier = "decision" if any(m.tier == "decision" for m in memories) else first.tier
        kept = next((memory.id for memory in memories if memory.text == text), None) or add_to(
            batch, Draft(text, tier=tier, task=first.task, anchors=anchors, is_global=is_global)
        )
        replaced = [memory for memory in memories if memory.id != kept]
        for memory in replaced:
            _replace(batch, find_memory(ctx, kept), memory, absorb=True)
        return find_memories(ctx, [kept, *(memory.id for memory in replaced)])


def dismiss(ctx: Context, proposals: Sequence[Proposal]) -> None:
    permissions.require_user(ctx, "dismiss a proposal for good")
    if proposals:
        with open_batch(ctx, "keep") as batch:
            batch.enlist()
            rows = [(ctx.workspace, proposal.key, batch.id) for proposal in proposals]
            ctx.db.run_many("INSERT OR REPLACE INTO dismissal VALUES (?, ?, ?)", rows)


def _as_shown(ctx: Context, proposal: Proposal) -> list[Memory]:
    """The proposal's memories as they are now; none if one has changed since it was made."""
    now = {m.id: m for m in ctx.memories_with("id", [m.id for m in proposal.memories])}
    unchanged = all(
        (memory := now.get(shown.id))
        and (memory.state, memory.text, memory.pinned) == ("active", shown.text, shown.pinned)
        for shown in proposal.memories
    )
    return [now[shown.id] for shown in proposal.memories] if unchanged else []


def _replace(batch: Batch, kept: Memory, dropped: Memory, *, absorb: bool) -> None:
    fields: dict[str, Any] = {"links": [*kept.links, Link("supersedes", dropped.id)]}
    if dropped.pinned and batch.ctx.actor.is_user:
        fields |= lifetime.PINNED
    if absorb:
        fields |= _absorbed(kept, dropped)
    _change(batch, dropped, "supersede", dict(supersession(dropped).fields))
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
    batch.record(permissions.permitted_change(batch.ctx, memory, op, fields))
