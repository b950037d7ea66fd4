"""Checks many memories: all of a checkout's, or the statements of some files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from os import PathLike
from typing import NamedTuple, TypeVar

from aimem.store.base.model import Memory, Progress
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.verify.remembered import GIT_STATE, Disk, Remembered
from aimem.store.verify.verdicts import verdicts_on, with_checks

T = TypeVar("T")

_SLICE = 1000
_FIRST_SLICE_WATCHED = 50  # Each slice searches the code anew, but someone is waiting for verdicts.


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
        count, slices = len(by_id), _sliced(list(by_id.values()))
    else:
        ids = _ids(ctx, IS_ACTIVE, ctx.now())
        count, slices = len(ids), _loaded(ctx, ids)
    flagged = [
        memory
        for memory in _swept(ctx, slices, count, progress)
        if any(finding.status != "ok" for finding in memory.check.findings)
    ]
    return Report(tuple(flagged), count, _caveat(ctx))


def check_all(ctx: Context, progress: Progress | None) -> None:
    """After the first time, only what was written since, is mirrored, or rests on some file."""
    remembered = ctx.keep(Remembered)
    space = remembered.space("swept")
    latest = ctx.db.value("SELECT max(seq) FROM event") or 0
    swept = ctx.cache.get(space, ctx.workspace)
    remembered.watch({GIT_STATE: Disk(ctx).stamp(GIT_STATE)})
    if swept is None or swept > latest:
        ids = _ids(ctx, IS_ACTIVE, ctx.now())
    else:
        written = {id for (id,) in ctx.db.rows("SELECT subject FROM event WHERE seq > ?", (swept,))}
        mirrored = _ids(ctx, "m.source_path IS NOT NULL")
        ids = mirrored + sorted((written | remembered.watched_ids()).difference(mirrored))
    for _ in _swept(ctx, _loaded(ctx, ids, _FIRST_SLICE_WATCHED), len(ids), progress):
        pass
    ctx.cache.put(space, ctx.workspace, latest)


def _ids(ctx: Context, condition: str, *params: object) -> list[str]:
    """Of visible memories, those of files first."""
    select = f"SELECT m.id FROM memory AS m WHERE {ctx.visible} AND {condition}"
    order = "ORDER BY m.source_path IS NULL, m.source_path, m.source_line, m.number"
    return [id for (id,) in ctx.db.rows(f"{select} {order}", params)]


def _sliced(items: list[T], size: int = _SLICE) -> Iterator[list[T]]:
    """Slices that grow from `size` to the usual one."""
    start = 0
    while start < len(items):
        yield items[start : start + size]
        start, size = start + size, min(2 * size, _SLICE)


def _loaded(ctx: Context, ids: list[str], size: int = _SLICE) -> Iterator[list[Memory]]:
    """A slice at a time, as a large store would not fit in memory."""
    for some in _sliced(ids, size):
        found = {memory.id: memory for memory in ctx.memories_with("id", some)}
        yield [found[id] for id in some if id in found]


def _swept(
    ctx: Context, slices: Iterable[list[Memory]], count: int, progress: Progress | None
) -> Iterator[Memory]:
    @cache
    def whole_tree() -> str:
        from aimem.store.verify.survey import Survey, fingerprint

        with ctx.keep(Survey).scene() as scene:
            return fingerprint(scene.now)

    done = 0
    for some in slices:
        if progress:
            progress(done, count)
        done += len(some)
        verdicts = verdicts_on(ctx, some, whole_tree=whole_tree)
        for verdict in verdicts.values():
            ctx.keep(Remembered).watch(verdict.witnesses)
        yield from with_checks(some, verdicts)
    if progress:
        progress(count, count)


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
