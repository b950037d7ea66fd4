"""The search box."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import Size
from textual.message import Message
from textual.reactive import Reactive
from textual.widgets import Input, Label

from aimem.store.base.errors import QUERY_LIMIT
from aimem.tui.look.text import MUTED, line
from aimem.tui.widgets.keys import NEXT_MATCH, PREVIOUS_MATCH


class _QueryInput(Input):
    virtual_size = Reactive(Size(0, 0))  # Textual's would lay out the screen for each letter.


class SearchBar(Horizontal):
    BLANK = True
    BINDINGS = [NEXT_MATCH, PREVIOUS_MATCH]

    class Stepped(Message):
        def __init__(self, rows: int) -> None:
            super().__init__()
            self.rows = rows

    def __init__(self) -> None:
        super().__init__()
        self.input = _QueryInput(
            placeholder="Search: words, !not, tier:, topic:, file:, is:stale",
            compact=True,
            max_length=QUERY_LIMIT.size,
        )
        self._note = Label(id="corrections")

    def compose(self) -> ComposeResult:
        yield Label("/", id="slash")
        yield self.input
        yield self._note

    def show_corrections(self, corrections: list[str]) -> None:
        note = line(f"read as: {' '.join(corrections)}" if corrections else "", MUTED)
        if note != self._note.content:
            self._note.update(note, layout=False)

    def action_move(self, rows: int) -> None:
        self.post_message(self.Stepped(rows))
