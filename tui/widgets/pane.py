"""Text that scrolls, and is laid out afresh for each width."""

from collections.abc import Callable

from rich.segment import Segment
from textual.content import Content
from textual.geometry import Size, clamp
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from aimem.tui.widgets.keys import MOVES

Drawing = Callable[[int], Content]  # Given the width.
_SCROLLBAR = 1
_DIALOG_FRAME = 9  # Rows.


class Sheet(Widget):
    """As high as its drawing."""

    def __init__(self, drawing: Drawing = lambda _: Content(), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawing = drawing
        self._drawn: dict[int, Content] = {}

    def show(self, drawing: Drawing) -> None:
        self._drawing, self._drawn = drawing, {}
        self.refresh(layout=True)

    def _for_width(self, width: int) -> Content:
        if width not in self._drawn:
            self._drawn[width] = self._drawing(max(width, 1))
        return self._drawn[width]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self._for_width(width).get_height(self.styles.get_rules(), width) if width else 0

    def render(self) -> Content:
        return self._for_width(self.size.width)


class Pane(ScrollView, inherit_bindings=False):
    """One widget rather than a sheet in a container, which would take two paints and a layout."""

    BINDINGS = [*MOVES]
    ALLOW_SELECT = False
    can_focus = True

    def __init__(
        self, drawing: Drawing = lambda _: Content(), *, id: str, classes: str = ""
    ) -> None:
        super().__init__(id=id, classes=classes)
        self._drawing = drawing
        self._rows: list[Content] = []
        self._width = 0

    def show(self, drawing: Drawing, *, from_top: bool = True) -> None:
        self._drawing = drawing
        self._lay_out(self._width)
        if from_top:
            self.scroll_to(y=0, animate=False)

    def on_resize(self) -> None:
        if self._width != self.size.width:
            self._lay_out(self.size.width)
        self._set_height()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """For a dialog, which grows with its content until its frame would leave the screen."""
        rows = self._rows if width == self._width else self._wrapped(width)
        return clamp(len(rows), 1, viewport.height - _DIALOG_FRAME)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        row = self._rows[index] if index < len(self._rows) else Content()
        width = max(self._width - _SCROLLBAR, 0)
        return Strip(to_segments(self, row, self.visual_style, width), width)

    def action_move(self, rows: int) -> None:
        self.scroll_to(y=self.scroll_y + rows, animate=False)

    def action_move_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_move_to_end(self, direction: int) -> None:
        self.action_move(direction * self.virtual_size.height)

    def _lay_out(self, width: int) -> None:
        self._width, self._rows = width, self._wrapped(width)
        self._set_height()
        self.refresh()

    def _set_height(self) -> None:
        """A change of size costs a layout, so all that fits has the same size."""
        self.virtual_size = Size(0, max(len(self._rows), self.size.height))

    def _wrapped(self, width: int) -> list[Content]:
        room = width - _SCROLLBAR
        if room < 1:
            return []
        rows = self._drawing(room).split("\n", allow_blank=True)
        return [
            part for row in rows for part in (row.wrap(room) if row.cell_length > room else [row])
        ]


def to_segments(widget: Widget, row: Content, style: Style, width: int) -> list[Segment]:
    """A row of that width, in the theme's colours."""
    if not row.plain.strip():
        return [Segment(" " * width, style.rich_style)]
    fitted = row.truncate(width, ellipsis=True, pad=True)
    pieces = fitted.render(style, end="", parse_style=widget.app.stylesheet.parse_style)
    return [Segment(text, piece_style.rich_style) for text, piece_style in pieces]
