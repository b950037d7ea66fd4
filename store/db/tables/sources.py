"""What the mirror remembers of source files, and the journal of changes to them."""

from peewee import AutoField, BooleanField, CompositeKey, IntegerField, TextField

from aimem.store.db.tables.table import Table


class SourceFile(Table):
    """A file whose statements one checkout has mirrored."""

    checkout = IntegerField()
    path = TextField()
    digest = TextField()  # Of its content and of all else that decides how it is read.
    form = TextField()
    read_only = BooleanField()
    flaws = TextField()  # JSON: a line and a cause for each.

    class Meta:
        primary_key = CompositeKey("checkout", "path")


class Wording(Table):
    """Every wording that a statement has had, by which it keeps its id."""

    workspace = TextField()
    path = TextField()
    key = TextField()
    id = TextField(index=True)

    class Meta:
        primary_key = CompositeKey("workspace", "path", "key")


class FileChange(Table):
    """What a batch changed in one file. Never the whole file, which may hold secrets."""

    seq = AutoField()
    batch = TextField(index=True)
    write = TextField(index=True)  # Names the write that made it, or the one that reverted it.
    memories = TextField()  # JSON: the ids whose text the patch may hold.
    patch = TextField(null=True)  # JSON. Null once reverted or purged.


TABLES = (SourceFile, Wording, FileChange)
