"""Past sessions: listed, searched and read from agents' transcripts, through a disposable index."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from re import findall
from typing import Any, NamedTuple

from peewee import SQL, Table

from aimem.store.agents.conversation import Conversation, Turn
from aimem.store.agents.transcripts import Transcript, find_transcripts
from aimem.store.base.errors import KB, MB, InvalidInput, Refused, StoreDamaged
from aimem.store.base.files import is_within, storable
from aimem.store.base.git import Repository
from aimem.store.base.model import RAW_CAPTURES, Actor, Memory, Progress, parse_choice
from aimem.store.base.redaction import MARK, redacted_excerpt
from aimem.store.base.settings import Home, is_capture_off
from aimem.store.base.text import head_and_tail, iso, one_line
from aimem.store.db.connection import Database
from aimem.store.db.queries import FINGERPRINTS
from aimem.store.db.scope import Scope
from aimem.store.memories.curate import Curator, Draft
from aimem.store.memories.fields import purged_test
from aimem.store.memories.writer import Part, Writer
from aimem.store.search.index import STEMMER, analyse, is_unspaced, spellings, stems
from aimem.store.search.languages import STOP_WORDS
from aimem.store.search.query import Query, parse
from aimem.store.sessions.queue import CAPTURED_SIZE, CaptureSwitch
from aimem.store.verify.verdicts import Verifier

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
_TURN_SIZE, _SESSION_SIZE = 32 * KB, 4 * MB
_READ_FOR_A_LIST = 4 * MB  # Of the newest transcripts. The rest wait for a search.
_COMMIT_EVERY = 0.5  # Seconds.
_GOAL_WIDTH, _EXCERPT_WIDTH = 300, 200
_BETWEEN_TURNS = "\x1e"
_IDS_NAMED = 4
_SESSION: Any = Table("session").alias("s")
_SAID: Any = Table("said").alias("said")
_CHECKOUT: Any = Table("checkout")


class Session(NamedTuple):
    """One session of an agent. Times are Unix seconds, and `id` is the agent's own."""

    id: str
    agent: str
    started: int
    ended: int
    branch: str | None
    goal: str
    match: str | None = None  # The passage that a search found.
    directory: str = ""
    skipped: int = 0  # Damaged or unknown lines, among those read so far.


class Reading(NamedTuple):
    session: Session
    turns: tuple[Turn, ...]


class Archive:
    """The transcripts that a workspace may read, and what it may repeat of them."""

    def __init__(self, scope: Scope, home: Home) -> None:
        self._scope = scope
        self._switch = CaptureSwitch(home)
        self._was_purged = purged_test(scope.db) if scope.db.rows(FINGERPRINTS) else None
        self.root_of = cache(self._root_of)
        self._workspace_of = cache(self._find_workspace)

    @property
    def is_open(self) -> bool:
        return self._switch.is_on(self._scope.root, self._scope.workspace)

    def require_open(self) -> None:
        if not self.is_open:
            way = "Unset AIMEM_CAPTURE" if is_capture_off() else "Run `aimem capture on`"
            raise Refused(f"Capture is off here, so no session is read. {way} first.")

    @property
    def roots(self) -> list[Path]:
        return [root for root, owner in self._checkouts.items() if owner == self._scope.workspace]

    def transcripts(self, *, everywhere: bool = False) -> list[Transcript]:
        return find_transcripts(None if everywhere else self.roots)

    def admits(self, directory: str, agent: str, session: str, *, everywhere: bool = False) -> bool:
        if not os.path.isabs(directory) or "\0" in directory:
            return False
        workspace = self._workspace_of(directory)
        return (everywhere or workspace == self._scope.workspace) and self._switch.is_on(
            self.root_of(directory), workspace, Actor(agent, session)
        )

    def glance(self, transcript: Transcript, *, everywhere: bool = False) -> Conversation:
        """Its origin and, if that is one that we may read, its ends."""
        return transcript.read(
            lambda talk: self.admits(talk.directory, talk.agent, "", everywhere=everywhere)
        )

    def glances(self) -> Iterator[tuple[Transcript, Conversation]]:
        """This workspace's sessions in which something was asked. Nothing is written."""
        for transcript in self.transcripts() if self.is_open else ():
            talk = self.glance(transcript)
            if _is_session(talk) and self.admits(talk.directory, talk.agent, talk.session):
                yield transcript, talk

    def cleaned(self, text: str, size: int) -> str:
        """Without secrets, and without what was purged, which a transcript still holds."""
        kept = storable(redacted_excerpt(text, size))
        if not self._was_purged:
            return kept
        if self._was_purged(kept) or self._was_purged(redacted_excerpt(text, CAPTURED_SIZE)):
            return MARK
        return "\n".join(MARK if self._was_purged(line) else line for line in kept.split("\n"))

    @cached_property
    def _checkouts(self) -> dict[Path, str]:
        """The workspace of each root: those that were opened, and their other worktrees."""
        c, found = _CHECKOUT.c, {self._scope.root: self._scope.workspace}
        rows = self._scope.db.rows(_CHECKOUT.select(c.root, c.common_dir, c.workspace))
        found |= {Path(root): workspace for root, _, workspace in rows}
        for common, workspace in {(Path(row[1]), row[2]) for row in rows if row[1]}:
            if common.name == ".git":
                found.setdefault(common.parent, workspace)
            for pointer in common.glob("worktrees/*/gitdir"):
                with suppress(OSError):
                    named = pointer.parent / os.fsdecode(pointer.read_bytes()).strip()
                    found.setdefault(named.resolve().parent, workspace)
        return found

    def _root_of(self, directory: str) -> Path:
        path = Path(os.path.realpath(directory))
        if not os.path.exists(path):  # A worktree that has been removed.
            around = [root for root in self._checkouts if is_within(str(path), str(root))]
            return max(around, key=lambda root: len(root.parts), default=path)
        repository = Repository.holding(path)
        return repository.root if repository else path

    def _find_workspace(self, directory: str) -> str:
        return self._checkouts.get(self.root_of(directory), "")


def _is_session(talk: Conversation) -> bool:
    return bool(talk.session and talk.goal) and not talk.is_delegated


def only_named(prefix: str, ids: Iterable[str]) -> str:
    """The one session's id that begins so."""
    prefix = prefix.strip()
    found = sorted({id for id in ids if prefix and id.startswith(prefix)})
    if prefix in found or len(found) == 1:
        return found[0]
    if found:
        named = ", ".join(found[:_IDS_NAMED]) + (" and more" if found[_IDS_NAMED:] else "")
        raise InvalidInput(f"{prefix} is ambiguous: it begins {named}. Give more of the id.")
    raise InvalidInput(f"No session here has the id {prefix[:60]!r}. `aimem sessions` lists them.")


def _described(archive: Archive, transcript: Transcript, talk: Conversation) -> Session:
    ended = talk.ended or transcript.time
    branch = one_line(talk.branch, _GOAL_WIDTH) if talk.branch != "HEAD" else ""
    goal = one_line(archive.cleaned(talk.goal, CAPTURED_SIZE), _GOAL_WIDTH)
    id, directory = one_line(talk.session), storable(talk.directory)
    started = talk.started or ended
    return Session(
        id, talk.agent, started, ended, branch or None, goal, None, directory, talk.skipped
    )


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

    def session(self, match: str | None = None) -> Session:
        about = self.agent, self.started, self.ended, self.branch, self.goal
        return Session(str(self.id), *about, match, self.directory, self.skipped)


def _place(transcript: Transcript) -> str:
    return storable(f"{transcript.path}\n{transcript.row}")


class _Index:
    """A file of its own beside the cache: its long writes would crowd out those of hooks."""

    def __init__(self, db: Database, archive: Archive, *, everywhere: bool) -> None:
        self._db, self._archive, self._everywhere = db, archive, everywhere
        self.found = {_place(each): each for each in archive.transcripts(everywhere=everywhere)}
        self._rows = {row[0]: _Row(*row) for row in db.rows(_SESSION.select(SQL("*")))}

    def listed(self) -> list[_Row]:
        """Newest first. Of a session that is in two files, the later counts."""
        rows = [row for place in self.found if (row := self._rows.get(place)) and row.id]
        rows = sorted(filter(self._admits, rows), key=lambda row: row.ended, reverse=True)
        return list({(row.agent, row.id): row for row in reversed(rows)}.values())[::-1]

    def follow(self, budget: float, progress: Progress | None) -> None:
        """List what is new or has grown, and index the newest `budget` bytes of it."""
        self._forget_the_gone()
        due = []
        for place, transcript in self.found.items():
            row = self._rows.get(place)
            budget -= transcript.size
            depth = _INDEXED if budget >= 0 else _LISTED
            if (
                not row
                or row.stamp != transcript.stamp
                or (row.depth < depth and self._admits(row))
            ):
                due.append((transcript, depth))
        read, committed = [], time.monotonic()
        for done, (transcript, depth) in enumerate(due, start=1):
            read.append(self._read(transcript, depth))
            if done == len(due) or time.monotonic() > committed + _COMMIT_EVERY:
                self._write(read)
                read, committed = [], time.monotonic()
            if progress:
                progress(done, len(due))

    def ranked(self, expression: str) -> list[int]:
        rank = SQL("bm25(said, 4.0, 1.0, 1.0)")
        query = _SAID.select(SQL("rowid")).where(SQL("said MATCH ?", [expression]))
        return self._db.column(query.order_by(rank))

    def text(self, row: _Row) -> str:
        return self._db.value(_SAID.select(_SAID.c.text).where(_SAID.c.rowid == row.number)) or ""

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
        if not _is_session(talk):
            return row._replace(depth=depth), ""
        about = _described(archive, transcript, talk)._asdict()
        del about["match"]
        turns = talk.turns if depth == _INDEXED else ()
        text = _BETWEEN_TURNS.join(archive.cleaned(turn.text, _TURN_SIZE) for turn in turns)
        return row._replace(depth=depth, **about), head_and_tail(text, _SESSION_SIZE)

    def _write(self, read: Sequence[tuple[_Row, str]]) -> None:
        with self._db.writing(derived=True, patience=_PATIENCE):
            self._delete([row.place for row, _ in read])
            first = (self._db.value(_SESSION.select(SQL("max(number)"))) or 0) + 1
            rows = [row._replace(number=n) for n, (row, _) in enumerate(read, start=first)]
            self._db.insert_many("INSERT INTO session", _Row._fields, rows)
            texts = [(row, text) for row, (_, text) in zip(rows, read, strict=True) if text]
            said = [(row.number, row.goal, text, _extra_words(text)) for row, text in texts]
            self._db.insert_many("INSERT INTO said", ("rowid", "goal", "text", "extra"), said)
        self._rows |= {row.place: row for row in rows}

    def _forget_the_gone(self) -> None:
        """Also what may no longer be read, as capture was turned off for it since."""

        def is_gone(row: _Row) -> bool:
            if row.place in self.found:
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


def _matching(index: _Index, query: Query, limit: int) -> list[Session]:
    rows = index.listed()
    for key, value, negated in query.filters:
        if key not in ("by", "since"):
            raise InvalidInput(f"Sessions are filtered with by: and since:, not with {key}:.")
        fits = (r.agent == value.lower() if key == "by" else r.ended >= int(value) for r in rows)
        rows = [row for row, fit in zip(rows, fits, strict=True) if fit != negated]
    unwanted = {number for text in query.excluded for number in index.ranked(_phrase(text))}
    rows = [row for row in rows if row.number not in unwanted]
    if not (query.text or query.phrases):
        return [row.session() for row in rows[: limit or None]]
    words, by_number = _telling_words(query), {row.number: row for row in rows}
    terms = [_phrase(word, begun=word == words[-1]) for word in words]
    for joint in (" AND ", " OR "):  # Those with every word or, failing that, with any.
        parts = [*map(_phrase, query.phrases), *([f"({joint.join(terms)})"] if terms else [])]
        ranked = index.ranked(" AND ".join(parts)) if parts else []
        if rows := [by_number[number] for number in ranked if number in by_number]:
            break
    words += spellings(" ".join(query.phrases))
    return [row.session(_excerpt(index.text(row), words)) for row in rows[: limit or None]]


class Past(Part):
    """`store.past`"""

    def __init__(self, writer: Writer, verifier: Verifier, home: Home) -> None:
        self._writer = writer
        self._verifier = verifier
        self._home = home

    def sessions(
        self,
        query: str = "",
        *,
        limit: int = 20,
        everywhere: bool = False,
        progress: Progress | None = None,
    ) -> list[Session]:
        """The agents' sessions in this workspace, newest or best first. A `limit` of 0 is none."""
        if limit < 0:
            raise InvalidInput(f"{limit} is not a limit. Give a count, or 0 for no limit.")
        asked, archive = parse(query, self._writer.clock()), Archive(self._writer, self._home)
        if not (archive.is_open or (everywhere and not is_capture_off())):
            return []
        searches = asked.text or asked.phrases or asked.excluded

        def find(index: _Index) -> list[Session]:
            index.follow(float("inf") if searches else _READ_FOR_A_LIST, progress)
            return _matching(index, asked, limit)

        return list(self._with_index(archive, everywhere, find))

    def read(self, id: str, *, everywhere: bool = False) -> Reading:
        """What the user and the agent said in one session. An `id` may be any unique prefix."""
        archive = Archive(self._writer, self._home)
        if not everywhere:
            archive.require_open()

        def find(index: _Index) -> list[Transcript]:
            index.follow(0, None)
            places = {str(row.id): row.place for row in reversed(index.listed())}
            return [index.found[places[only_named(id, places)]]]

        [transcript] = self._with_index(archive, everywhere, find)
        talk = transcript.read()
        turns = (
            turn._replace(
                text=archive.cleaned(turn.text, _TURN_SIZE),
                question=archive.cleaned(turn.question, _TURN_SIZE),
            )
            for turn in talk.turns
        )
        return Reading(_described(archive, transcript, talk), tuple(turns))

    def keep(
        self,
        id: str,
        turn: int,
        *,
        tier: str = "fact",
        text: str | None = None,
        rationale: str | None = None,
        topics: Sequence[str] = (),
    ) -> Memory:
        """Keep a turn, counted from 1, as a fact or a decision. `text` puts it in other words."""
        kept_as = parse_choice(tier, ("fact", "decision"), "tier for a turn")
        session, turns = self.read(id)
        if not 1 <= turn <= len(turns):
            raise InvalidInput(f"That session's turns are numbered from 1 to {len(turns)}.")
        said = turns[turn - 1]
        speaker = "the user" if said.role == "user" else "the agent"
        when = iso(said.time or session.ended)[:10]
        origin = f"{session.agent} session {session.id}, turn {turn}, by {speaker} on {when}"
        draft = Draft(
            said.text if text is None else text,
            tier="fact" if kept_as == "fact" else "decision",
            rationale=rationale,
            topics=topics,
            details={"origin": origin},
        )
        self._to_write()
        return self._verifier.checked([Curator(self._writer, self._verifier).add(draft)])[0]

    def is_capturing(self) -> bool:
        """Whether hooks capture here, and transcripts are read."""
        return CaptureSwitch(self._home).is_on(self._writer.root, self._writer.workspace)

    def set_capturing(self, on: bool) -> None:
        """For the whole workspace, on this machine. Off, it erases the index of sessions too."""
        self._writer.require_user("turn capture on or off")
        roots = Archive(self._writer, self._home).roots
        CaptureSwitch(self._home).turn(roots, self._writer.workspace, on=on)
        if not on:
            self._home.session_index.unlink(missing_ok=True)

    def captured(self) -> list[Memory]:
        """What was captured here or made of that, in any state, to pass to `Store.purge`."""
        from aimem.store.db.tables import m, visible

        kinds = m.kind.in_([*RAW_CAPTURES, "summary", "handoff"])
        query = visible(self._writer).where(kinds, m.tier == "ephemera", ~m.pinned)
        return self._writer.read(query.order_by(m.number))

    def _with_index(
        self, archive: Archive, everywhere: bool, use: Callable[[_Index], list[Any]]
    ) -> list[Any]:
        with suppress(StoreDamaged), _opened(self._home.session_index) as db:
            return use(_Index(db, archive, everywhere=everywhere))
        self._home.session_index.unlink(missing_ok=True)
        with _opened(self._home.session_index) as db:
            return use(_Index(db, archive, everywhere=everywhere))
