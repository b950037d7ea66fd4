"""The only way to write an event: in a batch, as one actor, within what that actor may do."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

from aimem.store.base.errors import Refused
from aimem.store.base.model import UPKEEP, Actor, Memory, Pending, Tier, random_token, text_key
from aimem.store.base.settings import Settings
from aimem.store.base.text import HOUR, short_span
from aimem.store.db import queries
from aimem.store.db.scope import Scope, encode, meta
from aimem.store.memories.events import Chain, Event, hash_payload, insert_events, load_chains
from aimem.store.memories.fields import clean_fields, clean_label, clean_stamp, differences
from aimem.store.memories.projection import expected_rows, project

Purpose = Literal["change", "import", "final", "capture", "upkeep"]
# A final batch, such as an undo or a purge, is deliberate but cannot itself be undone.
_UNDOABLE: tuple[Purpose, ...] = ("change", "import")
_HASHES_THE_DIFF: tuple[Purpose, ...] = ("change", "final")
PINNED: dict[str, Any] = {"pinned": True, "expires_at": None}


# A batch: events that were made together and are undone together. The only way to write one.


class Change(NamedTuple):
    """An event to be: which fields of which memory to set, and the operation's name."""

    workspace: str
    id: str
    op: str
    fields: Mapping[str, Any]
    stamp: Mapping[str, Any] | None = None
    statement: Mapping[str, str] | None = None

    @classmethod
    def to(cls, memory: Memory, op: str, fields: Mapping[str, Any]) -> Change:
        found_by = memory.source and {"path": memory.source.path, "key": text_key(memory.text)}
        return cls(memory.workspace, memory.id, op, fields, statement=found_by)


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
            self._enlist(beyond_events=False)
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

    def enlist(self) -> None:
        """Put the batch where undo finds it, for a change that is not an event."""
        self._enlist(beyond_events=True)

    def _enlist(self, *, beyond_events: bool) -> None:
        writer = self.writer
        if self._purpose in _UNDOABLE:
            writer.db.run(
                queries.ENLIST_BATCH,
                (
                    self.id,
                    writer.workspace,
                    self._actor.name,
                    writer.now(),
                    self.label,
                    beyond_events,
                ),
            )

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


class Writer(Scope):
    """A scope that one actor also writes to.

    Its limits on agents guard against mistakes, not malice: actors name themselves.
    """

    def __init__(self, scope: Scope, actor: Actor, settings: Settings) -> None:
        super().__init__(scope.db, scope.checkout, scope.clock)
        self.outdated = scope.outdated
        self.actor = actor
        self.settings = settings

    @contextmanager
    def batch(self, label: str, purpose: Purpose = "change") -> Iterator[Batch]:
        """A batch in one transaction: what is read inside it still holds when it commits."""
        batch = Batch(self, label, purpose)
        with self.db.writing():
            yield batch

    def require_user(self, action: str) -> None:
        if not self.actor.is_user:
            raise Refused(
                f"An agent ({self.actor.name}) may not {action}. "
                "Ask the user to; if they have told you to, pass --agent user."
            )

    def writes_are_held(self) -> bool:
        """Whether the settings make all that this actor writes wait for approval."""
        name = self.actor.name.casefold()
        return not self.actor.is_user and any(
            held == "*" or held.casefold() in (name, name.partition("-")[0])
            for held in self.settings.hold_agents
        )

    def needs_approval(self, memory: Memory) -> bool:
        return not self.actor.is_user and (memory.pinned or self.writes_are_held())

    def permitted_change(self, memory: Memory, op: str, fields: Mapping[str, Any]) -> list[Change]:
        """The change as this actor may make it: at once, or as a proposal. Empty if none."""
        changed = differences(memory, fields)
        if memory.conflicted:  # Writing a value again is how a conflict over it is settled.
            changed = dict(fields)
        if memory.state == "held" and not self.actor.is_user:
            if changed.get("state") == "active":  # That would be approving it.
                del changed["state"]
            elif "state" in changed:  # From any other state it could be restored.
                self.require_user("settle a memory that waits for approval")
        elif changed and self.needs_approval(memory):
            earlier = memory.pending.changes if memory.pending else {}
            proposal = differences(
                memory, {"pending": Pending(self.actor.name, {**earlier, **changed})}
            )
            op, changed = "propose", proposal
        return [Change.to(memory, op, changed)] if changed else []

    def enforce_rate_limit(self) -> None:
        if self.actor.is_user:
            return
        allowed, now = self.settings.agent_writes_per_hour, self.now()
        oldest = self.db.value(
            queries.NTH_RECENT_BATCH,
            (self.workspace, self.actor.name, now - HOUR, now, allowed - 1),
        )
        if oldest is not None:
            wait = short_span(oldest + HOUR - now)
            raise Refused(
                f"Not stored: {self.actor.name} has reached its rate limit, "
                f"{allowed} changes an hour. "
                f"Keep only what the next session needs, and try again in {wait}."
            )

    def default_expiry(self, tier: Tier, *, pinned: bool = False) -> int | None:
        return (
            self.now() + self.settings.ephemera_ttl if tier == "ephemera" and not pinned else None
        )

    def revival(self, memory: Memory) -> dict[str, Any]:
        """The fields that make a memory active, with a whole lifetime ahead of it."""
        return {
            "state": "active",
            "expires_at": self.default_expiry(memory.tier, pinned=memory.pinned),
        }

    def change_of_tier(self, memory: Memory, tier: Tier) -> dict[str, Any]:
        if memory.tier == tier or "ephemera" not in (memory.tier, tier):
            return {"tier": tier}
        expiry = self.default_expiry(tier, pinned=memory.pinned)
        return {
            "tier": tier,
            "expires_at": memory.expires_at if memory.state == "expired" else expiry,
        }


class Part:
    """One area of the `Store` API that writes, such as `store.history`."""

    _writer: Writer
    remake: Callable[[], Self]  # Set by `Store`: the same part, on the store as it is now.

    def _to_write(self) -> None:
        """Call this before a change: a reader may have settled for a private copy of the store."""
        if self._writer.db.is_copy:
            self._catch_up()

    def _catch_up(self) -> None:
        vars(self).update(vars(self.remake()))
