"""Asks history what the references that the present cannot settle meant when they were written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from aimem.store.base.model import Memory
from aimem.store.verify.disk.authorship import Authorship
from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.past import Past
from aimem.store.verify.disk.revisions import Revisions
from aimem.store.verify.disk.trees import Tree, WorkTree, is_inside
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.referring import Reading
from aimem.store.verify.resolver import Reference, Resolver, Sighting, is_commit_id

_GITS_AT_ONCE = min(max((os.cpu_count() or 1) - 1, 1), 4)  # One core is left to us.


def locate(reference: Reference, tree: Tree, commit: str, checkout: str = "") -> Sighting | None:
    seen = RESOLVERS[reference.kind].locate(reference, tree)
    return seen and seen._replace(said=reference.said, commit=commit, checkout=checkout)


class Unsettled(NamedTuple):
    memory: Memory
    reference: Reference
    present: Tree
    is_on_disk: bool  # It has a match today, but that may be a namesake.

    @property
    def resolver(self) -> Resolver:
        return RESOLVERS[self.reference.kind]


_Dated = list[tuple[Unsettled, list[str]]]  # Each with the commits to try, in order.


class Tracer:
    """It keeps git at work in the background while the caller reads the present."""

    def __init__(self, history: History, now: WorkTree, reading: Reading) -> None:
        self._history, self._now, self._reading = history, now, reading
        self._pool = ThreadPoolExecutor(_GITS_AT_ONCE)
        self._authorships: dict[str, Future[Authorship]] = {}
        self._revisions: dict[str, Future[Revisions]] = {}  # Several files share one.

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def expect(self, memories: Iterable[Memory]) -> None:
        """Start finding out when their lines were written."""
        history, pool = self._history, self._pool
        sources = {memory.source.path for memory in memories if memory.source}
        if paths := sorted(filter(is_inside, sources - self._authorships.keys())):
            self._revisions |= dict.fromkeys(paths, pool.submit(Revisions, history, paths))
            self._authorships |= {path: pool.submit(Authorship, history, path) for path in paths}

    def trace(self, unsettled: Sequence[Unsettled]) -> Iterator[tuple[Unsettled, Sighting]]:
        """Those that resolved when their line last changed or, failing that, was first written."""
        # The code of the past is dear to read, so it is read for as few commits as may be.
        dear = [each for each in unsettled if each.resolver.searches_code]
        cheap = [each for each in unsettled if not each.resolver.searches_code]
        groups = [(dated, self._past(dated)) for dated in map(self._dated, (dear, cheap)) if dated]
        for dated, past in groups:
            yield from self._sightings(dated, past.result())

    def _dated(self, unsettled: Iterable[Unsettled]) -> _Dated:
        dated = []
        for each in unsettled:
            self._history.git.time_left()
            dates = list(dict.fromkeys(self._dates(each.memory, each.reference)))
            # With nothing uncommitted, the last commit has no more to say than the disk had.
            if not (each.is_on_disk or self._now.uncommitted):
                dates = [commit for commit in dates if commit != self._history.head]
            if dates and not each.resolver.would_hold(each.reference, each.present):
                dated.append((each, dates))
        return dated

    def _dates(self, memory: Memory, reference: Reference) -> list[str]:
        history = self._history
        if memory.source and (authorship := self._authorship(memory)):
            line = next(n for n in self._reading.lines(memory) if n.number == reference.line)
            revisions = self._revisions[memory.source.path].result()
            return authorship.dates(revisions, line, reference.start, reference.end)
        noted = None if memory.source else memory.commit
        is_known = noted and is_commit_id(noted) and history.fork_point(noted)
        last = noted if is_known else history.commit_at(memory.updated_at)
        return [commit for commit in (last, history.commit_at(memory.created_at)) if commit]

    def _past(self, dated: _Dated) -> Future[Past]:
        commits = {commit for _, dates in dated for commit in dates}
        return self._pool.submit(Past, self._history, commits, self._now)

    def _sightings(self, dated: _Dated, past: Past) -> Iterator[tuple[Unsettled, Sighting]]:
        left = [(each, dates) for each, dates in dated if self._is_worth_tracing(each, past)]
        while left:
            left.sort(key=lambda dated: dated[1][0])  # So that each commit is opened once.
            asked, left = left, []
            for each, (commit, *others) in asked:
                self._history.git.time_left()
                if seen := locate(each.reference, past.tree(commit), commit):
                    if not self._speaks_of_the_disk(each, commit):
                        yield each, seen
                elif others:
                    left.append((each, others))

    def _is_worth_tracing(self, each: Unsettled, past: Past) -> bool:
        self._history.git.time_left()
        return each.resolver.is_worth_tracing(each.reference, each.present, past)

    def _speaks_of_the_disk(self, each: Unsettled, commit: str) -> bool:
        """A line that is not committed yet does, where the disk has a match."""
        authorship = self._authorship(each.memory)
        is_new = authorship and not authorship.is_committed(each.reference.line)
        return each.is_on_disk and bool(is_new) and commit == self._history.head

    def _authorship(self, memory: Memory) -> Authorship | None:
        """None unless git tracks the memory's file."""
        asked = self._authorships.get(memory.source.path) if memory.source else None
        return asked.result() if asked and asked.result().is_tracked else None
