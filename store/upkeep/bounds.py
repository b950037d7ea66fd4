"""Keeps a workspace's ephemera within their count and bytes, and deletes them once spent."""

from aimem.store.base.model import GLOBAL, USER
from aimem.store.base.times import DAY
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE, STATE
from aimem.store.ledger.batch import Change
from aimem.store.ledger.projection import project
from aimem.store.upkeep.usage import forget_usage

# Ephemera that upkeep may change. A mirrored statement is its file's, whatever its tier.
LOOSE_EPHEMERA = "m.tier = 'ephemera' AND NOT m.pinned AND m.source_path IS NULL"

SWEEP_EVERY = 2 * DAY
_KEPT_IF_TOUCHED = 30 * DAY  # What the user wrote or expired can be restored for this long.
_KEPT_IF_UNLEARNED = 14 * DAY  # A failure that comes back within this time becomes a lesson.
_BATCHES_KEPT_FOR = 30 * DAY
_BATCHES_KEPT = 100  # For each author, however old.
_CHUNK = 200


def handed_over(ctx: Context) -> set[str]:
    """The ids of the waiting handoffs and of what they quote, which must outlast any tidying."""
    waiting = ctx.memories(f"m.kind != 'note' AND m.kind = 'handoff' AND {IS_ACTIVE}", (ctx.now(),))
    return {id for handoff in waiting for id in (handoff.id, *(to for _, to in handoff.links))}


def evictions(ctx: Context) -> list[Change]:
    """Expire what is over the bounds: captures before notes, the user's last, oldest first."""
    rows = ctx.db.rows(
        "SELECT m.id, length(CAST(m.text AS BLOB)) FROM memory AS m "
        f"WHERE m.workspace = ? AND {LOOSE_EPHEMERA} AND ({IS_ACTIVE} OR m.state = 'hibernated') "
        "ORDER BY m.kind = 'note' DESC, "
        "(m.kind = 'note' AND m.created_by = ?) DESC, m.updated_at DESC, m.number DESC",
        (ctx.workspace, ctx.now(), USER),
    )
    total = 0
    for count, (_, size) in enumerate(rows):
        total += size
        if count >= ctx.settings.ephemera_max_count or total > ctx.settings.ephemera_max_bytes:
            spared = handed_over(ctx)
            excess = [id for id, _ in rows[count:] if id not in spared]
            return [Change(ctx.workspace, id, "evict", {"state": "expired"}) for id in excess]
    return []


def sweep(ctx: Context) -> int | None:
    """Delete some spent ephemera, chain and all. Says how many; None once nothing is due.

    Only what was already spent at the last sweep goes, so a clock that jumps ahead takes nothing
    that was still alive.
    """
    if not _is_due(ctx):
        return None
    with ctx.db.writing():
        last = _last_sweep(ctx)
        doomed = _spent(ctx, last)[:_CHUNK] if last and last + SWEEP_EVERY <= ctx.now() else []
        for workspace in (ctx.workspace, GLOBAL):
            ids = [id for held_in, id in doomed if held_in == workspace]
            sql = "DELETE FROM event WHERE workspace = ? AND subject = ?"
            ctx.db.run_many(sql, [(workspace, id) for id in ids])
            project(ctx.db, workspace, ids)
        if len(doomed) < _CHUNK:
            _finish_sweep(ctx, min(last or 0, ctx.now()))
    forget_usage(ctx, [id for _, id in doomed])
    return len(doomed)


def _last_sweep(ctx: Context) -> int | None:
    last: int | None = ctx.db.value("SELECT time FROM sweep WHERE workspace = ?", (ctx.workspace,))
    return last


def _is_due(ctx: Context) -> bool:
    last = _last_sweep(ctx)
    return last is None or not last <= ctx.now() < last + SWEEP_EVERY


def _spent(ctx: Context, horizon: int) -> list[tuple[str, str]]:
    rows = ctx.db.rows(
        "SELECT m.workspace, m.id, "
        "max(max(e.time), CASE WHEN m.state IN ('active', 'held') THEN m.expires_at ELSE 0 END), "
        "max(e.author = ?), "
        "json_extract(m.details, '$.signature') IS NOT NULL "
        "AND json_extract(m.details, '$.learned') IS NULL "
        "FROM memory AS m JOIN event AS e ON e.workspace = m.workspace AND e.subject = m.id "
        f"WHERE {ctx.visible} AND {LOOSE_EPHEMERA} AND m.pending IS NULL "
        f"AND ({STATE} IN ('expired', 'superseded') "
        "OR m.state = 'held' AND m.kind != 'note' AND m.expires_at <= ?) "
        "GROUP BY m.number HAVING NOT max(e.synced)",
        (USER, horizon, horizon),
    )
    citing = ctx.memories("m.links IS NOT NULL AND m.kind = 'note' AND +m.tier != 'ephemera'")
    cited = {link.to for memory in citing for link in memory.links} | handed_over(ctx)
    return [
        (workspace, id)
        for workspace, id, spent_at, touched, unlearned in rows
        if id not in cited
        and spent_at + max(touched * _KEPT_IF_TOUCHED, unlearned * _KEPT_IF_UNLEARNED) <= horizon
    ]


def _finish_sweep(ctx: Context, horizon: int) -> None:
    # These two learn of an undo from the batch's row, which may be about to go.
    undone = "IN (SELECT id FROM batch WHERE undone)"
    ctx.db.run(f"DELETE FROM dismissal WHERE batch {undone}")
    ctx.db.run(f"UPDATE checkout SET finished_by = NULL WHERE finished_by {undone}")
    ctx.db.run(
        "DELETE FROM batch WHERE seq IN (SELECT seq FROM (SELECT seq, time, row_number() "
        "OVER (PARTITION BY author ORDER BY seq DESC) AS age FROM batch WHERE workspace = ?) "
        "WHERE age > ? AND time < ?)",
        (ctx.workspace, _BATCHES_KEPT, horizon - _BATCHES_KEPT_FOR),
    )
    ctx.db.run("INSERT OR REPLACE INTO sweep VALUES (?, ?)", (ctx.workspace, ctx.now()))
