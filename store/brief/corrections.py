"""What is wrong in the files that an agent loads by itself."""

from collections.abc import Sequence
from typing import NamedTuple

from aimem.store.base.model import Link, Memory
from aimem.store.brief.entries import findings, inline
from aimem.store.context import Context
from aimem.store.upkeep.copies import spoken_form
from aimem.store.verify.verdicts import checked

_OPENING_WIDTH = 48  # An agent sees no line numbers, so it needs the first words too.


class Outdated(NamedTuple):
    statement: Memory
    successor: Memory | None


def sort_out(ctx: Context, loaded: Sequence[Memory]) -> tuple[list[Memory], list[Outdated]]:
    """The statements that still stand, and those that were expired or superseded.

    One that was merged with its duplicate stands: it is as true as before. So does one that gave
    way to a line which this checkout's files do not hold.
    """
    standing, outdated = [m for m in loaded if m.state == "active"], []
    for memory in loaded:
        if memory.state in ("expired", "superseded"):
            successor = successor_of(ctx, memory)
            is_alone = memory.state == "superseded" and not (successor or _heirs(ctx, memory))
            if is_alone or (successor and _repeats(memory.text, successor.text)):
                standing.append(memory)
            else:
                outdated.append(Outdated(memory, successor))
    return standing, outdated


def corrections(
    ctx: Context, standing: Sequence[Memory], outdated: Sequence[Outdated], deadline: float | None
) -> list[tuple[Memory, str]]:
    """Each statement that is stale or outdated, with its entry; pins first."""
    verified = checked(ctx, standing, deadline=deadline)
    found = [(m, f"{_place(m)} {'; '.join(findings(m))}") for m in verified if m.check.stale]
    for memory, successor in outdated:
        opening = inline(memory.text, _OPENING_WIDTH)
        verdict = f"is superseded by {successor.id}" if successor else "no longer applies"
        found.append((memory, f"{_place(memory)} “{opening}” {verdict}"))
    return sorted(found, key=lambda pair: not pair[0].pinned)


def successor_of(ctx: Context, memory: Memory) -> Memory | None:
    """The active memory that has taken a superseded one's place, perhaps by way of others."""
    seen = set()
    while memory.state == "superseded" and memory.id not in seen:
        seen.add(memory.id)
        if not (heirs := _heirs(ctx, memory)):
            return None
        memory = max(heirs, key=lambda m: (m.state == "active", m.state == "superseded"))
    return memory if seen and memory.state == "active" else None


def _heirs(ctx: Context, memory: Memory) -> list[Memory]:
    linked = ctx.memories("m.links IS NOT NULL AND instr(m.links, ?)", (memory.id,))
    return [m for m in linked if Link("supersedes", memory.id) in m.links]


def _repeats(one: str, other: str) -> bool:
    if spoken_form(one) == spoken_form(other):
        return True
    from aimem.store.upkeep.duplicates import are_duplicates  # Compiles its patterns.

    return are_duplicates(one, other)


def _place(memory: Memory) -> str:
    return f"- [{memory.id}] {inline(str(memory.source), None)}:"
