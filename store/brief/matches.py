"""Search results as an agent gets them."""

from collections.abc import Sequence

from aimem.store.base.model import Memory
from aimem.store.brief.entries import entry
from aimem.store.brief.page import Brief, Page
from aimem.store.context import Context
from aimem.store.upkeep.usage import record_served
from aimem.store.verify.verdicts import is_withheld

_REMINDER_BUDGET = 500


def matches_page(found: Sequence[Memory], budget: int, heading: str = "") -> Brief:
    """Verified memories, in their order, until the budget is spent."""
    page = Page(budget)
    for memory in filter(is_withheld, found):
        page.withhold(memory)
    memories = [memory for memory in found if not is_withheld(memory)]
    # A few results may be read at length. The rest of the room is for ids and findings.
    width = max(page.room * 2 // 3 // max(len(memories), 1), page.width)
    for memory in memories:
        if not page.add(heading, entry(memory, width), memory):
            page.add(heading, entry(memory, page.room // 3), memory)
            break
    return page.finish(len(memories) - len(page.memories), "Nothing matched.")


def reminder(ctx: Context, memories: Sequence[Memory], heading: str) -> Brief:
    """A few verified memories, such as a lesson, for the middle of a session."""
    brief = matches_page(memories, min(_REMINDER_BUDGET, ctx.settings.budget), heading)
    record_served(ctx, [memory.id for memory in brief.memories])
    return brief
