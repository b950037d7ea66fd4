"""A batch: events that are made together and undone together. The only way to write one."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from aimem.store.base.errors import Refused
from aimem.store.base.model import UPKEEP, Actor, Memory, random_token
from aimem.store.db import queries
from aimem.store.db.scope import encode, meta
from aimem.store.memories.events import Chain, Event, hash_payload, insert_events, load_chains
from aimem.store.memories.fields import clean_fields, clean_label, clean_stamp
from aimem.store.memories.projection import expected_rows, project

if TYPE_CHECKING:
    from aimem.store.memories.writer import Change, Purpose, Writer

# A final batch, such as an undo or a purge, is deliberate but cannot itself be undone.
_UNDOABLE: tuple[Purpose, ...] = ("change", "import")
_HASHES_THE_DIFF: tuple[Purpose, ...] = ("change", "final")


class Batch:
    """Make it before taking the write lock, as it may run git. It can span transactions."""

    def __init__(self, writer: Writer, label: str, purpose: Purpose = "change") -> None:
        self.writer = writer
        self.id = random_token()
        self.label = label  # Never a memory's text, which purge would then have to find.
        self._purpose = purpose
        name, session = Actor(UPKEEP) if purpose == "upkeep" else writer.actor
        self._actor = Actor(clean_label(name), clean_label(session) if session else None)
        self._device = meta(writer.db, "device")
        self._commit = writer.checkout.head
        repository = writer.checkout.repository
        hashes = repository and self._commit and purpose in _HASHES_THE_DIFF
        self._diff_hash = repository.uncommitted_hash() if repository and hashes else None

    def record(self, changes: Iterable[Change]) -> None:
        """Append an event for each change and project it, all or nothing."""
        if not (by_workspace := _by_workspace(changes)):
            return
        with self.writer.db.writing():
            self._insert(beyond_events=False)
            for workspace, listed in by_workspace.items():
                events, chains = self._extend(workspace, listed)
                insert_events(self.writer.db, events)
                project(self.writer.db, workspace, chains.keys(), chains)

    def preview(self, changes: Iterable[Change]) -> tuple[Memory, ...]:
        """The memories as recording the changes would leave them. Nothing is written."""
        memories: list[Memory] = []
        for workspace, listed in _by_workspace(changes).items():
            _, chains = self._extend(workspace, listed)
            rows = expected_rows(self.writer.db, workspace, chains.keys(), chains)
            memories += (m for (_, at), m in rows.items() if at in (0, self.writer.checkout.number))
        return tuple(memories)

    def make_undoable(self) -> None:
        """Put the batch where undo finds it, for a change that is not an event."""
        self._insert(beyond_events=True)

    def _insert(self, *, beyond_events: bool) -> None:
        writer = self.writer
        if self._purpose in _UNDOABLE:
            row = (self.id, writer.workspace, self._actor.name, writer.now(), self.label)
            writer.db.run(queries.INSERT_BATCH, (*row, beyond_events))

    def _extend(
        self, workspace: str, changes: list[Change]
    ) -> tuple[list[Event], dict[str, Chain]]:
        """The changes as events, and the chains with those events at their ends."""
        db, now = self.writer.db, self.writer.now()
        chains = load_chains(db, workspace, {change.id for change in changes})
        events = []
        for change in changes:
            earlier = chains[change.id]
            chain = Chain(earlier) if earlier else None
            if chain and chain.purged:
                raise Refused(
                    f"{change.id} was purged, so nothing more can be stored under its id."
                )
            event = self._seal(change, chain.heads() if chain else [], now)
            earlier.append(event)
            events.append(event)
        return events, {change.id: Chain(chains[change.id]) for change in changes}

    def _seal(self, change: Change, heads: list[str], now: int) -> Event:
        content: dict[str, Any] = {"set": clean_fields(change.fields)}
        if heads[:-1]:
            content["merges"] = heads[:-1]
        if change.stamp:
            content["stamp"] = clean_stamp(change.stamp)
        if change.statement:
            content["statement"] = dict(change.statement)
        salt, payload = os.urandom(16).hex(), encode(content)
        event = Event(
            id="",
            memory=change.id,
            parent=heads[-1] if heads else None,
            op=change.op,
            author=self._actor.name,
            session=self._actor.session,
            device=self._device,
            time=now,
            batch=self.id,
            git_commit=self._commit,
            diff_hash=self._diff_hash,
            payload_hash=hash_payload(salt, payload),
            salt=salt,
            payload=payload,
            workspace=change.workspace,
            subject=change.id,
            trusted=True,
        )
        return Event(event.expected_id(), *event[1:])


def _by_workspace(changes: Iterable[Change]) -> dict[str, list[Change]]:
    grouped: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        grouped[change.workspace].append(change)
    return grouped
