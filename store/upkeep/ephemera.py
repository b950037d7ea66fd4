"""Keeps ephemera few: bounds them, puts idle tasks' to sleep, summarises and deletes them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.model import GLOBAL, USER, Link, Memory, derived_id, text_key
from aimem.store.base.settings import Settings
from aimem.store.base.text import DAY, HOUR, WEEK, one_line
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.events import load_chains
from aimem.store.memories.fields import clean_text
from aimem.store.memories.projection import project
from aimem.store.memories.writer import Change, Writer
from aimem.store.upkeep.standing import forget_usage, idle_ephemera, is_derived, last_active

SWEEP_EVERY = 2 * DAY
_KEPT_IF_TOUCHED = 30 * DAY  # What the user wrote or expired can be restored for this long.
_KEPT_IF_UNLEARNED = 14 * DAY  # A failure that comes back within this time becomes a lesson.
_BATCHES_KEPT_FOR = 30 * DAY
_BATCHES_KEPT = 100  # For each author, however old.
_CHUNK = 200
_LINE_WIDTH = 200
_NOTES_KEPT = 12
_FILES_KEPT = 40
_FILES_NAMED = 8
_DEAD_AFTER = 2 * HOUR  # A session that was only quiet is summarised again when it ends.
_WORTH_COMPACTING = 5
_SOURCES_LINKED = 200


def handed_over(scope: Scope) -> set[str]:
    """The ids of the waiting handoffs and of what they quote, which must outlast any tidying."""
    waiting = scope.memories(queries.ACTIVE_HANDOFFS, (scope.now(),))
    return {id for handoff in waiting for id in (handoff.id, *(to for _, to in handoff.links))}


def evictions(scope: Scope, settings: Settings) -> list[Change]:
    """Expire what is over the bounds: captures before notes, the user's last, oldest first."""
    rows = scope.db.rows(queries.EPHEMERA_SIZES, (scope.workspace, scope.now(), USER))
    total = 0
    for count, (_, size) in enumerate(rows):
        total += size
        if count >= settings.ephemera_max_count or total > settings.ephemera_max_bytes:
            spared = handed_over(scope)
            excess = [id for id, _ in rows[count:] if id not in spared]
            return [Change(scope.workspace, id, "evict", {"state": "expired"}) for id in excess]
    return []


def sweep(scope: Scope, cache: Cache) -> int | None:
    """Delete some spent ephemera, chain and all. Says how many; None once nothing is due.

    Only what was already spent at the last sweep goes, so a clock that jumps ahead takes nothing
    that was still alive.
    """
    if not _is_due(scope):
        return None
    with scope.db.writing():
        last = _last_sweep(scope)
        doomed = _spent(scope, last)[:_CHUNK] if last and last + SWEEP_EVERY <= scope.now() else []
        for workspace in (scope.workspace, GLOBAL):
            ids = [id for held_in, id in doomed if held_in == workspace]
            scope.db.run_many(queries.DELETE_CHAIN, [(workspace, id) for id in ids])
            project(scope.db, workspace, ids)
        if len(doomed) < _CHUNK:
            _finish_sweep(scope, min(last or 0, scope.now()))
    forget_usage(scope, cache, [id for _, id in doomed])
    return len(doomed)


def _last_sweep(scope: Scope) -> int | None:
    last: int | None = scope.db.value(queries.LAST_SWEEP, (scope.workspace,))
    return last


def _is_due(scope: Scope) -> bool:
    last = _last_sweep(scope)
    return last is None or not last <= scope.now() < last + SWEEP_EVERY


def _spent(scope: Scope, horizon: int) -> list[tuple[str, str]]:
    rows = scope.db.rows(
        queries.SPENT_EPHEMERA.format(visible=scope.visible),
        (USER, horizon, horizon),
    )
    citing = scope.memories(queries.CITING_NOTES)
    cited = {link.to for memory in citing for link in memory.links} | handed_over(scope)
    return [
        (workspace, id)
        for workspace, id, spent_at, touched, unlearned in rows
        if id not in cited
        and spent_at + max(touched * _KEPT_IF_TOUCHED, unlearned * _KEPT_IF_UNLEARNED) <= horizon
    ]


def _finish_sweep(scope: Scope, horizon: int) -> None:
    from peewee import fn  # Once in two days, and hooks cannot wait for it.

    from aimem.store.db.tables import Batch, Checkout, Dismissal, Sweep

    # These two learn of an undo from the batch's row, which may be about to go.
    undone = Batch.select(Batch.id).where(Batch.undone)
    scope.db.run(Dismissal.delete().where(Dismissal.batch.in_(undone)))
    scope.db.run(Checkout.update(finished_by=None).where(Checkout.finished_by.in_(undone)))
    age = fn.ROW_NUMBER().over(partition_by=[Batch.author], order_by=[Batch.seq.desc()])
    aged = Batch.select(Batch.seq, Batch.time, age.alias("age")).filter(workspace=scope.workspace)
    spent = (aged.c.age > _BATCHES_KEPT) & (aged.c.time < horizon - _BATCHES_KEPT_FOR)
    scope.db.run(Batch.delete().where(Batch.seq.in_(aged.select_from(aged.c.seq).where(spent))))
    scope.db.run(Sweep.replace(workspace=scope.workspace, time=scope.now()))


def live_tasks(scope: Scope) -> list[str]:
    """The tasks with ephemera that neither sleep nor have been put away."""
    return scope.db.column(queries.LIVE_TASKS, (scope.workspace,))


def hibernations(writer: Writer) -> list[Change]:
    """To be in a task's checkout is to have resumed it, so the current task never sleeps."""
    changes = []
    for task in sorted(set(live_tasks(writer)) - {writer.current_task() or ""}):
        idle_from = last_active(writer, task) + writer.settings.hibernate_after
        for memory, _ in idle_ephemera(writer, writer.settings, task):
            if memory.state != "hibernated":
                details = {**memory.details, "asleep_from": idle_from}
                fields = {"state": "hibernated", "details": details}
                changes.append(Change.to(memory, "hibernate", fields))
    return changes


def resume_task(writer: Writer, task: str) -> int:
    """Note that work on the task goes on, wake its ephemera, and say how many woke."""
    with writer.batch("wake", "upkeep") as batch:
        changes = []
        for memory, left in idle_ephemera(writer, writer.settings, task):
            fields = {
                "state": "active",
                "expires_at": None if left is None else writer.now() + left,
            }
            changes.append(Change.to(memory, "wake", fields))
        batch.record(changes)
        writer.db.run(queries.NOTE_RESUMPTION, (writer.workspace, task, writer.now()))
    return len(changes)


def wake_current(writer: Writer) -> int:
    task = writer.current_task()
    return resume_task(writer, task) if task and idle_ephemera(writer, writer.settings, task) else 0


class Digest(NamedTuple):
    goal: str
    files: Sequence[str]
    notes: Sequence[str]
    last: str  # The last message of the last session.

    @classmethod
    def of(cls, memories: Iterable[Memory]) -> "Digest":
        """Of ephemera given oldest first. An earlier summary passes on what it holds."""
        goal, last = "", ""
        files: list[str] = []
        notes: list[str] = []
        for memory in memories:
            line, details = one_line(memory.text, _LINE_WIDTH), memory.details
            if memory.kind == "summary" and is_derived(memory):
                goal, last = details.get("goal") or goal, details.get("last") or last
                notes += _texts(details.get("notes"))
            elif memory.kind == "goal":
                goal = line
            elif memory.kind == "message":
                last = line
            elif memory.kind in ("note", "summary"):
                notes.append(line)
            files += _texts(details.get("files"))
        return cls(goal, _latest(files, _FILES_KEPT), _latest(notes, _NOTES_KEPT), last)

    def edited(self) -> str:
        more = len(self.files) - _FILES_NAMED
        named = ", ".join(one_line(file, _LINE_WIDTH) for file in self.files[-_FILES_NAMED:])
        return named + (f" and {more} more" if more > 0 else "")

    def lines(self) -> list[str]:
        parts = [("Goal", self.goal), ("Edited", self.edited())]
        parts += [*(("Note", note) for note in self.notes), ("Last message", self.last)]
        return [f"{label}: {text}" for label, text in parts if text]


def _texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _latest(items: Sequence[str], count: int) -> list[str]:
    return list(dict.fromkeys(reversed(items)))[:count][::-1]


def _summary(
    scope: Scope, settings: Settings, title: str, sources: Sequence[Memory]
) -> dict[str, Any]:
    digest = Digest.of(sources)
    return derived_fields("\n".join([title, *digest.lines()]), digest._asdict()) | {
        "tier": "ephemera",
        "kind": "summary",
        "task": sources[-1].task,
        "anchors": [],
        "links": [Link("derived-from", source.id) for source in sources[-_SOURCES_LINKED:]],
        "expires_at": scope.now() + settings.ephemera_ttl,
    }


def _captures_by_session(scope: Scope) -> dict[str, list[Memory]]:
    sessions = defaultdict(list)
    for capture in scope.memories(
        queries.RECENT_CAPTURES, (scope.now() - WEEK,), queries.OLDEST_FIRST
    ):
        sessions[str(capture.session)].append(capture)
    return sessions


def _closing(
    scope: Scope, settings: Settings, session: str, captures: Sequence[Memory]
) -> list[Change]:
    told = [capture for capture in captures if capture.kind != "failure"]
    if not told:
        return []
    id, last = derived_id("session", session), told[-1]
    earlier = scope.memories_with("id", [id])
    if earlier:
        summary = earlier[0]
        outdated = summary.updated_at < last.updated_at or (
            summary.updated_at == last.updated_at
            and Link("derived-from", last.id) not in summary.links
        )
        if not (outdated and is_derived(summary)):
            return []
    elif load_chains(scope.db, scope.workspace, [id]):
        return []  # It was purged.
    fields = _summary(scope, settings, f"A session of {last.created_by}.", told)
    fields["state"] = "active"
    # Dated as the session's last act, so that summarising does not pass for work on its task.
    stamp = {"session": session, "updated_at": last.updated_at}
    return [Change(scope.workspace, id, "summarise", fields, stamp)]


def own_closing(writer: Writer) -> list[Change]:
    session = writer.actor.session or ""
    return _closing(writer, writer.settings, session, _captures_by_session(writer).get(session, ()))


def dead_closings(writer: Writer) -> list[Change]:
    return [
        change
        for session, captures in _captures_by_session(writer).items()
        if session != writer.actor.session and captures[-1].updated_at + _DEAD_AFTER <= writer.now()
        for change in _closing(writer, writer.settings, session, captures)
    ]


def compactions(writer: Writer) -> list[Change]:
    return [
        change
        for task in live_tasks(writer)
        for change in _compaction(writer, writer.settings, task)
    ]


def _compaction(scope: Scope, settings: Settings, task: str) -> list[Change]:
    now = scope.now()
    ephemera = scope.memories(
        queries.TASK_EPHEMERA, (task, scope.workspace, now), queries.OLDEST_FIRST
    )
    cutoff = now - settings.compact_after
    if not ephemera or ephemera[-1].updated_at <= cutoff:
        return []  # An idle task is to return whole.
    spared = handed_over(scope).union([m.id for m in ephemera if m.kind == "goal"][-1:])
    old = [
        m
        for m in ephemera
        if m.updated_at <= cutoff and m.id not in spared and _may_go(scope, settings, m)
    ]
    if len(old) < _WORTH_COMPACTING:
        return []
    fields = _summary(scope, settings, f"Earlier in {task}.", old)
    id = derived_id("compaction", *(memory.id for memory in old), str(now))
    return [
        Change(scope.workspace, id, "summarise", fields, {"updated_at": old[-1].updated_at}),
        *(Change.to(memory, "compact", {"state": "superseded"}) for memory in old),
    ]


def _may_go(scope: Scope, settings: Settings, memory: Memory) -> bool:
    """Not what a summary cannot stand for: a failure, or a note meant to last."""
    if memory.kind == "failure" or memory.pending or memory.expires_at is None:
        return False
    return memory.expires_at <= scope.now() + settings.ephemera_ttl


def derived_fields(text: str, details: Mapping[str, Any]) -> dict[str, Any]:
    """The text and details of a memory that upkeep writes, and later knows for its own."""
    text = clean_text(text)
    return {"text": text, "details": {**details, "wording": text_key(text)}}
