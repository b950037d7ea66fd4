"""Questions about the commits that lead to this checkout."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from aimem.store.base.errors import MB
from aimem.store.verify.blobs import BlobIndex, Git
from aimem.store.verify.facts import Facts
from aimem.store.verify.manifests import Manifest
from aimem.store.verify.names import Place, places
from aimem.store.verify.trees import (
    CommitTree,
    Deriving,
    File,
    Tree,
    WorkTree,
    is_legible,
    is_own_manifest,
    is_sample,
    is_searched,
    nearest_first,
)

T = TypeVar("T")

_TREES_KEPT = 8
_VERSIONS_READ = 30
_BRANCHES_TRIED = 5
_COMMITS_READ = 20_000
_TEXT_KEPT = 48 * MB
_BLOBS_IN_A_BATCH = 600  # Each batch starts a git process.


class BreakingChange(NamedTuple):
    """The change by which something stopped being so."""

    before: CommitTree
    after: Tree
    commit: str | None  # None while the change is not committed.

    @property
    def when(self) -> str:
        return f"in {self.commit[:7]}" if self.commit else "in the working tree"


class Change(NamedTuple):
    """One file of a commit. A new file has no `old` path, and a deleted one no `new`."""

    old: str | None
    new: str | None
    similarity: int = 0


class Revision(NamedTuple):
    """What one commit did to one file."""

    commit: str
    path: str
    blob: str  # Empty if it was deleted.
    earlier: list[str]  # Its blob in each parent that had it.


class History:
    """What it keeps follows from `head`, and so is good for as long as that is checked out."""

    def __init__(self, git: Git, index: BlobIndex, head: str) -> None:
        self.git, self.index, self.head = git, index, head
        self.ancestors = {head}  # Those known so far, which git need not be asked about.
        self._trees: dict[str, CommitTree] = {}
        self._answers: dict[tuple[Any, ...], Any] = {}

    def tree(self, commit: str) -> CommitTree:
        tree = self._trees.pop(commit, None) or CommitTree(self.git, self.index, commit)
        self._trees[commit] = tree
        if len(self._trees) > _TREES_KEPT:
            del self._trees[next(iter(self._trees))]
        return tree

    @property
    def at_head(self) -> CommitTree:
        return self.tree(self.head)

    def fork_point(self, commit: str) -> str | None:
        """The commit itself if it leads here, else the last one in common; None if unknown."""
        return commit if commit in self.ancestors else self._once(self._fork_point, commit)

    def offshoots(self, commit: str) -> list[str]:
        """The tips of the latest branches that hold the commit and are not merged here."""
        args = ("--sort=-committerdate", f"--count={_BRANCHES_TRIED}", "--format=%(objectname)")
        filters = (f"--contains={commit}", f"--no-merged={self.head}", "refs/heads")
        return (self.git.run("for-each-ref", *args, *filters) or "").split() if commit else []

    def newest_first(self, commits: Iterable[str]) -> list[str]:
        args = ("rev-list", "--no-walk=sorted", "--stdin")
        return (self.git.run(*args, stdin="".join(f"{c}\n" for c in commits)) or "").split()

    def commit_at(self, time: int) -> str | None:
        """What the main line had come to by then."""
        commits = self._once(self._main_line)
        return next((commit for commit, made in reversed(commits.items()) if made <= time), None)

    def changing(self, paths: Iterable[str], most: int, *options: str) -> list[str]:
        """The latest commits that changed any of these files, newest first."""
        commits = (self.git.run("rev-list", f"-{most}", *options, "--", *paths) or "").split()
        self.ancestors.update(commits)
        return commits

    def versions(self, path: str) -> list[str]:
        """The latest commits that changed a file, newest first."""
        return self._once(self._versions, path)

    def revisions(self, commits: Iterable[str]) -> Iterator[Revision]:
        """Of each commit, or of each "commit other" as if the other were its parent.

        A merge revises only the files that it took from none of its parents.
        """
        args = ("diff-tree", "--stdin", "-r", "-z", "-c", "--raw", "--root", "--no-renames")
        listing = self.git.run(*args, stdin="".join(f"{c}\n" for c in commits)) or ""
        fields, commit, absent = iter(listing.split("\0")[:-1]), "", "0" * len(self.head)
        for field in fields:
            if field.startswith(":"):
                *earlier, blob, _ = field.split()[field.count(":") + 1 :]  # After the modes.
                earlier = [id for id in earlier if id != absent]
                yield Revision(commit, next(fields), "" if blob == absent else blob, earlier)
            else:
                commit = field

    def changes(self, broke: BreakingChange) -> list[Change]:
        return self._once(self._changes, broke.before.commit, broke.commit)

    def breaking_change(
        self, since: str, now: Tree, holds: Callable[[Tree], object]
    ) -> BreakingChange | None:
        """Where something that no longer holds stopped. None if it did not hold at `since`."""
        if holds(self.at_head):
            return BreakingChange(self.at_head, now, None)
        line = self._once(self._line_from, since)
        low, high = 0, len(line) - 1
        if not high or not holds(self._glance(since)):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if holds(self._glance(line[middle])) else (low, middle)
        # Many claims end in the same change, and each goes on to ask what became of the thing.
        return BreakingChange(self.tree(line[low]), self.tree(line[high]), line[high])

    def _glance(self, commit: str) -> CommitTree:
        """A tree that is not worth keeping."""
        return self._trees.get(commit) or CommitTree(self.git, self.index, commit)

    def _once(self, ask: Callable[..., T], *args: Any) -> T:
        if (key := (ask.__name__, *args)) not in self._answers:
            self._answers[key] = ask(*args)
        answer: T = self._answers[key]
        return answer

    def _fork_point(self, commit: str) -> str | None:
        return (self.git.run("merge-base", commit, self.head) or "").strip() or None

    def _versions(self, path: str) -> list[str]:
        return self.changing([path], _VERSIONS_READ, self.head)

    def _line_from(self, since: str) -> list[str]:
        """One unbroken line of commits from `since` to the head, along first parents if it can."""
        if since in (known := list(self._once(self._main_line))):
            return known[known.index(since) :]
        listing = self.git.run("rev-list", "--parents", "--ancestry-path", f"{since}..{self.head}")
        parents = {row[0]: row[1:] for row in map(str.split, (listing or "").splitlines())}
        self.ancestors.update(parents)
        line = [self.head]
        while line[-1] in parents:
            line.append(next((c for c in parents[line[-1]] if c in parents), since))
        return line[::-1]

    def _main_line(self) -> dict[str, int]:
        """The time of each commit, oldest first."""
        args = ("rev-list", "--first-parent", "--timestamp", f"-{_COMMITS_READ}", self.head, "--")
        rows = map(str.split, reversed((self.git.run(*args) or "").splitlines()))
        times = {commit: int(time) for time, commit in rows}
        self.ancestors.update(times)
        return times

    def _changes(self, before: str, after: str) -> list[Change]:
        args = ("diff-tree", "-r", "-z", "-M", "-l3000", "--name-status", "--diff-filter=ADR")
        fields = iter((self.git.run(*args, before, after) or "").split("\0")[:-1])
        changes = []
        for status in fields:
            path = next(fields)
            if status.startswith("R"):
                changes.append(Change(path, next(fields), int(status[1:])))
            else:
                changes.append(Change(None, path) if status == "A" else Change(path, None))
        return changes


class Past(Deriving):
    def __init__(self, history: History, commits: Collection[str], now: WorkTree) -> None:
        super().__init__()
        self._history, self.now = history, now
        # One git process goes back from the head, and compares each commit with the one before.
        line = [history.head, *history.newest_first({*commits} - {history.head})]
        self._steps: dict[str, list[Revision]] = {commit: [] for commit in line}
        for step in history.revisions(f"{older} {newer}" for newer, older in pairwise(line)):
            self._steps[step.commit].append(step)
        self._distances = {commit: distance for distance, commit in enumerate(self._steps)}
        self._open: _Bygone | None = None
        self._versions: dict[tuple[str, str], File] = {}
        self._room = _TEXT_KEPT

    def distance(self, commit: str) -> int:
        """How many of the commits are newer."""
        return self._distances.get(commit, 0)

    def has_come_or_gone(self, name: str) -> bool:
        """Whether a file so called, or one in a folder so called, was added or removed since."""
        return name in self._names

    def has_changed(self, path: str) -> bool:
        return path in self._earlier

    @cached_property
    def paths(self) -> set[str]:
        """Every file that was added or removed since."""
        return set(self._uncommitted).union(*self._comings_and_goings.values())

    def manifests(self, name: str) -> Iterator[Manifest]:
        """The earlier versions that may have declared the name in a way that none does now."""
        return (self.derive(Past._parse, *version) for version in self._lost_with(name))

    def from_manifests(self, name: str, make: Callable[[Manifest], T]) -> Iterator[T]:
        """What `make` makes of each of those, which is worked out once for all names."""
        return (self.derive(Past._made, make, *version) for version in self._lost_with(name))

    def _made(self, make: Callable[[Manifest], T], path: str, content: bytes) -> T:
        return make(self.derive(Past._parse, path, content))

    def _parse(self, path: str, content: bytes) -> Manifest:
        return self._history.index.manifest(path, content)

    def _lost_with(self, name: str) -> list[tuple[str, bytes]]:
        found, words = self._lost_from_manifests, _words_and_numbers(name)
        rarest = min((found.get(word, {}) for word in words if word in found), key=len, default={})
        return [*found.get("", ()), *rarest]

    @cached_property
    def _lost_from_manifests(self) -> dict[str, dict[tuple[str, bytes], None]]:
        """By word, a version for each lost line that has it. Under "", one of each lost file."""
        found: dict[str, dict[tuple[str, bytes], None]] = {}
        contents = self._contents(filter(is_own_manifest, self._earlier))
        for path, versions in groupby(contents, key=itemgetter(0)):
            known = set((self.now.content(path) or b"").splitlines())
            for version in versions:
                lines = set(version[1].splitlines()) - known
                words = _words_and_numbers(b" ".join(lines).decode(errors="replace"))
                for word in words if known else [*words, ""]:
                    found.setdefault(word, {})[version] = None
                known |= lines
        return found

    def lost_lines(self, name: str) -> Iterator[Place]:
        """Where the name stood in lines of code that have gone."""
        return places(self.lost, name)

    def tree(self, commit: str) -> Tree:
        """One of the commits. Only the latest is kept, so ask about each in turn."""
        if not (self._open and self._open.commit == commit):
            self._open = _Bygone(self._history, commit, self)
        return self._open

    def files(self, commit: str) -> set[str]:
        """Those of one of the commits."""
        files = set(self._at_head)
        for reached, steps in self._comings_and_goings.items():
            files.symmetric_difference_update(steps)
            if reached == commit:
                break
        return files

    def blob(self, commit: str, path: str) -> str:
        """The id of a file in one of the commits; empty if it has no such file."""
        changes = self._changes.get(path, ())
        passed = bisect_right(changes, self._distances[commit], key=itemgetter(0))
        return changes[passed - 1][1] if passed else self._at_head.get(path, "")

    def is_as_now(self, path: str, blob: str) -> bool:
        return blob == self._at_head.get(path) and path not in self._uncommitted

    def version(self, path: str, blob: str, tree: Tree) -> File:
        """Most files are the same in most of the commits, and are read and searched but once."""
        if (path, blob) not in self._versions:
            self._versions[path, blob] = file = File(path, tree.content(path))
            self._room -= len(file.text)
            while self._room < 0:
                self._room += len(self._versions.pop(next(iter(self._versions))).text)
        return self._versions[path, blob]

    def holders(self, word: str) -> list[str]:
        """Each line that a file ever had is either still in it, or lost."""
        return nearest_first({*self.now.holders(word), *self.lost.holders(word)})

    @cached_property
    def lost(self) -> Tree:
        """The code, with only the lines that each file had and no longer has."""
        paths = list(filter(_may_define, self._earlier))
        count = 1 + sum(len(self._earlier[path]) for path in paths) // _BLOBS_IN_A_BATCH
        batches = self.now.workers.map(self._lost_from, [paths[n::count] for n in range(count)])
        return _Excerpts(self._history, dict(chain.from_iterable(batches)))

    def _lost_from(self, paths: list[str]) -> list[tuple[str, bytes]]:
        legible = (each for each in self._contents(paths) if is_legible(*each))
        return [
            (path, _lost_lines((content for _, content in versions), self.now.content(path) or b""))
            for path, versions in groupby(legible, key=itemgetter(0))
        ]

    def _contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        blobs = [(path, id) for path in paths for id in self._earlier[path]]
        contents = self._history.git.blobs([id for _, id in blobs])
        return zip((path for path, _ in blobs), contents, strict=True)

    @cached_property
    def _at_head(self) -> dict[str, str]:
        return self._history.at_head.files

    @cached_property
    def _comings_and_goings(self) -> dict[str, list[str]]:
        return {
            commit: [step.path for step in steps if not (step.blob and step.earlier)]
            for commit, steps in self._steps.items()
        }

    @cached_property
    def _changes(self) -> dict[str, list[tuple[int, str]]]:
        """The blobs that each path takes on the way back, each with how far back that is."""
        changes: dict[str, list[tuple[int, str]]] = {}
        for distance, steps in enumerate(self._steps.values()):
            for step in steps:
                changes.setdefault(step.path, []).append((distance, step.blob))
        return changes

    @cached_property
    def _names(self) -> set[str]:
        return {part for path in self.paths for part in path.split("/")}

    @cached_property
    def _earlier(self) -> dict[str, dict[str, None]]:
        """The blob ids of each path. Newest first is the order in which git unpacks them best."""
        head = self._at_head
        blobs = {path: {head[path]: None} for path in self._uncommitted if path in head}
        for steps in self._steps.values():
            for _, path, blob, _ in steps:
                if blob:
                    blobs.setdefault(path, {})[blob] = None
        return blobs

    @cached_property
    def _uncommitted(self) -> dict[str, None]:
        return dict.fromkeys(self.now.uncommitted or ())


def _words_and_numbers(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.casefold())


def _may_define(path: str) -> bool:
    return is_searched(path) and not is_sample(path)


def _lost_lines(versions: Iterable[bytes], now: bytes) -> bytes:
    # Most paragraphs are the same in every version, and comparing them whole is far quicker.
    paragraphs: set[bytes] = set()
    for content in versions:
        paragraphs.update(content.split(b"\n\n"))
    lines = set(b"\n".join(paragraphs.difference(now.split(b"\n\n"))).splitlines())
    return b"\n".join(sorted(lines.difference(now.splitlines())))


class _Bygone(Tree):
    """A commit that is listed and searched without asking git for all of its files."""

    def __init__(self, history: History, commit: str, past: Past) -> None:
        super().__init__(history.git, history.index)
        self.commit = commit
        self._past, self._stored = past, CommitTree(history.git, history.index, commit)

    @cached_property
    def files(self) -> set[str]:
        return self._past.files(self.commit)

    def content(self, path: str) -> bytes | None:
        # By its id, git need not walk the commit's folders.
        return self._stored.by_id(blob) if (blob := self._blob(path)) else None

    def _blob(self, path: str) -> str:
        return self._past.blob(self.commit, path)

    def _open(self, path: str) -> File:
        past, blob = self._past, self._blob(path)
        return past.now.file(path) if past.is_as_now(path, blob) else past.version(path, blob, self)

    def facts(self, path: str) -> Facts:
        # Most files are the same in many commits, and need not be read again for each.
        return self._index.known_facts(path, self._blob(path)) or super().facts(path)

    def manifest(self, path: str) -> Manifest:
        is_as_now = self._past.is_as_now(path, self._blob(path))
        return self._past.now.manifest(path) if is_as_now else super().manifest(path)

    def holders(self, word: str) -> list[str]:
        return list(filter(self._blob, self._past.derive(Past.holders, word)))


class _Excerpts(Tree):
    def __init__(self, history: History, contents: dict[str, bytes]) -> None:
        super().__init__(history.git, history.index)
        self._contents = contents

    @property
    def files(self) -> Collection[str]:
        return self._contents

    def content(self, path: str) -> bytes | None:
        return self._contents.get(path)
