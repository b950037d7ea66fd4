"""The views and their counts, with sources, tasks and topics in groups that fold."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from textual.content import Content
from textual.message import Message

from aimem.store.base.model import TIERS
from aimem.store.search.browse import View
from aimem.tui.look.text import MUTED, line, plain, spread, tail
from aimem.tui.widgets.rows import Rows

ALL, REVIEW, PINNED, INACTIVE = View("all"), View("review"), View("pinned"), View("inactive")
FACTS, DECISIONS, EPHEMERA = (View("tier", tier) for tier in TIERS)
FIXED_VIEWS = {
    ALL: "All",
    REVIEW: "Review",
    PINNED: "Pinned",
    FACTS: "Facts",
    DECISIONS: "Decisions",
    EPHEMERA: "Ephemera",
    INACTIVE: "Inactive",
}


def view_name(view: View) -> str:
    return FIXED_VIEWS.get(view, view.name)


def format_view(view: View) -> str:
    return f"{view.kind}:{view.name}"


def parse_view(text: str) -> View:
    """The view that `format_view` wrote, or All."""
    name = text.partition(":")[2]
    named = [View("source", name), View("task", name), View("topic", name)] if name else []
    return next((view for view in (*FIXED_VIEWS, *named) if format_view(view) == text), ALL)


class ViewTree(Rows[View]):
    """A group's heading is the view of its kind that has no name."""

    @dataclass
    class Chosen(Message):
        view: View

    def __init__(self) -> None:
        super().__init__(self._draw_row, id="views", classes="pane")
        self.border_title = "Views"
        self.counts: Mapping[View, int] = {}
        self._view = ALL
        self._folded: set[str] = set()

    def show_counts(self, counts: Mapping[View, int]) -> None:
        self.counts = counts
        self._lay_out(self.current if self.has_focus else self._view)

    def point_at(self, view: View) -> None:
        self._view = view
        self._folded.discard(view.kind)
        self._lay_out(view)

    def fold(self) -> bool:
        """Fold or unfold the group whose heading is under the cursor, if there is one."""
        heading = self.current
        if heading is None or view_name(heading):
            return False
        self._folded ^= {heading.kind}
        self._lay_out(heading)
        return True

    def on_rows_moved(self, moved: Rows.Moved) -> None:
        moved.stop()
        if self.current and view_name(self.current):
            self.post_message(self.Chosen(self.current))

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        clicked.stop()
        self.fold()

    def _lay_out(self, pointed_at: View | None) -> None:
        rows = list(FIXED_VIEWS)
        named = [view for view in {**self.counts, self._view: 0} if view not in FIXED_VIEWS]
        for kind, views in groupby(named, lambda view: view.kind):
            rows += [View(kind), *(() if kind in self._folded else views)]
        self.show(rows, rows.index(pointed_at) if pointed_at in rows else self.cursor)

    def _draw_row(self, view: View, width: int) -> Content:
        if not (name := view_name(view)):
            sign = "+" if view.kind in self._folded else "▾"
            return plain(f" {sign} {view.kind.title()}s", "bold $accent")
        count = self.counts.get(view)
        urgent = "bold $warning" if count and view == REVIEW else MUTED
        figure = plain("" if count is None else f"{count:,}", urgent)
        indent = " " if view in FIXED_VIEWS else "   "
        room = width - len(indent) - len(figure) - 1
        return spread(
            indent + line(tail(name, room) if view.kind == "source" else name), figure, width
        )
