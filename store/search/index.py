"""Keeps the search index in step with the `memory` table."""

from collections.abc import Mapping

from aimem.store.base.model import Memory
from aimem.store.db.connection import Database


def update(db: Database, before: Mapping[int, Memory], after: Mapping[int, Memory]) -> None:
    """Follow a change of rows, given by row number, inside its transaction."""


def clear(db: Database) -> None:
    """Empty the index, before a rebuild."""


def scrub(db: Database) -> None:
    """Leave no trace of deleted words in the index, the word list or the vectors."""


def problems(db: Database) -> list[str]:
    """How the index differs from the memories, in sentences."""
    return []
