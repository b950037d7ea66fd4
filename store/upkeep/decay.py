"""How much a memory weighs at its age: P0 · δ^floor((t − t0) / W)."""

from aimem.store.base.ids import text_key
from aimem.store.base.model import Memory
from aimem.store.context import Context

FADED = 0.1  # A lesson weaker than this expires.
_P0_WITHOUT_FIX = 0.5  # A lesson that knows no way out is worth less, and fades sooner.
_LEAST_IF_WRITTEN = 0.5  # Age lowers the rank of what somebody wrote, but only so far.


def renewed_at(memory: Memory) -> int:
    """t0. A recurrence rewords a lesson, so it counts as an update."""
    return max(memory.updated_at, memory.confirmed_at or 0)


def is_derived(memory: Memory) -> bool:
    """Whether upkeep wrote this, and nobody has made it theirs by rewording or pinning it."""
    return (
        memory.kind in ("lesson", "summary")
        and not memory.pinned
        and memory.tier == ("fact" if memory.kind == "lesson" else "ephemera")
        and memory.details.get("wording") == text_key(memory.text)
    )


def strength(ctx: Context, memory: Memory) -> float:
    """From 1 down to 0. Pins and decisions stay at 1, and only derived memories go below 0.5."""
    if memory.pinned or memory.tier == "decision":
        return 1.0
    windows = max(ctx.now() - renewed_at(memory), 0) // ctx.settings.decay_window
    left = ctx.settings.decay_factor**windows
    if not is_derived(memory):
        return _LEAST_IF_WRITTEN + (1 - _LEAST_IF_WRITTEN) * left
    lacks_fix = memory.kind == "lesson" and not memory.details.get("fix")
    return left * (_P0_WITHOUT_FIX if lacks_fix else 1.0)
