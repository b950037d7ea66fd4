"""Works out what the references of a memory meant when it was written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from aimem.store.base.ids import text_key
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.referring import Reading
from aimem.store.verify.remembered import Remembered
from aimem.store.verify.resolver import Reference, Sighting
from aimem.store.verify.scene import Scene
from aimem.store.verify.survey import Survey
from aimem.store.verify.tracing import Tracer, Unsettled, locate
from aimem.store.verify.verdicts import is_inferred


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


def locate_now(reference: Reference, scene: Scene, tree: Tree | None = None) -> Sighting | None:
    head = scene.history.head if scene.history else ""
    return locate(reference, tree or scene.now, head, scene.checkout)


def expect(survey: Survey, ties: Iterable[Tie]) -> None:
    survey.words.expect(
        word
        for reference, seen, _ in ties
        for word in RESOLVERS[reference.kind].words(seen.name if seen else reference.claim)
    )


class Discovery:
    def __init__(self, ctx: Context, scene: Scene) -> None:
        self._ctx, self._scene = ctx, scene
        self._survey = ctx.keep(Survey)
        self._space = ctx.keep(Remembered).space("sightings")
        self._reading = Reading(ctx)
        self._tracer = scene.history and Tracer(scene.history, scene.now, self._reading)
        self._seen: dict[str, dict[str, Sighting | None]] = {}  # By memory and by reference.

    def __enter__(self) -> Discovery:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tracer:
            self._tracer.close()

    def ties(self, memories: Sequence[Memory], *, fresh: bool = False) -> dict[str, list[Tie]]:
        """By id. What has been found once is remembered, and so watched from then on."""
        inferred = list(filter(is_inferred, memories))
        stored = self._ctx.cache.get_many(self._space, [memory.id for memory in inferred])
        if self._tracer:
            self._tracer.expect(memory for memory in inferred if memory.id not in stored)
        references = {}
        for memory in inferred:
            self._survey.check_time()
            references[memory.id] = self._reading.references(memory)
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
            (memory.id, tie.reference.key): (memory, tie.reference)
            for memory in memories
            for tie in reversed(ties[memory.id])
            if not tie.seen and tie.reference.key not in self._seen[memory.id]
        }
        if not new:
            return ties
        self._discover(list(new.values()))
        self._remember({memory.id: memory for memory, _ in new.values()}.values())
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

    def _discover(self, new: list[tuple[Memory, Reference]]) -> None:
        """The present comes first, as most references still resolve and need no history."""
        if self._tracer:
            self._tracer.expect(memory for memory, _ in new)
        unsettled = []
        for memory, reference in new:
            self._survey.check_time()
            present = self._scene.now if memory.source else self._lately
            seen = locate_now(reference, self._scene, present)
            self._seen[memory.id][reference.key] = seen
            if not seen or seen.loose:
                unsettled.append(Unsettled(memory, reference, present, bool(seen)))
        for each, seen in self._tracer.trace(unsettled) if self._tracer else ():
            self._seen[each.memory.id][each.reference.key] = seen

    @cached_property
    def _lately(self) -> Tree:
        return self._survey.lately(self._scene.now)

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
