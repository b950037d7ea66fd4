"""Import and export."""

from __future__ import annotations

import gc
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput, StoreError
from aimem.store.base.model import Memory, Progress
from aimem.store.context import Part
from aimem.store.exchange import exporting
from aimem.store.exchange.matching import match
from aimem.store.exchange.planning import plan
from aimem.store.exchange.reading import Input, read_inputs
from aimem.store.ledger.batch import Batch, Change
from aimem.store.memories import permissions
from aimem.store.verify.verdicts import checked

# About a second of work. Each commit rewrites most index pages, so smaller ones cost much more.
_TRANSACTION_SIZE = 5000
_PAUSE = 0.025  # Between transactions, so that a waiting writer gets its turn.


class Imported(NamedTuple):
    """What an import did, or would do."""

    formats: dict[str, int]  # How many records each format gave.
    added: tuple[str, ...]
    updated: tuple[str, ...]
    known: int  # Records that changed nothing.
    purged: int  # Records that were left out, as they were purged here.
    loose_links: int  # Links that were left out, as they lead to nothing in the import.
    warnings: tuple[str, ...]  # Where a file could be read in more than one way, and how it was.
    preview: tuple[Memory, ...] = ()  # Of a dry run: the memories as they would stand.


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An import keeps all that it makes, and searching that for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Exchange(Part):
    """`store.exchange`"""

    def import_files(
        self, *inputs: Input, dry_run: bool = False, progress: Progress | None = None
    ) -> Imported:
        """Bring in files, folders or streams as one batch. If any is bad, nothing changes."""
        with _without_garbage_collection():
            return self._import(inputs, dry_run, progress)

    def _import(
        self, inputs: Sequence[Input], dry_run: bool, progress: Progress | None
    ) -> Imported:
        formats: Counter[str] = Counter()
        records = []
        warnings: list[str] = []
        for parsed in read_inputs(inputs):
            formats[parsed.format] += len(parsed.records)
            records += parsed.records
            warnings += parsed.warnings
        ctx = self._ctx if dry_run else self._to_write()
        matched = match(ctx, records)
        additions, updates = plan(ctx, matched.incoming)
        changes = [*additions, *updates]
        if not dry_run:
            self._record(changes, progress)
        return Imported(
            dict(formats),
            added=tuple(change.id for change in additions),
            updated=tuple(change.id for change in updates),
            known=max(len(records) - matched.purged - len(changes), 0),
            purged=matched.purged,
            loose_links=matched.loose_links,
            warnings=tuple(warnings),
            preview=Batch(self._ctx, "import", "import").preview(changes) if dry_run else (),
        )

    def memories(self, imported: Imported) -> list[Memory]:
        """The memories that an import added or changed, or that a dry run would."""
        ids = [*imported.added, *imported.updated]
        found = {m.id: m for m in imported.preview or self._ctx.memories_with("id", ids)}
        return checked(self._ctx, [found[id] for id in ids if id in found])

    def export(self) -> list[dict[str, Any]]:
        """Every memory that this checkout sees, in any state, as objects that import reads."""
        return [exporting.export_json(memory) for memory in checked(self._ctx, self._all())]

    def export_folder(self, folder: str | os.PathLike[str]) -> int:
        """Write one Markdown file for each memory that is fit to share, and say how many."""
        if os.path.isfile(folder):
            raise InvalidInput(f"{os.fspath(folder)} is a file. Name a folder for the Markdown.")
        memories = list(filter(exporting.is_shareable, self._all()))
        exporting.write_folder(self._ctx, memories, Path(folder))
        return len(memories)

    def _all(self) -> list[Memory]:
        return self._ctx.memories(tail="ORDER BY m.number")

    def _record(self, changes: Sequence[Change], progress: Progress | None) -> None:
        permissions.enforce_rate_limit(self._ctx)
        batch = Batch(self._ctx, "import", "import")
        for start in range(0, len(changes), _TRANSACTION_SIZE):
            if start:
                time.sleep(_PAUSE)
            try:
                batch.record(changes[start : start + _TRANSACTION_SIZE])
            except StoreError as error:
                if not start:
                    raise
                raise type(error)(
                    f"{error}\n{start:,} of {len(changes):,} memories came in. "
                    "Import again to finish, or run `aimem undo` to take them back."
                ) from error
            if progress:
                progress(min(start + _TRANSACTION_SIZE, len(changes)), len(changes))
