"""The store under examination, which may be in no state to be opened."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.home import Home
from aimem.store.base.model import Actor
from aimem.store.base.settings import Settings, load_settings
from aimem.store.context import Context
from aimem.store.db.cache import Cache
from aimem.store.db.connection import Database
from aimem.store.db.schema import open_database
from aimem.store.recovery.backups import back_up_before_migration
from aimem.store.workspaces.identity import find_checkout

DOCTOR = "doctor"  # The author of what a repair records.


class Patient(NamedTuple):
    home: Home
    directory: Path
    clock: Callable[[], float]

    def database(self) -> closing[Database]:
        back_up = partial(back_up_before_migration, self.home)
        return closing(open_database(self.home.store, before_migration=back_up))

    @contextmanager
    def context(self, db: Database) -> Iterator[Context]:
        home, directory, clock = self
        try:
            settings = load_settings(home.settings)
        except InvalidInput:  # That has a check of its own, and must not hide the others.
            settings = Settings()
        checkout, actor = find_checkout(db, directory), Actor(DOCTOR)
        with closing(Cache(home.cache)) as cache:
            yield Context(home, settings, db, cache, checkout, directory, actor, clock, {})
