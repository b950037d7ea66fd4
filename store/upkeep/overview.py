"""The figures behind the app's charts."""

from collections import Counter, defaultdict
from typing import NamedTuple

from aimem.store.base.model import GLOBAL, STATES, STATUSES, TIERS, Progress
from aimem.store.base.times import DAY, WEEK, YEAR
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE, STATE
from aimem.store.upkeep.proposals import checked_in_steps

DAYS_OF_ACTIVITY = 14
_AGES = {"day": DAY, "week": WEEK, "month": 30 * DAY, "quarter": 91 * DAY, "year": YEAR}


class Overview(NamedTuple):
    """Counts, in the order to draw them. All but `by_state` are of active memories."""

    total: int
    by_tier: dict[str, int]
    by_check: dict[str, int]
    by_age: dict[str, int]  # Last changed within a day, week, month, quarter or year; or older.
    by_state: dict[str, int]
    activity: dict[str, tuple[int, ...]]  # Each author's changes on each day, today last.


def overview(ctx: Context, progress: Progress | None = None) -> Overview:
    now = ctx.now()
    memories = checked_in_steps(ctx, ctx.memories(IS_ACTIVE, (now,)), progress)
    tiers = Counter(memory.tier for memory in memories)
    checks = Counter(memory.check.status for memory in memories)
    ages = Counter(_age(now - memory.updated_at) for memory in memories)
    sql = f"SELECT {STATE}, count(*) FROM memory AS m WHERE {ctx.visible} GROUP BY 1"
    states = dict(ctx.db.rows(sql, (now,)))
    return Overview(
        total=len(memories),
        by_tier={tier: tiers[tier] for tier in TIERS},
        by_check={status: checks[status] for status in STATUSES},
        by_age={age: ages[age] for age in (*_AGES, "older")},
        by_state={state: states.get(state, 0) for state in STATES},
        activity=_activity(ctx),
    )


def _age(seconds: int) -> str:
    return next((name for name, within in _AGES.items() if seconds < within), "older")


def _activity(ctx: Context) -> dict[str, tuple[int, ...]]:
    """The busiest author first. A day is 24 hours counted back from now."""
    now = ctx.now()
    days: dict[str, list[int]] = defaultdict(lambda: [0] * DAYS_OF_ACTIVITY)
    for author, days_ago, count in ctx.db.rows(
        "SELECT author, (? - time) / ?, count(*) FROM event "
        "WHERE workspace IN (?, ?) AND time > ? AND time <= ? GROUP BY 1, 2",
        (now, DAY, ctx.workspace, GLOBAL, now - DAYS_OF_ACTIVITY * DAY, now),
    ):
        days[author][-1 - days_ago] = count
    return {author: tuple(days[author]) for author in sorted(days, key=lambda a: -sum(days[a]))}
