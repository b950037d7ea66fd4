"""Searching, marking, and going from place to place."""

from aimem.store import Refused
from aimem.store.search.browse import SORTS, View
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.browse.view_tree import FIXED_VIEWS, view_name
from aimem.tui.dialogs.picker import Choice, Picker

_SORT_NOTES = {
    "relevance": "best match, else pins then newest",
    "newest": "last changed first",
    "oldest": "longest unchanged first",
    "source": "as the files have them",
    "status": "worst check first",
}


async def search(browser: Browser) -> None:
    browser.screen.set_focus(browser.search.input)


async def clear(browser: Browser) -> None:
    if browser.preview.has_focus or browser.views.has_focus:
        browser.screen.set_focus(browser.memories)
    elif browser.place.query or browser.search.input.has_focus:
        browser.screen.set_focus(browser.memories)
        current = browser.memories.current
        await browser.go(browser.place._replace(query=""), current.id if current else None)
    else:
        browser.memories.mark(())


async def change_pane(browser: Browser) -> None:
    if browser.memories.has_focus:
        await browser.current()
        browser.screen.set_focus(browser.preview)
    elif not (browser.views.has_focus and browser.views.fold()):
        browser.screen.set_focus(browser.memories)


async def mark(browser: Browser) -> None:
    if browser.views.has_focus:
        browser.views.fold()
        return
    id, marked = (await browser.current()).id, browser.memories.marked
    browser.memories.mark(
        [each for each in marked if each != id] if id in marked else [*marked, id]
    )
    browser.memories.action_move(1)


async def mark_all(browser: Browser) -> None:
    await browser.current()
    if pages := browser.memories.pages:
        listed, marked = await browser.app.call(pages.listing.ids), browser.memories.marked
        browser.memories.mark(() if marked.keys() >= set(listed) else [*marked, *listed])


async def sort(browser: Browser) -> None:
    choices = [Choice(str(order), order.title(), _SORT_NOTES[order]) for order in SORTS]
    if order := await browser.app.ask(Picker("Sort by", choices, browser.place.sort)):
        await browser.go(browser.place._replace(sort=order))


async def show_view(view: View, browser: Browser) -> None:
    await browser.go(browser.place._replace(view=view))


async def step_view(step: int, browser: Browser) -> None:
    views = list({**FIXED_VIEWS, **browser.views.counts, browser.place.view: 0})
    await show_view(views[(views.index(browser.place.view) + step) % len(views)], browser)


async def find_view(browser: Browser) -> None:
    counts = await browser.app.call(lambda: browser.store.browser.counts())
    choices = [
        Choice(view, view_name(view), f"{'' if view in FIXED_VIEWS else view.kind} {count:,}")
        for view, count in counts.items()
    ]
    if view := await browser.app.ask(Picker("Browse", choices, browser.place.view)):
        await show_view(view, browser)


async def walk_to_related(browser: Browser) -> None:
    memory = await browser.current()
    related = await browser.app.call(lambda: browser.store.browser.related(memory.id))
    if not related:
        raise Refused("No other memory is linked to this one, or shares a file or topic with it.")
    choices = [Choice(other.id, other.text, reason) for other, reason in related]
    if id := await browser.app.ask(Picker("Related", choices)):
        await browser.walk_to(id)
        browser.app.say("Walked to a related memory.", offers=[keys.RETURN])


async def walk_back(browser: Browser) -> None:
    if not browser.trail:
        raise Refused("You have not walked to a related memory, so there is no way back.")
    await browser.go(*browser.trail.pop())


async def quit_app(browser: Browser) -> None:
    browser.app.exit()
