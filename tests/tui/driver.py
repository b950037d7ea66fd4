"""Works the real app as a user does: by keys, and by what the screen shows."""

import asyncio
from contextlib import asynccontextmanager, suppress

from textual.binding import Binding
from textual.events import Callback, Key
from textual.keys import key_to_character
from textual.messages import InvokeLater, Prompt
from textual.worker import WorkerError

from aimem.tui.app import AimemApp

PATIENCE = 90  # Seconds. Only a failing test waits this long.
_WAITING = Callback | InvokeLater | Prompt  # Messages that waiting itself sends.


def _key_name(character):
    separators = {",": "comma", " ": "space"}
    return separators.get(character) or next(iter(Binding.make_bindings([(character, "")]))).key


class User:
    def __init__(self, pilot, events):
        self.pilot, self.app, self._events = pilot, pilot.app, events

    async def press(self, *keys):
        """Send the keys all at once, as a fast typist does, and wait for their whole effect."""
        with self.app.batch_update():  # Painting between keys would only make the tests slow.
            self.send(*keys)
            await self._caught_up()
        await self.settle()

    def send(self, *keys):
        for key in keys:
            name = _key_name(key) if len(key) == 1 else key
            self.app.post_message(Key(name, key if len(key) == 1 else key_to_character(key)))

    async def _caught_up(self):
        await self._unless_ended(self.app.keyboard.caught_up())

    async def _unless_ended(self, waiting):
        task = asyncio.ensure_future(waiting)
        async with asyncio.timeout(PATIENCE):
            while not (task.done() or self._ended):
                await asyncio.wait([task], timeout=0.05)
        task.cancel()

    async def settle(self):
        """Wait until nothing is left to do, and all of it is laid out and drawn.

        No thread is at work on return, so a test may then change what the app reads.
        """
        async with asyncio.timeout(PATIENCE):
            while not self._ended:
                self._events.clear()
                await self._caught_up()
                for worker in self._busy:
                    with suppress(WorkerError):
                        await worker.wait()
                await self._drawn()
                if not (self._events or self._busy or self._shows_progress):
                    return

    async def _drawn(self):
        if self._ended:
            return
        await self.pilot.pause(0)
        drawn = asyncio.Event()
        self.app.screen.call_after_refresh(drawn.set)
        await self._unless_ended(drawn.wait())
        await self.pilot.pause(0)  # For what that frame has set off, such as a scrollbar.

    @property
    def _busy(self):
        return [worker for worker in self.app.workers if worker.group in ("refresh", "sync")]

    @property
    def _shows_progress(self):
        """On a slow machine any work is shown, and stays until the status line next looks."""
        return any(screen.status.progress for screen in self.app.screen_stack)

    async def until(self, condition):
        """Wait for something that comes without a key, such as another process's write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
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
    def strips(self):
        """The rows of the screen, with their styles. Textual's public way gives only a picture."""
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    def row(self, text):
        """The first row that shows this text, as far as the frames on either side of it."""
        parts = (part for row in self.screen.split("\n") for part in row.split("││"))
        return " ".join(next((part for part in parts if text in part), "").strip("│").split())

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
    app, events = AimemApp(store, query), []

    def note(message):
        if not isinstance(message, _WAITING):
            events.append(type(message))

    with app.opened_stores:
        async with app.run_test(size=size, message_hook=note) as pilot:
            user = User(pilot, events)
            await user.settle()
            yield user
