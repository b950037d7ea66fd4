"""Automatic upkeep, in slices. Each step is whole in itself, and finds its own work again."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from aimem.store.base.errors import StoreBusy
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.upkeep import bounds, episodes, hibernation, lessons, rivalry, summaries, trail

_EVICTED_AT_ONCE = 500


class Report(NamedTuple):
    """What one run did, in memories."""

    woken: int = 0
    learned: int = 0  # Lessons made or brought up to date.
    summarised: int = 0  # Sessions that died without ending.
    hibernated: int = 0
    compacted: int = 0
    faded: int = 0
    evicted: int = 0
    deleted: int = 0
    finished: bool = True  # False if time ran out or the store was busy; the next run goes on.


def run_upkeep(ctx: Context, deadline: float | None = None) -> Report:
    """Work until done, or until the step during which a `time.monotonic()` deadline passes.

    Where the store cannot be written, as in an agent's sandbox, it does nothing.
    """
    if ctx.db.is_copy or not ctx.db.is_writable():
        return Report(finished=False)
    done: Counter[str] = Counter()
    try:
        for counts in _steps(ctx):
            done += Counter(counts)
            if deadline is not None and time.monotonic() >= deadline:
                return Report(**done, finished=False)
    except StoreBusy:
        return Report(**done, finished=False)
    return Report(**done, finished=True)


def close_session(ctx: Context) -> None:
    """The actor's session has ended: summarise it, and count its failures."""
    _apply(ctx, summaries.own_closing)
    for signature in lessons.unlearned_signatures(ctx):
        lessons.learn(ctx, signature)


def _steps(ctx: Context) -> Iterator[dict[str, int]]:
    # One step, however short the slice: a brief needs its task awake, the store must shrink, and
    # an idle task's lapsed ephemera must be asleep before anything is deleted.
    yield {
        "woken": hibernation.wake_current(ctx),
        "summarised": _apply(ctx, summaries.dead_closings)["summarise"],
        "hibernated": _apply(ctx, hibernation.hibernations)["hibernate"],
        "deleted": bounds.sweep(ctx) or 0,
    }
    while evicted := _apply(ctx, lambda ctx: bounds.evictions(ctx)[-_EVICTED_AT_ONCE:])["evict"]:
        yield {"evicted": evicted}
    _apply(ctx, rivalry.settlements)
    for signature in lessons.unlearned_signatures(ctx):
        yield {"learned": lessons.learn(ctx, signature)}
    yield {"compacted": _apply(ctx, summaries.compactions)["compact"]}
    yield {"faded": _apply(ctx, lessons.fading)["fade"]}
    while (deleted := bounds.sweep(ctx)) is not None:
        yield {"deleted": deleted}
    trail.forget_abandoned(ctx, episodes.awaiting_success(ctx))


def _apply(ctx: Context, plan: Callable[[Context], list[Change]]) -> Counter[str]:
    """Record a plan's changes, and count them by operation. No work takes no lock."""
    if not plan(ctx):
        return Counter()
    with open_batch(ctx, "upkeep", "upkeep") as batch:
        changes = plan(ctx)  # Again: somebody may have pinned one meanwhile.
        batch.record(changes)
    return Counter(change.op for change in changes)
