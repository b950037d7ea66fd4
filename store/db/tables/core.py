"""Workspaces, events and the memories projected from them."""

from peewee import SQL, AutoField, BlobField, BooleanField, CompositeKey, IntegerField, TextField

from aimem.store.db.tables.table import Table


class Meta(Table):
    """This store's device id, its fingerprint key and its revision."""

    key = TextField(primary_key=True)
    value = TextField()


class Workspace(Table):
    number = AutoField()  # The high bits of its memories' row numbers.
    id = TextField(unique=True)
    name = TextField()


class Checkout(Table):
    number = AutoField()
    root = TextField(unique=True)
    workspace = TextField()
    common_dir = TextField(null=True)
    root_commit = TextField(null=True)
    origin = TextField(null=True)
    signature = TextField()  # While this stays the same, git need not be asked again.
    task = TextField(null=True)  # The task started here, if any.
    finished_by = TextField(null=True)  # The batch that finished it; undoing that reopens it.


class Event(Table):
    """The columns from `memory` to `payload_hash` are hashed into `id`; the rest are local."""

    seq = AutoField()
    id = TextField()
    memory = TextField()
    parent = TextField(null=True)
    op = TextField()
    author = TextField()
    session = TextField(null=True)
    device = TextField()
    time = IntegerField()
    batch = TextField(index=True)
    git_commit = TextField(null=True)
    diff_hash = TextField(null=True)
    payload_hash = TextField()
    salt = TextField(null=True)  # Null, with the payload, once purged.
    payload = TextField(null=True)
    workspace = TextField()
    subject = TextField()  # `memory`, unless this device knows a mirrored statement by another id.
    trusted = BooleanField()
    synced = BooleanField(constraints=[SQL("DEFAULT 0")])

    class Meta:
        indexes = ((("workspace", "subject", "id"), True),)


class Batch(Table):
    """A deliberate change made on this device, which undo can take back."""

    seq = AutoField()
    id = TextField(unique=True)
    workspace = TextField()
    author = TextField()
    time = IntegerField()
    label = TextField()
    beyond_events = BooleanField()  # It changed a file, a task or the prune queue too.
    undone = BooleanField(constraints=[SQL("DEFAULT 0")])

    class Meta:
        indexes = ((("workspace", "author", "time"), False),)


class Statement(Table):
    """What a source file says now, as one checkout sees it."""

    workspace = TextField()
    id = TextField()
    checkout = IntegerField()
    path = TextField()
    line = IntegerField()
    end_line = IntegerField()
    fields = TextField()  # JSON, like an event's: text, topics, tier, rationale, details.
    author = TextField()
    time = IntegerField()

    class Meta:
        primary_key = CompositeKey("workspace", "id", "checkout")
        indexes = ((("checkout", "path"), False),)


class MemoryRow(Table):
    """A projection of events and statements. Lists and mappings are JSON, or null when empty."""

    number = IntegerField(primary_key=True)
    checkout = IntegerField()  # 0 unless mirrored from one checkout's file.
    text_key = TextField()
    id = TextField()
    text = TextField()
    tier = TextField()
    state = TextField()
    pinned = BooleanField()
    rationale = TextField(null=True)
    topics = TextField(null=True)
    task = TextField(null=True)
    kind = TextField()
    details = TextField(null=True)
    workspace = TextField()
    source_path = TextField(null=True)
    source_line = IntegerField(null=True)
    source_end_line = IntegerField(null=True)
    links = TextField(null=True)
    anchors = TextField(null=True)
    created_by = TextField()
    created_at = IntegerField()
    updated_by = TextField()
    updated_at = IntegerField()
    session = TextField(null=True)
    git_commit = TextField(null=True)
    confirmed_at = IntegerField(null=True)
    expires_at = IntegerField(null=True)
    pending = TextField(null=True)
    conflicted = BooleanField()

    class Meta:
        table_name = "memory"
        indexes = (
            (("id", "workspace", "checkout"), True),
            (("text_key",), False),
            (("workspace", "tier", "updated_at"), False),
        )


# Few rows have each of these marks. SQLite uses such an index when a query repeats its condition.
for _name, _condition in {
    "pinned": "pinned",
    "linked": "links IS NOT NULL",
    "in_task": "task IS NOT NULL",
    "mirrored": "source_path IS NOT NULL",
    "not_a_note": "kind != 'note'",
    "expiring": "expires_at IS NOT NULL",
    "inactive": "state != 'active'",
    "pending": "pending IS NOT NULL",
    "conflicted": "conflicted",
    "confirmed": "confirmed_at IS NOT NULL",
}.items():
    MemoryRow.add_index(
        SQL(f"CREATE INDEX memory_{_name} ON memory (workspace) WHERE {_condition}")
    )


class Fingerprint(Table):
    """A keyed hash of purged text, so that no import or source brings it back."""

    digest = BlobField(primary_key=True)


TABLES = (Meta, Workspace, Checkout, Event, Batch, Statement, MemoryRow, Fingerprint)
