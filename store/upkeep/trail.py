"""What a session did after each open failure. Kept in the cache: losing it loses only a hint."""

from collections.abc import Sequence

from aimem.store.base.model import Memory
from aimem.store.base.text import one_line
from aimem.store.context import Context
from aimem.store.upkeep import shell

_STEPS_KEPT = 3


def _space(ctx: Context) -> str:
    return f"trail:{ctx.workspace}"


def _key(ctx: Context) -> str:
    return ctx.actor.session or ctx.actor.name


def _steps(ctx: Context) -> dict[str, list[str]]:
    return ctx.cache.get(_space(ctx), _key(ctx)) or {}


def extend(ctx: Context, waiting: Sequence[Memory], steps: Sequence[str]) -> None:
    before = _steps(ctx)
    after = {
        episode.id: list(dict.fromkeys([*before.get(episode.id, ()), *steps]))[-_STEPS_KEPT:]
        for episode in waiting
    }
    if after != before:
        ctx.cache.put(_space(ctx), _key(ctx), after)


def fixes(ctx: Context, fixed: Sequence[Memory], success: str) -> dict[str, str]:
    """For each episode, oldest first, what was done between it and the success; may be empty."""
    steps, found = _steps(ctx), {}
    for episode, following in zip(fixed, [*fixed[1:], None], strict=True):
        done = steps.get(episode.id, [])
        if following:  # What came after the next failure belongs to that one.
            done = [step for step in done if step not in steps.get(following.id, ())]
            if following.details.get("signature") == episode.details.get("signature"):
                done = []  # It failed the same way again, so that was no fix.
        elif not done and _differs(success, str(episode.details.get("command"))):
            done = [f"running it as `{one_line(success, 100)}`"]
        found[episode.id] = ", ".join(done)
    return found


def _differs(success: str, failure: str) -> bool:
    """Whether the same job was run another way, as against a wider job that includes it."""
    return success != failure and len(shell.job(success)[-1]) == len(shell.job(failure)[-1])


def forget_abandoned(ctx: Context, waiting: Sequence[Memory]) -> None:
    ids = {episode.id for episode in waiting}
    trails = ctx.cache.get_many(_space(ctx))
    if abandoned := [key for key, steps in trails.items() if ids.isdisjoint(steps)]:
        ctx.cache.drop(_space(ctx), abandoned)
