"""Past sessions: find one, read it, hand off from it, or keep a turn of it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Input

from aimem.store import Memory, Refused
from aimem.store.agents.conversation import Turn
from aimem.store.base.settings import is_capture_off
from aimem.store.base.text import count_memories, head_and_tail, iso, plural, short_span
from aimem.store.brief.handoff import NO_NOTE, Sent, recipient_of
from aimem.store.recovery.purge import PurgePlan
from aimem.store.sessions.archive import Session
from aimem.store.sessions.past import Reading
from aimem.tui.actions import undo_latest
from aimem.tui.base_app import BaseApp, Refresher, copy
from aimem.tui.dialogs import Confirm
from aimem.tui.drawing import (
    age,
    ago,
    cell,
    dotted,
    labelled,
    line,
    lines,
    markdown,
    memory_rows,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
    with_matches,
)
from aimem.tui.keys import BACK, HELP, NEXT_MATCH, UNDO, key, relabelled
from aimem.tui.lists import SearchBar
from aimem.tui.widgets import ListScreen, Rows, TextBlock, user_action

SEARCH = key("sessions.search", "slash", "search", "search", "Search what was said, as you type")
READ = key("sessions.read", "enter", "read", "read", "Read this session, turn by turn")
HAND_OFF = key("sessions.hand_off", "h", "hand_off", "hand off", "Hand off from this session")
CAPTURE = key("sessions.capture", "c", "capture", "capture off", "Turn capture off or on")
KEEP_FACT = key("turns.keep_fact", "f", "keep_fact", "keep as fact", "Keep this turn as a fact")
KEEP_DECISION = key(
    "turns.keep_decision", "d", "keep_decision", "keep as decision", "Keep this turn as a decision"
)
_BATCH = 100  # Sessions listed at first, and again whenever the cursor reaches the last.
_TURNS_SHOWN, _TURN_SIZE = 12, 600  # Beside the list. Reading a session shows all.
_HANDOFFS_SHOWN = 4


class SessionsScreen(ListScreen[str, Session]):
    """Answers with a sentence on a handoff that was sent."""

    HEADING = "Sessions"
    BINDINGS = [READ, HAND_OFF, SEARCH, CAPTURE, BACK]

    def __init__(self) -> None:
        super().__init__("Sessions", self._draw_row)
        self._search = SearchBar()
        self._search.input.placeholder = 'Search: words, "a phrase", !not, by:codex, since:2d'
        self._handoffs = TextBlock(id="findings")
        self._limit, self._is_capturing = _BATCH, True
        self._sent: Sequence[Sent] = ()
        self._lister = Refresher(self, self._list)
        self._reader = Refresher(self, self._preview)

    def compose_body(self) -> ComposeResult:
        yield self._search
        yield Container(Vertical(self.rows, self._handoffs), self.detail, classes="split")

    def on_mount(self) -> None:
        self._lister.request()
        # Or a key typed ahead would choose the wrong session, or turn capture the wrong way.
        self.app.perform(self._lister.finished)

    def applies(self, binding: Binding) -> bool:
        return self.rows.current is not None or binding not in (READ, HAND_OFF)

    def offered_keys(self) -> list[Binding]:
        if self._search.input.has_focus:
            return [relabelled(READ, "to the list"), NEXT_MATCH, BACK, HELP]
        capture = CAPTURE if self._is_capturing else relabelled(CAPTURE, "capture on")
        return [capture if binding == CAPTURE else binding for binding in super().offered_keys()]

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def on_input_changed(self, _: Input.Changed) -> None:
        self._limit = _BATCH
        self.rows.place_cursor(0)
        self._lister.request()

    def on_input_submitted(self, _: Input.Submitted) -> None:
        self.set_focus(self.rows)

    def on_search_bar_stepped(self, stepped: SearchBar.Stepped) -> None:
        self.rows.action_move(stepped.rows)

    def on_rows_moved(self) -> None:
        self._reader.request()
        if self.rows.cursor == self._limit - 1:
            self._limit += _BATCH
            self._lister.request()

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        if clicked.times > 1:
            self.action_read()

    def action_search(self) -> None:
        self.set_focus(self._search.input)

    def action_back(self) -> None:
        if self._search.input.has_focus or self._search.input.value:
            self._search.input.value = ""
            self.set_focus(self.rows)
        else:
            self.close()

    @user_action
    async def action_read(self) -> None:
        session = await self._chosen()
        reading = await self.app.call(lambda: self.store.past.read(session.id))
        if outcome := await self.app.ask(TurnsScreen(reading, session.match)):
            self.close(outcome)

    @user_action
    async def action_hand_off(self) -> None:
        if outcome := await hand_off(self.app, await self._chosen()):
            self.close(outcome)

    @user_action
    async def action_capture(self) -> None:
        if is_capture_off():
            raise Refused("AIMEM_CAPTURE has turned capture off for this run of the app.")
        app, store, on = self.app, self.store, not self._is_capturing
        await self._lister.finished()  # Or it could write the index again.
        await self._reader.finished()
        await app.call(lambda: store.past.set_capturing(on))
        await self._list()
        outcome = f"Capture is {'on' if on else 'off'} for this workspace."
        if not on and (captured := await app.call(lambda: store.past.captured())):
            ids = [memory.id for memory in captured]
            plan = await app.call(store.preview_purge, *ids)
            title = "Capture is off. Purge what was captured?"
            if await app.ask(Confirm(title, lambda w: _draw_purge(plan, w), "purge", final=True)):
                await app.call(store.purge, *ids)
                await self._list()
                outcome += f" Purged {count_memories(len(plan.memories + plan.copies))}."
        app.say(outcome)

    async def _chosen(self) -> Session:
        await self._lister.finished()
        if self.rows.current is None:
            raise Refused("There is no session here to act on.")
        return self.rows.current

    async def _list(self) -> None:
        store, query, limit = self.store, self._search.input.value, self._limit
        found = await self.app.call_with_progress(
            "Reading transcripts",
            lambda step: store.past.sessions(query, limit=limit, progress=step),
        )
        self._is_capturing = await self.app.call(lambda: store.past.is_capturing())
        self._sent = await self.app.call(lambda: store.handoffs.recent())
        if self._lister.outdated:
            return
        if not self._is_capturing:
            empty = "Capture is off here, so no session is read."
        elif query.strip():
            empty = "No session matches. Only what you and the agent said is searched."
        else:
            empty = "No session yet. Work with an agent in this folder, and it appears here."
        self.rows.show(found, self.rows.cursor, prose(empty))
        more = "first " if len(found) == limit else ""
        figures = [muted(more + plural(len(found), "session"))]
        figures += [] if self._is_capturing else [plain("capture off", "bold $warning")]
        self.title_bar.show(line("Sessions", "bold"), figures)
        shown, now = self._sent[:_HANDOFFS_SHOWN], store.now()
        self._handoffs.show(lambda width: lines(_draw_sent(sent, now, width) for sent in shown))
        self._handoffs.display = bool(shown)
        self._reader.request()
        self.refresh_bindings()

    async def _preview(self) -> None:
        session, now = self.rows.current, self.store.now()
        if session is None:
            self.detail.border_title = ""
            return self.detail.show(lambda width: Content())
        reading = await self.app.call(lambda: self.store.past.read(session.id))
        if not self._reader.outdated:
            taker = f"{session.agent} {session.id}"
            took = next((sent.memory for sent in self._sent if sent.taken_by == taker), None)
            self.detail.border_title = line(f"{session.agent} · {ago(now - session.ended)}")
            self.detail.show(partial(_draw_session, reading, session.match, took, self.store.root))

    def _draw_row(self, session: Session, width: int) -> Content:
        when = muted(f" {age(self.store.now() - session.ended)}")
        text = with_matches(prose_line(session.match or session.goal), self._words())
        return Content(" ").join([when, cell(session.agent, 8, "$secondary"), text])

    def _words(self) -> list[str]:
        return self._search.input.value.replace('"', " ").split()


class TurnsScreen(ListScreen[str, int]):
    """One session. Answers with a sentence on a handoff that was sent."""

    HEADING = "One session"
    BINDINGS = [
        KEEP_FACT,
        KEEP_DECISION,
        HAND_OFF,
        key("turns.copy", "y", "copy", "copy", "Copy this turn"),
        UNDO,
        BACK,
    ]

    def __init__(self, reading: Reading, match: str | None) -> None:
        super().__init__("Turns", self._draw_row)
        self._session, self._turns = reading
        self._passage = (match or "").strip("…")

    def on_mount(self) -> None:
        session, turns = self._session, self._turns
        found = (n for n, turn in enumerate(turns) if self._passage in " ".join(turn.text.split()))
        self.rows.show(range(len(turns)), next(found, 0))
        place = dotted([line(f"{session.agent} {session.id}", "bold"), session.branch])
        self.title_bar.show(place, [muted(plural(len(turns), "turn"))])
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        turn = self._turn()
        when = f" · {_moment(turn.time)}" if turn.time else ""
        self.detail.border_title = line(_speaker(turn, self._session) + when)
        asked = [prose(f"In answer to: {turn.question}", "$muted")] if turn.question else []
        self.detail.show(lambda width: paragraphs([*asked, markdown(turn.text)]))

    @user_action
    async def action_keep_fact(self) -> None:
        await self._keep("fact")

    @user_action
    async def action_keep_decision(self) -> None:
        await self._keep("decision")

    @user_action
    async def action_hand_off(self) -> None:
        if outcome := await hand_off(self.app, self._session):
            self.close(outcome)

    @user_action
    async def action_undo(self) -> None:
        await undo_latest(self.app)

    def action_copy(self) -> None:
        copy(self.app, self._turn().text, "the turn")

    async def _keep(self, tier: str) -> None:
        from aimem.tui.forms import TextForm

        store, id, number = self.store, self._session.id, self.rows.cursor + 1

        def keep(text: str) -> Memory:
            return store.past.keep(id, number, tier=tier, text=text)

        if await self.app.ask(TextForm(f"Keep as a {tier}", self._turn().in_full, keep)):
            self.app.say(f"Kept as a {tier}, with its origin.", offers=[UNDO])

    def _turn(self) -> Turn:
        return self._turns[self.rows.cursor]

    def _draw_row(self, index: int, width: int) -> Content:
        turn = self._turns[index]
        speaker = cell(_speaker(turn, self._session), 8, _style(turn))
        return Content(" ").join([muted(f"{index + 1:>4}"), speaker, prose_line(turn.text)])


async def hand_off(app: BaseApp, session: Session) -> str | None:
    from aimem.tui.handoff import HandoffScreen

    to = app.preferences.get("to") or None
    draft = await app.call(lambda: app.store.handoffs.draft(to, session=session.id))
    return await app.ask(HandoffScreen(draft))


def _speaker(turn: Turn, session: Session) -> str:
    return "you" if turn.role == "user" else session.agent


def _moment(time: int) -> str:
    return f"{iso(time)[:16].replace('T', ' ')} UTC"


def _style(turn: Turn) -> str:
    return "bold $accent" if turn.role == "user" else "$secondary"


def _draw_session(
    reading: Reading, match: str | None, took: Memory | None, root: Path, width: int
) -> Content:
    session, turns = reading
    lasted = session.ended - session.started
    about = {
        "Session": session.id,
        "Began": _moment(session.started),
        "Lasted": short_span(lasted) if lasted else None,
        "Branch": session.branch,
        "Folder": None if session.directory == str(root) else session.directory,
        "Took": f"the handoff {took.id}" if took else None,
        "Skipped": plural(session.skipped, "damaged or unknown line") if session.skipped else None,
        "Match": match,
    }

    def draw(turn: Turn) -> Content:
        speaker = line(_speaker(turn, session), _style(turn))
        return lines([speaker, prose(head_and_tail(turn.text, _TURN_SIZE))])

    hidden = len(turns) - _TURNS_SHOWN - 1
    gap = [muted(f"… {plural(hidden, 'more turn')}")] if hidden > 0 else []
    drawn = [*map(draw, turns[:1]), *gap, *map(draw, turns[1:][-_TURNS_SHOWN:])]
    return paragraphs([labelled(about, width), *drawn])


def _draw_sent(sent: Sent, now: int, width: int) -> Content:
    memory = sent.memory
    if sent.taken_by:
        agent, _, session = sent.taken_by.partition(" ")
        state = line(f"✓ Handoff taken by {agent} {session[:13]}", "$success")
    else:
        state = line(f"→ Handoff waits for {recipient_of(memory) or 'any agent'}", "bold $accent")
    note = None if memory.text == NO_NOTE else prose_line(memory.text)
    row = dotted([state, muted(f"sent {ago(now - memory.created_at)}"), note])
    return row.truncate(width, ellipsis=True)


def _draw_purge(plan: PurgePlan, width: int) -> Content:
    warning = plain("This erases these and their history. It cannot be undone.", "bold")
    rows = memory_rows(plain("✗ ", "$error"), [*plan.memories, *plan.copies], width)
    return paragraphs([warning, rows, lines(prose(limit, "$warning") for limit in plan.limits)])
