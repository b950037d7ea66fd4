"""Shares long work among the cores, by forking. A copy starts with all that has been read so far.

The work must change nothing but caches: only its results come back, and what it has parsed.
Whatever a copy fails to bring back is done here, so an error is raised as if there were no copies.
"""

from __future__ import annotations

import gc
import mmap
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, Generic, NoReturn, TypeVar

from aimem.store.verify.blobs import BlobIndex, Git

T = TypeVar("T")
R = TypeVar("R")

# Windows cannot fork, and the system libraries of macOS may not survive it.
_CAN_FORK = sys.platform == "linux" and hasattr(os, "memfd_create")
_MOST_COPIES = 3  # Each takes memory.
_WORTHWHILE = 0.15  # Seconds of work. Less is not worth a copy.


def _idle_cores() -> int:
    """A copy repeats some of the work, so on a busy machine it would only slow things down."""
    with open("/proc/loadavg") as load:
        running = max(int(load.read().split()[3].partition("/")[0]), 1)  # We are one.
    return min(len(os.sched_getaffinity(0)) - 1, (os.cpu_count() or 1) - running)


def _is_only_thread() -> bool:
    """A copy would wait for ever on a lock that another thread held. Python may not know of all."""
    return len(os.listdir("/proc/self/task")) == 1


class Workers:
    def __init__(self, git: Git, index: BlobIndex) -> None:
        self._git, self._index = git, index
        self._started = time.monotonic()
        self._original: int | None = None  # In a copy, the process that it works for.

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """In order. Neighbours mostly go to the same process, so put together what shares files."""
        started = weighed = time.monotonic()
        for done, item in enumerate(items):
            if (now := time.monotonic()) - weighed >= _WORTHWHILE / 5:
                weighed, left = now, len(items) - done
                is_long = left > 1 and (now - started) * left >= _WORTHWHILE * done
                if is_long and (copies := self._room()):
                    yield from self._shared(work, items[done:], copies + 1)
                    return
            self._end_if_orphaned()
            yield work(item)

    @contextmanager
    def meanwhile(self, work: Callable[[], R]) -> Iterator[Callable[[], R]]:
        """Gives the way to wait for its result."""
        # Nothing tells how long it will take, but for how long the rest has.
        if time.monotonic() - self._started < 4 * _WORTHWHILE or not self._room():
            yield work
            return
        with closing(self._copy(lambda: {0: work()})) as copy:
            yield lambda: found[0] if (found := copy.results()) else work()

    def _room(self) -> int:
        """How many copies may be made now."""
        if _CAN_FORK and self._git.deadline is None and not self._index.is_detached:
            with suppress(OSError, ValueError, IndexError):
                return max(min(_idle_cores(), _MOST_COPIES), 0) if _is_only_thread() else 0
        return 0

    def _end_if_orphaned(self) -> None:
        if self._original and self._original != os.getppid():
            os._exit(1)

    def _shared(self, work: Callable[[T], R], items: Sequence[T], ways: int) -> list[R]:
        count = len(items)

        def share(start: int, end: int) -> dict[int, R]:
            """Its own stretch, and then the far ends of the others'."""
            results = {}
            for number in chain(range(start, end), reversed(range(count))):
                if not taken[number]:  # Two may take the same at once, which does no harm.
                    taken[number] = 1
                    self._end_if_orphaned()
                    results[number] = work(items[number])
            return results

        with mmap.mmap(-1, count) as taken, ExitStack() as stack:
            own, *others = (
                partial(share, count * n // ways, count * (n + 1) // ways) for n in range(ways)
            )
            copies = [stack.enter_context(closing(self._copy(other))) for other in others]
            results = own()
            for copy in copies:
                results |= copy.results()
        return [results[n] if n in results else work(item) for n, item in enumerate(items)]

    def _copy(self, work: Callable[[], dict[int, R]]) -> _Copy[R]:
        original = os.getpid()

        def alone() -> dict[int, R]:
            self._original = original
            with closing(self._git):
                return work()

        self._git.close()  # Two readers of one git process would take each other's answers.
        return _Copy(alone, self._index)


class _Copy(Generic[R]):
    """A forked process, or nothing if the system has none to give."""

    def __init__(self, work: Callable[[], dict[int, R]], index: BlobIndex) -> None:
        self._index = index
        self._pid, self._answer = 0, None
        # Until the copy is in `_serve`, Ctrl-C would unwind it through the original's code.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            with suppress(OSError):
                index.share()
                # Not a pipe, which would keep the copy alive until it was read.
                self._answer = open(os.memfd_create("results"), "w+b")  # noqa: SIM115
                self._pid = os.fork() or self._serve(work, mask)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def results(self) -> dict[int, R]:
        """Waits for them. Empty if it failed."""
        if not (self._wait() and self._answer):
            return {}
        self._answer.seek(0)
        unpickled: tuple[dict[int, R], dict[str, list[Any]]] = pickle.load(self._answer)
        results, unsaved = unpickled
        self._index.unsaved |= unsaved
        return results

    def close(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._wait()
        if self._answer:
            self._answer.close()

    def _wait(self) -> bool:
        """Whether it did its work."""
        status = None
        with suppress(ChildProcessError):  # The program that we are part of may reap its children.
            status = os.waitpid(self._pid, 0)[1] if self._pid else None
        self._pid = 0
        return status == 0

    def _serve(self, work: Callable[[], dict[int, R]], mask: Iterable[int]) -> NoReturn:
        """It never returns to the caller's code, which would close what the original has open."""
        code = 1
        try:
            assert self._answer
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            gc.freeze()  # A collection would copy every page, and run the original's finalisers.
            self._index.detach()
            pickle.dump((work(), self._index.unsaved), self._answer, pickle.HIGHEST_PROTOCOL)
            self._answer.flush()
            code = 0
        finally:
            os._exit(code)
