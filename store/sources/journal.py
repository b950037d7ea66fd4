"""The record of changes to source files, by which they are undone."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.context import Context
from aimem.store.ledger.batch import Batch
from aimem.store.memories.permissions import require_user
from aimem.store.sources.look import read_source, source_name
from aimem.store.sources.patches import Patch
from aimem.store.sources.writing import write_files

WRITING = "write to a source file"


class Reverted(NamedTuple):
    paths: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # A sentence for each file that was left as it is.


def change_files(batch: Batch, patches: Mapping[Patch, Sequence[str]]) -> None:
    """Apply each patch, made for those memories, in a batch whose transaction is open."""
    require_user(batch.ctx, WRITING)
    batch.enlist()
    write = write_files(batch.ctx, list(patches))
    batch.ctx.db.run_many(
        "INSERT INTO file_change (batch, write, memories, patch) VALUES (?, ?, ?, ?)",
        [(batch.id, write, json.dumps(ids), patch.to_json()) for patch, ids in patches.items()],
    )


def revert_files(ctx: Context, batch_id: str) -> Reverted:
    """Take back what a batch wrote to files. Undo calls this inside its transaction."""
    sql = "SELECT seq, patch FROM file_change WHERE batch = ? ORDER BY seq DESC"
    paths, skipped = [], []
    for seq, stored in ctx.db.rows(sql, (batch_id,)):
        if stored is None:
            skipped.append("A change to a file held text that has since been purged, so it stays.")
            continue
        patch = Patch.from_json(stored).reversed()
        name = source_name(patch.path, str(ctx.root))
        if fitted := _fitted(patch):
            require_user(ctx, WRITING)
            write = write_files(ctx, [fitted])
            ctx.db.run("UPDATE file_change SET write = ?, patch = NULL WHERE seq = ?", (write, seq))
            paths.append(name)
        else:
            skipped.append(f"{name} has changed since, so it was left as it is.")
    return Reverted(tuple(paths), tuple(skipped))


def _fitted(patch: Patch) -> Patch | None:
    with suppress(InvalidInput):
        if patch.fits(content := read_source(patch.path)):
            return Patch.of(patch.path, content, patch.splices, shared=patch.shared)
    return None


def erase_from_journal(ctx: Context, ids: list[str]) -> None:
    """Forget the patches and wordings of these memories. Purge calls this in its transaction."""
    ctx.db.run_many("DELETE FROM wording WHERE id = ?", [(id,) for id in ids])
    ctx.db.run_many(
        "UPDATE file_change SET patch = NULL WHERE instr(memories, ?)", [(id,) for id in ids]
    )
