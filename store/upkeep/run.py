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
    """Work until done. Past a `time.monotonic()` deadline, each job left gets one step only.

    So no job starves, however short the slices. Where the store cannot be written, as in an
    agent's sandbox, it does nothing.
    """
    if ctx.db.is_copy or not ctx.db.is_writable():
        return Report(finished=False)
    done: Counter[str] = Counter()
    finished = True
    try:
        done.update(_single_steps(ctx))
        for name, steps in _long_jobs(ctx).items():
            for count in steps:
                done[name] += count
                if deadline is not None and time.monotonic() >= deadline:
                    finished = False
                    break
        trail.forget_abandoned(ctx, episodes.awaiting_success(ctx))
    except StoreBusy:
        finished = False
    return Report(**done, finished=finished)


def close_session(ctx: Context) -> None:
    """The actor's session has ended: summarise it, and count its failures."""
    _apply(ctx, summaries.own_closing)
    for signature in lessons.unlearned_signatures(ctx):
        lessons.learn(ctx, signature)


def _single_steps(ctx: Context) -> dict[str, int]:
    """These come first: an idle task's lapsed ephemera must be asleep before any are deleted."""
    _apply(ctx, rivalry.settlements)
    return {
        "woken": hibernation.wake_current(ctx),
        "summarised": _apply(ctx, summaries.dead_closings)["summarise"],
        "hibernated": _apply(ctx, hibernation.hibernations)["hibernate"],
        "compacted": _apply(ctx, summaries.compactions)["compact"],
        "faded": _apply(ctx, lessons.fading)["fade"],
    }


def _long_jobs(ctx: Context) -> dict[str, Iterator[int]]:
    """Each does a step when it is asked for its next count."""

    def evict() -> int:
        return _apply(ctx, lambda ctx: bounds.evictions(ctx)[-_EVICTED_AT_ONCE:])["evict"]

    return {
        "evicted": iter(evict, 0),
        "learned": (1 for cause in lessons.unlearned_signatures(ctx) if lessons.learn(ctx, cause)),
        "deleted": iter(lambda: bounds.sweep(ctx), None),
    }


def _apply(ctx: Context, plan: Callable[[Context], list[Change]]) -> Counter[str]:
    """Record a plan's changes, and count them by operation. No work takes no lock."""
    if not plan(ctx):
        return Counter()
    with open_batch(ctx, "upkeep", "upkeep") as batch:
        changes = plan(ctx)  # Again: somebody may have pinned one meanwhile.
        batch.record(changes)
    return Counter(change.op for change in changes)
