"""What keys do to memories. Changes to the store happen at once; those to files ask first."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.content import Content

from aimem.store import Memory, Refused, Store
from aimem.store.base.model import RELATIONS
from aimem.store.base.text import count_memories, one_line, plural, short_span
from aimem.store.history import Reversal, describe_reversal
from aimem.tui import keys
from aimem.tui.base_app import BaseApp, StagedEdit, copy, open_in_editor
from aimem.tui.browser import Browser
from aimem.tui.dialogs import Choice, Confirm, Picker, Prompt, RivalPicker, drawing_of_diff
from aimem.tui.drawing import (
    file_names,
    lines,
    memory_rows,
    paragraphs,
    plain,
    prose,
)
from aimem.tui.keys import relabelled

if TYPE_CHECKING:
    from aimem.store.sources.plans import Plan

Planner = Callable[[Store, Memory], "Plan"]


async def undo_latest(app: BaseApp) -> Reversal:
    reversal = await app.call(lambda: app.store.history.undo())
    if reversal is None:
        raise Refused("There is nothing of yours to undo in this workspace.")
    say_reversed(app, f"Undid {reversal.label}", reversal)
    return reversal


def say_reversed(app: BaseApp, opening: str, reversal: Reversal) -> None:
    left = "".join(f" Left alone: {sentence.rstrip('.')}." for sentence in reversal.skipped[:3])
    app.say(f"{opening}: {describe_reversal(reversal)}.{left}", "note" if left else "done")


def stage_edits(app: BaseApp, verb: str, memories: Sequence[Memory], plan: Planner) -> None:
    for memory in memories:
        app.staged[memory.id] = StagedEdit(memory, verb, partial(plan, app.store, memory))
    app.stagings.append([memory.id for memory in memories])
    app.say(f"Staged {plural(len(memories), 'edit')}.", offers=[keys.WRITE])


def _fix_of(store: Store, memory: Memory) -> "Plan":
    plan = store.review.plan_fix([memory.id])
    if not plan.ids:
        raise Refused("Nothing in it needs a fix any more.")
    return plan.steps


def _removal_of(store: Store, memory: Memory) -> "Plan":
    return store.sources.plan_removal([memory.id])


async def agrees_to(
    app: BaseApp,
    title: str,
    plan: "Plan",
    yes: str,
    stage: Callable[[], None] | None = None,
) -> bool:
    drawing = drawing_of_diff(plan.diff, plan.warnings, notes_first=True)
    return bool(await app.ask(Confirm(title, drawing, yes, stage=stage)))


async def write_plan(app: BaseApp, plan: "Plan") -> list[Memory]:
    plan = await _with_twins(app, plan)
    return await app.call(lambda: app.store.sources.apply(plan))


async def _with_twins(app: BaseApp, plan: "Plan") -> "Plan":
    """Where other files hold the same statement, offer to change those too."""
    if plan.twins:
        wider = await app.call(lambda: app.store.sources.with_twins(plan))
        if others := [file for file in wider.files if file.path not in plan.paths]:
            title = f"Make the same change in {file_names(file.path for file in others)}?"
            drawing = drawing_of_diff("".join(file.diff for file in others))
            if await app.ask(Confirm(title, drawing, "change it too", "leave it")):
                return wider
    return plan


async def fix_memories(app: BaseApp, ids: Sequence[str]) -> list[Memory]:
    """Give what was fixed: nothing, if the user saw the diff of a file and declined."""
    plan = await app.call(lambda: app.store.review.plan_fix(ids))
    left = [f"`{each.finding.subject}`: {each.reason.rstrip('.')}." for each in plan.unfixed]
    if not plan.ids:
        nothing = "Nothing has moved, so nothing needs a fix."
        raise Refused(f"Cannot fix {left[0]}" if left else nothing)
    if plan.changes_files or plan.rewords:
        drawing = drawing_of_diff(plan.diff, [f"Not fixed: {reason}" for reason in left])
        title = f"Fix {count_memories(len(plan.ids))}"
        stage = partial(stage_edits, app, "fix", plan.steps.memories, _fix_of)
        if not await app.ask(Confirm(title, drawing, "write", stage=stage)):
            return []
        plan = plan.widened(await _with_twins(app, plan.steps))
    return await rechecked(app, await app.call(lambda: app.store.review.apply(plan)))


async def rechecked(app: BaseApp, memories: Sequence[Memory]) -> list[Memory]:
    """Verify what was just reworded or confirmed, so that the next key finds it settled."""
    return await app.call(lambda: app.store.review.recheck(memory.id for memory in memories))


async def confirm_memories(app: BaseApp, ids: Sequence[str]) -> list[Memory]:
    return await rechecked(app, await app.call(app.store.confirm, *ids))


async def remove_from_files(app: BaseApp, ids: Sequence[str]) -> bool:
    """Show the diff, and say whether the user had it written."""
    plan = await app.call(lambda: app.store.sources.plan_removal(ids))
    title = f"Remove {count_memories(len(ids))} from {', '.join(map(str, plan.paths))}"
    stage = partial(stage_edits, app, "remove", plan.memories, _removal_of)
    if not await agrees_to(app, title, plan, "remove", stage):
        return False
    await write_plan(app, plan)
    return True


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
    app = browser.app
    while app.stagings:
        if unstaged := [id for id in app.stagings.pop() if app.staged.pop(id, None)]:
            await browser.reload(unstaged[0])
            return app.say(f"Took {plural(len(unstaged), 'edit')} off the stage.")
    reversal = await undo_latest(browser.app)
    await browser.reload(reversal.changed[0].id if reversal.changed else None)


async def copy_text(browser: Browser) -> None:
    store, ids = browser.store, await browser.selection()
    memories = await browser.app.call(lambda: [store.get(id) for id in ids])
    copy(browser.app, "\n\n".join(memory.text for memory in memories), named(memories))


async def copy_id(browser: Browser) -> None:
    ids = await browser.selection()
    copy(browser.app, " ".join(ids), ids[0] if len(ids) == 1 else f"{len(ids):,} ids")


async def open_source(browser: Browser) -> None:
    memory = await browser.current()
    if not memory.source:
        raise Refused("This memory is kept in the store, not in a file.")
    location = await browser.app.call(lambda: browser.store.sources.locate(memory.id))
    open_in_editor(browser.app, location.path, location.line)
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

    title = f"Purge {count_memories(len(plan.memories))}"
    warning = "This erases the text and its history. It cannot be undone."
    if plan.copies:
        warning += f" With it go {count_memories(len(plan.copies))} that repeat it."

    def draw(width: int) -> Content:
        rows = memory_rows(plain("✗ ", "$error"), [*plan.memories, *plan.copies], width)
        limits = lines(prose(limit, "$warning") for limit in plan.limits)
        return paragraphs([plain(warning, "bold"), rows, limits])

    if await app.ask(Confirm(title, draw, "purge", final=True)):
        done = await app.call(store.purge, *ids)
        await report(browser, f"Purged {count_memories(len(done.memories))}.", ())


async def add_suggested(browser: Browser) -> None:
    store = browser.store
    if not (suggestions := await browser.app.call(lambda: store.sources.suggestions())):
        raise Refused("The manifests here state nothing that is not already known.")
    listed = lines("• " + prose(suggestion.text) for suggestion in suggestions)
    if await browser.app.ask(Confirm("Facts from the manifests", lambda _: listed, "add")):
        added = await browser.app.call(lambda: store.sources.accept(suggestions))
        await report(browser, f"Added {named(added)}.")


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
            open_in_editor(browser.app, store.root / finding.path, finding.path_line)
            return
    raise Refused("Nothing that this memory names is on disk, so there is nothing to open.")


async def settle(browser: Browser) -> None:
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
