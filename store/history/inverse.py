"""The inverse of some events. Undo and rollback differ only in which events they choose."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from aimem.store.base.model import UPKEEP
from aimem.store.context import Context
from aimem.store.history.timeline import FieldChange, chains_of, field_changes
from aimem.store.ledger.batch import Change
from aimem.store.ledger.chain import Chain, Step, fold_fields
from aimem.store.ledger.events import Event
from aimem.store.ledger.fields import Fields, is_same_value

UNDO, ROLLBACK = "undo", "rollback"


class Clash(NamedTuple):
    """Fields that are left as they are, because somebody has changed them since."""

    memory: str
    fields: tuple[str, ...]
    by: str

    def __str__(self) -> str:
        return f"{self.memory}: {self.by} has since changed its {', '.join(self.fields)}"


class Inverse(NamedTuple):
    changes: list[Change]
    clashes: list[Clash]
    effects: dict[str, tuple[FieldChange, ...]]  # By memory.


def invert(ctx: Context, events: Sequence[Event], op: str) -> Inverse:
    chosen = {event.id for event in events}
    inverse = Inverse([], [], {})
    for workspace, id, chain in chains_of(ctx, events):
        if chain.purged or not any(step.event.id in chosen for step in chain.steps):
            continue
        first = chain.steps[0]
        created = first.event.id in chosen and "text" in first.fields
        fields, kept = (_uncreate if created else _restore)(chain, chosen)
        if not ctx.actor.is_user and chain.fields().get("pinned") and fields.keys() - {"pending"}:
            fields, kept = {}, ["pinned"]
        if fields:
            statement = next(
                (s.content["statement"] for s in chain.steps if "statement" in s.content), None
            )
            inverse.changes.append(Change(workspace, id, op, fields, statement=statement))
            inverse.effects[id] = field_changes(chain.fields(), fields)
        if kept:
            inverse.clashes.append(_clash(id, chain.steps, kept))
    return inverse


def _uncreate(chain: Chain, chosen: Collection[str]) -> tuple[Fields, list[str]]:
    """Retract a memory, unless somebody else has made it their own since."""
    now = chain.fields()
    if now.get("retracted"):
        return {}, []
    own = fold_fields([s for s in chain.steps if s.event.id in chosen or s.event.author == UPKEEP])
    kept = [name for name in now | own if not is_same_value(name, now.get(name), own.get(name))]
    return ({}, kept) if kept else ({"retracted": True}, [])


def _restore(chain: Chain, chosen: Collection[str]) -> tuple[Fields, list[str]]:
    """Give each field that the chosen events wrote the value that it would have without them."""
    others: Fields = {}
    wrote: dict[str, tuple[Any, Any]] = {}
    authors = {UPKEEP} | {step.event.author for step in chain.steps if step.event.id in chosen}
    last_writes: dict[str, Event] = {}
    for step in chain.steps:
        last_writes |= dict.fromkeys(step.fields, step.event)
        if step.event.id in chosen:
            wrote |= {name: (others.get(name), value) for name, value in step.fields.items()}
        else:
            others |= step.fields
    now = chain.fields()
    fields, kept = {}, []
    for name, (before, written) in wrote.items():
        if now.get(name) == before:
            continue
        # Somebody else may have come to the same value since, by a choice of their own.
        is_ours = last_writes[name].author in authors or last_writes[name].op in (UNDO, ROLLBACK)
        if is_ours and is_same_value(name, now.get(name), written):
            fields[name] = before
        elif not is_same_value(name, now.get(name), before):
            kept.append(name)
    if "text" in kept:  # Anchors belong to the wording that they were read from.
        fields.pop("anchors", None)
    return fields, kept


def _clash(id: str, steps: Sequence[Step], names: Sequence[str]) -> Clash:
    last = next(step for step in reversed(steps) if step.fields.keys() & names)
    spoken = {"pinned": "pin", "expires_at": "expiry", "confirmed_at": "confirmation"}
    shown = [name for name in names if name != "anchors"] or names
    return Clash(id, tuple(spoken.get(name, name) for name in shown), last.event.author)
