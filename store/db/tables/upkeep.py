"""What upkeep and the prune queue remember on this device. None of it holds a memory's text."""

from peewee import SQL, CompositeKey, IntegerField, TextField

from aimem.store.db.tables.core import MemoryRow
from aimem.store.db.tables.table import Table


class Resumption(Table):
    """When a task was last started or woken, which counts as work on it."""

    workspace = TextField()
    task = TextField()
    time = IntegerField()

    class Meta:
        primary_key = CompositeKey("workspace", "task")


class Sweep(Table):
    """When spent ephemera were last deleted. The next sweep takes what was spent by then."""

    workspace = TextField(primary_key=True)
    time = IntegerField()


class Dismissal(Table):
    """A prune proposal that the user turned down for good."""

    workspace = TextField()
    key = TextField()
    batch = TextField()  # Undoing this batch brings the proposal back.

    class Meta:
        primary_key = CompositeKey("workspace", "key")


# Every tool call of every agent asks one of these.
for _index in (
    "memory_open_failure ON memory (workspace, created_at) "
    "WHERE kind = 'failure' AND json_extract(details, '$.open')",
    "memory_signature ON memory (json_extract(details, '$.signature')) WHERE kind = 'failure'",
):
    MemoryRow.add_index(SQL(f"CREATE INDEX {_index}"))

TABLES = (Resumption, Sweep, Dismissal)
