"""Keeps something on screen up to date, without ever reading it twice at once."""

import asyncio

from textual.widget import Widget

from aimem.tui.host import Host, Work, start


class Refresher:
    """However many requests come in while the work runs, it then runs once more."""

    def __init__(self, host: Host, owner: Widget, work: Work) -> None:
        self._host, self._owner, self._work = host, owner, work
        self._idle = asyncio.Event()
        self._idle.set()
        self.outdated = False  # Set while the work runs, this says its answer is no longer wanted.

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def request(self) -> None:
        self.outdated = True
        if not self.busy:
            self._idle.clear()
            start(self._owner, "refresh", self._run)

    async def finished(self) -> None:
        await self._idle.wait()

    async def _run(self) -> None:
        try:
            while self.outdated:
                self.outdated = False
                with self._host.reporting():
                    await self._work()
        finally:
            self._idle.set()
