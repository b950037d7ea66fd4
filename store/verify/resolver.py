"""The interface that each kind of anchor implements, and the repository that it judges by."""

from __future__ import annotations

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.git import Checkout
from aimem.store.base.model import Finding
from aimem.store.db.connection import Cache
from aimem.store.verify.blobs import BlobIndex, Git, OutOfTime
from aimem.store.verify.cache import PRESENT, digest, git_refusal, stamps_digest
from aimem.store.verify.commits import BreakingChange, History
from aimem.store.verify.ecosystems import Unreadable
from aimem.store.verify.moves import PathOutcome, follow_path
from aimem.store.verify.trees import Tree, WorkTree

if TYPE_CHECKING:
    from aimem.store.verify.claims import Line
    from aimem.store.verify.commits import Past

Holds = Callable[[Tree], object]
_LATELY = 2.0  # Seconds.


class Claim(NamedTuple):
    """Words that may name something. They count only if they resolved when they were written."""

    kind: str
    subject: str
    form: str = ""  # How it is written, in its resolver's terms.
    name: str = ""  # The name in it, where that is not the whole subject.
    said: str = ""  # The value that it gives the subject, if it gives one.
    owner: str = ""  # The type or module that it is written as a member of.
    role: str = ""  # Its part in the statement, in its resolver's terms.
    bases: tuple[str, ...] = ()  # What it is read against: folders, or the words around a number.
    folder: str = ""
    is_needed: bool = True  # If not, the statement is no worse for its being gone.
    first_line: int = 0  # Where it begins, if it takes in the lines above.
    line: int = 0
    start: int = 0  # The columns that a fix replaces.
    end: int = 0

    @property
    def key(self) -> str:
        """The same for claims that resolve alike."""
        return "\n".join([*self[:7], *self.bases, "?" * (not self.is_needed)])


class Resolution(NamedTuple):
    """How a claim resolved. It is stored as `Anchor.seen`, and syncs to other clones."""

    path: str = ""
    name: str = ""
    line: int = 0
    value: str = ""
    form: str = ""
    loose: bool = False  # A namesake could have matched, so history must be asked which was meant.
    example: bool = False  # The statement can do without it.
    said: str = ""
    commit: str = ""
    checkout: str = ""  # A hash of the working tree and branch where it was seen on disk.
    owner: str = ""
    kind: str = ""  # Of the definition that it resolved to.
    body: str = ""  # A digest of the code that it describes, if a change to that matters.
    reader: str = ""  # Who read the memory against the code,
    read_at: str = ""  # at which commit,
    read: str = ""  # and the digest of the code that they read.
    confirmed: str = ""  # The finding that somebody vouched against,
    wording: str = ""  # and the key of the text that they vouched for.

    def as_json(self) -> dict[str, Any]:
        return {field: value for field, value in self._asdict().items() if value}

    @classmethod
    def from_json(cls, seen: Mapping[str, Any]) -> Resolution:
        """Another device or an import wrote it, so nothing in it is taken on trust."""
        types = {field: type(default) for field, default in cls._field_defaults.items()}
        resolution = cls(**{k: v for k, v in seen.items() if type(v) is types.get(k)})
        return resolution if is_commit_id(resolution.commit) else resolution._replace(commit="")


def is_commit_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40,64}", text))


class Resolver(ABC):
    kind: str
    is_quiet = False  # Whether its holding says too little to be told.
    searches_code = False  # Whether tracing it means reading every earlier version of the code.

    @abstractmethod
    def claims(self, line: Line) -> Iterable[Claim]:
        """What the line may refer to."""

    @abstractmethod
    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """How the claim resolves in a tree, past or present."""

    @abstractmethod
    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """How it stands now. None where another anchor of the memory says all there is to say."""

    def words(self, name: str) -> Iterable[str]:
        """The words that the code will be searched for, given a claim or a resolution's name."""
        return ()

    def digest(self, seen: Resolution, tree: Tree) -> str:
        """Changes with the substance of what it names. Empty if being there is all there is."""
        return ""

    def is_described(self, claim: Claim, seen: Resolution, tree: Tree) -> bool:
        """Whether a note that makes this claim surely speaks of what `digest` covers."""
        return False

    def would_hold(self, claim: Claim, now: Tree) -> bool:
        """Whether it would be no alarm even if it had once resolved, so history is not asked."""
        return False

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        """A quick no for words that never resolved."""
        return True

    def never_seen(self, claim: Claim, repo: RepoState) -> Finding | None:
        """A hint, if words that did not resolve were plainly meant to."""
        return None

    def _claim(self, line: Line, start: int, end: int, **fields: Any) -> Claim:
        fields.setdefault("subject", line.text[start:end])
        return Claim(
            self.kind, folder=line.folder, line=line.number, start=start, end=end, **fields
        )

    def _holds(self, subject: str, path: str, line: int = 0) -> Finding:
        return Finding(self.kind, subject, "ok", path=path, path_line=line or None)


class NeverHere(Exception):
    """Neither this checkout nor its history ever held the thing."""


class RepoState:
    def __init__(
        self, now: WorkTree, history: History | None, checkout: str, refusal: str | None = None
    ) -> None:
        self.refusal = refusal  # Why git would not read the repository. Only the disk is left.
        self.now = now
        self.history = history
        self.checkout = checkout
        self.dependencies: dict[str, str] = {}  # The files that the current verdict rests on.

    def depend_on(self, path: str) -> None:
        self.dependencies[path] = self.now.stamp(path)

    def depend_on_presence(self, path: str) -> None:
        self.dependencies.setdefault(path, PRESENT)

    def held_since(self, seen: Resolution, holds: Holds) -> str | None:
        """A commit of this history that had the thing; None if it was only ever on this disk."""
        if history := self.history:
            fork = seen.commit and history.fork_point(seen.commit)
            # A rebase or a squash gives the same work other commits.
            rewritten = (c for p in [seen.path] for c in history.versions(p))
            for commit in chain([fork] if fork else [], [history.head], rewritten):
                if _leniently(holds)(history.tree(commit)):
                    return commit
            # What was not committed when it was written may have been taken to a new branch.
            taken = (_leniently(holds)(history.tree(tip)) for tip in history.offshoots(seen.commit))
            if seen.checkout != self.checkout or any(taken):
                raise NeverHere
        return None

    def breaking_change(self, seen: Resolution, holds: Holds) -> BreakingChange | None:
        """The change that ended it, if git knows of one."""
        since = self.held_since(seen, holds)
        history, holds = self.history, _leniently(holds)
        if history is None or since is None:
            return None
        # To ask each version means to parse it. Most often it ended when its line first changed.
        lines = history.tree(since).text(seen.path).split("\n") if since == seen.commit else []
        if line := "".join(lines[seen.line - 1 : seen.line]).strip():
            edit = history.breaking_change(since, self.now, lambda t: line in t.text(seen.path))
            if edit and edit.commit and holds(edit.after):
                since = edit.commit
            elif edit and edit.commit and holds(edit.before) and not holds(history.at_head):
                return edit
        return history.breaking_change(since, self.now, holds)

    def outcome(self, seen: Resolution, path: str | None = None) -> PathOutcome:
        """What became of a path that is not there."""
        lost = path or seen.path
        since = self.held_since(seen._replace(path=lost), lambda tree: tree.kind_of(lost))
        if self.history is None or since is None:
            return PathOutcome()
        return follow_path(self.history, self.now, lost, since)

    def then(self, seen: Resolution) -> Tree | None:
        """The tree in which it was seen, if this clone has it."""
        known = self.history and seen.commit and self.history.fork_point(seen.commit)
        return self.history.tree(seen.commit) if self.history and known else None


def when(change: BreakingChange | None) -> str:
    return change.when if change else "since it was written"


def _leniently(holds: Holds) -> Holds:
    def lenient(tree: Tree) -> object:
        with suppress(Unreadable):
            return holds(tree)
        return False

    return lenient


class RepoReader:
    """One for each open store. It serves one thread at a time."""

    def __init__(self, checkout: Checkout, cache: Cache) -> None:
        self._checkout = checkout
        self._git = Git(checkout.root)
        self.index = BlobIndex(cache, checkout.number)
        self._lock = threading.Lock()
        self._history: History | None = None
        self._lately: tuple[float, WorkTree] | None = None

    @contextmanager
    def state(self, deadline: float | None = None) -> Iterator[RepoState]:
        wait = -1 if deadline is None else max(deadline - time.monotonic(), 0)
        if not self._lock.acquire(timeout=wait):
            raise OutOfTime
        try:
            self._git.deadline = deadline
            head = self._checkout.head
            refusal = None
            if not (self._history and self._history.head == head):
                refusal = git_refusal(self._checkout)
                self._history = History(self._git, self.index, head) if head else None
                self._history = None if refusal else self._history
                self._lately = None
            place = digest(str(self._checkout.root), self._checkout.branch)
            in_git = self._checkout.repository is not None and not refusal
            now = WorkTree(self._git, self.index, in_git=in_git)
            yield RepoState(now, self._history, place, refusal)
        finally:
            self._git.close()
            self.index.save()
            self._lock.release()

    def check_time(self) -> None:
        self._git.time_left()

    def lately(self, now: WorkTree) -> WorkTree:
        """The working tree of a moment ago, so that a run of searches does not read it for each.

        It is only asked what a note could mean, never whether that still holds.
        """
        if not self._lately or time.monotonic() - self._lately[0] > _LATELY:
            kept = self._lately[1] if self._lately else now
            is_current = kept.derive(fingerprint) == now.derive(fingerprint)
            self._lately = time.monotonic(), kept if is_current else now
        return self._lately[1]


def fingerprint(now: WorkTree) -> str:
    """Changes with any file that is not ignored, given the same HEAD and index."""
    paths = now.files if now.uncommitted is None else now.uncommitted
    return stamps_digest(paths, now.stamp)
