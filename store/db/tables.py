"""The tables as Peewee models, to build queries with. Migrations create them, and their indexes.

A read of an unchanged workspace never loads this module.
"""

from typing import Any

import peewee
from peewee import SQL, AutoField, BlobField, BooleanField, CompositeKey, IntegerField, TextField

from aimem.store.db.queries import COLUMNS, IS_ACTIVE
from aimem.store.db.scope import Scope


class Table(peewee.Model):
    """Never bound to a database, as one process may hold several: `Database` runs its queries."""

    class Meta:
        legacy_table_names = False


class Meta(Table):
    """This store's device id, its fingerprint key and its revision."""

    key = TextField(primary_key=True)
    value = TextField()


class Workspace(Table):
    number = AutoField()  # The high bits of its memories' row numbers.
    id = TextField()
    name = TextField()


class Checkout(Table):
    number = AutoField()
    root = TextField()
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
    batch = TextField()
    git_commit = TextField(null=True)
    diff_hash = TextField(null=True)
    payload_hash = TextField()
    salt = TextField(null=True)  # Null, with the payload, once purged.
    payload = TextField(null=True)
    workspace = TextField()
    subject = TextField()  # `memory`, unless this device knows a mirrored statement by another id.
    trusted = BooleanField()
    synced = BooleanField()


class Batch(Table):
    """A deliberate change made on this device, which undo can take back."""

    seq = AutoField()
    id = TextField()
    workspace = TextField()
    author = TextField()
    time = IntegerField()
    label = TextField()
    beyond_events = BooleanField()  # It changed a file, a task or the prune queue too.
    undone = BooleanField()


class Statement(Table):
    """What a source file says now, as one checkout sees it."""

    workspace = TextField()
    id = TextField()
    checkout = IntegerField()
    path = TextField()
    line = IntegerField()
    end_line = IntegerField()
    fields = TextField()  # JSON, like an event's: text, context, topics, tier, rationale.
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
    context = TextField(null=True)

    class Meta:
        table_name = "memory"


class Fingerprint(Table):
    """A keyed hash of purged text, so that no import, source or transcript brings it back."""

    digest = BlobField(primary_key=True)


class SearchEntry(Table):
    """The stems that a memory was indexed by. Deleting needs them, whatever made them.

    The FTS5 table `search_text` lists the entries that hold each stem. It only splits at spaces.
    """

    number = IntegerField(primary_key=True)  # The memory's row.
    size = IntegerField()
    text = TextField()
    extra = TextField()  # Of its rationale, topics, anchors and whole identifiers.
    repeated = TextField()


class SearchTotal(Table):
    """How much each workspace has indexed, by the workspace's number."""

    workspace = IntegerField(primary_key=True)
    entries = IntegerField()
    size = IntegerField()


class SearchWord(Table):
    """Words as they are spelled, to complete and correct by."""

    word = TextField(primary_key=True)
    stem = TextField()


class SearchTag(Table):
    """The topics, files and names that a memory is about."""

    kind = TextField()
    name = TextField()
    number = IntegerField()

    class Meta:
        primary_key = CompositeKey("kind", "name", "number")


class SearchVector(Table):
    id = AutoField()  # Never reused, so a reader can fetch only what is new.
    number = IntegerField()
    model = TextField()
    passages = BlobField()  # A vector of signed bytes for each.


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
    key = TextField()  # Of a text, of a text in its context, or of a line in an exact file.
    id = TextField()

    class Meta:
        primary_key = CompositeKey("workspace", "path", "key")


class FileChange(Table):
    """What a batch changed in one file. Never the whole file, which may hold secrets."""

    seq = AutoField()
    batch = TextField()
    write = TextField()  # Names the write that made it, or the one that reverted it.
    memories = TextField()  # JSON: the ids whose text the patch may hold.
    patch = TextField(null=True)  # JSON. Null once reverted or purged.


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


# The `memory` table by the name that fixed SQL gives it, so that its conditions can be mixed in.
m: Any = MemoryRow.alias("m")


def visible(scope: Scope, *columns: peewee.Node) -> Any:
    """Selects the memories that a checkout sees: whole, for `Scope.read`, or some columns."""
    return m.select(*(columns or [SQL(COLUMNS)])).where(SQL(scope.visible))


def active(now: int) -> SQL:
    return SQL(IS_ACTIVE, [now])
