"""The brief: what an agent is told at the start of work, and how the budget is shared out."""

from collections.abc import Collection, Sequence
from functools import partial

from aimem.store.base.model import Memory, Tier
from aimem.store.base.wording import BRIEF_TITLE
from aimem.store.brief import delivery
from aimem.store.brief.candidates import Candidates
from aimem.store.brief.corrections import Outdated, corrections, sort_out
from aimem.store.brief.entries import inline
from aimem.store.brief.handoff import Handoff
from aimem.store.brief.page import Brief, Page
from aimem.store.brief.ranking import ranked
from aimem.store.brief.rotation import Rotation
from aimem.store.brief.scheduler import Scheduler
from aimem.store.context import Context
from aimem.store.sources.loading import loaded_by
from aimem.store.upkeep.branches import unmerged
from aimem.store.upkeep.dormancy import returning
from aimem.store.upkeep.episodes import open_failures
from aimem.store.upkeep.usage import record_served

# Parts of the budget. Room that its owner leaves unused goes to whatever else is waiting.
_HANDOFF = 0.75
_CORRECTIONS = 0.3
_FAILURES = 0.15
_ROTATION = 0.2
_ONE_AGENT = 0.5  # Of what is left to schedule.
_TOKENS_A_CANDIDATE = 16  # About the shortest entry, so that any one query can fill the page.

_PINNED = "## Pinned"
_CORRECTED = "## Corrections to files that you load"
_OF_TASK = "## This task"
_OTHERS = "## Decisions and facts"
_FAILED = "## Open failures"


def session_brief(ctx: Context, *, fresh: bool, deadline: float | None = None) -> Brief:
    """What a hook gives the actor's session. Its text is empty when there is nothing to say.

    A fresh session takes the waiting handoff; any other is given again the one that it took.
    """
    agent = delivery.reader(ctx.actor.name)
    handoff = delivery.for_session(ctx, agent, fresh=fresh, deadline=deadline)
    brief = Composer(ctx, agent, session_budget(ctx, agent), deadline=deadline).compose(handoff)
    is_silent = not (handoff or brief.memories or brief.left_out)
    return brief._replace(text="", tokens=0) if is_silent else brief


def session_budget(ctx: Context, agent: str | None) -> int:
    """The budget, but never more than the agent takes whole from a hook."""
    from aimem.store.agents.registry import VENDORS

    vendor = VENDORS.get(agent or "")
    return min(ctx.settings.budget, vendor.most_tokens) if vendor else ctx.settings.budget


class Composer:
    """Makes one brief."""

    def __init__(
        self,
        ctx: Context,
        agent: str | None,
        budget: int,
        *,
        limit: int | None = None,
        tier: Tier | None = None,
        deadline: float | None = None,
    ) -> None:
        self._ctx = ctx
        self._agent = agent
        self._tier = tier
        self._deadline = deadline
        self._task = ctx.current_task()
        headings = [*delivery.HEADINGS, _PINNED, _CORRECTED, _OF_TASK, _OTHERS, _FAILED]
        self._page = Page(budget, self._title(), headings, limit)

    def compose(self, handoff: Handoff | None, *, record_use: bool = True) -> Brief:
        ctx, page = self._ctx, self._page
        left_out = delivery.put(page, handoff, self._part(1 - _HANDOFF)) if handoff else 0
        loaded = loaded_by(ctx, self._agent) if self._agent else []
        standing, outdated = sort_out(ctx, loaded)
        known = [*page.memories, *standing]
        skip = {memory.id for memory in known}
        skip |= delivery.stands_for(ctx, handoff) if handoff else set()
        size = page.budget // _TOKENS_A_CANDIDATE
        candidates = Candidates(ctx, size=size, task=self._task, tier=self._tier, skip=skip)
        woken, failures = self._unindexed(skip)
        pins, queue = candidates.pins(), ranked(ctx, candidates, woken, self._deadline)
        rotation = Rotation(ctx, self._agent, candidates)
        tasks = {memory.task for memory in (*pins, *queue, *failures, *rotation.queue)}
        place = partial(self._place, unmerged(ctx, filter(None, tasks - {self._task})))

        scheduler = Scheduler(ctx, page, place, known, self._deadline)
        scheduler.serve(pins, width=self._width_of_pins(pins, scheduler))
        left_out += self._correct(standing, outdated, scheduler)
        self._schedule(scheduler, queue, failures, rotation)
        page.keep_files_together(_OTHERS)

        total = candidates.count() + len(woken) + len(failures)
        left_out += max(total - len(scheduler.settled), 0)
        brief = page.finish(left_out, "Nothing more is remembered here.")
        if record_use:
            record_served(ctx, [memory.id for memory in brief.memories])
            rotation.advance(scheduler.settled)
        return brief

    def _unindexed(self, skip: Collection[str]) -> tuple[list[Memory], list[Memory]]:
        """The notes of a task just resumed, which a read cannot wake, and the open failures."""
        found = [
            memory
            for memory in (*open_failures(self._ctx), *returning(self._ctx, self._task))
            if memory.id not in skip and not memory.pinned and self._tier in (None, memory.tier)
        ]
        failures = [m for m in found if m.kind == "failure" and m.details.get("open")]
        failures.sort(key=lambda failure: failure.task != self._task)
        return [m for m in found if m.kind in ("note", "summary")], failures

    def _schedule(
        self, scheduler: Scheduler, queue: list[Memory], failures: list[Memory], rotation: Rotation
    ) -> None:
        for_rotation = min(self._part(_ROTATION), self._page.room // 2)
        needed = sum(map(scheduler.size_of, failures)) + len(_FAILED) + 1 if failures else 0
        for_failures = min(needed, self._part(_FAILURES), self._page.room // 4)
        keep = for_rotation + for_failures
        scheduler.serve(queue, keep=keep, share=int((self._page.room - keep) * _ONE_AGENT))
        scheduler.serve(queue, keep=keep)
        scheduler.serve(failures, keep=for_rotation, width=self._page.width // 2)
        scheduler.serve(rotation.queue)
        scheduler.serve([*failures, *queue])

    def _width_of_pins(self, pins: Sequence[Memory], scheduler: Scheduler) -> int:
        """Pins are whole, unless that would crowd out another pin."""
        page = self._page
        if sum(scheduler.size_of(pin, page.size) for pin in pins) + len(_PINNED) < page.room:
            return page.size
        return max(page.room * 2 // 3 // len(pins), page.width) if pins else page.width

    def _correct(
        self, standing: Sequence[Memory], outdated: Sequence[Outdated], scheduler: Scheduler
    ) -> int:
        """Add the corrections, and say how many did not fit."""
        keep = max(self._page.room - self._part(_CORRECTIONS), 0)
        found = corrections(self._ctx, standing, outdated, self._deadline)
        found = [(memory, text) for memory, text in found if self._tier in (None, memory.tier)]
        added = {m.id for m, text in found if self._page.add(_CORRECTED, text, m, keep=keep)}
        scheduler.serve([heir for memory, heir in outdated if heir and memory.id in added])
        return len(found) - len(added)

    def _place(self, branches: Collection[str], memory: Memory) -> tuple[str, Sequence[str]]:
        task = memory.task
        labels = [f"from {inline(task)}, not merged"] if task and task in branches else []
        if memory.pinned:
            return _PINNED, labels
        if memory.kind == "failure":
            return _FAILED, labels
        return (_OF_TASK if task and task == self._task else _OTHERS), labels

    def _part(self, share: float) -> int:
        return int(self._page.size * share)

    def _title(self) -> str:
        task = f", task {inline(self._task)}" if self._task else ""
        return f"{BRIEF_TITLE}{inline(self._ctx.checkout.workspace.name)}{task}"
