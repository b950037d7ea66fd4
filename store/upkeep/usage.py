"""When each memory was last given to an agent. Best effort: it never makes a read fail or wait."""

from collections.abc import Iterable

from aimem.store.base.times import HOUR
from aimem.store.context import Context

_PRECISION = HOUR  # So that serving the same brief again writes nothing.


def _space(ctx: Context) -> str:
    return f"served:{ctx.workspace}"


def last_served(ctx: Context, ids: Iterable[str] | None = None) -> dict[str, int]:
    """The time, to the hour, for those of the ids that were ever served; with no ids, for all."""
    return ctx.cache.get_many(_space(ctx), ids)


def record_served(ctx: Context, ids: Iterable[str]) -> None:
    now, served = ctx.now(), list(ids)
    known = last_served(ctx, served)
    due = {id: now for id in served if abs(now - known.get(id, 0)) >= _PRECISION}
    ctx.cache.put_many(_space(ctx), due)


def forget_usage(ctx: Context, ids: Iterable[str]) -> None:
    ctx.cache.drop(_space(ctx), ids)
