"""Whatever can still be read from a store's file, by SQLite or failing that from its pages."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import peewee

from aimem.store.db.tables import core
from aimem.store.db.tables.table import Table
from aimem.store.recovery.pages import rows_in_pages

Row = dict[str, Any]


def looks_like(value: object, pattern: str) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_WORKSPACE = r"ws_[0-9a-z]{12}"
_META = {"device": r"[0-9a-z]{12}", "fingerprint_key": r"[0-9a-f]{64}", "revision": r"[0-9]+"}
# A page does not say which table it is of. For the tables that matter most, a row shows it.
_IS_ROW_OF: dict[type[Table], Callable[[Row], bool]] = {
    core.Meta: lambda row: row["key"] in _META and looks_like(row["value"], _META[row["key"]]),
    core.Workspace: lambda row: looks_like(row["id"], _WORKSPACE),
    core.Checkout: lambda row: looks_like(row["workspace"], _WORKSPACE),
    core.Event: lambda row: looks_like(row["workspace"], f"global|{_WORKSPACE}"),
    core.MemoryRow: lambda row: looks_like(row["workspace"], f"global|{_WORKSPACE}"),
    core.Fingerprint: lambda row: len(row["digest"]) == 16,
}
_STORED_AS = {"TEXT": str, "BLOB": bytes, "FLOAT": float}  # The other kinds are integers.


class Wreck:
    def __init__(self, path: Path) -> None:
        self._path = path
        # A damaged tree can skip rows without any error, so nothing less than this will do.
        self.is_in_order = self.select("PRAGMA quick_check(1)") == [("ok",)]

    def rows(self, table: type[Table]) -> list[Row]:
        """The table's plausible rows. Some may come twice."""
        fields = table._meta.sorted_fields
        names = [field.column_name for field in fields]
        columns = ", ".join(f't."{name}"' for name in names)
        found = self.select(f'SELECT {columns} FROM "{table._meta.table_name}" AS t NOT INDEXED')
        if table in _IS_ROW_OF and not (found and self.is_in_order):
            numbered = isinstance(table._meta.primary_key, peewee.IntegerField)
            found += [
                (row_id, *values[1:]) if numbered else values
                for row_id, values in self._carved
                if len(values) == len(fields)
            ]
        rows = (dict(zip(names, row, strict=True)) for row in found if all(map(_fits, fields, row)))
        return list(filter(_IS_ROW_OF.get(table), rows))

    def select(self, sql: str) -> list[Any]:
        """The rows up to the first fault."""
        rows: list[Any] = []
        with (
            suppress(sqlite3.Error, UnicodeError, MemoryError),
            closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as db,
        ):
            db.text_factory = lambda content: content.decode(errors="replace")
            db.execute("PRAGMA writable_schema = ON")  # Puts up with a truncated file.
            rows.extend(db.execute(sql))
        return rows

    @cached_property
    def _carved(self) -> list[tuple[int, list[Any]]]:
        return list(rows_in_pages(self._path.read_bytes()))


def _fits(field: peewee.Field[Any], value: object) -> bool:
    return field.null if value is None else type(value) is _STORED_AS.get(field.field_type, int)
