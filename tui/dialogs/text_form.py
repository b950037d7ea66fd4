"""A form for a few lines of text, and what all forms share: nothing typed is lost by accident."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.widgets import TextArea

from aimem.store.base.text import printable
from aimem.tui.dialogs.dialog import CANCEL, Dialog
from aimem.tui.widgets.keys import key

T = TypeVar("T")
SAVE = key("form.save", "ctrl+s", "save", "save", "Save", show=True)


class Form(Dialog[T]):
    HEADING = "Forms"
    BINDINGS = [SAVE, CANCEL]

    def __init__(self, title: str, text: str, example: str = "") -> None:
        super().__init__(title)
        self.text = TextArea(
            printable(text), placeholder=example, compact=True, highlight_cursor_line=False
        )
        self._safe_to_drop: list[object] = []

    def compose_body(self) -> ComposeResult:
        yield self.text

    def on_mount(self) -> None:
        self.text.move_cursor(self.text.document.end)
        self._safe_to_drop.append(self.typed())

    def typed(self) -> object:
        return self.text.text

    def action_back(self) -> None:
        if self.typed() in self._safe_to_drop:
            self.close()
        else:
            self._safe_to_drop.append(self.typed())
            self.app.say("This is not saved. Cancel again to discard it.", "note")


class TextForm(Form[T]):
    def __init__(self, title: str, text: str, save: Callable[[str], T]) -> None:
        super().__init__(title, text)
        self._save = save

    def action_save(self) -> None:
        text = self.text.text.strip()
        self.submit(lambda: self.app.call(self._save, text))
