"""Keeps the `memory` table and the search index equal to what events and statements say."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import inf
from typing import Any

from aimem.store.base.errors import Refused
from aimem.store.base.model import GLOBAL, Link, Memory, Source, text_key
from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.queries import NAMES, ROW_BITS
from aimem.store.db.scope import advance_revision, to_memory, to_row
from aimem.store.memories.events import COPY_OF, Chain, MirroredText, copy_mark, load_chains
from aimem.store.search import index

Slot = tuple[str, int]  # A memory's id, and the checkout whose view of it a row holds.

_WRITTEN = ("number", "checkout", "text_key", *NAMES)
_REBUILD_CHUNK = 2000


def load_statements(
    db: Database, workspace: str, ids: Collection[str]
) -> dict[str, list[MirroredText]]:
    statements: dict[str, list[MirroredText]] = defaultdict(list)
    rows = db.rows_in(queries.STATEMENTS, (workspace,), ids)
    for id, checkout, path, line, end_line, fields, author, time in rows:
        source = Source(path, line, end_line)
        statements[id].append(MirroredText(checkout, source, json.loads(fields), author, time))
    return statements


def expected_rows(
    db: Database, workspace: str, ids: Collection[str], chains: Mapping[str, Chain] | None = None
) -> dict[Slot, Memory]:
    """What the rows of these memories should hold."""
    rows = _with_returned_copies(db, workspace, _folded(db, workspace, ids, chains))
    return _with_local_links(db, workspace, rows)


def _folded(
    db: Database, workspace: str, ids: Collection[str], chains: Mapping[str, Chain] | None = None
) -> dict[Slot, Memory]:
    if chains is None:
        events = load_chains(db, workspace, ids)
        chains = {id: Chain(events.get(id, ())) for id in ids}
    statements = load_statements(db, workspace, ids)
    expected = {}
    for id in ids:
        for statement in statements.get(id) or (None,):
            if memory := chains[id].memory(id, workspace, statement):
                expected[id, statement.checkout if statement else 0] = memory
    return expected


def _original_of(memory: Memory) -> str | None:
    """The id of the memory in whose favour this one was pruned as a duplicate."""
    mark = memory.details.get(COPY_OF) if memory.state == "superseded" else None
    return mark.partition(" ")[0] if isinstance(mark, str) else None


def _with_returned_copies(
    db: Database, workspace: str, rows: dict[Slot, Memory]
) -> dict[Slot, Memory]:
    """A pruned duplicate is active again once the kept one has gone, changed or is to expire."""
    copies = {slot: memory for slot, memory in rows.items() if _original_of(memory)}
    originals: dict[Slot, Memory] = {}
    asked: set[str] = set()
    found = copies
    while wanted := set(filter(None, map(_original_of, found.values()))) - asked:
        asked |= wanted
        found = _folded(db, GLOBAL, wanted) | _folded(db, workspace, wanted)
        originals |= found

    def is_covered(copy: Memory, checkout: int) -> bool:
        memory, seen = copy, {copy.id}
        while (id := _original_of(memory)) and id not in seen:  # Two devices can make a ring.
            seen.add(id)
            kept = originals.get((id, checkout)) or originals.get((id, 0))
            if not kept or copy_mark(kept) != memory.details[COPY_OF]:
                return False
            memory = kept
        outlasts = (memory.expires_at or inf) >= (copy.expires_at or inf)
        return memory.state == "active" and outlasts and not copy.pinned

    return rows | {
        slot: replace(copy, state="active")
        for slot, copy in copies.items()
        if not is_covered(copy, slot[1])
    }


def _with_local_links(db: Database, workspace: str, rows: dict[Slot, Memory]) -> dict[Slot, Memory]:
    """Another clone's link may name a mirrored statement by an id that it has only there."""
    targets = {link.to for memory in rows.values() for link in memory.links}
    if not (local := dict(db.rows_in(queries.ALIASES, (workspace,), targets))):
        return rows
    return {
        slot: replace(memory, links=tuple(Link(how, local.get(to, to)) for how, to in memory.links))
        for slot, memory in rows.items()
    }


def stored_rows(
    db: Database, workspace: str, ids: Collection[str]
) -> dict[Slot, tuple[int, Memory]]:
    """What the rows of these memories do hold, each with its row number."""
    return {
        (row[2], row[1]): (row[0], to_memory(row[2:], None))
        for row in db.rows_in(queries.MEMORY_ROWS, (workspace,), ids)
    }


def project(
    db: Database, workspace: str, ids: Collection[str], chains: Mapping[str, Chain] | None = None
) -> None:
    """Bring these memories' rows up to date, inside the transaction that changed them."""
    expected = expected_rows(db, workspace, ids, chains)
    stored = stored_rows(db, workspace, ids)
    outdated = {slot: row for slot, row in stored.items() if row[1] != expected.get(slot)}
    rows: list[tuple[Any, ...]] = []
    written: dict[int, Memory] = {}
    last_number = _last_number(db, workspace)
    for slot, memory in expected.items():
        if slot in outdated:
            number = outdated[slot][0]
        elif slot in stored:
            continue
        else:
            number = last_number = last_number + 1
        written[number] = memory
        rows.append((number, slot[1], text_key(memory.text), *to_row(memory)))
    db.run_many(queries.DELETE_MEMORY, [row[:1] for row in outdated.values()])
    db.insert_many("INSERT INTO memory", _WRITTEN, rows)
    index.update(db, dict(outdated.values()), written)
    if outdated or written:
        advance_revision(db)
    changed = (*(memory for _, memory in outdated.values()), *written.values())
    if replaced := {to for memory in changed for how, to in memory.links if how == "supersedes"}:
        _project_copies(db, replaced)


def _project_copies(db: Database, ids: Collection[str]) -> None:
    """They stand or fall with the memory that was kept, which may be a global one."""
    by_workspace = defaultdict(list)
    for workspace, id in db.rows_in(queries.PRUNED_COPIES, (), ids):
        by_workspace[workspace].append(id)
    for workspace, copies in by_workspace.items():
        project(db, workspace, copies)


def _last_number(db: Database, workspace: str) -> int:
    number = 0 if workspace == GLOBAL else db.value(queries.WORKSPACE_NUMBER, (workspace,))
    if number is None:
        raise Refused("The workspace changed meanwhile, so nothing was written. Try again.")
    first, end = number << ROW_BITS, (number + 1) << ROW_BITS
    last = db.value(queries.LAST_NUMBER, (first, end))
    return int(last or first)


def subjects(db: Database) -> list[tuple[str, list[str]]]:
    """Every id that has an event, a statement or a row, oldest first, in chunks by workspace."""
    by_workspace: dict[str, dict[str, None]] = defaultdict(dict)
    for workspace, id in db.rows(queries.ALL_SUBJECTS):
        by_workspace[workspace][id] = None
    return [
        (workspace, listed[start : start + _REBUILD_CHUNK])
        for workspace, listed in ((workspace, list(ids)) for workspace, ids in by_workspace.items())
        for start in range(0, len(listed), _REBUILD_CHUNK)
    ]


def rebuild(db: Database) -> None:
    """Throw the projections away and make them again."""
    with db.writing():
        db.run("DELETE FROM memory")
        index.clear(db)
        for workspace, ids in subjects(db):
            project(db, workspace, ids)
        advance_revision(db)


def outdated_ids(db: Database) -> list[str]:
    """The memories whose rows differ from a rebuild."""
    found = set()
    for workspace, ids in subjects(db):
        with db.reading():
            expected, stored = expected_rows(db, workspace, ids), stored_rows(db, workspace, ids)
        found |= {
            slot[0]
            for slot in expected.keys() | stored.keys()
            if slot not in stored or stored[slot][1] != expected.get(slot)
        }
    return sorted(found)
