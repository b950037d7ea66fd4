"""Changes that happen at once, and can be undone."""

from collections.abc import Callable, Sequence

from textual.binding import Binding

from aimem.store import Memory, Refused
from aimem.store.base.model import RELATIONS
from aimem.store.base.text import count_memories, one_line, short_span
from aimem.tui import programs
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.dialogs.picker import Choice, Picker
from aimem.tui.dialogs.prompt import Prompt
from aimem.tui.host import Host
from aimem.tui.undo import undo_latest
from aimem.tui.widgets.keys import relabelled


def named(memories: Sequence[Memory]) -> str:
    """One memory by its first words, as it may have left the list; more by their number."""
    if len(memories) == 1:
        return f"“{one_line(memories[0].text.replace('**', ''), 30)}”"
    return count_memories(len(memories))


async def report(browser: Browser, message: str, offers: Sequence[Binding] = (keys.UNDO,)) -> None:
    """Show the outcome of a change to the selection."""
    browser.memories.mark(())
    await browser.reload()
    browser.app.say(message, offers=offers)


async def change(browser: Browser, verb: str, apply: Callable[..., list[Memory]]) -> None:
    changed = await browser.app.call(apply, *await browser.selection())
    await report(browser, f"{verb} {named(changed)}.")


async def pin(browser: Browser) -> None:
    store, ids = browser.store, await browser.selection()
    if await browser.app.call(lambda: all(store.get(id).pinned for id in ids)):
        await change(browser, "Unpinned", store.unpin)
    else:
        await change(browser, "Pinned", store.pin)


async def expire(browser: Browser) -> None:
    if not browser.memories.marked and (await browser.current()).state == "expired":
        raise Refused("This has already expired.")
    expired = await browser.app.call(browser.store.expire, *await browser.selection())
    mirrored = [memory for memory in expired if memory.source]
    also = relabelled(keys.REMOVE, "remove from file")
    await report(browser, f"Expired {named(expired)}.", [keys.UNDO, *([also] if mirrored else [])])
    browser.just_expired = mirrored


async def expire_later(browser: Browser) -> None:
    store, ids = browser.store, await browser.selection()
    advice = "In how long, such as `2h` or `7d`, or on which date, such as `2031-03-09`?"
    prompt = Prompt("Expire later", advice, lambda when: store.expire(*ids, after=when), "7d")
    if changed := await browser.app.ask(prompt):
        left = short_span((changed[0].expires_at or 0) - store.now() + 1)
        await report(browser, f"{named(changed)} will expire in {left}.")


async def restore(browser: Browser) -> None:
    if not browser.memories.marked:
        memory = await browser.current()
        if memory.state == "active" and memory.expires_at is None:
            raise Refused("This is active, so there is nothing to restore.")
    await change(browser, "Restored", browser.store.restore)


async def link(browser: Browser) -> None:
    memory = await browser.current()
    targets = [id for id in browser.memories.marked if id != memory.id]
    if len(targets) != 1:
        raise Refused("Mark one other memory first, then link this one to it.")
    target = await browser.app.call(browser.store.get, targets[0])
    choices = [Choice(str(relation), relation, target.text) for relation in RELATIONS]
    if relation := await browser.app.ask(Picker(f"Link {named([memory])}", choices, "relates")):
        await browser.app.call(browser.store.link, memory.id, relation, target.id)
        await report(browser, f"Linked: {relation} {named([target])}.")


async def undo(browser: Browser) -> None:
    reversal = await undo_latest(browser.app)
    await browser.reload(reversal.changed[0].id if reversal.changed else None)


async def copy_text(browser: Browser) -> None:
    store, ids = browser.store, await browser.selection()
    memories = await browser.app.call(lambda: [store.get(id) for id in ids])
    _copy(browser.app, "\n\n".join(memory.text for memory in memories), named(memories))


async def copy_id(browser: Browser) -> None:
    ids = await browser.selection()
    _copy(browser.app, " ".join(ids), ids[0] if len(ids) == 1 else f"{len(ids):,} ids")


def _copy(app: Host, text: str, what: str) -> None:
    programs.copy(app, text)
    app.say(f"Copied {what}.")
