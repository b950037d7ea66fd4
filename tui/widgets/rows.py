"""A list that draws only the rows in sight, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from textual import events
from textual.content import Content, Span
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style

from aimem.tui.look.text import joined
from aimem.tui.widgets.frame import Sides, read_frame
from aimem.tui.widgets.keys import MOVES
from aimem.tui.widgets.pane import to_segments

T = TypeVar("T")
_MARGIN = 2  # Rows kept in sight beyond the cursor.


class _Row(NamedTuple):
    """All that decides how a row looks. Two `Content`s are equal if their text is."""

    text: str
    spans: tuple[Span, ...]
    style: Style


class Rows(ScrollView, Generic[T], inherit_bindings=False):
    BINDINGS = [*MOVES]
    COMPONENT_CLASSES = {"rows--cursor"}
    ALLOW_SELECT = False
    can_focus = True

    class Event(Message):
        def __init__(self, rows: "Rows[T]") -> None:
            super().__init__()
            self._rows = rows

        @property
        def control(self) -> ScrollView:
            return self._rows

    class Moved(Event):
        """The user moved the cursor."""

    class Clicked(Event):
        def __init__(self, rows: "Rows[T]", times: int) -> None:
            super().__init__(rows)
            self.times = times

    def __init__(self, draw: Callable[[T, int], Content], *, id: str, classes: str = "") -> None:
        """`draw` gives an item's row, for a width."""
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._empty = Content()
        self._drawn: dict[tuple[int, bool], _Row] = {}  # By index, and whether it is current.
        self._lines: dict[_Row, Strip] = {}
        self._sides: Sides | None = None
        self.items: Sequence[T] = ()
        self.cursor = 0

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T], cursor: int = 0, empty: Content | None = None) -> None:
        """Replace the items. `empty` says what to do next when there are none."""
        self.items, self._empty = items, empty or Content()
        self.virtual_size = Size(0, len(items))
        self.place_cursor(cursor)
        self.redraw()

    def show_in_place(self, items: Sequence[T], cursor: int, empty: Content | None = None) -> None:
        """Replace the items, keeping the cursor on the same line of the screen."""
        top = self.scroll_offset.y + cursor - self.cursor
        self.virtual_size = Size(0, len(items))
        self.scroll_to(y=top, animate=False, force=True)
        self.show(items, cursor, empty)

    def place_cursor(self, index: int) -> None:
        self.refresh_line(self.cursor)
        self.cursor = max(min(index, len(self.items) - 1), 0)
        self.refresh_line(self.cursor)
        if self.size.height:
            margin = _MARGIN if self.size.height > 4 * _MARGIN else 0
            around = Region(0, self.cursor - margin, 1, 2 * margin + 1)
            self.scroll_to_region(around, animate=False, force=True, immediate=True, x_axis=False)

    def action_move(self, rows: int) -> None:
        before = self.cursor
        self.place_cursor(self.cursor + rows)
        if self.cursor != before:
            self.post_message(self.Moved(self))

    def action_move_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_move_to_end(self, direction: int) -> None:
        self.action_move(direction * len(self.items))

    def on_resize(self) -> None:
        self.redraw()  # Advice is placed by the height.
        self.place_cursor(self.cursor)

    def on_click(self, click: events.Click) -> None:
        offset = click.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < len(self.items):
            self.action_move(index - self.cursor)
            self.post_message(self.Clicked(self, click.chain))

    def redraw(self) -> None:
        """Draw the rows afresh: something that `draw` depends on has changed."""
        self._drawn = {}
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn, self._lines = {}, {}

    def render_lines(self, crop: Region) -> list[Strip]:
        top, sides, height, bottom = read_frame(self, super().render_lines)
        drawn, lines = (self._drawn, self._lines) if sides == self._sides else ({}, {})
        first = self.scroll_offset.y
        places = [(index, index == self.cursor) for index in range(first, first + height)]
        self._sides = sides
        self._drawn = {at: drawn.get(at) or self._row(at[0], sides.room) for at in places}
        # One more letter in a search leaves many rows as they were, if not where they were.
        rows = self._drawn.values()
        self._lines = {row: lines.get(row) or self._line(row, sides) for row in rows}
        whole = [*top, *(self._lines[row] for row in rows), *bottom]
        return [line.crop(crop.x, crop.right) for line in whole[crop.y : crop.bottom]]

    def render_line(self, y: int) -> Strip:
        """Textual draws only the frame."""
        return Strip([])

    def _line(self, row: _Row, sides: Sides) -> Strip:
        content = Content(row.text, list(row.spans), strip_control_codes=False)
        line = sides.around(to_segments(self, content, row.style, sides.room))
        for line_filter in self.get_line_filters():
            line = line.apply_filter(line_filter, self.background_colors[1])
        return line

    def _row(self, index: int, width: int) -> _Row:
        style = self.visual_style
        if index >= len(self.items):
            row = Content() if self.items else self._advice(index, width)
        elif index != self.cursor:
            row = joined(" ", self._draw(self.items[index], width - 2))
        else:
            row = joined(("▸", "$primary"), self._draw(self.items[index], width - 2))
            style = self.get_visual_style("rows--cursor")
            if self.get_component_styles("rows--cursor").text_style.reverse:
                # Textual's style leaves this out. Each colour would become a patch of background.
                row, style = row.without_spans, style + Style(reverse=True)
        return _Row(row.plain, tuple(row.spans), style)

    def _advice(self, y: int, width: int) -> Content:
        advice = self._empty.wrap(max(width - 4, 1))
        top = int(self.size.height > len(advice))
        return "  " + advice[y - top] if 0 <= y - top < len(advice) else Content()
