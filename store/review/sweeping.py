"""Checks many memories: all of a checkout's, or the statements of some files."""

from collections.abc import Iterator, Sequence
from functools import cache
from os import PathLike
from typing import NamedTuple

from aimem.store.base.model import Memory, Progress
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.verify.remembered import GIT_STATE, Disk, Remembered
from aimem.store.verify.verdicts import verdicts_on, with_checks

_SLICE = 1000


class Report(NamedTuple):
    """What `verify` found."""

    memories: tuple[Memory, ...]  # Those with a finding that is not ok.
    checked: int
    caveat: str | None = None  # What could not be judged here, and why.

    @property
    def stale(self) -> tuple[Memory, ...]:
        return tuple(memory for memory in self.memories if memory.check.stale)


def verify(ctx: Context, files: Sequence[str | PathLike[str]], progress: Progress | None) -> Report:
    if files:
        from aimem.store.sources.reading import read_file

        by_id = {memory.id: memory for file in files for memory in read_file(ctx, file)}
        memories = list(by_id.values())
    else:
        order = "ORDER BY m.source_path IS NULL, m.source_path, m.source_line, m.number"
        memories = ctx.memories(IS_ACTIVE, (ctx.now(),), order)
    flagged = [
        memory
        for memory in _swept(ctx, memories, progress)
        if any(finding.status != "ok" for finding in memory.check.findings)
    ]
    return Report(tuple(flagged), len(memories), _caveat(ctx))


def check_all(ctx: Context, progress: Progress | None) -> None:
    """After the first time, only what was written since, is mirrored, or rests on some file."""
    remembered = ctx.keep(Remembered)
    space = remembered.space("swept")
    latest = ctx.db.value("SELECT max(seq) FROM event") or 0
    swept = ctx.cache.get(space, ctx.workspace)
    remembered.watch({GIT_STATE: Disk(ctx).stamp(GIT_STATE)})
    if swept is None or swept > latest:
        memories = ctx.memories(IS_ACTIVE, (ctx.now(),))
    else:
        written = {id for (id,) in ctx.db.rows("SELECT subject FROM event WHERE seq > ?", (swept,))}
        memories = ctx.memories("m.source_path IS NOT NULL")
        others = (written | remembered.watched_ids()) - {memory.id for memory in memories}
        memories += ctx.memories_with("id", others)
    memories.sort(key=lambda memory: memory.source is None)
    for _ in _swept(ctx, memories, progress):
        pass
    ctx.cache.put(space, ctx.workspace, latest)


def _swept(ctx: Context, memories: Sequence[Memory], progress: Progress | None) -> Iterator[Memory]:
    @cache
    def whole_tree() -> str:
        from aimem.store.verify.survey import Survey, fingerprint

        with ctx.keep(Survey).scene() as scene:
            return fingerprint(scene.now)

    for start in range(0, len(memories), _SLICE):
        if progress:
            progress(start, len(memories))
        some = memories[start : start + _SLICE]
        verdicts = verdicts_on(ctx, some, whole_tree=whole_tree)
        for verdict in verdicts.values():
            ctx.keep(Remembered).watch(verdict.witnesses)
        yield from with_checks(some, verdicts)
    if progress:
        progress(len(memories), len(memories))


def _caveat(ctx: Context) -> str | None:
    repository = ctx.checkout.repository
    watched = "What resolves today is watched from now on."
    if repository and repository.shallow:
        return (
            "This is a shallow clone, so what went stale before its first commit cannot be judged. "
            f"{watched} `git fetch --unshallow` gets the history."
        )
    if ctx.checkout.head is None:
        return f"There is no git history, so what is already absent cannot be judged. {watched}"
    return None
