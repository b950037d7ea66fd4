"""The search index, its word list and its vectors."""

from aimem.store.db.tables.table import Table

TABLES: tuple[type[Table], ...] = ()
