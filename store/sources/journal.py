"""The record of changes to source files, by which they are undone."""

from typing import NamedTuple

from aimem.store.context import Context


class Reverted(NamedTuple):
    paths: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # A sentence for each file that was left as it is.


def revert_files(ctx: Context, batch_id: str) -> Reverted:
    """Take back what a batch wrote to files. Undo calls this inside its transaction."""
    return Reverted()


def erase_from_journal(ctx: Context, ids: list[str]) -> None:
    """Forget changes that hold these memories' text. Purge calls this inside its transaction."""
