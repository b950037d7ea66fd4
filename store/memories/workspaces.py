"""Which workspace a directory belongs to, and correcting a wrong guess."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from peewee import fn

from aimem.store.base.errors import InvalidInput, Refused, StoreBusy
from aimem.store.base.files import storable
from aimem.store.base.git import Checkout, Repository, Workspace, ask_git
from aimem.store.base.model import GLOBAL, random_token
from aimem.store.db import queries, tables
from aimem.store.db.connection import DERIVED_WAIT, Database
from aimem.store.db.queries import CHECKOUT
from aimem.store.db.scope import signature_of
from aimem.store.db.tables import m
from aimem.store.memories.events import insert_events, load_chains
from aimem.store.memories.projection import project
from aimem.store.memories.writer import Part, Writer

_FIRST_VISIT_WAIT = 4.0
_URL = r"(?:(?!file:)[a-z+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/@]+@)?([^/:]{2,}):(?!//))(.+)"


class Lineage(NamedTuple):
    """What shows that two checkouts are of one repository."""

    common_dir: str | None = None
    root_commit: str | None = None
    origin: str | None = None

    @classmethod
    def of(cls, repository: Repository | None) -> Lineage:
        if repository is None:
            return cls()
        root_commit = None
        if not repository.shallow:
            args = ("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
            root_commit = ask_git(repository.root, *args) or None
        origin = network_origin(ask_git(repository.root, "config", "remote.origin.url") or "")
        return cls(storable(repository.common_dir), root_commit, origin)

    def matches(self, other: Lineage) -> bool:
        if self.origin and other.origin and self.origin != other.origin:
            return False
        if self.root_commit and other.root_commit:
            return self.root_commit == other.root_commit
        return self.origin is not None and self.origin == other.origin


def network_origin(url: str) -> str | None:
    """`host/path`, the same over SSH and HTTPS and free of credentials; None for a local path."""
    if found := re.fullmatch(_URL, url.strip(), re.IGNORECASE):
        host = found[1] or found[2]
        return f"{host}/{found[3].strip('/').removesuffix('.git')}".lower()
    return None


def register_checkout(db: Database, directory: Path, patience: float | None = None) -> Checkout:
    """Note a new or changed checkout: in a private copy, if `patience` runs out first."""
    repository = Repository.holding(directory)
    root = repository.root if repository else directory
    signature = signature_of(repository)
    known, lineage = db.rows(CHECKOUT, (storable(root),)), Lineage.of(repository)
    first_wait = _FIRST_VISIT_WAIT if patience is None else patience
    try:
        with db.writing(derived=True, patience=DERIVED_WAIT if known else first_wait):
            _register(db, root, repository, lineage, signature)
    except StoreBusy:
        # Nothing can be read for a checkout that has no number, unless another gave it one.
        if not db.rows(CHECKOUT, (storable(root),)):
            db.work_on_copy()
            with db.writing(derived=True):
                _register(db, root, repository, lineage, signature)
    [(number, *_, id, name, workspace_number)] = db.rows(CHECKOUT, (storable(root),))
    return Checkout(number, root, Workspace(id, name, workspace_number), repository)


def _register(
    db: Database, root: Path, repository: Repository | None, lineage: Lineage, signature: str
) -> None:
    known = db.rows(CHECKOUT, (storable(root),))
    if known and _is_same_repository(repository, lineage, Lineage(None, *known[0][2:4])):
        workspace = known[0][4]
        if known[0][2] is None and not _has_events(db, workspace):
            # First seen before its first commit, and empty: it can join its clones' workspace.
            workspace = _related_workspace(db, root, lineage) or workspace
    else:
        workspace = _related_workspace(db, root, lineage) or create_workspace(
            db, _name(root, repository)
        )
    values = {"workspace": workspace, "signature": signature, **lineage._asdict()}
    if not known:
        db.run(tables.Checkout.insert(root=storable(root), **values))
        return
    if known[0][4] != workspace:
        renumber_checkout(db, known[0][0], workspace)
    db.run(tables.Checkout.update(values).where(tables.Checkout.root == storable(root)))


def _is_same_repository(repository: Repository | None, now: Lineage, before: Lineage) -> bool:
    if before.root_commit is None:
        return not (before.origin and now.origin) or before.origin == now.origin
    if now.root_commit == before.root_commit or (now.origin and now.origin == before.origin):
        return True
    # An amended first commit or an orphan branch changes the root, but the old one is still held.
    return repository is not None and (
        ask_git(repository.root, "cat-file", "-e", before.root_commit) is not None
    )


def _related_workspace(db: Database, root: Path, lineage: Lineage) -> str | None:
    c = tables.Checkout
    query = c.select(c.workspace, c.common_dir, c.root_commit, c.origin).order_by(c.number)
    rows = db.rows(query.where(c.root != storable(root), c.common_dir.is_null(False)))
    others = [(workspace, Lineage(*columns)) for workspace, *columns in rows]
    origins = {workspace: other.origin for workspace, other in others if other.origin}
    for workspace, other in others:
        roots = {other.root_commit, lineage.root_commit} - {None}
        if other.common_dir == lineage.common_dir and len(roots) < 2:
            return str(workspace)
    for workspace, other in sorted(others, key=lambda pair: pair[1].origin != lineage.origin):
        # A local clone has no origin of its own, and must not join two forks together.
        if lineage.matches(other._replace(origin=other.origin or origins.get(workspace))):
            return str(workspace)
    return None


def _has_events(db: Database, workspace: str) -> bool:
    return db.exists(tables.Event.filter(workspace=workspace))


def _name(root: Path, repository: Repository | None) -> str:
    in_main_tree = repository and repository.common_dir.name == ".git"
    folder = repository.common_dir.parent if repository and in_main_tree else root
    return storable(folder.name or folder)


def create_workspace(db: Database, name: str) -> str:
    id = f"ws_{random_token()}"
    db.run(tables.Workspace.insert(id=id, name=name))
    return id


def merge_workspaces(db: Database, source: str, target: str) -> None:
    """Make everything of one workspace the other's. The caller holds the write lock."""
    event, statement = tables.Event, tables.Statement
    ids = db.column(event.select(event.subject).filter(workspace=source).order_by(event.seq))
    ids += db.column(statement.select(statement.id).filter(workspace=source))
    for table in _tables_with("workspace"):
        # What the target has already, such as an event that both received, is kept once.
        db.run(queries.MOVE_ROWS.format(table=table._meta.table_name), (target, source))
        db.run(table.delete().where(table._meta.fields["workspace"] == source))
    for workspace in (source, target):
        project(db, workspace, dict.fromkeys(ids))
    db.run(tables.Workspace.delete().where(tables.Workspace.id == source))


def copy_memories(db: Database, ids: Collection[str], source: str, target: str) -> None:
    chains = load_chains(db, source, ids)
    insert_events(db, (e._replace(workspace=target) for chain in chains.values() for e in chain))
    project(db, target, ids)


def move_memories(db: Database, ids: Collection[str], source: str, target: str) -> None:
    copy_memories(db, ids, source, target)
    db.run_many(queries.DELETE_CHAIN, [(source, id) for id in ids])
    project(db, source, ids)


def renumber_checkout(db: Database, number: int, workspace: str) -> None:
    """Put a checkout in another workspace, under a new number, with nothing mirrored yet."""
    checkout, statement = tables.Checkout, tables.Statement
    old = db.value(checkout.select(checkout.workspace).filter(number=number))
    mirrored = db.column(statement.select(statement.id).filter(checkout=number))
    for table in _tables_with("checkout"):
        db.run(table.delete().where(table._meta.fields["checkout"] == number))
    project(db, old, mirrored)
    last = db.value(checkout.select(fn.MAX(checkout.number)))
    moved = checkout.update(workspace=workspace, task=None, number=last + 1)
    db.run(moved.where(checkout.number == number))


def _tables_with(column: str) -> list[type[tables.Table]]:
    """Asked of the models, so that no table is forgotten. `memory` follows by projection."""
    models = (table for table in tables.Table.__subclasses__() if table is not tables.MemoryRow)
    return [table for table in models if column in table._meta.fields]


class WorkspaceSummary(NamedTuple):
    id: str
    name: str
    current: bool
    memories: int
    checkouts: tuple[Path, ...]  # Those that still exist.


class Workspaces(Part):
    """`store.workspaces`"""

    def __init__(self, writer: Writer, directory: Path) -> None:
        self._writer = writer
        self._directory = directory

    def list(self) -> Sequence[WorkspaceSummary]:
        """Every workspace in the store, this one first."""
        db, row, workspace = self._writer.db, tables.MemoryRow, tables.Workspace
        counts = dict(
            db.rows(row.select(row.workspace, fn.COUNT(row.id.distinct())).group_by(row.workspace))
        )
        roots = db.rows(tables.Checkout.select(tables.Checkout.workspace, tables.Checkout.root))
        summaries = [
            WorkspaceSummary(
                id,
                name,
                current=id == self._writer.workspace,
                memories=counts.get(id, 0),
                checkouts=tuple(Path(r) for owner, r in roots if owner == id and os.path.isdir(r)),
            )
            for id, name in db.rows(workspace.select(workspace.id, workspace.name))
        ]
        return sorted(summaries, key=lambda each: (not each.current, each.name.casefold(), each.id))

    def names(self) -> dict[str, str]:
        """For each `Memory.workspace`, a name that tells it from the others."""
        every = self.list()
        uses = Counter([GLOBAL, *(each.name for each in every)])
        return {GLOBAL: GLOBAL} | {
            each.id: each.name if uses[each.name] == 1 else f"{each.name} ({each.id})"
            for each in every
        }

    def find(self, name: str) -> WorkspaceSummary:
        """Another workspace, by its name, a prefix of its id, or one of its folders."""
        folder = Path(os.path.realpath(self._directory / os.path.expanduser(name)))
        found = [
            each
            for each in self.list()
            if name
            and not each.current
            and (each.name == name or each.id.startswith(name) or folder in each.checkouts)
        ]
        if len(found) != 1:
            problem = "More than one other workspace" if found else "No other workspace"
            raise InvalidInput(
                f"{problem} is called {name[:80]!r}. `aimem workspace list` gives their ids."
            )
        return found[0]

    def merge(self, other: str) -> None:
        """Make another workspace's memories and checkouts this one's."""
        self._writer.require_user("merge workspaces")
        self._to_write()
        with self._writer.db.writing():
            merge_workspaces(self._writer.db, self.find(other).id, self._writer.workspace)

    def split(self, ids: Sequence[str] = ()) -> None:
        """Give this clone a workspace of its own, taking the named memories along."""
        self._to_write()
        writer, db, checkout = self._writer, self._writer.db, tables.Checkout
        writer.require_user("split a workspace")
        with db.writing():
            taken = [m.id for m in writer.find_all(ids) if not (m.source or m.is_global)]
            clone = db.value(
                checkout.select(checkout.common_dir).filter(number=writer.checkout.number)
            )
            members = db.rows(
                checkout.select(checkout.number, checkout.common_dir).filter(
                    workspace=writer.workspace
                )
            )
            leaving = [
                n for n, of in members if n == writer.checkout.number or (clone and of == clone)
            ]
            if len(leaving) == len(members):
                raise Refused("No other clone shares this workspace, so there is nothing to split.")
            new = create_workspace(db, storable(writer.root.name))
            stated = writer.read(tables.visible(writer).where(m.source_path.is_null(False)))
            mirrored = [memory.id for memory in stated if not memory.is_global]
            copy_memories(db, mirrored, writer.workspace, new)  # Their pins and history.
            move_memories(db, taken, writer.workspace, new)
            for number in leaving:
                renumber_checkout(db, number, new)
