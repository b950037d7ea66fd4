"""Fixing and confirming, which are the same on every screen."""

from collections.abc import Sequence

from aimem.store import Memory, Refused
from aimem.store.base.text import count_memories
from aimem.tui.dialogs.confirm import Confirm, drawing_of_diff
from aimem.tui.host import Host


async def fix_memories(app: Host, ids: Sequence[str]) -> list[Memory]:
    """Give what was fixed: nothing, if the user saw the diff of a file and declined."""
    plan = await app.call(lambda: app.store.review.plan_fix(ids))
    left = [f"`{each.finding.subject}`: {each.reason.rstrip('.')}." for each in plan.unfixed]
    if not plan.ids:
        raise Refused(
            f"Cannot fix {left[0]}" if left else "Nothing has moved, so nothing needs a fix."
        )
    if plan.changes_files:
        drawing = drawing_of_diff(plan.diff, [f"Not fixed: {reason}" for reason in left])
        if not await app.ask(Confirm(f"Fix {count_memories(len(plan.ids))}", drawing, "write")):
            return []
    return await rechecked(app, await app.call(lambda: app.store.review.apply(plan)))


async def rechecked(app: Host, memories: Sequence[Memory]) -> list[Memory]:
    """Verify what was just reworded or confirmed, so that the next key finds it settled."""
    return await app.call(lambda: app.store.review.recheck(memory.id for memory in memories))


async def confirm_memories(app: Host, ids: Sequence[str]) -> list[Memory]:
    return await rechecked(app, await app.call(app.store.confirm, *ids))
