"""The screen that the app opens on."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding

from aimem.store.search.browse import SORTS
from aimem.tui.browse import keys, view_tree
from aimem.tui.browse.browser import Browser, Place
from aimem.tui.browse.offers import offered_keys
from aimem.tui.browse.watcher import Watcher
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.page import Page

if TYPE_CHECKING:
    from aimem.tui.actions.opening import WorkspaceChosen

_FIRST_PAINT_WAIT = 1  # Seconds to wait for the list, rather than draw the panes empty first.


class MainScreen(Page[None]):
    AUTO_FOCUS = "#memories"
    BLANK = True
    BINDINGS = [*keys.DECLARED]

    def __init__(self, query: str) -> None:
        super().__init__()
        remembered = self.app.preferences
        view = view_tree.ALL if query else view_tree.parse_view(remembered.get("view"))
        sort = remembered.get("sort")
        self._title = TitleBar()
        self.browser = Browser(Place(view, query, sort if sort in SORTS else SORTS[0]))
        self._watcher = Watcher(self.browser, self._title)

    def compose(self) -> ComposeResult:
        yield self._title
        yield self.browser
        yield from self.compose_foot()

    async def on_mount(self) -> None:
        self.app.perform(self._open)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.app.keyboard.free.wait(), _FIRST_PAINT_WAIT)

    def on_workspace_chosen(self, chosen: "WorkspaceChosen") -> None:
        async def switch() -> None:
            await self.app.open_store(chosen.root)
            await self.browser.remove()
            self.browser = Browser(Place(sort=self.browser.place.sort))
            self._watcher = Watcher(self.browser, self._title)
            await self.mount(self.browser, after=self._title)
            self.set_focus(self.browser.memories)
            await self._open(chosen.memory)

        self.app.perform(switch)

    async def _open(self, select: str | None = None) -> None:
        browser, place = self.browser, self.browser.place
        await self.app.call(lambda: browser.store.review.defer())
        await (browser.reveal(select) if select else browser.go(place))
        if not browser.memories.items and place.view != view_tree.ALL:
            await browser.go(place._replace(view=view_tree.ALL))
        self.call_after_refresh(self._watcher.start)

    def offered_keys(self) -> Sequence[Binding]:
        return offered_keys(self.browser)

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def action_do(self, id: str) -> None:
        from aimem.tui.actions.table import ACTIONS, ONLY_MOVING  # The first list needs none.

        if id != keys.REMOVE.id:
            self.browser.just_expired = []

        async def act() -> None:
            await ACTIONS[id](self.browser)
            self.refresh_bindings()
            if id not in ONLY_MOVING:
                self._watcher.look_now()

        self.app.perform(act)
