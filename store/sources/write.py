"""Changes source files so that no crash leaves a change half made, and undo can take it back."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from peewee import fn

from aimem.store.base.errors import InvalidInput, Refused, StoreError
from aimem.store.base.files import DRAFTS, read_source, replace_file, source_name, stamp
from aimem.store.base.model import random_token
from aimem.store.base.settings import Home
from aimem.store.db import tables
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Batch, Writer

WRITING = "write to a source file"


class Splice(NamedTuple):
    offset: int
    old: bytes
    new: bytes


class Version(NamedTuple):
    size: int
    digest: str

    @classmethod
    def of(cls, content: bytes) -> Version:
        return cls(len(content), hashlib.sha256(content).hexdigest())


class Patch(NamedTuple):
    path: str  # Absolute, and past any link.
    before: Version
    after: Version
    splices: tuple[Splice, ...]  # In order, by their offsets before the change.
    shared: bool = False  # Its writers take turns by a lock file beside it.

    @classmethod
    def of(cls, path: str, content: bytes, splices: Iterable[Splice], *, shared: bool) -> Patch:
        draft = cls(path, Version.of(content), Version.of(b""), tuple(splices), shared)
        return draft._replace(after=Version.of(draft.applied_to(content)))

    def fits(self, content: bytes) -> bool:
        """Whether the file is as the patch expects, but for what was added at its end."""
        return Version.of(content[: self.before.size]) == self.before

    def applied_to(self, content: bytes) -> bytes:
        parts, position = [], 0
        for offset, old, new in self.splices:
            parts += [content[position:offset], new]
            position = offset + len(old)
        return b"".join(parts) + content[position:]

    def reversed(self) -> Patch:
        splices, shift = [], 0
        for offset, old, new in self.splices:
            splices.append(Splice(offset + shift, new, old))
            shift += len(new) - len(old)
        return self._replace(before=self.after, after=self.before, splices=tuple(splices))

    def to_json(self) -> str:
        splices = [
            (at, old.decode("latin-1"), new.decode("latin-1")) for at, old, new in self.splices
        ]
        return json.dumps([self.path, self.before, self.after, splices, self.shared])

    @classmethod
    def from_json(cls, text: str) -> Patch:
        path, before, after, stored, shared = json.loads(text)
        splices = (
            Splice(at, old.encode("latin-1"), new.encode("latin-1")) for at, old, new in stored
        )
        return cls(path, Version(*before), Version(*after), tuple(splices), shared)


# Changes files inside a transaction, so that they change if and only if it commits. An intent goes
# to the data folder before any file is touched, and the transaction records the intent's name in
# the journal. Whoever next holds the write lock and finds an intent that the journal does not know
# takes its changes back.


def write_files(scope: Scope, home: Home, patches: Sequence[Patch]) -> str:
    """Apply the patches, and give the name that the caller's transaction must record."""
    _take_back_abandoned(scope, home)
    name = f"{time.time_ns():020}-{random_token()}"
    intent = home.unfinished_writes / name
    try:
        intent.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(intent, "\n".join(patch.to_json() for patch in patches).encode())
    except OSError as error:
        raise StoreError(f"Cannot write in {intent.parent}: {error.strerror}.") from error
    try:
        for patch in patches:
            _apply(scope, patch)
    except BaseException:
        with suppress(OSError, Refused):
            _take_back(scope, intent)
        raise
    return name


def settle_writes(scope: Scope, home: Home) -> None:
    """Clear away the intents, unless the store is read-only or their writer is still at work."""
    if scope.db.is_copy or not scope.db.is_writable() or scope.db.peewee.in_transaction():
        return
    with suppress(StoreError, OSError, Refused), scope.db.writing(derived=True, patience=0):
        _take_back_abandoned(scope, home)
        for intent in home.unfinished_writes.iterdir():
            intent.unlink()
        home.unfinished_writes.rmdir()


def _take_back_abandoned(scope: Scope, home: Home) -> None:
    for intent in sorted(home.unfinished_writes.glob("[0-9]*"), reverse=True):
        if not scope.db.exists(tables.FileChange.filter(write=intent.name)):
            _take_back(scope, intent)


def _take_back(scope: Scope, intent: Path) -> None:
    for line in reversed(intent.read_text().splitlines()):
        patch = Patch.from_json(line).reversed()
        for draft in Path(patch.path).parent.glob(DRAFTS):
            draft.unlink()
        with suppress(InvalidInput):  # It is gone, and so there is nothing to take back.
            if Version.of(read_source(patch.path)) == patch.before:
                _apply(scope, patch)
    intent.unlink()


def _apply(scope: Scope, patch: Patch) -> None:
    name = source_name(patch.path, str(scope.root))
    try:
        with _turn(patch):
            seen, content = stamp(patch.path), read_source(patch.path)
            if Version.of(content) != patch.before:
                raise Refused(f"{name} changed meanwhile, so nothing was written. Try again.")
            if not os.access(patch.path, os.W_OK):
                raise Refused(f"{name} is read-only, so nothing was written. Make it writable.")
            replace_file(Path(patch.path), patch.applied_to(content), if_stamp=seen)
    except InvalidInput as error:
        raise Refused(f"{name} was not changed. {error}") from error
    except OSError as error:
        raise Refused(f"Cannot write {name}: {error.strerror}. Nothing was changed.") from error


@contextmanager
def _turn(patch: Patch) -> Iterator[None]:
    """Hold the lock that the file's other writers take. We never wait, as we hold the store's."""
    if not patch.shared or sys.platform == "win32":
        yield
        return
    import fcntl

    with open(f"{patch.path}.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"Another program is writing {patch.path}. Try again.") from None
        yield


class Reverted(NamedTuple):
    paths: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # A sentence for each file that was left as it is.


def change_files(
    scope: Scope, home: Home, batch: Batch, patches: Mapping[Patch, Sequence[str]]
) -> None:
    """Apply each patch, made for those memories, in a batch whose transaction is open."""
    batch.writer.require_user(WRITING)
    batch.enlist()
    write = write_files(scope, home, list(patches))
    for patch, ids in patches.items():
        row = {"write": write, "memories": json.dumps(ids), "patch": patch.to_json()}
        batch.writer.db.run(tables.FileChange.insert(batch=batch.id, **row))


def revert_files(writer: Writer, home: Home, batch_id: str) -> Reverted:
    """Take back what a batch wrote to files. Undo calls this inside its transaction."""
    change = tables.FileChange
    query = change.select(change.seq, change.patch).filter(batch=batch_id)
    paths, skipped = [], []
    for seq, stored in writer.db.rows(query.order_by(change.seq.desc())):
        if stored is None:
            skipped.append("A change to a file held text that has since been purged, so it stays.")
            continue
        patch = Patch.from_json(stored).reversed()
        name = source_name(patch.path, str(writer.root))
        if fitted := _fitted(patch):
            writer.require_user(WRITING)
            write = write_files(writer, home, [fitted])
            writer.db.run(change.update(write=write, patch=None).where(change.seq == seq))
            paths.append(name)
        else:
            skipped.append(f"{name} has changed since, so it was left as it is.")
    return Reverted(tuple(paths), tuple(skipped))


def _fitted(patch: Patch) -> Patch | None:
    with suppress(InvalidInput):
        if patch.fits(content := read_source(patch.path)):
            return Patch.of(patch.path, content, patch.splices, shared=patch.shared)
    return None


def erase_from_journal(db: Database, ids: list[str]) -> None:
    """Forget the patches and wordings of these memories. Purge calls this in its transaction."""
    change = tables.FileChange
    for id in ids:
        db.run(tables.Wording.delete().where(tables.Wording.id == id))
        db.run(change.update(patch=None).where(fn.instr(change.memories, id)))
