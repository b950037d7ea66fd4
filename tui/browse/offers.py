"""Which keys the bar offers: those that apply now, the most useful first."""

from textual.binding import Binding

from aimem.store import Memory
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.browse.view_tree import INACTIVE, REVIEW
from aimem.tui.look.badges import waits
from aimem.tui.widgets.keys import HELP, MOVES, NEXT_MATCH, PALETTE, relabelled

_WORKSPACE_KEYS = (keys.HANDOFF, keys.NEW, keys.PRUNE, keys.FIND_VIEW, keys.TIMELINE, keys.OVERVIEW)
_FOR_MARKED = {REVIEW: (keys.FIX, keys.CONFIRM, keys.EXPIRE), INACTIVE: (keys.RESTORE, keys.PURGE)}


def offered_keys(browser: Browser) -> list[Binding]:
    if browser.search.input.has_focus:
        return [relabelled(keys.OPEN, "to the list"), NEXT_MATCH, keys.CLEAR]
    memory = browser.memories.current
    if browser.preview.has_focus:
        offers = [relabelled(keys.CLEAR, "list"), relabelled(MOVES[0], "scroll")]
    else:
        offers = [keys.CLEAR if browser.place.query or browser.memories.marked else keys.SEARCH]
    if browser.trail:
        offers.append(keys.RETURN)
    if browser.memories.marked:
        offers += [keys.MARK, *_FOR_MARKED.get(browser.place.view, (keys.PIN, keys.EXPIRE))]
    elif memory:
        offers += _for_memory(memory)
    return [*offers, keys.UNDO, *_WORKSPACE_KEYS, PALETTE, keys.QUIT, HELP]


def _for_memory(memory: Memory) -> list[Binding]:
    if memory.conflicted:
        return [keys.SETTLE, relabelled(keys.CONFIRM, "keep this"), keys.EDIT]
    if waits(memory):
        return [keys.APPROVE, keys.REJECT, keys.EDIT]
    if memory.state != "active":
        return [keys.RESTORE, keys.HISTORY, keys.PURGE]
    match memory.check.status:
        case "moved":
            return [keys.FIX, keys.CONFIRM, keys.EDIT, keys.EXPIRE]
        case "gone":
            return [keys.EXPIRE, *([keys.REMOVE] if memory.source else []), keys.EDIT, keys.CONFIRM]
        case "changed" | "elsewhere":
            return [keys.CONFIRM, keys.OPEN_EVIDENCE, keys.EDIT, keys.EXPIRE]
    return [relabelled(keys.PIN, "unpin" if memory.pinned else "pin"), keys.EDIT, keys.EXPIRE]
