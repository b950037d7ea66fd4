"""Fills a new store with all that can be read from a damaged one and from its backups."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from aimem.store.base.ids import is_id
from aimem.store.base.model import GLOBAL, Memory
from aimem.store.db.connection import Database
from aimem.store.db.rows import NAMES, to_memory
from aimem.store.db.tables import core, sources, sync, upkeep
from aimem.store.db.tables.table import Table
from aimem.store.ledger.events import PURGE, Event
from aimem.store.ledger.projection import rebuild
from aimem.store.recovery.chains import is_intact
from aimem.store.recovery.wreck import Row, Wreck, looks_like

# These are made again, from the events, the source files and the remote. So is the search index.
_DERIVED = (core.MemoryRow, core.Statement, sources.SourceFile, sync.Branch)
# The rows of these never go out of date. An old backup's other rows, such as trust, may have.
_LASTING = (
    *(core.Meta, core.Workspace, core.Checkout, core.Fingerprint),
    *(sources.Wording, sync.Receipt, sync.LostEvent),
)
# The index may well outlive a page of events, and tell which those were.
_INDEXED_EVENTS = "SELECT id, subject FROM event INDEXED BY event_workspace_subject_id"


class Salvaged(NamedTuple):
    events: int
    from_backups: int
    lost: dict[str, str]  # The memory of each event that is known to be lost.
    last_shown: list[Memory]  # As the damaged store's rows had them, which no hash vouches for.
    orphans: list[str]  # Workspaces that no longer know their checkouts.


def salvage(db: Database, wreck: Wreck, backups: Sequence[Wreck]) -> Salvaged:
    """Fill `db`, a new store. The backups come newest first."""
    rows = wreck.rows(core.Event)
    intact = [row for row in rows if is_intact(_event(row))]
    events = {row["id"]: row for row in intact}
    expected = {row["id"]: row["subject"] for row in rows if row["id"] == _event(row).expected_id()}
    expected |= dict(wreck.select(_INDEXED_EVENTS))
    from_backups = _fill_gaps(events, backups)
    for row in rows:  # With only its payload damaged, an event still keeps its chain in order.
        if row["id"] not in events and is_intact(_event(row)._replace(payload=None)):
            events[row["id"]] = row | {"salt": None, "payload": None}
    with db.writing():
        _copy_tables(db, wreck, backups)
        _insert_events(db, [*events.values(), *intact])  # Two workspaces may share an event.
        lost = _note_losses(db, events, expected)
        orphans = _adopt_orphans(db)
        rebuild(db)
    kept = sum(id not in lost for id in events)
    return Salvaged(kept, from_backups, lost, _last_shown(wreck), orphans)


def _event(row: Row) -> Event:
    return Event(*(row[name] for name in Event._fields))


def _fill_gaps(events: dict[str, Row], backups: Sequence[Wreck]) -> int:
    purged = _purged(events.values())
    found = 0
    for row in (row for backup in backups for row in backup.rows(core.Event)):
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


def _copy_tables(db: Database, wreck: Wreck, backups: Sequence[Wreck]) -> None:
    fresh = [{"key": key, "value": value} for key, value in db.rows("SELECT key, value FROM meta")]
    db.run("DELETE FROM meta")
    for area in (core, sources, upkeep, sync):
        for table in area.TABLES:
            if table not in (core.Event, *_DERIVED):
                _insert(db, table, wreck.rows(table))
    for backup in () if wreck.is_in_order and db.value("SELECT 1 FROM meta") else backups:
        for table in _LASTING:
            _insert(db, table, backup.rows(table))
    _insert(db, core.Meta, fresh)


def _insert(db: Database, table: type[Table], rows: Sequence[Row]) -> None:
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
    _insert(db, core.Event, [row | {"seq": None} for row in ordered])


def _note_losses(db: Database, events: dict[str, Row], expected: dict[str, str]) -> dict[str, str]:
    purged = _purged(events.values())
    received = {id for (id,) in db.rows("SELECT event FROM receipt")}
    lost = {id: subject for id, subject in expected.items() if id not in events}
    for id, row in events.items():
        if row["payload"] is None and row["subject"] not in purged:
            lost[id] = row["subject"]
        if row["parent"] and row["parent"] not in events and id not in received:
            lost[row["parent"]] = row["subject"]
    reported = {id for (id,) in db.rows("SELECT id FROM lost_event")}
    lost = {
        id: subject
        for id, subject in lost.items()
        if looks_like(id, r"[0-9a-f]{64}") and looks_like(subject, r"\w+") and id not in reported
    }
    _insert(db, sync.LostEvent, [{"id": id} for id in lost])
    return lost


def _adopt_orphans(db: Database) -> list[str]:
    db.run(
        "INSERT OR IGNORE INTO workspace (id, name) SELECT workspace, 'salvaged' FROM "
        "(SELECT workspace FROM event UNION SELECT workspace FROM checkout) WHERE workspace != ?",
        (GLOBAL,),
    )
    sql = "SELECT workspace FROM event WHERE workspace != ? EXCEPT SELECT workspace FROM checkout"
    return [id for (id,) in db.rows(sql, (GLOBAL,))]


def _last_shown(wreck: Wreck) -> list[Memory]:
    memories = {}
    for row in wreck.rows(core.MemoryRow):
        with suppress(ValueError, TypeError):
            memory = to_memory([row[name] for name in NAMES], None)
            if is_id(memory.id) and not memory.source:
                memories[memory.workspace, memory.id] = memory
    return list(memories.values())
