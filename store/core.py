"""Wires the core layer together for one checkout, and again whenever that becomes outdated."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.store.base.settings import Home, Settings
from aimem.store.db.connection import DERIVED_WAIT, Cache, Database
from aimem.store.db.schema import ensure_format
from aimem.store.db.scope import Scope, StoreVersion
from aimem.store.search.index import follow_stemmer
from aimem.store.sources.checkouts import find_checkout
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.verdicts import Verifier

if TYPE_CHECKING:  # Only a query pays for loading the search.
    from aimem.store.search.find import Search


class Core:
    """What every part of the API is made from. Only `Store` holds it."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        db: Database,
        cache: Cache,
        directory: Path,
        clock: Callable[[], float],
        patience: float | None = None,
    ) -> None:
        follow_stemmer(db)
        checkout = find_checkout(db, directory, patience)
        self.home, self.settings, self.cache, self.directory = home, settings, cache, directory
        self.scope = Scope(db, checkout, clock)
        self.version = StoreVersion(db)
        self.verifier = Verifier(checkout, cache, directory)
        self.mirror = Mirror(self.scope, cache, home, directory)

    @cached_property
    def search(self) -> Search:
        from aimem.store.search.find import Search

        return Search(self.scope, self.verifier, self.directory)


class CurrentCheckout:
    """Tracks an open store's checkout, and looks it up again if another process changes it,
    or restores or replaces the store.

    The core is replaced whole, database and all. A checkout that only a private copy knows then
    never meets the file, whatever other threads do meanwhile.
    """

    def __init__(self, core: Core) -> None:
        self.last_known = core

    def current(self, *, to_write: bool = False) -> Core:
        """With `to_write`, it waits its turn rather than settle for a reader's private copy."""
        core, db = self.last_known, self.last_known.scope.db
        could_leave_copy = db.is_copy and db.is_writable()
        if (
            db.is_replaced
            or db.is_outdated_copy
            or (could_leave_copy and (to_write or not db.reopened().is_locked()))
            or core.version.is_replaced()
            or not core.scope.is_current()
        ):
            ensure_format(db := db.reopened())
            core.cache.follow_file()
            patience = math.inf if to_write else DERIVED_WAIT
            core = self.last_known = Core(
                core.home, core.settings, db, core.cache, core.directory, core.scope.clock, patience
            )
        return core
