"""Opens the store at the current format, creating or migrating it first if need be."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

from aimem.store.base.errors import StoreError
from aimem.store.base.model import random_token
from aimem.store.db.connection import Database, damaged_error
from aimem.store.db.queries import ADVANCE_REVISION

FORMAT = 2
_NO_PERMISSION = (errno.EACCES, errno.EPERM, errno.EROFS)


def _create_format_1(db: Database) -> None:
    for statement in Path(__file__).with_name("format1.sql").read_text("utf-8").splitlines():
        if not statement.startswith("--"):
            db.run(statement)
    values = {"device": random_token(), "fingerprint_key": os.urandom(32).hex(), "revision": "0"}
    db.run_many("INSERT INTO meta VALUES (?, ?)", values.items())


def _migrate_to_format_2(db: Database) -> None:
    db.run("INSERT INTO meta VALUES ('stemmer', '')")  # Which has the search index made again.
    db.run(ADVANCE_REVISION)  # So that a backup from before is seen to be older.
    db.run("ALTER TABLE memory ADD COLUMN context TEXT")  # The mirror reads every file again.


# Step N takes a store from format N - 1 to N. A released step never changes.
MIGRATIONS: tuple[Callable[[Database], None], ...] = (_create_format_1, _migrate_to_format_2)


def open_database(
    path: Path,
    *,
    wait: float | None = None,
    before_migration: Callable[[Database], object] | None = None,
) -> Database:
    db = Database(path, wait=wait)
    try:
        ensure_format(db, before_migration)
    except BaseException:
        db.close()
        raise
    return db


def _create_file(db: Database) -> None:
    try:
        db.create_file()
    except OSError as error:
        if error.errno not in _NO_PERMISSION:
            cause = "a file is in the way" if error.errno == errno.EEXIST else error.strerror
            raise StoreError(
                f"Cannot create {db.path}: {cause}. Choose another folder with --home."
            ) from error
        db.work_on_copy()


def ensure_format(
    db: Database, before_migration: Callable[[Database], object] | None = None
) -> None:
    _create_file(db)
    found = format_of(db)
    if found == FORMAT:  # The usual case takes no write lock.
        return

    if not db.is_copy and not db.is_writable():
        db.work_on_copy()
    if found and before_migration and not db.is_copy:
        before_migration(db)
    for number, step in enumerate(MIGRATIONS, start=1):
        with db.writing(derived=db.is_copy):
            if format_of(db) >= number:  # Read again under the lock: others may be here too.
                continue
            if number == 1 and db.value("SELECT count(*) FROM sqlite_master"):
                raise damaged_error(db.path, "it holds tables but no format number")
            step(db)
            db.run(f"PRAGMA user_version = {number}")


def format_of(db: Database) -> int:
    found: int = db.value("PRAGMA user_version")
    if found > FORMAT:
        raise StoreError(
            f"The store {db.path} has format {found}, from a newer aimem-tui; "
            f"this one reads format {FORMAT}. Upgrade aimem-tui to open it."
        )
    return found
