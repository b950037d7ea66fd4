"""Where an open store stands. Other processes can change that for as long as it stays open."""

from __future__ import annotations

from pathlib import Path

from aimem.store.context import Context
from aimem.store.db.schema import ensure_format
from aimem.store.workspaces.identity import find_checkout, is_current


class Placement:
    """Shared by all who act on one open store, so that none goes on with an outdated checkout."""

    def __init__(self, ctx: Context) -> None:
        self.last_known = ctx

    def current(self, *, to_write: bool = False) -> Context:
        """With `to_write`, it waits its turn rather than settle for a reader's private copy."""
        ctx = self.last_known
        if ctx.db.renew_copy(to_write=to_write):
            ensure_format(ctx.db)
            ctx.kept.clear()
        if not is_current(ctx.db, ctx.checkout):
            ctx = self.last_known = placed(ctx, ctx.directory, to_write=to_write)
        return ctx


def placed(ctx: Context, directory: Path, *, to_write: bool = False) -> Context:
    checkout = find_checkout(ctx.db, directory, to_write=to_write)
    return ctx._replace(checkout=checkout, directory=directory, kept={})
