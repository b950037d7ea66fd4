"""Whether another device's workspace is of the same project as ours."""

from __future__ import annotations

from typing import NamedTuple

from aimem.store.base.model import GLOBAL
from aimem.store.context import Context
from aimem.store.ledger.fields import clean_label
from aimem.store.sync.wire import Manifest
from aimem.store.workspaces.identity import Lineage


class Project(NamedTuple):
    """A workspace, or the global memories, as other devices can recognise it."""

    workspace: str
    name: str
    lineages: list[Lineage]

    @classmethod
    def here(cls, ctx: Context, workspace: str) -> Project:
        rows = ctx.db.rows(
            "SELECT DISTINCT root_commit, origin FROM checkout WHERE workspace = ? ORDER BY 1, 2",
            (workspace,),
        )
        name = GLOBAL if workspace == GLOBAL else clean_label(ctx.checkout.workspace.name)
        return cls(workspace, name, [Lineage(None, *row) for row in rows if any(row)])

    @classmethod
    def of(cls, manifest: Manifest) -> Project:
        lineages = [Lineage(None, *pair) for pair in manifest.lineages]
        return cls(manifest.workspace, manifest.project, lineages)

    @property
    def roots(self) -> set[str]:
        return {lineage.root_commit for lineage in self.lineages if lineage.root_commit}

    @property
    def origins(self) -> set[str]:
        return {lineage.origin for lineage in self.lineages if lineage.origin}

    def is_same(self, other: Project) -> bool:
        if self.workspace == other.workspace:
            return True
        if not self.lineages and not other.lineages:  # Outside git, only the name is left.
            return self.name == other.name
        if self.origins and other.origins and not self.origins & other.origins:
            return False  # A local clone, which has no origin, must not join two forks.
        return any(ours.matches(theirs) for ours in self.lineages for theirs in other.lineages)

    def is_unrelated(self, other: Project) -> bool:
        """Whether no commit or change of origin could make them the same."""
        return bool(self.roots and other.roots and not self.roots & other.roots)
