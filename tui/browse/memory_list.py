"""The list of memories, and which of them are marked."""

from collections.abc import Iterable

from textual.content import Content
from textual.geometry import Size
from textual.reactive import var
from textual.scrollbar import ScrollBar

from aimem.store import Memory
from aimem.tui.browse.pages import Pages
from aimem.tui.host import Host
from aimem.tui.look.badges import MARKED, PINNED, condition
from aimem.tui.look.text import (
    MUTED,
    age,
    dotted,
    joined,
    line,
    muted,
    prose_line,
    spread,
    with_matches,
)
from aimem.tui.refresher import Refresher
from aimem.tui.widgets.rows import Rows

_ORIGIN_FROM = 73  # The width from which rows say where a memory came from.
_ORIGIN_WIDTH = 12


class MemoryList(Rows[Memory | None]):
    app: Host
    virtual_size = var(Size(0, 0))  # Textual's would lay out the screen for each new length.

    def __init__(self) -> None:
        super().__init__(self._draw_row, id="memories", classes="pane")
        self.marked: dict[str, None] = {}  # Ids, in the order of marking.
        self.order = ""
        self.reader = Refresher(self.app, self, self._read_rows)

    @property
    def pages(self) -> Pages | None:
        return self.items if isinstance(self.items, Pages) else None

    def rows_around(self, index: int) -> range:
        height = self.size.height or self.app.size.height
        return range(index - height, index + height)

    def mark(self, ids: Iterable[str]) -> None:
        self.marked = dict.fromkeys(ids)
        self._show_position()
        self.redraw()

    def place_cursor(self, index: int) -> None:
        super().place_cursor(index)
        self._show_position()
        self._read_ahead()

    def watch_virtual_size(self, before: Size, size: Size) -> None:
        """What a layout would do, as this list's scrollbar is always there."""
        bar = self.vertical_scrollbar
        if self.scroll_y or min(before.height, size.height) <= bar.window_size**2:
            bar.window_virtual_size = size.height
        else:  # Its thumb stays at the top and at its smallest, so it needs no paint.
            bar.set_reactive(ScrollBar.window_virtual_size, size.height)
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._read_ahead()

    def _unread_rows(self, pages: Pages) -> list[range]:
        top = self.scroll_offset.y
        in_reach = [range(top, top + self.size.height), self.rows_around(self.cursor)]
        return [rows for rows in in_reach if not pages.has(rows)]

    def _read_ahead(self) -> None:
        if self.pages and self._unread_rows(self.pages):
            self.reader.request()

    async def _read_rows(self) -> None:
        before, pages = self.current, self.pages
        # On its way to the top of a new list, the view passes rows that nobody will see.
        if not (pages and (unread := self._unread_rows(pages))):
            return
        for rows in unread:
            await self.app.call(pages.read, rows)
        self.redraw()
        if self.current is not before:
            self.post_message(self.Moved(self))

    def _show_position(self) -> None:
        marked = MARKED.draw(f"{len(self.marked):,} marked") if self.marked else None
        position = f"{self.cursor + 1:,}/{len(self.items):,}" if self.items else None
        self.border_subtitle = dotted([marked, self.order, position])

    def _draw_row(self, memory: Memory | None, width: int) -> Content:
        if memory is None:
            return muted("  …")
        mark = MARKED.draw() if memory.id in self.marked else " "
        pin = (PINNED.draw(), " ") if memory.pinned else ()
        start = joined(mark, condition(memory).draw(), " ", *pin, _text(memory))
        return spread(start, _ending(memory, self.app.store.now(), width), width)


def _text(memory: Memory) -> Content:
    match = memory.match
    text = prose_line(match.excerpt if match and match.excerpt else memory.text)
    if memory.state not in ("active", "held"):
        text = text.stylize(MUTED)
    return with_matches(text, match.words if match else ())


def _ending(memory: Memory, now: int, width: int) -> Content:
    ending = muted(age(now - memory.updated_at))
    if width < _ORIGIN_FROM:
        return ending
    origin = memory.source.path.rpartition("/")[2] if memory.source else memory.updated_by
    return joined(line(origin, MUTED).truncate(_ORIGIN_WIDTH, ellipsis=True, pad=True), " ", ending)
