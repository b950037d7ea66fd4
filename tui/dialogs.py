"""Small modal screens that ask one question."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import clamp
from textual.screen import ModalScreen
from textual.widgets import Input

from aimem.store.base.model import flags, in_context
from aimem.store.base.text import count_memories, one_line
from aimem.store.history import FieldChange, describe_change
from aimem.tui import keys
from aimem.tui.base_app import Refresher
from aimem.tui.drawing import (
    LEGEND,
    ago,
    contrasted,
    diff_rows,
    hanging,
    heading,
    in_columns,
    line,
    lines,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
    spread,
    with_matches,
)
from aimem.tui.keys import BACK, HELP, MOVES, NEXT_MATCH, NEXT_PANE, PREVIOUS_MATCH, key, relabelled
from aimem.tui.widgets import BaseScreen, Drawing, Pane, Rows, TextBlock

if TYPE_CHECKING:
    from aimem.store.memories.workspaces import WorkspaceSummary
    from aimem.store.sync.devices import Device
    from aimem.store.sync.merge import Rival

T = TypeVar("T")
ACCEPT = key("dialog.accept", "enter", "accept", "ok", "Accept")
CANCEL = key("dialog.cancel", "escape", "back", "cancel", "Close without a change")
YES = key("dialog.yes", "y", "answer(True)", "yes", "Go ahead")
NO = key("dialog.no", "n", "answer(False)", "no", "Do not")
STAGE = key("dialog.stage", "s", "stage", "stage for later", "Stage it, to write with others")
Destination = tuple["WorkspaceSummary", str | None]  # And the memory to select there.
_MOST_FOUND = 50
_QUERY = {
    'word "a phrase"': "Words match despite typos; the last one also as a prefix",
    "!word": "Leave out what has this word",
    "tier: topic:": "tier:decision, topic:auth",
    "task: by:": "task:billing, by:codex",
    "file: since:": "file:src/auth.py, since:2d",
    "is:": "is:pinned, is:stale, is:expired, is:held",
}
_JOBS = {
    (keys.REVIEW, keys.RESOLVE, keys.WRITE): "Clear the review: stage each cause, see one diff, "
    "write it",
    (keys.MARK_ALL, keys.RESOLVE): "Stage all causes at once",
    (keys.STORED, keys.MOVE): "Promote a private note to the team's file",
    (keys.AUDIT,): "Audit the prose that no check can judge",
    (keys.HANDOFF,): "Hand the work to the next agent",
}
_MAIN_SECTIONS = 3  # These come before the signs.
_TWO_COLUMNS_FROM = 110


class Dialog(BaseScreen[T], ModalScreen[T]):
    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = line(self._title)
            yield from self.compose_body()
            yield from self.compose_foot()

    def offered_keys(self) -> Sequence[Binding]:
        return super().offered_keys()[:-1]  # The key for help is text here.

    async def on_input_submitted(self) -> None:
        await self.run_action("accept")

    def submit(self, save: Callable[[], Awaitable[T | None]]) -> None:
        """Close with what `save` gives. If that is None or a failure, keep all that was typed."""

        async def attempt() -> None:
            if (saved := await save()) is not None:
                self.close(saved)

        self.app.perform(attempt)


class Confirm(Dialog[bool]):
    """Shows what is about to happen, and asks."""

    HEADING = "Questions"
    BINDINGS = [YES, NO, STAGE, ACCEPT, CANCEL]

    def __init__(
        self,
        title: str,
        drawing: Drawing,
        yes: str,
        no: str = "",
        *,
        final: bool = False,
        stage: Callable[[], None] | None = None,
    ) -> None:
        """`no` is offered only if it means something other than cancelling.

        What is `final` cannot be undone, so a stray Enter does not agree to it. With `stage`,
        a key calls that and cancels.
        """
        super().__init__(title)
        self._drawing, self._final, self._stage = drawing, final, stage
        staging = STAGE.description if stage else ""
        self._labels = [(YES, yes), (NO, no), (STAGE, staging), (CANCEL, CANCEL.description)]

    def compose_body(self) -> ComposeResult:
        yield Pane(self._drawing, id="question")

    def offered_keys(self) -> Sequence[Binding]:
        return [relabelled(binding, label) for binding, label in self._labels if label]

    def action_accept(self) -> None:
        if not self._final:
            self.close(True)

    def action_stage(self) -> None:
        if self._stage:
            self._stage()
            self.close()

    def action_answer(self, answer: bool) -> None:
        self.close(answer)


def drawing_of_diff(diff: str, notes: Sequence[str] = (), *, notes_first: bool = False) -> Drawing:
    def draw(width: int) -> Content:
        parts = [lines(diff_rows(diff, width)), lines(prose(note, "$warning") for note in notes)]
        return paragraphs(reversed(parts) if notes_first else parts)

    return draw


class Prompt(Dialog[T]):
    """Asks for one line of text, and acts on it."""

    BINDINGS = [ACCEPT, CANCEL]

    def __init__(self, title: str, advice: str, save: Callable[[str], T], value: str = "") -> None:
        super().__init__(title)
        self._advice, self._save = advice, save
        self._input = Input(one_line(value), compact=True)

    def compose_body(self) -> ComposeResult:
        yield TextBlock(lambda _: prose(self._advice, "$muted"), id="advice")
        yield self._input

    def action_accept(self) -> None:
        typed = self._input.value.strip()
        self.submit(lambda: self.app.call(self._save, typed))


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    label: str
    note: str = ""


class Picker(Dialog[T]):
    """Chooses one of many, narrowed by typing."""

    HEADING = "Lists that narrow as you type"
    BINDINGS = [ACCEPT, NEXT_MATCH, PREVIOUS_MATCH, CANCEL]

    def __init__(
        self,
        title: str,
        choices: Sequence[Choice[T]],
        current: T | None = None,
        on_move: Callable[[T], None] = lambda _: None,
        other: Callable[[str], Choice[T]] | None = None,
    ) -> None:
        """`other` makes a last choice of whatever is typed."""
        super().__init__(title)
        self._choices, self._on_move, self._other = choices, on_move, other
        self._first = next((i for i, choice in enumerate(choices) if choice.value == current), 0)
        self._words: list[str] = []
        self.input = Input(placeholder="Type to narrow", compact=True)
        self._rows: Rows[Choice[T]] = Rows(self._draw, id="choices")
        self._rows.can_focus = False

    def compose_body(self) -> ComposeResult:
        yield self.input
        yield self._rows

    def on_mount(self) -> None:
        self.offer(self._choices, self._first)

    def on_input_changed(self, changed: Input.Changed) -> None:
        words = changed.value.casefold().split()
        if words != self._words:
            self._words = words
            self.narrow()

    def narrow(self) -> None:
        typed = self.input.value.strip()
        self.offer([*self.matching(), *([self._other(typed)] if self._other and typed else [])])

    def matching(self) -> list[Choice[T]]:
        """The choices that hold every typed word, led by those that start with what was typed."""
        typed = " ".join(self._words)
        matching = [
            choice
            for choice in self._choices
            if all(word in f"{choice.label} {choice.note}".casefold() for word in self._words)
        ]
        return sorted(matching, key=lambda choice: not choice.label.casefold().startswith(typed))

    def offer(self, choices: Sequence[Choice[T]], cursor: int = 0) -> None:
        self._rows.styles.height = clamp(len(choices), 1, self.app.size.height * 3 // 5)
        self._rows.show(choices, cursor, empty=muted("Nothing matches."))
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if choice := self._rows.current:
            self._on_move(choice.value)

    def on_rows_clicked(self) -> None:
        self.action_accept()

    def action_move(self, rows: int) -> None:
        self._rows.action_move(rows)

    def action_accept(self) -> None:
        if choice := self._rows.current:
            self.close(choice.value)

    def _draw(self, choice: Choice[T], width: int) -> Content:
        label = " " + with_matches(prose_line(choice.label), self._words)
        note = prose_line(choice.note).stylize_before("$muted")
        return spread(label, note.truncate(width // 2, ellipsis=True), width)


class WorkspacePicker(Picker[Destination]):
    """What is typed also searches the memories of every workspace."""

    def __init__(self, workspaces: Sequence[WorkspaceSummary], query: str) -> None:
        choices: list[Choice[Destination]] = [
            Choice((each, None), each.name, _describe(each)) for each in workspaces
        ]
        super().__init__("Workspaces", choices)
        self._workspaces = workspaces
        self._searcher = Refresher(self, self._search)
        self.input.placeholder = "A workspace's name, or a search of all their memories"
        self.input.value = query

    def narrow(self) -> None:
        self._searcher.request()

    def action_accept(self) -> None:
        accept = super().action_accept

        async def when_found() -> None:
            await self._searcher.finished()
            accept()

        self.app.perform(when_found)

    async def _search(self) -> None:
        typed = self.input.value
        found = await self.app.call(self._find, typed) if typed.strip() else []
        self.offer([*self.matching(), *found])

    def _find(self, query: str) -> list[Choice[Destination]]:
        owners = {each.id: each for each in self._workspaces}
        here = self._workspaces[0]  # Global memories are listed in every workspace.
        choices: list[Choice[Destination]] = []
        for memory in self.store.search(query, limit=_MOST_FOUND, everywhere=True):
            owner = owners.get(memory.workspace, here)
            note = "global" if memory.is_global else f"in {owner.name}"
            label = in_context(memory.words, memory.context)
            choices.append(Choice((owner, memory.id), label, " · ".join([note, *flags(memory)])))
        return choices


def _describe(workspace: WorkspaceSummary) -> str:
    folder = workspace.checkouts[0] if workspace.checkouts else None
    place = f"{folder.parent.name}/{folder.name}" if folder else "no folder left"
    return f"{'open now' if workspace.current else place} · {count_memories(workspace.memories)}"


class RivalPicker(Dialog["Rival"]):
    """Chooses between the versions that two devices gave a memory."""

    BINDINGS = [ACCEPT, CANCEL]

    def __init__(self, rivals: Sequence[Rival], devices: Sequence[Device]) -> None:
        super().__init__("Keep which version?")
        self._rivals = rivals
        self._names = {
            each.id: "this device" if each.standing == "this" else each.name for each in devices
        }
        self._rows: Rows[Rival] = Rows(self._draw_row, id="choices")
        self._version = Pane(id="version")

    def compose_body(self) -> ComposeResult:
        yield self._rows
        yield self._version

    def on_mount(self) -> None:
        self._rows.styles.height = len(self._rivals)
        self._rows.show(self._rivals)
        self.on_rows_moved()

    def offered_keys(self) -> Sequence[Binding]:
        scroll = relabelled(NEXT_PANE, "to the text")
        return [relabelled(ACCEPT, "keep"), relabelled(MOVES[0], "next"), scroll, CANCEL]

    def on_rows_moved(self) -> None:
        rival = self._rivals[self._rows.cursor]
        other = next((each for each in self._rivals if each != rival), rival)
        mine, theirs = contrasted(_wording(rival), _wording(other), "bold underline $warning")
        rows = [muted("Keep"), mine, Content(), muted("Rather than"), theirs]
        self._version.show(lambda _: lines(rows))

    def action_accept(self) -> None:
        self.close(self._rows.current)

    def _draw_row(self, rival: Rival, width: int) -> Content:
        device = self._names.get(rival.device, rival.device)
        label = line(f"{rival.author} on {device}, {ago(self.store.now() - rival.time)}").pad_left(
            1
        )
        return spread(label, muted("served now" if rival.served else ""), width)


def _wording(rival: Rival) -> str:
    return "\n".join(
        value if field == "text" else describe_change(FieldChange(field, None, value))
        for field, value in rival.fields.items()
        if field not in ("anchors", "details")
    )


class Help(Dialog[None]):
    BINDINGS = [BACK, Binding(HELP.key, "back", id=HELP.id)]

    def __init__(self, groups: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__("Help")
        self._groups = groups

    def compose_body(self) -> ComposeResult:
        yield Pane(self._draw, id="keys")

    def offered_keys(self) -> Sequence[Binding]:
        return [relabelled(MOVES[0], "scroll"), BACK]

    def _draw(self, width: int) -> Content:
        column = width // 2 - 2 if width >= _TWO_COLUMNS_FROM else width
        sections = [
            _section(name, [(self._keys(b), b.tooltip) for b in bindings], column)
            for name, bindings in self._groups.items()
        ]
        signs = _section("Signs", [(badge.draw(), badge.meaning) for badge in LEGEND], column)
        query = _section("Search", [(plain(k, "$secondary"), v) for k, v in _QUERY.items()], column)
        sections[_MAIN_SECTIONS:_MAIN_SECTIONS] = [signs, query]
        if not getattr(self.app.screen_stack[-2], "HEADING", ""):
            jobs = [(self._in_turn(steps), job) for steps, job in _JOBS.items()]
            sections.insert(0, _section("Jobs", jobs, column))
        if column == width:
            return paragraphs(sections)
        return _in_two_columns(sections, column)

    def _in_turn(self, steps: Sequence[Binding]) -> Content:
        return plain(" ".join(self.app.shown_keys(step)[0] for step in steps), "bold $primary")

    def _keys(self, binding: Binding) -> Content:
        return plain(" ".join(self.app.shown_keys(binding)), "bold $primary")


def _section(name: str, rows: Sequence[tuple[Content, str]], width: int) -> Content:
    column = max(left.cell_length for left, _ in rows) + 1
    entries = (
        hanging(" " + left.truncate(column, pad=True) + " ", plain(right), width)
        for left, right in rows
    )
    return lines([heading(name).stylize("$accent"), *entries])


def _in_two_columns(sections: Sequence[Content], column: int) -> Content:
    """Each section goes under the shorter column, so the first ones are at the top."""
    columns: tuple[list[Content], list[Content]] = ([], [])
    for section in sections:
        min(columns, key=len).extend([*section.split("\n"), Content()])
    return in_columns([lines(rows) for rows in columns], column, Content("    "))
