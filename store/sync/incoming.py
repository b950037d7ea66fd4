"""Reads the remote's branches for one project. Nothing here believes them, or writes the store."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from aimem.store.base import limits
from aimem.store.base.errors import InvalidInput
from aimem.store.base.git import GitError
from aimem.store.base.model import GLOBAL
from aimem.store.base.text import one_line, plural
from aimem.store.context import Context
from aimem.store.ledger.events import Event
from aimem.store.sources.wordings import find_statement
from aimem.store.sync import wire
from aimem.store.sync.bookmarks import Bookmark, load_bookmarks
from aimem.store.sync.copy import Entry
from aimem.store.sync.devices import Signer
from aimem.store.sync.projects import Project
from aimem.store.sync.remote import Remote

_LISTING = limits.Limit("A snapshot's list of files", 64 * limits.KB, "")
_MOST_FAULTS = 100  # In one snapshot. After these, a file is left at its first.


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

    def __init__(self, ctx: Context, remote: Remote, workspace: str, me: Signer) -> None:
        self.project = Project.here(ctx, workspace)
        self.bookmarks = load_bookmarks(ctx.db, workspace, remote.url)
        self.snapshots: list[Snapshot] = []
        self.foreign: dict[str, Bookmark] = {}
        self.unwanted: set[str] = set()  # Fetched, but not to be kept in the local copy.
        self.problems: list[str] = []
        self._db = ctx.db
        self._me = me
        self._remote = remote
        self._lineages = json.dumps(self.project.lineages)
        self._ours_apart = {
            wire.branch_name(id, me.id)
            for (id,) in ctx.db.rows("SELECT id FROM workspace WHERE id != ?", (workspace,))
        }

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
