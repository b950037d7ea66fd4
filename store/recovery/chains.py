"""Verifies the hash chains."""

from collections.abc import Iterator
from typing import NamedTuple

from aimem.store.db.connection import Database
from aimem.store.ledger.events import EVENT_COLUMNS, PURGE, Event

_CHUNK = 5000
_SAME_MEMORY = "o.workspace = e.workspace AND o.subject = e.subject"
# Another device's chain may rightly have gaps: its parent's device may never have synced with us.
_MADE_HERE = "NOT EXISTS (SELECT 1 FROM receipt WHERE receipt.event = e.id)"
_GAPS = {
    "follows an event that is missing": (
        "e.parent IS NOT NULL AND e.parent NOT IN (SELECT id FROM lost_event) "
        f"AND NOT EXISTS (SELECT 1 FROM event AS o WHERE {_SAME_MEMORY} AND o.id = e.parent)"
    ),
    "has lost its payload, though nothing purged it": (
        "e.payload IS NULL AND e.id NOT IN (SELECT id FROM lost_event) "
        f"AND NOT EXISTS (SELECT 1 FROM event AS o WHERE {_SAME_MEMORY} AND o.op = '{PURGE}')"
    ),
}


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
    """In the order in which they were stored."""
    breaks = list(_altered(db))
    for cause, condition in _GAPS.items():
        sql = f"SELECT seq, id, subject FROM event AS e WHERE {condition} AND {_MADE_HERE}"
        breaks += [Break(seq, str(id), str(subject), cause) for seq, id, subject in db.rows(sql)]
    return sorted(breaks)


def _altered(db: Database) -> Iterator[Break]:
    sql = f"SELECT seq, {EVENT_COLUMNS} FROM event WHERE seq > ? ORDER BY seq LIMIT {_CHUNK}"
    last = 0
    while rows := db.rows(sql, (last,)):
        for seq, *values in rows:
            if not is_intact(event := Event(*values)):
                yield Break(seq, str(event.id), str(event.subject), "does not match its hash")
        last = rows[-1][0]
