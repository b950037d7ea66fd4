"""A second, disposable file for what can be worked out again: verdicts and usage counts.

Nothing here makes a caller fail or wait: what cannot be read is absent, and what cannot be
written is dropped.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aimem.store.base.errors import StoreDamaged, StoreError
from aimem.store.db.connection import Database

_WAIT = 0.05
_PRAGMAS = {"synchronous": "OFF", "secure_delete": "ON"}
_CREATE = (
    "CREATE TABLE IF NOT EXISTS entry "
    "(space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (space, key))"
)
_SELECT = "SELECT key, value FROM entry WHERE space = ?"


class Cache:
    """JSON values by key, in named spaces."""

    def __init__(self, path: Path) -> None:
        self._db = Database(path, wait=_WAIT, pragmas=_PRAGMAS)

    def close(self) -> None:
        self._db.close()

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
        patient = Database(self._db.path, pragmas=_PRAGMAS)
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
        self._db = Database(self._db.path, wait=_WAIT, pragmas=_PRAGMAS)
