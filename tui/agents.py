"""Which agent loads which file, and the rules that one has and another lacks."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import clamp

from aimem.store import Memory, Refused
from aimem.store.base.settings import AGENTS
from aimem.store.base.text import plural
from aimem.store.sources.inventory import Load, SourceFile
from aimem.tui import drawing
from aimem.tui.actions import undo_latest
from aimem.tui.dialogs import Choice, Confirm, Picker, drawing_of_diff
from aimem.tui.drawing import (
    cell,
    line,
    lines,
    muted,
    plain,
    prose,
)
from aimem.tui.editing import move_memories
from aimem.tui.keys import BACK, UNDO, key
from aimem.tui.widgets import FullScreen, ListScreen, Rows, TextBlock, user_action

_CELL = 10
_NARROWEST_PATH, _WIDEST_PATH = 18, 48
_CHOSEN = "bold underline $primary"
_NEXT_AGENT = key("agents.next", "l,right", "step(1)", "next agent", "Next agent")
_PREVIOUS_AGENT = key("agents.previous", "h,left", "step(-1)", "previous", "Previous agent")
_MOVE = key("gap.move", "m", "move_rules", "move", "Move it to a file that this agent loads")
_IMPORT = key("gap.import", "i", "add_import", "import", "Add a line that imports its whole file")
_WHEN = {
    "start": "loads {} in every session",
    "demand": "loads {} on demand",
    "never": "never loads {}",
}
_LEGEND = "● at start   ▲ cut off   ○ on demand   · never"


class AgentsScreen(FullScreen[str]):
    """Files down the side and agents across the top. Answers with a file to go to."""

    HEADING = "Who knows what"
    AUTO_FOCUS = "#rows"
    BINDINGS = [
        key("agents.gap", "enter", "gap", "what it lacks", "Show the rules that this agent lacks"),
        _NEXT_AGENT,
        _PREVIOUS_AGENT,
        key("agents.view", "V", "view", "view file", "View this file"),
        BACK,
    ]

    def __init__(self) -> None:
        super().__init__()
        self.rows: Rows[SourceFile] = Rows(self._draw_row, id="rows", classes="pane")
        self._head = TextBlock(id="columns")
        self._note = TextBlock(id="findings")
        self._agent = AGENTS[0]

    def compose_body(self) -> ComposeResult:
        yield from (self._head, self.rows, self._note)

    def on_mount(self) -> None:
        self.title_bar.show(line("Who knows what", "bold"), [muted("in tokens")])
        self.rows.border_subtitle = muted(_LEGEND)
        self.app.perform(self._read)

    def on_rows_moved(self) -> None:
        file, agent = self.rows.current, self._agent
        self._head.show(self._draw_head)
        self._note.show(lambda _: prose(_describe_load(file, agent) if file else ""))
        self.rows.redraw()

    def action_step(self, step: int) -> None:
        self._agent = AGENTS[(AGENTS.index(self._agent) + step) % len(AGENTS)]
        self.on_rows_moved()

    def action_view(self) -> None:
        self.close(self.rows.current.path if self.rows.current else None)

    @user_action
    async def action_gap(self) -> None:
        agent, store = self._agent, self.store
        gaps = await self.app.call(lambda: {x: store.moves.lacking(agent, x) for x in AGENTS})
        choices = [
            Choice(other, other, f"has {plural(len(rules), 'rule')} that {agent} lacks")
            for other, rules in sorted(gaps.items(), key=lambda gap: -len(gap[1]))
            if rules
        ]
        if not choices:
            return self.app.say(f"No other agent starts with a rule that {agent} lacks.")
        picker = Picker(f"Compare {agent} with", choices)
        if other := await self.app.ask(picker) if choices[1:] else choices[0].value:
            await self.app.ask(GapScreen(agent, other))
            await self._read()

    async def _read(self) -> None:
        files = await self.app.call(lambda: self.store.sources.files())
        files = [file for file in files if file.statements or file.loads]
        files.sort(key=lambda file: not file.loads)
        self.rows.show(files, self.rows.cursor, prose("No agent has a file of notes here yet."))
        self.on_rows_moved()

    def _row(self, label: Content, cells: Sequence[Content], width: int) -> Content:
        is_roomy = width >= _NARROWEST_PATH * 2 + _CELL * len(AGENTS)
        widths = [_CELL if is_roomy else max(len(agent), len("● 9.9k")) + 1 for agent in AGENTS]
        room = clamp(width - sum(widths), _NARROWEST_PATH, _WIDEST_PATH)
        if label.cell_length >= room:  # The end of a path, from a folder on.
            parts = label.plain.removesuffix("/SKILL.md").split("/")
            endings = ("/".join(parts[n:]) for n in range(len(parts)))
            label = cell(next((x for x in endings if len(x) < room), parts[-1]), room - 1)
        fitted = (each.truncate(n, pad=True) for each, n in zip(cells, widths, strict=True))
        return Content("").join([label.truncate(room, pad=True), *fitted])

    def _draw_head(self, width: int) -> Content:
        loads = [load for file in self.rows.items for load in file.loads]
        names = [line(x, _CHOSEN if x == self._agent else "bold") for x in AGENTS]
        totals = [_short(sum(y.tokens for y in loads if y.agent == x)) for x in AGENTS]
        totals_row = self._row(muted("In every session"), [muted(f" {n}") for n in totals], width)
        return lines([self._row(Content(), [" " + name for name in names], width), totals_row])

    def _draw_row(self, file: SourceFile, width: int) -> Content:
        cells = []
        for agent in AGENTS:
            is_chosen = file is self.rows.current and agent == self._agent
            load = _load_cell(file, agent)
            cells.append(
                plain("▸", "$primary") + load.stylize("underline") if is_chosen else " " + load
            )
        return self._row(plain(drawing.short_path(file.path)), cells, width)


def _load_of(file: SourceFile, agent: str) -> Load | None:
    return next((load for load in file.loads if load.agent == agent), None)


def _load_cell(file: SourceFile, agent: str) -> Content:
    if load := _load_of(file, agent):
        sign, style = ("▲", "bold $warning") if load.cut_at else ("●", "$success")
        return plain(f"{sign} {_short(load.tokens)}", style)
    return (
        plain(f"○ {_short(file.tokens)}", "$secondary") if agent in file.on_demand else muted("·")
    )


def _short(tokens: int) -> str:
    if tokens < 1_000:
        return str(tokens)
    return f"{tokens / 1_000:.1f}k" if tokens < 9_950 else f"{tokens / 1_000:.0f}k"


def _describe_load(file: SourceFile, agent: str) -> str:
    size = f"{plural(file.statements, 'statement')}, {plural(file.tokens, 'token')}"
    load, reading = _load_of(file, agent), file.reading(agent)
    name = f"`{drawing.short_path(file.path)}`"
    if load and load.cut_at:
        lost = plural(load.unloaded, "statement")
        return f"**{agent}** stops at line {load.cut_at:,} of {name}, and misses {lost}."
    said = _WHEN[reading.when].format(name)
    return f"**{agent}** {said}: {size}. {reading.why}"


class GapScreen(ListScreen[None, Memory]):
    """The rules that one agent starts with and another lacks."""

    HEADING = "What an agent lacks"
    BINDINGS = [
        _IMPORT,
        _MOVE,
        key("gap.mark", "space", "mark", "mark", "Mark, to move many at once"),
        key("gap.mark_file", "asterisk", "mark_file", "mark file", "Mark all from this file"),
        UNDO,
        BACK,
    ]

    def __init__(self, agent: str, other: str) -> None:
        super().__init__(f"{other} has these, and {agent} does not", self._draw_row)
        self._agent, self._other = agent, other
        self._marked: set[str] = set()
        self._can_import = False

    def on_mount(self) -> None:
        self.app.perform(self._read)

    def applies(self, binding: Binding) -> bool:
        if binding == _IMPORT and not self._can_import:
            return False
        return bool(self.rows.items) or binding in (UNDO, BACK)

    def on_rows_moved(self) -> None:
        rule = self.rows.current
        parts = [drawing.context_line(rule), drawing.markdown(rule.words)] if rule else []
        self.detail.border_title = line(drawing.short_path(rule.source) if rule else "")
        self.detail.show(lambda _: lines(filter(None, parts)))
        self.rows.border_subtitle = drawing.marked_count(self._marked)
        self.rows.redraw()
        self.refresh_bindings()

    @user_action
    async def action_mark(self) -> None:
        self._marked ^= {self._current().id}
        self.rows.place_cursor(self.rows.cursor + 1)
        self.on_rows_moved()

    @user_action
    async def action_mark_file(self) -> None:
        path = _path_of(self._current())
        alike = {rule.id for rule in self.rows.items if _path_of(rule) == path}
        self._marked = self._marked - alike if alike <= self._marked else self._marked | alike
        self.on_rows_moved()

    @user_action
    async def action_move_rules(self) -> None:
        marked = [rule.id for rule in self.rows.items if rule.id in self._marked]
        ids = marked or [self._current().id]
        if moved := await move_memories(self.app, ids, self._agent, keep_loaded=True):
            await self._read()
            self.app.say(moved, offers=[UNDO])

    @user_action
    async def action_add_import(self) -> None:
        store, path = self.store, _path_of(self._current())
        plan = await self.app.call(lambda: store.moves.plan_import(path, self._agent))
        drawn = drawing_of_diff(plan.diff, plan.warnings, notes_first=True)
        if await self.app.ask(Confirm(f"Have {self._agent} load {path}", drawn, "write")):
            await self.app.call(lambda: store.sources.apply(plan))
            await self._read()
            self.app.say(f"{plan.paths[0]} now imports {path}.", offers=[UNDO])

    @user_action
    async def action_undo(self) -> None:
        await undo_latest(self.app)
        await self._read()

    def _current(self) -> Memory:
        if self.rows.current is None:
            raise Refused(f"{self._agent} has all that {self._other} has.")
        return self.rows.current

    async def _read(self) -> None:
        agent, other, store = self._agent, self._other, self.store
        rules = await self.app.call(lambda: store.moves.lacking(agent, other))
        self._can_import = bool(await self.app.call(lambda: store.moves.importing_file(agent)))
        self._marked &= {rule.id for rule in rules}
        self.rows.show(rules, self.rows.cursor, prose(f"{agent} has all that {other} has."))
        self.title_bar.show(
            line(f"What {agent} lacks", "bold"), [muted(plural(len(rules), "rule"))]
        )
        self.on_rows_moved()

    def _draw_row(self, rule: Memory, width: int) -> Content:
        mark = drawing.MARKED.draw() + " " if rule.id in self._marked else "  "
        name = drawing.file_name(_path_of(rule))
        origin = line(name, drawing.MUTED).truncate(width // 4, ellipsis=True)
        return drawing.spread(mark + drawing.in_context(rule, width), origin, width)


def _path_of(rule: Memory) -> str:
    return rule.source.path if rule.source else ""
