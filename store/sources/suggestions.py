"""Offers the manifests' facts as first memories."""

from collections.abc import Iterable

from aimem.store.base.ids import text_key
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import open_batch
from aimem.store.memories.adding import Draft, add_to
from aimem.store.memories.lookup import find_memories
from aimem.store.memories.permissions import enforce_rate_limit
from aimem.store.sources.manifests import Suggestion, read_manifests
from aimem.store.verify.anchoring import record_anchors
from aimem.store.verify.verdicts import checked


def suggest(ctx: Context) -> list[Suggestion]:
    """Those that the store does not hold, in any state: one that was expired stays away."""
    found = read_manifests(ctx.root)
    known = {
        memory.text for memory in ctx.memories_with("text_key", [text_key(s.text) for s in found])
    }
    return [suggestion for suggestion in found if suggestion.text not in known]


def accept(ctx: Context, suggestions: Iterable[Suggestion]) -> list[Memory]:
    drafts = [
        Draft(text, topics=topics, anchors=record_anchors(ctx, text, anchors))
        for text, anchors, topics in suggestions
    ]
    with open_batch(ctx, "add") as batch:
        enforce_rate_limit(ctx)
        added = find_memories(ctx, [add_to(batch, draft) for draft in drafts])
    return checked(ctx, added)
