"""Finding duplicates and conflicts among a store's memories, some of which are planted."""

import time
from dataclasses import replace

from aimem.store.upkeep.pairs import Lines, pairs
from tests.bench.frame import Result, at_most, target

_PLANTED = 200


def measure(bench):
    for size in bench.sizes:
        with bench.filled(size).open() as store:
            start = time.perf_counter()
            memories = store._core.scope.memories()
            planted = _reworded(memories)
            proposals = list(
                pairs(memories + planted, Lines(store._core.scope, store._core.mirror))
            )
            seconds = time.perf_counter() - start
        yield at_most("Finding duplicates and conflicts", size, seconds, target(size, 2, 30), " s")
        paired = {memory.id for p in proposals if p.kind == "duplicate" for memory in p.memories}
        found = sum(memory.id in paired for memory in planted)
        yield Result("Planted near-duplicates found", size, f"{found} of {len(planted)}")


def _reworded(memories):
    """Copies from all over the store, each with a few words more."""
    chosen = memories[:: max(len(memories) // _PLANTED, 1)][:_PLANTED]
    return [replace(m, id=f"{m.id}0", text=f"Remember, generally: {m.text}") for m in chosen]
