"""The one search pipeline: filter, rank, verify."""

from aimem.store.base.model import Memory, Tier
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.verify.verdicts import checked, is_withheld


def find(
    ctx: Context,
    query: str = "",
    *,
    limit: int = 10,
    topic: str | None = None,
    tier: Tier | None = None,
    everything: bool = False,
    semantic: bool = False,
    explain: bool = False,
    deadline: float | None = None,
) -> list[Memory]:
    """The best matches, verified. A limit of 0 is none."""
    words = query.casefold().split()
    memories = ctx.memories() if everything else ctx.memories(IS_ACTIVE, (ctx.now(),))
    found = [
        memory
        for memory in checked(ctx, memories, deadline=deadline)
        if all(word in memory.text.casefold() for word in words)
        and tier in (None, memory.tier)
        and topic in (None, *memory.topics, memory.task or topic and "")
        and (everything or not is_withheld(memory))
    ]
    return found[: limit or None]
