"""Reads changed files into statements, gives each the id that it had, and stores them."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import decode_source, read_source, source_name
from aimem.store.base.model import GLOBAL, USER, Memory, Source, derived_id, text_key
from aimem.store.db import queries, tables
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope, encode
from aimem.store.db.tables import m
from aimem.store.documents.forms import read_form
from aimem.store.documents.front_matter import Document, Flaw, Statement
from aimem.store.memories.events import MirroredText, fold
from aimem.store.memories.fields import Fields, clean_fields, purged_test
from aimem.store.memories.projection import project
from aimem.store.sources.scan import File, Scan

# A pin or an expiry passes to the match, so a new statement must not be taken for an old one.
_ALIKE = 75
_ALIKE_IN_PLACE = 55
_COMPARED = 1000  # Characters.
_MOST_PAIRS = 20_000


class Entry(NamedTuple):
    statement: Statement
    fields: Fields  # Cleaned, and so free of secrets.

    @property
    def text(self) -> str:
        return str(self.fields["text"])


def entries_of(statements: Iterable[Statement]) -> tuple[list[Entry], list[Flaw]]:
    """The statements that can be memories, and a flaw for each that cannot."""
    entries, flaws = [], []
    for statement in statements:
        said = {"text": statement.text, "topics": statement.topics, **statement.traits}
        try:
            entries.append(Entry(statement, clean_fields({k: v for k, v in said.items() if v})))
        except InvalidInput as error:
            flaws.append(Flaw(statement.line, f"This statement was left out. {error}"))
    return entries, flaws


def read_file(scope: Scope, directory: Path, path: str | os.PathLike[str]) -> list[Memory]:
    """The statements of any Markdown file, unchecked. `path` is relative to the caller's folder.

    A source gives its mirrored memories. Any other file gives memories that are stored nowhere.
    """
    real = os.path.realpath(directory / Path(path).expanduser())
    name = source_name(real, str(scope.root))
    query = tables.visible(scope).where(m.source_path == name).order_by(m.source_line)
    if mirrored := scope.read(query):
        return mirrored
    try:
        document = read_form("markdown", decode_source(read_source(real)).text, str(scope.root))
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    entries, _ = entries_of(document.statements)
    time = modified_at(real, scope.now())
    memories = []
    for statement, fields in entries:
        source = Source(name, statement.line, statement.end_line)
        id = derived_id(scope.workspace, str(source), fields["text"])
        said = MirroredText(scope.checkout.number, source, fields, USER, time)
        memories.append(fold(id, scope.workspace, (), said))
    return [memory for memory in memories if memory]


def modified_at(path: str, now: int) -> int:
    try:
        return max(0, min(int(os.stat(path).st_mtime), now))
    except OSError:
        return now


def find_statement(db: Database, workspace: str, path: str, key: str) -> str | None:
    """The id of the statement in that file that has, or once had, the text with that key."""
    query = tables.Wording.select(tables.Wording.id)
    id: str | None = db.value(query.filter(workspace=workspace, path=path, key=key))
    return id


def register_statement(db: Database, workspace: str, path: str, key: str, id: str) -> None:
    """Give this id to the statement with that wording, when its file is next read with it."""
    db.run(queries.INSERT_WORDING, (workspace, path, key, id))


def known_wordings(db: Database, workspace: str, path: str) -> dict[str, str]:
    query = tables.Wording.select(tables.Wording.key, tables.Wording.id)
    return dict(db.rows(query.filter(workspace=workspace, path=path)))


class Wording(NamedTuple):
    text: str
    after: str | None  # The id of the nearest statement above it that is worded as before.
    lead: str = ""


def match_rewordings(new: Mapping[int, Wording], gone: Mapping[str, Wording]) -> dict[int, str]:
    """For each new wording that takes the place of one that has gone, the id of that one."""
    candidates, pairs = list(gone.items()), []
    for rank, (n, wording) in enumerate(new.items()):
        # When very many change at once, each is compared only with those near its place.
        reach, middle = _MOST_PAIRS // len(new) + 1, rank * len(gone) // len(new)
        for id, old in candidates[max(middle - reach, 0) : middle + reach]:
            likeness, in_place = _likeness(wording, old.text), wording.after == old.after
            if likeness >= (_ALIKE_IN_PLACE if in_place else _ALIKE):
                pairs.append((-likeness - in_place, n, id))
    matched: dict[int, str] = {}
    used = set()
    for _, n, id in sorted(pairs):
        if n not in matched and id not in used:
            matched[n] = id
            used.add(id)
    return matched


def _likeness(wording: Wording, old: str) -> float:
    """From 0 to 100. A lead-in that a whole list shares says nothing about one item."""
    from rapidfuzz import fuzz

    own, old = wording.text.removeprefix(wording.lead), old.removeprefix(wording.lead)
    if old.endswith((f": {own}", f":** {own}")) or own == old:
        return 100
    own, old = own[:_COMPARED].casefold(), old[:_COMPARED].casefold()
    grew_or_shrank = own.startswith(old.rstrip(".")) or old.startswith(own.rstrip("."))
    return max(
        fuzz.ratio(own, old), fuzz.token_sort_ratio(own, old), _ALIKE_IN_PLACE * grew_or_shrank
    )


class Known(NamedTuple):
    """A statement as it was last mirrored."""

    id: str
    text: str


def keys_of(texts: Iterable[str]) -> list[str]:
    """Each text's key. A repeat within the file has its number added."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(text_key, texts):
        keys.append(f"{key}-{seen[key]}" if seen[key] else key)
        seen[key] += 1
    return keys


class Naming:
    """The search for one file's ids, in steps from the surest evidence to none."""

    def __init__(self, entries: Sequence[Entry], taken: set[str]) -> None:
        self.entries = entries
        self.keys = keys_of(entry.text for entry in entries)
        self.ids: dict[int, str] = {}  # By position.
        self._taken = taken  # Shared by all files, as an id stands once in a checkout.

    def by_wording(self, ids: Mapping[str, str]) -> None:
        for n in self._unnamed():
            if id := ids.get(self.keys[n]):
                self._claim(n, id)

    def by_likeness(self, before: Sequence[Known]) -> None:
        kept, after = set(self.ids.values()), None
        gone = {}
        for id, text in before:
            if id in kept:
                after = id
            elif id not in self._taken:
                gone[id] = Wording(text, after)
        new, after = {}, None
        for n, entry in enumerate(self.entries):
            if n in self.ids:
                after = self.ids[n]
            else:
                new[n] = Wording(entry.text, after, entry.statement.lead.text)
        for n, id in match_rewordings(new, gone).items():
            self._claim(n, id)

    def afresh(self, seed: str, path: str) -> None:
        for n in self._unnamed():
            for attempt in count():
                if self._claim(n, derived_id(seed, path, self.keys[n], str(attempt))):
                    break

    def _unnamed(self) -> list[int]:
        return [n for n in range(len(self.entries)) if n not in self.ids]

    def _claim(self, n: int, id: str) -> bool:
        if id in self._taken:
            return False
        self._taken.add(id)
        self.ids[n] = id
        return True


# Brings one checkout's rows up to date with a scan. All slow work precedes the write lock.


class _Row(NamedTuple):
    """A row of the `statement` table."""

    workspace: str
    id: str
    checkout: int
    path: str
    line: int
    end_line: int
    fields: str
    author: str
    time: int

    @property
    def text(self) -> str:
        return str(json.loads(self.fields)["text"])


def _ids_by_key(rows: list[_Row]) -> dict[str, str]:
    return dict(zip(keys_of(row.text for row in rows), (row.id for row in rows), strict=True))


class Update:
    def __init__(self, scope: Scope, scan: Scan) -> None:
        self._scope = scope
        self._scan = scan
        self._number = scope.checkout.number
        with scope.db.reading():
            self._basis = self._state()
            query = tables.Statement.filter(checkout=self._number).order_by(tables.Statement.line)
            rows = scope.db.rows(query)
        digests = self._basis[0]
        self._changed = [f for f in scan.files.values() if f.digest != digests.get(f.name)]
        unchanged = scan.files.keys() - {file.name for file in self._changed}
        self._lost = digests.keys() - scan.files.keys()
        self._old = [row for row in map(_Row._make, rows) if row.path not in unchanged]
        self._flaws: dict[str, list[Flaw]] = {}
        self._namings = self._name(
            {row.id for row in map(_Row._make, rows) if row.path in unchanged}
        )
        self._new = list(self._rows())

    @property
    def outdated(self) -> set[str]:
        """The ids of statements whose stored text is no longer in their file."""
        return {
            id
            for id, _ in {(r.id, r.text) for r in self._old} - {(r.id, r.text) for r in self._new}
        }

    def write(self) -> bool:
        """False if another process has mirrored or purged meanwhile, and nothing was written."""
        db, number = self._scope.db, self._number
        if self._state() != self._basis:
            return False
        old, new = set(self._old), set(self._new)
        removed, added = old - new, [row for row in self._new if row not in old]
        db.run_many(
            queries.DELETE_STATEMENT,
            [row[:3] for row in removed],
        )
        db.insert_many("INSERT OR REPLACE INTO statement", _Row._fields, added)
        known = tables.SourceFile
        for path in self._lost:
            db.run(known.delete().where(known.checkout == number, known.path == path))
        for file in self._changed:
            self._write_file(file)
        touched: dict[str, dict[str, None]] = defaultdict(dict)
        for row in (*added, *removed):
            touched[row.workspace][row.id] = None
        for workspace, ids in touched.items():
            project(db, workspace, ids)
        return True

    def _write_file(self, file: File) -> None:
        db, naming, place = self._scope.db, self._namings[file.name], file.place
        traits = {"form": place.form, "read_only": place.read_only, "digest": file.digest}
        flaws = encode(self._flaws[file.name])
        db.run(
            tables.SourceFile.replace(checkout=self._number, path=file.name, flaws=flaws, **traits)
        )
        db.run_many(
            queries.INSERT_WORDING,
            [(file.workspace, file.name, naming.keys[n], id) for n, id in naming.ids.items()],
        )

    def _state(self) -> tuple[dict[str, str], int]:
        return self._scope.mirrored_digests(), self._scope.db.count(tables.Fingerprint.select())

    def _entries(self, file: File) -> list[Entry]:
        try:
            document = read_form(file.place.form, file.text, self._scan.root)
        except InvalidInput as error:
            document = Document(flaws=(Flaw(1, f"It is not mirrored. {error}"),))
        entries, flaws = entries_of(
            statement
            for statement in document.statements
            if not file.import_lines.issuperset(statement.own_lines)
        )
        self._flaws[file.name] = sorted([*document.flaws, *flaws])
        return entries

    def _name(self, taken: set[str]) -> dict[str, Naming]:
        db, was_purged = self._scope.db, purged_test(self._scope.db)
        before: dict[tuple[str, str], list[_Row]] = defaultdict(list)
        for row in self._old:
            before[row.workspace, row.path].append(row)
        namings = {}
        for file in self._changed:
            entries = [entry for entry in self._entries(file) if not was_purged(entry.text)]
            namings[file.name] = naming = Naming(entries, taken)
            naming.by_wording(_ids_by_key(before[file.workspace, file.name]))
        for file in self._changed:
            namings[file.name].by_wording(known_wordings(db, file.workspace, file.name))
        left: dict[str, dict[str, str]] = defaultdict(dict)
        for (workspace, _), rows in before.items():
            left[workspace] |= _ids_by_key([row for row in rows if row.id not in taken])
        for file in self._changed:  # Moved here from another file, or with a renamed one.
            namings[file.name].by_wording(left[file.workspace])
        for file in self._changed:
            rows = before[file.workspace, file.name] or self._in_other_checkouts(file)
            namings[file.name].by_likeness([Known(row.id, row.text) for row in rows])
            namings[file.name].afresh(self._seed(file), file.name)
        return namings

    def _in_other_checkouts(self, file: File) -> list[_Row]:
        row, checkouts = tables.Statement, tables.Checkout.select(tables.Checkout.number)
        query = row.filter(checkout__in=checkouts, path=file.name).order_by(row.checkout, row.line)
        rows = map(_Row._make, self._scope.db.rows(query))
        return [row for row in rows if row.workspace == file.workspace]

    def _seed(self, file: File) -> str:
        """The same in every clone where it can be, so that two devices agree on ids."""
        query = tables.Checkout.select(tables.Checkout.root_commit).filter(number=self._number)
        root_commit = file.workspace != GLOBAL and self._scope.db.value(query)
        return root_commit or file.workspace

    def _rows(self) -> Iterable[_Row]:
        times = {(row.id, row.text): row.time for row in self._old}
        for file in self._changed:
            naming, modified = (
                self._namings[file.name],
                modified_at(file.place.path, self._scope.now()),
            )
            for n, entry in enumerate(naming.entries):
                id, statement = naming.ids[n], entry.statement
                yield _Row(
                    *(file.workspace, id, self._number, file.name),
                    *(statement.line, statement.end_line, encode(entry.fields)),
                    *(file.place.author, times.get((id, entry.text), modified)),
                )
