"""Changes to memories, as one actor may make them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from aimem.store.base.errors import Refused
from aimem.store.base.model import Actor, Memory, Pending, Tier, text_key
from aimem.store.base.settings import Settings
from aimem.store.base.text import HOUR, short_span
from aimem.store.db import queries
from aimem.store.db.scope import Scope

if TYPE_CHECKING:  # A read holds a `Writer` too, and must not wait for what only writing needs.
    from aimem.store.memories.batch import Batch

Purpose = Literal["change", "import", "final", "capture", "upkeep"]
PINNED: dict[str, Any] = {"pinned": True, "expires_at": None}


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
        from aimem.store.memories.batch import Batch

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
        from aimem.store.memories.fields import differences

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
