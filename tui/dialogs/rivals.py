"""Chooses between the versions that two devices gave a memory."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.store.history import FieldChange, describe_change
from aimem.store.sync.devices import Device
from aimem.store.sync.merge import Rival
from aimem.tui.dialogs.dialog import ACCEPT, CANCEL, Dialog
from aimem.tui.look.diffs import contrasted
from aimem.tui.look.text import ago, line, lines, muted, spread
from aimem.tui.widgets.keys import MOVES, NEXT_PANE, relabelled
from aimem.tui.widgets.pane import Pane
from aimem.tui.widgets.rows import Rows


class RivalPicker(Dialog[Rival]):
    BINDINGS = [ACCEPT, CANCEL]

    def __init__(self, rivals: Sequence[Rival], devices: Sequence[Device]) -> None:
        super().__init__("Keep which version?")
        self._rivals = rivals
        self._names = {
            each.id: "this device" if each.standing == "this" else each.name for each in devices
        }
        self._rows: Rows[Rival] = Rows(self._draw_row, id="choices")
        self._version = Pane(id="version")

    def compose_body(self) -> ComposeResult:
        yield self._rows
        yield self._version

    def on_mount(self) -> None:
        self._rows.styles.height = len(self._rivals)
        self._rows.show(self._rivals)
        self.on_rows_moved()

    def offered_keys(self) -> Sequence[Binding]:
        scroll = relabelled(NEXT_PANE, "to the text")
        return [relabelled(ACCEPT, "keep"), relabelled(MOVES[0], "next"), scroll, CANCEL]

    def on_rows_moved(self) -> None:
        rival = self._rivals[self._rows.cursor]
        other = next((each for each in self._rivals if each != rival), rival)
        mine, theirs = contrasted(_wording(rival), _wording(other), "bold underline $warning")
        rows = [muted("Keep"), mine, Content(), muted("Rather than"), theirs]
        self._version.show(lambda _: lines(rows))

    def action_accept(self) -> None:
        self.close(self._rows.current)

    def _draw_row(self, rival: Rival, width: int) -> Content:
        device, since = (
            self._names.get(rival.device, rival.device),
            self.app.store.now() - rival.time,
        )
        label = line(f"{rival.author} on {device}, {ago(since)}").pad_left(1)
        return spread(label, muted("served now" if rival.served else ""), width)


def _wording(rival: Rival) -> str:
    return "\n".join(
        value if field == "text" else describe_change(FieldChange(field, None, value))
        for field, value in rival.fields.items()
        if field not in ("anchors", "details")
    )
