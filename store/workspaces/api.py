"""Listing workspaces, and correcting a wrong guess."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from peewee import fn

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.context import Part
from aimem.store.db.tables import core
from aimem.store.memories.lookup import find_memories
from aimem.store.memories.permissions import require_user
from aimem.store.workspaces import regrouping
from aimem.store.workspaces.identity import create_workspace, storable


class WorkspaceSummary(NamedTuple):
    id: str
    name: str
    current: bool
    memories: int
    checkouts: tuple[Path, ...]  # Those that still exist.


class Workspaces(Part):
    """`store.workspaces`"""

    def list(self) -> Sequence[WorkspaceSummary]:
        """Every workspace in the store, this one first."""
        db, row, workspace = self._ctx.db, core.MemoryRow, core.Workspace
        counts = dict(
            db.rows(row.select(row.workspace, fn.COUNT(row.id.distinct())).group_by(row.workspace))
        )
        roots = db.rows(core.Checkout.select(core.Checkout.workspace, core.Checkout.root))
        summaries = [
            WorkspaceSummary(
                id,
                name,
                current=id == self._ctx.workspace,
                memories=counts.get(id, 0),
                checkouts=tuple(Path(r) for owner, r in roots if owner == id and os.path.isdir(r)),
            )
            for id, name in db.rows(workspace.select(workspace.id, workspace.name))
        ]
        return sorted(summaries, key=lambda each: (not each.current, each.name.casefold(), each.id))

    def find(self, name: str) -> WorkspaceSummary:
        """Another workspace, by its name, a prefix of its id, or one of its folders."""
        folder = Path(os.path.realpath(self._ctx.directory / os.path.expanduser(name)))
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
        require_user(self._ctx, "merge workspaces")
        with self._to_write().db.writing():
            regrouping.merge(self._ctx.db, self.find(other).id, self._ctx.workspace)

    def split(self, ids: Sequence[str] = ()) -> None:
        """Give this clone a workspace of its own, taking the named memories along."""
        ctx = self._to_write()
        db, checkout = ctx.db, core.Checkout
        require_user(ctx, "split a workspace")
        with db.writing():
            taken = [m.id for m in find_memories(ctx, ids) if not (m.source or m.is_global)]
            clone = db.value(
                checkout.select(checkout.common_dir).filter(number=ctx.checkout.number)
            )
            members = db.rows(
                checkout.select(checkout.number, checkout.common_dir).filter(
                    workspace=ctx.workspace
                )
            )
            leaving = [
                n for n, of in members if n == ctx.checkout.number or (clone and of == clone)
            ]
            if len(leaving) == len(members):
                raise Refused("No other clone shares this workspace, so there is nothing to split.")
            new = create_workspace(db, storable(ctx.root.name))
            mirrored = [m.id for m in ctx.memories("m.source_path IS NOT NULL") if not m.is_global]
            regrouping.copy_memories(db, mirrored, ctx.workspace, new)  # Their pins and history.
            regrouping.move_memories(db, taken, ctx.workspace, new)
            for number in leaving:
                regrouping.renumber_checkout(db, number, new)
