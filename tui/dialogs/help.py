"""Every key, and what the signs and the query language mean."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.tui.dialogs.dialog import Dialog
from aimem.tui.look.badges import LEGEND
from aimem.tui.look.text import hanging, heading, in_columns, lines, paragraphs, plain
from aimem.tui.widgets.keys import BACK, HELP, MOVES, relabelled
from aimem.tui.widgets.pane import Pane

_QUERY = {
    'word "a phrase"': "Words match despite typos; the last one also as a prefix",
    "!word": "Leave out what has this word",
    "tier: topic:": "tier:decision, topic:auth",
    "task: by:": "task:billing, by:codex",
    "file: since:": "file:src/auth.py, since:2d",
    "is:": "is:pinned, is:stale, is:expired, is:held",
}
_MAIN_SECTIONS = 3  # These come before the signs.
_TWO_COLUMNS_FROM = 110


class Help(Dialog[None]):
    BINDINGS = [BACK, Binding(HELP.key, "back", id=HELP.id)]

    def __init__(self, groups: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__("Help")
        self._groups = groups

    def compose_body(self) -> ComposeResult:
        yield Pane(self._draw, id="keys")

    def offered_keys(self) -> Sequence[Binding]:
        return [relabelled(MOVES[0], "scroll"), BACK]

    def _draw(self, width: int) -> Content:
        column = width // 2 - 2 if width >= _TWO_COLUMNS_FROM else width
        sections = [
            _section(name, [(self._keys(b), b.tooltip) for b in bindings], column)
            for name, bindings in self._groups.items()
        ]
        signs = _section("Signs", [(badge.draw(), badge.meaning) for badge in LEGEND], column)
        query = _section("Search", [(plain(k, "$secondary"), v) for k, v in _QUERY.items()], column)
        sections[_MAIN_SECTIONS:_MAIN_SECTIONS] = [signs, query]
        if column == width:
            return paragraphs(sections)
        return _in_two_columns(sections, column)

    def _keys(self, binding: Binding) -> Content:
        return plain(" ".join(self.app.shown_keys(binding)), "bold $primary")


def _section(name: str, rows: Sequence[tuple[Content, str]], width: int) -> Content:
    column = max(left.cell_length for left, _ in rows) + 1
    entries = (
        hanging(" " + left.truncate(column, pad=True) + " ", plain(right), width)
        for left, right in rows
    )
    return lines([heading(name).stylize("$accent"), *entries])


def _in_two_columns(sections: Sequence[Content], column: int) -> Content:
    """Each section goes under the shorter column, so the first ones are at the top."""
    columns: tuple[list[Content], list[Content]] = ([], [])
    for section in sections:
        min(columns, key=len).extend([*section.split("\n"), Content()])
    return in_columns([lines(rows) for rows in columns], column, Content("    "))
