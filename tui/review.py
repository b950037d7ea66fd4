"""Settling findings a cause at a time, and the staged edits: seen as one diff, written as one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from os.path import commonprefix
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.store import AimemError, Memory, Refused, Store
from aimem.store.base.model import Progress
from aimem.store.base.text import plural
from aimem.store.sources.plans import Plan
from aimem.tui import drawing, keys
from aimem.tui.actions import confirm_memories, named, report
from aimem.tui.base_app import BaseApp, Moment, StagedEdit
from aimem.tui.browser import Browser
from aimem.tui.dialogs import Confirm, drawing_of_diff
from aimem.tui.drawing import MUTED, Block, hanging, line, lines, muted, plain, prose
from aimem.tui.keys import BACK, key, relabelled
from aimem.tui.widgets import FullScreen, Rows, user_action

WRITE = key("staged.write", "y,enter", "write", "write", "Write the edits that are taken")
TOGGLE = key("staged.toggle", "space", "toggle_edit", "leave", "Take this edit, or leave it")
TAKE_ALL = key("staged.take_all", "asterisk", "take_all", "take all", "Take all, or none")
REWORD = key("staged.reword", "e", "reword", "reword", "Give it your own wording instead")
CONFIRM = key("staged.confirm", "c", "confirm", "still true", "Confirm it as still true instead")
UNFOLD = key("staged.unfold", "Z", "unfold", "whole", "Show long removals whole, or fold them")
_WORDS_AROUND = 8
_LONG = 10  # Lines of a removal, past which it is folded.
_OPENING = 3  # Lines that a folded one starts with.
_DONE = {
    "fix": "fixed",
    "remove": "removed",
    "reword": "reworded",
    "move": "moved",
    "trim": "trimmed",
}


async def resolve(browser: Browser) -> None:
    """Stage what can be done unaided for the marked, or for the cause under the cursor."""
    app, store = browser.app, browser.store
    ids = [id for id in await _group(browser) if id not in app.staged]
    if not ids:
        raise Refused(f"These are staged already. {app.offer(keys.WRITE).plain} shows them.")
    planning = partial(_remedies, store, ids, await app.moment())
    edits, reasons = await app.call_with_progress("Planning", planning)
    if not edits:
        offers = [keys.EDIT, keys.OPEN_SOURCE, keys.CONFIRM, keys.CONFIRM_GROUP, keys.EXPIRE]
        return app.say(reasons[0], "error", offers)
    app.staged |= {edit.memory.id: edit for edit in edits}
    app.stagings.append([edit.memory.id for edit in edits])
    listed = await browser.listed_ids() if browser.causes else []
    cursor = browser.memories.cursor
    left = [id for id in (*ids, *listed[cursor:], *listed[:cursor]) if id not in app.staged]
    browser.memories.mark(())
    await browser.reload(left[0] if left else None)
    rest = f" {plural(len(reasons), 'line')} left for you to read." if reasons else ""
    offers = [relabelled(keys.WRITE, "see the diff, and write"), keys.UNDO]
    app.say(f"Staged {plural(len(edits), 'edit')}.{rest}", offers=offers)


async def confirm_group(browser: Browser) -> None:
    app, store = browser.app, browser.store
    ids = [id for id in await _group(browser) if id not in app.staged]
    flagged = await app.call(_flagged, store, ids)
    if not flagged:
        raise Refused("None of these has a finding that is left to confirm.")
    await report(browser, f"Confirmed {named(await confirm_memories(app, flagged))}.")


async def write_staged(browser: Browser) -> None:
    if outcome := await ask_to_write(browser.app):
        if browser.causes:  # What is left of the review is read from its top.
            browser.memories.place_cursor(0)
        await report(browser, outcome)
    else:
        await browser.reload()


async def ask_to_write(app: BaseApp) -> str | None:
    if not app.staged:
        resolving = app.shown_keys(keys.RESOLVE)[0]
        raise Refused(f"No edit is staged. Any diff offers to, and {resolving} does in the review.")
    return await app.ask(StagedScreen())


async def may_drop_staged(app: BaseApp) -> bool:
    """Before the workspace is left."""
    if not app.staged:
        return True
    title = f"Discard {plural(len(app.staged), 'staged edit')}?"
    advice = lines([prose("They are not written yet."), app.offer(keys.WRITE, "would show them")])
    if agreed := await app.ask(Confirm(title, lambda _: advice, "discard", final=True)):
        app.staged.clear()
    return bool(agreed)


async def _group(browser: Browser) -> list[str]:
    ids = await browser.selection()
    cause = None if browser.memories.marked else browser.cause
    return [memory.id for memory in cause.memories] if cause else ids


def _flagged(store: Store, ids: Sequence[str]) -> list[str]:
    """Straight after a write, the lines below it have moved and wait for their verdicts."""
    waiting = [id for id in ids if not store.get(id).check.problems]
    sound = {memory.id for memory in store.review.recheck(waiting) if not memory.check.problems}
    return [id for id in ids if id not in sound]


def _remedies(
    store: Store, ids: Sequence[str], moment: Moment, progress: Progress
) -> tuple[list[StagedEdit], list[str]]:
    """The edits, and for each memory that has none, the reason."""
    edits, reasons = [], []
    ids = _flagged(store, ids) or ids[:1]
    for done, id in enumerate(ids):
        progress(done, len(ids))
        try:
            plan = _remedy(store, id)
        except Refused as refusal:
            reasons.append(str(refusal))
        else:
            verb = "remove" if plan.label == "expire" else plan.label
            replan, taken = partial(_remedy, store, id), not plan.warnings
            edits.append(StagedEdit(plan.memories[0], verb, replan, taken, (moment, plan)))
    return edits, reasons


def _remedy(store: Store, id: str) -> Plan:
    return store.origins.plan_remedy(id)


class Hunk(NamedTuple):
    edit: StagedEdit
    plan: Plan | None = None
    trouble: str = ""  # Why it can no longer be planned.


def _planned(edit: StagedEdit, moment: Moment) -> Hunk:
    try:
        plan = edit.latest[1] if edit.latest and edit.latest[0] == moment else edit.plan()
        return Hunk(edit._replace(latest=(moment, plan)), plan)
    except AimemError as error:
        return Hunk(edit._replace(taken=False), None, str(error))


class StagedScreen(FullScreen[str]):
    """Answers with a sentence on what was written."""

    HEADING = "Staged edits"
    AUTO_FOCUS = "#rows"
    BINDINGS = [WRITE, TOGGLE, TAKE_ALL, REWORD, CONFIRM, UNFOLD, BACK]

    def __init__(self) -> None:
        super().__init__()
        self._hunks: list[Hunk] = []
        self._folds = True
        self._moment: Moment | None = None  # When they were planned.
        self.rows: Rows[Hunk] = Rows(lambda *_: Content(), id="rows", classes="pane")

    def compose_body(self) -> ComposeResult:
        yield self.rows

    def on_mount(self) -> None:
        self.rows.border_title = "Nothing is written yet"
        self.title_bar.show(line("Staged edits", "bold"))
        self.app.staged = dict(sorted(self.app.staged.items(), key=lambda each: _order(each[1])))
        self.app.perform(self._plan)

    def offered_keys(self) -> list[Binding]:
        if self.app.staged and not self._hunks:  # Still planning.
            return [BACK]
        hunk, taken = self.rows.current, len(self._taken())
        labels = {
            WRITE: f"write {taken:,}" if taken else "discard all",
            TOGGLE: "leave" if hunk and hunk.edit.taken else "take",
            TAKE_ALL: "take all" if taken < len(self._hunks) else "leave all",
            UNFOLD: "whole" if self._folds else "fold",
        }
        return [relabelled(b, labels[b]) if b in labels else b for b in super().offered_keys()]

    def applies(self, binding: Binding) -> bool:
        if binding == UNFOLD:
            return any(_is_long(_changes_of(hunk)) for hunk in self._hunks)
        return super().applies(binding)

    def action_unfold(self) -> None:
        self._folds = not self._folds
        self._show()

    def on_rows_moved(self) -> None:
        self.refresh_bindings()

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        if clicked.times > 1:
            self.action_toggle_edit()

    @user_action
    async def action_toggle_edit(self) -> None:
        hunk = self._current()
        if not hunk.plan:
            raise Refused(hunk.trouble)
        self._hunks[self.rows.cursor] = _taking(hunk, not hunk.edit.taken)
        self._show()
        self.rows.place_cursor(self.rows.cursor + 1)

    def action_take_all(self) -> None:
        take = any(hunk.plan and not hunk.edit.taken for hunk in self._hunks)
        self._hunks = [_taking(hunk, take and bool(hunk.plan)) for hunk in self._hunks]
        self._show()

    @user_action
    async def action_reword(self) -> None:
        from aimem.tui.forms import TextForm

        store, memory = self.store, self._current().edit.memory

        def reworded(text: str) -> Hunk:
            plan = partial(_rewording, store, memory, text)
            return Hunk(StagedEdit(memory, "reword", plan), plan())

        if hunk := await self.app.ask(TextForm(f"Reword {_place(memory)}", memory.text, reworded)):
            self._hunks[self.rows.cursor] = hunk
            self._show()

    @user_action
    async def action_confirm(self) -> None:
        confirmed = await confirm_memories(self.app, [self._current().edit.memory.id])
        del self._hunks[self.rows.cursor]
        self._show()
        self.app.say(f"Confirmed {named(confirmed)}.")

    @user_action
    async def action_write(self) -> None:
        if not self._taken():
            if await may_drop_staged(self.app):
                self.close()
            return
        seen = [hunk.plan and _diff_of(hunk.plan) for hunk in self._taken()]
        if await self.app.moment() != self._moment:
            await self._plan()
        taken, store = self._taken(), self.store
        plans = [hunk.plan for hunk in taken if hunk.plan]
        if [_diff_of(plan) for plan in plans] != seen:
            raise Refused("A file changed meanwhile, so nothing was written. Look again.")
        plan = await self.app.call(lambda: store.moves.combine(plans))
        if _changed_lines([plan]) - _changed_lines(plans):  # Such as a heading that is left empty.
            drawn = drawing_of_diff(plan.diff)
            if not await self.app.ask(
                Confirm("Together, they change a little more", drawn, "write")
            ):
                return
        await self.app.call(lambda: store.sources.apply(plan))  # The watcher verifies them again.
        self.app.staged.clear()
        counts = Counter(_DONE[hunk.edit.verb] for hunk in taken)
        counts["left"] = len(self._hunks) - len(taken)
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        self.close(f"Wrote {drawing.file_names(plan.paths) or 'the store'}: {done}.")

    def _current(self) -> Hunk:
        if self.rows.current is None:
            raise Refused("No edit is staged.")
        return self.rows.current

    def _taken(self) -> list[Hunk]:
        return [hunk for hunk in self._hunks if hunk.edit.taken]

    async def _plan(self) -> None:
        edits = list(self.app.staged.values())
        self._moment = moment = await self.app.moment()

        def plan_each(progress: Progress) -> Iterator[Hunk]:
            for done, edit in enumerate(edits):
                progress(done, len(edits))
                yield _planned(edit, moment)

        self._hunks = await self.app.call_with_progress("Planning", lambda p: list(plan_each(p)))
        self._show()

    def _show(self) -> None:
        hunks, taken = tuple(self._hunks), self._taken()
        self.app.staged = {hunk.edit.memory.id: hunk.edit for hunk in hunks}
        empty = prose("No edit is staged.")
        blocks = partial(_blocks, hunks, self._folds)
        self.rows.show(hunks, self.rows.cursor, empty, blocks, in_place=True)
        files = {path for hunk in taken if hunk.plan for path in hunk.plan.paths}
        figures = [
            plain(f"{len(taken):,} of {plural(len(hunks), 'edit')} taken", "bold $success"),
            muted(plural(len(files), "file")),
        ]
        if left := len(hunks) - len(taken):
            self.rows.border_subtitle = muted(f"{left:,} not taken: these stay in the review")
        else:
            self.rows.border_subtitle = ""
        self.title_bar.show(line("Staged edits", "bold"), figures)
        self.refresh_bindings()


def _order(edit: StagedEdit) -> tuple[bool, tuple[object, ...]]:
    """Those that wait for a decision come first."""
    return edit.taken, edit.memory.source or ("~",)


def _rewording(store: Store, memory: Memory, text: str) -> Plan:
    return store.sources.plan_edit(memory.id, text, seen=memory)


def _taking(hunk: Hunk, taken: bool) -> Hunk:
    return hunk._replace(edit=hunk.edit._replace(taken=taken))


def _place(memory: Memory) -> str:
    return drawing.short_path(memory.source) if memory.source else "a stored note"


def _diff_of(plan: Plan) -> str:
    """A change to a stored note touches no file, and is shown in the same way."""
    if plan.files:
        return plan.diff
    new = [change.fields["text"] for change in plan.changes if "text" in change.fields]
    sides = (("-", plan.memories[0].text), *(("+", text) for text in new))
    return "".join(f"{sign}{row}\n" for sign, text in sides for row in text.split("\n"))


def _changed_lines(plans: Sequence[Plan]) -> set[str]:
    rows = (row for plan in plans for row in plan.diff.split("\n"))
    return {row for row in rows if row[:1] in ("+", "-") and row[1:].strip()}


def _blocks(hunks: Sequence[Hunk], folds: bool, width: int) -> Iterator[Block]:
    for item, hunk in enumerate(hunks):
        edit, plan, trouble = hunk
        box = plain("[x] ", "bold $success") if edit.taken else muted("[ ] ")
        title = line(f"{edit.verb.title()} {_place(edit.memory)}", "bold")
        problems = {(f.status, f.subject): f for f in edit.memory.check.problems}.values()
        reasons = [drawing.finding_row(f, width - 4) for f in list(problems)[:3]]
        warnings = [prose(text, "$warning") for text in (plan.warnings if plan else [trouble])]
        dead = [found.subject for found in problems if found.status == "gone"]
        changes = _changes_of(hunk)
        shown = _telling(changes, dead) if folds and _is_long(changes) else changes
        rows = [
            row if edit.taken else row.without_spans.stylize(MUTED)
            for row in drawing.diff_rows("\n".join(shown), width - 4)
        ]
        if folded := len(changes) - len(shown):
            rows.append(plain(f"… and removes {plural(folded, 'more line')}", "$warning"))
        rows = [drawing.with_matches(row, dead) for row in rows]
        body = hanging(Content("    "), lines([*reasons, *warnings, *rows]), width)
        yield Block.of(lines([box + title, body]), item)
        yield Block.of(Content())


def _is_long(changes: Sequence[str]) -> bool:
    """Only a removal is folded: what will be written is always shown."""
    return len(changes) > _LONG and all(row.startswith("-") for row in changes)


def _telling(changes: Sequence[str], dead: Sequence[str]) -> list[str]:
    """Its opening, and the lines that name what is gone."""
    naming = [row for row in changes[_OPENING:] if any(name in row for name in dead)]
    return [*changes[:_OPENING], *naming[:_OPENING]]


def _changes_of(hunk: Hunk) -> list[str]:
    """Many edits fit on a screen without the lines, and the distant words, around them."""
    if not hunk.plan:
        return []
    diff, keep_names = _diff_of(hunk.plan), len(hunk.plan.files) > 1
    rows = [row for row in diff.split("\n") if row[:1] in ("+", "-") and row[1:].strip()]
    rows = rows if keep_names or not diff.startswith("--- ") else rows[2:]
    if [row[0] for row in rows] == ["-", "+"]:
        old, new = (row[1:].split(" ") for row in rows)
        start = max(len(commonprefix([old, new])) - _WORDS_AROUND, 0)
        end = max(len(commonprefix([old[start:][::-1], new[start:][::-1]])) - _WORDS_AROUND, 0)
        before, after = ["…"] * bool(start), ["…"] * bool(end)
        cut = (before + words[start : len(words) - end] + after for words in (old, new))
        rows = [sign + " ".join(words) for sign, words in zip("-+", cut, strict=True)]
    return rows
