"""A session's goal, edited files and last message: one memory of each, kept up to date."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from aimem.store.base.model import Kind, Memory
from aimem.store.base.text import plural
from aimem.store.context import Context
from aimem.store.db.rows import STATE
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.fields import differences
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.adding import Draft, creation

_LONGEST_CHAIN = 20  # Then a new memory takes over, and upkeep deletes the old with its history.
_FILES_KEPT = 200
_FILES_NAMED = 20


def record_goal(ctx: Context, prompt: str) -> None:
    """The first prompt is the goal. Of the later ones, only the newest is kept beside it."""
    goal = _current(ctx, "goal")
    if goal is None:
        _keep(ctx, "goal", None, prompt, {})
    elif prompt != goal.text:
        _keep(ctx, "goal", goal, goal.text, {"latest": prompt})


def record_message(ctx: Context, message: str) -> None:
    if _current(ctx, "edits"):  # The turn's commands may have changed the diff too.
        record_edits(ctx, ())
    _keep(ctx, "message", _current(ctx, "message"), message, {})


def record_edits(ctx: Context, edited: Sequence[str]) -> None:
    known = _current(ctx, "edits")
    files = list(dict.fromkeys([*(known.details.get("files", ()) if known else ()), *edited]))
    files = files[-_FILES_KEPT:]
    unnamed = len(files) - _FILES_NAMED
    text = f"Edited {plural(len(files), 'file')}: {', '.join(files[:_FILES_NAMED])}"
    text += f" and {unnamed} more" if unnamed > 0 else ""
    repository = ctx.checkout.repository
    details = {"files": files, "diff_hash": repository.uncommitted_hash() if repository else None}
    _keep(ctx, "edits", known, text, details)


def _current(ctx: Context, kind: Kind) -> Memory | None:
    """This session's capture in this task, unless the user has made it their own."""
    found = ctx.memories(
        "m.kind != 'note' AND m.kind = ? AND m.session IS ? AND m.created_by = ? AND m.task IS ? "
        f"AND m.tier = 'ephemera' AND NOT m.pinned AND {STATE} IN ('active', 'held')",
        (kind, ctx.actor.session, ctx.actor.name, ctx.current_task(), ctx.now()),
        "ORDER BY m.number DESC LIMIT 1",
    )
    return found[0] if found else None


def _keep(
    ctx: Context, kind: Kind, old: Memory | None, text: str, details: Mapping[str, Any]
) -> None:
    changed = differences(old, {"text": text, "details": details}) if old else {}
    if old and not changed:
        return
    held = permissions.writes_are_held(ctx)
    with open_batch(ctx, kind, "capture") as batch:
        old = next(iter(ctx.memories_with("id", [old.id])), None) if old else None
        # What the user approved stays as approved: the next version waits in its turn.
        if old and (old.state == "held") == held:
            if _chain_length(ctx, old) < _LONGEST_CHAIN:
                expiry = max(lifetime.default_expiry(ctx, "ephemera") or 0, old.expires_at or 0)
                batch.record([Change.to(old, "capture", changed | {"expires_at": expiry})])
                return
            batch.record([Change.to(old, "capture", {"state": "expired"})])
        draft = Draft(text, tier="ephemera", kind=kind, details=details, anchors=())
        batch.record([creation(ctx, draft, held=held)])


def _chain_length(ctx: Context, memory: Memory) -> int:
    sql = "SELECT count(*) FROM event WHERE workspace = ? AND subject = ?"
    return int(ctx.db.value(sql, (memory.workspace, memory.id)))
