"""The review before a handoff: what the next agent will be told, line by line."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content

from aimem.store import Memory, Refused
from aimem.store.base.settings import AGENTS
from aimem.store.base.text import plural
from aimem.store.brief.handoff import Handoff, Line
from aimem.store.brief.page import Brief
from aimem.tui.actions import confirm_memories, fix_memories, undo_latest
from aimem.tui.base_app import Refresher, copy, run_in_terminal
from aimem.tui.dialogs import Choice, Picker
from aimem.tui.drawing import (
    MUTED,
    condition,
    finding_row,
    gauge,
    hanging,
    line,
    lines,
    muted,
    plain,
    prose,
    prose_line,
)
from aimem.tui.forms import TextForm
from aimem.tui.keys import BACK, UNDO, key, relabelled
from aimem.tui.widgets import ListScreen, Rows, TextBlock, user_action

FIX = key("handoff.fix", "f", "fix", "fix", "Fix this line's memory")
CONFIRM = key("handoff.confirm", "c", "confirm", "confirm", "Confirm it as still true")
EXPIRE = key("handoff.expire", "x", "expire", "expire", "Expire it")
EDIT = key("handoff.edit", "e", "edit", "edit", "Edit a line, for this handoff only")
TOGGLE = key("handoff.toggle", "space", "toggle_line", "drop", "Include or drop a line")
_ANYONE = "any agent"
_SECTION_WIDTH = 14
_ROW_STYLES = {"#": "bold $primary", "<": MUTED, "!": "$warning"}
_ID = r"\[?ctx_\w+\]?"


class HandoffScreen(ListScreen[str, int]):
    """Answers with a sentence on what was sent."""

    HEADING = "Handoff"
    BINDINGS = [
        key("handoff.send", "s", "send", "send", "Send: the next session gets it"),
        key("handoff.to", "t", "choose_agent", "agent", "Choose the receiving agent"),
        FIX,
        CONFIRM,
        TOGGLE,
        key("handoff.note", "n", "note", "note", "Write a note"),
        key("handoff.launch", "L", "launch", "launch", "Send, and start that agent"),
        EDIT,
        key("handoff.copy", "y", "copy", "copy", "Copy the text"),
        EXPIRE,
        UNDO,
        BACK,
    ]

    def __init__(self, draft: Handoff) -> None:
        super().__init__("What to pass on", self._draw_line)
        self.handoff = draft
        self._has_typing = False  # A note or an edit, which backing out would lose.
        self._findings = TextBlock(id="findings")

    def compose_body(self) -> ComposeResult:
        yield Container(Vertical(self.rows, self._findings), self.detail, classes="split")

    def on_mount(self) -> None:
        self.app.perform(lambda: self._show(self.handoff))
        Refresher(self, self._verify).request()

    def applies(self, binding: Binding) -> bool:
        memory = self._memory()
        if binding in (TOGGLE, EDIT):
            return self.rows.current is not None
        if binding == FIX:
            return bool(memory and memory.check.status == "moved")
        if binding == CONFIRM:
            return bool(memory and memory.check.problems)
        return binding != EXPIRE

    def offered_keys(self) -> list[Binding]:
        dropped = self.rows.current is not None and not self._line().included
        toggle = relabelled(TOGGLE, "include") if dropped else TOGGLE
        return [toggle if binding == TOGGLE else binding for binding in super().offered_keys()]

    def on_rows_moved(self) -> None:
        problems = memory.check.problems if (memory := self._memory()) else ()
        self._findings.show(lambda width: lines(finding_row(each, width) for each in problems))
        self._findings.display = bool(problems)
        self.refresh_bindings()

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        if clicked.times > 1:
            self.action_toggle_line()

    @user_action
    async def action_choose_agent(self) -> None:
        choices = [Choice(name, name) for name in (_ANYONE, *AGENTS)]
        if to := await self.app.ask(Picker("Hand over to", choices, self.handoff.to)):
            self.app.preferences.update(to="" if to == _ANYONE else to)
            await self._show(self.handoff._replace(to=None if to == _ANYONE else to))

    @user_action
    async def action_toggle_line(self) -> None:
        await self._replace_line(self._line()._replace(included=not self._line().included))

    @user_action
    async def action_edit(self) -> None:
        form = TextForm("Edit for this handoff", self._line().text, self._line().edited)
        if edited := await self.app.ask(form):
            self._has_typing = True
            await self._replace_line(edited)

    @user_action
    async def action_note(self) -> None:
        def noted(note: str) -> Handoff:
            handoff = self.handoff._replace(note=note)
            self.store.handoffs.preview(handoff)  # Refused here, the note is still in its form.
            return handoff

        form = TextForm("A note for the next agent", self.handoff.note, noted)
        if handoff := await self.app.ask(form):
            self._has_typing = True
            await self._show(handoff)

    @user_action
    async def action_fix(self) -> None:
        if await fix_memories(self.app, [self._memory_id()]):
            await self._settled("Fixed.")

    @user_action
    async def action_confirm(self) -> None:
        await confirm_memories(self.app, [self._memory_id()])
        await self._settled("Confirmed.")

    @user_action
    async def action_expire(self) -> None:
        await self.app.call(self.store.expire, self._memory_id())
        await self._settled("Expired.")

    @user_action
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        await self._read_again()

    @user_action
    async def action_copy(self) -> None:
        brief = await self.app.call(lambda: self.store.handoffs.preview(self.handoff))
        copy(self.app, brief.text, plural(brief.tokens, "token"))

    @user_action
    async def action_send(self) -> None:
        await self.app.call(lambda: self.store.handoffs.send(self.handoff))
        self.close(f"Sent. The next session of {self.handoff.to or _ANYONE} starts with it.")

    @user_action
    async def action_launch(self) -> None:
        command = await self.app.call(lambda: self.store.handoffs.launch(self.handoff))
        run_in_terminal(self.app, command, self.store.root)
        self.close(f"Handed over to {self.handoff.to}.")

    def action_back(self) -> None:
        if self._has_typing:
            self._has_typing = False
            self.app.say("Your note and edits are not sent. Go back again to discard them.", "note")
        else:
            self.close()

    def _line(self) -> Line:
        if self.rows.current is None:
            raise Refused("There are no lines yet. A note can say what the next agent should do.")
        return self.handoff.lines[self.rows.current]

    def _memory(self) -> Memory | None:
        return None if self.rows.current is None else self._line().memory

    def _memory_id(self) -> str:
        if memory := self._line().memory:
            return memory.id
        raise Refused("This line is no memory. It can be edited or dropped.")

    async def _replace_line(self, new: Line) -> None:
        changed = list(self.handoff.lines)
        changed[self.rows.cursor] = new
        await self._show(self.handoff._replace(lines=tuple(changed)))

    async def _verify(self) -> None:
        await self.app.verify_all()
        await self.app.keyboard.caught_up()  # Or this could overwrite a choice being made.
        self.app.perform(self._read_again)

    async def _settled(self, message: str) -> None:
        await self._read_again()
        self.app.say(message, offers=[UNDO])

    async def _read_again(self) -> None:
        await self._show(await self.app.call(lambda: self.store.handoffs.refreshed(self.handoff)))

    async def _show(self, handoff: Handoff) -> None:
        brief = await self.app.call(lambda: self.store.handoffs.preview(handoff))
        self.handoff, to = handoff, handoff.to or _ANYONE
        empty = prose("No goal, decision or failure is known yet. A note can say what to do next.")
        self.rows.show(range(len(handoff.lines)), self.rows.cursor, empty)
        self.detail.border_title = line(f"Exactly what {to} gets")
        self.detail.show(lambda width: _draw_text(brief.text, width), from_top=False)
        self.title_bar.show(line(f"Handoff to {to}", "bold"), _figures(handoff, brief))
        self.on_rows_moved()

    def _draw_line(self, index: int, width: int) -> Content:
        each = self.handoff.lines[index]
        leads = not index or self.handoff.lines[index - 1].section != each.section
        section = line(each.section if leads else "", "bold $accent")
        box = plain("[x] ", "$success") if each.included else muted("[ ] ")
        flagged = each.memory and each.memory.check.problems
        sign = condition(each.memory).draw() + " " if each.memory and flagged else ""
        text = prose_line(each.text) + muted(f" {each.remark}" if each.remark else "")
        text = text.stylize("" if each.included else f"strike {MUTED}")
        return " " + section.truncate(_SECTION_WIDTH, pad=True) + box + sign + text


def _figures(handoff: Handoff, brief: Brief) -> list[Content]:
    full = brief.left_out or brief.tokens > brief.budget
    tokens = gauge(brief.tokens, brief.budget, 14, "$warning" if full else "$success")
    figures = [tokens + muted(f" {brief.tokens:,}/{brief.budget:,} tokens")]
    stale = sum(bool(x.included and x.memory and x.memory.check.stale) for x in handoff.lines)
    return [*figures, plain(f"{stale} stale", "bold $warning")] if stale else figures


def _draw_text(text: str, width: int) -> Content:
    """Coloured, but with not a character changed."""

    def draw(row: str) -> Content:
        body = row.lstrip("- ")
        styled = plain(body, _ROW_STYLES.get(body[:1], "")).highlight_regex(_ID, style=MUTED)
        return hanging(muted(row.removesuffix(body)), styled, width)

    return lines(map(draw, text.splitlines()))
