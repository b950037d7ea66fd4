"""A list that draws only the rows in sight, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style

from aimem.tui.widgets.keys import MOVES
from aimem.tui.widgets.pane import to_strip

T = TypeVar("T")
_ROWS_KEPT = 256
_MARGIN = 2  # Rows kept in sight beyond the cursor.


class Rows(ScrollView, Generic[T], inherit_bindings=False):
    BINDINGS = [*MOVES]
    COMPONENT_CLASSES = {"rows--cursor"}
    ALLOW_SELECT = False
    can_focus = True
    virtual_size = Reactive(Size(0, 0))  # Textual's would lay out the screen for each new length.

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
        self._drawn: LRUCache[tuple[int, bool, int], Strip] = LRUCache(_ROWS_KEPT)
        self.items: Sequence[T] = ()
        self._width = 0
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

    def watch_virtual_size(self, size: Size) -> None:
        self._scroll_update(size)

    def on_resize(self) -> None:
        self.place_cursor(self.cursor)

    def on_click(self, click: events.Click) -> None:
        offset = click.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < len(self.items):
            self.action_move(index - self.cursor)
            self.post_message(self.Clicked(self, click.chain))

    def redraw(self) -> None:
        """Draw the rows afresh: something that `draw` depends on has changed."""
        self._drawn.clear()
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._width = self.scrollable_content_region.width  # Too slow to work out for each row.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self._width
        if not self.items:
            return to_strip(self, self._advice(y, width), self.visual_style, width)
        key = (min(index, len(self.items)), index == self.cursor, width)
        if key not in self._drawn:
            self._drawn[key] = self._row(index, width)
        return self._drawn[key]

    def _row(self, index: int, width: int) -> Strip:
        row = self._draw(self.items[index], width - 2) if index < len(self.items) else Content()
        if index != self.cursor:
            return to_strip(self, " " + row, self.visual_style, width)
        style = self.get_visual_style("rows--cursor")
        row = Content.styled("▸", "$primary") + row
        if self.get_component_styles("rows--cursor").text_style.reverse:
            # Textual leaves this out of the style. Each colour would become a patch of background.
            row, style = row.without_spans, style + Style(reverse=True)
        return to_strip(self, row, style, width)

    def _advice(self, y: int, width: int) -> Content:
        advice = self._empty.wrap(max(width - 4, 1))
        top = int(self.size.height > len(advice))
        return "  " + advice[y - top] if 0 <= y - top < len(advice) else Content()
