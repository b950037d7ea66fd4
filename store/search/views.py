"""The app's views: which memories each one holds, and how many."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from aimem.store.base.model import TIERS, Status
from aimem.store.context import Context
from aimem.store.search import filters
from aimem.store.search.filters import Condition

_NEEDS_A_LOOK: tuple[Status, ...] = ("elsewhere", "changed", "moved", "gone")
WAITING = Condition("m.state = 'held' OR m.pending IS NOT NULL OR m.conflicted")
_MOST_TOPICS = 20


class View(NamedTuple):
    kind: Literal["all", "review", "pinned", "tier", "inactive", "source", "topic", "task"] = "all"
    name: str = ""  # Which tier, source, topic or task.


def view_condition(
    view: View, now: int, statuses: Mapping[str, Status], *, any_state: bool = False
) -> Condition:
    """A view holds active memories, unless it is about the others or the query names a state."""
    active = Condition("1") if any_state else filters.active(now)
    match view.kind:
        case "all":
            return active
        case "inactive":
            return filters.negation(filters.active(now))
        case "review":
            flagged = filters.with_ids(id for id, s in statuses.items() if s in _NEEDS_A_LOOK)
            return filters.all_of([filters.all_of([flagged, active]), WAITING], "OR")
        case "pinned":
            narrower = Condition("m.pinned")
        case "topic":
            narrower = filters.with_topic(view.name)
        case "tier" | "task":
            narrower = Condition(f"m.{view.kind} = ?", (view.name,))
        case "source":
            narrower = Condition("m.source_path = ?", (view.name,))
    return filters.all_of([narrower, active])


def count_views(ctx: Context, now: int, statuses: Mapping[str, Status]) -> dict[View, int]:
    review, active = view_condition(View("review"), now, statuses), filters.active(now)
    fixed = [View("all"), View("review"), View("pinned"), *(View("tier", t) for t in TIERS)]
    counts = dict.fromkeys([*fixed, View("inactive")], 0)
    named: dict[View, int] = {}
    for is_active, in_review, pinned, tier, source, task, count in ctx.db.rows(
        f"SELECT {active.sql}, {review.sql}, m.pinned, m.tier, m.source_path, m.task, count(*) "
        f"FROM memory AS m WHERE {ctx.visible} GROUP BY 1, 2, 3, 4, 5, 6",
        (*active.params, *review.params),
    ):
        counts[View("all" if is_active else "inactive")] += count
        counts[View("review")] += count * in_review
        if is_active:
            counts[View("pinned")] += count * pinned
            counts[View("tier", tier)] += count
            for view in (View("source", source), View("task", task)):
                if view.name:
                    named[view] = named.get(view, 0) + count
    return counts | dict(sorted(named.items())) | _largest_topics(ctx, active)


def _largest_topics(ctx: Context, active: Condition) -> dict[View, int]:
    rows = ctx.db.rows(
        "SELECT t.name, count(*) FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
        f"WHERE t.kind = 'topic' AND {ctx.visible} AND {active.sql} "
        "GROUP BY t.name ORDER BY 2 DESC, 1 LIMIT ?",
        (*active.params, _MOST_TOPICS),
    )
    return {View("topic", name): count for name, count in rows}
