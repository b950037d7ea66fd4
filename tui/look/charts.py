"""Bars and gauges, drawn in text."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from aimem.tui.look.text import line, lines, muted, plain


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


def bar_chart(bars: Sequence[Bar], width: int) -> Content:
    if not bars:
        return muted("Nothing yet.")
    greatest = max(item.value for item in bars)
    label_width = min(max(line(item.label).cell_length for item in bars), width // 2)
    digits = len(f"{greatest:,}")
    room = max(width - label_width - digits - 2, 1)
    return lines(
        line(item.label).truncate(label_width, ellipsis=True, pad=True)
        + plain(f" {item.value:>{digits},} ", "bold" if item.value else "$muted")
        + bar(item.value, greatest, room, item.style)
        for item in bars
    )
