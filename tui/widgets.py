"""What screens are built from: panes, lists, the bars around them, and a base class."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content, Span
from textual.geometry import Region, Size, clamp
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from aimem.store import Store
from aimem.tui.base_app import AwaitedScreen, BaseApp, StatusChanged
from aimem.tui.drawing import Arrangement, Block, dotted, gauge, joined, muted, plain, spread
from aimem.tui.keys import BACK, HELP, MOVES

Drawing = Callable[[int], Content]  # Given the width.
Arranger = Callable[[int], Iterable[Block]]
_SCROLLBAR = 1
_DIALOG_FRAME = 9  # Rows.
T = TypeVar("T")
Item = TypeVar("Item")
_MARGIN = 2  # Rows kept in sight beyond the cursor.
_GAP = Content("  ")
_WIDTHS = [(0, "-narrow"), (100, "-wide"), (150, "-widest")]


class TextBlock(Widget):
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


class Scroller(ScrollView, inherit_bindings=False):
    """Answers the keys that move up and down."""

    BINDINGS = [*MOVES]
    ALLOW_SELECT = False
    can_focus = True

    def action_move(self, rows: int) -> None:
        self.scroll_to(y=self.scroll_y + rows, animate=False)

    def action_move_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_move_to_end(self, direction: int) -> None:
        self.action_move(direction * self.virtual_size.height)


class Pane(Scroller):
    """Text that scrolls. A text block in a container would take two paints and a layout."""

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
        wrapped = (row.wrap(room) if row.cell_length > room else [row] for row in rows)
        return [part for parts in wrapped for part in parts]


def to_segments(widget: Widget, row: Content, style: Style, width: int) -> list[Segment]:
    """A row of that width, in the theme's colours."""
    if not row.plain.strip():
        return [Segment(" " * width, style.rich_style)]
    fitted = row.truncate(width, ellipsis=True, pad=True)
    pieces = fitted.render(style, end="", parse_style=widget.app.stylesheet.parse_style)
    return [Segment(text, piece_style.rich_style) for text, piece_style in pieces]


class Sides(NamedTuple):
    """What lies to the left and right of each row, the scrollbar's place included."""

    left: tuple[Segment, ...]
    right: tuple[Segment, ...]
    room: int  # Cells between them.


class _Row(NamedTuple):
    """All that decides how a row looks. Two `Content`s are equal if their text is."""

    text: str
    spans: tuple[Span, ...]
    style: Style


class Rows(Scroller, Generic[T]):
    """A list that draws only the rows in sight, so that its length costs nothing."""

    COMPONENT_CLASSES = {"rows--cursor"}

    class Moved(Message):
        """The user moved the cursor."""

    @dataclass
    class Clicked(Message):
        times: int

    def __init__(self, draw: Callable[[T, int], Content], *, id: str, classes: str = "") -> None:
        """`draw` gives an item's row, for a width."""
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._empty = Content()
        self._drawn: dict[tuple[int, bool], _Row] = {}  # By number, and whether it is current.
        self._lines: dict[_Row, Strip] = {}
        self._sides: Sides | None = None
        self.items: Sequence[T] = ()
        self.cursor = 0
        self._arranger: Arranger | None = None
        self._arranged: Arrangement | None = None
        self._width = 0

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(
        self,
        items: Sequence[T],
        cursor: int = 0,
        empty: Content | None = None,
        arranger: Arranger | None = None,
        *,
        in_place: bool = False,
    ) -> None:
        """Replace the items. `empty` says what to do next when there are none.

        Each takes one row, unless an `arranger` lays them out. `in_place` keeps the cursor on the
        same line of the screen.
        """
        line = self._span(self.cursor).start - self.scroll_offset.y
        self.items, self._empty, self._arranger = items, empty or Content(), arranger
        self._width = self.size.width
        room = self._width - _SCROLLBAR - 2
        self._arranged = Arrangement(arranger(room)) if arranger and room > 0 else None
        self.virtual_size = Size(0, self._arranged.height if self._arranged else len(items))
        if in_place:
            top = self._span(min(cursor, len(items) - 1)).start - line
            self.scroll_to(y=top, animate=False, force=True, immediate=True)
        self.place_cursor(cursor)
        self.redraw()

    def place_cursor(self, index: int) -> None:
        self.cursor = max(min(index, len(self.items) - 1), 0)
        self.refresh()
        if height := self.size.height:
            span, margin = self._span(self.cursor), _MARGIN if height > 4 * _MARGIN else 0
            top = span.start - margin if self.cursor else 0
            top = min(max(top, span.stop - height), span.start)
            around = Region(0, top, 1, min(span.stop + margin - top, height))
            self.scroll_to_region(around, animate=False, force=True, immediate=True, x_axis=False)

    def action_move(self, rows: int) -> None:
        before, top, height = self.cursor, self.scroll_offset.y, self.size.height
        is_end = not 0 <= before + rows < len(self.items)
        span = self._span(before)
        hidden = span.stop - top - height if rows > 0 else top - span.start
        if abs(rows) == 1 and self._arranged and (is_end or 0 < hidden < len(span)):
            return super().action_move(rows * max(height // 2, 1))  # What is left to read of it.
        self.place_cursor(before + rows)
        if self.cursor != before:
            self.post_message(self.Moved())

    def action_move_page(self, direction: int) -> None:
        row = self._span(self.cursor).start + direction * max(self.size.height - 1, 1)
        self.action_move(self._item_near(row) - self.cursor or direction)

    def on_resize(self) -> None:
        if self._arranger and self._width != self.size.width:
            self.show(self.items, self.cursor, self._empty, self._arranger)
        self.redraw()  # Advice is placed by the height.
        self.place_cursor(self.cursor)

    def on_click(self, click: events.Click) -> None:
        offset = click.get_content_offset(self)
        index = self._item_near(offset.y + self.scroll_offset.y) if offset is not None else -1
        if 0 <= index < len(self.items):
            self.place_cursor(index)
            self.post_message(self.Moved())
            self.post_message(self.Clicked(click.chain))

    def _span(self, index: int) -> range:
        spans = self._arranged.spans if self._arranged else ()
        return spans[index] if 0 <= index < len(spans) else range(index, index + 1)

    def _item_near(self, row: int) -> int:
        return self._arranged.item_near(row) if self._arranged else row

    def redraw(self) -> None:
        """Draw the rows afresh: something that `draw` depends on has changed."""
        self._drawn = {}
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn, self._lines = {}, {}

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual works out the border again for each row, which is a third of a list's paint."""
        (width, height), gutter = self.region.size, self.gutter
        room = self.scrollable_content_region.width
        *top, one = super().render_lines(Region(0, 0, width, gutter.top + 1))
        bottom = super().render_lines(Region(0, height - gutter.bottom, width, gutter.bottom))
        sides = Sides(tuple(one.crop(0, gutter.left)), tuple(one.crop(gutter.left + room)), room)
        drawn, lines = (self._drawn, self._lines) if sides == self._sides else ({}, {})
        first, last = self.scroll_offset.y, self.scroll_offset.y + height - gutter.height
        current = self._span(self.cursor)
        places = [(number, number in current) for number in range(first, last)]
        self._sides = sides
        self._drawn = {at: drawn.get(at) or self._row(*at, sides.room) for at in places}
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
        segments = to_segments(self, content, row.style, sides.room)
        line = Strip([*sides.left, *segments, *sides.right], self.region.width)
        for line_filter in self.get_line_filters():
            line = line.apply_filter(line_filter, self.background_colors[1])
        return line

    def _row(self, number: int, is_current: bool, width: int) -> _Row:
        style = self.visual_style
        if self._arranged and number < self._arranged.height:
            row = self._arranged.row(number)
        elif not self._arranged and number < len(self.items):
            row = self._draw(self.items[number], width - 2)
        else:
            row, is_current = Content() if self.items else self._advice(number, width), False
        is_first = is_current and number == self._span(self.cursor).start
        row = joined(("▸", "$primary") if is_first else " ", row)
        if is_current and self.items:
            style = self.get_visual_style("rows--cursor")
            if self.get_component_styles("rows--cursor").text_style.reverse:
                # Textual's style leaves this out. Each colour would become a patch of background.
                row, style = row.without_spans, style + Style(reverse=True)
        return _Row(row.plain, tuple(row.spans), style)

    def _advice(self, y: int, width: int) -> Content:
        advice = self._empty.wrap(max(width - 4, 1))
        top = int(self.size.height > len(advice))
        return " " + advice[y - top] if 0 <= y - top < len(advice) else Content()


class TitleBar(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._place = Content()
        self._figures: Sequence[Content] = ()

    def show(self, place: Content, figures: Sequence[Content] = ()) -> None:
        """When the screen is narrow, the last figures give way."""
        self._place, self._figures = place, figures
        self.refresh()

    def render(self) -> Content:
        left = dotted([plain("aimem", "bold $primary"), self._place])
        figures = list(self._figures)
        while figures[1:] and left.cell_length + dotted(figures).cell_length >= self.size.width:
            figures.pop()
        return spread(left, dotted(figures), self.size.width)


class StatusLine(TextBlock):
    """The outcome of the last action, or else the progress of slow work."""

    app: BaseApp

    def __init__(self) -> None:
        super().__init__()
        self.message = Content()
        self.progress = Content()

    def on_mount(self) -> None:
        self.set_interval(0.2, self._follow_progress)

    def say(self, message: Content) -> None:
        if message or self.message:
            self.message = message
            self.show(self._draw)

    def _follow_progress(self) -> None:
        progress = Content()
        if (activity := self.app.activities.latest()) and activity.total:
            count = muted(f" {activity.done:,}/{activity.total:,}")
            bar = gauge(activity.done, activity.total, 12)
            progress = muted(f"{activity.label} ") + bar + count
        elif activity:
            progress = muted(f"{activity.label}…")
        if progress != self.progress:
            self.progress = progress
            self.show(self._draw)

    def _draw(self, width: int) -> Content:
        if self.message.cell_length + self.progress.cell_length >= width:
            return self.message
        return spread(self.message, self.progress, width)


class KeyBar(Widget):
    """As many keys as fit. Those for going back and for help always stay. A click presses one."""

    app: BaseApp
    ALLOW_SELECT = False

    def __init__(self, offered: Callable[[], Sequence[Binding]]) -> None:
        super().__init__()
        self._offered = offered
        self._shown: Sequence[Binding] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, self._follow_keys)

    def _follow_keys(self, _: object) -> None:
        if self._offered() != self._shown:
            self.refresh()

    def render(self) -> Content:
        self._shown = self._offered()
        offers = {binding: self._clickable(binding) for binding in self._shown}
        dispensable = [binding for binding in offers if binding not in (BACK, HELP)]
        while dispensable and _GAP.join(offers.values()).cell_length > self.size.width:
            del offers[dispensable.pop()]
        return _GAP.join(offers.values())

    def _clickable(self, binding: Binding) -> Content:
        press = Style.from_meta({"press": self.app.keys_of(binding)[0]})
        return self.app.offer(binding).stylize(press)

    def on_click(self, click: events.Click) -> None:
        if key := click.style.meta.get("press"):
            self.app.post_message(events.Key(key, None))


class BaseScreen(AwaitedScreen[T]):
    """What all screens and dialogs have in common."""

    app: BaseApp
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    HEADING: ClassVar[str] = ""  # Names its keys in help.

    def __init__(self) -> None:
        super().__init__()
        self.status = StatusLine()
        # Textual would do this only after drawing the screen once without it.
        self.add_class([name for width, name in _WIDTHS if width <= self.app.size.width][-1])

    @classmethod
    def declared_keys(cls) -> list[Binding]:
        return [binding for binding in cls.BINDINGS if isinstance(binding, Binding)]

    @property
    def store(self) -> Store:
        return self.app.store

    def applies(self, binding: Binding) -> bool:
        """Whether a key is of use now. If it is pressed anyway, its action says why not."""
        return True

    def offered_keys(self) -> Sequence[Binding]:
        return [*(b for b in self.declared_keys() if self.applies(b)), HELP]

    def compose_body(self) -> ComposeResult:
        yield from ()

    def compose_foot(self) -> ComposeResult:
        yield self.status
        yield KeyBar(self.offered_keys)

    def on_status_changed(self, changed: StatusChanged) -> None:
        self.status.say(changed.content)

    def on_key(self, _: events.Key) -> None:
        self.status.say(plain(""))

    def action_back(self) -> None:
        self.close()


class FullScreen(BaseScreen[T]):
    """A title bar, the body, the status line and the key bar."""

    def __init__(self) -> None:
        super().__init__()
        self.title_bar = TitleBar()

    def compose(self) -> ComposeResult:
        yield self.title_bar
        yield from self.compose_body()
        yield from self.compose_foot()


class ListScreen(FullScreen[T], Generic[T, Item]):
    """A list beside the details of the item under its cursor."""

    AUTO_FOCUS = "#rows"

    def __init__(self, title: str, draw_row: Callable[[Item, int], Content]) -> None:
        super().__init__()
        self.rows = Rows(draw_row, id="rows", classes="pane")
        self.rows.border_title = title
        self.detail = Pane(id="detail", classes="pane")

    def compose_body(self) -> ComposeResult:
        yield Container(self.rows, self.detail, classes="split")


S = TypeVar("S", bound=BaseScreen[Any])


def user_action(action: Callable[[S], Awaitable[None]]) -> Callable[[S], None]:
    """Makes a screen's action one that later keys wait for, and whose failure is reported."""
    return lambda screen: screen.app.perform(partial(action, screen))
