"""When a memory expires, as its tier, pin and state change."""

from typing import Any

from aimem.store.base.model import Memory, Tier
from aimem.store.context import Context

PINNED: dict[str, Any] = {"pinned": True, "expires_at": None}


def default_expiry(ctx: Context, tier: Tier, *, pinned: bool = False) -> int | None:
    return ctx.now() + ctx.settings.ephemera_ttl if tier == "ephemera" and not pinned else None


def revival(ctx: Context, memory: Memory) -> dict[str, Any]:
    """The fields that make a memory active, with a whole lifetime ahead of it."""
    return {"state": "active", "expires_at": default_expiry(ctx, memory.tier, pinned=memory.pinned)}


def change_of_tier(ctx: Context, memory: Memory, tier: Tier) -> dict[str, Any]:
    if memory.tier == tier or "ephemera" not in (memory.tier, tier):
        return {"tier": tier}
    expiry = default_expiry(ctx, tier, pinned=memory.pinned)
    return {"tier": tier, "expires_at": memory.expires_at if memory.state == "expired" else expiry}
