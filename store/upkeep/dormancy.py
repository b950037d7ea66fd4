"""Which tasks are idle, and what becomes of their ephemera. Reads only; a brief imports it.

Upkeep may not run for days, so a task is taken to have fallen asleep when it became idle, not
when upkeep noticed: what was alive at that moment has lost none of its time.
"""

from dataclasses import replace

from aimem.store.base.model import Memory
from aimem.store.context import Context

_SLEEPERS = (
    "m.task IS NOT NULL AND m.task = ? AND m.tier = 'ephemera' AND NOT m.pinned "
    "AND m.source_path IS NULL AND m.kind != 'handoff' "
    "AND (m.state = 'hibernated' OR m.state = 'active' AND m.expires_at > ?)"
)
_NEVER = 2**40


def last_active(ctx: Context, task: str) -> int:
    """When anybody last wrote to the task, started it or came back to it."""
    latest: int = ctx.db.value(
        "SELECT ifnull(max(time), 0) FROM ("
        "SELECT max(updated_at) AS time FROM memory INDEXED BY memory_in_task "
        "WHERE workspace = ?1 AND task IS NOT NULL AND task = ?2 "
        "UNION ALL SELECT time FROM resumption WHERE workspace = ?1 AND task = ?2)",
        (ctx.workspace, task),
    )
    return latest


def sleepers(ctx: Context, task: str) -> list[tuple[Memory, int | None]]:
    """The task's ephemera that hibernate or should, each with the seconds it has left to live."""
    idle_from = last_active(ctx, task) + ctx.settings.hibernate_after
    alive_at = idle_from if idle_from <= ctx.now() else _NEVER
    found = ctx.memories(_SLEEPERS, (task, alive_at))
    return [(memory, _time_left(ctx, memory, idle_from)) for memory in found]


def _time_left(ctx: Context, memory: Memory, idle_from: int) -> int | None:
    if memory.expires_at is None:
        return None
    stopped = memory.details.get("asleep_from") if memory.state == "hibernated" else idle_from
    if not isinstance(stopped, int):
        return ctx.settings.ephemera_ttl
    return max(memory.expires_at - max(stopped, memory.created_at), 0)


def returning(ctx: Context, task: str | None) -> list[Memory]:
    """The current task's ephemera that the next upkeep will wake, as they will then be.

    With these a read can serve a resumed task whole, and still write nothing.
    """
    return [
        replace(memory, state="active", expires_at=None if left is None else ctx.now() + left)
        for memory, left in (sleepers(ctx, task) if task else ())
        if memory.state != "active"
    ]
