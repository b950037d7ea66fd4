"""The lines around a screen: its title, what just happened, and the keys that apply now."""

from collections.abc import Callable, Sequence

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from aimem.tui.host import Host
from aimem.tui.look.charts import gauge
from aimem.tui.look.text import dotted, muted, plain, spread
from aimem.tui.widgets.keys import BACK, HELP
from aimem.tui.widgets.pane import Sheet

_GAP = Content("  ")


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


class StatusLine(Sheet):
    """The outcome of the last action, or else the progress of slow work."""

    app: Host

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
            progress = (
                muted(f"{activity.label} ") + gauge(activity.done, activity.total, 12) + count
            )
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

    app: Host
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
        offers = {
            binding: self.app.offer(binding).stylize(
                Style.from_meta({"press": self.app.keys_of(binding)[0]})
            )
            for binding in self._shown
        }
        dispensable = [binding for binding in offers if binding not in (BACK, HELP)]
        while dispensable and _GAP.join(offers.values()).cell_length > self.size.width:
            del offers[dispensable.pop()]
        return _GAP.join(offers.values())

    def on_click(self, click: events.Click) -> None:
        if key := click.style.meta.get("press"):
            self.app.post_message(events.Key(key, None))
