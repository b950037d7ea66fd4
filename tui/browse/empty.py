"""What an empty list says to do next."""

from textual.binding import Binding
from textual.content import Content

from aimem.store.search.browse import View
from aimem.tui.browse import keys, view_tree
from aimem.tui.host import Host
from aimem.tui.look.text import lines, paragraphs, prose

_ADVICE: dict[View, tuple[str, list[Binding]]] = {
    view_tree.ALL: (
        "No memories yet. CLAUDE.md, AGENTS.md and rules files appear here as soon as they exist, "
        "and `aimem install` lets your agents add their own.",
        [keys.SUGGEST, keys.NEW],
    ),
    view_tree.REVIEW: (
        "Nothing to review: no memory is stale, and none waits for you.",
        [keys.ALL, keys.PRUNE, keys.HANDOFF],
    ),
    view_tree.PINNED: ("Nothing is pinned. Agents are given pinned memories first.", [keys.ALL]),
    view_tree.DECISIONS: (
        "No decisions yet. Each is a choice and its reason.",
        [keys.NEW, keys.ALL],
    ),
    view_tree.EPHEMERA: (
        "No ephemera. After `aimem install`, agents' goals and failures are captured here.",
        [keys.ALL],
    ),
    view_tree.INACTIVE: ("Nothing has expired, been superseded or gone to sleep.", [keys.ALL]),
}


def advice(app: Host, view: View, query: str) -> Content:
    text, offers = _ADVICE.get(view, ("Nothing is in this view.", [keys.NEW, keys.ALL]))
    if query.strip():
        elsewhere = [keys.INACTIVE, keys.WORKSPACES] if view == view_tree.ALL else [keys.ALL]
        text, offers = f"Nothing in {view_tree.view_name(view)} matches.", [keys.CLEAR, *elsewhere]
    return paragraphs([prose(text), lines(app.offer(key, key.tooltip) for key in offers)])
