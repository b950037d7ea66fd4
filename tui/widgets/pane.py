"""Text that scrolls, and is laid out afresh for each width."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from aimem.tui.widgets.keys import MOVES

Drawing = Callable[[int], Content]  # Given the width.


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


class Pane(VerticalScroll, inherit_bindings=False):
    BINDINGS = [*MOVES]

    def __init__(
        self, drawing: Drawing = lambda _: Content(), *, id: str, classes: str = ""
    ) -> None:
        super().__init__(id=id, classes=classes)
        self._sheet = Sheet(drawing)

    def compose(self) -> ComposeResult:
        yield self._sheet

    def show(self, drawing: Drawing, *, from_top: bool = True) -> None:
        self._sheet.show(drawing)
        if from_top:
            self.scroll_to(y=0, animate=False, immediate=True)

    def action_move(self, rows: int) -> None:
        self.scroll_to(y=self.scroll_y + rows, animate=False, immediate=True)

    def action_move_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_move_to_end(self, direction: int) -> None:
        self.action_move(direction * self.virtual_size.height)
