"""Starting, finishing and listing tasks. A task's state is read from its memories."""

from __future__ import annotations

import builtins
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import Memory
from aimem.store.base.text import one_line
from aimem.store.context import Context, Part
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.fields import clean_label, clean_text
from aimem.store.memories import permissions
from aimem.store.memories.adding import Draft, add_to
from aimem.store.memories.lookup import find_memory
from aimem.store.upkeep import hibernation
from aimem.store.upkeep.bounds import LOOSE_EPHEMERA
from aimem.store.upkeep.digest import Digest
from aimem.store.upkeep.run import run_upkeep
from aimem.store.upkeep.summaries import OLDEST_FIRST
from aimem.store.verify.anchoring import record_anchors
from aimem.store.verify.verdicts import checked

TaskState = Literal["active", "compacted", "hibernated", "done"]

_UPKEEP_SLICE = 0.2
_UNFINISHED = "(finished_by IS NULL OR (SELECT undone FROM batch WHERE id = finished_by))"
_LIVE = f"({IS_ACTIVE} OR m.state = 'hibernated')"


class Task(NamedTuple):
    name: str
    state: TaskState
    current: bool
    decisions: int
    ephemera: int
    updated_at: int
    outcome: str | None


class Finished(NamedTuple):
    task: str | None
    outcome: Memory
    decisions: tuple[Memory, ...]
    discarded: int


class Tasks(Part):
    """`store.tasks`"""

    def current(self) -> str | None:
        """The task started in this checkout, else its branch unless that is the default one."""
        return self._ctx.current_task()

    def start(self, name: str) -> Task:
        """Make a task this checkout's own. One that hibernates comes back whole."""
        ctx, name = self._to_write(), clean_label(name)
        if not name:
            raise InvalidInput("A task needs a name, as in `aimem task start auth-migration`.")
        with ctx.db.writing():
            ctx.db.run(
                "UPDATE checkout SET task = ?, finished_by = NULL WHERE number = ?",
                (name, ctx.checkout.number),
            )
            hibernation.resume(ctx, name)
        return next(task for task in self.list() if task.name == name)

    def done(self, outcome: str | None = None, *, name: str | None = None) -> Finished:
        """Finish a task, by default the current one: keep its outcome and decisions. One undo."""
        ctx = self._to_write()
        task = clean_label(name) if name else self.current()
        text = clean_text(outcome) if outcome and outcome.strip() else None
        if task is not None:
            self._require_unfinished(task, has_news=text is not None)
        elif ctx.actor.is_user or not text:  # An agent's session is its task, if it has no other.
            raise Refused("No task is under way. Start one with `aimem task start NAME`.")
        finished = _finish(ctx, task, text)
        run_upkeep(ctx, time.monotonic() + _UPKEEP_SLICE)
        verified = checked(ctx, [finished.outcome, *finished.decisions])
        return finished._replace(outcome=verified[0], decisions=tuple(verified[1:]))

    def list(self) -> builtins.list[Task]:
        """Every task that left anything or is under way: the current one, then the latest."""
        ctx, current = self._ctx, self.current()
        by_task: dict[str, builtins.list[Memory]] = defaultdict(builtins.list)
        for memory in ctx.memories(f"m.task IS NOT NULL AND {_LIVE}", (ctx.now(),), OLDEST_FIRST):
            by_task[str(memory.task)].append(memory)
        sql = "SELECT task, time FROM resumption WHERE workspace = ?"
        resumed: dict[str, int] = dict(ctx.db.rows(sql, (ctx.workspace,)))
        recent = ctx.now() - ctx.settings.review_after
        started = _started(ctx)
        names = {*by_task, *started, *(name for name, at in resumed.items() if at > recent)}
        tasks = [
            _task(name, by_task[name], resumed.get(name, 0), name == current, name in started)
            for name in names | ({current} if current else set())
        ]
        return sorted(tasks, key=lambda task: (not task.current, -task.updated_at, task.name))

    def _require_unfinished(self, name: str, *, has_news: bool) -> None:
        task = next((task for task in self.list() if task.name == name), None)
        if task is None:
            raise InvalidInput(f"No task is named {name!r}. `aimem task list` lists them.")
        if task.state == "done" and not has_news:
            raise Refused(f"{name} is already done. `aimem task start` takes it up again.")


def _started(ctx: Context) -> set[str]:
    """The tasks that `task start` began, in any checkout, and nobody has finished."""
    rows = ctx.db.rows(
        f"SELECT task FROM checkout WHERE workspace = ? AND task IS NOT NULL AND {_UNFINISHED}",
        (ctx.workspace,),
    )
    return {task for (task,) in rows}


def _task(
    name: str, memories: Sequence[Memory], resumed_at: int, current: bool, started: bool
) -> Task:
    ephemera = [m for m in memories if m.tier == "ephemera" and not m.pinned]
    outcome = next((m for m in reversed(memories) if m.kind == "outcome"), None)
    # What an agent says on its way out, after finishing, does not reopen the task.
    work = [m.created_at for m in memories if m.kind in ("note", "goal") and not m.pinned]
    state: TaskState = "active"
    if outcome and not started and outcome.created_at >= max([resumed_at, *work]):
        state = "done"
    elif not current and any(m.state == "hibernated" for m in ephemera):
        state = "hibernated"
    elif any(m.kind == "summary" and m.session is None for m in ephemera):
        state = "compacted"
    return Task(
        name=name,
        state=state,
        current=current,
        decisions=sum(m.tier == "decision" for m in memories),
        ephemera=len(ephemera),
        updated_at=max([resumed_at, *(m.updated_at for m in memories)]),
        outcome=outcome.text if outcome else None,
    )


def _finish(ctx: Context, task: str | None, text: str | None) -> Finished:
    anchors = record_anchors(ctx, text) if text else ()
    own = "m.task = ?" if task else "m.task IS NULL AND m.session = ?"
    params = (task or ctx.actor.session, ctx.now())
    with open_batch(ctx, "task done") as batch:
        permissions.enforce_rate_limit(ctx)
        # Lapsed ones too: they would otherwise wake if the task were taken up again.
        loose = f"{own} AND {LOOSE_EPHEMERA} AND m.state IN ('active', 'hibernated')"
        ephemera = ctx.memories(loose, params[:1], OLDEST_FIRST)
        decisions = ctx.memories(f"{own} AND m.tier = 'decision' AND {IS_ACTIVE}", params)
        said = text or _default_outcome(str(task), Digest.of(ephemera))
        id = add_to(batch, Draft(said, tier="fact", task=task, kind="outcome", anchors=anchors))
        if permissions.writes_are_held(ctx):  # Until the user agrees, nothing is thrown away.
            return Finished(task, find_memory(ctx, id), tuple(decisions), 0)
        batch.record(Change.to(memory, "discard", {"state": "expired"}) for memory in ephemera)
        ctx.db.run(
            "UPDATE checkout SET finished_by = ? "
            f"WHERE workspace = ? AND task = ? AND {_UNFINISHED}",
            (batch.id, ctx.workspace, task),
        )
        return Finished(task, find_memory(ctx, id), tuple(decisions), len(ephemera))


def _default_outcome(task: str, digest: Digest) -> str:
    goal = f" Its goal: {one_line(digest.goal).rstrip('.')}." if digest.goal else ""
    return f"Finished {task}.{goal}" + (f" It changed {digest.edited()}." if digest.files else "")
