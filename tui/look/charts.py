"""Bars and gauges, drawn in text."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from aimem.tui.look.text import line, lines, muted, plain, tail

_HEIGHTS = "▁▂▃▄▅▆▇"


class Bar(NamedTuple):
    label: str
    value: int
    style: str = "$primary"


def gauge(value: int, full: int, width: int, style: str = "$primary") -> Content:
    filled = min(round(width * value / full), width) if full else 0
    return plain("━" * filled, style) + plain("─" * (width - filled), "$frame")


def bar(value: int, greatest: int, width: int, style: str) -> Content:
    """Anything above nothing is at least one cell long."""
    cells = max(round(width * value / greatest), 1) if value else 0
    return plain("■" * cells, style).truncate(width, pad=True)


def bar_chart(bars: Sequence[Bar], width: int, greatest: int = 0, label_width: int = 0) -> Content:
    """Charts that are given the same `greatest` and `label_width` share a scale."""
    if not bars:
        return muted("Nothing yet.")
    greatest = greatest or max(item.value for item in bars)
    label_width = label_width or max(line(item.label).cell_length for item in bars)
    digits = len(f"{greatest:,}")
    room = max(width - label_width - digits - 2, 1)
    return lines(
        line(tail(item.label, label_width)).truncate(label_width, ellipsis=True, pad=True)
        + plain(f" {item.value:>{digits},} ", "bold" if item.value else "$muted")
        + bar(item.value, greatest, room, item.style)
        for item in bars
    )


def sparkline(values: Sequence[int], greatest: int, width: int) -> Content:
    cells = max(width // len(values) - 1, 1)
    return Content(" ").join(
        plain(_HEIGHTS[(len(_HEIGHTS) * value - 1) // greatest] * cells, "$success")
        if value
        else plain("_" * cells, "$frame")
        for value in values
    )
