"""The app's views: which memories each one holds, and how many."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from aimem.store.base.model import TIERS, Status
from aimem.store.context import Context
from aimem.store.db.rows import ROW_BITS
from aimem.store.search import filters
from aimem.store.search.filters import Condition

Kind = Literal["all", "review", "pinned", "tier", "inactive", "source", "topic", "task"]

_NAMED_BY: dict[Kind, str] = {"source": "source_path", "task": "task"}
_NEEDS_A_LOOK: tuple[Status, ...] = ("elsewhere", "changed", "moved", "gone")
WAITING = Condition("m.state = 'held' OR m.pending IS NOT NULL OR m.conflicted")
_MOST_TOPICS = 20


class View(NamedTuple):
    kind: Kind = "all"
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
    fixed = [View("all"), View("review"), View("pinned"), *(View("tier", t) for t in TIERS)]
    views = {view: view_condition(view, now, statuses) for view in (*fixed, View("inactive"))}
    [totals] = ctx.db.rows(
        f"SELECT {', '.join(f'count(*) FILTER (WHERE {c.sql})' for c in views.values())} "
        f"FROM memory AS m WHERE {ctx.visible}",
        [param for condition in views.values() for param in condition.params],
    )
    counts, active = dict(zip(views, totals, strict=True)), filters.active(now)
    for kind, column in _NAMED_BY.items():
        rows = ctx.db.rows(
            f"SELECT m.{column}, count(*) FROM memory AS m WHERE m.{column} IS NOT NULL "
            f"AND {ctx.visible} AND {active.sql} GROUP BY 1 ORDER BY 1",
            active.params,
        )
        counts |= {View(kind, name): count for name, count in rows}
    return counts | _largest_topics(ctx, active)


def _largest_topics(ctx: Context, active: Condition) -> dict[View, int]:
    """Tags alone say which topics may be large; only those are counted against the memories."""
    likely = (
        f"SELECT name FROM search_tag WHERE kind = 'topic' AND number >> {ROW_BITS} IN (0, ?) "
        f"GROUP BY name ORDER BY count(*) DESC, name LIMIT {10 * _MOST_TOPICS}"
    )
    rows = ctx.db.rows(
        "SELECT t.name, count(*) FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
        f"WHERE t.kind = 'topic' AND t.name IN ({likely}) AND {ctx.visible} AND {active.sql} "
        f"GROUP BY t.name ORDER BY 2 DESC, 1 LIMIT {_MOST_TOPICS}",
        (ctx.checkout.workspace.number, *active.params),
    )
    return {View("topic", name): count for name, count in rows}
