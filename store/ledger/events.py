"""An event, the hashes that seal it, and its row."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from aimem.store.db import failures
from aimem.store.db.connection import Database
from aimem.store.db.rows import encode

PURGE = "purge"
_HASHED = slice(1, 12)  # From `memory` to `payload_hash`.


class Event(NamedTuple):
    """One change to one memory.

    The payload is a JSON object: `set`, the fields that change; `merges`, further parents that
    concurrent events left; `stamp`, authors and times kept by an import; and `statement`, the
    path and text key by which another device finds a mirrored statement.
    """

    id: str
    memory: str
    parent: str | None
    op: str
    author: str
    session: str | None
    device: str
    time: int
    batch: str
    git_commit: str | None
    diff_hash: str | None
    payload_hash: str
    salt: str | None
    payload: str | None
    workspace: str
    subject: str
    trusted: bool

    def expected_id(self) -> str:
        return hashlib.sha256(encode(self[_HASHED]).encode()).hexdigest()

    def is_intact(self) -> bool:
        """Whether both hashes hold. A purged event has only its id left to check."""
        return self.id == self.expected_id() and (
            self.payload is None or self.payload_hash == hash_payload(self.salt or "", self.payload)
        )

    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.payload) if self.payload else {}
        return content


EVENT_COLUMNS = ", ".join(Event._fields)


def hash_payload(salt: str, payload: str) -> str:
    """Salted, so that the hash which outlives a purge cannot confirm a guess at the text."""
    return hashlib.sha256((salt + payload).encode()).hexdigest()


def insert_events(db: Database, events: Iterable[Event]) -> None:
    """Store the events that are new. The caller projects their subjects before it commits."""
    db.insert_many("INSERT OR IGNORE INTO event", Event._fields, events)


def select_events(db: Database, condition: str, params: Iterable[Any] = ()) -> list[Event]:
    rows = db.rows(f"SELECT {EVENT_COLUMNS} FROM event WHERE {condition}", tuple(params))
    return [Event(*row) for row in rows]


def load_chains(db: Database, workspace: str, subjects: Iterable[str]) -> dict[str, list[Event]]:
    """Each subject's events, in no set order."""
    chains: dict[str, list[Event]] = defaultdict(list)
    sql = f"SELECT {EVENT_COLUMNS} FROM event WHERE workspace = ? AND subject IN (*)"
    for event in map(Event._make, db.rows_in(sql, (workspace,), subjects)):
        if not event.is_intact():  # Building on it would spread the damage.
            raise failures.damaged(db.path, f"event {event.id[:12]} does not match its hash")
        chains[event.subject].append(event)
    return chains
