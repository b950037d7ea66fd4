"""The disposable index of what was said in past sessions, and searches of it.

Its SQL is fixed, as a search must not wait for Peewee to load.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from heapq import nlargest
from pathlib import Path
from re import findall
from typing import NamedTuple, TypeVar

from aimem.store.agents.transcripts import Transcript
from aimem.store.base.errors import KB, MB, InvalidInput, StoreDamaged
from aimem.store.base.files import storable
from aimem.store.base.model import Progress
from aimem.store.base.text import head_and_tail, one_line
from aimem.store.db.connection import Database
from aimem.store.search.index import STEMMER, analyse, is_unspaced, spellings, stems
from aimem.store.search.languages import STOP_WORDS
from aimem.store.search.query import Query
from aimem.store.sessions.archive import Archive, Session, is_session, only_named

_SCHEMA = (
    # A transcript of another workspace has a row too, with no more than where it ran.
    "CREATE TABLE session (place TEXT UNIQUE, stamp, directory, agent, number INTEGER PRIMARY KEY,"
    " depth, id, started, ended, branch, goal, skipped)",
    # SQLite splits and stems the words, as Python would take minutes. `extra` has what it misses.
    "CREATE VIRTUAL TABLE said USING fts5(goal, text, extra,"
    " tokenize='porter unicode61 remove_diacritics 2')",
)
_VERSION = zlib.crc32(f"{_SCHEMA}{STEMMER}".encode()) >> 1
_PRAGMAS = {"synchronous": "OFF", "secure_delete": "ON"}
_PATIENCE = 20.0
_LOCATED, _LISTED, _INDEXED = range(3)  # How much of a transcript has been read.
TURN_SIZE, _SESSION_SIZE = 32 * KB, 4 * MB
_COMMIT_EVERY = 0.5  # Seconds.
_EXCERPT_WIDTH = 200
_BETWEEN_TURNS = "\x1e"
T = TypeVar("T")


class _Row(NamedTuple):
    place: str
    stamp: str
    directory: str
    agent: str
    number: int = 0
    depth: int = _LOCATED
    id: str | None = None  # None unless it is a session to list.
    started: int = 0
    ended: int = 0
    branch: str | None = None
    goal: str = ""
    skipped: int = 0

    def fits(self, key: str, value: str) -> bool:
        return self.agent == value.lower() if key == "by" else self.ended >= int(value)

    def session(self, match: str | None = None) -> Session:
        about = self.agent, self.started, self.ended, self.branch, self.goal
        return Session(str(self.id), *about, match, self.directory, self.skipped)


def _place(transcript: Transcript) -> str:
    return storable(f"{transcript.path}\n{transcript.row}")


class Index:
    """A file of its own beside the cache: its long writes would crowd out those of hooks."""

    def __init__(self, db: Database, archive: Archive, *, everywhere: bool) -> None:
        self._db, self._archive, self._everywhere = db, archive, everywhere
        self._found = {_place(each): each for each in archive.transcripts(everywhere=everywhere)}
        self._rows = {row[0]: _Row(*row) for row in db.rows("SELECT * FROM session")}

    def follow(self, budget: float, progress: Progress | None, newest: int = 0) -> None:
        """List what is new or has grown, and index the newest `budget` bytes of it.

        With `newest`, it stops once that many sessions are known to be later than all the rest.
        """
        self._forget_the_gone()
        due = self._due(budget)
        total, done, committed = len(due), 0, time.monotonic()
        read: list[tuple[_Row, str]] = []
        ends: dict[tuple[str, str], int] = {}
        for place, transcript in self._found.items() if due else ():
            if 0 < newest <= len(ends) and nlargest(newest, ends.values())[-1] > transcript.time:
                break
            row = self._rows.get(place)
            if place in due:
                read.append(self._read(transcript, due[place]))
                row, done = read[-1][0], done + 1
                if progress:
                    progress(done, total)
            if newest and row and row.id and self._admits(row):
                ends.setdefault((row.agent, row.id), row.ended)
            if read and time.monotonic() > committed + _COMMIT_EVERY:
                self._write(read)
                read, committed = [], time.monotonic()
        if read:
            self._write(read)

    def transcript(self, prefix: str) -> Transcript:
        """A whole id that is listed already needs no other transcript to be read."""
        if not any(row.id == prefix for row in self._listed()):
            self.follow(0, None)
        places = {str(row.id): row.place for row in reversed(self._listed())}
        return self._found[places[only_named(prefix, places)]]

    def matching(self, query: Query, limit: int) -> list[Session]:
        rows = self._listed()
        for key, value, negated in query.filters:
            if key not in ("by", "since"):
                raise InvalidInput(f"Sessions are filtered with by: and since:, not with {key}:.")
            rows = [row for row in rows if row.fits(key, value) != negated]
        unwanted = {number for text in query.excluded for number in self._ranked(_phrase(text))}
        rows = [row for row in rows if row.number not in unwanted]
        if not (query.text or query.phrases):
            return [row.session() for row in rows[: limit or None]]
        words, by_number = _telling_words(query), {row.number: row for row in rows}
        terms = [_phrase(word, begun=word == words[-1]) for word in words]
        for joint in (" AND ", " OR "):  # Those with every word or, failing that, with any.
            parts = [*map(_phrase, query.phrases), *([f"({joint.join(terms)})"] if terms else [])]
            ranked = self._ranked(" AND ".join(parts)) if parts else []
            if rows := [by_number[number] for number in ranked if number in by_number]:
                break
        words += spellings(" ".join(query.phrases))
        return [row.session(_excerpt(self._text(row), words)) for row in rows[: limit or None]]

    def _due(self, budget: float) -> dict[str, int]:
        """The places that are yet to be read, each with how deeply."""
        due = {}
        for place, transcript in self._found.items():
            row = self._rows.get(place)
            budget -= transcript.size
            depth = _INDEXED if budget >= 0 else _LISTED
            is_current = row and row.stamp == transcript.stamp
            if not (row and is_current) or (row.depth < depth and self._admits(row)):
                due[place] = depth
        return due

    def _listed(self) -> list[_Row]:
        """Newest first. Of a session that is in two files, the later counts."""
        rows = [row for place in self._found if (row := self._rows.get(place)) and row.id]
        rows = sorted(filter(self._admits, rows), key=lambda row: row.ended, reverse=True)
        return list({(row.agent, row.id): row for row in reversed(rows)}.values())[::-1]

    def _ranked(self, expression: str) -> list[int]:
        sql = "SELECT rowid FROM said WHERE said MATCH ? ORDER BY bm25(said, 4.0, 1.0, 1.0)"
        return self._db.column(sql, [expression])

    def _text(self, row: _Row) -> str:
        return self._db.value("SELECT text FROM said WHERE rowid = ?", [row.number]) or ""

    def _admits(self, row: _Row) -> bool:
        session = row.id or ""
        return self._archive.admits(row.directory, row.agent, session, everywhere=self._everywhere)

    def _read(self, transcript: Transcript, depth: int) -> tuple[_Row, str]:
        archive = self._archive
        talk = archive.glance(transcript, everywhere=self._everywhere)
        row = _Row(_place(transcript), transcript.stamp, storable(talk.directory), talk.agent)
        if not self._admits(row):
            return row, ""
        if talk.is_delegated or not self._admits(row._replace(id=talk.session)):
            return row._replace(depth=_INDEXED), ""
        talk = transcript.read() if depth == _INDEXED else talk
        if not is_session(talk):
            return row._replace(depth=depth), ""
        about = archive.described(transcript, talk)._asdict()
        del about["match"]
        turns = talk.turns if depth == _INDEXED else ()
        text = _BETWEEN_TURNS.join(archive.cleaned(turn.text, TURN_SIZE) for turn in turns)
        return row._replace(depth=depth, **about), head_and_tail(text, _SESSION_SIZE)

    def _write(self, read: Sequence[tuple[_Row, str]]) -> None:
        with self._db.writing(derived=True, patience=_PATIENCE):
            self._delete([row.place for row, _ in read])
            first = (self._db.value("SELECT max(number) FROM session") or 0) + 1
            rows = [row._replace(number=n) for n, (row, _) in enumerate(read, start=first)]
            self._db.insert_many("INSERT INTO session", _Row._fields, rows)
            texts = [(row, text) for row, (_, text) in zip(rows, read, strict=True) if text]
            said = [(row.number, row.goal, text, _extra_words(text)) for row, text in texts]
            self._db.insert_many("INSERT INTO said", ("rowid", "goal", "text", "extra"), said)
        self._rows |= {row.place: row for row in rows}

    def _forget_the_gone(self) -> None:
        """Also what may no longer be read, as capture was turned off for it since."""

        def is_gone(row: _Row) -> bool:
            if row.place in self._found:
                return bool(row.id) and not self._archive.admits(
                    row.directory, row.agent, row.id or "", everywhere=True
                )
            path, _, key = row.place.rpartition("\n")
            return bool(key) or not os.path.exists(path)

        if gone := [row for row in self._rows.values() if is_gone(row)]:
            with self._db.writing(derived=True, patience=_PATIENCE):
                self._delete([self._rows.pop(row.place).place for row in gone])
                if any(row.id and row.depth == _INDEXED for row in gone):
                    # Until then, a deleted word stays in the file.
                    self._db.run("INSERT INTO said (said) VALUES ('optimize')")

    def _delete(self, places: Sequence[str]) -> None:
        keys = [(place,) for place in places]
        number = "(SELECT number FROM session WHERE place = ?)"
        self._db.run_many(f"DELETE FROM said WHERE rowid = {number}", keys)
        self._db.run_many("DELETE FROM session WHERE place = ?", keys)


def use_index(path: Path, archive: Archive, everywhere: bool, use: Callable[[Index], T]) -> T:
    """One that turns out to be damaged is made anew."""
    with suppress(StoreDamaged), _opened(path) as db:
        return use(Index(db, archive, everywhere=everywhere))
    path.unlink(missing_ok=True)
    with _opened(path) as db:
        return use(Index(db, archive, everywhere=everywhere))


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    with closing(Database(path, pragmas=_PRAGMAS)) as db:
        try:
            db.create_file()
        except OSError:  # In a sandbox, each search makes its own.
            db.work_on_copy()
        if db.value("PRAGMA user_version") != _VERSION:
            with db.writing(derived=True, patience=_PATIENCE):
                if db.value("PRAGMA user_version") != _VERSION:
                    drops = (f"DROP TABLE IF EXISTS {table}" for table in ("session", "said"))
                    for statement in (*drops, *_SCHEMA, f"PRAGMA user_version = {_VERSION}"):
                        db.run(statement)
        yield db


def _extra_words(text: str) -> str:
    """The later parts of `camelCase` names, and other scripts' words as our own search has them."""
    humps = findall(r"[A-Z](?<=[a-z].)[a-z]+", text)
    foreign = () if text.isascii() else findall(r"[^\x00-\x7f]+", text)
    return " ".join([*humps, *stems(" ".join(foreign))])


def _phrase(text: str, *, begun: bool = False) -> str:
    """An FTS5 expression for these words in a row."""
    forms = [" ".join(spellings(text)), *([] if text.isascii() else [" ".join(stems(text))])]
    begun |= len(text) == 1 and is_unspaced(text)
    return "(" + " OR ".join(f'"{form}"{"*" * begun}' for form in forms) + ")"


def _telling_words(query: Query) -> list[str]:
    typed = list(dict.fromkeys(spellings(query.text)))
    return [word for word in typed if word.lower() not in STOP_WORDS] or typed


def _excerpt(text: str, words: Sequence[str]) -> str:
    """From the turn that holds most of the words."""
    needles = {stem.removesuffix("i") or stem for word in words for stem in analyse(word).stems}
    needles |= {word.lower() for word in words}
    turns = zip(text.lower().split(_BETWEEN_TURNS), text.split(_BETWEEN_TURNS), strict=True)
    lowered, turn = max(turns, key=lambda pair: sum(needle in pair[0] for needle in needles))
    place = lowered.find(max((n for n in needles if n in lowered), key=len, default=""))
    start = max(place - _EXCERPT_WIDTH // 4, 0)
    start = max(turn.find(" ", start, place) + 1, start) if start else 0
    return "…" * bool(start) + one_line(turn[start : start + 4 * _EXCERPT_WIDTH], _EXCERPT_WIDTH)
