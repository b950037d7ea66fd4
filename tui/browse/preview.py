"""The pane that follows the cursor."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual import events
from textual.content import Content
from textual.message import Message

from aimem.store import Memory, UnknownMemory
from aimem.tui.browse.preview_text import draw_memory
from aimem.tui.host import Host
from aimem.tui.look.badges import PINNED, TIER_STYLES
from aimem.tui.look.text import ago, dotted, line
from aimem.tui.refresher import Refresher
from aimem.tui.widgets.pane import Pane

if TYPE_CHECKING:
    from aimem.tui.browse.details import Details

_REST = 0.12  # Seconds that the cursor must stay before the details are read.


class Preview(Pane):
    app: Host

    @dataclass
    class RelatedClicked(Message):
        id: str

    def __init__(self) -> None:
        super().__init__(id="preview", classes="pane")
        self._memory: Memory | None = None
        self._details: Details | None = None
        self._drawn: Memory | None = None
        self._reader = Refresher(self.app, self, self._read_details)

    def follow(self, memory: Memory | None, *, at_once: bool = True) -> None:
        """Show this memory: at once, or else only if it is still wanted after a moment."""
        self._memory = memory
        if at_once:
            self._catch_up()
        self._reader.request()

    def put_off(self) -> None:
        """Another memory is on its way, so drawing this one would only delay it."""
        self._reader.request()

    def on_click(self, click: events.Click) -> None:
        if id := click.style.meta.get("related"):
            self.post_message(self.RelatedClicked(id))

    def _catch_up(self) -> None:
        before, memory = self._drawn, self._memory
        same = bool(before and memory and (before.id, before.text) == (memory.id, memory.text))
        if not same:
            self._details = None
        if memory != before:
            self._draw(from_top=not same)

    async def _read_details(self) -> None:
        await asyncio.sleep(_REST)
        if self._reader.outdated:
            return
        self._catch_up()
        await self.app.activities.lull()
        from aimem.tui.browse.details import read_details  # Not before the first list is drawn.

        if (memory := self._memory) and not self._reader.outdated:
            with suppress(UnknownMemory):  # The list is about to learn that it is gone.
                details = await self.app.call(read_details, self.app.store, memory.id)
                if memory == self._memory:
                    self._details = details
                    self._draw(from_top=False)

    def _draw(self, *, from_top: bool) -> None:
        memory, details, now = self._memory, self._details, self.app.store.now()
        self._drawn = memory
        if memory is None:
            self.border_title, self.border_subtitle = "Preview", ""
            self.show(lambda _: Content())
            return
        kind = memory.tier if memory.kind == "note" else memory.kind
        self.border_title = dotted(
            [
                line(kind.title(), TIER_STYLES[memory.tier]),
                PINNED.draw("pinned") if memory.pinned else None,
                "mirrored" if memory.source else memory.updated_by,
                ago(now - memory.updated_at),
            ]
        )
        self.border_subtitle = line(str(memory.source or ""))
        self.show(lambda width: draw_memory(memory, details, now, width), from_top=from_top)
