"""Remotes, devices, and what has been read from them."""

from peewee import BooleanField, CompositeKey, IntegerField, TextField

from aimem.store.db.tables.table import Table


class Remote(Table):
    workspace = TextField(primary_key=True)
    url = TextField()
    with_global = BooleanField()


class Device(Table):
    """The key that an id was first seen with stays its key for good."""

    id = TextField(primary_key=True)
    name = TextField()
    key = TextField()
    former = TextField()  # Ids, with spaces between, that its store went by before.
    standing = TextField()
    last_seen = IntegerField()


class Branch(Table):
    """How far a workspace, or the global memories, has read a branch of a remote."""

    workspace = TextField()
    url = TextField()
    name = TextField()
    tip = TextField(null=True)
    files = TextField()  # JSON.
    foreign_to = TextField(null=True)

    class Meta:
        primary_key = CompositeKey("workspace", "url", "name")


class Receipt(Table):
    """Whose signature an event came under. One with no receipt was made in this store."""

    event = TextField()
    signer = TextField()

    class Meta:
        primary_key = CompositeKey("event", "signer")
        without_rowid = True


class Alias(Table):
    """The id under which another clone's links name one of our mirrored statements."""

    workspace = TextField()
    id = TextField()
    signer = TextField()
    local = TextField()
    trusted = BooleanField()

    class Meta:
        primary_key = CompositeKey("workspace", "id", "signer")


class LostEvent(Table):
    """An event that a repair reported as lost, so that the gap is not reported again."""

    id = TextField(primary_key=True)


TABLES = (Remote, Device, Branch, Receipt, Alias, LostEvent)
