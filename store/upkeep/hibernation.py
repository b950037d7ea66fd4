"""Puts idle tasks to sleep, and wakes the one that is resumed."""

from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.upkeep import dormancy


def live_tasks(ctx: Context) -> list[str]:
    """The tasks with ephemera that neither sleep nor have been put away."""
    rows = ctx.db.rows(
        "SELECT DISTINCT task FROM memory WHERE workspace = ? AND tier = 'ephemera' "
        "AND state = 'active' AND task IS NOT NULL",
        (ctx.workspace,),
    )
    return [task for (task,) in rows]


def hibernations(ctx: Context) -> list[Change]:
    """To be in a task's checkout is to have resumed it, so the current task never sleeps."""
    changes = []
    for task in sorted(set(live_tasks(ctx)) - {ctx.current_task() or ""}):
        idle_from = dormancy.last_active(ctx, task) + ctx.settings.hibernate_after
        for memory, _ in dormancy.sleepers(ctx, task):
            if memory.state != "hibernated":
                details = {**memory.details, "asleep_from": idle_from}
                fields = {"state": "hibernated", "details": details}
                changes.append(Change.to(memory, "hibernate", fields))
    return changes


def resume(ctx: Context, task: str) -> int:
    """Note that work on the task goes on, wake its ephemera, and say how many woke."""
    with open_batch(ctx, "wake", "upkeep") as batch:
        changes = []
        for memory, left in dormancy.sleepers(ctx, task):
            fields = {"state": "active", "expires_at": None if left is None else ctx.now() + left}
            changes.append(Change.to(memory, "wake", fields))
        batch.record(changes)
        sql = "INSERT OR REPLACE INTO resumption VALUES (?, ?, ?)"
        ctx.db.run(sql, (ctx.workspace, task, ctx.now()))
    return len(changes)


def wake_current(ctx: Context) -> int:
    task = ctx.current_task()
    return resume(ctx, task) if task and dormancy.sleepers(ctx, task) else 0
