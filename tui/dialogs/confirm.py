"""Shows what is about to happen, and asks."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.tui.dialogs.dialog import ACCEPT, CANCEL, Dialog
from aimem.tui.look.diffs import unified
from aimem.tui.look.text import hanging, lines, paragraphs, prose
from aimem.tui.widgets.keys import key, relabelled
from aimem.tui.widgets.pane import Drawing, Pane

YES = key("dialog.yes", "y", "answer(True)", "yes", "Go ahead")
NO = key("dialog.no", "n", "answer(False)", "no", "Do not")


class Confirm(Dialog[bool]):
    HEADING = "Questions"
    BINDINGS = [YES, NO, ACCEPT, CANCEL]

    def __init__(
        self, title: str, drawing: Drawing, yes: str, no: str = "", *, final: bool = False
    ) -> None:
        """`no` is offered only if it means something other than cancelling.

        What is `final` cannot be undone, so a stray Enter does not agree to it.
        """
        super().__init__(title)
        self._drawing, self._final = drawing, final
        self._labels = [(YES, yes), (NO, no), (CANCEL, CANCEL.description)]

    def compose_body(self) -> ComposeResult:
        yield Pane(self._drawing, id="question")

    def offered_keys(self) -> Sequence[Binding]:
        return [relabelled(binding, label) for binding, label in self._labels if label]

    def action_accept(self) -> None:
        if not self._final:
            self.close(True)

    def action_answer(self, answer: bool) -> None:
        self.close(answer)


def drawing_of_diff(diff: str, notes: Sequence[str] = ()) -> Drawing:
    rows = unified(diff) if diff else []

    def wrapped(row: Content, width: int) -> Content:
        return hanging(row[:1] + " ", row[1:], width) if row.plain[:1] in "+- " else row

    return lambda width: paragraphs(
        [
            lines(wrapped(row, width) for row in rows),
            lines(prose(note).stylize_before("$warning") for note in notes),
        ]
    )
