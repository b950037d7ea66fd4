"""Who changed what, and when; and taking it back."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content

from aimem.store import Refused
from aimem.store.base.text import parse_since, plural
from aimem.store.history import Entry
from aimem.tui.dialogs.confirm import Confirm
from aimem.tui.dialogs.picker import Choice, Picker
from aimem.tui.dialogs.prompt import Prompt
from aimem.tui.look.events import draw_event, draw_rollback, event_row
from aimem.tui.look.text import ago, dotted, line, muted, prose
from aimem.tui.undo import say_reversed, undo_latest
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.keys import BACK, UNDO, key
from aimem.tui.widgets.page import Page, performed
from aimem.tui.widgets.pane import Pane
from aimem.tui.widgets.rows import Rows

RESTORE = key("timeline.restore", "r", "restore", "restore", "Restore this version", show=True)
ROLL_BACK = key(
    "timeline.roll_back",
    "R",
    "roll_back",
    "roll back",
    "Take back this event and all listed above it",
    show=True,
)
SESSION = key("timeline.session", "s", "session", "session", "Only this session, or all", show=True)
GO_TO = key("timeline.go_to", "enter", "go_to", "go to", "Go to this memory", show=True)
_BATCH = 300  # Events read at first, and again whenever the cursor reaches the last.
_EVERYONE = "everyone"


class Filter(NamedTuple):
    by: str | None = None
    session: str | None = None
    since: int | None = None


class TimelineScreen(Page[str]):
    """Answers with the id of a memory to go to."""

    HEADING = "Timeline"
    AUTO_FOCUS = "#events"
    BINDINGS = [
        RESTORE,
        ROLL_BACK,
        key("timeline.agent", "a", "agent", "agent", "Only one agent's events", show=True),
        SESSION,
        key("timeline.since", "t", "since", "since", "Only since some time", show=True),
        GO_TO,
        UNDO,
        BACK,
    ]

    def __init__(self, memory: str | None) -> None:
        super().__init__()
        self._memory, self._filter, self._limit = memory, Filter(), _BATCH
        self._authors: set[str] = set()
        self._title = TitleBar()
        self._events: Rows[Entry] = Rows(self._draw_row, id="events", classes="pane")
        self._detail = Pane(id="event", classes="pane")

    def compose(self) -> ComposeResult:
        yield self._title
        yield Container(self._events, self._detail, classes="split")
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self._events.border_title = "Events"
        self.app.perform(self._read)

    def applies(self, binding: Binding) -> bool:
        entry = self._events.current
        if binding == SESSION:
            return bool(self._filter.session or (entry and entry.session))
        if binding == ROLL_BACK and self._memory:
            return False
        return bool(entry) or binding not in (RESTORE, ROLL_BACK, GO_TO)

    def on_rows_moved(self) -> None:
        entry, now = self._events.current, self.app.store.now()
        self._detail.border_title = line(f"{entry.op.title()} · {entry.author}" if entry else "")
        self._detail.show(lambda width: draw_event(entry, now, width) if entry else Content())
        self.refresh_bindings()
        if self._events.cursor == self._limit - 1:
            self._limit += _BATCH
            self.app.perform(lambda: self._read(self._events.cursor))

    @performed
    async def action_agent(self) -> None:
        choices = [Choice(name, name) for name in (_EVERYONE, *sorted(self._authors))]
        if by := await self.app.ask(Picker("Events by", choices, self._filter.by)):
            self._filter = self._filter._replace(by=None if by == _EVERYONE else by, session=None)
            await self._read()

    @performed
    async def action_session(self) -> None:
        session = None if self._filter.session else self._entry().session
        if not (session or self._filter.session):
            raise Refused("This event was not part of an agent's session.")
        self._filter = self._filter._replace(session=session)
        await self._read()

    @performed
    async def action_since(self) -> None:
        def narrowed(typed: str) -> Filter:
            since = parse_since(typed, self.app.store.now()) if typed else None
            return self._filter._replace(since=since)

        advice = "How long ago, such as `2h`, or a date such as `2031-03-09`. Nothing for all time."
        if chosen := await self.app.ask(Prompt("Events since", advice, narrowed)):
            self._filter = chosen
            await self._read()

    @performed
    async def action_restore(self) -> None:
        entry, store = self._entry(), self.app.store
        await self.app.call(lambda: store.history.revert(entry.memory, entry.id))
        await self._read()
        self.app.say(f"Restored the version of {ago(store.now() - entry.time)}.", offers=[UNDO])

    @performed
    async def action_roll_back(self) -> None:
        if self._memory:
            raise Refused("A rollback is for the workspace's timeline. Here, restore a version.")
        store, since, (by, session, _) = self.app.store, self._entry().time, self._filter
        plan = await self.app.call(
            lambda: store.history.plan_rollback(since, by=by, session=session)
        )
        if not (plan.changed or plan.removed):
            raise Refused(" ".join(["Nothing since then can be rolled back.", *plan.skipped[:1]]))
        who = f"session {session}" if session else by or _EVERYONE
        title = f"Roll back what {who} wrote since {ago(store.now() - since)}"
        if await self.app.ask(
            Confirm(title, lambda width: draw_rollback(plan, width), "roll back")
        ):
            done = await self.app.call(
                lambda: store.history.rollback(since, by=by, session=session)
            )
            await self._read()
            say_reversed(self.app, "Rolled back", done)

    @performed
    async def action_go_to(self) -> None:
        self.close((await self.app.call(self.app.store.get, self._entry().memory)).id)

    @performed
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        await self._read()

    def _entry(self) -> Entry:
        if self._events.current is None:
            raise Refused("There is no event here to act on.")
        return self._events.current

    async def _read(self, cursor: int = 0) -> None:
        store, (by, session, since) = self.app.store, self._filter
        entries = await self.app.call(
            lambda: store.history.log(
                self._memory, by=by, session=session, since=since, limit=self._limit
            )
        )
        self._authors |= {entry.author for entry in entries}
        empty = (
            "No event matches. Choose another agent, session or time."
            if any(self._filter)
            else "No events yet. A mirrored statement has none until it is curated: ask git."
        )
        self._events.show(entries, cursor, prose(empty))
        name = line(f"History of {self._memory}" if self._memory else "Timeline", "bold")
        narrowing = [
            by and f"by {by}",
            session and f"session {session[:12]}",
            f"since {ago(store.now() - since)}" if since else None,
        ]
        more = "latest " if len(entries) == self._limit else ""
        self._title.show(dotted([name, *narrowing]), [muted(more + plural(len(entries), "event"))])
        self.on_rows_moved()

    def _draw_row(self, entry: Entry, width: int) -> Content:
        return event_row(entry, self.app.store.now(), width)
