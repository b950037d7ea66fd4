"""The app: it applies the settings, and opens the main screen."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial

import textual.screen
from rich.console import RenderableType
from textual.binding import Binding
from textual.filter import LineFilter

from aimem.store import Store
from aimem.store.base.text import one_line
from aimem.tui.host import Host, start
from aimem.tui.screens.main import MainScreen
from aimem.tui.terminal import Terminal
from aimem.tui.theming import Theming
from aimem.tui.widgets.keys import EVERYWHERE, PALETTE
from aimem.tui.widgets.page import Page

_FRAME = 0.004  # Seconds.
_ENDING_POLL = 0.2


class AimemApp(Host):
    TITLE = "aimem"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # Ours answers each key at once, so it can be typed ahead into.
    BINDINGS = [*EVERYWHERE, Binding("ctrl+c", "quit")]

    def __init__(self, store: Store, query: str = "", terminal: Terminal | None = None) -> None:
        # Textual takes colour away, rather than greying it, only from the terminal's own palette.
        super().__init__(store, ansi_color=True if "NO_COLOR" in os.environ else None)
        self._terminal = terminal
        self._query = one_line(query)
        self._theming = Theming(self)
        self._theme_trouble = self._theming.start()
        if self.keymap:
            from aimem.tui.keymap import check_keymap

            check_keymap(self.keymap, store.home.settings)

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self._query)

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Textual would look through every line that it paints for colours to translate."""
        return super().get_line_filters() if self.no_color else ()

    def on_mount(self) -> None:
        self.set_keymap(self.keymap)
        self.set_interval(1, self._theming.follow_file)
        if terminal := self._terminal:
            start(self, "ending", partial(self._quit_when_asked, terminal))
        if self._theme_trouble:
            self.say(self._theme_trouble, "error")

    def on_unmount(self) -> None:
        self.preferences.save()

    def panic(self, *renderables: RenderableType) -> None:
        """A read that fails because the terminal has gone is no reason to drop a write."""
        if not (renderables and self._terminal and self._terminal.ending()):
            super().panic(*renderables)

    async def _quit_when_asked(self, terminal: Terminal) -> None:
        while not terminal.ending():
            await asyncio.sleep(_ENDING_POLL)
        typed_ahead = start(self, "ending", self.keyboard.caught_up)
        while not (typed_ahead.is_finished or terminal.insists):
            await asyncio.sleep(_ENDING_POLL / 10)
        self.exit()

    def action_help(self) -> None:
        from aimem.tui.dialogs.help import Help
        from aimem.tui.keymap import key_groups

        groups, here = key_groups(), getattr(self.screen, "HEADING", "")
        first = {here: groups[here]} if here in groups else {}
        self.perform(lambda: self.ask(Help(first | groups)))

    def action_palette(self) -> None:
        from aimem.tui.dialogs.picker import Choice, Picker

        screen = self.screen
        own = screen.declared_keys() if isinstance(screen, Page) else []
        choices = [
            Choice(binding, binding.tooltip, self.shown_keys(binding)[0])
            for binding in (*own, *EVERYWHERE)
            if binding != PALETTE
        ]

        async def choose() -> None:
            if binding := await self.ask(Picker("Commands", choices)):
                await self.run_action(binding.action, screen)

        self.perform(choose)

    def action_pick_theme(self) -> None:
        self.perform(self._theming.pick)


def run(store: Store, query: str = "") -> None:
    """Run the app until it is closed, and raise what ended it, if anything did."""
    # Results would wait up to 17 ms for the frame after their letter's. Idle frames cost nothing.
    textual.screen.UPDATE_PERIOD = _FRAME  # type: ignore[misc]
    terminal = Terminal()
    app = AimemApp(store, query, terminal)
    # Closing the runner waits for the threads, before the stores that they use are closed.
    with terminal.taken(), app.opened_stores, asyncio.Runner() as runner:
        app.run(loop=runner.get_loop())
    if app.failure:
        raise app.failure
    if number := terminal.ending():
        raise SystemExit(128 + number)
