"""Summarises a session when it ends or dies, and compacts a long task's older ephemera."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from aimem.store.base.ids import derived_id
from aimem.store.base.model import Link, Memory
from aimem.store.base.times import HOUR, WEEK
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.ledger.batch import Change
from aimem.store.ledger.events import load_chains
from aimem.store.upkeep.bounds import LOOSE_EPHEMERA, handed_over
from aimem.store.upkeep.decay import is_derived
from aimem.store.upkeep.digest import Digest
from aimem.store.upkeep.hibernation import live_tasks
from aimem.store.upkeep.lessons import derived_fields

OLDEST_FIRST = "ORDER BY m.updated_at, m.number"
_DEAD_AFTER = 2 * HOUR  # A session that was only quiet is summarised again when it ends.
_WORTH_COMPACTING = 5
_SOURCES_LINKED = 200
_CAPTURES = (
    "m.tier = 'ephemera' AND m.kind IN ('goal', 'edits', 'message', 'failure') "
    "AND m.state = 'active' AND m.session IS NOT NULL AND m.updated_at > ?"
)


def _summary(ctx: Context, title: str, sources: Sequence[Memory]) -> dict[str, Any]:
    digest = Digest.of(sources)
    return derived_fields("\n".join([title, *digest.lines()]), digest._asdict()) | {
        "tier": "ephemera",
        "kind": "summary",
        "task": sources[-1].task,
        "anchors": [],
        "links": [Link("derived-from", source.id) for source in sources[-_SOURCES_LINKED:]],
        "expires_at": ctx.now() + ctx.settings.ephemera_ttl,
    }


def _captures_by_session(ctx: Context) -> dict[str, list[Memory]]:
    sessions = defaultdict(list)
    for capture in ctx.memories(_CAPTURES, (ctx.now() - WEEK,), OLDEST_FIRST):
        sessions[str(capture.session)].append(capture)
    return sessions


def _closing(ctx: Context, session: str, captures: Sequence[Memory]) -> list[Change]:
    told = [capture for capture in captures if capture.kind != "failure"]
    if not told:
        return []
    id, last = derived_id("session", session), told[-1]
    earlier = ctx.memories_with("id", [id])
    if earlier:
        summary = earlier[0]
        outdated = summary.updated_at < last.updated_at or (
            summary.updated_at == last.updated_at
            and Link("derived-from", last.id) not in summary.links
        )
        if not (outdated and is_derived(summary)):
            return []
    elif load_chains(ctx.db, ctx.workspace, [id]):
        return []  # It was purged.
    fields = _summary(ctx, f"A session of {last.created_by}.", told) | {"state": "active"}
    # Dated as the session's last act, so that summarising does not pass for work on its task.
    stamp = {"session": session, "updated_at": last.updated_at}
    return [Change(ctx.workspace, id, "summarise", fields, stamp)]


def own_closing(ctx: Context) -> list[Change]:
    session = ctx.actor.session or ""
    return _closing(ctx, session, _captures_by_session(ctx).get(session, ()))


def dead_closings(ctx: Context) -> list[Change]:
    return [
        change
        for session, captures in _captures_by_session(ctx).items()
        if session != ctx.actor.session and captures[-1].updated_at + _DEAD_AFTER <= ctx.now()
        for change in _closing(ctx, session, captures)
    ]


def compactions(ctx: Context) -> list[Change]:
    return [change for task in live_tasks(ctx) for change in _compaction(ctx, task)]


def _compaction(ctx: Context, task: str) -> list[Change]:
    now = ctx.now()
    condition = f"m.task = ? AND m.workspace = ? AND {LOOSE_EPHEMERA} AND {IS_ACTIVE}"
    ephemera = ctx.memories(condition, (task, ctx.workspace, now), OLDEST_FIRST)
    cutoff = now - ctx.settings.compact_after
    if not ephemera or ephemera[-1].updated_at <= cutoff:
        return []  # An idle task is to return whole.
    spared = handed_over(ctx).union([m.id for m in ephemera if m.kind == "goal"][-1:])
    old = [m for m in ephemera if m.updated_at <= cutoff and m.id not in spared and _may_go(ctx, m)]
    if len(old) < _WORTH_COMPACTING:
        return []
    fields = _summary(ctx, f"Earlier in {task}.", old)
    id = derived_id("compaction", *(memory.id for memory in old), str(now))
    return [
        Change(ctx.workspace, id, "summarise", fields, {"updated_at": old[-1].updated_at}),
        *(Change.to(memory, "compact", {"state": "superseded"}) for memory in old),
    ]


def _may_go(ctx: Context, memory: Memory) -> bool:
    """Not what a summary cannot stand for: a failure, or a note meant to last."""
    if memory.kind == "failure" or memory.pending or memory.expires_at is None:
        return False
    return memory.expires_at <= ctx.now() + ctx.settings.ephemera_ttl
