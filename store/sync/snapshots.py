"""Reads the remote's snapshots of one project, and prepares this device's own.

Reading takes nothing on trust, and writes nothing to the store.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aimem.store.base.errors import KB, InvalidInput, Limit
from aimem.store.base.git import GitError, blob_id
from aimem.store.base.model import GLOBAL, RAW_CAPTURES, text_key
from aimem.store.base.text import one_line, plural
from aimem.store.db import tables
from aimem.store.db.connection import Database, damaged_error
from aimem.store.db.scope import Scope
from aimem.store.memories.events import PURGE, Event, select_events
from aimem.store.memories.projection import load_statements
from aimem.store.sources.update import find_statement
from aimem.store.sync import wire
from aimem.store.sync.devices import MADE_HERE, Signer
from aimem.store.sync.remote import Entry, Remote
from aimem.store.sync.wire import Project

_LISTING = Limit("A snapshot's list of files", 64 * KB, "")
_MOST_FAULTS = 100  # In one snapshot. After these, a file is left at its first.


class Bookmark(NamedTuple):
    tip: str | None  # None if no tip is safe to skip; for a foreign branch, if every tip is.
    files: Mapping[str, str]  # The blob id of each file that has nothing more to give.
    foreign_to: str | None = None  # Our lineages, when the branch proved to be another project's.


def load_bookmarks(db: Database, workspace: str, url: str) -> dict[str, Bookmark]:
    query = tables.Branch.select(
        tables.Branch.name, tables.Branch.tip, tables.Branch.files, tables.Branch.foreign_to
    )
    rows = db.rows(query.where(tables.Branch.workspace == workspace, tables.Branch.url == url))
    return {name: Bookmark(tip, json.loads(files), foreign) for name, tip, files, foreign in rows}


def save_bookmarks(db: Database, workspace: str, url: str, marks: Mapping[str, Bookmark]) -> None:
    for name, mark in marks.items():
        row = mark._asdict() | {"files": json.dumps(mark.files)}
        db.run(tables.Branch.replace(workspace=workspace, url=url, name=name, **row))


@dataclass
class Snapshot:
    """What is new on one branch, and passed every check."""

    branch: str
    tip: str
    signer: Signer
    files: dict[str, str]  # Blob ids by name, of the files that need not be read again.
    events: list[Event] = field(default_factory=list)
    statements: dict[str, wire.Whereabouts] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(None if self.faults else self.tip, self.files)

    def problem(self) -> str:
        more = f", and {plural(len(self.faults) - 1, 'more line')}" if self.faults[1:] else ""
        return one_line(f"{self.branch}: ignored {self.faults[0]}{more}.")


class Inbox:
    """What one project, a workspace or the global memories, finds on the remote."""

    def __init__(self, scope: Scope, remote: Remote, workspace: str, me: Signer) -> None:
        self.project = Project.here(scope, workspace)
        self.bookmarks = load_bookmarks(scope.db, workspace, remote.url)
        self.snapshots: list[Snapshot] = []
        self.foreign: dict[str, Bookmark] = {}
        self.unwanted: set[str] = set()  # Fetched, but not to be kept in the local copy.
        self.problems: list[str] = []
        self._db = scope.db
        self._me = me
        self._remote = remote
        self._lineages = json.dumps(self.project.lineages)
        others = tables.Workspace.select(tables.Workspace.id).filter(id__ne=workspace)
        self._ours_apart = {wire.branch_name(id, me.id) for id in scope.db.column(others)}

    def unread(self, tips: Mapping[str, str]) -> list[str]:
        """The branches that may hold something new for this project."""
        return [name for name, tip in sorted(tips.items()) if self._is_unread(name, tip)]

    def read(self, branch: str, tip: str, signers: dict[str, Signer]) -> None:
        """Check a fetched branch, and keep what it has to give. A new device joins `signers`."""
        try:
            entries = self._entries(tip)
            content = self._remote.copy.read({wire.MANIFEST: entries[wire.MANIFEST]})
            manifest = wire.read_manifest(content[wire.MANIFEST])
            signer = self._signer(branch, tip, manifest, signers)
        except (InvalidInput, GitError) as error:
            self.problems.append(one_line(f"{branch}: ignored, as {_clause(error)}."))
            self.unwanted.add(branch)
            return
        mark, theirs = self.bookmarks.get(branch), Project.of(manifest)
        if not (mark and mark.foreign_to is None) and not self.project.is_same(theirs):
            self._pass_over(branch, tip, theirs)
            return
        signers.setdefault(signer.id, signer)
        snapshot = Snapshot(branch, tip, signer, {name: e.id for name, e in entries.items()})
        self._parse(snapshot, entries, mark.files if mark else {})
        self.snapshots.append(snapshot)
        if snapshot.faults:
            self.problems.append(snapshot.problem())

    def published(self, branch: str, tip: str | None) -> Mapping[str, str]:
        """The blob ids on our own branch, as far as we know them."""
        marks = self.bookmarks | {snapshot.branch: snapshot.bookmark for snapshot in self.snapshots}
        mark = marks.get(branch)
        return mark.files if mark and tip and mark.tip == tip else {}

    def retired(self) -> list[Snapshot]:
        """Our own branches of workspaces that have since been merged into this one."""
        ours = wire.branch_name(self.project.workspace, self._me.id)
        return [
            snapshot
            for snapshot in self.snapshots
            if snapshot.signer.id == self._me.id and snapshot.branch != ours and not snapshot.faults
        ]

    def _is_unread(self, branch: str, tip: str) -> bool:
        named = re.fullmatch(wire.BRANCH, branch)
        if not named or branch in self._ours_apart:
            return False
        if (named[1] == GLOBAL) != (self.project.workspace == GLOBAL):
            return False
        mark = self.bookmarks.get(branch)
        if mark and mark.foreign_to is not None:
            return mark.foreign_to != self._lineages or mark.tip not in (None, tip)
        is_retired = named[2] == self._me.id and named[1] != self.project.workspace
        return mark is None or mark.tip != tip or is_retired

    def _entries(self, tip: str) -> dict[str, Entry]:
        _LISTING.enforce(self._remote.copy.tree_size(tip))
        entries = self._remote.copy.entries(tip)
        for name, entry in entries.items():
            if entry.mode != "100644" or not re.fullmatch(wire.FILE_NAME, name):
                raise InvalidInput(f"it holds {name[:60]!r}, which is no file of a snapshot")
        if wire.MANIFEST not in entries:
            raise InvalidInput(f"it has no {wire.MANIFEST}")
        wire.RECORD.enforce(entries[wire.MANIFEST].size)
        wire.SNAPSHOT.enforce(sum(entry.size for entry in entries.values()))
        return entries

    def _signer(
        self, branch: str, tip: str, manifest: wire.Manifest, signers: Mapping[str, Signer]
    ) -> Signer:
        if wire.branch_name(manifest.workspace, manifest.device) != branch:
            raise InvalidInput("its snapshot was made for another branch")
        claimed = Signer(
            manifest.device, manifest.name, manifest.key, tuple(manifest.former), "untrusted"
        )
        signer = signers.get(claimed.id, claimed)
        if not self._remote.copy.is_signed_by(tip, signer.key):
            raise InvalidInput(f"its commit is unsigned, or not signed by device {signer.id}'s key")
        return signer._replace(name=claimed.name)

    def _pass_over(self, branch: str, tip: str, theirs: Project) -> None:
        if branch not in self.bookmarks and self.project.roots & theirs.roots:
            self.problems.append(
                f"{branch}: taken for a fork, as it has this repository's first commit but "
                "another origin. To sync with it, give both clones the same origin."
            )
        for_good = self.project.is_unrelated(theirs)
        self.foreign[branch] = Bookmark(None if for_good else tip, {}, self._lineages)
        self.unwanted.add(branch)

    def _parse(
        self, snapshot: Snapshot, entries: Mapping[str, Entry], read: Mapping[str, str]
    ) -> None:
        changed = {
            name: entry
            for name, entry in entries.items()
            if name != wire.MANIFEST and read.get(name) != entry.id
        }
        for done, (name, content) in enumerate(self._remote.copy.read(changed).items(), start=1):
            for number, line in enumerate(_lines(content), start=1):
                try:
                    self._take(snapshot, name, line)
                except InvalidInput as error:
                    snapshot.faults.append(f"{name}:{number} ({_clause(error)})")
                    snapshot.files.pop(name, None)  # Reported, and tried, again at every sync.
                    if len(snapshot.faults) >= _MOST_FAULTS:
                        break
            self._remote.progress(done, len(changed))

    def _take(self, snapshot: Snapshot, name: str, line: bytes) -> None:
        signer = snapshot.signer
        if name == wire.STATEMENTS:
            id, whereabouts = wire.read_statement(line)
            if signer.is_trusted or self._is_known(whereabouts):
                snapshot.statements[id] = whereabouts
                return
        else:
            event = wire.read_event(line, self.project.workspace)
            if not signer.may_sign_for(event.device):
                raise InvalidInput(f"event {event.id[:12]} claims to be device {event.device}'s")
            if signer.is_trusted or self._can_be_held(event):
                snapshot.events.append(event)
                return
        snapshot.files.pop(name, None)  # To be read again, once the device is trusted.

    def _can_be_held(self, event: Event) -> bool:
        """Not if storing it would give a statement its id, or if it says nothing."""
        whereabouts = wire.statement_of(event)
        return event.payload is not None and (not whereabouts or self._is_known(whereabouts))

    def _is_known(self, statement: wire.Whereabouts) -> bool:
        return find_statement(self._db, self.project.workspace, *statement) is not None


def _lines(content: bytes) -> Iterator[bytes]:
    """One at a time, as a list of a file of empty lines would be eight times its size."""
    return (found[0] for found in re.finditer(rb"[^\n]*\n|[^\n]+", content))


def _clause(error: Exception) -> str:
    message = one_line(str(error), 200).rstrip(".")
    return message[:1].lower() + message[1:]


class Outgoing(NamedTuple):
    files: dict[str, bytes]
    blobs: dict[str, str]
    events: dict[str, list[Event]]  # By file.

    def require_intact(self, db: Database, names: Iterable[str]) -> None:
        """Never put our signature to what was altered behind our back."""
        for event in (event for name in names for event in self.events.get(name, ())):
            if not event.is_intact():
                raise damaged_error(db.path, f"event {event.id[:12]} does not match its hash")


def prepare(db: Database, inbox: Inbox, me: Signer) -> Outgoing:
    """The snapshot as it will stand once the inbox is merged, which is only after it is sent."""
    project = inbox.project
    events = _sendable(_own_events(db, inbox, me))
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
    stored = tables.Event.filter(workspace=workspace)
    made_here = select_events(db, stored.where(MADE_HERE))
    own = {event.id: event for event in made_here if me.may_sign_for(event.device)}
    purges = select_events(db, stored.filter(trusted=True, op=PURGE))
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


def _sendable(events: Sequence[Event]) -> list[Event]:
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
    return {
        id: wire.Whereabouts(statement.source.path, text_key(statement.fields["text"]))
        for id, statements in load_statements(db, workspace, targets).items()
        for statement in statements
        if wire.is_inside_workspace(statement.source.path)
    }


def _manifest(project: Project, me: Signer) -> wire.Manifest:
    lineages = [[lineage.root_commit, lineage.origin] for lineage in project.lineages]
    return wire.Manifest(
        me.id, me.name, me.key, list(me.former), project.workspace, project.name, lineages
    )
