"""Brings one checkout's rows up to date with a scan. All slow work precedes the write lock."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import GLOBAL
from aimem.store.context import Context
from aimem.store.db.rows import encode
from aimem.store.ledger.fingerprints import purged_test
from aimem.store.ledger.projection import project
from aimem.store.sources.forms import read_form
from aimem.store.sources.markdown.document import Document, Flaw
from aimem.store.sources.mirror import mirrored_digests
from aimem.store.sources.naming import Known, Naming, keys_of
from aimem.store.sources.reading import Entry, entries_of, modified_at
from aimem.store.sources.scan import File, Scan
from aimem.store.sources.wordings import known_wordings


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


_SELECT = f"SELECT {', '.join(_Row._fields)} FROM statement"
_INSERT = f"INSERT OR REPLACE INTO statement ({', '.join(_Row._fields)}) VALUES (?,?,?,?,?,?,?,?,?)"


def _ids_by_key(rows: list[_Row]) -> dict[str, str]:
    return dict(zip(keys_of(row.text for row in rows), (row.id for row in rows), strict=True))


class Update:
    def __init__(self, ctx: Context, scan: Scan) -> None:
        self._ctx = ctx
        self._scan = scan
        self._number = ctx.checkout.number
        with ctx.db.reading():
            self._basis = self._state()
            rows = ctx.db.rows(f"{_SELECT} WHERE checkout = ? ORDER BY line", (self._number,))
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
        db, number = self._ctx.db, self._number
        if self._state() != self._basis:
            return False
        old, new = set(self._old), set(self._new)
        removed, added = old - new, [row for row in self._new if row not in old]
        db.run_many(
            "DELETE FROM statement WHERE workspace = ? AND id = ? AND checkout = ?",
            [row[:3] for row in removed],
        )
        db.run_many(_INSERT, added)
        db.run_many(
            "DELETE FROM source_file WHERE checkout = ? AND path = ?",
            [(number, path) for path in self._lost],
        )
        for file in self._changed:
            self._write_file(file)
        touched: dict[str, dict[str, None]] = defaultdict(dict)
        for row in (*added, *removed):
            touched[row.workspace][row.id] = None
        for workspace, ids in touched.items():
            project(db, workspace, ids)
        return True

    def _write_file(self, file: File) -> None:
        db, naming, place = self._ctx.db, self._namings[file.name], file.place
        db.run(
            "INSERT OR REPLACE INTO source_file (checkout, path, digest, form, read_only, flaws) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (
                self._number,
                file.name,
                file.digest,
                place.form,
                place.read_only,
                encode(self._flaws[file.name]),
            ),
        )
        db.run_many(
            "INSERT OR REPLACE INTO wording VALUES (?, ?, ?, ?)",
            [(file.workspace, file.name, naming.keys[n], id) for n, id in naming.ids.items()],
        )

    def _state(self) -> tuple[dict[str, str], int]:
        return mirrored_digests(self._ctx), self._ctx.db.value("SELECT count(*) FROM fingerprint")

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
        db, was_purged = self._ctx.db, purged_test(self._ctx.db)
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
        sql = (
            f"{_SELECT} WHERE checkout IN (SELECT number FROM checkout) AND path = ? "
            "AND +workspace = ? ORDER BY checkout, line"
        )
        return list(map(_Row._make, self._ctx.db.rows(sql, (file.name, file.workspace))))

    def _seed(self, file: File) -> str:
        """The same in every clone where it can be, so that two devices agree on ids."""
        sql = "SELECT root_commit FROM checkout WHERE number = ?"
        root_commit = file.workspace != GLOBAL and self._ctx.db.value(sql, (self._number,))
        return root_commit or file.workspace

    def _rows(self) -> Iterable[_Row]:
        times = {(row.id, row.text): row.time for row in self._old}
        for file in self._changed:
            naming, modified = (
                self._namings[file.name],
                modified_at(file.place.path, self._ctx.now()),
            )
            for n, entry in enumerate(naming.entries):
                id, statement = naming.ids[n], entry.statement
                yield _Row(
                    *(file.workspace, id, self._number, file.name),
                    *(statement.line, statement.end_line, encode(entry.fields)),
                    *(file.place.author, times.get((id, entry.text), modified)),
                )
