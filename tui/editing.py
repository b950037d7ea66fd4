"""Writing and rewording memories, and moving them into files."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from textual.content import Content

from aimem.store import AimemError, Memory, Refused, Store
from aimem.store.base.errors import ChangedMeanwhile
from aimem.tui import keys
from aimem.tui.actions import agrees_to, named, rechecked, report, stage_edits, write_plan
from aimem.tui.base_app import BaseApp, edit_text
from aimem.tui.browser import Browser
from aimem.tui.dialogs import Choice, Confirm, Picker, drawing_of_diff
from aimem.tui.drawing import (
    file_names,
    labelled,
    paragraphs,
    prose,
    section,
    short_path,
)

if TYPE_CHECKING:
    from aimem.store.sources.inventory import SourceFile
    from aimem.store.sources.plans import Plan
    from aimem.tui.forms import Fields

_USUAL_FILES = ("AGENTS.md", "CLAUDE.md")
_OR_KEEP = "If the file stays as it is, agents are told that your wording replaces this line."


async def new(browser: Browser) -> None:
    from aimem.tui.forms import Fields, MemoryForm

    kind, name = browser.place.view
    fields = Fields(
        tier=name if kind == "tier" else "fact",
        topics=(name,) if kind == "topic" else (),
        task=name if kind == "task" else "",
    )
    add = partial(_add, browser.app)
    if memory := await browser.app.ask(MemoryForm("New memory", fields, add, new=True)):
        await browser.reveal(memory.id)
        browser.app.say(f"Added {named([memory])}.", offers=[keys.UNDO])


async def _add(app: BaseApp, fields: "Fields") -> Memory:
    given = {name: value for name, value in fields._asdict().items() if value or name == "text"}
    return await app.call(app.store.add, **given)


async def edit(browser: Browser) -> None:
    await _edit_in_form(browser, await browser.current())


async def edit_outside(browser: Browser) -> None:
    from aimem.tui.forms import Fields

    memory = await browser.current()
    fields = Fields.of(memory)._replace(text=edit_text(browser.app, memory.text))
    if fields.text in ("", memory.text):
        raise Refused("The text is unchanged or empty, so nothing was saved.")
    try:
        edited, trouble = await _save(browser.app, memory, fields), ""
    except AimemError as error:
        edited, trouble = None, str(error)
    if edited:
        await _report_edit(browser, edited)
    else:  # What was written in the editor is kept, in the form.
        await _edit_in_form(browser, memory, fields, trouble)


async def _edit_in_form(
    browser: Browser, memory: Memory, fields: "Fields | None" = None, trouble: str = ""
) -> None:
    if edited := await edit_in_form(browser.app, memory, fields, trouble):
        await _report_edit(browser, edited)


async def edit_in_form(
    app: BaseApp, memory: Memory, fields: "Fields | None" = None, trouble: str = ""
) -> Memory | None:
    from aimem.tui.forms import Fields, MemoryForm

    title = f"Edit {memory.source or memory.id}"
    form = MemoryForm(title, fields or Fields.of(memory), partial(_save, app, memory))
    form.status.say(prose(trouble, "$error"))
    return await app.ask(form)


async def _report_edit(browser: Browser, edited: Memory) -> None:
    await rechecked(browser.app, [edited])
    await (browser.reveal if browser.file else browser.reload)(edited.id)
    if edited.id in browser.app.staged:
        browser.app.say(f"Staged the new wording of {named([edited])}.", offers=[keys.WRITE])
    else:
        browser.app.say(f"Saved {named([edited])}.", offers=[keys.UNDO])


async def _save(app: BaseApp, memory: Memory, fields: "Fields") -> Memory | None:
    """Save only what the user changed, so that another writer's change meanwhile survives."""
    before = fields.of(memory)._asdict()
    changes = {name: value for name, value in fields._asdict().items() if value != before[name]}
    try:
        return await _save_changes(app, memory, changes)
    except ChangedMeanwhile as meanwhile:
        if not meanwhile.fields:  # It has gone. The form stays open, with all that was typed.
            raise
        now = await app.call(app.store.get, memory.id)
        drawing = partial(_draw_meanwhile, memory, now, changes)
        clashes = {"text", "context", "state", *changes} & set(meanwhile.fields)
        title = "This changed while you were editing"
        if clashes and not await app.ask(Confirm(title, drawing, "save yours")):
            return None
        return await _save_changes(app, now, changes)


def _draw_meanwhile(seen: Memory, now: Memory, changes: Mapping[str, Any], width: int) -> Content:
    names = ("text", "context", "rationale", "tier", "topics", "task", "state")
    parts = [prose(f"{now.source.path if now.source else now.updated_by} changed it meanwhile.")]
    for name in (name for name in names if getattr(seen, name) != getattr(now, name)):
        was, theirs = (_shown(getattr(each, name)) for each in (seen, now))
        mine = _shown(changes[name]) if name in changes else "You left it alone, so it stays."
        rows = labelled({"Was": was, "Now": theirs, "Yours": mine}, width)
        parts.append(section(name.title(), [rows]))
    return paragraphs(parts)


def _shown(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else ", ".join(value or ())


async def _save_changes(app: BaseApp, memory: Memory, changes: Mapping[str, Any]) -> Memory | None:
    def plan_for(store: Store, memory: Memory) -> "Plan":
        return store.sources.plan_edit(memory.id, seen=memory, **changes)

    if memory.source and "text" in changes:
        try:
            plan = await app.call(plan_for, app.store, memory)
        except ChangedMeanwhile:
            raise
        except Refused as refusal:
            drawing, yes = drawing_of_diff("", [str(refusal), _OR_KEEP]), "save without it"
            if not await app.ask(Confirm(f"Cannot change {memory.source.path}", drawing, yes)):
                return None
        else:
            title = f"Change {memory.source.path} too?"
            drawing = drawing_of_diff(plan.diff, [_OR_KEEP])
            stage = partial(stage_edits, app, "reword", [memory], plan_for)
            question = Confirm(title, drawing, "write the file", "leave the file", stage=stage)
            earlier = app.staged.get(memory.id)
            if (write := await app.ask(question)) is None:
                return memory if app.staged.get(memory.id) is not earlier else None
            app.staged.pop(memory.id, None)
            if write:
                return (await write_plan(app, plan))[0]
    return await app.call(app.store.edit, memory.id, seen=memory, **changes)


async def move(browser: Browser) -> None:
    if moved := await move_memories(browser.app, await browser.selection()):
        await report(browser, moved)


async def move_memories(
    app: BaseApp, ids: Sequence[str], agent: str = "", *, keep_loaded: bool = False
) -> str | None:
    """Ask where to, show the diff, and say what was done. Files that `agent` loads come first."""
    store = app.store
    memories = await app.call(lambda: [store.get(id) for id in ids])
    files = await app.call(lambda: store.sources.files())
    picker = Picker(
        f"Move {named(memories)} to",
        _destinations(files, memories, agent),
        other=lambda typed: Choice(typed, typed, "another file"),
    )
    if not (path := await app.ask(picker)):
        return None
    to, heading = store.root / os.path.expanduser(path), ""
    if headings := await app.call(lambda: store.moves.headings(path)):
        choices = [Choice("", "No heading", "near the top")]
        if any(memory.context for memory in memories):
            choices = [Choice("", "Its own headings", "made if the file lacks them")]
        choices += [Choice(" > ".join(each), each[-1], " > ".join(each[:-1])) for each in headings]
        new = Picker(f"Under which heading of {path}?", choices, other=_new_heading)
        if (chosen := await app.ask(new)) is None:
            return None
        heading = chosen

    def plan_for(store: Store, *some: Memory) -> "Plan":
        return store.moves.plan([m.id for m in some], to, heading, keep_loaded=keep_loaded)

    plan = await app.call(plan_for, store, *memories)
    stage = partial(stage_edits, app, "move", memories, plan_for)
    if not await agrees_to(app, f"Move {named(memories)} to {path}", plan, "move", stage):
        return None
    moved = await rechecked(app, await app.call(lambda: store.sources.apply(plan)))
    places = file_names(memory.source.path for memory in moved if memory.source)
    return f"Moved {named(memories)} to {places}."


def _new_heading(typed: str) -> Choice[str]:
    return Choice(typed, typed, "a new heading")


def _destinations(
    files: Sequence["SourceFile"], memories: Sequence[Memory], agent: str
) -> list[Choice[str]]:
    """The team's files that most agents load come first, and those that it leaves last."""
    origins = {memory.source.path for memory in memories if memory.source}
    ranked = []
    for file in (file for file in files if not file.read_only):
        agents = [load.agent for load in file.loads]
        rank = (file.path in origins, agent not in agents, file.personal, -len(agents))
        note = ", ".join(agents) or ("on demand" if file.on_demand else "")
        ranked.append((rank, Choice(file.path, short_path(file.path), note)))
    for n, name in enumerate(_USUAL_FILES):
        if all(file.path != name for file in files):
            ranked.append(((False, True, False, n), Choice(name, name, "a new file")))
    return [choice for _, choice in sorted(ranked, key=lambda each: each[0])]
