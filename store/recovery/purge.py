"""Purging: which memories go, what cannot be erased, and the act itself."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from aimem.store.base.errors import StoreError, UnknownMemory
from aimem.store.base.model import GLOBAL, RAW_CAPTURES, Memory
from aimem.store.base.settings import Home
from aimem.store.base.text import plural
from aimem.store.db import tables
from aimem.store.db.connection import Cache, Database, damaged_error
from aimem.store.db.scope import Scope
from aimem.store.history import find_recorded
from aimem.store.memories.batch import Batch
from aimem.store.memories.events import PURGE, Chain, fold_fields, load_chains
from aimem.store.memories.fields import remember_passages, remember_purged
from aimem.store.memories.projection import load_statements, project, stored_rows
from aimem.store.memories.writer import Change, Writer
from aimem.store.recovery.backups import (
    back_up_daily,
    broken_events,
    damaged_folder,
    damaged_originals,
    delete_automatic_backups,
    exclusively,
    remove_folder,
    require_sound,
    sync_copy,
)
from aimem.store.search import index
from aimem.store.sources.write import erase_from_journal

Subject = tuple[str, str]  # A workspace, and a memory's id in it.

_SHORTEST_QUOTE = 8  # Anything shorter turns up in other texts by chance.
_OPENING = 60  # Summaries and handoffs cut a long text short, but keep at least this much.
_DIGESTS = ("summary", "lesson", "outcome", "handoff")
_MENTIONS_NAMED = 10


class Quotes(NamedTuple):
    copies: list[Subject]  # The same text, or made from it by a program.
    mentions: list[Subject]  # Somebody's own words around it, or in another workspace.


class _Record:
    """All that one memory has ever said."""

    def __init__(self) -> None:
        self.text, self.kind = "", "note"
        self.strings: list[str] = []
        self.origins: set[str] = set()

    def add(self, fields: dict[str, Any]) -> None:
        self.text = fields.get("text") or self.text
        self.kind = fields.get("kind") or self.kind
        self.strings += strings_in(fields)
        self.origins |= {to for how, to in fields.get("links") or () if how == "derived-from"}


def wordings(db: Database, workspace: str, ids: Collection[str]) -> dict[str, list[str]]:
    """Every text that each memory has had, the present one last.

    What only an untrusted device said is left out, or it could choose what else a purge takes.
    """
    chains, statements = load_chains(db, workspace, ids), load_statements(db, workspace, ids)
    return {
        id: [
            fields["text"]
            for fields in (
                *(step.fields for step in Chain(chains.get(id, ())).steps),
                *(statement.fields for statement in statements.get(id, ())),
            )
            if fields.get("text")
        ]
        for id in ids
    }


def find_quotes(db: Database, texts: dict[Subject, list[str]]) -> Quotes:
    """The memories, besides those given with their wordings, that hold any of these."""
    present = {plain(said[-1]) for said in texts.values() if said}
    whole = quotable(text for said in texts.values() for text in said)
    openings = {text[:_OPENING] for text in whole}
    workspaces = {workspace for workspace, _ in texts}
    records = _records(db)
    quotes = Quotes([], [])
    digests = {}
    for subject, record in records.items():
        if subject in texts:
            continue
        near = GLOBAL in workspaces or subject[0] in (*workspaces, GLOBAL)
        said = plain(" ".join(record.strings))
        twin = plain(record.text) in present
        if twin or any(text in said for text in (openings if record.kind in _DIGESTS else whole)):
            is_copy = near and (twin or record.kind != "note")
            (quotes.copies if is_copy else quotes.mentions).append(subject)
        elif near and record.kind in _DIGESTS:
            digests[subject] = record.origins
    doomed = {id for _, id in (*texts, *quotes.copies)}
    while derived := [subject for subject, origins in digests.items() if origins & doomed]:
        quotes.copies.extend(derived)
        doomed = {id for _, id in derived}
        digests = {s: origins for s, origins in digests.items() if s[1] not in doomed}
    return quotes


def plain(text: str) -> str:
    return " ".join(text.split())


def quotable(texts: Iterable[str]) -> set[str]:
    return {text for text in map(plain, texts) if len(text) >= _SHORTEST_QUOTE}


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _records(db: Database) -> dict[Subject, _Record]:
    records: dict[Subject, _Record] = defaultdict(_Record)
    e, s = tables.Event, tables.Statement
    events = e.select(e.workspace, e.subject, e.payload, e.trusted).where(e.payload.is_null(False))
    for workspace, id, payload, trusted in db.rows(events.order_by(e.seq)):
        record, fields = records[workspace, id], json.loads(payload).get("set", {})
        if trusted or not record.text:
            record.add(fields)
    for workspace, id, fields in db.rows(s.select(s.workspace, s.id, s.fields)):
        records[workspace, id].add(json.loads(fields))
    return records


def _require_no_need_of_backups(db: Database) -> None:
    """They are about to go. Events are only ever added, so a whole store has all that they do."""
    require_sound(db, db.path)
    for broken in broken_events(db):
        raise damaged_error(db.path, f"event {broken.event[:12]} {broken.cause}")


def _said_in(content: bytes) -> str:
    try:
        return plain(" ".join(strings_in(json.loads(content))))
    except ValueError:
        return plain(content.decode(errors="replace"))


class PurgePlan(NamedTuple):
    memories: tuple[Memory, ...]
    copies: tuple[Memory, ...]  # Twins, and the captures, summaries and handoffs that quote them.
    limits: tuple[str, ...]  # What else to know, above all what cannot be erased.


class Purger:
    """Erases memories from the store, and from every other file in the data folder."""

    def __init__(self, writer: Writer, cache: Cache, home: Home) -> None:
        self._writer = writer
        self._cache = cache
        self._home = home

    def plan(self, ids: Sequence[str]) -> PurgePlan:
        self._writer.require_user("purge a memory")
        named = {
            (memory.workspace, memory.id): memory
            for memory in (_find(self._writer, id) for id in ids)
        }
        quotes = find_quotes(self._writer.db, _texts(self._writer.db, named))
        memories, copies = tuple(named.values()), tuple(_memories(self._writer.db, quotes.copies))
        mentions = _memories(self._writer.db, quotes.mentions)
        return PurgePlan(memories, copies, tuple(self._limits(memories + copies, mentions)))

    def purge(self, ids: Sequence[str]) -> PurgePlan:
        with exclusively(self._home):
            plan = self.plan(ids)
            self._carry_out(Batch(self._writer, PURGE, "final"), plan.memories + plan.copies)
        return plan

    def follow(self, purged: Sequence[Subject], admit: Callable[[], None]) -> None:
        """Obey other devices' purges, whose events `admit` makes count. The caller holds the lock.

        The copies that were made here go with them; each other device sees to its own.
        """
        quotes = find_quotes(self._writer.db, _texts(self._writer.db, purged))
        copies = [subject for subject in quotes.copies if _began_here(self._writer.db, subject)]
        self._carry_out(
            Batch(self._writer, PURGE, "upkeep"), _memories(self._writer.db, copies), purged, admit
        )

    def _carry_out(
        self,
        batch: Batch,
        memories: Sequence[Memory],
        purged_elsewhere: Sequence[Subject] = (),
        admit: Callable[[], None] = lambda: None,
    ) -> None:
        subjects = [*purged_elsewhere, *((memory.workspace, memory.id) for memory in memories)]
        with self._erasing(
            [text for said in _texts(self._writer.db, subjects).values() for text in said]
        ):
            admit()
            batch.record(Change.to(memory, PURGE, {}) for memory in memories)
            for workspace, ids in _by_workspace(subjects).items():
                self._erase(workspace, ids)

    @contextmanager
    def _erasing(self, texts: Iterable[str]) -> Iterator[None]:
        """The transaction in which these texts are erased. The caller holds the folder's lock.

        The other files go first: whenever the process dies, either the memory is still there to be
        purged again, or no copy of it is left.
        """
        _require_no_need_of_backups(self._writer.db)
        self._clear_other_files(quotable(texts))
        with self._writer.db.writing():
            yield
            index.scrub(self._writer.db)
            # Any file of a peer may hold the text, so none counts as read once its branch moves.
            self._writer.db.run(tables.Branch.update(files="{}"))
        self._cache.erase()
        try:
            # SQLite zeroes deleted rows, but not the old places of moved ones.
            self._writer.db.run("VACUUM")
        except StoreError as error:
            raise StoreError(
                f"The purge is done, but traces may remain until `aimem doctor --repair`. {error}"
            ) from error
        with suppress(StoreError):
            back_up_daily(self._writer, self._writer.settings, self._home)

    def _erase(self, workspace: str, ids: Collection[str]) -> None:
        """Erase what purged memories said, inside `_erasing`. Their hashes stay."""
        db = self._writer.db
        texts = wordings(db, workspace, ids)
        remember_purged(db, [text for said in texts.values() for text in said])
        # A capture is a whole turn, and "run the tests" must not go from every other that says so.
        captures = {
            id
            for id, events in load_chains(db, workspace, ids).items()
            if fold_fields(Chain(events).all_steps).get("kind") in RAW_CAPTURES
        }
        remember_passages(
            db, quotable(text for id in texts.keys() - captures for text in texts[id])
        )
        erase_from_journal(self._writer.db, list(ids))
        e, s = tables.Event, tables.Statement
        for id in ids:
            said = (e.workspace == workspace) & (e.subject == id) & (e.op != PURGE)
            db.run(e.update(salt=None, payload=None).where(said))
            db.run(s.delete().where(s.workspace == workspace, s.id == id))
        project(db, workspace, ids)

    def _clear_other_files(self, texts: set[str]) -> None:
        home = self._home
        self._cache.erase()
        delete_automatic_backups(home)
        remove_folder(sync_copy(home))
        home.erase_session_index()
        for path in (home.hook_log, *damaged_originals(home)):
            path.unlink(missing_ok=True)
        for path in (home.app_state, *home.captures.glob("*")):
            with suppress(FileNotFoundError):
                said = _said_in(path.read_bytes())
                if any(text in said for text in texts):
                    path.unlink()

    def _limits(self, doomed: Sequence[Memory], mentions: Sequence[Memory]) -> Iterator[str]:
        for memory in doomed:
            if memory.source:
                yield f"{memory.source} keeps the text, as does its git history. Edit it yourself."
        for memory in mentions[:_MENTIONS_NAMED]:
            is_here = memory.workspace in (self._writer.workspace, GLOBAL)
            elsewhere = "" if is_here else ", in another workspace,"
            yield f"{memory.id}{elsewhere} also holds the text, and stays unless you purge it too."
        if more := len(mentions[_MENTIONS_NAMED:]):
            verb = "does" if more == 1 else "do"
            yield f"So {verb} {plural(more, 'more memory', 'more memories')}."
        if self._writer.db.exists(tables.Remote.select()):
            yield (
                "Other devices keep the text until you and then they have synced, and for good if "
                "they do not trust this one. The remote keeps it until its git collects garbage."
            )
        if damaged_originals(self._home):
            yield f"The damaged stores kept in {damaged_folder(self._home)} are deleted."
        yield (
            "The automatic backups are replaced by a new one. "
            "Your own backups and exports, and agents' transcripts, keep what they hold."
        )


def _find(scope: Scope, id: str) -> Memory:
    workspace, subject, is_purged = find_recorded(scope, id)
    if is_purged:
        raise UnknownMemory(f"{subject} has been purged already.")
    return (scope.memories_with("id", [subject]) or _memories(scope.db, [(workspace, subject)]))[0]


def _began_here(db: Database, subject: Subject) -> bool:
    e = tables.Event
    first = e.select(e.id).filter(workspace=subject[0], subject=subject[1]).order_by(e.seq).limit(1)
    return not db.exists(tables.Receipt.filter(event=first))


def _by_workspace(subjects: Iterable[Subject]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for workspace, id in subjects:
        grouped[workspace].append(id)
    return grouped


def _texts(db: Database, subjects: Iterable[Subject]) -> dict[Subject, list[str]]:
    return {
        (workspace, id): said
        for workspace, ids in _by_workspace(subjects).items()
        for id, said in wordings(db, workspace, ids).items()
    }


def _memories(db: Database, subjects: Iterable[Subject]) -> list[Memory]:
    """Memories of any workspace or checkout, whether or not they have a row."""
    memories = []
    for workspace, ids in _by_workspace(subjects).items():
        shown = {memory.id: memory for _, memory in stored_rows(db, workspace, ids).values()}
        chains = load_chains(db, workspace, [id for id in ids if id not in shown])
        for id in ids:
            text = fold_fields(Chain(chains.get(id, ())).all_steps).get("text", "")
            memories.append(shown.get(id) or Memory(id, text, state="expired", workspace=workspace))
    return memories
