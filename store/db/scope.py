"""What one checkout sees of the store: its workspace's memories and the global ones."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.files import stamp, storable
from aimem.store.base.git import Checkout, Repository, Workspace
from aimem.store.base.model import GLOBAL, PREFIX, Anchor, Link, Memory, Pending, Source
from aimem.store.db import queries
from aimem.store.db.connection import Database, Query, damaged_error
from aimem.store.db.queries import COLUMNS

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
_decode = json.JSONDecoder().decode
_CANDIDATES_NAMED = 4


def to_memory(row: Sequence[Any], now: float | None) -> Memory:
    """The memory as it stands at `now`; with None, in the state that was stored."""
    (
        id, text, tier, state, pinned, rationale, topics, task, kind, details,
        workspace, path, line, end_line, links, anchors,
        created_by, created_at, updated_by, updated_at, session, commit,
        confirmed_at, expires_at, pending, conflicted, context,
    ) = row  # fmt: skip
    lapsed = now is not None and not pinned and expires_at is not None and expires_at <= now
    return Memory(
        id=id,
        text=text,
        tier=tier,
        state="expired" if lapsed and state == "active" else state,
        pinned=bool(pinned),
        rationale=rationale,
        topics=tuple(_decode(topics)) if topics else (),
        task=task,
        kind=kind,
        details=_decode(details) if details else {},
        workspace=workspace,
        source=Source(path, line, end_line) if path else None,
        links=tuple(Link(*link) for link in _decode(links)) if links else (),
        anchors=tuple(Anchor(*anchor) for anchor in _decode(anchors)) if anchors else None,
        created_by=created_by,
        created_at=created_at,
        updated_by=updated_by,
        updated_at=updated_at,
        session=session,
        commit=commit,
        confirmed_at=confirmed_at,
        expires_at=expires_at,
        pending=Pending(*_decode(pending)) if pending else None,
        conflicted=bool(conflicted),
        context=tuple(_decode(context)) if context else (),
    )


def to_row(m: Memory) -> tuple[Any, ...]:
    """Flags become numbers, as the driver is slow to bind a bool."""
    return (
        m.id, m.text, m.tier, m.state, int(m.pinned), m.rationale,
        encode(m.topics) if m.topics else None,
        m.task, m.kind,
        encode(m.details) if m.details else None,
        m.workspace, *(m.source or (None, None, None)),
        encode(m.links) if m.links else None,
        None if m.anchors is None else encode(m.anchors),
        m.created_by, m.created_at, m.updated_by, m.updated_at, m.session, m.commit,
        m.confirmed_at, m.expires_at,
        encode(m.pending) if m.pending else None,
        int(m.conflicted),
        encode(m.context) if m.context else None,
    )  # fmt: skip


def meta(db: Database, key: str) -> str:
    value: str | None = db.value(queries.META, (key,))
    if value is None:
        raise damaged_error(db.path, f"its {key} is missing")
    return value


def revision(db: Database) -> int:
    """Grows whenever any process changes a memory, so it can key what is derived from them."""
    return int(meta(db, "revision"))


def advance_revision(db: Database) -> None:
    db.run(queries.ADVANCE_REVISION)


class StoreVersion:
    """Which store a file holds, and how far that had come when last seen."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen = db.rows(queries.STORE_VERSION)

    def is_replaced(self) -> bool:
        """True once the file holds another store, or an earlier state of this one."""
        before, now = self._seen, self._db.rows(queries.STORE_VERSION)
        if before and now and (now[0][0] != before[0][0] or now[0][1] < before[0][1]):
            return True
        self._seen = now
        return False


def known_checkout(db: Database, directory: Path) -> Checkout | None:
    """The checkout that holds a directory, unless it is new or may be another repository now."""
    repository = Repository.holding(directory)
    root = repository.root if repository else directory
    for number, signature, _, _, *workspace in db.rows(queries.CHECKOUT, (storable(root),)):
        if signature == signature_of(repository):
            return Checkout(number, root, Workspace(*workspace), repository)
    return None


def signature_of(repository: Repository | None) -> str:
    """Changes when another repository takes this folder, or this one's lineage may have."""
    if repository is None:
        return ""
    born = repository.head() is not None
    return f"{stamp(repository.common_dir / 'config')}:{born}:{repository.shallow}"


class Scope:
    """Reads the memories that a checkout sees, as they stand by a clock. None is verified yet."""

    def __init__(self, db: Database, checkout: Checkout, clock: Callable[[], float]) -> None:
        self.db = db
        self.checkout = checkout
        self.clock = clock
        self.root = checkout.root
        self.workspace = checkout.workspace.id
        # Ids of statements that their files have lost, while the store is too busy to be told.
        self.outdated: set[str] = set()

    def is_current(self) -> bool:
        """False once another process has merged, split or identified this checkout anew."""
        known = self.db.rows(queries.CHECKOUT, (storable(self.root),))
        ours = self.checkout.number, self.workspace, self.checkout.repository is not None
        return bool(known) and (known[0][0], known[0][4], bool(known[0][1])) == ours

    def now(self) -> int:
        return int(self.clock())

    @property
    def visible(self) -> str:
        """The SQL condition for rows `m` that this checkout sees, whatever their state."""
        lost = ",".join(map(repr, tuple(self.outdated)))
        return (
            f"m.workspace IN ('{self.workspace}', '{GLOBAL}') "
            f"AND m.checkout IN (0, {self.checkout.number})"
        ) + (f" AND m.id NOT IN ({lost})" if lost else "")

    def memories(
        self, condition: str = "1", params: Sequence[Any] = (), tail: str = ""
    ) -> list[Memory]:
        """Visible memories that meet a fixed SQL condition, not yet verified."""
        return self._read(self.db.rows(f"{self._select} AND ({condition}) {tail}", params))

    def read(self, query: Query) -> list[Memory]:
        """The memories of a query that was built on `tables.visible`."""
        return self._read(self.db.rows(query))

    def memories_with(self, column: str, values: Iterable[Any]) -> list[Memory]:
        """Visible memories whose indexed column has one of the values, in no set order."""
        # Left alone, SQLite would rather walk the whole workspace by another index.
        select = self._select.replace("m.workspace IN", "+m.workspace IN")
        return self._read(self.db.rows_in(f"{select} AND m.{column} IN (*)", (), values))

    def statements_of(self, path: str) -> list[Memory]:
        """All that a source file holds, in any state, in its order."""
        return self.memories(queries.STATEMENTS_OF, (path,), "ORDER BY m.source_line")

    def current_task(self) -> str | None:
        """The task started in this checkout, else its branch unless that is the default one."""
        started: str | None = self.db.value(queries.STARTED_TASK, (self.checkout.number,))
        repository = self.checkout.repository
        if started or not repository:
            return started
        branch = repository.branch()
        return None if branch == repository.default_branch() else branch

    @property
    def _select(self) -> str:
        return f"SELECT {COLUMNS} FROM memory AS m WHERE {self.visible}"

    def _read(self, rows: list[Any]) -> list[Memory]:
        now = self.clock()
        return [to_memory(row, now) for row in rows]

    def find(self, id: str) -> Memory:
        return self.find_all([id])[0]

    def find_all(self, ids: Iterable[str]) -> list[Memory]:
        """The memories in the order named, each once. A lone id counts as a list of one."""
        names = [_spelled_out(id) for id in ([ids] if isinstance(ids, str) else ids)]
        exact = {memory.id: memory for memory in self.memories_with("id", names)}
        found = [exact.get(name) or self._by_prefix(name) for name in names]
        return list({memory.id: memory for memory in found}.values())

    def successor_of(self, memory: Memory) -> Memory | None:
        """The active memory that has taken a superseded one's place, perhaps by way of others."""
        seen = set()
        while memory.state == "superseded" and memory.id not in seen:
            seen.add(memory.id)
            if not (heirs := self.heirs_of(memory)):
                return None
            memory = max(heirs, key=lambda m: (m.state == "active", m.state == "superseded"))
        return memory if seen and memory.state == "active" else None

    def heirs_of(self, memory: Memory) -> list[Memory]:
        linked = self.memories(queries.LINKING, (memory.id,))
        return [m for m in linked if Link("supersedes", memory.id) in m.links]

    def mirrored_digests(self) -> dict[str, str]:
        return dict(self.db.rows(queries.SOURCE_DIGESTS, (self.checkout.number,)))

    def _by_prefix(self, prefix: str) -> Memory:
        ids = self.db.rows(
            queries.IDS_BETWEEN.format(visible=self.visible),
            (prefix, prefix + "~", _CANDIDATES_NAMED + 1),
        )
        if len(ids) > 1:
            named = ", ".join(id for (id,) in ids[:_CANDIDATES_NAMED])
            more = " and more" if len(ids) > _CANDIDATES_NAMED else ""
            raise UnknownMemory(
                f"{prefix} is ambiguous: it begins {named}{more}. Give more of the id."
            )
        for memory in self.memories_with("id", [id for (id,) in ids]):
            return memory
        raise UnknownMemory(
            f"No memory in this workspace has the id {prefix[:60]}. "
            "`aimem query --all` lists the ids."
        )


def _spelled_out(id: str) -> str:
    body = id.strip().strip("[]").lower().removeprefix(PREFIX)
    if not (body.isascii() and body.isalnum()):
        raise UnknownMemory(f"{id[:60]!r} is not a memory's id. `aimem query` lists the ids.")
    return PREFIX + body
