"""One sync: look, fetch, send, and only then merge, so that a failed connection changes nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.git import GitError, ask_git
from aimem.store.base.model import GLOBAL, Memory, Progress
from aimem.store.base.redaction import redact
from aimem.store.base.settings import Home
from aimem.store.base.text import count_memories, plural
from aimem.store.db import tables
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.writer import Part, Writer
from aimem.store.recovery.backups import back_up_if_due, exclusively
from aimem.store.sync import wire
from aimem.store.sync.devices import (
    Device,
    key_file,
    known_signers,
    list_devices,
    note_seen,
    require_signing,
    this_device,
)
from aimem.store.sync.merge import (
    Merge,
    Rival,
    conflicted,
    mark_synced,
    revoke_device,
    rivals,
    settle,
    trust_device,
)
from aimem.store.sync.remote import BranchMoved, Copy, Remote, RemoteError, Update, login_variables
from aimem.store.sync.snapshots import Bookmark, Inbox, Outgoing, prepare, save_bookmarks
from aimem.store.verify.verdicts import Verifier

_ATTEMPTS = 3


class Address(NamedTuple):
    url: str
    with_global: bool


def remembered_address(scope: Scope) -> Address | None:
    query = tables.Remote.select(tables.Remote.url, tables.Remote.with_global).where(
        tables.Remote.workspace == scope.workspace
    )
    return next((Address(url, bool(flag)) for url, flag in scope.db.rows(query)), None)


def remember_address(scope: Scope, address: Address) -> None:
    scope.db.run(tables.Remote.replace(workspace=scope.workspace, **address._asdict()))


def choose_address(
    writer: Writer, directory: Path, given: str | None, with_global: bool | None
) -> Address:
    """What was asked for, and for the rest what was used last."""
    last = remembered_address(writer)
    url = _resolve(writer, directory, given) if given is not None else last and last.url
    if not url:
        raise InvalidInput(
            "This workspace has no remote yet. Name one, as in `aimem sync ssh://host/~/memory.git`."
        )
    if with_global is None:  # Sending them to one remote is no consent for the next.
        with_global = last == (url, True)
    chosen = Address(url, with_global)
    if chosen != last:
        writer.require_user("choose where memories are sent")
    return chosen


def _resolve(scope: Scope, directory: Path, given: str) -> str:
    if not given.strip() or given.startswith("-") or not given.isprintable():
        raise InvalidInput(
            f"{given[:60]!r} is not a git remote. Give a URL, host:path or a folder."
        )
    url, base = given, directory
    if scope.checkout.repository and (
        named := ask_git(scope.root, "config", f"remote.{given}.url")
    ):
        url, base = named, scope.root
    if re.match(r"[^/\\]{2,}:|[^/\\]:(?![/\\])", url):  # Anything but a folder, C:\ included.
        return url
    return os.path.normpath(base / os.path.expanduser(url))


class SyncReport(NamedTuple):
    """The counts are of events, but for `purged` and `conflicts`, which count memories."""

    device: str
    remote: str
    sent: int
    received: int
    held: int
    purged: int
    conflicts: int  # All that wait to be settled, not only the new ones.
    untrusted: tuple[Device, ...]
    problems: tuple[str, ...]

    @property
    def summary(self) -> str:
        parts = {
            f"sent {plural(self.sent, 'change')}": self.sent,
            f"received {plural(self.received, 'change')}": self.received,
            f"held {plural(self.held, 'change')} from devices that are not trusted": self.held,
            f"purged {count_memories(self.purged)}": self.purged,
        }
        news = ", ".join(part for part, count in parts.items() if count)
        return f"Synced with {self.remote}: {news or 'nothing new'}."


class _Round:
    """One pass over the remote. Another follows if ours was overtaken, or left more to send."""

    def __init__(
        self, writer: Writer, cache: Cache, home: Home, remote: Remote, address: Address
    ) -> None:
        self.sent = 0
        self.merges: list[Merge] = []
        self.problems: list[str] = []
        self._writer = writer
        self._cache = cache
        self._home = home
        self._remote = remote
        self._address = address

    def run(self) -> None:
        remote = self._remote
        tips = remote.branches()
        in_use = {named[2] for name in tips if (named := re.fullmatch(wire.BRANCH, name))}
        self._me = this_device(self._writer, self._home, in_use)
        ours = self._writer.workspace
        scopes = [ours, GLOBAL] if self._address.with_global else [ours]
        inboxes = [Inbox(self._writer, remote, workspace, self._me) for workspace in scopes]
        tips |= self._receive(inboxes, tips)
        published = self._send(inboxes, tips)
        self._merge(inboxes, published)

    def _receive(self, inboxes: list[Inbox], tips: Mapping[str, str]) -> dict[str, str]:
        """Read what is new, and give the tips that were read: a branch may move meanwhile."""
        remote = self._remote
        unread = [(inbox, name) for inbox in inboxes for name in inbox.unread(tips)]
        if not unread:
            return {}
        remote.copy.will_change()
        held = remote.copy.tips()
        if missing := [name for _, name in unread if held.get(name) != tips[name]]:
            remote.fetch(missing)
            held = remote.copy.tips()
        signers = known_signers(self._writer.db)
        for inbox, name in unread:
            inbox.read(name, held[name], signers)
        self.problems += [problem for inbox in inboxes for problem in inbox.problems]
        return {name: held[name] for _, name in unread}

    def _send(self, inboxes: list[Inbox], tips: Mapping[str, str]) -> dict[str, Bookmark]:
        """Publish our snapshots, and give the bookmark of each of our branches."""
        updates, marks, events = [], {}, []
        for inbox in inboxes:
            branch = wire.branch_name(inbox.project.workspace, self._me.id)
            outgoing, tip = prepare(self._writer.db, inbox, self._me), tips.get(branch)
            there = inbox.published(branch, tip)
            if outgoing.blobs != there:
                updates.append(Update(branch, tip, self._commit(branch, outgoing)))
                tip = updates[-1].new
                changed = [name for name, id in outgoing.blobs.items() if there.get(name) != id]
                events += [event for name in changed for event in outgoing.events.get(name, ())]
            marks[branch] = Bookmark(tip, outgoing.blobs)
            updates += [Update(old.branch, old.tip, None) for old in inbox.retired()]
            inbox.unwanted |= {old.branch for old in inbox.retired()}
        if updates:
            self._remote.push(updates)
            for update in updates:
                if update.new:
                    self._remote.copy.point(update.branch, update.new)
            with self._writer.db.writing():
                self.sent = mark_synced(self._writer.db, events)
        return marks

    def _commit(self, branch: str, outgoing: Outgoing) -> str:
        copy = self._remote.copy
        tip = copy.tips().get(branch)
        held = {entry.id for entry in copy.entries(tip).values()} if tip else set()
        new = [name for name, id in outgoing.blobs.items() if id not in held]
        outgoing.require_intact(self._writer.db, new)
        key = key_file(self._home, self._me.id)
        return copy.commit(outgoing.blobs, (outgoing.files[name] for name in new), key)

    def _merge(self, inboxes: list[Inbox], published: Mapping[str, Bookmark]) -> None:
        remote = self._remote
        with self._writer.db.writing():  # Before any event, so that each signer's key is on record.
            remember_address(self._writer, self._address)
            note_seen(self._writer, self._me)
            for snapshot in (snapshot for inbox in inboxes for snapshot in inbox.snapshots):
                note_seen(self._writer, snapshot.signer)
        for inbox in inboxes:
            self.merges.append(Merge(self._writer, self._cache, self._home, inbox))
            self.merges[-1].run(remote.progress)
            ours = wire.branch_name(inbox.project.workspace, self._me.id)
            marks = {snapshot.branch: snapshot.bookmark for snapshot in inbox.snapshots}
            with self._writer.db.writing():
                marks |= inbox.foreign | {ours: published[ours]}
                save_bookmarks(self._writer.db, inbox.project.workspace, remote.url, marks)
        remote.copy.forget([name for inbox in inboxes for name in inbox.unwanted])


class Sync(Part):
    """`store.sync`"""

    def __init__(
        self, writer: Writer, verifier: Verifier, cache: Cache, home: Home, directory: Path
    ) -> None:
        self._writer = writer
        self._verifier = verifier
        self._cache = cache
        self._home = home
        self._directory = directory

    def remote(self) -> str | None:
        """The remote that this workspace last synced with, without any password."""
        last = remembered_address(self._writer)
        return redact(last.url) if last else None

    def run(
        self,
        remote: str | None = None,
        *,
        include_global: bool | None = None,
        progress: Progress | None = None,
        interactive: bool = False,
    ) -> SyncReport:
        """Exchange events with the remote. Only if `interactive` may ssh ask for a password."""
        self._to_write()
        chosen = choose_address(self._writer, self._directory, remote, include_global)
        report = progress or (lambda done, total: None)
        return self._synchronise(chosen, report, interactive=interactive)

    def devices(self) -> list[Device]:
        """Every device that a sync has met, this one first."""
        return list_devices(self._writer.db)

    def trust(self, device: str) -> Device:
        """Let a device's events take effect, those that are held included."""
        self._to_write()
        return trust_device(self._writer, self._cache, self._home, device)

    def revoke(self, device: str) -> Device:
        """Hold whatever else arrives from a device."""
        self._to_write()
        return revoke_device(self._writer, self._home, device)

    def conflicts(self) -> list[Memory]:
        """The memories that two devices changed in different ways."""
        return conflicted(self._writer, self._verifier)

    def rivals(self, id: str) -> list[Rival]:
        """The versions of a memory in conflict, the one that is served first."""
        return rivals(self._writer, id)

    def settle(self, id: str, event: str) -> Memory:
        """End a conflict in favour of the rival that this event id, or a prefix of it, names."""
        self._to_write()
        return settle(self._writer, self._verifier, id, event)

    def _synchronise(
        self, address: Address, progress: Progress, *, interactive: bool
    ) -> SyncReport:
        rounds: list[_Round] = []
        with exclusively(self._home):
            require_signing(self._home)
            login = login_variables(self._writer.root, interactive=interactive)
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    with Copy.opened(self._home) as copy:
                        remote = Remote(address.url, copy, interactive, login, progress)
                        done = _Round(self._writer, self._cache, self._home, remote, address)
                        done.run()
                except (RemoteError, GitError) as error:
                    if isinstance(error, BranchMoved | GitError) and attempt < _ATTEMPTS:
                        continue
                    if not rounds:
                        raise
                    rounds[-1].problems.append(f"A purge arrived, but was not passed on. {error}")
                    break
                rounds.append(done)
                # A purge that arrived may have taken copies that were made here, and just sent.
                if not any(merge.purged for merge in done.merges):
                    break
        back_up_if_due(self._writer, self._writer.settings, self._home)
        return self._report(address, rounds)

    def _report(self, address: Address, rounds: list[_Round]) -> SyncReport:
        merges = [merge for done in rounds for merge in done.merges]
        devices = list_devices(self._writer.db)
        return SyncReport(
            device=next(device.id for device in devices if device.standing == "this"),
            remote=redact(address.url),
            sent=sum(done.sent for done in rounds),
            received=sum(merge.received for merge in merges),
            held=sum(merge.held for merge in merges),
            purged=sum(merge.purged for merge in merges),
            conflicts=self._writer.db.count(tables.visible(self._writer).where(m.conflicted)),
            untrusted=tuple(device for device in devices if device.standing == "untrusted"),
            problems=tuple(dict.fromkeys(problem for done in rounds for problem in done.problems)),
        )
