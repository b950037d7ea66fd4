"""The frame of a dialog."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen

from aimem.tui.look.text import line
from aimem.tui.widgets.keys import key
from aimem.tui.widgets.page import Page

T = TypeVar("T")
ACCEPT = key("dialog.accept", "enter", "accept", "ok", "Accept", show=True)
CANCEL = key("dialog.cancel", "escape", "back", "cancel", "Close without a change", show=True)


class Dialog(Page[T], ModalScreen[T]):
    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = line(self._title)
            yield from self.compose_body()
            yield from self.compose_foot()

    def compose_body(self) -> ComposeResult:
        yield from ()

    def offered_keys(self) -> Sequence[Binding]:
        return super().offered_keys()[:-1]  # The key for help is text here.

    def submit(self, save: Callable[[], Awaitable[T | None]]) -> None:
        """Close with what `save` gives. If that is None or a failure, keep all that was typed."""

        async def attempt() -> None:
            if (saved := await save()) is not None:
                self.close(saved)

        self.app.perform(attempt)
