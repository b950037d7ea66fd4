"""The workspace in charts."""

from collections import Counter
from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.store.base.model import STATUSES, TIERS
from aimem.store.base.text import count_memories, plural
from aimem.store.sources.inventory import SourceFile
from aimem.store.upkeep.prune import Overview
from aimem.tui.look.badges import CHECKS, TIER_STYLES, UNLOADED
from aimem.tui.look.charts import Bar, bar_chart, sparkline
from aimem.tui.look.text import hanging, heading, in_columns, line, lines, muted, paragraphs, plain
from aimem.tui.refresher import Refresher
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.keys import BACK, MOVES, relabelled
from aimem.tui.widgets.page import Page
from aimem.tui.widgets.pane import Pane

_GUTTER = Content("   ")
_NARROWEST_COSTS = 34


class OverviewScreen(Page[None]):
    BINDINGS = [BACK]

    def __init__(self) -> None:
        super().__init__()
        self._title = TitleBar()
        self._charts = Pane(lambda _: muted("Counting…"), id="charts", classes="pane")

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._charts
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self._title.show(line("Overview", "bold"))
        Refresher(self.app, self, self._read).request()

    def offered_keys(self) -> list[Binding]:
        return [relabelled(MOVES[0], "scroll"), *super().offered_keys()]

    async def _read(self) -> None:
        app, store = self.app, self.app.store
        await app.verify_all()
        figures = await app.call_with_progress("Counting", lambda step: store.upkeep.overview(step))
        files = await app.call(lambda: store.sources.files())
        self._title.show(line("Overview", "bold"), [muted(count_memories(figures.total))])
        self._charts.show(lambda width: _draw(figures, files, width))


def _draw(figures: Overview, files: Sequence[SourceFile], width: int) -> Content:
    charts = {
        "By tier": [Bar(t, figures.by_tier.get(t, 0), TIER_STYLES[t]) for t in TIERS],
        "By check": [
            Bar(f"{CHECKS[status].sign} {status}", figures.by_check[status], CHECKS[status].style)
            for status in STATUSES
            if figures.by_check.get(status)
        ],
        "By age": [Bar(label, count, "$secondary") for label, count in figures.by_age.items()],
    }
    column = _column(width, len(charts))
    drawn = [lines([heading(title), bar_chart(bars, column)]) for title, bars in charts.items()]
    problems = [line(str(problem), "$warning") for file in files for problem in file.problems]
    return paragraphs(
        [
            in_columns(drawn, column, _GUTTER),
            lines([heading("Changes in the last two weeks"), _activity(figures.activity, width)]),
            lines([heading("Tokens that each agent loads in every session"), _costs(files, width)]),
            lines([heading("Problems in source files"), *problems]) if problems else Content(),
        ]
    )


def _column(width: int, count: int) -> int:
    return (width - _GUTTER.cell_length * (count - 1)) // count


def _activity(activity: Mapping[str, Sequence[int]], width: int) -> Content:
    if not activity:
        return muted("None. After `aimem install`, your agents' writes are counted here.")
    busiest = max(max(days) for days in activity.values())
    return lines(
        line(author).truncate(12, ellipsis=True, pad=True)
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
    return paragraphs(in_columns(charts[row : row + across], column, _GUTTER) for row in rows)


def _cost_chart(agent: str, files: Sequence[SourceFile], dearest: int, width: int) -> Content:
    loads = [(file, load) for file in files for load in file.loads if load.agent == agent]
    bars = [Bar(f.path, load.tokens, "$warning" if load.cut_at else "$accent") for f, load in loads]
    cuts = (
        f"{file.path} is cut at line {load.cut_at}: {plural(load.unloaded, 'statement')} not loaded"
        for file, load in loads
        if load.cut_at
    )
    return lines(
        [
            line(agent, "bold") + muted(f" {sum(load.tokens for _, load in loads):,}"),
            bar_chart(bars, width, dearest, label_width=width // 2),
            *(hanging(UNLOADED.draw() + " ", line(cut, UNLOADED.style), width) for cut in cuts),
        ]
    )
