"""Undo, rollback, and going back to an earlier version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import UPKEEP, Memory
from aimem.store.context import Context
from aimem.store.db.tables import core
from aimem.store.history.inverse import Clash, Inverse, invert
from aimem.store.history.timeline import Selection
from aimem.store.ledger.batch import Batch, open_batch
from aimem.store.ledger.chain import chain_of, fold_fields
from aimem.store.ledger.events import Event, select_events
from aimem.store.ledger.fields import Fields
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.lookup import find_memory
from aimem.store.sources import mirror
from aimem.store.sources.journal import revert_files
from aimem.store.verify.verdicts import checked

# What makes a version of a memory, as against its pin, its state or its place among others.
_CONTENT = ("text", "rationale", "topics", "task", "anchors")


class Reversal(NamedTuple):
    """What an undo or a rollback did, or would do."""

    label: str
    changed: tuple[Memory, ...] = ()  # As they stand: afterwards, or before in a preview.
    removed: tuple[Memory, ...] = ()  # Their creation is taken back.
    files: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    skipped_files: tuple[str, ...] = ()

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each thing that is left as it is."""
        return (*map(str, self.clashes), *self.skipped_files)


def undo(ctx: Context) -> Reversal | None:
    batch = Batch(ctx, "undo", "final")
    latest = (
        core.Batch.select(core.Batch.id, core.Batch.label, core.Batch.beyond_events)
        .filter(workspace=ctx.workspace, author=ctx.actor.name, undone=False)
        .order_by(core.Batch.seq.desc())
        .limit(1)
    )
    while True:
        with ctx.db.writing():
            if not (found := ctx.db.rows(latest)):
                return None
            id, label, beyond_events = found[0]
            events = select_events(ctx.db, "batch = ?", [id])
            inverse = invert(ctx, events, "undo")
            reversal = _apply(batch, label, inverse)
            files = revert_files(ctx, id)
            ctx.db.run(core.Batch.update(undone=True).where(core.Batch.id == id))
        if files.paths:
            mirror.refresh(ctx)
            changed = _in_order(ctx, [memory.id for memory in reversal.changed])
            reversal = reversal._replace(changed=tuple(changed))
        reversal = reversal._replace(files=files.paths, skipped_files=files.skipped)
        # A batch whose memories were all purged or spent leaves nothing to undo: go further back.
        if inverse.changes or inverse.clashes or beyond_events:
            return _verified(ctx, reversal)


def plan_rollback(ctx: Context, selection: Selection) -> Reversal:
    return _describe(ctx, "rollback", invert(ctx, _rolled_back(ctx, selection), "rollback"))


def rollback(ctx: Context, selection: Selection) -> Reversal:
    permissions.require_user(ctx, "roll back")
    with open_batch(ctx, "rollback") as batch:
        reversal = _apply(batch, "rollback", invert(ctx, _rolled_back(ctx, selection), "rollback"))
    return _verified(ctx, reversal)


def _rolled_back(ctx: Context, selection: Selection) -> list[Event]:
    return [e for e in selection.events(ctx) if e.author != UPKEEP or selection.by == UPKEEP]


def _describe(ctx: Context, label: str, inverse: Inverse) -> Reversal:
    retracted = {change.id for change in inverse.changes if change.fields.get("retracted")}
    memories = _in_order(ctx, [change.id for change in inverse.changes])
    return Reversal(
        label,
        changed=tuple(memory for memory in memories if memory.id not in retracted),
        removed=tuple(memory for memory in memories if memory.id in retracted),
        clashes=tuple(inverse.clashes),
    )


def _apply(batch: Batch, label: str, inverse: Inverse) -> Reversal:
    before = _describe(batch.ctx, label, inverse)
    batch.record(inverse.changes)
    kept = [change.id for change in inverse.changes if not change.fields.get("retracted")]
    return before._replace(changed=tuple(_in_order(batch.ctx, kept)))


def _in_order(ctx: Context, ids: Sequence[str]) -> list[Memory]:
    return sorted(ctx.memories_with("id", ids), key=lambda memory: (memory.created_at, memory.id))


def _verified(ctx: Context, reversal: Reversal) -> Reversal:
    return reversal._replace(changed=tuple(checked(ctx, reversal.changed)))


def revert(ctx: Context, id: str, event_prefix: str) -> Memory:
    with open_batch(ctx, "revert") as batch:
        permissions.enforce_rate_limit(ctx)
        memory = find_memory(ctx, id)
        batch.record(
            permissions.permitted_change(ctx, memory, "revert", _version(ctx, memory, event_prefix))
        )
        reverted = find_memory(ctx, memory.id)
    return checked(ctx, [reverted])[0]


def _version(ctx: Context, memory: Memory, event_prefix: str) -> Fields:
    steps = chain_of(ctx.db, memory).steps
    named = [n for n, step in enumerate(steps) if step.event.id.startswith(event_prefix.lower())]
    if len(named) != 1:
        raise InvalidInput(
            f"{event_prefix[:64]!r} names {len(named) or 'none'} of the events of {memory.id}. "
            f"`aimem log {memory.id}` lists them."
        )
    then, now = fold_fields(steps[: named[0] + 1]), fold_fields(steps)
    fields = {name: then.get(name) for name in _CONTENT if then.get(name) != now.get(name)}
    if then.get("tier") != now.get("tier"):
        fields |= lifetime.change_of_tier(ctx, memory, then.get("tier", "fact"))
    return fields
