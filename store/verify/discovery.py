"""Works out what the references of a memory meant when it was written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from aimem.store.base.ids import text_key
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.verify.disk.authorship import Authorship
from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.past import Past
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.referring import Reading
from aimem.store.verify.remembered import Remembered
from aimem.store.verify.resolver import Reference, Sighting, is_commit_id
from aimem.store.verify.scene import Scene
from aimem.store.verify.survey import Survey
from aimem.store.verify.verdicts import is_inferred

_BLAMES_AT_ONCE = 4


class Tie(NamedTuple):
    """A reference with its sighting, if it ever resolved. A given anchor stands on no line."""

    reference: Reference
    seen: Sighting | None
    given: bool = False


def recorded_ties(memory: Memory) -> list[Tie]:
    ties = [
        Tie(Reference(kind, subject), Sighting.from_json(seen), given)
        for kind, subject, given, seen in memory.anchors or ()
        if kind in RESOLVERS  # A later release may have written others.
    ]
    if memory.source and ties:  # Confirming a line says nothing of how it is reworded later.
        wording = text_key(memory.text)
        return [tie for tie in ties if tie.given or (tie.seen and tie.seen.wording == wording)]
    return ties


def identity(reference: Reference, seen: Sighting | None = None) -> tuple[str, str, str]:
    """The same for a reference and for the anchor that was recorded from it."""
    return reference.kind, reference.subject, seen.said if seen else reference.said


def locate(reference: Reference, tree: Tree, commit: str, checkout: str = "") -> Sighting | None:
    seen = RESOLVERS[reference.kind].locate(reference, tree)
    return seen and seen._replace(said=reference.said, commit=commit, checkout=checkout)


def locate_now(reference: Reference, scene: Scene, tree: Tree | None = None) -> Sighting | None:
    head = scene.history.head if scene.history else ""
    return locate(reference, tree or scene.now, head, scene.checkout)


def expect(survey: Survey, ties: Iterable[Tie]) -> None:
    survey.words.expect(
        word
        for reference, seen, _ in ties
        for word in RESOLVERS[reference.kind].words(seen.name if seen else reference.claim)
    )


class _Open(NamedTuple):
    """A reference that only history can settle."""

    memory: Memory
    reference: Reference


class Discovery:
    def __init__(self, ctx: Context, scene: Scene) -> None:
        self._ctx, self._scene = ctx, scene
        self._survey = ctx.keep(Survey)
        self._space = ctx.keep(Remembered).space("sightings")
        self._lately = self._survey.lately()
        self._reading = Reading(ctx)
        self._authorships: dict[str, Future[Authorship]] = {}
        self._seen: dict[str, dict[str, Sighting | None]] = {}  # By memory and by reference.

    def ties(self, memories: Sequence[Memory], *, fresh: bool = False) -> dict[str, list[Tie]]:
        """By id. What has been found once is remembered, and so watched from then on."""
        references = {}
        for memory in filter(is_inferred, memories):
            self._survey.check_time()
            references[memory.id] = self._reading.references(memory)
        stored = self._ctx.cache.get_many(self._space, references)
        for id, listed in references.items():
            known = stored.get(id, {})
            self._seen[id] = {
                r.key: Sighting.from_json(known[r.key]) if known[r.key] else None
                for r in listed
                if r.key in known and (known[r.key] or not (fresh or _is_awaited(r)))
            }
        ties = {m.id: self._ties(m, references.get(m.id, ())) for m in memories}
        expect(self._survey, (tie for listed in ties.values() for tie in listed))
        new = {
            (memory.id, tie.reference.key): _Open(memory, tie.reference)
            for memory in memories
            for tie in reversed(ties[memory.id])
            if not tie.seen and tie.reference.key not in self._seen[memory.id]
        }
        if not new:
            return ties
        self._discover(list(new.values()))
        self._remember({each.memory.id: each.memory for each in new.values()}.values())
        ties = {m.id: self._ties(m, references.get(m.id, ())) for m in memories}
        expect(self._survey, (tie for listed in ties.values() for tie in listed if tie.seen))
        return ties

    def _ties(self, memory: Memory, references: Iterable[Reference]) -> list[Tie]:
        recorded = recorded_ties(memory)
        if not is_inferred(memory):
            return recorded
        vouched = {identity(tie.reference, tie.seen): tie.seen for tie in recorded if not tie.given}
        seen = self._seen[memory.id]
        inferred = [Tie(r, vouched.get(identity(r)) or seen.get(r.key)) for r in references]
        return [tie for tie in recorded if tie.given] + inferred

    def _discover(self, new: list[_Open]) -> None:
        """The present comes first, as most references still resolve and need no history."""
        history, unsettled = self._scene.history, []
        sources = {each.memory.source.path for each in new if each.memory.source}
        with ThreadPoolExecutor(_BLAMES_AT_ONCE) as pool:
            # git takes as long over these as we do over the present, so it starts on them now.
            for path in sources - self._authorships.keys():
                if history and not os.path.isabs(path):
                    self._authorships[path] = pool.submit(Authorship, history, path)
            for each in new:
                self._survey.check_time()
                seen = locate_now(each.reference, self._scene, self._present(each.memory))
                self._seen[each.memory.id][each.reference.key] = seen
                if not seen or seen.loose:
                    unsettled.append(each)
        if history:
            self._trace(history, unsettled)

    def _trace(self, history: History, unsettled: list[_Open]) -> None:
        """Locate each as of when its line last changed or, failing that, was first written."""
        dates = [self._dates(history, each) for each in unsettled]
        past = Past(history, {commit for both in dates for commit in both}, self._scene.now)
        left = [
            (each, commits)
            for each, commits in zip(unsettled, dates, strict=True)
            if commits and self._is_worth_tracing(each, past)
        ]
        while left:
            left.sort(key=lambda dated: dated[1][0])  # So that each commit is opened once.
            asked, left = left, []
            for each, (commit, *others) in asked:
                self._survey.check_time()
                if seen := locate(each.reference, history.tree(commit), commit):
                    self._settle(each, seen, history)
                elif others:
                    left.append((each, others))

    def _dates(self, history: History, each: _Open) -> list[str]:
        memory, reference = each
        if authorship := self._authorship(memory):
            line = next(n for n in self._reading.lines(memory) if n.number == reference.line)
            last: str | None = authorship.last_changed(line.number) or history.head
            first = authorship.first_written(line.number, line.text, reference.start, reference.end)
        else:
            noted = None if memory.source else memory.commit
            is_known = noted and is_commit_id(noted) and history.fork_point(noted)
            last = noted if is_known else history.commit_at(memory.updated_at)
            first = history.commit_at(memory.created_at)
        # With nothing uncommitted, the last commit has no more to say than the disk had.
        is_spent = not self._scene.now.uncommitted and not self._seen[memory.id][reference.key]
        dates = dict.fromkeys(filter(None, (last, first)))
        return [commit for commit in dates if not (is_spent and commit == history.head)]

    def _is_worth_tracing(self, each: _Open, past: Past) -> bool:
        self._survey.check_time()
        resolver = RESOLVERS[each.reference.kind]
        return resolver.is_worth_tracing(each.reference, self._present(each.memory), past)

    def _present(self, memory: Memory) -> Tree:
        return self._scene.now if memory.source else self._lately

    def _settle(self, each: _Open, seen: Sighting, history: History) -> None:
        known = self._seen[each.memory.id]
        # A line that is not committed yet speaks of the disk, where that has a match.
        if not (known[each.reference.key] and self._is_uncommitted(history, each, seen)):
            known[each.reference.key] = seen

    def _is_uncommitted(self, history: History, each: _Open, seen: Sighting) -> bool:
        authorship = self._authorship(each.memory)
        is_new = authorship and authorship.last_changed(each.reference.line) is None
        return bool(is_new) and seen.commit == history.head

    def _authorship(self, memory: Memory) -> Authorship | None:
        """None unless git tracks the memory's file."""
        asked = self._authorships.get(memory.source.path) if memory.source else None
        return asked.result() if asked and asked.result().is_tracked else None

    def _remember(self, memories: Iterable[Memory]) -> None:
        values: Mapping[str, object] = {
            memory.id: {key: seen and seen.as_json() for key, seen in self._seen[memory.id].items()}
            for memory in memories
            if memory.source or any(self._seen[memory.id].values())
        }
        self._ctx.cache.put_many(self._space, values)


def _is_awaited(reference: Reference) -> bool:
    """A file that is named before it is made is watched once it is there."""
    return reference.kind == "link" or (reference.form == "sure" and "/" in reference.subject)
