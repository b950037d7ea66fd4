"""Works the real app as a user does: by keys, and by what the screen shows."""

import asyncio
from contextlib import asynccontextmanager, suppress

from textual.events import Key
from textual.keys import _character_to_key, key_to_character
from textual.worker import WorkerError

from aimem.tui.app import AimemApp

_PATIENCE = 90  # Seconds. Only a failing test waits this long.


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        """Send the keys all at once, as a fast typist does, and wait for their whole effect."""
        with self.app.batch_update():  # Painting between keys would only make the tests slow.
            self.send(*keys)
            await self._caught_up()
        await self.settle()

    def send(self, *keys):
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(Key(name, key if len(key) == 1 else key_to_character(key)))

    async def _caught_up(self):
        caught_up = asyncio.ensure_future(self.app.keyboard.caught_up())
        async with asyncio.timeout(_PATIENCE):
            while not (caught_up.done() or self._ended):
                await asyncio.wait([caught_up], timeout=0.05)
        caught_up.cancel()

    async def settle(self):
        async with asyncio.timeout(_PATIENCE):
            while not self._ended:
                await self._caught_up()
                await self.pilot.pause(0)
                busy = [w for w in self.app.workers if w.group in ("refresh", "sync")]
                if not busy:
                    return
                for worker in busy:
                    with suppress(WorkerError):
                        await worker.wait()

    async def until(self, condition):
        """Wait for something that comes without a key, such as another process's write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while not condition():
                    await self.pilot.pause(0.05)
        assert condition(), self.screen
        await self.settle()

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def click(self, text):
        """Click where the screen first shows this text."""
        y, row = next((y, row) for y, row in enumerate(self.screen.split("\n")) if text in row)
        await self.pilot.click(offset=(row.index(text), y))
        await self.settle()

    @property
    def _ended(self):
        return self.app.return_code is not None

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def status(self):
        return self.app.screen.status.message.plain

    @property
    def key_bar(self):
        return self.app.screen.query_one("KeyBar").render().plain

    @property
    def listed(self):
        return [memory.text for memory in self.app.screen_stack[0].browser.memories.items]

    @property
    def current(self):
        return self.app.screen_stack[0].browser.memories.current.text


@asynccontextmanager
async def opened(store, query="", size=(120, 32)):
    app = AimemApp(store, query)
    with app.opened_stores:
        async with app.run_test(size=size) as pilot:
            user = User(pilot)
            await user.settle()
            yield user
