"""Automatic upkeep, and starting, finishing and listing tasks."""

from __future__ import annotations

import builtins
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from aimem.store.base.errors import InvalidInput, Refused, StoreBusy
from aimem.store.base.model import UPKEEP, Memory
from aimem.store.base.text import one_line
from aimem.store.db import queries
from aimem.store.db.connection import Cache, Database
from aimem.store.db.queries import IS_ACTIVE, LOOSE_EPHEMERA, OLDEST_FIRST
from aimem.store.db.scope import Scope
from aimem.store.memories.curate import Draft, add_to
from aimem.store.memories.events import Step, chain_of
from aimem.store.memories.fields import clean_label, clean_text
from aimem.store.memories.writer import Change, Part, Writer
from aimem.store.upkeep.ephemera import (
    Digest,
    compactions,
    dead_closings,
    evictions,
    hibernations,
    own_closing,
    resume_task,
    sweep,
    wake_current,
)
from aimem.store.upkeep.failures import (
    fading_lessons,
    forget_abandoned_trails,
    learn_lesson,
    unlearned_signatures,
)
from aimem.store.upkeep.standing import awaiting_success
from aimem.store.verify.verdicts import Verifier

_EVICTED_AT_ONCE = 500
_UPKEEP_SLICE = 0.2
TaskState = Literal["active", "compacted", "hibernated", "done"]


def settlements(scope: Scope) -> list[Change]:
    """Settle what two devices' upkeep did to one memory. No person need be asked about that."""
    conflicted = scope.memories(queries.UNPINNED_CONFLICTS)
    return [change for memory in conflicted for change in _settlement(scope.db, memory)]


def _settlement(db: Database, memory: Memory) -> list[Change]:
    conflicts = chain_of(db, memory).conflicts()
    if not conflicts or any(
        s.event.author != UPKEEP for steps in conflicts.values() for s in steps
    ):
        return []
    fields = {name: max(steps, key=_worth).fields[name] for name, steps in conflicts.items()}
    return [Change.to(memory, "settle", fields)]


def _worth(step: Step) -> tuple[Any, ...]:
    """The side that keeps more wins. Both devices reach the same answer, so it stays settled."""
    details = step.fields.get("details") or {}
    count = details.get("count")
    return (
        step.fields.get("state") != "expired",
        bool(details.get("fix")),
        count if isinstance(count, int) else 0,
        step.event.id,
    )


class Report(NamedTuple):
    """What one run did, in memories."""

    woken: int = 0
    learned: int = 0  # Lessons made or brought up to date.
    summarised: int = 0  # Sessions that died without ending.
    hibernated: int = 0
    compacted: int = 0
    faded: int = 0
    evicted: int = 0
    deleted: int = 0
    finished: bool = True  # False if time ran out or the store was busy; the next run goes on.


def run_upkeep(writer: Writer, cache: Cache, deadline: float | None = None) -> Report:
    """Work until done. Past a `time.monotonic()` deadline, each job left gets one step only.

    So no job starves, however short the slices: each step is whole, and finds its own work again.
    Where the store cannot be written, as in an agent's sandbox, it does nothing.
    """
    if writer.db.is_copy or not writer.db.is_writable():
        return Report(finished=False)
    done: Counter[str] = Counter()
    finished = True
    try:
        done.update(_single_steps(writer))
        for name, steps in _long_jobs(writer, cache).items():
            for count in steps:
                done[name] += count
                if deadline is not None and time.monotonic() >= deadline:
                    finished = False
                    break
        forget_abandoned_trails(writer, cache, awaiting_success(writer, writer.settings))
    except StoreBusy:
        finished = False
    return Report(**done, finished=finished)


def close_session(writer: Writer) -> None:
    """The actor's session has ended: summarise it, and count its failures."""
    _apply(writer, own_closing)
    for signature in unlearned_signatures(writer):
        learn_lesson(writer, signature)


def _single_steps(writer: Writer) -> dict[str, int]:
    """These come first: an idle task's lapsed ephemera must be asleep before any are deleted."""
    _apply(writer, settlements)
    return {
        "woken": wake_current(writer),
        "summarised": _apply(writer, dead_closings)["summarise"],
        "hibernated": _apply(writer, hibernations)["hibernate"],
        "compacted": _apply(writer, compactions)["compact"],
        "faded": _apply(writer, fading_lessons)["fade"],
    }


def _long_jobs(writer: Writer, cache: Cache) -> dict[str, Iterator[int]]:
    """Each does a step when it is asked for its next count."""

    def evict() -> int:
        done = _apply(writer, lambda _: evictions(writer, writer.settings)[-_EVICTED_AT_ONCE:])
        return done["evict"]

    return {
        "evicted": iter(evict, 0),
        "learned": (1 for cause in unlearned_signatures(writer) if learn_lesson(writer, cause)),
        "deleted": iter(lambda: sweep(writer, cache), None),
    }


def _apply(writer: Writer, plan: Callable[[Writer], list[Change]]) -> Counter[str]:
    """Record a plan's changes, and count them by operation. No work takes no lock."""
    if not plan(writer):
        return Counter()
    with writer.batch("upkeep", "upkeep") as batch:
        changes = plan(writer)  # Again: somebody may have pinned one meanwhile.
        batch.record(changes)
    return Counter(change.op for change in changes)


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

    def __init__(self, writer: Writer, verifier: Verifier, cache: Cache) -> None:
        self._writer = writer
        self._verifier = verifier
        self._cache = cache

    def current(self) -> str | None:
        """The task started in this checkout, else its branch unless that is the default one."""
        return self._writer.current_task()

    def start(self, name: str) -> Task:
        """Make a task this checkout's own. One that hibernates comes back whole."""
        self._to_write()
        name = clean_label(name)
        if not name:
            raise InvalidInput("A task needs a name, as in `aimem task start auth-migration`.")
        with self._writer.db.writing():
            self._writer.db.run(queries.START_TASK, (name, self._writer.checkout.number))
            resume_task(self._writer, name)
        return next(task for task in self.list() if task.name == name)

    def done(self, outcome: str | None = None, *, name: str | None = None) -> Finished:
        """Finish a task, by default the current one: keep its outcome and decisions. One undo."""
        self._to_write()
        task = clean_label(name) if name else self.current()
        text = clean_text(outcome) if outcome and outcome.strip() else None
        if task is not None:
            self._require_unfinished(task, has_news=text is not None)
        elif self._writer.actor.is_user or not text:  # An agent with no task has its session.
            raise Refused("No task is under way. Start one with `aimem task start NAME`.")
        finished = self._finish(task, text)
        run_upkeep(self._writer, self._cache, time.monotonic() + _UPKEEP_SLICE)
        verified = self._verifier.checked([finished.outcome, *finished.decisions])
        return finished._replace(outcome=verified[0], decisions=tuple(verified[1:]))

    def list(self) -> builtins.list[Task]:
        """Every task that left anything or is under way: the current one, then the latest."""
        current = self.current()
        by_task: dict[str, builtins.list[Memory]] = defaultdict(builtins.list)
        for memory in self._writer.memories(
            queries.IN_TASKS, (self._writer.now(),), queries.OLDEST_FIRST
        ):
            by_task[str(memory.task)].append(memory)
        resumed = dict(self._writer.db.rows(queries.RESUMPTIONS, (self._writer.workspace,)))
        recent = self._writer.now() - self._writer.settings.review_after
        started = _started(self._writer)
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

    def _finish(self, task: str | None, text: str | None) -> Finished:
        anchors = self._verifier.record_anchors(text) if text else ()
        own = "m.task = ?" if task else "m.task IS NULL AND m.session = ?"
        params = (task or self._writer.actor.session, self._writer.now())
        with self._writer.batch("task done") as batch:
            self._writer.enforce_rate_limit()
            # Lapsed ones too: they would otherwise wake if the task were taken up again.
            loose = f"{own} AND {LOOSE_EPHEMERA} AND m.state IN ('active', 'hibernated')"
            ephemera = self._writer.memories(loose, params[:1], OLDEST_FIRST)
            decisions = self._writer.memories(
                f"{own} AND m.tier = 'decision' AND {IS_ACTIVE}", params
            )
            said = text or _default_outcome(str(task), Digest.of(ephemera))
            id = add_to(batch, Draft(said, tier="fact", task=task, kind="outcome", anchors=anchors))
            if self._writer.writes_are_held():  # Until the user agrees, nothing is thrown away.
                return Finished(task, self._writer.find(id), tuple(decisions), 0)
            batch.record(Change.to(memory, "discard", {"state": "expired"}) for memory in ephemera)
            self._writer.db.run(queries.FINISH_TASK, (batch.id, self._writer.workspace, task))
            return Finished(task, self._writer.find(id), tuple(decisions), len(ephemera))


def _started(scope: Scope) -> set[str]:
    """The tasks that `task start` began, in any checkout, and nobody has finished."""
    return set(scope.db.column(queries.STARTED_TASKS, (scope.workspace,)))


def _task(
    name: str, memories: Sequence[Memory], resumed_at: int, current: bool, started: bool
) -> Task:
    """A task's state is read from its memories."""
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


def _default_outcome(task: str, digest: Digest) -> str:
    goal = f" Its goal: {one_line(digest.goal).rstrip('.')}." if digest.goal else ""
    return f"Finished {task}.{goal}" + (f" It changed {digest.edited()}." if digest.files else "")
