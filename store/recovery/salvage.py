"""Fills a new store with all that can be read from a damaged one and from its backups."""

from __future__ import annotations

import re
import sqlite3
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import peewee

from aimem.store.base.model import GLOBAL, Memory, is_id
from aimem.store.db import tables
from aimem.store.db.connection import Database
from aimem.store.db.queries import NAMES
from aimem.store.db.scope import to_memory
from aimem.store.memories.events import PURGE, Event
from aimem.store.memories.projection import rebuild
from aimem.store.recovery.backups import is_intact

_USUAL_PAGE_SIZE = 4096
_TABLE_LEAF = 13
_LEAF_HEADER = 8
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7
_FIRST_STRING = 12
_MOST_COLUMNS = 100
Row = dict[str, Any]
# These are made again, from the events, the source files and the remote. So is the search index.
_DERIVED = (tables.MemoryRow, tables.Statement, tables.SourceFile, tables.Branch)
# The rows of these never go out of date. An old backup's other rows, such as trust, may have.
_LASTING = (
    *(tables.Meta, tables.Workspace, tables.Checkout, tables.Fingerprint),
    *(tables.Wording, tables.Receipt, tables.LostEvent),
)
# The index may well outlive a page of events, and tell which those were.
_INDEXED_EVENTS = "SELECT id, subject FROM event INDEXED BY event_workspace_subject_id"


def rows_in_pages(file: bytes) -> Iterator[tuple[int, list[Any]]]:
    """The row id and values of each legible row, of whatever table, in a file that SQLite refuses.

    SQLite reaches a row through the header, the schema and each level of a tree, and gives up at
    the first that is damaged. A page of rows can be read alone: https://sqlite.org/fileformat.html
    """
    size = _page_size(file)
    for start in range(size, len(file), size):  # The first page holds only the schema.
        page = file[start : start + size]
        if page[0] != _TABLE_LEAF:
            continue
        pointers = page[_LEAF_HEADER : _LEAF_HEADER + 2 * int.from_bytes(page[3:5])]
        for cell in {int.from_bytes(pointers[n : n + 2]) for n in range(0, len(pointers), 2)}:
            with suppress(ValueError, IndexError, struct.error):
                length, position = _varint(page, cell)
                row_id, position = _varint(page, position)
                yield row_id, _values(_record(file, size, page[position:], length))


def _page_size(file: bytes) -> int:
    stated = int.from_bytes(file[16:18])
    is_credible = (
        file.startswith(b"SQLite format 3\0") and stated >= 512 and stated.bit_count() == 1
    )
    return stated if is_credible else _USUAL_PAGE_SIZE


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for end in range(position + 1, position + 9):
        value = value << 7 | data[end - 1] & 0x7F
        if data[end - 1] < 0x80:
            return value, end
    raise ValueError("No length or row id of ours needs nine bytes.")


def _record(file: bytes, size: int, cell: bytes, length: int) -> bytes:
    """A long record keeps only its start in the cell, and the rest in a chain of pages."""
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    if length <= most:
        return cell[:length]
    local = least + (length - least) % (size - 4)
    local = local if local <= most else least
    record, following = bytearray(cell[:local]), int.from_bytes(cell[local : local + 4])
    visited = {0}
    while len(record) < length:
        if following in visited:
            raise ValueError("The chain of pages is broken.")
        visited.add(following)
        page = file[(following - 1) * size : following * size]
        record += page[4:]
        following = int.from_bytes(page[:4])
    return bytes(record[:length])


def _values(record: bytes) -> list[Any]:
    body, position = _varint(record, 0)
    header_end = body
    values: list[Any] = []
    while position < header_end and len(values) < _MOST_COLUMNS:
        kind, position = _varint(record, position)
        value, length = _value(kind, record, body)
        values.append(value)
        body += length
    if body != len(record):
        raise ValueError("The values do not fill the record.")
    return values


def _value(kind: int, record: bytes, start: int) -> tuple[Any, int]:
    if kind in _CONSTANTS:
        return _CONSTANTS[kind], 0
    if length := _INTEGER_SIZES.get(kind):
        return int.from_bytes(record[start : start + length], signed=True), length
    if kind == _FLOAT:
        return struct.unpack_from(">d", record, start)[0], 8
    if kind < _FIRST_STRING:
        raise ValueError("No value has this type.")
    length, is_text = divmod(kind - _FIRST_STRING, 2)
    content = record[start : start + length]
    return (content.decode(errors="replace") if is_text else content), length


def looks_like(value: object, pattern: str) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_WORKSPACE = r"ws_[0-9a-z]{12}"
_META = {"device": r"[0-9a-z]{12}", "fingerprint_key": r"[0-9a-f]{64}", "revision": r"[0-9]+"}
# A page does not say which table it is of. For the tables that matter most, a row shows it.
_IS_ROW_OF: dict[type[tables.Table], Callable[[Row], bool]] = {
    tables.Meta: lambda row: row["key"] in _META and looks_like(row["value"], _META[row["key"]]),
    tables.Workspace: lambda row: looks_like(row["id"], _WORKSPACE),
    tables.Checkout: lambda row: looks_like(row["workspace"], _WORKSPACE),
    tables.Event: lambda row: looks_like(row["workspace"], f"global|{_WORKSPACE}"),
    tables.MemoryRow: lambda row: looks_like(row["workspace"], f"global|{_WORKSPACE}"),
    tables.Fingerprint: lambda row: len(row["digest"]) in (16, 22),
}
_STORED_AS = {"TEXT": str, "BLOB": bytes, "FLOAT": float}  # The other kinds are integers.


class DamagedStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        # A damaged tree can skip rows without any error, so nothing less than this will do.
        self.is_in_order = self.select("PRAGMA quick_check(1)") == [("ok",)]

    def rows(self, table: type[tables.Table]) -> list[Row]:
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


class Salvaged(NamedTuple):
    events: int
    from_backups: int
    lost: dict[str, str]  # The memory of each event that is known to be lost.
    last_shown: list[Memory]  # As the damaged store's rows had them, which no hash vouches for.
    orphans: list[str]  # Workspaces that no longer know their checkouts.


def salvage(db: Database, damaged: DamagedStore, backups: Sequence[DamagedStore]) -> Salvaged:
    """Fill `db`, a new store. The backups come newest first."""
    rows = damaged.rows(tables.Event)
    intact = [row for row in rows if is_intact(_event(row))]
    events = {row["id"]: row for row in intact}
    expected = {row["id"]: row["subject"] for row in rows if row["id"] == _event(row).expected_id()}
    expected |= dict(damaged.select(_INDEXED_EVENTS))
    from_backups = _fill_gaps(events, backups)
    for row in rows:  # With only its payload damaged, an event still keeps its chain in order.
        if row["id"] not in events and is_intact(_event(row)._replace(payload=None)):
            events[row["id"]] = row | {"salt": None, "payload": None}
    with db.writing():
        _copy_tables(db, damaged, backups)
        _insert_events(db, [*events.values(), *intact])  # Two workspaces may share an event.
        lost = _note_losses(db, events, expected)
        orphans = _adopt_orphans(db)
        rebuild(db)
    kept = sum(id not in lost for id in events)
    return Salvaged(kept, from_backups, lost, _last_shown(damaged), orphans)


def _event(row: Row) -> Event:
    return Event(*(row[name] for name in Event._fields))


def _fill_gaps(events: dict[str, Row], backups: Sequence[DamagedStore]) -> int:
    purged = _purged(events.values())
    found = 0
    for row in (row for backup in backups for row in backup.rows(tables.Event)):
        known = events.get(row["id"])
        is_wanted = not known or (known["payload"] is None and row["payload"] is not None)
        if is_wanted and is_intact(_event(row)):
            if row["subject"] in purged and row["op"] != PURGE:
                row |= {"salt": None, "payload": None}
            events[row["id"]] = row
            found += row != known
    return found


def _purged(events: Iterable[Row]) -> set[str]:
    return {row["subject"] for row in events if row["op"] == PURGE and row["trusted"]}


def _copy_tables(db: Database, damaged: DamagedStore, backups: Sequence[DamagedStore]) -> None:
    fresh = [{"key": key, "value": value} for key, value in db.rows(tables.Meta.select())]
    db.run(tables.Meta.delete())
    for table in tables.Table.__subclasses__():
        if table not in (tables.Event, *_DERIVED) and not table.__name__.startswith("Search"):
            _insert(db, table, damaged.rows(table))
    for backup in () if damaged.is_in_order and db.exists(tables.Meta.select()) else backups:
        for table in _LASTING:
            _insert(db, table, backup.rows(table))
    _insert(db, tables.Meta, fresh)


def _insert(db: Database, table: type[tables.Table], rows: Sequence[Row]) -> None:
    if rows:
        columns, marks = ", ".join(f'"{name}"' for name in rows[0]), ",".join("?" * len(rows[0]))
        sql = f'INSERT OR IGNORE INTO "{table._meta.table_name}" ({columns}) VALUES ({marks})'
        db.run_many(sql, [tuple(row.values()) for row in rows])


def _insert_events(db: Database, events: Iterable[Row]) -> None:
    """In their old order, but numbered anew: a backup's numbers may since have been reused."""
    ordered = sorted(events, key=lambda row: (row["seq"], row["time"]))
    for row in ordered:
        if not is_id(row["subject"]):  # No hash covers it.
            row["subject"] = row["memory"]
    _insert(db, tables.Event, [row | {"seq": None} for row in ordered])


def _note_losses(db: Database, events: dict[str, Row], expected: dict[str, str]) -> dict[str, str]:
    purged = _purged(events.values())
    received = set(db.column(tables.Receipt.select(tables.Receipt.event)))
    lost = {id: subject for id, subject in expected.items() if id not in events}
    for id, row in events.items():
        if row["payload"] is None and row["subject"] not in purged:
            lost[id] = row["subject"]
        if row["parent"] and row["parent"] not in events and id not in received:
            lost[row["parent"]] = row["subject"]
    reported = set(db.column(tables.LostEvent.select()))
    lost = {
        id: subject
        for id, subject in lost.items()
        if looks_like(id, r"[0-9a-f]{64}") and looks_like(subject, r"\w+") and id not in reported
    }
    _insert(db, tables.LostEvent, [{"id": id} for id in lost])
    return lost


def _adopt_orphans(db: Database) -> list[str]:
    with_events, with_checkouts = (
        set(db.column(table.select(table.workspace).distinct())) - {GLOBAL}
        for table in (tables.Event, tables.Checkout)
    )
    for id in sorted(with_events | with_checkouts):
        db.run(tables.Workspace.insert(id=id, name="salvaged").on_conflict_ignore())
    return sorted(with_events - with_checkouts)


def _last_shown(damaged: DamagedStore) -> list[Memory]:
    memories = {}
    for row in damaged.rows(tables.MemoryRow):
        with suppress(ValueError, TypeError):
            memory = to_memory([row[name] for name in NAMES], None)
            if is_id(memory.id) and not memory.source:
                memories[memory.workspace, memory.id] = memory
    return list(memories.values())
