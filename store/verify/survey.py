"""Opens a scene to judge by, and keeps what cannot change from one to the next."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aimem.store.context import Context
from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.objects import Git, OutOfTime
from aimem.store.verify.disk.trees import WorkTree
from aimem.store.verify.disk.words import WordFinder
from aimem.store.verify.scene import Scene

_LATELY = 2.0  # Seconds.


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


class Survey:
    """One for each open store. It serves one thread at a time."""

    def __init__(self, ctx: Context) -> None:
        self._checkout = ctx.checkout
        self._git = Git(ctx.root)
        self.words = WordFinder()
        self._lock = threading.Lock()
        self._history: History | None = None
        self._lately: tuple[float, WorkTree] | None = None

    @contextmanager
    def scene(self, deadline: float | None = None) -> Iterator[Scene]:
        wait = -1 if deadline is None else max(deadline - time.monotonic(), 0)
        if not self._lock.acquire(timeout=wait):
            raise OutOfTime
        try:
            self._git.deadline = deadline
            head = self._checkout.head
            if not (self._history and self._history.head == head):
                self._history = History(self._git, self.words, head) if head else None
                self._lately = None
            place = digest(str(self._checkout.root), self._checkout.branch)
            now = WorkTree(self._git, self.words, in_git=self._checkout.repository is not None)
            yield Scene(now, self._history, place)
        finally:
            self._git.close()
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
    return digest(*sorted((path, now.stamp(path)) for path in paths))
