"""This device's snapshot of one project: which events travel, and the files that carry them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aimem.store.base.ids import text_key
from aimem.store.base.model import RAW_CAPTURES
from aimem.store.db import failures
from aimem.store.db.connection import Database
from aimem.store.ledger.events import PURGE, Event, select_events
from aimem.store.sync import wire
from aimem.store.sync.copy import blob_id
from aimem.store.sync.devices import MADE_HERE, Signer
from aimem.store.sync.incoming import Inbox
from aimem.store.sync.projects import Project


class Outgoing(NamedTuple):
    files: dict[str, bytes]
    blobs: dict[str, str]
    events: dict[str, list[Event]]  # By file.

    def require_intact(self, db: Database, names: Iterable[str]) -> None:
        """Never put our signature to what was altered behind our back."""
        for event in (event for name in names for event in self.events.get(name, ())):
            if not event.is_intact():
                raise failures.damaged(db.path, f"event {event.id[:12]} does not match its hash")


def prepare(db: Database, inbox: Inbox, me: Signer) -> Outgoing:
    """The snapshot as it will stand once the inbox is merged, which is only after it is sent."""
    project = inbox.project
    events = _travelling(_own_events(db, inbox, me))
    by_file = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.time, event.id)):
        by_file[wire.file_of(event)].append(event)
    files = {name: wire.write_events(listed) for name, listed in by_file.items()}
    files[wire.MANIFEST] = wire.write_manifest(_manifest(project, me))
    if statements := _linked_statements(db, project.workspace, events):
        files[wire.STATEMENTS] = wire.write_statements(statements)
    return Outgoing(files, {name: blob_id(content) for name, content in files.items()}, by_file)


def _own_events(db: Database, inbox: Inbox, me: Signer) -> list[Event]:
    workspace = inbox.project.workspace
    made_here = select_events(db, f"workspace = ? AND {MADE_HERE}", (workspace,))
    own = {event.id: event for event in made_here if me.may_sign_for(event.device)}
    purges = select_events(db, "workspace = ? AND trusted AND op = ?", (workspace, PURGE))
    for snapshot in inbox.snapshots:
        if snapshot.signer.is_trusted:
            purges += [event for event in snapshot.events if event.op == PURGE]
        # Our own branch knows more than we do after a restore, or if a copy of us writes it too.
        for event in snapshot.events if snapshot.signer.id == me.id else ():
            if event.id not in own or own[event.id].payload is None:
                own[event.id] = event
    purged = {name for event in purges for name in (event.memory, event.subject)}
    return [stripped(event) if event.subject in purged else event for event in own.values()]


def stripped(event: Event) -> Event:
    """An event of a purged memory. The purge's own payload holds no text, and must stay."""
    return event if event.op == PURGE else event._replace(salt=None, payload=None)


def _travelling(events: Sequence[Event]) -> list[Event]:
    """All but the chains of raw captures, and of statements in files outside the workspace."""
    staying = {event.subject for event in events if _is_local(event)}
    return [event for event in events if event.subject not in staying]


def _is_local(event: Event) -> bool:
    if statement := wire.statement_of(event):
        return not wire.is_inside_workspace(statement.path)
    return '"kind":' in (event.payload or "") and event.content()["set"].get("kind") in RAW_CAPTURES


def _linked_statements(
    db: Database, workspace: str, events: Sequence[Event]
) -> dict[str, wire.Whereabouts]:
    targets = {
        target
        for event in events
        if event.payload and '"links":' in event.payload
        for _, target in event.content()["set"].get("links") or ()
    }
    sql = "SELECT id, path, fields FROM statement WHERE workspace = ? AND id IN (*)"
    return {
        id: wire.Whereabouts(path, text_key(json.loads(fields)["text"]))
        for id, path, fields in db.rows_in(sql, (workspace,), targets)
        if wire.is_inside_workspace(path)
    }


def _manifest(project: Project, me: Signer) -> wire.Manifest:
    lineages = [[lineage.root_commit, lineage.origin] for lineage in project.lineages]
    return wire.Manifest(
        me.id, me.name, me.key, list(me.former), project.workspace, project.name, lineages
    )
