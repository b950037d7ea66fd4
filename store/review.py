"""Verifies many memories at once: all of a checkout's, or the statements of some files."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from aimem.store.base.errors import InvalidInput
from aimem.store.base.git import Checkout
from aimem.store.base.model import Finding, Memory, Progress
from aimem.store.db import queries
from aimem.store.db.queries import IS_ACTIVE
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Part, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.cache import GIT_STATE, Disk
from aimem.store.verify.shared import Shared, read_shared
from aimem.store.verify.verdicts import Verifier, with_checks

if TYPE_CHECKING:
    from aimem.store.fixes import Evidence, FixPlan
    from aimem.store.sources.plans import Plan

T = TypeVar("T")

_SLICE = 1000
_SLICE_UNWATCHED = 5000  # Each slice reads the past anew.
_FIRST_SLICE_WATCHED = 50  # Each slice searches the code anew, but someone is waiting for verdicts.


class Report(NamedTuple):
    """What `verify` found."""

    memories: tuple[Memory, ...]  # Those with a finding that is not ok.
    checked: int
    caveat: str | None = None  # What could not be judged here, and why.
    earlier: int = 0  # With `since`: how many more were stale already.

    @property
    def stale(self) -> tuple[Memory, ...]:
        return tuple(memory for memory in self.memories if memory.check.stale)


def _ids(scope: Scope, condition: str, *params: object) -> list[str]:
    """Of visible memories, those of files first."""
    select = f"SELECT m.id FROM memory AS m WHERE {scope.visible} AND {condition}"
    order = "ORDER BY m.source_path IS NULL, m.source_path, m.source_line, m.number"
    return [id for (id,) in scope.db.rows(f"{select} {order}", params)]


def _sliced(items: list[T], size: int = _SLICE) -> Iterator[list[T]]:
    """Slices that grow from `size` to the usual one."""
    start = 0
    while start < len(items):
        yield items[start : start + size]
        start, size = start + size, max(size, min(2 * size, _SLICE))


def _loaded(scope: Scope, ids: list[str], size: int = _SLICE) -> Iterator[list[Memory]]:
    """A slice at a time, as a large store would not fit in memory."""
    for some in _sliced(ids, size):
        found = {memory.id: memory for memory in scope.memories_with("id", some)}
        yield [found[id] for id in some if id in found]


def to_check(
    scope: Scope, mirror: Mirror, files: Sequence[str | PathLike[str]], shared: Shared
) -> tuple[int, Iterator[list[Memory]]]:
    """How many statements those files have, or else how many memories are active, and they."""
    if files:
        from aimem.store.sources.triggers import is_settings_file
        from aimem.store.sources.update import read_file

        here = mirror.directory
        files = [f for f in files if not is_settings_file(scope.root, (here / f).resolve())]
        found = (memory for file in files for memory in read_file(scope, here, file))
        by_id = {m.id: m for m in found if m.source and not shared.leaves_out(m.source.path)}
        return len(by_id), _sliced(list(by_id.values()), _SLICE_UNWATCHED)
    left_out = json.dumps(list(filter(shared.leaves_out, scope.mirrored_digests())))
    is_in = "coalesce(m.source_path, '') NOT IN (SELECT value FROM json_each(?))"
    ids = _ids(scope, f"{IS_ACTIVE} AND {is_in}", scope.now(), left_out)
    return len(ids), _loaded(scope, ids, _SLICE_UNWATCHED)


def _caveat(checkout: Checkout) -> str | None:
    repository = checkout.repository
    watched = "What resolves today is watched from now on."
    if repository and repository.shallow:
        return (
            "This is a shallow clone, so what went stale before its first commit cannot be judged. "
            f"{watched} `git fetch --unshallow` gets the history."
        )
    if checkout.head is None:
        return f"There is no git history, so what is already absent cannot be judged. {watched}"
    return None


class Review(Part):
    """`store.review`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror

    def verify(
        self,
        files: Sequence[str | PathLike[str]] = (),
        progress: Progress | None = None,
        *,
        since: str | None = None,
    ) -> Report:
        """Check the statements of some Markdown files or, with none, every active memory.

        With `since`, report only what has gone stale since the merge base with that ref.
        """
        files = [files] if isinstance(files, str | PathLike) else files
        self._verifier.require_git()
        shared, branch = read_shared(self._writer.root), None
        if since is not None:
            from aimem.store.branch import branch_since, made_stale

            branch = branch_since(self._writer.checkout, since)
        count, slices = to_check(self._writer, self._mirror, files, shared)
        whole_tree = cache(self._verifier.fingerprint)
        flagged = [
            memory
            for memory in self._swept(slices, count, progress, whole_tree)
            if any(finding.status != "ok" for finding in memory.check.findings)
        ]
        flagged += [
            m
            for m in self._dead_triggers(files, whole_tree)
            if m.source and not shared.leaves_out(m.source.path)
            if not all(shared.confirms(m, finding) for finding in m.check.findings)
        ]
        earlier = sum(memory.check.stale for memory in flagged)
        if branch:
            flagged = made_stale(self._verifier, branch, flagged)
        earlier -= sum(memory.check.stale for memory in flagged)
        return Report(tuple(flagged), count, _caveat(self._writer.checkout), earlier)

    def plan_sharing(self, ids: Iterable[str]) -> Plan:
        """Plan to confirm these for everyone, in `.aimem.toml`. `store.sources.apply` does it.

        Each is an id, or a place such as `CLAUDE.md:12`, which need be in no store.
        """
        from aimem.store.branch import plan_sharing

        self._verifier.require_git()
        dead = {memory.id: memory for memory in self._dead_triggers(())}
        names = [ids] if isinstance(ids, str) else ids
        named = {m.id: m for name in names for m in self._named(name, dead)}
        triggers = [named.pop(id) for id in dead if id in named]
        return plan_sharing(self._writer, self._verifier, list(named.values()), triggers)

    def check_all(self, progress: Progress | None = None) -> None:
        """Bring every verdict up to date. Raising from `progress` stops it, and loses no work."""
        # After the first time, only what was written since, is mirrored, or rests on some file.
        kept = self._verifier.verdicts
        space = kept.space("swept")
        latest = self._writer.db.value(queries.LAST_EVENT) or 0
        swept = self._verifier.cache.get(space, self._writer.workspace)
        kept.watch({GIT_STATE: Disk(self._writer.checkout).stamp(GIT_STATE)})
        if swept is None or swept > latest:
            ids = _ids(self._writer, IS_ACTIVE, self._writer.now())
        else:
            written = {id for (id,) in self._writer.db.rows(queries.SUBJECTS_SINCE, (swept,))}
            mirrored = _ids(self._writer, "m.source_path IS NOT NULL")
            ids = mirrored + sorted((written | kept.watched_ids()).difference(mirrored))
        slices = _loaded(self._writer, ids, _FIRST_SLICE_WATCHED)
        for _ in self._swept(slices, len(ids), progress, cache(self._verifier.fingerprint)):
            pass
        self._verifier.cache.put(space, self._writer.workspace, latest)

    def recheck(self, ids: Iterable[str]) -> list[Memory]:
        """Check these again, trusting no earlier verdict."""
        return self._verifier.checked(self._writer.find_all(ids), fresh=True)

    def defer(self) -> None:
        """Make reads of this open store give the last verdict, and leave checking to this part."""
        self._verifier.verdicts.defers = True

    def disk_changed(self) -> bool:
        """Whether `check_all` is due, at the cost of some stat calls. True once for each change."""
        return self._verifier.verdicts.disk_changed()

    def evidence(self, memory: Memory, finding: Finding) -> Evidence | None:
        """The lines of code, or the diff, that one of a memory's findings rests on."""
        from aimem.store.fixes import evidence_for

        return evidence_for(self._verifier, finding) if finding in memory.check.findings else None

    def plan_fix(self, ids: Iterable[str] | Report) -> FixPlan:
        """Plan to rewrite what is certain in these memories, or in those of a report.

        A memory that is named by its id also takes the wording that an audit proposed for it.
        """
        from aimem.store.fixes import plan_fix

        if isinstance(ids, Report):
            return plan_fix(self._writer, self._verifier, ids.memories)
        return plan_fix(self._writer, self._verifier, self.recheck(ids), takes_wording=True)

    def apply(self, plan: FixPlan) -> list[Memory]:
        """Carry out a fix as one undoable change, unless what it rewrites has changed since."""
        from aimem.store.fixes import apply

        self._to_write()
        return apply(self._writer, self._verifier, self._mirror, plan)

    def _named(self, name: str, dead: Mapping[str, Memory]) -> list[Memory]:
        file, _, line = name.rpartition(":")
        if not (file and line.isdecimal() and len(line) < 10):
            return [dead.get(name) or self._writer.find(name)]
        # From the root, as `verify` prints it, unless it names a file from here.
        path = self._mirror.directory / file
        path = path if os.path.exists(path) else self._writer.root / file
        _, slices = to_check(self._writer, self._mirror, [path], Shared())
        found = [
            m
            for m in chain(*slices, self._dead_triggers([path]))
            if m.source and m.source.line <= int(line) <= m.source.end_line
        ]
        if not found:
            raise InvalidInput(f"No statement stands at {name}. `aimem verify` gives the places.")
        return found

    def _dead_triggers(
        self, files: Sequence[str | PathLike[str]], whole_tree: Callable[[], str] | None = None
    ) -> list[Memory]:
        from aimem.store.sources.triggers import recall_triggers

        named = {(self._mirror.directory / file).resolve() for file in files}
        whole_tree = whole_tree or self._verifier.fingerprint
        dead = recall_triggers(self._verifier, self._mirror.watch.rules, whole_tree)
        return [
            m
            for m in dead
            if m.source and (not named or self._writer.root / m.source.path in named)
        ]

    def _swept(
        self,
        slices: Iterable[list[Memory]],
        count: int,
        progress: Progress | None,
        whole_tree: Callable[[], str],
    ) -> Iterator[Memory]:
        done = 0
        for some in slices:
            if progress:
                progress(done, count)
            done += len(some)
            verdicts = self._verifier.verdicts_on(some, whole_tree=whole_tree)
            for verdict in verdicts.values():
                self._verifier.verdicts.watch(verdict.dependencies)
            yield from with_checks(some, verdicts)
        if progress:
            progress(count, count)
