"""Chooses one of many, narrowed by typing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import clamp
from textual.widgets import Input

from aimem.tui.dialogs.dialog import ACCEPT, CANCEL, Dialog
from aimem.tui.look.text import muted, prose_line, spread, with_matches
from aimem.tui.widgets.keys import NEXT_MATCH, PREVIOUS_MATCH
from aimem.tui.widgets.rows import Rows

T = TypeVar("T")


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    label: str
    note: str = ""


class Picker(Dialog[T]):
    HEADING = "Lists that narrow as you type"
    BINDINGS = [ACCEPT, NEXT_MATCH, PREVIOUS_MATCH, CANCEL]

    def __init__(
        self,
        title: str,
        choices: Sequence[Choice[T]],
        current: T | None = None,
        on_move: Callable[[T], None] = lambda _: None,
    ) -> None:
        super().__init__(title)
        self._choices, self._on_move = choices, on_move
        self._first = next((i for i, choice in enumerate(choices) if choice.value == current), 0)
        self._words: list[str] = []
        self.input = Input(placeholder="Type to narrow", compact=True)
        self._rows: Rows[Choice[T]] = Rows(self._draw, id="choices")
        self._rows.can_focus = False

    def compose_body(self) -> ComposeResult:
        yield self.input
        yield self._rows

    def on_mount(self) -> None:
        self.offer(self._choices, self._first)

    def on_input_changed(self, changed: Input.Changed) -> None:
        words = changed.value.casefold().split()
        if words != self._words:
            self._words = words
            self.narrow()

    def narrow(self) -> None:
        self.offer(self.matching())

    def matching(self) -> list[Choice[T]]:
        """The choices that hold every typed word, led by those that start with what was typed."""
        typed = " ".join(self._words)
        matching = [
            choice
            for choice in self._choices
            if all(word in f"{choice.label} {choice.note}".casefold() for word in self._words)
        ]
        return sorted(matching, key=lambda choice: not choice.label.casefold().startswith(typed))

    def offer(self, choices: Sequence[Choice[T]], cursor: int = 0) -> None:
        self._rows.styles.height = clamp(len(choices), 1, self.app.size.height * 3 // 5)
        self._rows.show(choices, cursor, empty=muted("Nothing matches."))
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if choice := self._rows.current:
            self._on_move(choice.value)

    def on_rows_clicked(self) -> None:
        self.action_accept()

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_move(self, rows: int) -> None:
        self._rows.action_move(rows)

    def action_accept(self) -> None:
        if choice := self._rows.current:
            self.close(choice.value)

    def _draw(self, choice: Choice[T], width: int) -> Content:
        label = " " + with_matches(prose_line(choice.label), self._words)
        note = prose_line(choice.note).stylize_before("$muted")
        return spread(label, note.truncate(width // 2, ellipsis=True), width)
