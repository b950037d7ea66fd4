"""Asks for one line of text, and acts on it."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.widgets import Input

from aimem.store.base.text import one_line
from aimem.tui.dialogs.dialog import ACCEPT, CANCEL, Dialog
from aimem.tui.look.text import prose
from aimem.tui.widgets.pane import Sheet

T = TypeVar("T")


class Prompt(Dialog[T]):
    BINDINGS = [ACCEPT, CANCEL]

    def __init__(self, title: str, advice: str, save: Callable[[str], T], value: str = "") -> None:
        super().__init__(title)
        self._advice, self._save = advice, save
        self._input = Input(one_line(value), compact=True)

    def compose_body(self) -> ComposeResult:
        yield Sheet(lambda _: prose(self._advice).stylize_before("$muted"), id="advice")
        yield self._input

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        typed = self._input.value.strip()
        self.submit(lambda: self.app.call(self._save, typed))
