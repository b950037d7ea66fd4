"""The numbered steps from an empty file to the current format."""

import os
from collections.abc import Callable

import peewee

from aimem.store.base.ids import random_token
from aimem.store.db.connection import Database
from aimem.store.db.tables import core, search, sources, sync, upkeep


def _create_format_1(db: Database) -> None:
    for area in (core, search, sources, upkeep, sync):
        for table in area.TABLES:
            manager: type[peewee.SchemaManager] = type(table._schema)
            manager(table, db.peewee, **table._meta.options).create_all(safe=False)
    values = {"device": random_token(), "fingerprint_key": os.urandom(32).hex(), "revision": "0"}
    db.run(core.Meta.insert_many(list(values.items()), [core.Meta.key, core.Meta.value]))


# Step N takes a store from format N - 1 to N. A released step never changes.
MIGRATIONS: tuple[Callable[[Database], None], ...] = (_create_format_1,)
