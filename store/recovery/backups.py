"""Whether a store is sound, and consistent copies of it: on request, daily and to migrate."""

from __future__ import annotations

import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from peewee import fn

from aimem.store.base.errors import AimemError, InvalidInput, StoreBusy, StoreError
from aimem.store.base.settings import Home, Settings
from aimem.store.db import tables
from aimem.store.db.connection import (
    STORE_PRAGMAS,
    Database,
    damaged_error,
    read_only_error,
    store_error,
)
from aimem.store.db.schema import format_of
from aimem.store.db.scope import Scope
from aimem.store.memories.events import PURGE, Event

# Only files with these names are ever deleted: the folder may hold the user's own too.
_DAILY = "daily-????-??-??.db"
_BEFORE_MIGRATION = "format-*.db"
_EVENTS_AT_ONCE = 5000
_DRAFTS = ".aimem-*.draft*"


def sync_copy(home: Home) -> Path:
    return home.sync / "copy"


def damaged_folder(home: Home) -> Path:
    return home.data / "damaged"


def damaged_originals(home: Home) -> list[Path]:
    """The stores that repairs replaced, with their journals."""
    return sorted(damaged_folder(home).glob("aimem-*.db*"))


def remove_folder(folder: Path) -> None:
    if not folder.exists():
        return
    if os.name == "nt":  # Windows does not delete read-only files, as git's objects are.
        for path in folder.rglob("*"):
            path.chmod(stat.S_IWRITE | stat.S_IREAD)
    shutil.rmtree(folder)


@contextmanager
def exclusively(home: Home, wait: float | None = None) -> Iterator[None]:
    """One sync, purge, automatic backup or repair at a time, so none copies what another erases.

    The lock is an empty SQLite file: that works on every platform, and dies with its process.
    """
    if not os.access(home.data, os.W_OK):
        raise read_only_error(home.data)
    lock = Database(home.data / "folder.lock", wait=wait, pragmas={"journal_mode": "OFF"})
    with closing(lock):  # Closing lets go. Nothing is committed, so a full disk is no obstacle.
        lock.create_file()
        try:
            lock.run("BEGIN IMMEDIATE")
        except StoreBusy:
            raise StoreBusy(
                "Another sync, purge, backup or repair is running. Try again when it has finished."
            ) from None
        yield


def back_up_to(scope: Scope, home: Home, path: str | os.PathLike[str]) -> Path:
    """Copy the store to a file, or into a folder. Only an earlier backup is ever overwritten."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        target /= time.strftime("aimem-%Y-%m-%d-%H%M%S.db", time.gmtime(scope.now()))
    if target.parent == home.data.resolve():
        raise InvalidInput(f"{target.parent} is the store's own folder. Back up somewhere else.")
    if target.exists() and _is_in_use(target):
        raise InvalidInput(f"{target} is a live store, not a backup. Choose another name.")
    if target.exists() and not _is_replaceable(target):
        raise InvalidInput(f"{target} exists and is not a backup. Choose another name.")
    _copy(scope.db, target)
    return target


def back_up_if_due(scope: Scope, settings: Settings, home: Home) -> None:
    """Make today's backup unless there is one. It never waits or fails: `doctor` tells its age."""
    with suppress(AimemError, OSError):
        if not _todays(scope, home).exists():
            with exclusively(home, wait=0):
                back_up_daily(scope, settings, home)


def back_up_daily(scope: Scope, settings: Settings, home: Home) -> None:
    """Make today's backup and let the oldest go. The caller holds the folder's lock."""
    today = _todays(scope, home)
    if today.exists():
        return
    _copy(scope.db, today)
    earlier = sorted(set(home.backups.glob(_DAILY)) - {today}, reverse=True)
    for path in (*earlier[settings.backups_kept - 1 :], *home.backups.glob(_DRAFTS)):
        path.unlink(missing_ok=True)


def back_up_before_migration(home: Home, db: Database) -> None:
    """Keep a copy in the format that the store is about to leave."""
    leaving = format_of(db)
    with exclusively(home):
        if format_of(db) == leaving:  # Else another process has backed it up and migrated it.
            _copy(db, home.backups / f"format-{leaving}.db")


def automatic_backups(home: Home) -> list[Path]:
    """Newest first."""
    found = [*home.backups.glob(_DAILY), *home.backups.glob(_BEFORE_MIGRATION)]
    return sorted(found, key=lambda path: (path.stat().st_mtime, path), reverse=True)


def delete_automatic_backups(home: Home) -> None:
    for path in (*automatic_backups(home), *home.backups.glob(_DRAFTS)):
        path.unlink(missing_ok=True)


def require_sound(db: Database, original: Path) -> None:
    """Check the structure of the store, or of a copy of it."""
    if (verdict := db.value("PRAGMA quick_check(1)")) != "ok":
        raise damaged_error(original, verdict.splitlines()[-1])


def _todays(scope: Scope, home: Home) -> Path:
    return home.backups / time.strftime("daily-%Y-%m-%d.db", time.gmtime(scope.now()))


def _is_in_use(path: Path) -> bool:
    """Only its name and its neighbours tell another data folder's store from a backup."""
    home = Home.find(path.parent)
    return path == home.store and (home.cache.exists() or home.backups.exists())


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    if not path.stat().st_size:
        return True
    with closing(Database(path)) as earlier, suppress(StoreError):
        return earlier.exists(tables.Meta.filter(key="fingerprint_key"))
    return False


def _copy(db: Database, target: Path) -> None:
    """The target appears whole and sound or not at all, so a good backup never gives way to bad."""
    # Nobody reads the draft, so its pages can go to disk as they come, not pile up in memory.
    spilling = STORE_PRAGMAS | {"cache_spill": "ON"}
    draft = Database(target.with_name(f".aimem-{os.urandom(6).hex()}.draft"), pragmas=spilling)
    try:
        with closing(draft):
            draft.create_file()
            with db.reading():  # Writers wait for the copy, so it never has to start again.
                format_of(db)
                _copy_pages(db, draft)
            require_sound(draft, db.path)
        os.replace(draft.path, target)
    except OSError as error:
        raise StoreError(f"Cannot write the backup {target}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.path.unlink()


def _copy_pages(db: Database, draft: Database) -> None:
    try:
        db.connection.backup(draft.connection)
    except sqlite3.OperationalError as error:  # No room, or a failing disk: the target's fault.
        raise store_error(error, draft.path) from error


class Break(NamedTuple):
    seq: int
    event: str
    memory: str
    cause: str


def is_intact(event: Event) -> bool:
    """Even if damage has left a value of the wrong type in it."""
    try:
        return event.is_intact()
    except TypeError:
        return False


def broken_events(db: Database) -> list[Break]:
    """The events whose hash chains do not hold, in the order in which they were stored."""
    e, other, lost = tables.Event, tables.Event.alias(), tables.LostEvent.select()
    siblings = other.select().where(other.workspace == e.workspace, other.subject == e.subject)
    orphaned = e.parent.not_in(lost) & ~fn.EXISTS(siblings.where(other.id == e.parent))
    unpurged = e.id.not_in(lost) & ~fn.EXISTS(siblings.where(other.op == PURGE))
    gaps = {
        "follows an event that is missing": e.parent.is_null(False) & orphaned,
        "has lost its payload, though nothing purged it": e.payload.is_null() & unpurged,
    }
    # Another device's chain may rightly have gaps: its parent's device may never have synced here.
    made_here = ~fn.EXISTS(tables.Receipt.filter(event=e.id))
    breaks = list(_altered(db))
    for cause, gap in gaps.items():
        rows = db.rows(e.select(e.seq, e.id, e.subject).where(gap, made_here))
        breaks += [Break(seq, str(id), str(subject), cause) for seq, id, subject in rows]
    return sorted(breaks)


def _altered(db: Database) -> Iterator[Break]:
    e, last = tables.Event, 0
    query = e.select(e.seq, *(getattr(e, name) for name in Event._fields)).order_by(e.seq)
    while rows := db.rows(query.where(e.seq > last).limit(_EVENTS_AT_ONCE)):
        for seq, *values in rows:
            if not is_intact(event := Event(*values)):
                yield Break(seq, str(event.id), str(event.subject), "does not match its hash")
        last = rows[-1][0]
