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

from aimem.store.base.errors import InvalidInput, StoreDamaged, StoreError
from aimem.store.base.files import Stamps, path_matcher, read_source, stamp
from aimem.store.base.git import Checkout, GitError, git_bytes
from aimem.store.base.model import Memory, Source
from aimem.store.base.settings import AGENTS, Home, agent_folder, loading_switches
from aimem.store.base.text import decode
from aimem.store.db import queries
from aimem.store.db.connection import DERIVED_WAIT, Cache
from aimem.store.db.scope import Scope
from aimem.store.documents import READER

if TYPE_CHECKING:
    from aimem.store.documents.forms import Document
    from aimem.store.documents.front_matter import Form
    from aimem.store.sources.scan import Scan

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md")
# What an agent keeps in a folder of its own, which makes the folder above one with notes.
_KEPT_IN = {
    **dict.fromkeys((".claude", ".cursor"), ("rules", "skills", "commands", "agents")),
    **dict.fromkeys((".gemini", ".codex", ".opencode"), ("skills", "commands", "agents")),
    **dict.fromkeys((".windsurf", ".devin"), ("rules", "skills")),
    ".agents": ("skills",),
    ".github": ("instructions", "copilot-instructions.md", "skills", "agents", "prompts"),
}
_WILD = set("*?{")
_VISITS_KEPT = 12
# Notes in these are somebody else's, or are there for a test to read.
_FOREIGN = {
    *(
        "node_modules",
        "vendor",
        "third_party",
        "third-party",
        "site-packages",
        "venv",
        ".venv",
        "__pycache__",
    ),
    *("fixtures", "__fixtures__", "testdata"),
}
_WATCHED = 24  # The topmost folders, where a new file is seen at once.
_WALKED = 2000  # Folders searched where there is no git to ask.
_LISTING_LASTS = 60
_GIT_TIMEOUT = 5
_SPACE = f"scan-{READER}"
_ATTEMPTS = 3
_NONE: dict[str, Any] = {}


class NoteFolders(NamedTuple):
    """Which folders of the checkout hold notes."""

    stamps: Stamps
    folders: list[str]  # Relative to the root, which is left out.
    clues: list[Any]  # While these stay the same, listing the whole tree again can wait.
    listed_at: float
    other_names: Sequence[str] = ()  # That the agents' settings give to notes.


class Watch(NamedTuple):
    """One look at a checkout's sources. It is kept in the cache, and so holds no note's text."""

    tree: NoteFolders
    stamps: Stamps
    agent_folders: dict[str, list[str]]
    digests: dict[str, str]  # By path, as the store's own record must have them too.
    # For an agent that starts in a folder: the last line that it loads of each file.
    loads: dict[str, dict[str, dict[str, int]]]
    warnings: Sequence[str] = ()  # Problems with a whole file or folder.
    tails: Mapping[str, Mapping[str, int]] = _NONE  # The line from which it loads a cut file again.
    scopes: Mapping[str, Sequence[str]] = _NONE  # As in `Scan`, like the next two.
    rules: Mapping[str, Sequence[str]] = _NONE
    on_touch: Mapping[str, Sequence[str]] = _NONE
    visited: Sequence[str] = ()  # Folders where sessions started lately.
    switches: Sequence[str] = ()

    def holds(self) -> bool:
        return self.stamps.hold() and self.tree.stamps.hold()

    @classmethod
    def from_json(cls, stored: list[Any]) -> Watch:
        (tree_stamps, *tree), stamps, *rest = stored
        return cls(
            NoteFolders(Stamps.from_json(tree_stamps), *tree), Stamps.from_json(stamps), *rest
        )


def _find_folders(checkout: Checkout, before: NoteFolders) -> NoteFolders:
    """Looks at the topmost folders, and at the whole tree only when there is reason to."""
    root, stamps, names = str(checkout.root), Stamps(), [*_NAMES, *before.other_names]
    clues = _walk(root, names, _WATCHED, stamps)
    if checkout.repository:
        index = str(checkout.repository.git_dir / "index")
        stamps.note(index)
        clues.append(stamp(index))
    if clues == before.clues and 0 <= time.time() - before.listed_at < _LISTING_LASTS:
        return before._replace(stamps=stamps)
    paths = _ask_git(checkout, names) if checkout.repository else None
    folders = _folders_of(_walk(root, names, _WALKED, Stamps()) if paths is None else paths)
    return NoteFolders(stamps, folders, clues, time.time(), before.other_names)


def _walk(root: str, names: Sequence[str], limit: int, stamps: Stamps) -> list[str]:
    """The paths of notes in the topmost folders, leaving out other repositories."""
    folded = {name.casefold() for name in names}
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
            if name.casefold() in folded:
                found.append(folder + name)
            elif name in _KEPT_IN:
                found.append(f"{folder}{name}/{_KEPT_IN[name][0]}")
            elif is_folder and not name.startswith(".") and name not in _FOREIGN:
                waiting.append(f"{folder}{name}/")
    return found


def _ask_git(checkout: Checkout, names: Sequence[str]) -> list[str] | None:
    patterns = [*names, ".gemini/settings.json", ".github/copilot-instructions.md"]
    patterns += (f"{folder}/{kept}/**" for folder in _KEPT_IN for kept in _KEPT_IN[folder])
    try:
        listing = git_bytes(
            checkout.root,
            *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
            # People have git ignore the notes that they keep to themselves.
            *(f"--exclude=!{name}" for name in names),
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
        # `.github/AGENTS.md` is about that folder, unlike the rest of what agents keep there.
        inner = (
            parts[:-2]
            if parts[-2:-1] == [".github"] and parts[-1] not in _KEPT_IN[".github"]
            else parts
        )
        end = next((n for n, part in enumerate(inner) if part in _KEPT_IN), -1)
        if _FOREIGN.isdisjoint(parts[:end]):
            folders.add("/".join(parts[:end]))
    return sorted(folders - {""})


class Mirror:
    """One open store's knowledge of its sources."""

    def __init__(self, scope: Scope, cache: Cache, home: Home, directory: Path) -> None:
        self.home = home
        self.directory = directory  # Where the caller stands, at or below the checkout's root.
        self.start = "/".join(directory.relative_to(scope.root).parts)  # The same, from the root.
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

    def _tree(self, *, thorough: bool) -> NoteFolders:
        tree = self.watch.tree
        if tree.stamps.hold() and not thorough:
            return tree
        return _find_folders(self._scope.checkout, tree._replace(listed_at=0) if thorough else tree)

    def _mirror(self, tree: NoteFolders) -> Scan:
        from aimem.store.sources.scan import scan_sources

        checkout, folders = self._scope.checkout, self.watch.agent_folders
        visited = [start for start in self.watch.visited if start != self.start]
        visited = [*visited[-_VISITS_KEPT:], self.start]
        for _ in range(_ATTEMPTS):
            scan = scan_sources(checkout, tree.folders, visited, folders)
            if scan.other_names != list(tree.other_names):
                tree = _find_folders(
                    checkout, tree._replace(listed_at=0, other_names=scan.other_names)
                )
                scan = scan_sources(checkout, tree.folders, visited, folders)
            digests = {path: file.digest for path, file in scan.files.items()}
            warnings = [str(problem) for problem in scan.problems if problem.line is None]
            loads, tails = scan.loads()
            watch = Watch(
                *(tree, scan.stamps, folders, digests, loads, warnings),
                *(tails, scan.scopes, scan.rules(), scan.on_touch(), visited, loading_switches()),
            )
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
        nothing = Watch(NoteFolders(Stamps(), [], [], 0), Stamps(), {}, {}, {})
        watch = Watch.from_json(stored) if stored else nothing
        folders = _agent_folders(watch.agent_folders)
        is_known = folders == watch.agent_folders and self.start in watch.loads
        is_known = is_known and list(watch.switches) == loading_switches()
        if is_known and watch.digests == self._scope.mirrored_digests():
            return watch
        return watch._replace(stamps=Stamps(), agent_folders=folders)

    def loads_here(self) -> Mapping[str, Mapping[str, int]]:
        """For each agent that starts in this folder, the last line it loads of each file."""
        return self.watch.loads.get(self.start, {})

    def loaded_lines(self, agent: str) -> Mapping[str, int]:
        """The last line that the agent loads of each file. `claude-code` counts as `claude`."""
        return self.loads_here().get(_short(agent), {})

    def loads(self, agent: str, source: Source) -> bool:
        """Whether the agent loads these lines when it starts here."""
        last = self.loaded_lines(agent).get(source.path, 0)
        tail = self.watch.tails.get(_short(agent), {}).get(source.path) if last else None
        return source.end_line <= last or (tail is not None and source.line >= tail)

    def loads_on_touch(self, agent: str) -> Sequence[str]:
        """The files that the agent loads by itself when it touches one that they are about."""
        return self.watch.on_touch.get(_short(agent), ())

    def is_about(self, name: str, paths: Iterable[str]) -> bool:
        """Whether a folder's or a rule's file speaks of any of these files."""
        patterns = self.watch.scopes.get(name, ())
        # Most are whole folders, and need no library.
        folders = tuple(p[:-2] for p in patterns if p.endswith("/**") and not _WILD & set(p[:-2]))
        if len(folders) == len(patterns):
            return any(path.startswith(folders) for path in paths)
        return any(map(path_matcher(tuple(patterns)), paths))

    def loaded_by(self, agent: str) -> list[Memory]:
        """The statements, in any state, that the agent loads by itself, in its files' order."""
        return [
            memory
            for path in self.loaded_lines(agent)
            for memory in self._scope.statements_of(path)
            if memory.source and self.loads(agent, memory.source)
        ]


def _short(agent: str) -> str:
    return agent.casefold().partition("-")[0]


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


def form_of(scope: Scope, name: str) -> tuple[Form, bool]:
    """How a file is read, and whether its agent generates it."""
    rows = scope.db.rows(queries.FORM_OF_SOURCE, (scope.checkout.number, name))
    form, read_only = (rows or [["markdown", False]])[0]
    return "markdown" if form == "unread" else form, bool(read_only)


def read_document(scope: Scope, name: str) -> Document:
    """A file as it is on disk now, read as the mirror reads it."""
    from aimem.store.documents.forms import read  # An unchanged workspace needs no parser.

    try:
        text = decode(read_source(str(scope.root / name))).text
        return read(text, form_of(scope, name)[0], str(scope.root))
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
