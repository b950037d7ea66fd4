"""The store's few single values."""

from aimem.store.db import failures
from aimem.store.db.connection import Database


def meta(db: Database, key: str) -> str:
    value: str | None = db.value("SELECT value FROM meta WHERE key = ?", (key,))
    if value is None:
        raise failures.damaged(db.path, f"its {key} is missing")
    return value


def revision(db: Database) -> int:
    """Grows whenever any process changes a memory, so it can key what is derived from them."""
    return int(meta(db, "revision"))


def advance_revision(db: Database) -> None:
    db.run("UPDATE meta SET value = value + 1 WHERE key = 'revision'")
