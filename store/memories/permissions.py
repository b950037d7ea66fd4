"""What an agent may do. This guards against mistakes, not malice: actors name themselves."""

from collections.abc import Mapping
from typing import Any

from aimem.store.base.errors import Refused
from aimem.store.base.model import Memory, Pending
from aimem.store.base.times import HOUR, short_span
from aimem.store.context import Context
from aimem.store.ledger.batch import Change
from aimem.store.ledger.fields import differences


def require_user(ctx: Context, action: str) -> None:
    if not ctx.actor.is_user:
        raise Refused(
            f"An agent ({ctx.actor.name}) may not {action}. "
            "Ask the user to; if they have told you to, pass --agent user."
        )


def writes_are_held(ctx: Context) -> bool:
    """Whether the settings make all that this actor writes wait for approval."""
    name = ctx.actor.name.casefold()
    return not ctx.actor.is_user and any(
        held == "*" or held.casefold() in (name, name.partition("-")[0])
        for held in ctx.settings.hold_agents
    )


def needs_approval(ctx: Context, memory: Memory) -> bool:
    return not ctx.actor.is_user and (memory.pinned or writes_are_held(ctx))


def permitted_change(
    ctx: Context, memory: Memory, op: str, fields: Mapping[str, Any]
) -> list[Change]:
    """The change as this actor may make it: at once or as a proposal. Empty if nothing differs."""
    changed = differences(memory, fields)
    if memory.conflicted:  # Writing a value again is how a conflict over it is settled.
        changed = dict(fields)
    if memory.state == "held" and not ctx.actor.is_user:
        if changed.get("state") == "active":  # That would be approving it.
            del changed["state"]
        elif "state" in changed:  # From any other state it could be restored.
            require_user(ctx, "settle a memory that waits for approval")
    elif changed and needs_approval(ctx, memory):
        earlier = memory.pending.changes if memory.pending else {}
        proposal = differences(memory, {"pending": Pending(ctx.actor.name, {**earlier, **changed})})
        op, changed = "propose", proposal
    return [Change.to(memory, op, changed)] if changed else []


def enforce_rate_limit(ctx: Context) -> None:
    if ctx.actor.is_user:
        return
    allowed, now = ctx.settings.agent_writes_per_hour, ctx.now()
    oldest = ctx.db.value(
        "SELECT time FROM batch WHERE workspace = ? AND author = ? AND time > ? AND time <= ? "
        "ORDER BY time DESC LIMIT 1 OFFSET ?",
        (ctx.workspace, ctx.actor.name, now - HOUR, now, allowed - 1),
    )
    if oldest is not None:
        wait = short_span(oldest + HOUR - now)
        raise Refused(
            f"Not stored: {ctx.actor.name} has reached its rate limit, {allowed} changes an hour. "
            f"Keep only what the next session needs, and try again in {wait}."
        )
