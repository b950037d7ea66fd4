"""The rival versions that concurrent edits leave, and settling on one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.chain import Step, chain_of
from aimem.store.memories.lookup import find_memory
from aimem.store.memories.permissions import require_user
from aimem.store.verify.verdicts import checked


class Rival(NamedTuple):
    event: str
    author: str
    device: str
    time: int
    fields: Mapping[str, Any]  # Its value for each field in dispute.
    served: bool


def conflicted(ctx: Context) -> list[Memory]:
    return checked(ctx, ctx.memories("m.conflicted", tail="ORDER BY m.updated_at"))


def rivals(ctx: Context, id: str) -> list[Rival]:
    conflicts = chain_of(ctx.db, find_memory(ctx, id)).conflicts()
    steps = {step.event.id: step for disputing in conflicts.values() for step in disputing}
    found = []
    for event, _ in steps.values():
        fields = _disputed(conflicts, steps[event.id])
        served = all(conflicts[name][-1].event.id == event.id for name in fields)
        found.append(Rival(event.id, event.author, event.device, event.time, fields, served))
    return sorted(found, key=lambda rival: (not rival.served, rival.time))


def settle(ctx: Context, id: str, event: str) -> Memory:
    require_user(ctx, "settle a conflict")
    with open_batch(ctx, "settle") as batch:
        memory = find_memory(ctx, id)
        conflicts = chain_of(ctx.db, memory).conflicts()
        steps = [step for disputing in conflicts.values() for step in disputing]
        named = {step.event.id: step for step in steps if step.event.id.startswith(event)}
        if len(named) != 1:
            raise InvalidInput(
                f"{event[:64]!r} does not name one rival version of {memory.id}. "
                f"`aimem settle {memory.id}` lists them."
            )
        (chosen,) = named.values()
        fields = _disputed(conflicts, chosen)
        if "text" in fields:  # Anchors are never in dispute, but belong with their wording.
            fields["anchors"] = chosen.fields.get("anchors")
        batch.record([Change.to(memory, "settle", fields)])
    return checked(ctx, ctx.memories_with("id", [memory.id]) or [memory])[0]


def _disputed(conflicts: Mapping[str, list[Step]], step: Step) -> dict[str, Any]:
    return {name: step.fields[name] for name, steps in conflicts.items() if step in steps}
