"""The slow work that is under way. Threads write here; the status line reads at its own pace."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_WORTH_SHOWING = 0.3  # Seconds. Anything quicker would only flicker.
_LULL = 0.3  # Seconds without a typed letter, after which work that can wait goes on.


class Stopped(Exception):
    """Raised in a thread, as it reports progress, once nobody waits for its work."""


@dataclass(eq=False)
class Activity:
    label: str
    done: int = 0
    total: int = 0
    wanted: bool = True
    started: float = field(default_factory=time.monotonic)

    def advance(self, done: int, total: int) -> None:
        if not self.wanted:
            raise Stopped
        self.done, self.total = done, total


class Activities:
    def __init__(self) -> None:
        self._running: list[Activity] = []
        self._typing_until = 0.0

    def note_typing(self) -> None:
        self._typing_until = time.monotonic() + _LULL

    async def lull(self) -> None:
        """Wait for a pause in the typing."""
        while (left := self._typing_until - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def give_way(self) -> None:
        """The same wait for a thread, which would otherwise halve the speed of each search."""
        while (left := self._typing_until - time.monotonic()) > 0:
            time.sleep(left)

    @contextmanager
    def running(self, label: str) -> Iterator[Activity]:
        activity = Activity(label)
        self._running.append(activity)
        try:
            yield activity
        finally:
            activity.wanted = False
            self._running.remove(activity)

    def latest(self) -> Activity | None:
        since = time.monotonic() - _WORTH_SHOWING
        return next((each for each in reversed(self._running) if each.started <= since), None)
