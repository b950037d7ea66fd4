"""Changes source files so that no crash leaves a change half made, and undo can take it back."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from peewee import fn

from aimem.store.base.errors import InvalidInput, Refused, StoreError
from aimem.store.base.files import (
    DRAFTS,
    SHARED_MODE,
    read_source,
    replace_file,
    source_name,
    stamp,
)
from aimem.store.base.model import random_token, text_key
from aimem.store.base.settings import Home
from aimem.store.base.text import Decoded, decode
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope
from aimem.store.db.tables import FileChange, Wording
from aimem.store.documents.edit import Editor
from aimem.store.documents.forms import Document, read
from aimem.store.documents.front_matter import Form
from aimem.store.documents.parse import Page
from aimem.store.documents.statements import Statement
from aimem.store.documents.wording import Edit, edited, line_end_near
from aimem.store.memories.batch import Batch
from aimem.store.memories.writer import Writer
from aimem.store.sources.identity import context_reverses

WRITING = "write to a source file"
_MARK = 8  # Hexadecimal digits.
_BLANK = "0" * _MARK


class Splice(NamedTuple):
    offset: int
    old: bytes
    new: bytes


class Version(NamedTuple):
    size: int
    digest: str

    @classmethod
    def of(cls, content: bytes | None) -> Version:
        return _NO_FILE if content is None else cls(len(content), sha256(content).hexdigest())


_NO_FILE = Version(0, "")


class WayBack(NamedTuple):
    """What it takes to undo a change in a file that has since been edited elsewhere."""

    marks: str  # A short hash of each line as the change left it, with its secrets redacted.
    # For each edit: its first and last row and column, from 0, and the text that stood there.
    steps: Sequence[tuple[int, int, int, int, str]]
    removed: Sequence[tuple[str, Sequence[str]]]  # The key of the words of each, and its context.
    form: Form

    @classmethod
    def of(cls, editor: Editor, removed: Iterable[Statement]) -> WayBack:
        page, steps, shift = editor.document.page, [], 0
        for start, end, new in editor.edits:
            place = (*_place(page, start + shift), *_place(page, start + shift + len(new)))
            steps.append((*place, editor.original.page.text[start:end]))
            shift += len(new) - (end - start)
        gone = [(text_key(statement.words), statement.context) for statement in removed]
        return cls("".join(_marks(page)), steps, gone, editor.document.form)

    def edits_for(self, text: str, root: str) -> list[Edit] | None:
        """None if its lines have changed too, or if any statement would change its meaning."""
        from rapidfuzz.distance import Levenshtein

        now = read(text, self.form, root)
        marks = [self.marks[n : n + _MARK] for n in range(0, len(self.marks), _MARK)]
        rows, near = {-1: -1, len(marks): len(now.page.raw)}, dict[int, int]()
        for tag, i, j, k, m in Levenshtein.opcodes(marks, _marks(now.page)).as_list():
            (rows if tag == "equal" else near).update(zip(range(i, j), range(k, m), strict=False))
        is_familiar = any(row in rows and mark != _BLANK for row, mark in enumerate(marks))
        for side, known in ((-1, rows), (1, rows), (-1, rows | near)):
            found = [self._edit(step, now.page, marks, rows, known, side) for step in self.steps]
            edits = [edit for edit in found if edit]
            is_whole = len(edits) == len(found) and edits == sorted(edits)
            if is_whole and self._is_safe(now, edits, is_familiar):
                return edits
        return None

    @staticmethod
    def _edit(
        step: tuple[int, int, int, int, str],
        page: Page,
        marks: Sequence[str],
        rows: Mapping[int, int],
        neighbours: Mapping[int, int],
        side: int,
    ) -> Edit | None:
        """Lines that were removed go back beside the written line above them, or below them."""
        row, column, end_row, end_column, old = step
        line_end = line_end_near(page, max(rows.get(row, 0), 1))
        old = re.sub(r"\r\n?|\n", line_end, old)

        def offset(row: int) -> int:
            return page.span(range(1, min(row, len(page.raw)) + 1))[1]

        if (row, 0, 0) != (end_row, column, end_column):
            spanned = range(row, end_row + bool(end_column))
            if any(rows.get(n) != rows.get(row, -2) + n - row for n in spanned):
                return None
            start = rows[row]
            return Edit(offset(start) + column, offset(start + end_row - row) + end_column, old)
        beside = row - (side < 0)
        while 0 <= beside < len(marks) and marks[beside] == _BLANK:
            beside += side
        if beside not in neighbours:
            return None
        place = neighbours[beside] + (side < 0)
        for _ in range(abs(row - (side < 0) - beside)):
            place -= side * page.is_blank(place + (side < 0))
        is_unended = place == len(page.raw) > 0 and page.text[-1] not in "\r\n"
        return Edit(offset(place), offset(place), line_end * is_unended + old)

    def _is_safe(self, now: Document, edits: Sequence[Edit], is_familiar: bool) -> bool:
        """In a file that is still familiar, a line may return under a renamed heading."""
        after = read(edited(now.page.text, edits), now.form, now.root)
        if len(after.flaws) > len(now.flaws):
            return False
        if all(step[0] == step[2] and not re.search(r"[\r\n]", step[4]) for step in self.steps):
            return len(after.statements) == len(now.statements)
        spans = ((each, *now.page.span(each.own_lines)) for each in now.statements)
        others = (s for s, a, b in spans if not any(e.start < b and a < e.end for e in edits))
        held = Counter((statement.words, statement.context) for statement in after.statements)
        held.subtract((statement.words, statement.context) for statement in others)
        back = [(text_key(words), context) for words, context in +held]

        def continues(was: Sequence[str], context: Sequence[str]) -> bool:
            is_renamed = len(was) == len(context) and (is_familiar or len(was) > 1)
            same = tuple(was) == context[len(context) - len(was) :]
            return (same or is_renamed) and not context_reverses(was, context)

        return not -held and all(
            any(key == found and continues(was, context) for found, context in back)
            for key, was in self.removed
        )


def _marks(page: Page) -> list[str]:
    return [f"{crc32(line.rstrip().encode(errors='replace')):08x}" for line in page.shown]


def _place(page: Page, offset: int) -> tuple[int, int]:
    """The row and column of an offset. After the last line end comes a row of its own."""
    if offset == len(page.text) and page.text[-1:] in ("", "\r", "\n"):
        return len(page.raw), 0
    line = page.line_at(offset)
    return line - 1, offset - page.span(range(line, line))[0]


class Patch(NamedTuple):
    path: str  # Absolute, and past any link.
    before: Version
    after: Version
    splices: tuple[Splice, ...]  # In order, by their offsets before the change.
    shared: bool = False  # Its writers take turns by a lock file beside it.
    way_back: WayBack | None = None  # The first release recorded none.

    @classmethod
    def of(
        cls, path: str, content: bytes | None, splices: Iterable[Splice], *, shared: bool
    ) -> Patch:
        draft = cls(path, Version.of(content), _NO_FILE, tuple(splices), shared)
        return draft._replace(after=Version.of(draft.applied_to(content or b"")))

    @staticmethod
    def splices_of(decoded: Decoded, edits: Iterable[Edit]) -> list[Splice]:
        return [
            Splice(decoded.offset(a), decoded.encode(decoded.exact[a:b]), decoded.encode(new))
            for a, b, new in edits
        ]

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
        return Patch(self.path, self.after, self.before, tuple(splices), self.shared)

    def to_json(self) -> str:
        splices = [
            (at, old.decode("latin-1"), new.decode("latin-1")) for at, old, new in self.splices
        ]
        return json.dumps([self.path, self.before, self.after, splices, self.shared, self.way_back])

    @classmethod
    def from_json(cls, text: str) -> Patch:
        path, before, after, stored, shared, *more = json.loads(text)
        splices = (
            Splice(at, old.encode("latin-1"), new.encode("latin-1")) for at, old, new in stored
        )
        way_back = WayBack(*more[0]) if any(more) else None
        return cls(path, Version(*before), Version(*after), tuple(splices), shared, way_back)


def write_files(scope: Scope, home: Home, patches: Sequence[Patch]) -> str:
    """Apply the patches, and give the name that the caller's transaction must record.

    The files change if and only if it commits. An intent goes to the data folder before any is
    touched. Whoever next holds the write lock and finds an intent whose name the journal does not
    have takes its changes back.
    """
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
    if scope.db.is_copy or not scope.db.is_writable() or scope.db.in_transaction:
        return
    with suppress(StoreError, OSError, Refused), scope.db.writing(derived=True, patience=0):
        _take_back_abandoned(scope, home)
        for intent in home.unfinished_writes.iterdir():
            intent.unlink()
        home.unfinished_writes.rmdir()


def _take_back_abandoned(scope: Scope, home: Home) -> None:
    for intent in sorted(home.unfinished_writes.glob("[0-9]*"), reverse=True):
        if not scope.db.exists(FileChange.filter(write=intent.name)):
            _take_back(scope, intent)


def _take_back(scope: Scope, intent: Path) -> None:
    for line in reversed(intent.read_text().splitlines()):
        patch = Patch.from_json(line).reversed()
        for draft in Path(patch.path).parent.glob(DRAFTS):
            draft.unlink()
        with suppress(InvalidInput):  # It cannot be read, and so there is nothing to take back.
            content = _content_of(patch.path)
            if content and len(content) == patch.after.size and patch.fits(content):
                os.truncate(patch.path, patch.before.size)  # A write in place was cut short.
            if Version.of(_content_of(patch.path)) == patch.before:
                _apply(scope, patch)
    intent.unlink()


def _content_of(path: str) -> bytes | None:
    return read_source(path) if os.path.lexists(path) else None


def _apply(scope: Scope, patch: Patch) -> None:
    name, path = source_name(patch.path, str(scope.root)), Path(patch.path)
    try:
        with _turn(patch):
            seen, content = stamp(path), _content_of(patch.path)
            if Version.of(content) != patch.before:
                raise Refused(f"{name} changed meanwhile, so nothing was written. Try again.")
            if content is not None and not os.access(path, os.W_OK):
                raise Refused(f"{name} is read-only, so nothing was written. Make it writable.")
            if patch.after == _NO_FILE:
                path.unlink()
            elif content is not None and path.stat().st_nlink > 1:
                _overwrite(path, patch.applied_to(content))
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                new = patch.applied_to(content or b"")
                replace_file(path, new, new_mode=SHARED_MODE, if_stamp=seen)
    except InvalidInput as error:
        raise Refused(f"{name} was not changed. {error}") from error
    except OSError as error:
        raise Refused(f"Cannot write {name}: {error.strerror}. Nothing was changed.") from error


def _overwrite(path: Path, content: bytes) -> None:
    """Replacing a file would part it from its hard links, which would keep the old text."""
    with open(path, "r+b") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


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


def change_files(
    scope: Scope, home: Home, batch: Batch, patches: Sequence[tuple[Patch, Sequence[str]]]
) -> None:
    """Apply each patch, made for those memories, in a batch whose transaction is open."""
    batch.writer.require_user(WRITING)
    batch.make_undoable()
    write = write_files(scope, home, [patch for patch, _ in patches])
    for patch, ids in patches:
        row = {"memories": json.dumps(ids), "patch": patch.to_json()}
        scope.db.run(FileChange.insert(batch=batch.id, write=write, **row))


class Reversion:
    """Takes back what a batch wrote to files. Undo makes it inside its transaction."""

    def __init__(self, writer: Writer, batch_id: str) -> None:
        self._writer = writer
        self._patches: dict[int, Patch] = {}
        self._inexact: list[tuple[str, list[str]]] = []  # Files edited since, with their ids.
        self.paths: list[str] = []
        self.purged: list[str] = []  # A sentence for each change that can never be taken back.
        self.stuck: list[str] = []  # One for each file that has changed too much, with its text.
        query = FileChange.select(FileChange.seq, FileChange.patch, FileChange.memories)
        for seq, stored, ids in writer.db.rows(
            query.filter(batch=batch_id).order_by(-FileChange.seq)
        ):
            if stored is None:
                self.purged.append(
                    "A change to a file held text that has since been purged, so it stays."
                )
                continue
            made = Patch.from_json(stored)
            name = source_name(made.path, str(writer.root))
            if patch := self._fitted(made):
                self._patches[seq] = patch
                self.paths.append(name)
                self._inexact += [(name, json.loads(ids))] * (patch.after != made.before)
            else:
                self.stuck.append(_what_stood(name, made))

    def write(self, home: Home) -> None:
        if not self._patches:
            return
        db = self._writer.db
        self._writer.require_user(WRITING)
        write = write_files(self._writer, home, list(self._patches.values()))
        undone = FileChange.seq.in_(list(self._patches))
        db.run(FileChange.update(write=write, patch=None).where(undone))
        for path, ids in self._inexact:  # Their headings may have been renamed meanwhile.
            placed = Wording.key.contains("@") & (Wording.path == path)
            db.run(Wording.delete().where(Wording.id.in_(ids), placed))

    def _fitted(self, made: Patch) -> Patch | None:
        patch = made.reversed()
        with suppress(InvalidInput):
            content = read_source(patch.path)
            if Version.of(content) == patch.before:
                return patch
            if made.way_back:
                decoded = decode(content)
                if edits := made.way_back.edits_for(decoded.text, str(self._writer.root)):
                    splices = Patch.splices_of(decoded, edits)
                    return Patch.of(patch.path, content, splices, shared=patch.shared)
            elif patch.fits(content):
                return Patch.of(patch.path, content, patch.splices, shared=patch.shared)
        return None


def _what_stood(name: str, made: Patch) -> str:
    if made.way_back:
        texts = [(f"Line {step[0] + 1}", step[-1]) for step in made.way_back.steps]
    else:
        texts = [
            ("It", old.replace(b"\0", b"").decode(errors="replace")) for _, old, _ in made.splices
        ]
    stood = "".join(f"\n{place} had: {text.strip()}" for place, text in texts if text.strip())
    return f"{name} has changed since, so it was left as it is.{stood}"


def erase_from_journal(db: Database, ids: list[str]) -> None:
    """Forget the patches and wordings of these memories. Purge calls this in its transaction."""
    for id in ids:
        db.run(Wording.delete().where(Wording.id == id))
        db.run(FileChange.update(patch=None).where(fn.instr(FileChange.memories, id)))
