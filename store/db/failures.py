"""Turns SQLite's errors into ours, naming the real cause."""

import os
import sqlite3
from pathlib import Path

from aimem.store.base.errors import StoreBusy, StoreDamaged, StoreError, StoreReadOnly


def sqlite_code(error: BaseException | None) -> int | None:
    """The primary result code behind an error, however Peewee wrapped it."""
    code = _extended_code(error)
    return code and code & 0xFF


def _extended_code(error: BaseException | None) -> int | None:
    while error is not None:
        if isinstance(error, sqlite3.Error) and hasattr(error, "sqlite_errorcode"):
            return error.sqlite_errorcode
        error = error.__cause__ or error.__context__
    return None


def read_only(folder: Path) -> StoreReadOnly:
    return StoreReadOnly(
        f"Cannot write in {folder}: it is read-only here, as in an agent's sandbox. "
        "Use the MCP tools, allow writing there, or choose another folder with --home."
    )


def busy(path: Path) -> StoreBusy:
    return StoreBusy(
        f"The store {path} is locked by another process. Try again when it has finished."
    )


def damaged(path: Path, cause: object) -> StoreDamaged:
    return StoreDamaged(
        f"The store {path} is damaged ({cause}). Run `aimem doctor --repair` to salvage it."
    )


def explain(error: Exception, path: Path) -> StoreError:
    if _extended_code(error) == sqlite3.SQLITE_READONLY_DBMOVED:
        return StoreError(
            f"The store {path} was moved, repaired or restored while open. Restart this program."
        )
    match sqlite_code(error):
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return busy(path)
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return read_only(path.parent)
        case sqlite3.SQLITE_CANTOPEN if os.access(path, os.R_OK) and path.is_file():
            return read_only(path.parent)  # It is the journal that cannot be made.
        case sqlite3.SQLITE_CANTOPEN:
            return StoreError(f"Cannot open {path}. Check that it is a file that you may read.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return damaged(path, error)
        case sqlite3.SQLITE_FULL:
            return StoreError(f"The disk that holds {path} is full. Free some space and try again.")
        case sqlite3.SQLITE_IOERR:
            return StoreError(
                f"The disk failed to read or write {path}. Check its free space, quota and health."
            )
        case _:
            return damaged(path, error)
