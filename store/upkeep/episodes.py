"""Finds stored failures, and the lessons drawn from them.

An episode is one failed run: ephemera of kind `failure`, whose text is `$ command` and then the
output. Its details hold `command`, `exit_code` and `cause`; `signature`, unless it is ordinary
work; `open`, until the command next succeeds; `fix`, from then on; and `learned`, once a lesson
has counted it.
"""

from collections.abc import Iterable

from aimem.store.base.ids import derived_id
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.db.rows import COLUMNS, IS_ACTIVE, to_memory

# Spelt as in the partial indexes, or SQLite would not use them.
_OPEN = "m.kind = 'failure' AND json_extract(m.details, '$.open')"
_SIGNATURE = "json_extract(m.details, '$.signature')"


def _select(ctx: Context, index: str, condition: str, *params: object) -> list[Memory]:
    """Oldest first."""
    sql = (
        f"SELECT {COLUMNS} FROM memory AS m INDEXED BY {index} "
        f"WHERE m.workspace = ? AND {condition} ORDER BY m.created_at, m.number"
    )
    return [to_memory(row, ctx.clock()) for row in ctx.db.rows(sql, (ctx.workspace, *params))]


def open_failures(ctx: Context) -> list[Memory]:
    """The latest active failure of each command that has not succeeded since, newest first."""
    active = _select(ctx, "memory_open_failure", f"{_OPEN} AND {IS_ACTIVE}", ctx.now())
    latest: dict[tuple[str | None, str], Memory] = {}
    for episode in reversed(active):
        latest.setdefault((episode.task, str(episode.details.get("command"))), episode)
    return list(latest.values())


def awaiting_success(ctx: Context) -> list[Memory]:
    """Open episodes that are active or recent. One that a lesson took in still awaits its fix."""
    now = ctx.now()
    condition = f"{_OPEN} AND m.state != 'held' AND ({IS_ACTIVE} OR m.created_at > ?)"
    return _select(ctx, "memory_open_failure", condition, now, now - ctx.settings.ephemera_ttl)


def open_lessons(ctx: Context) -> list[Memory]:
    """The lessons whose failure has just happened again and is not yet fixed, for a handoff."""
    task = ctx.current_task()
    learned = [e for e in awaiting_success(ctx) if e.details.get("learned") and e.task == task]
    lessons = lessons_by_signature(ctx, {str(e.details.get("signature")) for e in learned})
    return [lesson for lesson in lessons if lesson.state == "active"]


def cluster(ctx: Context, signature: str) -> list[Memory]:
    """Every episode with one cause that is still stored, expired or not, oldest first."""
    condition = f"m.kind = 'failure' AND {_SIGNATURE} = ? AND m.state != 'held'"
    return _select(ctx, "memory_signature", condition, signature)


def lesson_id(signature: str) -> str:
    """Two devices that learn one lesson give it one id, so a sync leaves one memory."""
    return derived_id("lesson", signature)


def lessons_by_signature(ctx: Context, signatures: Iterable[str]) -> list[Memory]:
    return ctx.memories_with("id", map(lesson_id, signatures))
