"""The panes of the main screen, and what is listed in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input

from aimem.store import Memory, Refused, Store
from aimem.store.search.browse import SORTS, View
from aimem.tui import keys, lists
from aimem.tui.base_app import BaseApp, Refresher
from aimem.tui.drawing import MUTED, line, lines, muted, paragraphs, prose
from aimem.tui.lists import ALL, LazyListing, MemoryList, SearchBar, ViewTree, view_name
from aimem.tui.preview import Preview
from aimem.tui.widgets import Rows

_ADVICE: dict[View, tuple[str, list[Binding]]] = {
    ALL: (
        "No memories yet. CLAUDE.md, AGENTS.md and rules files appear here as soon as they exist, "
        "and `aimem install` lets your agents add their own.",
        [keys.SUGGEST, keys.NEW],
    ),
    lists.REVIEW: (
        "Nothing to review: no memory is stale, and none waits for you.",
        [keys.ALL, keys.PRUNE, keys.HANDOFF],
    ),
    lists.PINNED: ("Nothing is pinned. Agents are given pinned memories first.", [keys.ALL]),
    lists.DECISIONS: ("No decisions yet. Each is a choice and its reason.", [keys.NEW, keys.ALL]),
    lists.EPHEMERA: (
        "No ephemera. After `aimem install`, agents' goals and failures are captured here.",
        [keys.ALL],
    ),
    lists.INACTIVE: ("Nothing has expired, been superseded or gone to sleep.", [keys.ALL]),
}


def advice(app: BaseApp, view: View, query: str) -> Content:
    text, offers = _ADVICE.get(view, ("Nothing is in this view.", [keys.NEW, keys.ALL]))
    if query.strip():
        elsewhere = [keys.INACTIVE, keys.WORKSPACES] if view == ALL else [keys.ALL]
        text, offers = f"Nothing in {view_name(view)} matches.", [keys.CLEAR, *elsewhere]
    return paragraphs([prose(text), lines(app.offer(key, key.tooltip) for key in offers)])


class Place(NamedTuple):
    """What is listed."""

    view: View = ALL
    query: str = ""
    sort: str = SORTS[0]


class _Panes(Container):
    BLANK = True  # Its panes cover it, so no paint need draw it.


class Browser(Vertical):
    app: BaseApp
    BLANK = True

    @dataclass
    class WorkspaceChosen(Message):
        root: Path
        memory: str | None

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.search, self.views = SearchBar(), ViewTree()
        self.memories, self.preview = MemoryList(), Preview()
        self.walked_from: list[tuple[Place, str | None]] = []  # Where the user has walked from.
        self.just_expired: list[Memory] = []  # What the offer to remove from a file is about.
        self._listed: Place | None = None
        self._wanted_id: str | None = None
        self.lister = Refresher(self, self._list)

    def compose(self) -> ComposeResult:
        yield self.search
        yield _Panes(self.views, _Panes(self.memories, self.preview, id="reading"), id="panes")

    @property
    def store(self) -> Store:
        return self.app.store

    async def go(self, place: Place, select: str | None = None) -> None:
        """List this, and wait until it shows."""
        self.place = place
        with self.search.input.prevent(Input.Changed):
            self.search.input.value = place.query
        self.views.point_at(place.view)
        self.app.preferences.update(view=lists.format_view(place.view), sort=place.sort)
        await self.reload(select)

    async def reload(self, select: str | None = None) -> None:
        self._wanted_id = select
        self.lister.request()
        await self.lister.finished()

    def show_counts(self, counts: Mapping[View, int]) -> None:
        self.views.show_counts(counts)
        self._show_title()

    async def current(self) -> Memory:
        """The memory under the cursor, once the list has caught up with what was typed."""
        await self.caught_up()
        if (memory := self.memories.current) is None:
            raise Refused("There is no memory here to act on.")
        return memory

    async def caught_up(self) -> None:
        if self._listed != self.place:
            await self.lister.finished()
        await self.memories.reader.finished()

    async def selection(self) -> list[str]:
        """The ids that an action applies to: all marked, else the one under the cursor."""
        return list(self.memories.marked) or [(await self.current()).id]

    async def reveal(self, id: str | None) -> None:
        """Put the cursor on a memory, leaving this view and search only if they hide it."""
        if id is None:
            return await self.reload()
        for place in (
            self.place,
            *(Place(view, "", self.place.sort) for view in (ALL, lists.INACTIVE)),
        ):
            await self.go(place, id)
            if self.memories.current and self.memories.current.id == id:
                return

    async def walk_to(self, id: str) -> None:
        self.walked_from.append((self.place, (await self.current()).id))
        await self.reveal(id)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self.place = self.place._replace(query=changed.value)
        if self._listed not in (None, self.place) or self.lister.busy:
            self.app.activities.note_typing()
            self.preview.postpone()
            self.lister.request()

    def on_input_submitted(self) -> None:
        self.screen.set_focus(self.memories)
        self._follow_cursor()
        self.app.perform(self.caught_up)

    def on_search_bar_stepped(self, stepped: SearchBar.Stepped) -> None:
        async def step() -> None:
            await self.caught_up()
            self.memories.action_move(stepped.rows)

        self.app.perform(step)

    def on_view_tree_chosen(self, chosen: ViewTree.Chosen) -> None:
        self.app.perform(lambda: self.go(self.place._replace(view=chosen.view)))

    def on_preview_related_clicked(self, clicked: Preview.RelatedClicked) -> None:
        self.app.perform(lambda: self.walk_to(clicked.id))

    def on_rows_moved(self) -> None:
        self.just_expired = []
        self._follow_cursor()

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        if clicked.times > 1:
            self.screen.set_focus(self.preview)

    def on_resize(self) -> None:
        self._show_title()

    async def _list(self) -> None:
        place, memories, wanted = self.place, self.memories, self._wanted_id
        same, cursor = place == self._listed, memories.cursor
        kept = memories.current.id if same and memories.current else None
        pages, index = await self.app.call(self._read, place, wanted or kept, cursor if same else 0)
        if (place, wanted) != (self.place, self._wanted_id):
            return
        if same and memories.cursor != cursor:  # Showing this would pull the cursor back.
            self.lister.request()
            return
        self._listed, self._wanted_id = place, None
        memories.order = "" if place.sort == SORTS[0] else f"by {place.sort}"
        show = memories.show_in_place if same and not wanted else memories.show
        show(pages, index, None if pages else advice(self.app, place.view, place.query))
        self.search.show_corrections(list(pages.listing.corrections.values()))
        self._show_title()
        self._follow_cursor()

    def _read(self, place: Place, id: str | None, otherwise: int) -> tuple[LazyListing, int]:
        semantic = self.store.settings.semantic and self.store.meaning.ready
        listing = self.store.browser.listing(place.query, place.view, place.sort, semantic=semantic)
        position = listing.position(id) if id else None
        index = min(otherwise, len(listing) - 1) if position is None else position
        pages = LazyListing(listing)
        pages.read(self.memories.rows_around(index))
        return pages, index

    def _follow_cursor(self) -> None:
        # A typed letter repaints only the list.
        self.preview.follow(self.memories.current, at_once=not self.search.input.has_focus)
        self.screen.refresh_bindings()

    def _show_title(self) -> None:
        """While the tree of views is folded away, the list's title is a row of tabs."""
        view = self.place.view
        title = line(view_name(view))
        if self.screen.has_class("-narrow") and view in lists.FIXED_VIEWS:
            title = muted(" · ").join(self._tab(each) for each in lists.FIXED_VIEWS)
        self.memories.border_title = title

    def _tab(self, view: View) -> Content:
        waiting = self.views.counts.get(view) if view == lists.REVIEW else None
        count = line(f"{waiting:,}", "bold $warning").pad_left(1) if waiting else ""
        style = "bold underline" if view == self.place.view else f"not bold {MUTED}"
        return line(view_name(view), style) + count
