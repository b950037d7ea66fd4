"""How a key is declared, and the keys that many screens share."""

from dataclasses import replace

from textual.binding import Binding


def key(id: str, keys: str, action: str, label: str, help: str, *, show: bool = False) -> Binding:
    """`id` names it in the settings, `label` in the key bar, `help` in help and the palette."""
    return Binding(keys, action, label, show=show, id=id, tooltip=help)


def relabelled(binding: Binding, label: str) -> Binding:
    return replace(binding, description=label)


MOVES = [
    key("move.down", "j,down", "move(1)", "down", "Down"),
    key("move.up", "k,up", "move(-1)", "up", "Up"),
    key("move.page_down", "pagedown,ctrl+d", "move_page(1)", "page down", "Down a page"),
    key("move.page_up", "pageup,ctrl+u", "move_page(-1)", "page up", "Up a page"),
    key("move.top", "g,home", "move_to_end(-1)", "top", "To the top"),
    key("move.bottom", "G,end", "move_to_end(1)", "bottom", "To the bottom"),
]
NEXT_MATCH = key("match.next", "down,ctrl+n", "move(1)", "next", "Next match, while typing")
PREVIOUS_MATCH = key("match.previous", "up", "move(-1)", "previous", "Previous match, while typing")
NEXT_PANE = key("app.next_pane", "tab", "app.focus_next", "pane", "Go to the next pane or field")
HELP = key("app.help", "question_mark,f1", "app.help", "help", "List the keys and signs")
PALETTE = key("app.palette", "ctrl+p", "app.palette", "commands", "Find a command by name")
THEME = key("app.theme", "ctrl+t", "app.pick_theme", "theme", "Choose a theme")
BACK = key("app.back", "escape,q", "back", "back", "Close this screen", show=True)
UNDO = key("app.undo", "u", "undo", "undo", "Undo your latest change", show=True)
EVERYWHERE = [NEXT_PANE, HELP, PALETTE, THEME]
