"""What reaches beyond the store's undo or into the user's files, and so asks first."""

from textual.content import Content

from aimem.store import Refused
from aimem.store.base.text import count_memories
from aimem.tui import programs
from aimem.tui.actions.curating import report
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.dialogs.confirm import Confirm
from aimem.tui.look.text import lines, paragraphs, plain, prose, prose_line
from aimem.tui.removal import remove_from_files

_MOST_LISTED = 200


async def open_source(browser: Browser) -> None:
    memory = await browser.current()
    if not memory.source:
        raise Refused("This memory is kept in the store, not in a file.")
    location = await browser.app.call(lambda: browser.store.sources.locate(memory.id))
    programs.open_in_editor(browser.app, location.path, location.line)
    await browser.reload()


async def remove_from_file(browser: Browser) -> None:
    from aimem.store.sources.plans import NeedsEditor

    ids = [memory.id for memory in browser.just_expired] or await browser.selection()
    browser.just_expired = []
    try:
        if await remove_from_files(browser.app, ids):
            await report(browser, f"Removed {count_memories(len(ids))}.")
    except NeedsEditor as refusal:
        browser.app.say(str(refusal), "error", [keys.OPEN_SOURCE])


async def purge(browser: Browser) -> None:
    app, store, ids = browser.app, browser.store, await browser.selection()
    plan = await app.call(store.preview_purge, *ids)

    def draw(width: int) -> Content:
        doomed = [*plan.memories, *plan.copies][:_MOST_LISTED]
        rows = (plain("✗ ", "$error") + prose_line(memory.text) for memory in doomed)
        copies = f" With it go {count_memories(len(plan.copies))} that repeat it." * bool(
            plan.copies
        )
        return paragraphs(
            [
                plain(
                    "This erases the text and its history. It cannot be undone." + copies, "bold"
                ),
                lines(row.truncate(width, ellipsis=True) for row in rows),
                lines(prose(limit).stylize_before("$warning") for limit in plan.limits),
            ]
        )

    if await app.ask(
        Confirm(f"Purge {count_memories(len(plan.memories))}", draw, "purge", final=True)
    ):
        done = await app.call(store.purge, *ids)
        await report(browser, f"Purged {count_memories(len(done.memories))}.", ())
