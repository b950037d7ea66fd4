"""Settling what needs review: findings, agents' requests, and conflicts."""

from collections import Counter

from aimem.store import Refused
from aimem.tui import programs
from aimem.tui.actions.curating import change, named, report
from aimem.tui.browse.browser import Browser
from aimem.tui.verdicts import confirm_memories, fix_memories


async def verify(browser: Browser) -> None:
    ids = await browser.selection()
    checked = await browser.app.call(lambda: browser.store.review.recheck(ids))
    verdicts = Counter(memory.check.status for memory in checked).most_common()
    found = ", ".join(f"{count:,} {status}" if ids[1:] else status for status, count in verdicts)
    await browser.reload()
    browser.app.say(f"Verified {named(checked)}: {found}.")


async def fix(browser: Browser) -> None:
    if fixed := await fix_memories(browser.app, await browser.selection()):
        await report(browser, f"Fixed {named(fixed)}.")


async def confirm(browser: Browser) -> None:
    confirmed = await confirm_memories(browser.app, await browser.selection())
    await report(browser, f"Confirmed {named(confirmed)}.")


async def approve(browser: Browser) -> None:
    await change(browser, "Approved", browser.store.approve)


async def reject(browser: Browser) -> None:
    await change(browser, "Rejected the change to", browser.store.reject)


async def open_evidence(browser: Browser) -> None:
    store = browser.store
    check = (await browser.app.call(store.get, (await browser.current()).id)).check
    for finding in (*check.problems, *check.findings):
        if finding.path and (store.root / finding.path).exists():
            programs.open_in_editor(browser.app, store.root / finding.path, finding.path_line)
            return
    raise Refused("Nothing that this memory names is on disk, so there is nothing to open.")


async def settle(browser: Browser) -> None:
    from aimem.tui.dialogs.rivals import RivalPicker

    store, memory = browser.store, await browser.current()
    if not memory.conflicted:
        raise Refused("No two devices have changed this memory, so there is nothing to choose.")
    rivals = await browser.app.call(lambda: store.sync.rivals(memory.id))
    if not rivals:
        raise Refused("This conflict has been settled meanwhile.")
    devices = await browser.app.call(lambda: store.sync.devices())
    if rival := await browser.app.ask(RivalPicker(rivals, devices)):
        settled = await browser.app.call(lambda: store.sync.settle(memory.id, rival.event))
        await report(browser, f"Kept {named([settled])}.")
