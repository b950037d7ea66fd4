"""Verdicts that are kept, each with the files that it depends on."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from aimem.store.base.files import stamp
from aimem.store.base.git import Checkout, GitError, git_bytes
from aimem.store.base.model import (
    RAW_CAPTURES,
    STATUSES,
    USER,
    Check,
    Finding,
    Memory,
    ReadBy,
    Status,
)
from aimem.store.db.connection import Cache

PRESENT = "present"  # Stands for a stamp where a file need only be there.
GIT_STATE = ""  # Stands for a path where a verdict rests on HEAD and the index.
STATUS = (
    *("status", "--porcelain", "-z"),
    *("--untracked-files=all", "--no-renames", "--ignore-submodules"),
)
_RULES = 6  # Raise it when verdicts would come out differently, so that old ones are dropped.
_MOST_IN_MEMORY = 200_000


class Verdict(NamedTuple):
    signature: int  # Of the memory as it was judged.
    findings: list[Any]
    dependencies: dict[str, str]  # A stamp for each path.
    whole_tree: str = ""  # Set where any file could overturn it, as when something is absent.
    read_by: list[Any] | None = None

    def stands(self, signature: int, disk: Disk, whole_tree: Callable[[], str] | None) -> bool:
        """`whole_tree` gives the tree's fingerprint, for those who can wait for git."""
        if self.signature != signature or not disk.bears_out(self.dependencies):
            return False
        return not (whole_tree and self.whole_tree) or self.whole_tree == whole_tree()

    @property
    def check(self) -> Check:
        findings = tuple([Finding(*finding) for finding in self.findings])
        statuses = {finding.status for finding in findings}
        if statuses & {"unchecked", "unfound"}:  # Then it cannot be said that what it names exists.
            statuses.discard("ok")
        worst = max(statuses, key=STATUSES.index, default=STATUSES[0])
        return Check(worst, findings, ReadBy(*self.read_by) if self.read_by else None)


def digest(*parts: object) -> str:
    import hashlib  # It is slow to import, and most reads need none.

    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def stamps_digest(paths: Iterable[str], stamp_of: Callable[[str], str]) -> str:
    return digest(*sorted((path, stamp_of(path)) for path in paths))


def changed_paths(status: str) -> list[str]:
    """Those in git's answer to `STATUS`."""
    return [entry[3:] for entry in status.split("\0") if entry]


def git_refusal(checkout: Checkout) -> str | None:
    """git's reason, if it will not read the checkout's repository."""
    try:
        if checkout.repository:
            asked = "HEAD^{tree}" if checkout.head else "--git-dir"
            git_bytes(checkout.root, "rev-parse", asked)
            git_bytes(checkout.root, "ls-files", "--", ".gitignore")  # It reads the index.
    except GitError as error:
        return str(error).split(" failed: ", 1)[-1].removeprefix("fatal: ")
    return None


def signature(memory: Memory) -> int:
    return zlib.crc32(
        f"{memory.text}{memory.source!r}{memory.anchors}".encode(errors="surrogatepass")
    )


class Disk:
    """The disk at one instant: no file is asked for its stamp twice."""

    def __init__(self, checkout: Checkout) -> None:
        self._repository = checkout.repository
        self._root = str(checkout.root)
        self._stamps: dict[str, str] = {}

    def stamp(self, path: str) -> str:
        if path not in self._stamps:
            found = stamp(os.path.join(self._root, path)) if path != GIT_STATE else self._git()
            self._stamps[path] = found
        return self._stamps[path]

    def bears_out(self, dependencies: Mapping[str, str]) -> bool:
        for path, then in dependencies.items():
            if then == PRESENT:  # A link that leads nowhere has no stamp, but is there.
                if not (self.stamp(path) or os.path.lexists(os.path.join(self._root, path))):
                    return False
            elif self.stamp(path) != then:
                return False
        return True

    def _git(self) -> str:
        repository = self._repository
        if repository is None:
            return ""
        return f"{repository.head()} {repository.branch()} {stamp(repository.git_dir / 'index')}"


class VerdictCache:
    """One checkout's verdicts. They are also held in memory, as the cache may be read-only."""

    def __init__(self, checkout: Checkout, cache: Cache) -> None:
        repository = checkout.repository
        self._checkout, self._cache = checkout, cache
        self._suffix = f"{_RULES}:{checkout.number}:{bool(repository and repository.shallow)}"
        self._own: dict[str, Verdict] = {}
        self._unsaved: dict[str, Status | None] = {}
        self._watched: dict[str, str] = {}
        self.defers = False

    def space(self, name: str) -> str:
        return f"verify {name} {self._suffix}"

    def get(self, ids: Iterable[str]) -> dict[str, Verdict]:
        ids = list(ids)
        stored = self._cache.get_many(self.space("verdicts"), ids)
        found = {id: Verdict(*value) for id, value in stored.items()}
        return found | {id: self._own[id] for id in ids if id in self._own}

    def put(self, verdicts: Mapping[str, Verdict], before: Mapping[str, Verdict]) -> None:
        cache = self._cache
        checks = {id: verdict.check for id, verdict in verdicts.items() if verdict.findings}
        problems = {id: check.status for id, check in checks.items() if check.problems}
        if settled := [id for id in verdicts if id in before and id not in problems]:
            cache.drop(self.space("problems"), settled)
        cache.put_many(self.space("problems"), problems)
        cache.put_many(
            self.space("watched"), {id: 1 for id, v in verdicts.items() if v.dependencies}
        )
        cache.put_many(self.space("verdicts"), verdicts)
        last = next(reversed(list(verdicts)), None)
        is_saved = last is None or cache.get(self.space("verdicts"), last) == list(verdicts[last])
        for id, verdict in verdicts.items():
            if is_saved or len(self._own) > _MOST_IN_MEMORY:
                self._own.pop(id, None)
                self._unsaved.pop(id, None)
            else:
                self._own[id], self._unsaved[id] = verdict, problems.get(id)

    def problems(self) -> dict[str, Status]:
        known = self._cache.get_many(self.space("problems")) | self._unsaved
        return {id: status for id, status in known.items() if status}

    def watched_ids(self) -> set[str]:
        """The memories whose verdict a change on disk could overturn."""
        return {*self._cache.get_many(self.space("watched")), *self._own}

    def watch(self, dependencies: Mapping[str, str]) -> None:
        for path, then in dependencies.items():
            if then != PRESENT or path not in self._watched:
                self._watched[path] = then

    def disk_changed(self) -> bool:
        """True once for each change to what the watched verdicts rest on."""
        disk = Disk(self._checkout)
        changed = [p for p, then in list(self._watched.items()) if not disk.bears_out({p: then})]
        self._watched.update({path: disk.stamp(path) for path in changed})
        return bool(changed)


def is_inferred(memory: Memory) -> bool:
    """Whether its claims are read from its words, for want of recorded anchors."""
    if memory.source:
        return True
    # Captured output tells what happened, which stays true whatever becomes of the files.
    return memory.anchors is None and not memory.is_global and memory.kind not in RAW_CAPTURES


def describes_code(memory: Memory) -> bool:
    """An agent's note is about the code of one moment. A team's line outlives many edits."""
    return memory.kind == "note" and memory.created_by != USER
