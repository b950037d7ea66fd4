"""Finds a directory's checkout, and opens others: a submodule's parent, or every workspace's."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.git import Checkout, Repository
from aimem.store.db import queries
from aimem.store.db.connection import Cache, Database
from aimem.store.db.scope import Scope, known_checkout
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.verdicts import Verifier

_SUBMODULE_PATH = r'(?mi)^\s*path\s*=\s*"?(.*?)/?"?\s*$'


def find_checkout(db: Database, directory: Path, patience: float | None = None) -> Checkout:
    """The checkout that holds a directory. One that is new or has changed is registered."""
    if checkout := known_checkout(db, directory):
        return checkout
    from aimem.store.memories.workspaces import register_checkout  # It loads Peewee.

    return register_checkout(db, directory, patience)


class OpenCheckout(NamedTuple):
    """What it takes to read one checkout's memories."""

    scope: Scope
    verifier: Verifier
    mirror: Mirror
    cache: Cache

    def parent(self) -> "OpenCheckout | None":
        """The checkout that has this one as a submodule, as seen from the submodule's folder."""
        root = self.scope.root
        holder = Repository.holding(root.parent) if self.scope.checkout.repository else None
        if not (holder and root != root.parent and _lists_submodule(holder.root, root)):
            return None
        return self._open(holder.root, root)

    def others(self) -> list["OpenCheckout"]:
        """One checkout of every other workspace that still has one on disk."""
        found: dict[str, OpenCheckout] = {}
        for workspace, root in self.scope.db.rows(queries.OTHER_CHECKOUTS, (self.scope.workspace,)):
            if workspace not in found and _is_a_root(Path(root)):
                other = self._open(Path(root), Path(root))
                # Another repository may have taken the folder.
                if other.scope.workspace == workspace:
                    found[workspace] = other
        return list(found.values())

    def _open(self, root: Path, start: Path) -> "OpenCheckout":
        checkout, cache = find_checkout(self.scope.db, root), self.cache
        scope = Scope(self.scope.db, checkout, self.scope.clock)
        mirror = Mirror(scope, cache, self.mirror.home, start)
        mirror.refresh()
        return OpenCheckout(scope, Verifier(checkout, cache, start), mirror, cache)


def _is_a_root(folder: Path) -> bool:
    holder = Repository.holding(folder)
    return os.path.isdir(folder) and (holder is None or holder.root == folder)


def _lists_submodule(holder: Path, folder: Path) -> bool:
    """A repository that merely lies inside another, as under a versioned home, is not its part."""
    with suppress(OSError):
        listed = os.fsdecode((holder / ".gitmodules").read_bytes())
        return folder.relative_to(holder).as_posix() in re.findall(_SUBMODULE_PATH, listed)
    return False
