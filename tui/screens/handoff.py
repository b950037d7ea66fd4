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
from aimem.tui import programs
from aimem.tui.dialogs.picker import Choice, Picker
from aimem.tui.dialogs.text_form import TextForm
from aimem.tui.look.badges import condition, finding_row
from aimem.tui.look.charts import gauge
from aimem.tui.look.text import MUTED, hanging, line, lines, muted, plain, prose, prose_line
from aimem.tui.refresher import Refresher
from aimem.tui.undo import undo_latest
from aimem.tui.verdicts import confirm_memories, fix_memories
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.keys import BACK, UNDO, key, relabelled
from aimem.tui.widgets.page import Page, performed
from aimem.tui.widgets.pane import Pane, Sheet
from aimem.tui.widgets.rows import Rows

FIX = key("handoff.fix", "f", "fix", "fix", "Fix this line's memory", show=True)
CONFIRM = key("handoff.confirm", "c", "confirm", "confirm", "Confirm it as still true", show=True)
EXPIRE = key("handoff.expire", "x", "expire", "expire", "Expire it")
EDIT = key("handoff.edit", "e", "edit", "edit", "Edit a line, for this handoff only", show=True)
TOGGLE = key("handoff.toggle", "space", "toggle_line", "drop", "Include or drop a line", show=True)
_ANYONE = "any agent"
_SECTION_WIDTH = 14
_ROW_STYLES = {"#": "bold $primary", "<": MUTED, "!": "$warning"}
_ID = r"\[?ctx_\w+\]?"


class HandoffScreen(Page[str]):
    """Answers with a sentence on what was sent."""

    HEADING = "Handoff"
    AUTO_FOCUS = "#lines"
    BINDINGS = [
        key("handoff.send", "s", "send", "send", "Send: the next session gets it", show=True),
        key("handoff.to", "t", "choose_agent", "agent", "Choose the receiving agent", show=True),
        FIX,
        CONFIRM,
        TOGGLE,
        key("handoff.note", "n", "note", "note", "Write a note", show=True),
        key("handoff.launch", "L", "launch", "launch", "Send, and start that agent", show=True),
        EDIT,
        key("handoff.copy", "y", "copy", "copy", "Copy the text", show=True),
        EXPIRE,
        UNDO,
        BACK,
    ]

    def __init__(self, draft: Handoff) -> None:
        super().__init__()
        self.handoff = draft
        self._has_typing = False  # A note or an edit, which backing out would lose.
        self._title = TitleBar()
        self._lines: Rows[int] = Rows(self._draw_line, id="lines", classes="pane")
        self._findings = Sheet(id="findings")
        self._text = Pane(id="text", classes="pane")

    def compose(self) -> ComposeResult:
        yield self._title
        yield Container(Vertical(self._lines, self._findings), self._text, classes="split")
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self._lines.border_title = "What to pass on"
        self.app.perform(lambda: self._show(self.handoff))
        Refresher(self.app, self, self._verify).request()

    def applies(self, binding: Binding) -> bool:
        memory = self._memory()
        if binding in (TOGGLE, EDIT):
            return self._lines.current is not None
        if binding == FIX:
            return bool(memory and memory.check.status == "moved")
        return binding != CONFIRM or bool(memory and memory.check.problems)

    def offered_keys(self) -> list[Binding]:
        dropped = self._lines.current is not None and not self._line().included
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

    @performed
    async def action_choose_agent(self) -> None:
        choices = [Choice(name, name) for name in (_ANYONE, *AGENTS)]
        if to := await self.app.ask(Picker("Hand over to", choices, self.handoff.to)):
            self.app.preferences.set(to="" if to == _ANYONE else to)
            await self._show(self.handoff._replace(to=None if to == _ANYONE else to))

    @performed
    async def action_toggle_line(self) -> None:
        await self._replace_line(self._line()._replace(included=not self._line().included))

    @performed
    async def action_edit(self) -> None:
        form = TextForm("Edit for this handoff", self._line().text, self._line().edited)
        if edited := await self.app.ask(form):
            self._has_typing = True
            await self._replace_line(edited)

    @performed
    async def action_note(self) -> None:
        def noted(note: str) -> Handoff:
            handoff = self.handoff._replace(note=note)
            self.app.store.handoffs.preview(handoff)  # Refused here, the note is still in its form.
            return handoff

        if handoff := await self.app.ask(
            TextForm("A note for the next agent", self.handoff.note, noted)
        ):
            self._has_typing = True
            await self._show(handoff)

    @performed
    async def action_fix(self) -> None:
        if await fix_memories(self.app, [self._memory_id()]):
            await self._settled("Fixed.")

    @performed
    async def action_confirm(self) -> None:
        await confirm_memories(self.app, [self._memory_id()])
        await self._settled("Confirmed.")

    @performed
    async def action_expire(self) -> None:
        await self.app.call(self.app.store.expire, self._memory_id())
        await self._settled("Expired.")

    @performed
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        await self._read_again()

    @performed
    async def action_copy(self) -> None:
        brief = await self.app.call(lambda: self.app.store.handoffs.preview(self.handoff))
        programs.copy(self.app, brief.text)
        self.app.say(f"Copied {plural(brief.tokens, 'token')}.")

    @performed
    async def action_send(self) -> None:
        await self.app.call(lambda: self.app.store.handoffs.send(self.handoff))
        self.close(f"Sent. The next session of {self.handoff.to or _ANYONE} starts with it.")

    @performed
    async def action_launch(self) -> None:
        command = await self.app.call(lambda: self.app.store.handoffs.launch(self.handoff))
        programs.run_in_terminal(self.app, command, self.app.store.root)
        self.close(f"Handed over to {self.handoff.to}.")

    def action_back(self) -> None:
        if self._has_typing:
            self._has_typing = False
            self.app.say("Your note and edits are not sent. Go back again to discard them.", "note")
        else:
            self.close()

    def _line(self) -> Line:
        if self._lines.current is None:
            raise Refused("There are no lines yet. A note can say what the next agent should do.")
        return self.handoff.lines[self._lines.current]

    def _memory(self) -> Memory | None:
        return None if self._lines.current is None else self._line().memory

    def _memory_id(self) -> str:
        if memory := self._line().memory:
            return memory.id
        raise Refused("This line is no memory. It can be edited or dropped.")

    async def _replace_line(self, new: Line) -> None:
        changed = [
            new if i == self._lines.cursor else old for i, old in enumerate(self.handoff.lines)
        ]
        await self._show(self.handoff._replace(lines=tuple(changed)))

    async def _verify(self) -> None:
        await self.app.verify_all()
        await self.app.keyboard.caught_up()  # Or this could overwrite a choice being made.
        self.app.perform(self._read_again)

    async def _settled(self, message: str) -> None:
        await self._read_again()
        self.app.say(message, offers=[UNDO])

    async def _read_again(self) -> None:
        await self._show(
            await self.app.call(lambda: self.app.store.handoffs.refreshed(self.handoff))
        )

    async def _show(self, handoff: Handoff) -> None:
        brief = await self.app.call(lambda: self.app.store.handoffs.preview(handoff))
        self.handoff = handoff
        empty = prose("No goal, decision or failure is known yet. A note can say what to do next.")
        self._lines.show(range(len(handoff.lines)), self._lines.cursor, empty)
        self._text.border_title = line(f"Exactly what {handoff.to or _ANYONE} gets")
        self._text.show(lambda width: _draw_text(brief.text, width), from_top=False)
        self._title.show(
            line(f"Handoff to {handoff.to or _ANYONE}", "bold"), _figures(handoff, brief)
        )
        self.on_rows_moved()

    def _draw_line(self, index: int, width: int) -> Content:
        each = self.handoff.lines[index]
        leads = not index or self.handoff.lines[index - 1].section != each.section
        section = line(each.section if leads else "", "bold $accent")
        box = plain("[x] ", "$success") if each.included else muted("[ ] ")
        flagged = each.memory and each.memory.check.problems
        sign = condition(each.memory).draw() + " " if each.memory and flagged else ""
        text = prose_line(each.text).stylize("" if each.included else f"strike {MUTED}")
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
