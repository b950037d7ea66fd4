"""Which memories each session has before it. Losing this costs at worst a repeated reminder."""

from collections.abc import Sequence

from aimem.store.base.model import Memory
from aimem.store.base.times import WEEK
from aimem.store.context import Context

_SPACE = "seen"
_MOST = 2000


def ids(ctx: Context) -> list[str]:
    entry = ctx.cache.get(_SPACE, _key(ctx))
    return list(entry["ids"]) if entry else []


def add(ctx: Context, memories: Sequence[Memory]) -> None:
    known = ids(ctx)
    if news := [memory.id for memory in memories if memory.id not in known]:
        _put(ctx, known + news)


def start_over(ctx: Context, memories: Sequence[Memory]) -> None:
    """The session has only these now. Sessions long gone are forgotten on the way."""
    entries = ctx.cache.get_many(_SPACE)
    if old := [key for key, entry in entries.items() if entry["time"] < ctx.now() - WEEK]:
        ctx.cache.drop(_SPACE, old)
    _put(ctx, [memory.id for memory in memories])


def _put(ctx: Context, seen: list[str]) -> None:
    ctx.cache.put(_SPACE, _key(ctx), {"time": ctx.now(), "ids": seen[-_MOST:]})


def _key(ctx: Context) -> str:
    return f"{ctx.actor.name}:{ctx.actor.session}"
