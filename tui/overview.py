"""The workspace at a glance, in charts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.store.base.model import STATUSES, TIERS
from aimem.store.base.text import count_memories, plural
from aimem.store.sources.inventory import SourceFile
from aimem.store.upkeep.prune import Overview
from aimem.tui import drawing
from aimem.tui.base_app import Refresher
from aimem.tui.drawing import (
    cell,
    hanging,
    line,
    lines,
    muted,
    paragraphs,
    plain,
    section,
    tail,
)
from aimem.tui.keys import BACK, MOVES, relabelled
from aimem.tui.widgets import FullScreen, Pane

_HEIGHTS = "▁▂▃▄▅▆▇"
_GUTTER = Content("   ")
_NARROWEST_COSTS = 34


class Bar(NamedTuple):
    label: str
    value: int
    style: str = "$primary"


class OverviewScreen(FullScreen[None]):
    BINDINGS = [BACK]

    def compose_body(self) -> ComposeResult:
        self._charts = Pane(lambda _: muted("Counting…"), id="charts", classes="pane")
        yield self._charts

    def on_mount(self) -> None:
        self.title_bar.show(line("Overview", "bold"))
        Refresher(self, self._read).request()

    def offered_keys(self) -> list[Binding]:
        return [relabelled(MOVES[0], "scroll"), *super().offered_keys()]

    async def _read(self) -> None:
        app, store = self.app, self.store
        await app.verify_all()
        figures = await app.call_with_progress("Counting", lambda step: store.upkeep.overview(step))
        files = await app.call(lambda: store.sources.files())
        self.title_bar.show(line("Overview", "bold"), [muted(count_memories(figures.total))])
        self._charts.show(lambda width: _draw(figures, files, width))


def _draw(figures: Overview, files: Sequence[SourceFile], width: int) -> Content:
    charts = {
        "By tier": [Bar(t, figures.by_tier.get(t, 0), drawing.TIER_STYLES[t]) for t in TIERS],
        "By check": [
            Bar(
                f"{drawing.CHECKS[status].sign} {status}",
                figures.by_check[status],
                drawing.CHECKS[status].style,
            )
            for status in STATUSES
            if figures.by_check.get(status)
        ],
        "By age": [Bar(label, count, "$secondary") for label, count in figures.by_age.items()],
    }
    column = _column(width, len(charts))
    drawn = [section(title, [bar_chart(bars, column)]) for title, bars in charts.items()]
    problems = [line(str(problem), "$warning") for file in files for problem in file.problems]
    return paragraphs(
        [
            drawing.in_columns(drawn, column, _GUTTER),
            section("Changes in the last two weeks", [_activity(figures.activity, width)]),
            section("Tokens that each agent loads in every session", [_costs(files, width)]),
            section("Problems in source files", problems),
        ]
    )


def _column(width: int, count: int) -> int:
    return (width - _GUTTER.cell_length * (count - 1)) // count


def _activity(activity: Mapping[str, Sequence[int]], width: int) -> Content:
    if not activity:
        return muted("None. After `aimem install`, your agents' writes are counted here.")
    busiest = max(max(days) for days in activity.values())
    return lines(
        cell(author, 12)
        + sparkline(days, busiest, min(width - 20, 6 * len(days)))
        + plain(f" {sum(days):,}", "bold")
        for author, days in activity.items()
    )


def _costs(files: Sequence[SourceFile], width: int) -> Content:
    totals: Counter[str] = Counter()
    for load in (load for file in files for load in file.loads):
        totals[load.agent] += load.tokens
    if not totals:
        return muted("No agent loads a file here by itself.")
    across = max(min(width // _NARROWEST_COSTS, 3), 1)
    column = _column(width, across)
    dearest = max(load.tokens for file in files for load in file.loads)
    charts = [_cost_chart(agent, files, dearest, column) for agent, _ in totals.most_common()]
    rows = range(0, len(charts), across)
    return paragraphs(
        drawing.in_columns(charts[row : row + across], column, _GUTTER) for row in rows
    )


def _cost_chart(agent: str, files: Sequence[SourceFile], dearest: int, width: int) -> Content:
    loads = [(file, load) for file in files for load in file.loads if load.agent == agent]
    bars = [
        Bar(drawing.short_path(f.path), load.tokens, "$warning" if load.cut_at else "$accent")
        for f, load in loads
    ]
    cuts = (
        f"{file.path} is cut at line {load.cut_at}: {plural(load.unloaded, 'statement')} not loaded"
        for file, load in loads
        if load.cut_at
    )
    return lines(
        [
            line(agent, "bold") + muted(f" {sum(load.tokens for _, load in loads):,}"),
            bar_chart(bars, width, dearest, label_width=width // 2),
            *(
                hanging(drawing.UNLOADED.draw() + " ", line(cut, drawing.UNLOADED.style), width)
                for cut in cuts
            ),
        ]
    )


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
        cell(tail(item.label, label_width), label_width)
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
