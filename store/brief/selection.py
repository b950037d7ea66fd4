"""Chooses what one checkout puts in a brief, and says why each memory is there."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import takewhile

from aimem.store.base.model import Memory, Tier
from aimem.store.base.settings import Settings
from aimem.store.base.text import plural, short_span
from aimem.store.brief.candidates import Candidates, Rotation, ranked
from aimem.store.brief.cautions import CORRECTED, conflicts, corrections, sort_out
from aimem.store.brief.focus import Focus, folders_of, loads_with, names_in, naming, uses_a_name
from aimem.store.brief.page import BriefText, cost, inline
from aimem.store.brief.scheduler import Placing, Scheduler, describe_file
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.upkeep.standing import open_failures, renewed_at, unmerged, waking_ephemera

PINNED = "## Pinned"
OF_TASK = "## This task"
OF_FOLDER = "## This folder"
OF_CHANGES = "## Files changed on this branch"
OTHERS = "## Decisions and facts"
FAILED = "## Open failures"
INDEX = "## More, in files that you do not load"

# Parts of the budget. Room that its owner leaves unused goes to whatever else is waiting.
_CORRECTIONS = 0.3
_FAILURES = 0.15
_ROTATION = 0.2
_INDEX = 0.12
# Parts of what is left to schedule.
_ONE_AGENT = 0.5
_NEAR_FILES = 0.4
_OTHER_NOTES = 0.4
_WIDE_FILES = 0.2
_TOKENS_A_CANDIDATE = 16  # About the shortest entry, so that any one query can fill the page.
_FILES_NAMED = 4
_HERE, _CHANGED, _BESIDE_CHANGES = 3, 2, 1


def _braced(names: Sequence[str]) -> list[str]:
    """`lib/{a,b,c}/AGENTS.md`, for three or more that differ only in their last folder."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        alike = re.fullmatch(r"([^,{}]*/|)([^/,{}]+)/([^/,{}]+)", name)
        groups.setdefault((alike[1], alike[3]) if alike else (name,), []).append(name)
    found = []
    for ends, group in groups.items():
        folders = ",".join(name.rsplit("/", 2)[-2] for name in group if "/" in name)
        found += [f"{ends[0]}{{{folders}}}/{ends[1]}"] if len(group) > 2 else group
    return found


class Selection:
    """One checkout's part of a page. `lent_under` is the one heading of a submodule's parent."""

    def __init__(
        self,
        checkout: OpenCheckout,
        settings: Settings,
        page: BriefText,
        agent: str | None,
        loaded: Sequence[Memory],
        skip: Collection[str],
        *,
        tier: Tier | None,
        deadline: float | None,
        lent_under: str = "",
    ) -> None:
        scope = checkout.scope
        self._checkout, self._page, self._tier, self._deadline = checkout, page, tier, deadline
        self._lent_under = lent_under
        self._task = task = scope.current_task()
        self._focus = Focus(checkout, deadline)
        self._its_own = set() if lent_under else self._loaded_on_touch(agent)
        near = [name for name in self._near_files if name in self._its_own]
        loaded = [*loaded, *(m for name in near for m in checkout.scope.statements_of(name))]
        self._standing, self._outdated = sort_out(scope, loaded)
        known = [*page.memories, *self._standing]
        skip = {*skip, *(memory.id for memory in known)}

        size = page.budget // _TOKENS_A_CANDIDATE
        self._candidates = Candidates(scope, size=size, task=task, tier=tier, skip=skip)
        self._near: dict[str, tuple[int, str]] = {}  # By id: how near to the work, and why.
        self._woken, self._failures = self._unindexed(settings, skip)
        self._pins = self._candidates.pins()
        self._stated = self._candidates.files()
        extra = [*self._woken, *self._near_notes()] if self._total else []
        nearness = {id: level for id, (level, _) in self._near.items()}
        queue = ranked(self._candidates, settings, scope.now(), extra, nearness)
        self._queue = [m for m in queue if m.id in nearness or not self._is_elsewhere(m)]
        self._by_rank = {memory.id for memory in self._queue}
        self._rotation = Rotation(scope, checkout.cache, agent, self._candidates)
        read = self._candidates.statements
        self._files_near = read([name for name in self._near_files if name in self._stated])
        self._files_wide = read(sorted(self._stated.keys() - self._focus.scoped.keys(), key=len))

        notes = [*self._pins, *self._queue, *self._failures, *self._rotation.queue]
        tasks = {memory.task for memory in notes} - {task}
        self._unmerged = unmerged(scope, checkout.cache, filter(None, tasks))
        stated = [m for each in (self._files_near | self._files_wide).values() for m in each]
        reader = f"{agent} {checkout.mirror.start}"
        warnings = conflicts(checkout, [*notes, *stated, *known], deadline, reader=reader)
        self._scheduler = Scheduler(checkout, page, self._place, known, warnings, deadline)
        self._uncorrected = 0

    @property
    def is_empty(self) -> bool:
        return not self._total

    @property
    def left_out(self) -> int:
        return self._uncorrected + max(self._total - len(self._scheduler.settled), 0)

    def lead(self, keep: int = 0) -> None:
        """Pins and corrections, which nothing else may crowd out."""
        self._scheduler.serve(self._pins, keep=keep, width=self._width_of_pins())
        keep = max(self._page.room - self._part(_CORRECTIONS), keep)
        found = corrections(self._checkout.verifier, self._standing, self._outdated, self._deadline)
        found = [(memory, text) for memory, text in found if self._tier in (None, memory.tier)]
        heading, why = self._lent_under or CORRECTED, "You load this line, and it no longer holds."
        added = {
            memory.id
            for memory, text in found
            if self._page.add(heading, text, memory, keep=keep, context=(), reason=why)
        }
        heirs = [heir for memory, heir in self._outdated if heir and memory.id in added]
        self._near |= {heir.id: (0, "It supersedes a line that you load.") for heir in heirs}
        self._scheduler.serve(heirs)
        self._uncorrected = len(found) - len(added)

    def fill(self, keep: int = 0) -> None:
        """Serve the rest, leaving `keep` bytes. Each kind leaves a part for those after it."""
        scheduler, page, queue, failures = self._scheduler, self._page, self._queue, self._failures
        room = max(page.room - keep, 0)
        unqueued = [m for m in self._rotation.queue if m.id not in self._by_rank]
        is_crowded = bool(unqueued) or self._needs(queue, room) >= room
        for_rotation = (
            min(self._part(_ROTATION), room // 2) if is_crowded and self._rotation.queue else 0
        )
        for_failures = self._needs(failures, min(self._part(_FAILURES), room // 4))
        room -= for_rotation + for_failures
        last = keep + for_rotation + for_failures
        first = [*takewhile(lambda m: m.id in self._near or m.task == (self._task or ""), queue)]
        share = int(room * _ONE_AGENT)

        near, wide = ([*map(len, files.values())] for files in (self._files_near, self._files_wide))
        for_near = min(sum(near) * page.width, int(room * _NEAR_FILES))
        scheduler.serve(first, keep=last + for_near, share=share)
        for_wide = min(sum(wide) * page.width, int(room * _WIDE_FILES))
        for_others = self._needs([m for m in queue if not m.source], int(room * _OTHER_NOTES))
        scheduler.serve_files(self._files_near, self._stands_out, keep=last + for_others)
        scheduler.serve(queue, keep=last + for_wide, share=share)
        scheduler.serve(queue, keep=last + for_wide)
        self._serve_wide_files(last)
        scheduler.serve(failures, keep=keep + for_rotation, width=page.width // 2)
        scheduler.serve(self._rotation.queue, keep=keep)
        scheduler.serve([*failures, *queue], keep=keep)
        scheduler.serve_files(self._files_near, self._stands_out, keep=keep)
        self._serve_wide_files(keep)

    @property
    def room_for_index(self) -> int:
        names = [*self._files_near, *self._files_wide, *self._files_apart]
        return min(sum(cost(name) + 30 for name in names) + 100, self._part(_INDEX)) * bool(names)

    def index(self) -> None:
        """Name the files that hold more, so that the agent can read one when it needs to."""
        settled, files = self._scheduler.settled, self._files_near | self._files_wide
        more = Counter({n: self._stated[n] - sum(m.id in settled for m in files[n]) for n in files})
        begun = [f"{inline(name, None)} ({count})" for name, count in more.items() if count > 0]
        if len(begun) > _FILES_NAMED:
            begun[_FILES_NAMED:] = [plural(len(begun) - _FILES_NAMED, "other file")]
        why = "These bear on your work, and hold more than was given."
        if begun:
            self._page.add(INDEX, f"- Not all given: {', '.join(begun)}", reason=why)
        described = _braced([describe_file(self._checkout, name) for name in self._files_apart])
        why = "These are about other files than those in hand."
        room = min(self._page.room, self._part(_INDEX)) - cost(INDEX)
        for count in range(min(len(described), room // 10), 0, -1):
            rest = [f"{len(described) - count} more"] if count < len(described) else []
            line = f"- Read before you work there: {'; '.join([*described[:count], *rest])}"
            if cost(line) <= room and self._page.add(INDEX, line, reason=why):
                break

    def advance_rotation(self) -> None:
        self._rotation.advance(self._scheduler.settled)

    @cached_property
    def _total(self) -> int:
        return self._candidates.count() + len(self._woken) + len(self._failures)

    @cached_property
    def _near_files(self) -> list[str]:
        """A changed file's own notes come before those of the wider folder."""
        here, changed = self._focus.here, self._focus.about_changes
        return list(dict.fromkeys([*here[:1], *changed, *here]))

    @cached_property
    def _files_apart(self) -> list[str]:
        """Those of other folders and patterns, the nearest first."""
        focus = self._focus

        def distance(name: str) -> tuple[int, bool, str]:
            ways = ([f"{focus.folder}/", folder] for folder in folders_of(focus.scoped[name]))
            shared = max(os.path.commonprefix(way).count("/") for way in ways)
            return -shared, name[0] == ".", name

        apart = (n for n in self._stated if focus.is_apart(n) and focus.scoped[n])
        return sorted(set(apart) - self._its_own, key=distance)

    def _loaded_on_touch(self, agent: str | None) -> set[str]:
        """The files that the agent will load by itself as soon as they matter."""
        focus, mirror = self._focus, self._checkout.mirror
        own = set()
        for name, globs in focus.scoped.items():
            places = focus.about_changes.get(name) or folders_of(globs)
            is_anywhere = name in focus.here or "" in places
            if loads_with(mirror, agent, name, [f"{focus.folder}/"] if is_anywhere else places):
                own.add(name)
        return own - set(mirror.loaded_lines(agent or ""))

    def _is_elsewhere(self, memory: Memory) -> bool:
        name = memory.source.path if memory.source else ""
        return self._focus.is_apart(name) or name in self._its_own

    def _near_notes(self) -> list[Memory]:
        """Those that name the folder or a changed file. It notes why."""
        focus, candidates = self._focus, self._candidates
        for each in naming(self._checkout, focus.changed, 2 * candidates.size, self._deadline):
            name = each.memory.source.path if each.memory.source else ""
            if each.folder and not name:
                why = f"It names {each.subject}, which holds the changed {each.path}."
                self._near[each.memory.id] = _BESIDE_CHANGES, why
            elif not (each.folder or name in self._its_own or name in self._near_files):
                self._near[each.memory.id] = _CHANGED, f"It names {each.path}, which has changed."
        inside = candidates.inside(focus.folder)
        for memory in inside:
            level, why = self._near.get(memory.id, (0, ""))
            why = why or f"It names something in {focus.folder}/, where you are."
            self._near[memory.id] = _HERE + level, why
        return [*inside, *candidates.among(self._near)]

    def _unindexed(
        self, settings: Settings, skip: Collection[str]
    ) -> tuple[list[Memory], list[Memory]]:
        """The notes of a task just resumed, which a read cannot wake, and the open failures."""
        scope = self._checkout.scope
        found = [
            memory
            for memory in (*open_failures(scope), *waking_ephemera(scope, settings, self._task))
            if memory.id not in skip and not memory.pinned and self._tier in (None, memory.tier)
        ]
        failures = [m for m in found if m.kind == "failure" and m.details.get("open")]
        failures.sort(key=lambda failure: failure.task != self._task)
        return [m for m in found if m.kind in ("note", "summary")], failures

    def _needs(self, memories: Sequence[Memory], most: int) -> int:
        """The room that those not yet served would take, or `most`."""
        needed = 0
        for memory in memories:
            if memory.id not in self._scheduler.settled and needed < most:
                needed += self._scheduler.size_of(memory) + (0 if needed else cost(OTHERS))
        return min(needed, most)

    def _width_of_pins(self) -> int:
        """Pins are whole, unless that would crowd out another pin."""
        page, pins = self._page, self._pins
        if sum(self._scheduler.size_of(pin, page.size) for pin in pins) + len(PINNED) < page.room:
            return page.size
        return max(page.room * 2 // 3 // len(pins), page.width) if pins else page.width

    @cached_property
    def _changed_names(self) -> set[str]:
        return names_in(self._focus.changed)

    def _stands_out(self, text: str) -> bool:
        return uses_a_name(text, self._changed_names)

    def _serve_wide_files(self, keep: int) -> None:
        """An agent with instructions of its own is not given odd pages of another's manual."""
        folder, files = self._focus.folder, self._files_wide
        size = sum(
            cost(memory.id) + cost(memory.text) for each in files.values() for memory in each
        )
        self._scheduler.serve_files(
            files,
            lambda text: self._stands_out(text) or (bool(folder) and f"{folder}/" in text),
            keep=keep,
            describe=not self._standing or size < self._page.size // 2,
        )

    def _place(self, memory: Memory) -> Placing:
        task = memory.task
        labels = [f"from {inline(task)}, not merged"] if task and task in self._unmerged else []
        heading, reason = self._section_of(memory)
        return Placing(self._lent_under or heading, reason, labels)

    def _section_of(self, memory: Memory) -> tuple[str, str]:
        focus, name = self._focus, memory.source.path if memory.source else ""
        level, why = self._near.get(memory.id, (0, ""))
        if memory.pinned:
            return PINNED, "It is pinned."
        if memory.kind == "failure":
            return FAILED, "The command has not succeeded since."
        if memory.task and memory.task == self._task:
            return OF_TASK, f"It belongs to the task {memory.task}."
        if name in focus.here:
            return OF_FOLDER, f"Its file is about {focus.folder}/, where you are."
        if name in focus.about_changes:
            return (
                OF_CHANGES,
                f"Its file is about {focus.about_changes[name][0]}, which has changed.",
            )
        if why:
            return (OF_FOLDER if level >= _HERE else OF_CHANGES if level else OTHERS), why
        if name:
            return OTHERS, "Its file is about the whole workspace, and you do not load this line."
        if memory.id not in self._by_rank:
            return OTHERS, "It is its turn in the rotation."
        if memory.tier == "decision":
            return OTHERS, "It is a decision, and those do not fade."
        age = short_span(self._checkout.scope.now() - renewed_at(memory))
        verb = "confirmed" if memory.confirmed_at else "written"
        return OTHERS, f"It was {verb} by {memory.updated_by} (age: {age}), and is in no file."

    def _part(self, share: float) -> int:
        return int(self._page.size * share)
