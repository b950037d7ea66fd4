"""Consistent copies of the store."""

from aimem.store.base.home import Home
from aimem.store.db.connection import Database


def back_up_before_migration(home: Home, db: Database) -> None:
    """Keep a copy in the format that the store is about to leave."""
