"""Removing statements from their source files, which is the same on every screen."""

from collections.abc import Sequence

from aimem.store.base.text import count_memories
from aimem.tui.dialogs.confirm import Confirm, drawing_of_diff
from aimem.tui.host import Host


async def remove_from_files(app: Host, ids: Sequence[str]) -> bool:
    """Show the diff, and say whether the user had it written."""
    plan = await app.call(lambda: app.store.sources.plan_removal(ids))
    title = f"Remove {count_memories(len(ids))} from {', '.join(map(str, plan.paths))}"
    if not await app.ask(Confirm(title, drawing_of_diff(plan.diff), "remove")):
        return False
    await app.call(lambda: app.store.sources.apply(plan))
    return True
