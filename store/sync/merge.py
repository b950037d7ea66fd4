"""Adds what arrived to the store, as far as it is trusted, and settles the conflicts left.

A merge is a union of events, so order and repetition do no harm.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import GLOBAL, Memory, Progress
from aimem.store.base.settings import Home
from aimem.store.db import queries, tables
from aimem.store.db.connection import Cache, Database
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.events import PURGE, Chain, Event, Step, chain_of, insert_events
from aimem.store.memories.projection import load_statements, project
from aimem.store.memories.writer import Change, Writer
from aimem.store.recovery.backups import exclusively
from aimem.store.recovery.purge import Purger
from aimem.store.sources.update import find_statement, register_statement
from aimem.store.sync import wire
from aimem.store.sync.devices import Device, Signer, find_device, set_standing
from aimem.store.sync.snapshots import Inbox, stripped
from aimem.store.verify.verdicts import Verifier

_CHUNK = 500  # Memories in one transaction, so that other writers get their turn.


class _Stored(NamedTuple):
    subject: str
    trusted: bool
    has_payload: bool


class Merge:
    """One inbox on its way into the store. Each memory's events go in together, or not at all."""

    def __init__(self, writer: Writer, cache: Cache, home: Home, inbox: Inbox) -> None:
        self.received = self.held = self.purged = 0
        self._writer = writer
        self._cache = cache
        self._home = home
        self._db = writer.db
        self._inbox = inbox
        self._workspace = inbox.project.workspace
        self._signers: dict[str, list[Signer]] = defaultdict(list)
        self._stored: dict[str, _Stored] = {}
        self._gone: set[str] = set()  # Purged memories, those of this merge included.

    def run(self, progress: Progress) -> None:
        if arrived := self._arrived():
            self._load()
            self._store(self._by_subject(arrived), progress)
        self._store_aliases()

    def _arrived(self) -> list[Event]:
        """Each event once: trusted if any of its signers is, and whole if any copy of it is."""
        events: dict[str, Event] = {}
        for snapshot in self._inbox.snapshots:
            for event in snapshot.events:
                self._signers[event.id].append(snapshot.signer)
                if event.id not in events or event.payload is not None:
                    events[event.id] = event
        return [
            event._replace(trusted=any(signer.is_trusted for signer in self._signers[id]))
            for id, event in events.items()
        ]

    def _load(self) -> None:
        e = tables.Event
        query = e.select(e.id, e.subject, e.trusted, e.payload.is_null(False), e.op)
        for id, subject, trusted, has_payload, op in self._db.rows(
            query.filter(workspace=self._workspace)
        ):
            self._stored[id] = _Stored(subject, trusted, has_payload)
            if trusted and op == PURGE:
                self._gone.add(subject)

    def _by_subject(self, arrived: list[Event]) -> dict[str, list[Event]]:
        """Parents first, and the oldest memory first."""
        placed = dict(self._stored)
        chains: dict[str, list[Event]] = defaultdict(list)
        for event, _ in Chain(arrived).all_steps:
            if event.id not in placed:
                subject = self._subject(event, placed.get(event.parent or ""))
                placed[event.id] = _Stored(subject, event.trusted, event.payload is not None)
            chains[placed[event.id].subject].append(
                event._replace(subject=placed[event.id].subject)
            )
        for id in self._of_another_scope(chains):
            chains[id] = [event for event in chains[id] if event.trusted]
        ordered = sorted(filter(None, chains.values()), key=lambda events: events[0].time)
        return {events[0].subject: events for events in ordered}

    def _subject(self, event: Event, parent: _Stored | None) -> str:
        statement = wire.statement_of(event)
        if parent and (parent.has_payload or not statement):
            return parent.subject
        return self._statement_id(statement, event.memory) if statement else event.memory

    def _statement_id(self, statement: wire.Whereabouts, theirs: str) -> str:
        """Our id for a statement. One that we have not seen yet will take theirs when we do."""
        if ours := find_statement(self._db, self._workspace, *statement):
            return ours
        with self._db.writing():
            register_statement(self._db, self._workspace, *statement, theirs)
        return theirs

    def _of_another_scope(self, ids: Iterable[str]) -> set[str]:
        """Ids that a stranger must not shadow: those of global memories, or the reverse."""
        rows = self._db.rows_in(queries.WORKSPACES_OF_IDS, (), ids)
        return {
            id for id, workspace in rows if (workspace == GLOBAL) != (self._workspace == GLOBAL)
        }

    def _store(self, chains: dict[str, list[Event]], progress: Progress) -> None:
        doomed = {
            id
            for id, events in chains.items()
            if id not in self._gone and any(e.trusted and e.op == PURGE for e in events)
        }
        self._gone |= doomed
        if doomed:
            with_events = {stored.subject for stored in self._stored.values()}
            mirrored = load_statements(self._db, self._workspace, doomed)
            self.purged = len(doomed & (with_events | mirrored.keys()))
            admit = partial(self._write, [event for id in doomed for event in chains[id]])
            Purger(self._writer, self._cache, self._home).follow(
                [(self._workspace, id) for id in doomed], admit
            )
        rest = [events for id, events in chains.items() if id not in doomed]
        for start in range(0, len(rest), _CHUNK):
            with self._db.writing():
                self._write([event for events in rest[start : start + _CHUNK] for event in events])
            progress(min(start + _CHUNK, len(rest)), len(rest))
        self._disown_purged_text(chains)

    def _write(self, arrived: Sequence[Event]) -> None:
        db, stored = self._db, self._stored
        events = [stripped(e) if e.subject in self._gone else e for e in arrived]
        known = [event for event in events if event.id in stored]
        new = [event for event in events if event.id not in stored]
        # A missing payload erases nothing: only a purge does. One that turns up fills its gap.
        filled = [e for e in known if e.payload is not None and not stored[e.id].has_payload]
        vouched = [event for event in known if event.trusted and not stored[event.id].trusted]
        insert_events(db, new)
        db.run_many(
            queries.FILL_PAYLOAD,
            [(event.salt, event.payload, *_key(event)) for event in filled],
        )
        db.run_many(queries.TRUST_EVENT, map(_key, vouched))
        mark_synced(db, events)
        self._write_receipts(events)
        project(db, self._workspace, dict.fromkeys(e.subject for e in (*new, *filled, *vouched)))
        self.received += sum(event.trusted for event in new) + len(vouched)
        self.held += sum(not event.trusted for event in new)

    def _write_receipts(self, events: Sequence[Event]) -> None:
        """An event that is ours stays ours, whoever else sends it."""
        ours, theirs = [], []
        for event in events:
            signers, stored = self._signers[event.id], self._stored.get(event.id)
            if any(signer.standing == "this" for signer in signers):
                ours.append((event.id,))
            elif not (stored and stored.trusted):
                theirs += [(event.id, signer.id) for signer in signers]
        self._db.run_many(queries.DELETE_RECEIPTS, ours)
        self._db.run_many(queries.INSERT_RECEIPT, theirs)

    def _disown_purged_text(self, chains: dict[str, list[Event]]) -> None:
        """A device that has not heard of a purge still sends the text. Its files must not stay."""
        purged = {event.id for id in self._gone & chains.keys() for event in chains[id]}
        for snapshot in self._inbox.snapshots:
            for event in snapshot.events:
                if event.id in purged and event != stripped(event):
                    snapshot.files.pop(wire.file_of(event), None)
                    self._inbox.unwanted.add(snapshot.branch)

    def _store_aliases(self) -> None:
        aliases = [
            (self._workspace, theirs, snapshot.signer.id, ours, snapshot.signer.is_trusted)
            for snapshot in self._inbox.snapshots
            for theirs, statement in snapshot.statements.items()
            if (ours := self._statement_id(statement, theirs)) != theirs
        ]
        if aliases:
            with self._db.writing():
                self._db.run_many(queries.INSERT_ALIAS, aliases)
                project_links(self._db, self._workspace)


def project_links(db: Database, workspace: str) -> None:
    linking = m.select(m.id).distinct().where(m.workspace == workspace, m.links.is_null(False))
    project(db, workspace, db.column(linking))


def mark_synced(db: Database, events: Iterable[Event]) -> int:
    """Keep upkeep from deleting what other devices now hold too. Gives how many were unmarked."""
    return sum(db.run(queries.MARK_SYNCED, _key(event)) for event in events)


def _key(event: Event) -> tuple[str, str, str]:
    return event.workspace, event.subject, event.id


def trust_device(writer: Writer, cache: Cache, home: Home, named: str) -> Device:
    device = _other_device(writer, named, "trust")
    db = writer.db
    with exclusively(home):
        event, receipt = tables.Event, tables.Receipt
        its_held = ~event.trusted & event.id.in_(
            receipt.select(receipt.event).filter(signer=device.id)
        )
        held = db.rows(event.select(event.workspace, event.subject, event.op).where(its_held))
        touched: dict[str, set[str]] = defaultdict(set)
        for workspace, subject, _ in held:
            touched[workspace].add(subject)

        def admit() -> None:
            set_standing(db, device.id, "trusted")
            db.run(event.update(trusted=True).where(its_held))
            db.run(tables.Alias.update(trusted=True).where(tables.Alias.signer == device.id))
            # Some lines of its files were left unread until now.
            its_branches = (
                tables.Branch.name.endswith(f"/{device.id}") & tables.Branch.foreign_to.is_null()
            )
            db.run(tables.Branch.update(tip=None).where(its_branches))
            for workspace, ids in touched.items():
                project(db, workspace, ids)
                project_links(db, workspace)

        if purged := {(workspace, subject) for workspace, subject, op in held if op == PURGE}:
            Purger(writer, cache, home).follow(sorted(purged), admit)
        else:
            with db.writing():
                admit()
    return find_device(db, device.id)


def revoke_device(writer: Writer, home: Home, named: str) -> Device:
    """What has arrived stays in effect. What arrives later is held, whatever time it claims."""
    device = _other_device(writer, named, "revoke")
    with exclusively(home), writer.db.writing():
        set_standing(writer.db, device.id, "revoked")
    return find_device(writer.db, device.id)


def _other_device(writer: Writer, named: str, verb: str) -> Device:
    writer.require_user(f"{verb} a device")
    device = find_device(writer.db, named)
    if device.standing == "this":
        raise Refused(f"{device.id} is this device. Run that on each of your other devices.")
    return device


class Rival(NamedTuple):
    event: str
    author: str
    device: str
    time: int
    fields: Mapping[str, Any]  # Its value for each field in dispute.
    served: bool


def conflicted(scope: Scope, verifier: Verifier) -> list[Memory]:
    return verifier.checked(
        scope.read(tables.visible(scope).where(m.conflicted).order_by(m.updated_at))
    )


def rivals(scope: Scope, id: str) -> list[Rival]:
    conflicts = chain_of(scope.db, scope.find(id)).conflicts()
    steps = {step.event.id: step for disputing in conflicts.values() for step in disputing}
    found = []
    for event, _ in steps.values():
        fields = _disputed(conflicts, steps[event.id])
        served = all(conflicts[name][-1].event.id == event.id for name in fields)
        found.append(Rival(event.id, event.author, event.device, event.time, fields, served))
    return sorted(found, key=lambda rival: (not rival.served, rival.time))


def settle(writer: Writer, verifier: Verifier, id: str, event: str) -> Memory:
    writer.require_user("settle a conflict")
    with writer.batch("settle") as batch:
        memory = writer.find(id)
        conflicts = chain_of(writer.db, memory).conflicts()
        steps = [step for disputing in conflicts.values() for step in disputing]
        named = {step.event.id: step for step in steps if step.event.id.startswith(event)}
        if len(named) != 1:
            raise InvalidInput(
                f"{event[:64]!r} does not name one rival version of {memory.id}. "
                f"`aimem settle {memory.id}` lists them."
            )
        (chosen,) = named.values()
        fields = _disputed(conflicts, chosen)
        if "text" in fields:  # Anchors are never in dispute, but belong with their wording.
            fields["anchors"] = chosen.fields.get("anchors")
        batch.record([Change.to(memory, "settle", fields)])
    return verifier.checked(writer.memories_with("id", [memory.id]) or [memory])[0]


def _disputed(conflicts: Mapping[str, list[Step]], step: Step) -> dict[str, Any]:
    return {name: step.fields[name] for name, steps in conflicts.items() if step in steps}
