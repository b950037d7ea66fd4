"""Every key that the app has, and the user's changes to them. This imports every screen."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from textual.binding import Binding
from textual.keys import format_key

from aimem.store import InvalidInput
from aimem.tui.actions.table import GROUPS
from aimem.tui.dialogs.confirm import Confirm
from aimem.tui.dialogs.picker import Picker
from aimem.tui.dialogs.text_form import Form
from aimem.tui.screens.handoff import HandoffScreen
from aimem.tui.screens.main import MainScreen
from aimem.tui.screens.prune import PruneScreen
from aimem.tui.screens.timeline import TimelineScreen
from aimem.tui.widgets.keys import BACK, EVERYWHERE, MOVES

_PAGES = (HandoffScreen, PruneScreen, TimelineScreen)
_DIALOGS = (Form, Picker, Confirm)
_MODIFIERS = {"ctrl", "alt", "shift", "super", "meta"}
_NAMED_KEYS = {
    *("up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *("enter", "escape", "tab", "space", "backspace", "delete", "insert"),
    *(f"f{number}" for number in range(1, 25)),
}


def key_groups() -> dict[str, Sequence[Binding]]:
    """All keys, under the headings that help gives them."""
    return {
        **{heading: list(actions) for heading, actions in GROUPS.items()},
        "Everywhere": [*MOVES, BACK, *EVERYWHERE],
        **{screen.HEADING: screen.declared_keys() for screen in (*_PAGES, *_DIALOGS)},
    }


def check_keymap(keymap: Mapping[str, str], path: Path) -> None:
    """Refuse an unknown action or key, and a key that two actions of one screen would share."""
    ids = {str(binding.id) for group in key_groups().values() for binding in group}
    for id, keys in keymap.items():
        if id not in ids:
            close = get_close_matches(id, ids, n=1)
            advice = f"Did you mean {close[0]}?" if close else "docs/app.md lists them."
            raise InvalidInput(f"{path}: keys: {id} is not an action. {advice}")
        for key in _split(keys):
            if not _is_key(key):
                raise InvalidInput(
                    f'{path}: keys: {id}: "{key}" is not a key. Write "P", "ctrl+o" or "comma".'
                )
    for screen in (MainScreen, *_PAGES):
        _check_clashes([*screen.declared_keys(), *MOVES, *EVERYWHERE], keymap, path)


def _check_clashes(bindings: Sequence[Binding], keymap: Mapping[str, str], path: Path) -> None:
    owners: dict[str, str | None] = {}
    for binding in bindings:
        for key in _split(keymap.get(str(binding.id), binding.key)):
            shown = format_key(key)
            if (owner := owners.setdefault(shown, binding.id)) != binding.id:
                raise InvalidInput(
                    f'{path}: keys: "{key}" is both {owner} and {binding.id}. Give one another key.'
                )


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",")]


def _is_key(key: str) -> bool:
    *modifiers, name = key.split("+") if len(key) > 1 else [key]
    return set(modifiers) <= _MODIFIERS and (name in _NAMED_KEYS or len(format_key(name)) == 1)
