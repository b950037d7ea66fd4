"""Where an agent is at work: its folder, the files that have changed, and what speaks of them."""

import json
import os
import posixpath
import re
import time
import zlib
from collections.abc import Container, Iterable, Sequence, Set
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from aimem.store.base.files import stamp
from aimem.store.base.git import GitError, Repository, git_entries
from aimem.store.base.model import Memory
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.search.index import path_key
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.sources.mirror import Mirror

_CHANGES_SPACE = "changed-files"
_MOST_CHANGED = 200
_MOST_WATCHED = 1000  # A few milliseconds of stat calls.
_SCOPES_SPACE = "changed-scopes"
_EVERY_FILE = {"**", "**/*"}
_COMPOUND = r"[A-Za-z0-9]+(?:[A-Z_-][a-z0-9]+)+"  # A name that no sentence holds by chance.


def changed_files(scope: Scope, cache: Cache, deadline: float | None = None) -> list[str]:
    """git's last answer, for as long as its index and the files that we watch stay as they were.

    In a large repository, a first edit to a file that is not watched shows once git's index does.
    """
    repository = scope.checkout.repository
    if not repository:
        return []
    known = cache.get(_CHANGES_SPACE, str(scope.root)) or {
        "changed": [],
        "watched": [],
        "state": None,
    }
    if known["state"] != _state(repository, known["watched"]):
        with suppress(GitError):  # Out of time: an older answer still ranks better than none.
            watched = _to_watch(repository, known["changed"], deadline)
            state = _state(repository, watched)  # Before asking, so that no edit falls between.
            known = {"changed": ask_changed(repository, deadline), "watched": watched}
            cache.put(_CHANGES_SPACE, str(scope.root), known | {"state": state})
    changed: list[str] = known["changed"][:_MOST_CHANGED]
    return changed


def ask_changed(repository: Repository, deadline: float | None = None) -> list[str]:
    # Not `git diff`, which may rewrite the index whatever GIT_OPTIONAL_LOCKS says.
    options = ("--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules")
    paths = [line[3:] for line in _listed(repository, deadline, "status", *options)]
    default = repository.default_branch()
    if default and default != repository.branch():
        for base in (f"refs/heads/{default}", f"refs/remotes/origin/{default}"):
            with suppress(GitError):
                options_of_diff = ("--name-only", "--no-renames", f"{base}...HEAD", "--")
                paths += _listed(repository, deadline, "diff", *options_of_diff)
                break
    return list(dict.fromkeys(paths))


def _listed(repository: Repository, deadline: float | None, verb: str, *args: str) -> list[str]:
    # Half of what is left, as the checks matter more than the ranking.
    timeout = None if deadline is None else max(deadline - time.monotonic(), 0) / 2
    return git_entries(repository.root, verb, *args, timeout=timeout)


def _to_watch(repository: Repository, changed: list[str], deadline: float | None) -> list[str]:
    tracked = _listed(repository, deadline, "ls-files")
    if len(tracked) > _MOST_WATCHED:
        recent = _listed(
            repository, deadline, "log", "-100", "--no-renames", "--name-only", "--format="
        )
        tracked = [*recent, *tracked]
    return list(dict.fromkeys([*changed[:_MOST_CHANGED], *tracked]))[:_MOST_WATCHED]


def _state(repository: Repository, watched: Iterable[str]) -> str:
    root = f"{repository.root}{os.sep}"
    stamps = zlib.crc32(" ".join([stamp(root + path) for path in watched]).encode())
    index = stamp(repository.git_dir / "index")
    return f"{repository.branch()} {repository.head()} {index} {stamps}"


def scoped_files(mirror: Mirror) -> dict[str, Sequence[str]]:
    """The files about part of the checkout, with its globs. One with none is read on request."""
    scopes = mirror.watch.scopes
    return {name: globs for name, globs in scopes.items() if _EVERY_FILE.isdisjoint(globs)}


def folders_of(globs: Iterable[str]) -> tuple[str, ...]:
    """The folders in which the globs start to vary, each with its closing slash."""
    return tuple(map(_folder_of, globs))


@lru_cache(1024)
def _folder_of(glob: str) -> str:
    fixed = re.split(r"[*?{[\\]", glob)[0]
    return fixed[: fixed.rfind("/") + 1]


def paths_in_scope(mirror: Mirror, name: str, paths: Iterable[str]) -> list[str]:
    """Those that a file of notes is about. Most lie elsewhere, which needs no matching."""
    folders = folders_of(mirror.watch.scopes[name])
    return [path for path in paths if path.startswith(folders) and mirror.is_about(name, [path])]


def covers(globs: Iterable[str], folder: str) -> bool:
    """Whether the globs are tied to this folder, or to one above it other than the root."""
    return any(start and folder.startswith(start) for start in folders_of(globs))


def distance(name: str, globs: Iterable[str]) -> tuple[int, bool]:
    """Sorts first the file about the deepest folder, and a folder's own before a rule on it."""
    folders = folders_of(globs)
    depth = max((folder.count("/") for folder in folders), default=0)
    return -depth, f"{posixpath.dirname(name)}/" not in folders


def loads_with(mirror: Mirror, agent: str | None, name: str, paths: Iterable[str]) -> bool:
    """Whether the agent loads a file by itself on touching these. It looks only below its start."""
    inside = f"{mirror.start}/" if mirror.start else ""
    is_its_kind = agent is not None and name in mirror.loads_on_touch(agent)
    return is_its_kind and any(path.startswith(inside) for path in paths)


class Naming(NamedTuple):
    """A memory that names a file, or a folder above it."""

    memory: Memory
    path: str
    folder: str = ""  # The folder that it names instead.

    @property
    def subject(self) -> str:
        return f"{self.folder}/" if self.folder else self.path


def naming(
    checkout: OpenCheckout,
    paths: Sequence[str],
    limit: int,
    deadline: float | None,
    skip: Container[str] = (),
) -> list[Naming]:
    """Those that name the files, then their folders, the nearest first. Not all are active."""
    scope = checkout.scope
    files: dict[str, list[str]] = {}  # By each way of spelling them.
    folders: dict[str, tuple[str, str]] = {}
    for path in paths:
        parts = path.rstrip("/").split("/")
        for n in range(len(parts)):
            files.setdefault(path_key("/".join(parts[n:])), []).append(path)
            if n:
                folders.setdefault(path_key(folder := "/".join(parts[:n])), (path, folder))
    tags = sorted(files, key=lambda tag: -tag.count("/"))
    tags += sorted(folders.keys() - files.keys(), key=lambda tag: (-tag.count("/"), tag))
    rows = scope.db.rows(queries.NAMING.format(visible=scope.visible), (json.dumps(tags), limit))
    tagged = [(id, tag) for id, tag in rows if id not in skip]
    memories = {m.id: m for m in scope.memories_with("id", {id for id, _ in tagged})}
    whole = {path_key(path) for path in paths}
    unsure = {id: memories[id] for id, tag in tagged if tag in files and tag not in whole}
    memories |= {m.id: m for m in checkout.verifier.checked([*unsure.values()], deadline=deadline)}

    found: dict[str, Naming] = {}
    for id, tag in tagged:
        memory = memories[id]
        for path in files.get(tag, ()):
            if tag == path_key(path) or _means(checkout.mirror, memory, tag, path):
                found.setdefault(id, Naming(memory, path))
        if tag in folders and _is_about_folder(memory, *folders[tag]):
            found.setdefault(id, Naming(memory, *folders[tag]))
    return list(found.values())


def _means(mirror: Mirror, memory: Memory, ending: str, path: str) -> bool:
    """Whether a checked memory's `index.ts` is this file, and not one of its namesakes."""
    places = {path_key(finding.path) for finding in memory.check.findings if finding.path}
    if namesakes := {place for place in places if f"/{place}".endswith(f"/{ending}")}:
        return path_key(path) in namesakes
    return not memory.source or mirror.is_about(memory.source.path, [path])


def _is_about_folder(memory: Memory, path: str, folder: str) -> bool:
    """A passing word on `src/` says little of a file far below it."""
    if posixpath.dirname(path) == folder:
        return not memory.source or "/" in folder
    given = {path_key(anchor.subject) for anchor in memory.anchors or () if anchor.given}
    return path_key(folder) in given or ("/" in folder and not memory.source)


class Focus:
    """Sorts the files of notes by what they have to do with the work in hand."""

    def __init__(self, checkout: OpenCheckout, deadline: float | None) -> None:
        self._checkout, self._deadline = checkout, deadline
        self.folder = checkout.mirror.start
        self.scoped = scoped_files(checkout.mirror)

    @cached_property
    def changed(self) -> list[str]:
        return changed_files(self._checkout.scope, self._checkout.cache, self._deadline)

    @cached_property
    def here(self) -> list[str]:
        """Those about the folder that the agent is in, the nearest first."""
        found = [name for name, globs in self.scoped.items() if covers(globs, f"{self.folder}/")]
        return sorted(found, key=lambda name: distance(name, self.scoped[name]))

    @cached_property
    def about_changes(self) -> dict[str, list[str]]:
        """Those about changed files, with these, the most particular first."""
        if not (self.scoped and self.changed):
            return {}
        scope, _, mirror, cache = self._checkout
        state = zlib.crc32(json.dumps([self.changed, self.scoped]).encode())
        known = cache.get(_SCOPES_SPACE, str(scope.root))
        if not known or known[0] != state:  # Matching globs needs a library that is slow to load.
            pairs = [
                (name, paths)
                for name in self.scoped
                if (paths := paths_in_scope(mirror, name, self.changed))
            ]
            pairs.sort(key=lambda pair: (distance(pair[0], self.scoped[pair[0]]), -len(pair[1])))
            cache.put(_SCOPES_SPACE, str(scope.root), known := [state, pairs])
        return dict(known[1])

    def is_apart(self, name: str) -> bool:
        return name in self.scoped and name not in self.here and name not in self.about_changes


def names_in(paths: Iterable[str]) -> set[str]:
    """What prose may call the files: `RunEngine` for `src/RunEngine.php`, in lower case."""
    stems = (posixpath.basename(path).partition(".")[0] for path in paths)
    return {stem.casefold() for stem in stems if re.fullmatch(_COMPOUND, stem[:80])}


def uses_a_name(text: str, names: Set[str]) -> bool:
    return bool(names) and not names.isdisjoint(re.findall(r"[\w-]+", text.casefold()))
