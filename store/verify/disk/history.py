"""Questions about the commits that lead to this checkout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from aimem.store.verify.disk.objects import Git
from aimem.store.verify.disk.trees import CommitTree, Tree
from aimem.store.verify.disk.words import WordFinder

T = TypeVar("T")

_TREES_KEPT = 8
_VERSIONS_READ = 30
_BRANCHES_TRIED = 5
_COMMITS_READ = 20_000


class Turn(NamedTuple):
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

    def __init__(self, git: Git, words: WordFinder, head: str) -> None:
        self.git, self.words, self.head = git, words, head
        self.ancestors = {head}  # Those known so far, which git need not be asked about.
        self._trees: dict[str, CommitTree] = {}
        self._answers: dict[tuple[Any, ...], Any] = {}

    def tree(self, commit: str) -> CommitTree:
        tree = self._trees.pop(commit, None) or CommitTree(self.git, self.words, commit)
        self._trees[commit] = tree
        if len(self._trees) > _TREES_KEPT:
            del self._trees[next(iter(self._trees))]
        return tree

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

    def changes(self, turn: Turn) -> list[Change]:
        return self._once(self._changes, turn.before.commit, turn.commit)

    def turn(self, since: str, now: Tree, holds: Callable[[Tree], object]) -> Turn | None:
        """Where something that no longer holds stopped. None if it did not hold at `since`."""
        if holds(self.tree(self.head)):
            return Turn(self.tree(self.head), now, None)
        line = self._once(self._line_from, since)
        low, high = 0, len(line) - 1
        if not high or not holds(self._glance(since)):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if holds(self._glance(line[middle])) else (low, middle)
        return Turn(self._glance(line[low]), self._glance(line[high]), line[high])

    def _glance(self, commit: str) -> CommitTree:
        """A tree that is not worth keeping."""
        return self._trees.get(commit) or CommitTree(self.git, self.words, commit)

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
        line = [self.head]
        while line[-1] in parents:
            line.append(next((c for c in parents[line[-1]] if c in parents), since))
        return line[::-1]

    def _main_line(self) -> dict[str, int]:
        """The time of each commit, oldest first."""
        args = ("rev-list", "--first-parent", "--timestamp", f"-{_COMMITS_READ}", self.head, "--")
        rows = map(str.split, reversed((self.git.run(*args) or "").splitlines()))
        return {commit: int(time) for time, commit in rows}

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
