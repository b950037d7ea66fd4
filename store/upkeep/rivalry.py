"""Settles what two devices' upkeep did to one memory. No person need be asked about that."""

from typing import Any

from aimem.store.base.model import UPKEEP, Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Change
from aimem.store.ledger.chain import Step, chain_of


def settlements(ctx: Context) -> list[Change]:
    conflicted = ctx.memories("m.conflicted AND NOT m.pinned")
    return [change for memory in conflicted for change in _settlement(ctx, memory)]


def _settlement(ctx: Context, memory: Memory) -> list[Change]:
    conflicts = chain_of(ctx.db, memory).conflicts()
    if not conflicts or any(
        s.event.author != UPKEEP for steps in conflicts.values() for s in steps
    ):
        return []
    fields = {name: max(steps, key=_worth).fields[name] for name, steps in conflicts.items()}
    return [Change.to(memory, "settle", fields)]


def _worth(step: Step) -> tuple[Any, ...]:
    """The side that keeps more wins. Both devices reach the same answer, so it stays settled."""
    details = step.fields.get("details") or {}
    count = details.get("count")
    return (
        step.fields.get("state") != "expired",
        bool(details.get("fix")),
        count if isinstance(count, int) else 0,
        step.event.id,
    )
