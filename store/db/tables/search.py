"""The search index, its word list and its vectors."""

from peewee import BlobField, CompositeKey, IntegerField, TextField
from playhouse import sqlite_ext

from aimem.store.db.tables.table import Table


class SearchEntry(Table):
    """The stems that a memory was indexed by. Deleting needs them, whatever made them."""

    number = IntegerField(primary_key=True)  # The memory's row.
    size = IntegerField()
    text = TextField()
    extra = TextField()  # Of its rationale, topics, anchors and whole identifiers.
    repeated = TextField()


class SearchText(sqlite_ext.FTS5Model):  # type: ignore[misc]
    """Which entries hold each stem. It only splits at spaces: Python has done the rest."""

    text = sqlite_ext.SearchField()
    extra = sqlite_ext.SearchField()
    repeated = sqlite_ext.SearchField()

    class Meta:
        table_name = "search_text"
        options = {"content": "''", "columnsize": 0, "tokenize": "ascii tokenchars '+#_'"}


class SearchTotal(Table):
    """How much each workspace has indexed, by the workspace's number."""

    workspace = IntegerField(primary_key=True)
    entries = IntegerField()
    size = IntegerField()


class SearchWord(Table):
    """Words as they are spelled, to complete and correct by."""

    word = TextField(primary_key=True)
    stem = TextField(index=True)

    class Meta:
        without_rowid = True


class SearchTag(Table):
    """The topics, files and names that a memory is about."""

    kind = TextField()
    name = TextField()
    number = IntegerField(index=True)

    class Meta:
        primary_key = CompositeKey("kind", "name", "number")
        without_rowid = True


class SearchVector(Table):
    id = sqlite_ext.AutoIncrementField()  # Never reused, so a reader can fetch only what is new.
    number = IntegerField()
    model = TextField()
    passages = BlobField()  # A vector of signed bytes for each.

    class Meta:
        indexes = ((("number", "model"), True),)


TABLES = (SearchEntry, SearchText, SearchTotal, SearchWord, SearchTag, SearchVector)
