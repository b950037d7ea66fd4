"""A widget's border, drawn once for all its rows.

Textual works out the border and its colours again for each row, which is a third of a list's paint.
"""

from collections.abc import Callable
from typing import NamedTuple

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget


class Sides(NamedTuple):
    """What lies to the left and right of each row, the scrollbar's place included."""

    left: tuple[Segment, ...]
    right: tuple[Segment, ...]
    room: int  # Cells between them.
    width: int

    def around(self, row: list[Segment]) -> Strip:
        return Strip([*self.left, *row, *self.right], self.width)


class Frame(NamedTuple):
    top: list[Strip]
    sides: Sides
    height: int  # Rows between the top and the bottom.
    bottom: list[Strip]


def read_frame(widget: Widget, render_lines: Callable[[Region], list[Strip]]) -> Frame:
    """Take the frame from Textual's own drawing of its top, one row, and its bottom."""
    (width, height), gutter = widget.region.size, widget.gutter
    room = widget.scrollable_content_region.width
    *top, row = render_lines(Region(0, 0, width, gutter.top + 1))
    bottom = render_lines(Region(0, height - gutter.bottom, width, gutter.bottom))
    sides = Sides(tuple(row.crop(0, gutter.left)), tuple(row.crop(gutter.left + room)), room, width)
    return Frame(top, sides, max(height - gutter.height, 0), bottom)
