"""The places in the data folder that hold copies of the store, and the lock that guards them."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from aimem.store.base.errors import StoreBusy
from aimem.store.base.home import Home
from aimem.store.db import failures
from aimem.store.db.connection import Database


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
        raise failures.read_only(home.data)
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
