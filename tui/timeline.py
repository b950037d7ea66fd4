"""Who changed what, and when; and taking it back."""

from functools import partial
from hashlib import sha256
from typing import NamedTuple

from textual.binding import Binding
from textual.content import Content

from aimem.store import Refused
from aimem.store.base.text import count_memories, iso, parse_since, plural
from aimem.store.history import Entry, Reversal, describe_change, diff_words
from aimem.tui.actions import say_reversed, undo_latest
from aimem.tui.dialogs import Choice, Confirm, Picker, Prompt
from aimem.tui.drawing import (
    age,
    ago,
    cell,
    dotted,
    labelled,
    line,
    lines,
    memory_rows,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
    section,
)
from aimem.tui.keys import BACK, UNDO, key
from aimem.tui.widgets import ListScreen, user_action

RESTORE = key("timeline.restore", "r", "restore", "restore", "Restore this version")
ROLL_BACK = key(
    "timeline.roll_back",
    "R",
    "roll_back",
    "roll back",
    "Take back this event and all listed above it",
)
SESSION = key("timeline.session", "s", "session", "session", "Only this session, or all")
GO_TO = key("timeline.go_to", "enter", "go_to", "go to", "Go to this memory")
_BATCH = 300  # Events read at first, and again whenever the cursor reaches the last.
_EVERYONE = "everyone"
_OP_STYLES = {"add": "$success", "expire": "$error", "purge": "$error", "edit": "$warning"}
_NO_TEXT = "(Its text is purged, or not in this checkout.)"
_NO_DIFF = sha256().hexdigest()


class Filter(NamedTuple):
    by: str | None = None
    session: str | None = None
    since: int | None = None


class TimelineScreen(ListScreen[str, Entry]):
    """Answers with the id of a memory to go to."""

    HEADING = "Timeline"
    BINDINGS = [
        RESTORE,
        ROLL_BACK,
        key("timeline.agent", "a", "agent", "agent", "Only one agent's events"),
        SESSION,
        key("timeline.since", "t", "since", "since", "Only since some time"),
        GO_TO,
        UNDO,
        BACK,
    ]

    def __init__(self, memory: str | None) -> None:
        super().__init__("Events", self._draw_row)
        self._memory, self._filter, self._limit = memory, Filter(), _BATCH
        self._authors: set[str] = set()

    def on_mount(self) -> None:
        self.app.perform(self._read)

    def applies(self, binding: Binding) -> bool:
        entry = self.rows.current
        if binding == SESSION:
            return bool(self._filter.session or (entry and entry.session))
        if binding == ROLL_BACK and self._memory:
            return False
        return bool(entry) or binding not in (RESTORE, ROLL_BACK, GO_TO)

    def on_rows_moved(self) -> None:
        entry, now = self.rows.current, self.store.now()
        self.detail.border_title = line(f"{entry.op.title()} · {entry.author}" if entry else "")
        self.detail.show(lambda width: draw_event(entry, now, width) if entry else Content())
        self.refresh_bindings()
        if self.rows.cursor == self._limit - 1:
            self._limit += _BATCH
            self.app.perform(lambda: self._read(self.rows.cursor))

    @user_action
    async def action_agent(self) -> None:
        choices = [Choice(name, name) for name in (_EVERYONE, *sorted(self._authors))]
        if by := await self.app.ask(Picker("Events by", choices, self._filter.by)):
            self._filter = self._filter._replace(by=None if by == _EVERYONE else by, session=None)
            await self._read()

    @user_action
    async def action_session(self) -> None:
        session = None if self._filter.session else self._entry().session
        if not (session or self._filter.session):
            raise Refused("This event was not part of an agent's session.")
        self._filter = self._filter._replace(session=session)
        await self._read()

    @user_action
    async def action_since(self) -> None:
        def narrowed(typed: str) -> Filter:
            since = parse_since(typed, self.store.now()) if typed else None
            return self._filter._replace(since=since)

        advice = "How long ago, such as `2h`, or a date such as `2031-03-09`. Nothing for all time."
        if chosen := await self.app.ask(Prompt("Events since", advice, narrowed)):
            self._filter = chosen
            await self._read()

    @user_action
    async def action_restore(self) -> None:
        entry, store = self._entry(), self.store
        await self.app.call(lambda: store.history.revert(entry.memory, entry.id))
        await self._read()
        self.app.say(f"Restored the version of {ago(store.now() - entry.time)}.", offers=[UNDO])

    @user_action
    async def action_roll_back(self) -> None:
        if self._memory:
            raise Refused("A rollback is for the workspace's timeline. Here, restore a version.")
        store, since, (by, session, _) = self.store, self._entry().time, self._filter
        plan = await self.app.call(store.history.plan_rollback, since, by=by, session=session)
        if not (plan.changed or plan.removed):
            raise Refused(" ".join(["Nothing since then can be rolled back.", *plan.skipped[:1]]))
        who = f"session {session}" if session else by or _EVERYONE
        title = f"Roll back what {who} wrote since {ago(store.now() - since)}"
        if await self.app.ask(Confirm(title, partial(draw_rollback, plan), "roll back")):
            done = await self.app.call(store.history.rollback, since, by=by, session=session)
            await self._read()
            say_reversed(self.app, "Rolled back", done)

    @user_action
    async def action_go_to(self) -> None:
        self.close((await self.app.call(self.store.get, self._entry().memory)).id)

    @user_action
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        await self._read()

    def _entry(self) -> Entry:
        if self.rows.current is None:
            raise Refused("There is no event here to act on.")
        return self.rows.current

    async def _read(self, cursor: int = 0) -> None:
        store, (by, session, since) = self.store, self._filter
        wanted = {**self._filter._asdict(), "limit": self._limit}
        entries = await self.app.call(lambda: store.history.log(self._memory, **wanted))
        self._authors |= {entry.author for entry in entries}
        empty = (
            "No event matches. Choose another agent, session or time."
            if any(self._filter)
            else "No events yet. A mirrored statement has none until it is curated: ask git."
        )
        self.rows.show(entries, cursor, prose(empty))
        name = line(f"History of {self._memory}" if self._memory else "Timeline", "bold")
        narrowing = [
            by and f"by {by}",
            session and f"session {session[:12]}",
            f"since {ago(store.now() - since)}" if since else None,
        ]
        more = "latest " if len(entries) == self._limit else ""
        count = muted(more + plural(len(entries), "event"))
        self.title_bar.show(dotted([name, *narrowing]), [count])
        self.on_rows_moved()

    def _draw_row(self, entry: Entry, width: int) -> Content:
        when = muted(f" {age(self.store.now() - entry.time)}")
        op = cell(entry.op, 9, _OP_STYLES.get(entry.op, "$accent"))
        text = prose_line(entry.text) if entry.text else muted(_NO_TEXT)
        return Content(" ").join([when, cell(entry.author, 8, "$secondary"), op, text])


def word_diff(before: str, after: str) -> Content:
    """One text, with what went struck out and what came underlined."""
    drawn: list[Content] = []
    old = new = ""
    for kind, piece in [*diff_words(before, after), ("same", "")]:
        # A space between two changes joins them, so that a phrase is replaced as one.
        if kind != "same" or (piece == " " and old and new):
            old, new = old + piece * (kind != "added"), new + piece * (kind != "removed")
            continue
        gap = " " if old and new and not old.endswith(" ") else ""
        drawn += [plain(old, "strike $error") + gap, plain(new, "underline $success"), plain(piece)]
        old = new = ""
    return Content("").join(drawn)


def draw_event(entry: Entry, now: int, width: int) -> Content:
    text, others = prose(entry.text) if entry.text else muted(_NO_TEXT), []
    for change in entry.changes:
        reworded = change.before and change.after
        if change.field == "text":
            text = word_diff(change.before, change.after) if reworded else text
        elif change.field == "rationale" and reworded:
            others.append(plain("rationale: ") + word_diff(change.before, change.after))
        else:
            told = change._replace(before=None) if entry.op == "add" else change
            others.append(line(describe_change(told), "$accent"))
    if not entry.trusted:
        others.append(line(f"No effect: the device {entry.device} is not trusted.", "$warning"))
    dirty = entry.diff_hash not in (None, _NO_DIFF)
    commit = entry.commit and entry.commit[:7] + (", with uncommitted work" if dirty else "")
    about = {
        "When": f"{iso(entry.time)}, {ago(now - entry.time)}",
        "Session": entry.session,
        "Commit": commit,
        "Memory": entry.memory,
        "Event": entry.id[:12],
    }
    return paragraphs([text, lines(others), labelled(about, width)])


def draw_rollback(plan: Reversal, width: int) -> Content:
    parts = [
        section(f"{count_memories(len(some))} {fate}", [memory_rows(sign, some, width)])
        for fate, sign, some in (
            ("removed", plain("- ", "$error"), plan.removed),
            ("changed back", plain("~ ", "$warning"), plan.changed),
        )
        if some
    ]
    skipped = lines(line(f"Left alone: {sentence}", "$warning") for sentence in plan.skipped)
    return paragraphs([*parts, skipped, muted("No file changes, and undo takes a rollback back.")])
