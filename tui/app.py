"""The app: it takes the terminal, applies the keymap and the theme, and opens the main screen."""

import asyncio
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import textual.screen
from rich.console import RenderableType
from textual.binding import Binding
from textual.filter import LineFilter
from textual.keys import format_key

from aimem.store import InvalidInput, Refused, Store
from aimem.store.base.text import one_line
from aimem.tui.base_app import BaseApp
from aimem.tui.keys import BACK, EVERYWHERE, MAIN_KEYS, MOVES, PALETTE, SHARED, UNBOUND, YIELDING
from aimem.tui.main_screen import MainScreen
from aimem.tui.theming import ThemeSwitcher
from aimem.tui.widgets import BaseScreen, FullScreen

_KEYS, _DISPLAY = 0, 1  # File descriptors.
_HANGUP = 1  # SIGHUP, which Windows lacks.
_ENDINGS = signal.valid_signals() & {_HANGUP, signal.SIGINT, signal.SIGTERM}
_MODIFIERS = {"ctrl", "alt", "shift", "super", "meta"}
_NAMED_KEYS = {
    *("up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *("enter", "escape", "tab", "space", "backspace", "delete", "insert"),
    *(f"f{number}" for number in range(1, 25)),
}
_FRAME = 0.004  # Seconds.
_ENDING_POLL = 0.2


class _Display(io.FileIO):
    def write(self, data: Any) -> int:
        """A failure would end Textual's writing thread, and the app would wait for it for ever."""
        try:
            return super().write(data)
        except OSError:
            return len(data)


class Terminal:
    """The terminal, which may go away, and the signals that ask the app to end."""

    def __init__(self) -> None:
        if not os.isatty(_KEYS):
            raise Refused(
                "The app reads keys from a terminal, and its input is not one. "
                "Run it without `<` or a pipe, or add --print."
            )
        self._signal = 0
        self.asked_twice = False  # Whether the app was asked to end a second time.

    def ending(self) -> int:
        """The signal that asks the app to end, or 0. A terminal that is gone counts as a hangup."""
        return self._signal or (0 if os.isatty(_KEYS) else _HANGUP)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Meanwhile a signal is only noted, so that it cuts no write short."""
        with ExitStack() as restoring:
            for number in _ENDINGS:
                if signal.getsignal(number) != signal.SIG_IGN:
                    restoring.callback(signal.signal, number, signal.signal(number, self._note))
            # Textual draws on this stream, even if `2>` has sent it to a file.
            restoring.callback(setattr, sys, "__stderr__", sys.__stderr__)
            display = io.BufferedWriter(_Display(_DISPLAY, "w", closefd=False))
            sys.__stderr__ = io.TextIOWrapper(display, "utf-8", "replace")  # type: ignore[misc]
            yield

    def _note(self, number: int, _frame: object) -> None:
        # One closed terminal can send several hangups.
        self.asked_twice |= bool(self._signal) and number != _HANGUP
        self._signal = self._signal or number


def _screens_with_keys() -> list[type[BaseScreen[Any]]]:
    """These are imported only for help, or to check a keymap."""
    from aimem.tui.agents import AgentsScreen, GapScreen
    from aimem.tui.audit import AuditScreen
    from aimem.tui.dialogs import Confirm, Picker
    from aimem.tui.forms import Form
    from aimem.tui.handoff import HandoffScreen
    from aimem.tui.prune import PruneScreen
    from aimem.tui.review import StagedScreen
    from aimem.tui.sessions import SessionsScreen, TurnsScreen
    from aimem.tui.timeline import TimelineScreen

    return [
        StagedScreen,
        AgentsScreen,
        GapScreen,
        HandoffScreen,
        SessionsScreen,
        TurnsScreen,
        AuditScreen,
        PruneScreen,
        TimelineScreen,
        Form,
        Picker,
        Confirm,
    ]


def key_groups() -> dict[str, Sequence[Binding]]:
    """All keys, under the headings that help gives them."""
    from aimem.tui.navigation import GROUPS

    return {
        **{heading: list(actions) for heading, actions in GROUPS.items()},
        "Everywhere": [*MOVES, BACK, *EVERYWHERE],
        **{screen.HEADING: screen.declared_keys() for screen in _screens_with_keys()},
    }


def check_keymap(keymap: Mapping[str, str], path: Path) -> None:
    """Refuse an unknown action or key, and a key that two actions of one screen would share."""
    ids = {str(binding.id) for group in key_groups().values() for binding in group}
    for id, keys in keymap.items():
        if id not in ids:
            close = get_close_matches(id, ids, n=1)
            advice = f"Did you mean {close[0]}?" if close else "docs/reference/app.md lists them."
            raise InvalidInput(f"{path}: keys: {id} is not an action. {advice}")
        for key in _split(keys):
            if not _is_key(key):
                raise InvalidInput(
                    f'{path}: keys: {id}: "{key}" is not a key. Write "P", "ctrl+o" or "comma".'
                )
    keymap = _without_taken_keys(keymap)
    _check_clashes([*MAIN_KEYS, *MOVES, *EVERYWHERE], keymap, path)
    for screen in _screens_with_keys():
        if issubclass(screen, FullScreen):
            _check_clashes([*screen.declared_keys(), *MOVES, *EVERYWHERE], keymap, path)


def _check_clashes(bindings: Sequence[Binding], keymap: Mapping[str, str], path: Path) -> None:
    shared = {(first.id, second.id) for first, second in SHARED.items()}
    owners: dict[str, str | None] = {}
    for binding in bindings:
        for key in _split(keymap.get(str(binding.id), binding.key)):
            shown = format_key(key)
            owner = owners.setdefault(shown, binding.id)
            if owner != binding.id and key != UNBOUND and (owner, binding.id) not in shared:
                raise InvalidInput(
                    f'{path}: keys: "{key}" is both {owner} and {binding.id}. Give one another key.'
                )


def _without_taken_keys(keymap: Mapping[str, str]) -> dict[str, str]:
    """An action whose own key the settings give to another is left to the palette."""
    main = {binding.id for binding in (*MAIN_KEYS, *MOVES, *EVERYWHERE)}
    taken = {key: id for id, keys in keymap.items() if id in main for key in _split(keys)}
    displaced = [
        binding
        for binding in YIELDING
        if taken.get(binding.key) not in (None, SHARED.get(binding, binding).id)
    ]
    return {str(binding.id): UNBOUND for binding in displaced} | dict(keymap)


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",")]


def _is_key(key: str) -> bool:
    *modifiers, name = key.split("+") if len(key) > 1 else [key]
    return set(modifiers) <= _MODIFIERS and (name in _NAMED_KEYS or len(format_key(name)) == 1)


class AimemApp(BaseApp):
    TITLE = "aimem"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # Ours answers each key at once, so it can be typed ahead into.
    BINDINGS = [*EVERYWHERE, Binding("ctrl+c", "quit")]

    def __init__(self, store: Store, query: str = "", terminal: Terminal | None = None) -> None:
        # Textual takes colour away, rather than greying it, only from the terminal's own palette.
        super().__init__(store, ansi_color=True if "NO_COLOR" in os.environ else None)
        self._terminal = terminal
        self._query = one_line(query)
        self._themes = ThemeSwitcher(self)
        self._theme_trouble = self._themes.start()
        if self.keymap:
            check_keymap(self.keymap, store.home.settings)
            self.keymap = _without_taken_keys(self.keymap)

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self._query)

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Textual would look through every line that it paints for colours to translate."""
        return super().get_line_filters() if self.no_color else ()

    def on_mount(self) -> None:
        self.set_keymap(self.keymap)
        self.set_interval(1, self._themes.follow_file)
        if terminal := self._terminal:
            self.start(partial(self._quit_when_asked, terminal), "ending")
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
        typed_ahead = self.start(self.keyboard.caught_up, "ending")
        while not (typed_ahead.is_finished or terminal.asked_twice):
            await asyncio.sleep(_ENDING_POLL / 10)
        self.exit()

    def action_help(self) -> None:
        from aimem.tui.dialogs import Help

        groups, here = key_groups(), getattr(self.screen, "HEADING", "")
        first = {here: groups[here]} if here in groups else {}
        self.perform(lambda: self.ask(Help(first | groups)))

    def action_palette(self) -> None:
        from aimem.tui.dialogs import Choice, Picker

        screen = self.screen
        own = screen.declared_keys() if isinstance(screen, BaseScreen) else []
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
        self.perform(self._themes.pick)


def run(store: Store, query: str = "") -> None:
    """Run the app until it is closed, and raise what ended it, if anything did."""
    # Results would wait up to 17 ms for the frame after their letter's. Idle frames cost nothing.
    textual.screen.UPDATE_PERIOD = _FRAME  # type: ignore[misc]
    terminal = Terminal()
    app = AimemApp(store, query, terminal)
    # Closing the runner waits for the threads, before the stores that they use are closed.
    with terminal.guarded(), app.opened_stores, asyncio.Runner() as runner:
        app.run(loop=runner.get_loop())
    if app.failure:
        raise app.failure
    if number := terminal.ending():
        raise SystemExit(128 + number)
