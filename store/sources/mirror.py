"""Keeps the mirrored statements equal to the source files."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from aimem.store.agents.identity import AGENTS, agent_folder
from aimem.store.base.errors import StoreDamaged, StoreError
from aimem.store.context import Context
from aimem.store.db.connection import DERIVED_WAIT
from aimem.store.sources.watch import Stamps, Tree, Watch

if TYPE_CHECKING:
    from aimem.store.sources.scan import Scan

# Raise this when the same file would be read differently, and every store mirrors afresh.
READER = 1
_SPACE = f"sources-{READER}"
_ATTEMPTS = 3


def refresh(ctx: Context) -> None:
    """Mirror what changed. Every read calls this, so finding nothing costs a few stat calls."""
    ctx.keep(Mirror).refresh(ctx)


def warnings(ctx: Context) -> list[str]:
    return list(ctx.keep(Mirror).watch.warnings)


def unfinished_writes(ctx: Context) -> str:
    """The folder that exists while a change to a file may have been cut short."""
    return os.path.join(ctx.home.data, "writing")


def _key(ctx: Context) -> str:
    return f"{ctx.workspace}:{ctx.checkout.number}:{ctx.root.as_uri()}"


class Mirror:
    """One open store's knowledge of its sources."""

    def __init__(self, ctx: Context) -> None:
        self._lock = threading.Lock()
        self._unfinished = unfinished_writes(ctx)
        self._checkout = ctx.checkout
        self._found_busy = False
        self.watch = self._recall(ctx)

    def refresh(self, ctx: Context) -> None:
        if os.access(self._unfinished, os.F_OK):
            from aimem.store.sources.writing import settle_writes

            settle_writes(ctx)
        if ctx.checkout is self._checkout and self.watch.holds():
            return
        with self._lock:
            if ctx.checkout is not self._checkout:
                self._checkout, self.watch = ctx.checkout, self._recall(ctx)
            tree = self._tree(ctx, thorough=False)
            watch = self.watch
            if not (watch.stamps.hold() and tree.folders == watch.tree.folders):
                self._mirror(ctx, tree)
            elif tree is not watch.tree:
                self._remember(ctx, watch._replace(tree=tree))

    def scan(self, ctx: Context) -> Scan:
        """Look everywhere again, whatever the stamps say, and mirror what is found."""
        with self._lock:
            return self._mirror(ctx, self._tree(ctx, thorough=True))

    def _tree(self, ctx: Context, *, thorough: bool) -> Tree:
        tree = self.watch.tree
        if tree.stamps.hold() and not thorough:
            return tree
        from aimem.store.sources.nested import survey

        return survey(ctx.checkout, tree._replace(listed_at=0) if thorough else tree)

    def _mirror(self, ctx: Context, tree: Tree) -> Scan:
        from aimem.store.sources.scan import scan_sources

        for _ in range(_ATTEMPTS):
            scan = scan_sources(ctx.checkout, tree.folders, self.watch.agent_folders)
            digests = {path: file.digest for path, file in scan.files.items()}
            grave = [str(problem) for problem in scan.problems if problem.line is None]
            folders = self.watch.agent_folders
            watch = Watch(tree, scan.stamps, folders, digests, scan.loads, grave)
            if digests == mirrored_digests(ctx) or self._store(ctx, scan):
                self._found_busy = False
                ctx.outdated.clear()
                self._remember(ctx, watch)
                return scan
            if self._found_busy:
                break
        self.watch = watch._replace(stamps=Stamps())  # The next read tries again.
        return scan

    def _store(self, ctx: Context, scan: Scan) -> bool:
        from aimem.store.sources.updating import Update

        update = Update(ctx, scan)
        try:
            with ctx.db.writing(derived=True, patience=0 if self._found_busy else DERIVED_WAIT):
                self._found_busy = False
                return update.write()
        except StoreDamaged:
            raise
        except StoreError:  # Busy, or out of space: neither may fail a read.
            self._found_busy = True
            ctx.outdated.intersection_update(update.outdated)
            ctx.outdated.update(update.outdated)
            return False

    def _remember(self, ctx: Context, watch: Watch) -> None:
        if watch != self.watch:
            self.watch = watch
            ctx.cache.put(_SPACE, _key(ctx), watch)

    @staticmethod
    def _recall(ctx: Context) -> Watch:
        stored = ctx.cache.get(_SPACE, _key(ctx))
        nothing = Watch(Tree(Stamps(), [], [], 0), Stamps(), {}, {}, {})
        watch = Watch.from_json(stored) if stored else nothing
        folders = _agent_folders(watch.agent_folders)
        if folders == watch.agent_folders and watch.digests == mirrored_digests(ctx):
            return watch
        return watch._replace(stamps=Stamps(), agent_folders=folders)


def mirrored_digests(ctx: Context) -> dict[str, str]:
    sql = "SELECT path, digest FROM source_file WHERE checkout = ?"
    return dict(ctx.db.rows(sql, (ctx.checkout.number,)))


def _agent_folders(known: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each agent's folder, and any that a variable moved it to for another of our processes.

    Some clients start an MCP server without such variables. Were each process to mirror only
    what it sees, they would keep undoing each other's work.
    """
    home = [os.path.expanduser("~")]
    known = known if known.get("home") == home else {}
    return {"home": home} | {
        agent: sorted({*known.get(agent, ()), os.path.abspath(agent_folder(agent))})
        for agent in AGENTS
    }
