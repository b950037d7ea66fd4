"""Undo, rollback, and going back to an earlier version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput, UnknownMemory
from aimem.store.base.model import UPKEEP, Memory
from aimem.store.context import Context
from aimem.store.db.tables import core
from aimem.store.history.inverse import ROLLBACK, UNDO, Clash, Inverse, invert
from aimem.store.history.lookup import find_recorded
from aimem.store.history.timeline import FieldChange, Selection
from aimem.store.ledger.batch import Batch, Change, open_batch
from aimem.store.ledger.chain import Chain, Step, fold_fields
from aimem.store.ledger.events import load_chains, select_events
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
    changed: tuple[Memory, ...] = ()  # As they stand afterwards.
    removed: tuple[Memory, ...] = ()  # Their creation is taken back.
    files: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    skipped_files: tuple[str, ...] = ()
    effects: Mapping[str, tuple[FieldChange, ...]] = {}  # What changes in each memory, by id.

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each thing that is left as it is."""
        return (*map(str, self.clashes), *self.skipped_files)


def undo(ctx: Context) -> Reversal | None:
    batch = Batch(ctx, UNDO, "final")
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
            inverse = invert(ctx, events, UNDO)
            reversal = _apply(batch, label, inverse)
            files = revert_files(ctx, id)
            ctx.db.run(core.Batch.update(undone=True).where(core.Batch.id == id))
        if files.paths:
            mirror.refresh(ctx)
            changed = ctx.memories_with("id", [memory.id for memory in reversal.changed])
            reversal = reversal._replace(changed=_oldest_first(changed))
        reversal = reversal._replace(files=files.paths, skipped_files=files.skipped)
        # A batch whose memories were all purged or spent leaves nothing to undo: go further back.
        if inverse.changes or inverse.clashes or beyond_events:
            return _verified(ctx, reversal)


def plan_rollback(ctx: Context, selection: Selection) -> Reversal:
    inverse = _inverse_of(ctx, selection)
    after = Batch(ctx, ROLLBACK, "capture").preview(inverse.changes)
    return _describe(ctx, ROLLBACK, inverse)._replace(changed=_oldest_first(after))


def rollback(ctx: Context, selection: Selection) -> Reversal:
    permissions.require_user(ctx, "roll back")
    with open_batch(ctx, ROLLBACK) as batch:
        reversal = _apply(batch, ROLLBACK, _inverse_of(ctx, selection))
    return _verified(ctx, reversal)


def _inverse_of(ctx: Context, selection: Selection) -> Inverse:
    events = [e for e in selection.events(ctx) if e.author != UPKEEP or selection.by == UPKEEP]
    return invert(ctx, events, ROLLBACK)


def _describe(ctx: Context, label: str, inverse: Inverse) -> Reversal:
    """All that can be said before the inverse is recorded."""
    retracted = [change.id for change in inverse.changes if change.fields.get("retracted")]
    removed = _oldest_first(ctx.memories_with("id", retracted))
    return Reversal(label, removed=removed, clashes=tuple(inverse.clashes), effects=inverse.effects)


def _apply(batch: Batch, label: str, inverse: Inverse) -> Reversal:
    before = _describe(batch.ctx, label, inverse)
    batch.record(inverse.changes)
    after = batch.ctx.memories_with("id", [change.id for change in inverse.changes])
    return before._replace(changed=_oldest_first(after))


def _oldest_first(memories: Iterable[Memory]) -> tuple[Memory, ...]:
    return tuple(sorted(memories, key=lambda memory: (memory.created_at, memory.id)))


def _verified(ctx: Context, reversal: Reversal) -> Reversal:
    return reversal._replace(changed=tuple(checked(ctx, reversal.changed)))


def revert(ctx: Context, id: str, event_prefix: str) -> Memory:
    with open_batch(ctx, "revert") as batch:
        permissions.enforce_rate_limit(ctx)
        workspace, id, is_purged = find_recorded(ctx, id)
        if is_purged:
            raise UnknownMemory(f"{id} was purged, so none of its versions is left.")
        steps = Chain(load_chains(ctx.db, workspace, [id])[id]).steps
        then, now = _version(id, steps, event_prefix), fold_fields(steps)
        if now.get("retracted"):
            permissions.require_user(ctx, "bring back a memory that was taken back")
            batch.record([Change(workspace, id, "revert", {"retracted": None})])
        memory = find_memory(ctx, id)
        fields = {name: then.get(name) for name in _CONTENT if then.get(name) != now.get(name)}
        if then.get("tier") != now.get("tier"):
            fields |= lifetime.change_of_tier(ctx, memory, then.get("tier", "fact"))
        batch.record(permissions.permitted_change(ctx, memory, "revert", fields))
        reverted = find_memory(ctx, id)
    return checked(ctx, [reverted])[0]


def _version(id: str, steps: Sequence[Step], event_prefix: str) -> Fields:
    named = [n for n, step in enumerate(steps) if step.event.id.startswith(event_prefix.lower())]
    if len(named) != 1:
        raise InvalidInput(
            f"{event_prefix[:64]!r} names {len(named) or 'none'} of the events of {id}. "
            f"`aimem log {id}` lists them."
        )
    return fold_fields(steps[: named[0] + 1])
