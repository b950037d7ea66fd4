"""Finds a memory that has a history, even if nothing shows it any more."""

from typing import NamedTuple

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.ids import PREFIX
from aimem.store.base.model import GLOBAL
from aimem.store.context import Context
from aimem.store.ledger.events import PURGE
from aimem.store.memories.lookup import find_memory


class Recorded(NamedTuple):
    workspace: str
    id: str
    is_purged: bool = False


def find_recorded(ctx: Context, id: str) -> Recorded:
    """By id or prefix. One that is shown wins over those undone, rolled back or purged."""
    try:
        memory = find_memory(ctx, id)
    except UnknownMemory:
        prefix = PREFIX + id.strip().lower().removeprefix(PREFIX)
        span = (prefix, prefix + "~")
        hidden = ctx.db.rows(
            "SELECT workspace, subject, max(trusted AND op = ?) FROM event "
            "WHERE workspace IN (?, ?) AND subject >= ? AND subject < ? GROUP BY 1, 2 LIMIT 2",
            (PURGE, ctx.workspace, GLOBAL, *span),
        )
        # Mirrored statements have no events, yet may be why the prefix is ambiguous.
        shown = ctx.memories("m.id >= ? AND m.id < ?", span, tail="LIMIT 1")
        if len(hidden) != 1 or shown or prefix == PREFIX:
            raise
        return Recorded(*hidden[0])
    return Recorded(memory.workspace, memory.id)
