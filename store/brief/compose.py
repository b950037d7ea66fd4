"""The brief: what an agent is told at the start of work or asks for, within a budget."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import BRIEF_TITLE, Memory, Tier, is_same_statement, parse_tier
from aimem.store.base.settings import Settings
from aimem.store.base.text import spoken_form
from aimem.store.brief.candidates import Candidates, Rotation, agent_behind, ranked
from aimem.store.brief.handoff import (
    HANDOFF_HEADINGS,
    Delivery,
    Handoff,
    agent_of,
    put_handoff,
    stands_for,
)
from aimem.store.brief.page import Brief, BriefText, cost, entry, findings, inline, matches_page
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.upkeep.standing import open_failures, record_served, unmerged, waking_ephemera
from aimem.store.verify.verdicts import Verifier, is_withheld

if TYPE_CHECKING:  # Only a query pays for loading the search.
    from aimem.store.search.find import Search

_OPENING_WIDTH = 48  # An agent sees no line numbers, so it needs the first words too.
Placing = Callable[[Memory], tuple[str, Sequence[str]]]  # A memory's heading, and its labels.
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
_MATCHES = 10


class Outdated(NamedTuple):
    statement: Memory
    successor: Memory | None


def sort_out(scope: Scope, loaded: Sequence[Memory]) -> tuple[list[Memory], list[Outdated]]:
    """The statements that still stand, and those that were expired or superseded.

    One that was merged with its duplicate stands: it is as true as before. So does one that gave
    way to a line which this checkout's files do not hold.
    """
    standing, outdated = [m for m in loaded if m.state == "active"], []
    for memory in loaded:
        if memory.state in ("expired", "superseded"):
            successor = scope.successor_of(memory)
            is_alone = memory.state == "superseded" and not (successor or scope.heirs_of(memory))
            if is_alone or (successor and _repeats(memory.text, successor.text)):
                standing.append(memory)
            else:
                outdated.append(Outdated(memory, successor))
    return standing, outdated


def corrections(
    verifier: Verifier,
    standing: Sequence[Memory],
    outdated: Sequence[Outdated],
    deadline: float | None,
) -> list[tuple[Memory, str]]:
    """Each statement that is stale or outdated, with its entry; pins first."""
    verified = verifier.checked(standing, deadline=deadline)
    found = [(m, f"{_place(m)} {'; '.join(findings(m))}") for m in verified if m.check.stale]
    for memory, successor in outdated:
        opening = inline(memory.text, _OPENING_WIDTH)
        verdict = f"is superseded by {successor.id}" if successor else "no longer applies"
        found.append((memory, f"{_place(memory)} “{opening}” {verdict}"))
    return sorted(found, key=lambda pair: not pair[0].pinned)


def _repeats(one: str, other: str) -> bool:
    if spoken_form(one) == spoken_form(other):
        return True
    from aimem.store.upkeep.compare import are_duplicates  # Compiles its patterns.

    return are_duplicates(one, other)


def _place(memory: Memory) -> str:
    return f"- [{memory.id}] {inline(str(memory.source), None)}:"


class Scheduler:
    def __init__(
        self,
        verifier: Verifier,
        page: BriefText,
        place: Placing,
        known: Iterable[Memory],
        deadline: float | None,
    ) -> None:
        """`known` is what the agent has already: the same statement is not said again."""
        self._verifier = verifier
        self._page = page
        self._place = place
        self._deadline = deadline
        self._said: dict[str, list[Memory]] = defaultdict(list)
        for memory in known:
            self._note_said(memory)
        self._checked: dict[str, Memory] = {}
        self._plain: dict[tuple[str, int], str] = {}
        self._spent: Counter[str | None] = Counter()
        self.settled: set[str] = set()  # Served, withheld, or the twin of one that is served.

    def serve(
        self, queue: Sequence[Memory], *, keep: int = 0, share: int = 0, width: int = 0
    ) -> None:
        """Serve what fits, in order, leaving `keep` bytes. No agent's memories may pass `share`.

        A memory whose anchored lines were edited goes to the back of its queue.
        """
        width = width or self._page.width
        waiting, demoted = list(queue), list[Memory]()
        while planned := self._plan(waiting, keep, share, width):
            for memory in self._verified(planned):
                if memory.check.status == "changed" and not memory.pinned:
                    demoted.append(memory)
                else:
                    self._put(memory, keep, width)
            tried = {memory.id for memory in planned}
            waiting = [memory for memory in waiting if memory.id not in tried]
        for memory in self._plan(demoted, keep, share, width):
            self._put(memory, keep, width)

    def size_of(self, memory: Memory, width: int = 0) -> int:
        """What it would take of the page, with no label or finding."""
        return cost(self._plain_entry(memory, width or self._page.width))

    def _plain_entry(self, memory: Memory, width: int) -> str:
        if (memory.id, width) not in self._plain:
            self._plain[memory.id, width] = entry(memory, width)
        return self._plain[memory.id, width]

    def _plan(self, queue: Sequence[Memory], keep: int, share: int, width: int) -> list[Memory]:
        """Those that would fit, were they all to hold."""
        room, spent, planned = self._page.room - keep, self._spent.copy(), []
        for memory in queue:
            # Most of a queue comes too late, and need not be laid out to see that.
            least = len(memory.id) + min(len(memory.text), width) // 2
            if memory.id in self.settled or room < least:
                continue
            size, agent = self.size_of(memory, width), agent_behind(memory)
            if size <= room and not (share and agent and spent[agent] + size > share):
                planned.append(memory)
                room -= size
                spent[agent] += size
        return planned

    def _verified(self, memories: list[Memory]) -> list[Memory]:
        new = [memory for memory in memories if memory.id not in self._checked]
        self._checked |= {m.id: m for m in self._verifier.checked(new, deadline=self._deadline)}
        return [self._checked[memory.id] for memory in memories]

    def _note_said(self, memory: Memory) -> None:
        if memory.kind == "note":
            self._said[spoken_form(memory.words)].append(memory)

    def _put(self, memory: Memory, keep: int, width: int) -> None:
        if is_withheld(memory):
            self._page.withhold(memory)
        elif not any(is_same_statement(memory, m) for m in self._said[spoken_form(memory.words)]):
            heading, labels = self._place(memory)
            is_plain = not (labels or memory.check.findings)
            text = self._plain_entry(memory, width) if is_plain else entry(memory, width, *labels)
            if not self._page.add(heading, text, memory, keep=keep):
                return
            self._note_said(memory)
            if not memory.pinned:
                self._spent[agent_behind(memory)] += cost(text)
        self.settled.add(memory.id)


def session_brief(
    writer: Writer,
    verifier: Verifier,
    mirror: Mirror,
    cache: Cache,
    *,
    fresh: bool,
    deadline: float | None = None,
) -> Brief:
    """What a hook gives the actor's session. Its text is empty when there is nothing to say.

    A fresh session takes the waiting handoff; any other is given again the one that it took.
    """
    agent = agent_of(writer.actor.name)
    handoff = Delivery(writer, verifier, cache).for_session(agent, fresh=fresh, deadline=deadline)
    brief = Composer(
        writer,
        verifier,
        mirror,
        cache,
        writer.settings,
        agent,
        session_budget(writer.settings, agent),
        deadline=deadline,
    ).compose(handoff)
    is_silent = not (handoff or brief.memories or brief.left_out)
    return brief._replace(text="", tokens=0) if is_silent else brief


def session_budget(settings: Settings, agent: str | None) -> int:
    """The budget, but never more than the agent takes whole from a hook."""
    from aimem.store.agents.registry import VENDORS

    vendor = VENDORS.get(agent or "")
    return min(settings.budget, vendor.most_tokens) if vendor else settings.budget


class Composer:
    """Makes one brief."""

    def __init__(
        self,
        scope: Scope,
        verifier: Verifier,
        mirror: Mirror,
        cache: Cache,
        settings: Settings,
        agent: str | None,
        budget: int,
        *,
        limit: int | None = None,
        tier: Tier | None = None,
        deadline: float | None = None,
    ) -> None:
        self._scope = scope
        self._verifier = verifier
        self._mirror = mirror
        self._cache = cache
        self._settings = settings
        self._agent = agent
        self._tier = tier
        self._deadline = deadline
        self._task = scope.current_task()
        headings = [*HANDOFF_HEADINGS, _PINNED, _CORRECTED, _OF_TASK, _OTHERS, _FAILED]
        self._page = BriefText(budget, self._title(), headings, limit)

    def compose(self, handoff: Handoff | None, *, record_use: bool = True) -> Brief:
        page = self._page
        left_out = put_handoff(page, handoff, self._part(1 - _HANDOFF)) if handoff else 0
        loaded = self._mirror.loaded_by(self._agent) if self._agent else []
        standing, outdated = sort_out(self._scope, loaded)
        known = [*page.memories, *standing]
        skip = {memory.id for memory in known}
        skip |= stands_for(self._scope, handoff) if handoff else set()
        size = page.budget // _TOKENS_A_CANDIDATE
        candidates = Candidates(self._scope, size=size, task=self._task, tier=self._tier, skip=skip)
        woken, failures = self._unindexed(skip)
        pins, queue = (
            candidates.pins(),
            ranked(self._scope, self._cache, self._settings, candidates, woken, self._deadline),
        )
        rotation = Rotation(self._scope, self._cache, self._agent, candidates)
        tasks = {memory.task for memory in (*pins, *queue, *failures, *rotation.queue)}
        place = partial(
            self._place, unmerged(self._scope, self._cache, filter(None, tasks - {self._task}))
        )

        scheduler = Scheduler(self._verifier, page, place, known, self._deadline)
        scheduler.serve(pins, width=self._width_of_pins(pins, scheduler))
        left_out += self._correct(standing, outdated, scheduler)
        self._schedule(scheduler, queue, failures, rotation)
        page.keep_files_together(_OTHERS)

        total = candidates.count() + len(woken) + len(failures)
        left_out += max(total - len(scheduler.settled), 0)
        brief = page.finish(left_out, "Nothing more is remembered here.")
        if record_use:
            record_served(self._scope, self._cache, [memory.id for memory in brief.memories])
            rotation.advance(scheduler.settled)
        return brief

    def _unindexed(self, skip: Collection[str]) -> tuple[list[Memory], list[Memory]]:
        """The notes of a task just resumed, which a read cannot wake, and the open failures."""
        found = [
            memory
            for memory in (
                *open_failures(self._scope),
                *waking_ephemera(self._scope, self._settings, self._task),
            )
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
        found = corrections(self._verifier, standing, outdated, self._deadline)
        found = [(memory, text) for memory, text in found if self._tier in (None, memory.tier)]
        add = partial(self._page.add, _CORRECTED, keep=keep, context=())  # The file gives it.
        added = {memory.id for memory, text in found if add(text, memory)}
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
        return f"{BRIEF_TITLE}{inline(self._scope.checkout.workspace.name)}{task}"


class Briefs:
    """`store.briefs`"""

    def __init__(
        self,
        writer: Writer,
        verifier: Verifier,
        mirror: Mirror,
        search: Callable[[], Search],
        cache: Cache,
    ) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror
        self._search = search
        self._cache = cache

    def compose(
        self,
        query: str = "",
        *,
        agent: str | None = None,
        budget: int | None = None,
        limit: int | None = None,
        tier: str | None = None,
        semantic: bool = False,
        deadline: float | None = None,
        record_use: bool = True,
    ) -> Brief:
        """The brief for `agent`, by default the actor, or the best matches for a query."""
        if limit is not None and limit < 0:
            raise InvalidInput(f"{limit} is not a limit. Give a count, or 0 for no limit.")
        budget = self._writer.settings.budget if budget is None else budget
        only = parse_tier(tier) if tier else None
        if query.strip():
            limit = _MATCHES if limit is None else limit
            gone: list[Memory] = []
            found = self._search().find(
                query,
                limit=limit,
                tier=only,
                semantic=semantic,
                deadline=deadline,
                withheld=gone,
            )
            # Asking for `is:held` must not get an agent what nobody has approved.
            brief = matches_page([m for m in (*found, *gone) if m.state != "held"], budget)
            if record_use:
                self.record_use(memory.id for memory in brief.memories)
            return brief
        from aimem.store.brief.handoff import agent_of

        reader = agent_of(agent or self._writer.actor.name)
        composer = Composer(
            self._writer,
            self._verifier,
            self._mirror,
            self._cache,
            self._writer.settings,
            reader,
            budget,
            limit=limit,
            tier=only,
            deadline=deadline,
        )
        handoff = (
            None
            if only
            else Delivery(self._writer, self._verifier, self._cache).on_request(
                reader, take=record_use, deadline=deadline
            )
        )
        return composer.compose(handoff, record_use=record_use)

    def record_use(self, ids: Iterable[str]) -> None:
        """Note that an agent was served these, for a caller that answers first."""
        record_served(self._writer, self._cache, list(ids))
