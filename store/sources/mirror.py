"""Keeps the mirrored statements equal to the source files, and knows who loads which."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.errors import StoreDamaged, StoreError
from aimem.store.base.files import Stamps, stamp
from aimem.store.base.git import Checkout, GitError, git_bytes
from aimem.store.base.model import Memory
from aimem.store.base.settings import AGENTS, Home, agent_folder
from aimem.store.db import queries
from aimem.store.db.connection import DERIVED_WAIT, Cache
from aimem.store.db.scope import Scope
from aimem.store.documents import READER

if TYPE_CHECKING:
    from aimem.store.sources.scan import Scan

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md")
_FOLDED_NAMES = {name.casefold() for name in _NAMES}
_RULE_FOLDERS = (".claude", ".cursor")
# Notes in these are somebody else's, or are there for a test to read.
_FOREIGN = {
    *("node_modules", "vendor", "third_party", "site-packages", "venv", ".venv", "__pycache__"),
    *("fixtures", "__fixtures__", "testdata"),
}
_WATCHED = 24  # The topmost folders, where a new file is seen at once.
_WALKED = 2000  # Folders searched where there is no git to ask.
_LISTING_LASTS = 60
_GIT_TIMEOUT = 5
_SPACE = f"sources-{READER}"
_ATTEMPTS = 3


class Tree(NamedTuple):
    """Which folders of the checkout hold notes."""

    stamps: Stamps
    folders: list[str]  # Relative to the root, which is left out.
    clues: list[Any]  # While these stay the same, listing the whole tree again can wait.
    listed_at: float


class Watch(NamedTuple):
    """One look at a checkout's sources. It is kept in the cache, and so holds no note's text."""

    tree: Tree
    stamps: Stamps
    agent_folders: dict[str, list[str]]
    digests: dict[str, str]  # By path, as the store's own record must have them too.
    # For an agent that starts in a folder: the last line that it loads of each file.
    loads: dict[str, dict[str, dict[str, int]]]
    warnings: Sequence[str] = ()  # Problems with a whole file or folder.

    def holds(self) -> bool:
        return self.stamps.hold() and self.tree.stamps.hold()

    @classmethod
    def from_json(cls, stored: list[Any]) -> Watch:
        (tree_stamps, *tree), stamps, *rest = stored
        return cls(Tree(Stamps.from_json(tree_stamps), *tree), Stamps.from_json(stamps), *rest)


def survey(checkout: Checkout, before: Tree) -> Tree:
    """Looks at the topmost folders, and at the whole tree only when there is reason to."""
    root, stamps = str(checkout.root), Stamps()
    clues = _walk(root, _WATCHED, stamps)
    if checkout.repository:
        index = str(checkout.repository.git_dir / "index")
        stamps.note(index)
        clues.append(stamp(index))
    if clues == before.clues and 0 <= time.time() - before.listed_at < _LISTING_LASTS:
        return before._replace(stamps=stamps)
    paths = _ask_git(checkout) if checkout.repository else None
    folders = _folders_of(_walk(root, _WALKED, Stamps()) if paths is None else paths)
    return Tree(stamps, folders, clues, time.time())


def _walk(root: str, limit: int, stamps: Stamps) -> list[str]:
    """The paths of notes in the topmost folders, leaving out other repositories."""
    found: list[str] = []
    waiting = deque([""])
    while waiting and len(stamps) < limit:
        folder = waiting.popleft()
        stamps.note(path := os.path.normpath(os.path.join(root, folder)))
        try:
            with os.scandir(path) as listing:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
        except OSError:
            continue
        if folder and ".git" in entries:
            continue
        for name, is_folder in sorted(entries.items()):
            if name in _RULE_FOLDERS or name.casefold() in _FOLDED_NAMES:
                found.append(folder + name)
            elif is_folder and not name.startswith(".") and name not in _FOREIGN:
                waiting.append(f"{folder}{name}/")
    return found


def _ask_git(checkout: Checkout) -> list[str] | None:
    patterns = [*_NAMES, *(f"{folder}/rules/**" for folder in _RULE_FOLDERS)]
    try:
        listing = git_bytes(
            checkout.root,
            *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
            # People have git ignore the notes that they keep to themselves.
            *(f"--exclude=!{name}" for name in _NAMES),
            "--",
            *(f":(glob,icase)**/{pattern}" for pattern in patterns),
            timeout=_GIT_TIMEOUT,
        )
    except GitError:
        return None
    return os.fsdecode(listing).split("\0")


def _folders_of(paths: Iterable[str]) -> list[str]:
    folders = set()
    for parts in (path.split("/") for path in paths):
        end = next((n for n, part in enumerate(parts) if part in _RULE_FOLDERS), -1)
        if _FOREIGN.isdisjoint(parts):
            folders.add("/".join(parts[:end]))
    return sorted(folders - {""})


class Mirror:
    """One open store's knowledge of its sources."""

    def __init__(self, scope: Scope, cache: Cache, home: Home, directory: Path) -> None:
        self.home = home
        self.directory = directory  # Where the caller stands, at or below the checkout's root.
        self._scope = scope
        self._cache = cache
        self._key = f"{scope.workspace}:{scope.checkout.number}:{scope.root.as_uri()}"
        self._unfinished = str(home.unfinished_writes)
        self._lock = threading.Lock()
        self._found_busy = False

    def refresh(self) -> None:
        """Mirror what changed. Every read calls this, so finding nothing costs a few stat calls."""
        if os.access(self._unfinished, os.F_OK):
            from aimem.store.sources.write import settle_writes

            settle_writes(self._scope, self.home)
        if self.watch.holds():
            return
        with self._lock:
            tree = self._tree(thorough=False)
            watch = self.watch
            if not (watch.stamps.hold() and tree.folders == watch.tree.folders):
                self._mirror(tree)
            elif tree is not watch.tree:
                self._remember(watch._replace(tree=tree))

    def scan(self) -> Scan:
        """Look everywhere again, whatever the stamps say, and mirror what is found."""
        with self._lock:
            return self._mirror(self._tree(thorough=True))

    def _tree(self, *, thorough: bool) -> Tree:
        tree = self.watch.tree
        if tree.stamps.hold() and not thorough:
            return tree

        return survey(self._scope.checkout, tree._replace(listed_at=0) if thorough else tree)

    def _mirror(self, tree: Tree) -> Scan:
        from aimem.store.sources.scan import scan_sources

        for _ in range(_ATTEMPTS):
            scan = scan_sources(self._scope.checkout, tree.folders, self.watch.agent_folders)
            digests = {path: file.digest for path, file in scan.files.items()}
            grave = [str(problem) for problem in scan.problems if problem.line is None]
            folders = self.watch.agent_folders
            watch = Watch(tree, scan.stamps, folders, digests, scan.loads, grave)
            if digests == self._scope.mirrored_digests() or self._store(scan):
                self._found_busy = False
                self._scope.outdated.clear()
                self._remember(watch)
                return scan
            if self._found_busy:
                break
        self.watch = watch._replace(stamps=Stamps())  # The next read tries again.
        return scan

    def _store(self, scan: Scan) -> bool:
        from aimem.store.sources.update import Update

        update = Update(self._scope, scan)
        try:
            with self._scope.db.writing(
                derived=True, patience=0 if self._found_busy else DERIVED_WAIT
            ):
                self._found_busy = False
                return update.write()
        except StoreDamaged:
            raise
        except StoreError:  # Busy, or out of space: neither may fail a read.
            self._found_busy = True
            self._scope.outdated.intersection_update(update.outdated)
            self._scope.outdated.update(update.outdated)
            return False

    def _remember(self, watch: Watch) -> None:
        if watch != self.watch:
            self.watch = watch
            self._cache.put(_SPACE, self._key, watch)

    @cached_property
    def watch(self) -> Watch:
        stored = self._cache.get(_SPACE, self._key)
        nothing = Watch(Tree(Stamps(), [], [], 0), Stamps(), {}, {}, {})
        watch = Watch.from_json(stored) if stored else nothing
        folders = _agent_folders(watch.agent_folders)
        if folders == watch.agent_folders and watch.digests == self._scope.mirrored_digests():
            return watch
        return watch._replace(stamps=Stamps(), agent_folders=folders)

    def loads_here(self) -> Mapping[str, Mapping[str, int]]:
        """For each agent that starts in this folder, the last line it loads of each file."""
        loads = self.watch.loads
        parts = self.directory.relative_to(self._scope.root).parts
        folders = ("/".join(parts[:length]) for length in range(len(parts), -1, -1))
        return next((loads[folder] for folder in folders if folder in loads), {})

    def loaded_lines(self, agent: str) -> Mapping[str, int]:
        """The last line that the agent loads of each file. `claude-code` counts as `claude`."""
        return self.loads_here().get(agent.casefold().partition("-")[0], {})

    def loaded_by(self, agent: str) -> list[Memory]:
        """The statements, in any state, that the agent loads by itself, in its files' order."""
        return [
            memory
            for path, last in self.loaded_lines(agent).items()
            for memory in self._scope.memories(
                queries.LOADED_STATEMENTS,
                (path, last),
                "ORDER BY m.source_line",
            )
        ]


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
