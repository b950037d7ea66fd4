"""Where an open store stands. Other processes can change that for as long as it stays open."""

from __future__ import annotations

import math
from pathlib import Path

from aimem.store.context import Context
from aimem.store.db.connection import DERIVED_WAIT, Database
from aimem.store.db.schema import ensure_format
from aimem.store.workspaces.identity import find_checkout, is_current


class Placement:
    """Shared by all who act on one open store, so that none goes on with an outdated checkout.

    A context is replaced whole, database and all. A checkout that only a private copy knows then
    never meets the file, whatever other threads do meanwhile.
    """

    def __init__(self, ctx: Context) -> None:
        self.last_known = ctx

    def current(self, *, to_write: bool = False) -> Context:
        """With `to_write`, it waits its turn rather than settle for a reader's private copy."""
        ctx = self.last_known
        if _is_spent_copy(ctx.db, to_write) or not is_current(ctx.db, ctx.checkout):
            db = ctx.db.reopened()
            ensure_format(db)
            patience = math.inf if to_write else DERIVED_WAIT
            ctx = self.last_known = placed(ctx._replace(db=db), ctx.directory, patience)
        return ctx


def placed(ctx: Context, directory: Path, patience: float | None = None) -> Context:
    checkout = find_checkout(ctx.db, directory, patience)
    return ctx._replace(checkout=checkout, directory=directory, kept={})


def _is_spent_copy(db: Database, to_write: bool) -> bool:
    if db.is_outdated_copy:
        return True
    return db.is_copy and db.is_writable() and (to_write or not db.reopened().is_locked())
