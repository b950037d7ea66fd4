"""Writing and editing memories. The form is imported late, as its text area is slow to load."""

from functools import partial
from typing import TYPE_CHECKING

from aimem.store import AimemError, Memory, Refused
from aimem.tui import programs
from aimem.tui.actions.curating import named, report
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.dialogs.confirm import Confirm, drawing_of_diff
from aimem.tui.host import Host
from aimem.tui.look.text import lines, prose
from aimem.tui.verdicts import rechecked

if TYPE_CHECKING:
    from aimem.tui.dialogs.memory_form import Fields

_OR_KEEP = "If the file stays as it is, agents are told that your wording replaces this line."


async def new(browser: Browser) -> None:
    from aimem.tui.dialogs.memory_form import Fields, MemoryForm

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


async def _add(app: Host, fields: "Fields") -> Memory:
    return await app.call(
        app.store.add,
        fields.text,
        tier=fields.tier,
        rationale=fields.rationale or None,
        topics=fields.topics,
        task=fields.task or None,
        anchors=fields.anchors,
        is_global=fields.is_global,
    )


async def edit(browser: Browser) -> None:
    from aimem.tui.dialogs.memory_form import Fields

    memory = await browser.current()
    await _edit_in_form(browser, memory, Fields.of(memory))


async def edit_outside(browser: Browser) -> None:
    from aimem.tui.dialogs.memory_form import Fields

    memory = await browser.current()
    fields = Fields.of(memory)._replace(text=programs.edit_text(browser.app, memory.text))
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
    browser: Browser, memory: Memory, fields: "Fields", trouble: str = ""
) -> None:
    from aimem.tui.dialogs.memory_form import MemoryForm

    title = f"Edit {memory.source or memory.id}"
    form = MemoryForm(title, fields, partial(_save, browser.app, memory))
    form.status.say(prose(trouble).stylize_before("$error"))
    if edited := await browser.app.ask(form):
        await _report_edit(browser, edited)


async def _report_edit(browser: Browser, edited: Memory) -> None:
    await rechecked(browser.app, [edited])
    await browser.reload(edited.id)
    browser.app.say(f"Saved {named([edited])}.", offers=[keys.UNDO])


async def _save(app: Host, memory: Memory, fields: "Fields") -> Memory | None:
    """Save only what the user changed, so that another writer's change meanwhile survives."""
    before = fields.of(memory)._asdict()
    changes = {name: value for name, value in fields._asdict().items() if value != before[name]}
    if memory.source and "text" in changes:
        try:
            plan = await app.call(lambda: app.store.sources.plan_edit(memory.id, **changes))
        except Refused as refusal:
            drawing, yes = drawing_of_diff("", [str(refusal), _OR_KEEP]), "save without it"
            if not await app.ask(Confirm(f"Cannot change {memory.source.path}", drawing, yes)):
                return None
        else:
            title, drawing = (
                f"Change {memory.source.path} too?",
                drawing_of_diff(plan.diff, [_OR_KEEP]),
            )
            write = await app.ask(Confirm(title, drawing, "write the file", "leave the file"))
            if write is None:
                return None
            if write:
                return (await app.call(lambda: app.store.sources.apply(plan)))[0]
    return await app.call(app.store.edit, memory.id, **changes)


async def add_suggested(browser: Browser) -> None:
    store = browser.store
    if not (suggestions := await browser.app.call(lambda: store.sources.suggestions())):
        raise Refused("The manifests here state nothing that is not already known.")
    listed = lines("• " + prose(suggestion.text) for suggestion in suggestions)
    if await browser.app.ask(Confirm("Facts from the manifests", lambda _: listed, "add")):
        added = await browser.app.call(lambda: store.sources.accept(suggestions))
        await report(browser, f"Added {named(added)}.")
