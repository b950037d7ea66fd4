"""What the mirror remembers of source files, and the journal of changes to them."""

from aimem.store.db.tables.table import Table

TABLES: tuple[type[Table], ...] = ()
