"""The audit: each doubted statement beside the hunks that it was ranked by."""

import re
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content

from aimem.store import Memory, Refused
from aimem.store.base.model import Hunk
from aimem.store.base.text import plural
from aimem.tui import drawing
from aimem.tui.actions import named, rechecked, remove_from_files, undo_latest
from aimem.tui.base_app import Refresher, open_in_editor
from aimem.tui.drawing import (
    diff_rows,
    line,
    lines,
    muted,
    paragraphs,
    prose,
    prose_line,
    spread,
    tail,
)
from aimem.tui.editing import edit_in_form
from aimem.tui.keys import BACK, UNDO, key
from aimem.tui.review import ask_to_write
from aimem.tui.widgets import ListScreen, Pane, user_action

_EMPTY = "Nothing to audit. A statement comes here when code that shares its words has changed."
_ONLY_SKIPPED = "That was the last. What you skipped comes back when you open the audit again."
_LINES_AROUND = 4
_WRITE = key("audit.write", "W", "write", "write staged", "See the staged edits, and write them")


class AuditScreen(ListScreen[Memory, Memory]):
    """Answers with a statement to view in its file."""

    HEADING = "Audit"
    BINDINGS = [
        key("audit.holds", "c", "holds", "holds", "It still holds, until those files change"),
        key("audit.edit", "e", "edit", "edit", "Reword it"),
        key("audit.remove", "d", "remove", "remove", "Remove it, after a look at the diff"),
        key("audit.skip", "s", "skip", "skip", "Skip it for now"),
        _WRITE,
        key("audit.open", "O", "open_code", "open code", "Open the best hunk in your editor"),
        key("audit.view", "V", "view", "in its file", "View it in its file"),
        UNDO,
        BACK,
    ]

    def __init__(self) -> None:
        super().__init__("Most doubtful first", _draw_row)
        self.statement = Pane(id="statement", classes="pane")
        self.detail.border_title = "Changed since it was written"
        self._skipped: set[str] = set()
        self._empty = _EMPTY
        self._finder = Refresher(self, self._find)

    def compose_body(self) -> ComposeResult:
        yield Container(Vertical(self.rows, self.statement), self.detail, classes="split")

    def on_mount(self) -> None:
        self.rows.show((), empty=muted("Reading what has changed…"))
        self.title_bar.show(line("Audit", "bold"))
        self._finder.request()

    def applies(self, binding: Binding) -> bool:
        if binding == _WRITE:
            return bool(self.app.staged)
        return self.rows.current is not None or binding in (UNDO, BACK)

    def on_rows_moved(self) -> None:
        doubts = self._doubts_of(memory) if (memory := self.rows.current) else []
        place = ""
        if memory and memory.doubt:
            place = f"{memory.source.path}:{memory.doubt.line}" if memory.source else memory.id
        self.statement.border_title = line(tail(drawing.short_path(place), 50))
        self.statement.show(lambda _: _draw_statement(doubts))
        self.detail.show(lambda width: _draw_hunks(doubts, width))
        self.refresh_bindings()

    @user_action
    async def action_holds(self) -> None:
        doubts = self._doubts_of(memory := await self._current())
        await self.app.call(lambda: self.store.audit.holds(*doubts))
        self._settle(memory, f"{named([memory])} holds.")

    @user_action
    async def action_edit(self) -> None:
        memory = await self._as_it_stands()
        if edited := await edit_in_form(self.app, memory):
            await rechecked(self.app, [edited])
            if edited.text != memory.text or memory.id in self.app.staged:
                self._settle(memory, f"Saved {named([edited])}.")

    @user_action
    async def action_remove(self) -> None:
        memory = await self._as_it_stands()
        if not memory.source:
            await self.app.call(self.store.expire, memory.id)
            self._settle(memory, f"Expired {named([memory])}.")
        elif await remove_from_files(self.app, [memory.id]) or memory.id in self.app.staged:
            self._settle(memory, f"Removed {named([memory])}.")

    @user_action
    async def action_skip(self) -> None:
        self._skipped.add((await self._current()).id)
        self._show(self.rows.items)

    @user_action
    async def action_open_code(self) -> None:
        doubt = (await self._current()).doubt
        for hunk in doubt.evidence if doubt else ():
            if (self.store.root / hunk.path).is_file():
                return open_in_editor(self.app, self.store.root / hunk.path, hunk.line)
        raise Refused("Those files have been deleted, so there is nothing to open.")

    @user_action
    async def action_view(self) -> None:
        if not (memory := await self._as_it_stands()).source:
            raise Refused("This memory is kept in the store, not in a file.")
        self.close(memory)

    @user_action
    async def action_write(self) -> None:
        if outcome := await ask_to_write(self.app):
            self.app.say(outcome, offers=[UNDO])
        self._finder.request()

    @user_action
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        self._finder.request()

    async def _find(self) -> None:
        audit = await self.app.call(lambda: self.store.audit)
        await self.app.verify_all()
        queue = await self.app.call_with_progress(
            "Ranking", lambda _: audit.queue(limit=0, unsure=True)
        )
        self._empty = audit.caveat() or _EMPTY
        self._show(queue)

    async def _current(self) -> Memory:
        await self._finder.finished()
        if self.rows.current is None:
            raise Refused("The queue is empty.")
        return self.rows.current

    async def _as_it_stands(self) -> Memory:
        """An edit above it may have moved its lines since it was ranked."""
        return await self.app.call(self.store.get, (await self._current()).id)

    def _doubts_of(self, memory: Memory) -> list[Memory]:
        """An answer is for the whole statement, so its other doubted lines are shown too."""
        others = (each for each in self.rows.items if each.id == memory.id and each is not memory)
        return [memory, *others]

    def _settle(self, memory: Memory, message: str) -> None:
        """Ranking again can take seconds, so it just leaves the list."""
        self._show([each for each in self.rows.items if each.id != memory.id])
        if memory.id in self.app.staged:
            self.app.say("Staged 1 edit.", offers=[_WRITE])
        else:
            self.app.say(message, offers=[UNDO])

    def _show(self, queue: Sequence[Memory]) -> None:
        left = [m for m in queue if m.id not in self._skipped and m.id not in self.app.staged]
        empty = _ONLY_SKIPPED if self._skipped else self._empty
        self.rows.show(left, self.rows.cursor, prose(empty))
        figures = [muted(plural(len({memory.id for memory in left}), "statement"))]
        figures += [muted(f"{len(self._skipped):,} skipped")] * bool(self._skipped)
        self.title_bar.show(line("Audit", "bold"), figures)
        self.on_rows_moved()


def _draw_row(memory: Memory, width: int) -> Content:
    text = (memory.doubt.text if memory.doubt else memory.words).strip().removeprefix("- ")
    said = drawing.under_label(memory, prose_line(text.strip("| ")), width)
    place = drawing.file_name(memory.source.path) if memory.source else memory.updated_by
    ending = line(place, drawing.MUTED).truncate(width // 4, ellipsis=True)
    return spread(" " + drawing.condition(memory).draw() + " " + said, ending, width)


def _draw_statement(doubts: Sequence[Memory]) -> Content:
    """The doubted parts stand out, and a long statement opens near the first."""
    if not doubts:
        return Content()
    memory = doubts[0]
    parts = [each.doubt.text.strip().removeprefix("- ") for each in doubts if each.doubt]
    rows = memory.words.split("\n")
    first = next((n for n, row in enumerate(rows) if parts[0].partition("\n")[0] in row), 0)
    start = max(first - _LINES_AROUND, 0)
    text = drawing.markdown("\n".join(["…"] * bool(start) + rows[start:]))
    for part in parts:
        words = r"\s+".join(map(re.escape, part.replace("**", "").split()))
        text = text.highlight_regex(words, style="bold $warning", maximum_highlights=1)
    return lines(filter(None, [drawing.context_line(memory), text]))


def _draw_hunks(doubts: Sequence[Memory], width: int) -> Content:
    hunks = dict.fromkeys(hunk for m in doubts if m.doubt for hunk in m.doubt.evidence)
    return paragraphs(_draw_hunk(hunk, width) for hunk in hunks)


def _draw_hunk(hunk: Hunk, width: int) -> Content:
    place = line(tail(f"{hunk.path}:{hunk.line}", width), "bold $primary")
    commit = line(f"{(hunk.commit or '')[:7]} {hunk.message}".strip(), "$muted")
    rows = [row for row in diff_rows(hunk.text, width) if row.plain.strip()[:2] not in ("@@", "")]
    return lines([place, commit.truncate(width, ellipsis=True), *rows])
