"""Finds the workspace of a directory, whatever its folder is called."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput, StoreBusy
from aimem.store.base.files import stamp
from aimem.store.base.git import Repository, ask_git
from aimem.store.base.ids import random_token
from aimem.store.context import Checkout, Workspace
from aimem.store.db.connection import DERIVED_WAIT, Database

_KNOWN = (
    "SELECT c.number, c.signature, c.root_commit, c.origin, w.id, w.name, w.number "
    "FROM checkout AS c JOIN workspace AS w ON w.id = c.workspace WHERE c.root = ?"
)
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


def storable(path: str | os.PathLike[str]) -> str:
    """A path as SQLite can hold it, even if its name is not valid Unicode."""
    return os.fsencode(path).decode(errors="backslashreplace")


def resolve_directory(directory: str | os.PathLike[str]) -> Path:
    try:
        resolved = Path(directory).expanduser().resolve()
    except (OSError, RuntimeError) as error:
        raise InvalidInput(
            "The current directory no longer exists. Change to another, or name one with -C."
        ) from error
    if not os.path.isdir(resolved):
        raise InvalidInput(f"{resolved} is not a directory. Name the workspace's folder with -C.")
    return resolved


def find_checkout(db: Database, directory: Path, patience: float | None = None) -> Checkout:
    """Registers a checkout at its first visit: in a private copy, if `patience` runs out first."""
    repository = Repository.holding(directory)
    root = repository.root if repository else directory
    signature = _signature(repository)
    known = db.rows(_KNOWN, (storable(root),))
    if not known or known[0][1] != signature:
        lineage = Lineage.of(repository)
        first_wait = _FIRST_VISIT_WAIT if patience is None else patience
        try:
            with db.writing(derived=True, patience=DERIVED_WAIT if known else first_wait):
                _register(db, root, repository, lineage, signature)
        except StoreBusy:
            # Nothing can be read for a checkout that has no number, unless another gave it one.
            if not db.rows(_KNOWN, (storable(root),)):
                db.work_on_copy()
                with db.writing(derived=True):
                    _register(db, root, repository, lineage, signature)
        known = db.rows(_KNOWN, (storable(root),))
    return Checkout(known[0][0], root, Workspace(*known[0][4:]), repository)


def is_current(db: Database, checkout: Checkout) -> bool:
    """False once another process has merged, split or identified this checkout anew."""
    known = db.rows(_KNOWN, (storable(checkout.root),))
    ours = checkout.number, checkout.workspace.id, checkout.repository is not None
    return bool(known) and (known[0][0], known[0][4], bool(known[0][1])) == ours


def _signature(repository: Repository | None) -> str:
    """Changes when another repository takes this folder, or this one's lineage may have."""
    if repository is None:
        return ""
    born = repository.head() is not None
    return f"{stamp(repository.common_dir / 'config')}:{born}:{repository.shallow}"


def _register(
    db: Database, root: Path, repository: Repository | None, lineage: Lineage, signature: str
) -> None:
    from aimem.store.db.tables import core
    from aimem.store.workspaces.regrouping import renumber_checkout

    known = db.rows(_KNOWN, (storable(root),))
    if known and _is_same_repository(repository, lineage, Lineage(None, *known[0][2:4])):
        workspace = known[0][4]
        if known[0][2] is None and not _has_events(db, workspace):
            # First seen before it was cloned or pulled into: it can join its kin at no loss.
            workspace = _related_workspace(db, root, lineage) or workspace
    else:
        workspace = _related_workspace(db, root, lineage) or create_workspace(
            db, _name(root, repository)
        )
    values = {"workspace": workspace, "signature": signature, **lineage._asdict()}
    if not known:
        db.run(core.Checkout.insert(root=storable(root), **values))
        return
    if known[0][4] != workspace:
        renumber_checkout(db, known[0][0], workspace)
    db.run(core.Checkout.update(values).where(core.Checkout.root == storable(root)))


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
    others = [
        (workspace, Lineage(*columns))
        for workspace, *columns in db.rows(
            "SELECT workspace, common_dir, root_commit, origin FROM checkout "
            "WHERE root != ? AND common_dir IS NOT NULL ORDER BY number",
            (storable(root),),
        )
    ]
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
    return bool(db.value("SELECT 1 FROM event WHERE workspace = ? LIMIT 1", (workspace,)))


def _name(root: Path, repository: Repository | None) -> str:
    in_main_tree = repository and repository.common_dir.name == ".git"
    folder = repository.common_dir.parent if repository and in_main_tree else root
    return storable(folder.name or folder)


def create_workspace(db: Database, name: str) -> str:
    from aimem.store.db.tables import core

    id = f"ws_{random_token()}"
    db.run(core.Workspace.insert(id=id, name=name))
    return id
