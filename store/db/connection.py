"""The SQLite files: the store, shared safely between threads and processes, and its cache."""

from __future__ import annotations

import json
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aimem.store.base.errors import StoreBusy, StoreDamaged, StoreError, StoreReadOnly
from aimem.store.base.files import stamp

if TYPE_CHECKING:  # It takes longer to import than a whole read does.
    import peewee

    Query = str | peewee.Node
else:
    Query = Any

# A lock counts as stuck once nobody has committed for this long. A queue that moves is waited out.
_STUCK_AFTER = 20.0
# A read that must first bring its projections up to date gives way to a writer this soon.
DERIVED_WAIT = 0.5
# Asking costs processor time that the holder needs, so the longer it holds the less often we ask.
_QUICKEST_POLL, _SLOWEST_POLL = 0.004, 0.02
_CHUNK = 500  # Values in one IN (...), well under any build's limit.
# Each thread has its own page cache, so only a write gets a large one: an import returns to the
# same index pages again and again.
_READING_CACHE_KB, _WRITING_CACHE_KB = 8_000, 64_000

# Not WAL, which cannot be read correctly from a read-only folder such as a sandboxed agent sees.
# Without cache_spill=OFF a long write takes the exclusive lock early and shuts readers out.
STORE_PRAGMAS = {
    "synchronous": "EXTRA",  # With FULL, a power cut can bring the deleted journal back.
    "fullfsync": "ON",  # Or macOS leaves a commit in the drive's cache.
    "cache_spill": "OFF",
    "secure_delete": "ON",
    "cache_size": f"-{_READING_CACHE_KB}",
}


def sqlite_code(error: BaseException) -> int:
    """The primary result code of an error. One that the driver made up itself has 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def read_only_error(folder: Path) -> StoreReadOnly:
    return StoreReadOnly(
        f"Cannot write in {folder}: it is read-only here, as in an agent's sandbox. "
        "Use the MCP tools, allow writing there, or choose another folder with --home."
    )


def busy_error(path: Path) -> StoreBusy:
    return StoreBusy(
        f"The store {path} is locked by another process. Try again when it has finished."
    )


def damaged_error(path: Path, cause: object) -> StoreDamaged:
    return StoreDamaged(
        f"The store {path} is damaged ({cause}). Run `aimem doctor --repair` to salvage it."
    )


def store_error(error: Exception, path: Path) -> StoreError:
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY_DBMOVED:
        return StoreError(
            f"The store {path} was moved, repaired or restored during this change. Try again."
        )
    match sqlite_code(error):
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return busy_error(path)
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return read_only_error(path.parent)
        case sqlite3.SQLITE_CANTOPEN if os.access(path, os.R_OK) and path.is_file():
            return read_only_error(path.parent)  # It is the journal that cannot be made.
        case sqlite3.SQLITE_CANTOPEN:
            return StoreError(f"Cannot open {path}. Check that it is a file that you may read.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return damaged_error(path, error)
        case sqlite3.SQLITE_FULL:
            return StoreError(f"The disk that holds {path} is full. Free some space and try again.")
        case sqlite3.SQLITE_IOERR:
            return StoreError(
                f"The disk failed to read or write {path}. Check its free space, quota and health."
            )
        case _:
            return damaged_error(path, error)


def _to_sql(query: peewee.Node) -> tuple[str, Sequence[Any]]:
    sql, params = _dialect().get_sql_context().sql(query).query()
    return sql, params


@cache
def _dialect() -> peewee.SqliteDatabase:
    import peewee

    return peewee.SqliteDatabase(None)


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


class _Connections:
    """One connection for each thread, to a file or else to a database in memory."""

    def __init__(self, path: Path | None, pragmas: dict[str, str], wait: float) -> None:
        self._path, self._pragmas, self._wait = path, pragmas, wait
        self._uri = f"{path.as_uri()}?mode=rw" if path else f"file:/{os.urandom(8).hex()}?vfs=memdb"
        self._own = threading.local()
        self._inode: int | None = None
        self.opened: list[sqlite3.Connection] = []

    def get(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._own, "connection", None)
        if connection is None:
            if self._path and self._inode is None:
                self._inode = _inode(self._path)
            connection = sqlite3.connect(
                self._uri, self._wait, isolation_level=None, check_same_thread=False, uri=True
            )
            self.opened.append(connection)
            for name, value in self._pragmas.items():
                connection.execute(f"PRAGMA {name} = {value}")
            self._own.connection = connection
        return connection

    @property
    def lost_their_file(self) -> bool:
        return bool(self._path and self._inode and self._inode != _inode(self._path))

    def renewed(self) -> _Connections:
        """To the file that now has the name. These stay open for the threads that use them."""
        renewed = _Connections(self._path, self._pragmas, self._wait)
        renewed.opened = self.opened
        return renewed

    def close_all(self) -> None:
        while self.opened:
            self.opened.pop().close()


class Database:
    """Runs Peewee queries, or fixed SQL on hot paths. Results are always fetched whole,
    because a half-read cursor blocks every writer."""

    def __init__(
        self, path: Path, *, wait: float | None = None, pragmas: dict[str, str] = STORE_PRAGMAS
    ) -> None:
        """`wait` is the most seconds to wait for a lock. With none, wait unless it is stuck."""
        self.path = path
        self._given_wait = wait
        self._wait = _STUCK_AFTER if wait is None else wait
        self._pragmas = pragmas
        self._copied_at: str | None = None
        self._connections = self._file = _Connections(path, pragmas, self._wait)

    def close(self) -> None:
        self._file.close_all()
        self._connections.close_all()

    @property
    def connection(self) -> sqlite3.Connection:
        """This thread's."""
        return self._connections.get()

    @property
    def in_transaction(self) -> bool:
        with self.explaining():
            return self.connection.in_transaction

    def create_file(self) -> None:
        """Make the file if there is none, readable by its owner alone."""
        if not os.path.exists(self.path):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Exclusive, as closing a file that another thread has open would drop its locks.
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))

    def rows(self, query: Query, params: Sequence[Any] = ()) -> list[Any]:
        try:
            rows: list[Any] = self._execute(query, params).fetchall()
        except sqlite3.DatabaseError as error:
            raise store_error(error, self.path) from error
        return rows

    def rows_in(self, sql: str, params: Sequence[Any], values: Iterable[Any]) -> list[Any]:
        """Rows of a query whose last parameters, written `IN (*)`, are any number of values."""
        found, listed = [], list(values)
        for start in range(0, len(listed), _CHUNK):
            chunk = listed[start : start + _CHUNK]
            marks = ",".join("?" * len(chunk))
            found += self.rows(sql.replace("IN (*)", f"IN ({marks})"), [*params, *chunk])
        return found

    def value(self, query: Query, params: Sequence[Any] = ()) -> Any:
        rows = self.rows(query, params)
        return rows[0][0] if rows else None

    def column(self, query: Query, params: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(query, params)]

    def count(self, query: peewee.Select) -> int:
        sql, params = _to_sql(query)
        return int(self.value(f"SELECT count(*) FROM ({sql})", params))

    def exists(self, query: peewee.Select) -> bool:
        return bool(self.rows(query.limit(1)))

    def run(self, query: Query, params: Sequence[Any] = ()) -> int:
        """Run a change and say how many rows it touched."""
        with self.explaining():
            return self._execute(query, params).rowcount

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explaining():
            self.connection.executemany(sql, rows)

    def insert_many(self, verb: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Leaves out the columns that are null throughout, as the driver is slow to bind None."""
        by_column = zip(columns, zip(*rows, strict=True), strict=False)
        filled = {name: values for name, values in by_column if values.count(None) < len(values)}
        if filled:
            sql = f"{verb} ({', '.join(filled)}) VALUES ({','.join('?' * len(filled))})"
            self.run_many(sql, zip(*filled.values(), strict=True))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise store_error(error, self.path) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Several reads of one state. Writers cannot commit meanwhile, so keep it short."""
        if self.in_transaction:
            yield
            return
        with self.explaining(), self.connection:
            self.connection.execute("BEGIN")
            yield

    @contextmanager
    def writing(self, *, derived: bool = False, patience: float = DERIVED_WAIT) -> Iterator[None]:
        """A transaction that holds the write lock from its start. A nested one joins the outer.

        `derived` marks what a read writes and could work out again, such as the mirror of a
        source. It waits only `patience` seconds, and goes to a private copy if the store is
        read-only.
        """
        if self.in_transaction:
            yield
            return
        if derived and not self.is_copy and not self.is_writable():
            self.work_on_copy()
        if self.is_copy and not derived:
            raise (
                busy_error(self.path) if self.is_writable() else read_only_error(self.path.parent)
            )
        with self.explaining():
            with self.connection as connection:  # Commits, or rolls back what is left to.
                limit = math.inf if self._given_wait is None else self._given_wait
                self._begin(min(limit, patience) if derived else limit)
                connection.execute(f"PRAGMA cache_size = -{_WRITING_CACHE_KB}")
                yield
            connection.execute(f"PRAGMA cache_size = -{_READING_CACHE_KB}")

    def _begin(self, limit: float) -> None:
        # SQLite's own waiting backs off to 100 ms, which starves a writer beside busy ones,
        # and cannot be interrupted.
        started = moved = time.monotonic()
        seen = None
        self.connection.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    self.connection.execute("BEGIN IMMEDIATE")
                    return
                except sqlite3.OperationalError as error:
                    now, found = time.monotonic(), stamp(self.path)
                    if found != seen:
                        seen, moved = found, now
                    busy = sqlite_code(error) == sqlite3.SQLITE_BUSY
                    if not busy or now - started >= limit or now - moved > self._wait:
                        raise
                time.sleep(min(_QUICKEST_POLL + (now - moved) / 20, _SLOWEST_POLL))
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {int(self._wait * 1000)}")

    def _execute(self, query: Query, params: Sequence[Any]) -> sqlite3.Cursor:
        sql, params = (query, params) if isinstance(query, str) else _to_sql(query)
        return self.connection.execute(sql, params)

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @property
    def is_copy(self) -> bool:
        return self._copied_at is not None

    @property
    def is_outdated_copy(self) -> bool:
        return self.is_copy and self._copied_at != stamp(self.path)

    @property
    def is_replaced(self) -> bool:
        """Whether the file that was opened has been deleted, or another has taken its name."""
        return self._file.lost_their_file

    def is_locked(self) -> bool:
        try:
            with self.writing(derived=True, patience=0):
                return False
        except StoreBusy:
            return True

    def reopened(self) -> Database:
        """The file as it is now. A copy stays as it was, for the threads that still use it."""
        other = Database(self.path, wait=self._given_wait, pragmas=self._pragmas)
        other._connections = other._file = self._file.renewed() if self.is_replaced else self._file
        if self.is_copy and not self.is_writable():
            other.work_on_copy()
        return other

    def work_on_copy(self) -> None:
        """Go on with a copy in memory, so that reading works where nothing can be written."""
        copied_at = stamp(self.path)
        in_memory = _Connections(None, self._pragmas, self._wait)
        with self.explaining():
            target = in_memory.get()
            if copied_at:
                uri = f"{self.path.as_uri()}?mode=ro"
                with closing(sqlite3.connect(uri, uri=True, timeout=self._wait)) as original:
                    original.backup(target)
        self._connections, self._copied_at = in_memory, copied_at


_CACHE_WAIT = 0.05
_CACHE_PRAGMAS = {"synchronous": "OFF", "secure_delete": "ON"}
_CREATE = (
    "CREATE TABLE IF NOT EXISTS entry "
    "(space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (space, key))"
)
_SELECT = "SELECT key, value FROM entry WHERE space = ?"


class Cache:
    """A disposable file for what can be worked out again: JSON values by key, in named spaces.

    It never makes a caller fail or wait. What cannot be read is absent, and what cannot be written
    is dropped.
    """

    def __init__(self, path: Path) -> None:
        self._db = Database(path, wait=_CACHE_WAIT, pragmas=_CACHE_PRAGMAS)

    def close(self) -> None:
        self._db.close()

    def follow_file(self) -> None:
        """Use the file that has the cache's name now, if that is another."""
        self._db = self._db.reopened()

    def get(self, space: str, key: str) -> Any:
        return self.get_many(space, [key]).get(key)

    def get_many(self, space: str, keys: Iterable[str] | None = None) -> dict[str, Any]:
        """The values of those keys that have one; with no keys, the whole space."""
        with suppress(StoreError, ValueError):
            rows = (
                self._db.rows(_SELECT, (space,))
                if keys is None
                else self._db.rows_in(f"{_SELECT} AND key IN (*)", (space,), keys)
            )
            return {key: json.loads(value) for key, value in rows}
        return {}

    def holding(self, space: str, keys: Iterable[str], text: str) -> dict[str, bool]:
        """For those keys that have a value, whether it holds the text. None is decoded."""
        with suppress(StoreError):
            sql = "SELECT key, instr(value, ?) > 0 FROM entry WHERE space = ? AND key IN (*)"
            return dict(self._db.rows_in(sql, (json.dumps(text), space), keys))
        return {}

    def put(self, space: str, key: str, value: Any) -> None:
        self.put_many(space, {key: value})

    def put_many(self, space: str, values: Mapping[str, Any]) -> None:
        rows = [(space, key, json.dumps(value)) for key, value in values.items()]
        if rows:
            self._write("INSERT OR REPLACE INTO entry VALUES (?, ?, ?)", rows)

    def drop(self, space: str, keys: Iterable[str] | None = None) -> None:
        if keys is None:
            self._write("DELETE FROM entry WHERE space = ?", [(space,)])
        else:
            self._write("DELETE FROM entry WHERE space = ? AND key = ?", [(space, k) for k in keys])

    def erase(self) -> None:
        """Overwrite everything. Unlike the rest, this waits for its turn and fails aloud."""
        patient = Database(self._db.path, pragmas=_CACHE_PRAGMAS)
        try:
            if patient.path.exists():
                with patient.writing():
                    patient.run("DROP TABLE IF EXISTS entry")
        except StoreDamaged:
            self._discard()
        finally:
            patient.close()

    def _write(self, sql: str, rows: Sequence[Sequence[str]]) -> None:
        try:
            self._db.create_file()
            with self._db.writing():
                self._db.run(_CREATE)
                self._db.run_many(sql, rows)
        except StoreDamaged:
            with suppress(OSError):
                self._discard()
        except (StoreError, OSError, UnicodeError):
            pass

    def _discard(self) -> None:
        self._db.close()
        self._db.path.unlink(missing_ok=True)
        self._db = Database(self._db.path, wait=_CACHE_WAIT, pragmas=_CACHE_PRAGMAS)
