"""One sync: look, fetch, send, and only then merge, so that a failed connection changes nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from aimem.store.base.git import GitError
from aimem.store.base.model import GLOBAL, Progress
from aimem.store.base.redaction import redact
from aimem.store.base.text import count_memories, plural
from aimem.store.context import Context
from aimem.store.recovery.backups import back_up_if_due
from aimem.store.recovery.folder import exclusively
from aimem.store.sync import keys, wire
from aimem.store.sync.address import Address, remember
from aimem.store.sync.bookmarks import Bookmark, save_bookmarks
from aimem.store.sync.copy import Copy
from aimem.store.sync.devices import Device, known_signers, list_devices, note_seen, this_device
from aimem.store.sync.incoming import Inbox
from aimem.store.sync.merging import Merge, mark_synced
from aimem.store.sync.outgoing import Outgoing, prepare
from aimem.store.sync.remote import BranchMoved, Remote, RemoteError, Update
from aimem.store.sync.ssh import login_variables

_ATTEMPTS = 3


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


def synchronise(
    ctx: Context, address: Address, progress: Progress, *, interactive: bool
) -> SyncReport:
    rounds: list[_Round] = []
    with exclusively(ctx.home):
        keys.require_signing(ctx.home)
        login = login_variables(ctx.root, interactive=interactive)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with Copy.opened(ctx.home) as copy:
                    remote = Remote(address.url, copy, interactive, login, progress)
                    done = _Round(ctx, remote, address)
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
    back_up_if_due(ctx)
    return _report(ctx, address, rounds)


def _report(ctx: Context, address: Address, rounds: list[_Round]) -> SyncReport:
    merges = [merge for done in rounds for merge in done.merges]
    devices = list_devices(ctx.db)
    return SyncReport(
        device=next(device.id for device in devices if device.standing == "this"),
        remote=redact(address.url),
        sent=sum(done.sent for done in rounds),
        received=sum(merge.received for merge in merges),
        held=sum(merge.held for merge in merges),
        purged=sum(merge.purged for merge in merges),
        conflicts=ctx.db.value(
            f"SELECT count(*) FROM memory AS m WHERE {ctx.visible} AND conflicted"
        ),
        untrusted=tuple(device for device in devices if device.standing == "untrusted"),
        problems=tuple(dict.fromkeys(problem for done in rounds for problem in done.problems)),
    )


class _Round:
    """One pass over the remote. Another follows if ours was overtaken, or left more to send."""

    def __init__(self, ctx: Context, remote: Remote, address: Address) -> None:
        self.sent = 0
        self.merges: list[Merge] = []
        self.problems: list[str] = []
        self._ctx, self._remote, self._address = ctx, remote, address

    def run(self) -> None:
        ctx, remote = self._ctx, self._remote
        tips = remote.branches()
        in_use = {named[2] for name in tips if (named := re.fullmatch(wire.BRANCH, name))}
        self._me = this_device(ctx, in_use)
        scopes = [ctx.workspace, GLOBAL] if self._address.with_global else [ctx.workspace]
        inboxes = [Inbox(ctx, remote, workspace, self._me) for workspace in scopes]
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
        signers = known_signers(self._ctx.db)
        for inbox, name in unread:
            inbox.read(name, held[name], signers)
        self.problems += [problem for inbox in inboxes for problem in inbox.problems]
        return {name: held[name] for _, name in unread}

    def _send(self, inboxes: list[Inbox], tips: Mapping[str, str]) -> dict[str, Bookmark]:
        """Publish our snapshots, and give the bookmark of each of our branches."""
        updates, marks, events = [], {}, []
        for inbox in inboxes:
            branch = wire.branch_name(inbox.project.workspace, self._me.id)
            outgoing, tip = prepare(self._ctx.db, inbox, self._me), tips.get(branch)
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
            with self._ctx.db.writing():
                self.sent = mark_synced(self._ctx.db, events)
        return marks

    def _commit(self, branch: str, outgoing: Outgoing) -> str:
        copy = self._remote.copy
        tip = copy.tips().get(branch)
        held = {entry.id for entry in copy.entries(tip).values()} if tip else set()
        new = [name for name, id in outgoing.blobs.items() if id not in held]
        outgoing.require_intact(self._ctx.db, new)
        key = keys.key_file(self._ctx.home, self._me.id)
        return copy.commit(outgoing.blobs, (outgoing.files[name] for name in new), key)

    def _merge(self, inboxes: list[Inbox], published: Mapping[str, Bookmark]) -> None:
        ctx, remote = self._ctx, self._remote
        with ctx.db.writing():  # Before any event, so that each signer's key is on record.
            remember(ctx, self._address)
            note_seen(ctx, self._me)
            for snapshot in (snapshot for inbox in inboxes for snapshot in inbox.snapshots):
                note_seen(ctx, snapshot.signer)
        for inbox in inboxes:
            self.merges.append(Merge(ctx, inbox))
            self.merges[-1].run(remote.progress)
            ours = wire.branch_name(inbox.project.workspace, self._me.id)
            marks = {snapshot.branch: snapshot.bookmark for snapshot in inbox.snapshots}
            with ctx.db.writing():
                marks |= inbox.foreign | {ours: published[ours]}
                save_bookmarks(ctx.db, inbox.project.workspace, remote.url, marks)
        remote.copy.forget([name for inbox in inboxes for name in inbox.unwanted])
