"""Searching, marking and opening other screens, and the table of which key does what."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from textual.binding import Binding

from aimem.store import Refused
from aimem.store.base.text import plural
from aimem.store.search.browse import SORTS, View
from aimem.tui import actions, editing, keys, review
from aimem.tui.actions import report
from aimem.tui.browser import Browser, Place
from aimem.tui.dialogs import Choice, Picker, Prompt, WorkspacePicker
from aimem.tui.lists import FIXED_VIEWS, view_name

_SORT_NOTES = {
    "relevance": "best match, else pins then newest",
    "newest": "last changed first",
    "oldest": "longest unchanged first",
    "source": "as the files have them",
    "status": "worst check first",
}
Action = Callable[[Browser], Awaitable[None]]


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
    await browser.caught_up()
    if browser.memories.has_focus and browser.folded:
        await browser.fold()
    elif browser.memories.has_focus:
        if (await browser.current()).source and browser.place.query.strip():
            await show_in_file(browser)
        else:
            browser.screen.set_focus(browser.preview)
    elif not (browser.views.has_focus and browser.views.fold()):
        browser.screen.set_focus(browser.memories)


async def mark(browser: Browser) -> None:
    if browser.views.has_focus:
        browser.views.fold()
        return
    browser.memories.toggle_marks(await browser.under_cursor())
    browser.memories.action_move(1)


async def mark_all(browser: Browser) -> None:
    await browser.under_cursor()
    listed, marked = await browser.listed_ids(), browser.memories.marked
    browser.memories.mark(() if marked.keys() >= set(listed) else [*marked, *listed])


async def show_in_file(browser: Browser) -> None:
    await browser.show_in_file(await browser.current())


async def sort(browser: Browser) -> None:
    choices = [Choice(str(order), order.title(), _SORT_NOTES[order]) for order in SORTS]
    if order := await browser.app.ask(Picker("Sort by", choices, browser.place.sort)):
        await browser.choose(browser.place._replace(sort=order))


async def show_view(view: View, browser: Browser) -> None:
    await browser.choose(browser.place._replace(view=view))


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
    if not browser.walked_from:
        raise Refused("You have not walked to a related memory, so there is no way back.")
    await browser.go(*browser.walked_from.pop())


async def quit_app(browser: Browser) -> None:
    if await review.may_drop_staged(browser.app):
        browser.app.exit()


async def handoff(browser: Browser) -> None:
    from aimem.tui.handoff import HandoffScreen

    app = browser.app
    draft = await app.call(lambda: app.store.handoffs.draft(app.preferences.get("to") or None))
    if outcome := await app.ask(HandoffScreen(draft)):
        await report(browser, outcome)
    else:
        await browser.reload()


async def sessions(browser: Browser) -> None:
    from aimem.tui.sessions import SessionsScreen

    if outcome := await browser.app.ask(SessionsScreen()):
        await report(browser, outcome)
    else:
        await browser.reload()


async def prune(browser: Browser) -> None:
    from aimem.tui.prune import PruneScreen

    await browser.app.ask(PruneScreen())
    await browser.reload()


async def audit(browser: Browser) -> None:
    from aimem.tui.audit import AuditScreen

    if memory := await browser.app.ask(AuditScreen()):
        await browser.show_in_file(memory)
    else:
        await browser.reload()


async def history(browser: Browser) -> None:
    await timeline(browser, (await browser.current()).id)


async def timeline(browser: Browser, id: str | None = None) -> None:
    from aimem.tui.timeline import TimelineScreen

    await browser.reveal(await browser.app.ask(TimelineScreen(id)))


async def overview(browser: Browser) -> None:
    from aimem.tui.overview import OverviewScreen

    await browser.app.ask(OverviewScreen())


async def agents(browser: Browser) -> None:
    from aimem.tui.agents import AgentsScreen

    if path := await browser.app.ask(AgentsScreen()):
        await browser.go(Place(View("source", path), is_chosen=False))
    else:
        await browser.reload()


async def workspaces(browser: Browser) -> None:
    known = await browser.app.call(lambda: browser.store.workspaces.list())
    if not (chosen := await browser.app.ask(WorkspacePicker(known, browser.place.query))):
        return
    workspace, memory = chosen
    if workspace.current:
        await browser.reveal(memory)
    elif workspace.checkouts:
        if await review.may_drop_staged(browser.app):
            browser.post_message(browser.WorkspaceChosen(workspace.checkouts[0], memory))
    else:
        raise Refused(f"No folder of {workspace.name} is left. Clone it, and open aimem there.")


async def start_task(browser: Browser) -> None:
    advice = "Its name. New decisions and ephemera in this checkout will belong to it."
    prompt = Prompt("Start a task", advice, lambda name: browser.store.tasks.start(name))
    if task := await browser.app.ask(prompt):
        await report(browser, f"Working on {task.name}.", ())


async def finish_task(browser: Browser) -> None:
    store = browser.store
    if not (name := await browser.app.call(lambda: store.tasks.current())):
        raise Refused("No task is under way.")
    advice = "The outcome, in a sentence. It is kept with the decisions; the ephemera go."
    prompt = Prompt(f"Finish {name}", advice, lambda outcome: store.tasks.done(outcome))
    if finished := await browser.app.ask(prompt):
        kept = plural(len(finished.decisions), "decision")
        await report(browser, f"Finished {name}, keeping {kept}.")


async def sync(browser: Browser) -> None:
    app, store = browser.app, browser.store
    remote = await app.call(lambda: store.sync.remote())
    advice = "Any git remote that needs no password, such as `ssh://host/~/memory.git`."
    if not (remote or (remote := await app.ask(Prompt("Sync with", advice, str)))):
        return

    async def run() -> None:
        with app.reporting():
            done = await app.call_with_progress(
                "Syncing", lambda step: store.sync.run(remote, progress=step)
            )
            trust = " `aimem trust` lists the devices that wait." if done.untrusted else ""
            message = " ".join([done.summary, *done.problems]) + trust
            app.say(message, "note" if done.problems or trust else "done")

    app.start(run, "sync")


_VIEW_KEYS = zip(keys.VIEWS, FIXED_VIEWS, strict=True)
GROUPS: Mapping[str, Mapping[Binding, Action]] = {
    "Memories": {
        keys.NEW: editing.new,
        keys.EDIT: editing.edit,
        keys.EDIT_OUTSIDE: editing.edit_outside,
        keys.PIN: actions.pin,
        keys.EXPIRE: actions.expire,
        keys.EXPIRE_LATER: actions.expire_later,
        keys.RESTORE: actions.restore,
        keys.UNDO: actions.undo,
        keys.MOVE: editing.move,
        keys.LINK: actions.link,
        keys.COPY: actions.copy_text,
        keys.COPY_ID: actions.copy_id,
        keys.OPEN_SOURCE: actions.open_source,
        keys.REMOVE: actions.remove_from_file,
        keys.PURGE: actions.purge,
        keys.SUGGEST: actions.add_suggested,
    },
    "Review": {
        keys.RESOLVE: review.resolve,
        keys.CONFIRM_GROUP: review.confirm_group,
        keys.WRITE: review.write_staged,
        keys.FIX: actions.fix,
        keys.CONFIRM: actions.confirm,
        keys.VERIFY: actions.verify,
        keys.OPEN_EVIDENCE: actions.open_evidence,
        keys.APPROVE: actions.approve,
        keys.REJECT: actions.reject,
        keys.SETTLE: actions.settle,
    },
    "The list": {
        keys.SEARCH: search,
        keys.CLEAR: clear,
        keys.OPEN: change_pane,
        keys.MARK: mark,
        keys.MARK_ALL: mark_all,
        keys.SHOW_IN_FILE: show_in_file,
        keys.FOLD: Browser.fold,
        keys.FOLD_ALL: partial(Browser.fold, everything=True),
        keys.SORT: sort,
        keys.RELATED: walk_to_related,
        keys.RETURN: walk_back,
    },
    "Views": {
        keys.FIND_VIEW: find_view,
        keys.NEXT_VIEW: partial(step_view, 1),
        keys.PREVIOUS_VIEW: partial(step_view, -1),
        **{key: partial(show_view, view) for key, view in _VIEW_KEYS},
    },
    "Workspace": {
        keys.HANDOFF: handoff,
        keys.SESSIONS: sessions,
        keys.AUDIT: audit,
        keys.PRUNE: prune,
        keys.HISTORY: history,
        keys.TIMELINE: timeline,
        keys.OVERVIEW: overview,
        keys.AGENTS: agents,
        keys.WORKSPACES: workspaces,
        keys.START_TASK: start_task,
        keys.FINISH_TASK: finish_task,
        keys.SYNC: sync,
        keys.QUIT: quit_app,
    },
}
ACTIONS = {key.id: action for group in GROUPS.values() for key, action in group.items()}
ONLY_MOVING = {key.id for key in (*GROUPS["The list"], *GROUPS["Views"])}
