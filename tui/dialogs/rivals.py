"""Chooses between the versions that two devices gave a memory."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.content import Content

from aimem.store.history.timeline import FieldChange
from aimem.store.history.wording import describe_change
from aimem.store.sync.api import Rival
from aimem.tui.dialogs.picker import Choice, Picker
from aimem.tui.look.diffs import contrasted
from aimem.tui.look.text import ago, lines, muted
from aimem.tui.widgets.pane import Sheet


class RivalPicker(Picker[Rival]):
    def __init__(self, rivals: Sequence[Rival], now: int) -> None:
        choices = [
            Choice(
                rival,
                f"{rival.author} on {rival.device}, {ago(now - rival.time)}",
                "served now" if rival.served else "",
            )
            for rival in rivals
        ]
        super().__init__("Keep which version?", choices, on_move=self._show)
        self._rivals = rivals
        self._version = Sheet(id="version")

    def compose_body(self) -> ComposeResult:
        yield from super().compose_body()
        yield self._version

    def _show(self, rival: Rival) -> None:
        other = next((each for each in self._rivals if each != rival), rival)
        mine, theirs = contrasted(_wording(rival), _wording(other), "bold underline $warning")
        rows = [muted("Keep"), mine, Content(), muted("Rather than"), theirs]
        self._version.show(lambda _: lines(rows))


def _wording(rival: Rival) -> str:
    return "\n".join(
        value if field == "text" else describe_change(FieldChange(field, None, value))
        for field, value in rival.fields.items()
        if field not in ("anchors", "details")
    )
