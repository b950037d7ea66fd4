"""Delivers keys one at a time, so that typing ahead means what typing slowly does.

Left alone, Textual sends each key to whatever has the focus as it arrives. After a quick `/pin`,
the `p` would reach the list before the `/` had moved the focus to the search box.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App
from textual.events import Event, Key
from textual.message_pump import MessagePump
from textual.widgets import Input


class Keyboard:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._typed: asyncio.Queue[Event] = asyncio.Queue()
        self._delivering: Event | None = None
        self._holds = 0
        self._interrupted = False  # Whether Ctrl+C was pressed during the action under way.
        self.free = asyncio.Event()  # Set while no action is under way.
        self.free.set()

    def admits(self, event: Event) -> bool:
        """Whether it is this key's turn. If not, it is kept and posted again when it is."""
        if event is self._delivering:
            return True
        if self._holds and isinstance(event, Key) and event.key == "ctrl+c":
            if self._interrupted:  # Each key ahead of it may have a stuck lock to wait out.
                self._app.exit()
            self._interrupted = True
        self._typed.put_nowait(event)
        return False

    def hold(self) -> None:
        """Keep keys waiting until `release`: an action is under way."""
        self._holds += 1
        self.free.clear()

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            self._interrupted = False
            self.free.set()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let keys through while an action waits for the user."""
        self.release()
        try:
            yield
        finally:
            self.hold()

    async def deliver_keys(self) -> None:
        in_word = False
        while True:
            event = await self._typed.get()
            if self._holds or (in_word and not self._is_letter(event)):
                await self._settle()
            # Letters reach a field in order and leave the focus there, so none waits for the last.
            in_word = self._is_letter(event)
            self._delivering = event
            self._app.post_message(event)
            await (_handled(self._app) if in_word else self._settle())
            self._typed.task_done()

    async def caught_up(self) -> None:
        """Wait until every key typed so far has had its whole effect."""
        await _handled(self._app)
        await self._typed.join()
        await self._settle()

    def _is_letter(self, event: Event) -> bool:
        in_field = bool(self._app.screen_stack) and isinstance(self._app.focused, Input)
        return in_field and isinstance(event, Key) and event.is_printable

    async def _settle(self) -> None:
        while self._app.screen_stack:
            await self.free.wait()
            # A key goes from the app to the focused widget and bubbles back to a binding, whose
            # action may post a message that makes the same trip.
            await _handled(self._app)
            for _ in range(2):
                for node in self._focus_path():
                    await _handled(node)
            if not self._holds:
                return

    def _focus_path(self) -> list[MessagePump]:
        screens = self._app.screen_stack
        return list((screens[-1].focused or screens[-1]).ancestors_with_self) if screens else []


async def _handled(node: MessagePump) -> None:
    """Wait until the node has handled all that was posted to it, or is gone."""
    reached = asyncio.get_running_loop().create_future()
    # Textual inspects each callback's signature, and parses a built-in's from text.
    if node.is_running and node.call_later(lambda: reached.set_result(None)):
        watched = [reached] if isinstance(node, App) else [reached, node.task]
        await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
