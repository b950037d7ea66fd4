"""Opening the other screens, each of which is imported only now."""

from dataclasses import dataclass
from pathlib import Path

from textual.message import Message

from aimem.store import Refused
from aimem.store.base.text import plural
from aimem.tui.actions.curating import report
from aimem.tui.browse.browser import Browser
from aimem.tui.dialogs.prompt import Prompt
from aimem.tui.host import start


@dataclass
class WorkspaceChosen(Message):
    root: Path
    memory: str | None


async def handoff(browser: Browser) -> None:
    from aimem.tui.screens.handoff import HandoffScreen

    app = browser.app
    draft = await app.call(lambda: app.store.handoffs.draft(app.preferences.get("to") or None))
    if outcome := await app.ask(HandoffScreen(draft)):
        await report(browser, outcome)
    else:
        await browser.reload()


async def prune(browser: Browser) -> None:
    from aimem.tui.screens.prune import PruneScreen

    await browser.app.ask(PruneScreen())
    await browser.reload()


async def history(browser: Browser) -> None:
    await timeline(browser, (await browser.current()).id)


async def timeline(browser: Browser, id: str | None = None) -> None:
    from aimem.tui.screens.timeline import TimelineScreen

    if chosen := await browser.app.ask(TimelineScreen(id)):
        await browser.reveal(chosen)
    else:
        await browser.reload()


async def overview(browser: Browser) -> None:
    from aimem.tui.screens.overview import OverviewScreen

    await browser.app.ask(OverviewScreen())


async def workspaces(browser: Browser) -> None:
    from aimem.tui.dialogs.workspaces import WorkspacePicker

    known = await browser.app.call(lambda: browser.store.workspaces.list())
    if not (chosen := await browser.app.ask(WorkspacePicker(known, browser.place.query))):
        return
    workspace, memory = chosen
    if workspace.current:
        await (browser.reveal(memory) if memory else browser.reload())
    elif workspace.checkouts:
        browser.post_message(WorkspaceChosen(workspace.checkouts[0], memory))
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
        await report(
            browser, f"Finished {name}, keeping {plural(len(finished.decisions), 'decision')}."
        )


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

    start(app, "sync", run)
