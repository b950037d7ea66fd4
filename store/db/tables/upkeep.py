"""Tasks and the prune queue."""

from aimem.store.db.tables.table import Table

TABLES: tuple[type[Table], ...] = ()
