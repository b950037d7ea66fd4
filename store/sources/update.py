"""Reads changed files into statements, gives each the id that it had, and stores them."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from peewee import Select, fn

from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import decode_source, is_prose, read_source, source_name
from aimem.store.base.model import GLOBAL, TITLED, USER, Memory, Source, derived_id, text_key
from aimem.store.db import queries, tables
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope, encode
from aimem.store.db.tables import Wording
from aimem.store.documents.forms import Document, read
from aimem.store.documents.front_matter import Flaw
from aimem.store.documents.statements import Statement
from aimem.store.memories.events import Chain, MirroredText, fold, load_chains
from aimem.store.memories.fields import Fields, clean_fields, purged_test
from aimem.store.memories.projection import project
from aimem.store.sources import identity
from aimem.store.sources.identity import Known, Naming, Said
from aimem.store.sources.scan import File, Scan


class Entry(NamedTuple):
    statement: Statement
    fields: Fields  # Cleaned, and so free of secrets.

    @property
    def said(self) -> Said:
        return Said(self.fields["text"], tuple(self.fields["context"]))


def entries_of(
    statements: Iterable[Statement], role: str = "notes"
) -> tuple[list[Entry], list[Flaw]]:
    """The statements that can be memories, and a flaw for each that cannot."""
    entries, flaws = [], []
    for statement in statements:
        said = {"text": statement.text, "topics": statement.topics, **statement.traits}
        fields: dict[str, object] = {k: v for k, v in said.items() if v}
        fields["context"] = statement.context
        if role != "notes":
            fields["details"] = {"role": role}
        try:
            entries.append(Entry(statement, clean_fields(fields)))
        except InvalidInput as error:
            flaws.append(Flaw(statement.line, f"This statement was left out. {error}"))
    return entries, flaws


def read_file(scope: Scope, directory: Path, path: str | os.PathLike[str]) -> list[Memory]:
    """The statements of any Markdown file, unchecked. `path` is relative to the caller's folder.

    A source gives its mirrored memories. Any other file gives memories that are stored nowhere.
    """
    real = os.path.realpath(directory / Path(path).expanduser())
    name = source_name(real, str(scope.root))
    if mirrored := scope.statements_of(name):
        return mirrored
    if os.path.isfile(real) and not (is_prose(real) or is_prose(os.fspath(path))):
        raise InvalidInput(f"{path} is not prose. Name a Markdown or text file that describes it.")
    try:
        document = read(decode_source(read_source(real)).text)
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


def _wordings(workspace: str, path: str) -> Select:
    return Wording.select(Wording.key, Wording.id).filter(workspace=workspace, path=path)


def find_statement(db: Database, workspace: str, path: str, key: str) -> str | None:
    """The id of the statement in that file that has, or once had, the text with that key."""
    found = db.rows(_wordings(workspace, path).where(Wording.key == key))
    return str(found[0][1]) if found else None


def register_statement(db: Database, workspace: str, path: str, key: str, id: str) -> None:
    """Give this id to the statement with that key, when its file is next read with it."""
    db.run(Wording.replace(workspace=workspace, path=path, key=key, id=id))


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
    def known(self) -> Known:
        fields = json.loads(self.fields)
        context = tuple(fields["context"]) if "context" in fields else None
        return Known(self.id, Said(fields["text"], context), self.end_line)


def _select_rows() -> Select:
    columns = [getattr(tables.Statement, name) for name in _Row._fields]
    return tables.Statement.select(*columns).order_by(
        tables.Statement.checkout, tables.Statement.line
    )


class _Reading(NamedTuple):
    """A changed file, as it was read."""

    file: File
    entries: list[Entry]
    flaws: list[Flaw]
    placed: list[str]
    has_conflict: bool


class Update:
    """Brings one checkout's rows up to date with a scan. All slow work precedes the write lock."""

    def __init__(self, scope: Scope, scan: Scan) -> None:
        self._scope = scope
        self._scan = scan
        self._number = scope.checkout.number
        with scope.db.reading():
            self._basis = self._state()
            self._rows = self._load(_select_rows().where(tables.Statement.checkout == self._number))
        digests = self._basis[0]
        self._lost = digests.keys() - scan.files.keys()
        self._was_purged = purged_test(scope.db)
        self._readings = {
            name: self._read(file)
            for name, file in scan.files.items()
            if file.digest != digests.get(name)
        }
        self._name({})
        if heirs := self._heirs():
            for name in {path for path, _ in heirs} - self._readings.keys():
                self._readings[name] = self._read(scan.files[name])
            self._name(heirs)

    @property
    def outdated(self) -> set[str]:
        """The ids of statements whose stored text is no longer in their file."""
        old, new = ({(r.id, r.known.said.text) for r in rows} for rows in (self._old, self._new))
        return {id for id, _ in old - new}

    def write(self) -> bool:
        """False if another process has mirrored or purged meanwhile, and nothing was written."""
        db, number = self._scope.db, self._number
        if self._state() != self._basis:
            return False
        old, new = set(self._old), set(self._new)
        removed, added = old - new, [row for row in self._new if row not in old]
        db.run_many(queries.DELETE_STATEMENT, [row[:3] for row in removed])
        db.insert_many("INSERT OR REPLACE INTO statement", _Row._fields, added)
        file = tables.SourceFile
        for path in self._lost:
            db.run(file.delete().where(file.checkout == number, file.path == path))
        for reading in self._readings.values():
            self._write_file(reading)
        touched: dict[str, dict[str, None]] = defaultdict(dict)
        for row in (*added, *removed):
            touched[row.workspace][row.id] = None
        for workspace, ids in touched.items():
            project(db, workspace, ids)
        return True

    def _write_file(self, reading: _Reading) -> None:
        db, file = self._scope.db, reading.file
        naming = self._namings[file.name]
        db.run(
            tables.SourceFile.replace(
                checkout=self._number,
                path=file.name,
                digest=file.digest,
                form=file.note.form,
                read_only=file.note.read_only,
                flaws=encode(reading.flaws),
            )
        )
        known = self._wordings[file.name]
        db.run_many(
            queries.INSERT_WORDING,
            [
                (file.workspace, file.name, key, id)
                for n, id in naming.ids.items()
                for key in (naming.keys[n], naming.placed[n])
                if known.get(key) != id
            ],
        )

    def _load(self, query: Select) -> list[_Row]:
        return list(map(_Row._make, self._scope.db.rows(query)))

    def _state(self) -> tuple[dict[str, str], int]:
        purged = self._scope.db.count(tables.Fingerprint.select())
        return self._scope.mirrored_digests(), purged

    def _read(self, file: File) -> _Reading:
        try:
            document = read(file.text, file.note.form, self._scan.root)
        except InvalidInput as error:
            return _Reading(file, [], [Flaw(1, f"It is not mirrored. {error}")], [], False)
        said = (s for s in document.statements if not file.import_lines.issuperset(s.own_lines))
        entries, flaws = entries_of(said, file.note.role)
        entries = [entry for entry in entries if not self._was_purged(entry.said.text)]
        placed = []
        for entry in entries:
            has_title = _has_title(entry.statement, document)
            placed.append(identity.placed_key(entry.said, has_title=has_title))
            if has_title and len(entry.said.context or ()) > 1:
                entry.fields["details"] = {**entry.fields.get("details", {}), TITLED: True}
        flaws = sorted([*document.flaws, *flaws])
        return _Reading(file, entries, flaws, placed, bool(document.page.conflicts))

    def _name(self, heirs: Mapping[tuple[str, int], str]) -> None:
        """`heirs` gives the id that the statement at a path and line is to take over."""
        changed = self._readings.keys() | self._lost
        self._old = [row for row in self._rows if row.path in changed]
        taken = {row.id for row in self._rows if row.path not in changed}
        before: dict[tuple[str, str], list[Known]] = defaultdict(list)
        for row in self._old:
            before[row.workspace, row.path].append(row.known)
        self._namings: dict[str, Naming] = {}
        self._wordings: dict[str, dict[str, str]] = {}
        for name, (file, entries, _, placed, _) in self._readings.items():
            lines = [range(e.statement.line, e.statement.end_line + 1) for e in entries]
            self._namings[name] = naming = Naming([e.said for e in entries], placed, lines, taken)
            self._wordings[name] = dict(self._scope.db.rows(_wordings(file.workspace, name)))
            self._as_planned(naming, file, heirs)
        files = [(r.file, self._namings[name]) for name, r in self._readings.items()]
        for file, naming in files:
            naming.unchanged(before[file.workspace, file.name])
        for file, naming in files:
            self._as_before(naming, file, before[file.workspace, file.name])
        for file, naming in files:  # Moved here from another file, or with a renamed one.
            places = (p for p in before if p[0] == file.workspace and p[1] != file.name)
            if naming.unnamed():
                naming.from_other_files([known for place in places for known in before[place]])
        absent = {w: self._absent(w) for w in {f.workspace for f, n in files if n.unnamed()}}
        for file, naming in files:
            if naming.unnamed():
                known = before[file.workspace, file.name] or self._in_other_checkouts(file)
                gone = [each.id for each in known if each.id not in taken]
                naming.by_likeness(known, self._tolerances(file.workspace, gone))
                self._as_returned(naming, file, absent[file.workspace])
                naming.afresh(self._seed(file), file.name, set(self._wordings[file.name].values()))
        self._new = list(self._new_rows())

    def _as_planned(self, naming: Naming, file: File, heirs: Mapping[tuple[str, int], str]) -> None:
        """Our own edits say which statement each line is, before and after."""
        known, key_at = self._wordings[file.name], identity.exact_keys(file.text)
        naming.by_line(lambda line: heirs.get((file.name, line)))
        naming.by_line(lambda line: known.get(key_at(line)))

    def _as_before(self, naming: Naming, file: File, before: Sequence[Known]) -> None:
        """By the same words under a renamed heading, or by a wording that it once had."""
        if not naming.unnamed():
            return
        naming.in_renamed_sections(before)
        last = {known.id: known.said for known in before}

        def is_barred(n: int, id: str) -> bool:
            """What was expired or confirmed is its last wording, and no earlier claim."""
            return (
                id in last
                and self._tolerances(file.workspace, [id]).get(id) == identity.NO_DRIFT
                and identity.drift(last[id].words, naming.said[n].words) > identity.NO_DRIFT
            )

        naming.by_wording(self._wordings[file.name], is_barred)

    def _absent(self, workspace: str) -> dict[str, list[tuple[str, str]]]:
        """By sense, the path and id of each statement with a history that no file here holds."""
        event, statement = tables.Event, tables.Statement
        has_events = event.select().filter(workspace=workspace, subject=Wording.id)
        is_here = statement.select().filter(
            workspace=workspace, id=Wording.id, checkout=self._number
        )
        found = defaultdict(list)
        for key, path, id in self._scope.db.rows(
            Wording.select(Wording.key, Wording.path, Wording.id).where(
                Wording.workspace == workspace,
                Wording.key.contains("@"),
                fn.EXISTS(has_events),
                ~fn.EXISTS(is_here),
            )
        ):
            found[key[: key.index("@") + 2]].append((path, id))
        return found

    def _as_returned(
        self, naming: Naming, file: File, absent: Mapping[str, Sequence[tuple[str, str]]]
    ) -> None:
        """It left one file some time ago, and now appears in another."""
        for n in naming.unnamed() if absent else ():
            for path, id in absent.get(identity.sense_key(naming.said[n]), ()):
                if path != file.name and self._cared_for(file.workspace, [id]):
                    naming.claim(n, id)
                    break

    def _heirs(self) -> dict[tuple[str, int], str]:
        """A line that was copied to another file and then deleted has moved, with its pin."""
        kept = {row.id for row in self._new}
        in_conflict = {name for name, reading in self._readings.items() if reading.has_conflict}
        gone = [row for row in self._old if row.id not in kept and row.path not in in_conflict]
        cared_for = {
            id
            for workspace in {row.workspace for row in gone}
            for id in self._cared_for(workspace, [r.id for r in gone if r.workspace == workspace])
        }
        if not cared_for:
            return {}
        copies: dict[tuple[str, str], list[_Row]] = defaultdict(list)
        old = set(self._old)
        for row in (*(row for row in self._rows if row not in old), *self._new):
            copies[row.workspace, text_key(row.known.said.words)].append(row)
        heirs: dict[tuple[str, int], str] = {}
        for row in (row for row in gone if row.id in cared_for):
            said = row.known.said
            for copy in copies[row.workspace, text_key(said.words)]:
                is_free = copy.path != row.path and (copy.path, copy.line) not in heirs
                turns = identity.context_reverses(said.context or (), copy.known.said.context or ())
                if is_free and not turns and not any(self._recorded(row.workspace, [copy.id])):
                    heirs[copy.path, copy.line] = row.id
                    break
        return heirs

    def _recorded(self, workspace: str, ids: Iterable[str]) -> Iterator[tuple[str, Fields]]:
        """What events say of those statements about which they say anything."""
        for id, events in load_chains(self._scope.db, workspace, ids).items():
            chain = Chain(events)
            fields = {name: value for name, value in chain.fields().items() if value}
            if fields and not chain.purged:
                yield id, fields

    def _cared_for(self, workspace: str, ids: Iterable[str]) -> list[str]:
        """Those that have a pin or a history to lose. An expiry is of one line, and stays."""
        return [
            id
            for id, fields in self._recorded(workspace, ids)
            if fields.get("state", "active") == "active" and not {"expires_at", "text"} & {*fields}
        ]

    def _tolerances(self, workspace: str, ids: Iterable[str]) -> dict[str, float]:
        tolerances = {}
        for id, fields in self._recorded(workspace, ids):
            if (
                fields.get("state") == "expired"
                or "expires_at" in fields
                or "confirmed_at" in fields
            ):
                tolerances[id] = identity.NO_DRIFT
            elif "pinned" in fields:
                tolerances[id] = identity.PIN_DRIFT
        return tolerances

    def _in_other_checkouts(self, file: File) -> list[Known]:
        statement = tables.Statement
        query = _select_rows().where(
            statement.checkout.in_(tables.Checkout.select(tables.Checkout.number)),
            statement.path == file.name,
        )
        return [row.known for row in self._load(query) if row.workspace == file.workspace]

    def _seed(self, file: File) -> str:
        """The same in every clone where it can be, so that two devices agree on ids."""
        query = tables.Checkout.select(tables.Checkout.root_commit).filter(number=self._number)
        return (file.workspace != GLOBAL and self._scope.db.value(query)) or file.workspace

    def _new_rows(self) -> Iterator[_Row]:
        times = {(row.id, row.known.said.text): row.time for row in self._old}
        for name, (file, entries, *_) in self._readings.items():
            modified = modified_at(file.note.path, self._scope.now())
            for n, (statement, fields) in enumerate(entries):
                id = self._namings[name].ids[n]
                yield _Row(
                    *(file.workspace, id, self._number, name),
                    *(statement.line, statement.end_line, encode(fields)),
                    *(file.note.author, times.get((id, fields["text"]), modified)),
                )


def _has_title(statement: Statement, document: Document) -> bool:
    """Whether its context begins with the title of the whole file."""
    title, first = document.page.title, next((x for x in statement.labels if x.text), None)
    return bool(title and first and first.line == title.line)
