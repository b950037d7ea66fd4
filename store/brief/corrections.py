"""What is wrong in the files that an agent loads by itself."""

from collections.abc import Sequence

from aimem.store.base.model import Link, Memory
from aimem.store.brief.entries import findings, inline
from aimem.store.context import Context
from aimem.store.verify.verdicts import checked

_OPENING_WIDTH = 48  # An agent sees no line numbers, so it needs the first words too.


def corrections(
    ctx: Context, loaded: Sequence[Memory], deadline: float | None
) -> list[tuple[Memory, str]]:
    """Each statement that is stale, expired or superseded, with its entry; pins first."""
    active = checked(ctx, [m for m in loaded if m.state == "active"], deadline=deadline)
    found = [(m, f"{_place(m)} {'; '.join(findings(m))}") for m in active if m.check.stale]
    for memory in loaded:
        if memory.state in ("expired", "superseded"):
            successor = successor_of(ctx, memory)
            if successor and _words(successor) == _words(memory):
                continue  # Merged with its duplicate, and as true as before.
            opening = inline(memory.text, _OPENING_WIDTH)
            verdict = f"is superseded by {successor.id}" if successor else "no longer applies"
            found.append((memory, f"{_place(memory)} “{opening}” {verdict}"))
    return sorted(found, key=lambda pair: not pair[0].pinned)


def successor_of(ctx: Context, memory: Memory) -> Memory | None:
    """The active memory that has taken a superseded one's place, perhaps by way of others."""
    seen = set()
    while memory.state == "superseded" and memory.id not in seen:
        seen.add(memory.id)
        linked = ctx.memories("m.links IS NOT NULL AND instr(m.links, ?)", (memory.id,))
        heirs = [m for m in linked if Link("supersedes", memory.id) in m.links]
        if not heirs:
            return None
        memory = max(heirs, key=lambda m: (m.state == "active", m.state == "superseded"))
    return memory if seen and memory.state == "active" else None


def _words(memory: Memory) -> list[str]:
    return memory.text.casefold().rstrip(".").split()


def _place(memory: Memory) -> str:
    return f"- [{memory.id}] {inline(str(memory.source), None)}:"
