"""The panes of the main screen, and what is listed in them."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input

from aimem.store import AimemError, Memory, Refused, Store, UnknownMemory
from aimem.store.base.files import stamp
from aimem.store.origins import Cause
from aimem.store.search.browse import SORTS, View
from aimem.tui import keys, lists
from aimem.tui.base_app import BaseApp, Refresher
from aimem.tui.drawing import MUTED, file_names, line, lines, muted, paragraphs, prose, waits
from aimem.tui.lists import ALL, LazyListing, MemoryList, SearchBar, ViewTree, view_name
from aimem.tui.preview import About, Preview
from aimem.tui.widgets import Rows

if TYPE_CHECKING:
    from aimem.store.documents.parse import Section
    from aimem.store.sources.inventory import SourceFile
    from aimem.tui.document import FileView

_MOST_GROUPED = 2_000  # A longer review is a plain list, which is read a page at a time.
_FILES_KEPT = 8
_LONG_FILE = 300  # Statements.
_TITLE_FRAME = 6  # Cells.
_ADVICE: dict[View, tuple[str, list[Binding]]] = {
    ALL: (
        "No memories yet. CLAUDE.md, AGENTS.md and rules files appear here as soon as they exist, "
        "and `aimem install` lets your agents add their own.",
        [keys.SUGGEST, keys.NEW],
    ),
    lists.REVIEW: (
        "Nothing to review: no memory is stale, and none waits for you.",
        [keys.AUDIT, keys.STORED, keys.FIND_VIEW, keys.AGENTS, keys.PRUNE, keys.HANDOFF],
    ),
    lists.PINNED: ("Nothing is pinned. Agents are given pinned memories first.", [keys.ALL]),
    lists.DECISIONS: ("No decisions yet. Each is a choice and its reason.", [keys.NEW, keys.ALL]),
    lists.EPHEMERA: (
        "No ephemera. After `aimem install`, agents' goals and failures are captured here.",
        [keys.ALL],
    ),
    lists.STORED: ("No note is stored yet. All that is known here is in files.", [keys.NEW]),
    lists.INACTIVE: ("Nothing has expired, been superseded or gone to sleep.", [keys.ALL]),
}


def advice(app: BaseApp, place: "Place", settled: str) -> Content:
    view, query = place.searched, place.query
    text, offers = _ADVICE.get(view, ("Nothing is in this view.", [keys.NEW, keys.ALL]))
    if query.strip():
        elsewhere = [keys.INACTIVE, keys.WORKSPACES] if view == ALL else [keys.ALL]
        text, offers = f"Nothing in {view_name(view)} matches.", [keys.CLEAR, *elsewhere]
    outcome = prose(f"✓ {settled}" if settled else "", "$success")
    return paragraphs([outcome, prose(text), lines(app.offer(key, key.tooltip) for key in offers)])


class Place(NamedTuple):
    """What is listed."""

    view: View = ALL
    query: str = ""
    sort: str = SORTS[0]
    is_chosen: bool = True  # By the user. A view that the app led to narrows no search.

    @property
    def searched(self) -> View:
        return ALL if self.query.strip() and not self.is_chosen else self.view

    @property
    def is_by_cause(self) -> bool:
        return (self.view, self.query.strip(), self.sort) == (lists.REVIEW, "", SORTS[0])

    @property
    def is_file(self) -> bool:
        in_order = self.sort in (SORTS[0], "source")
        return self.view.kind == "source" and in_order and not self.query.strip()


class Contents(NamedTuple):
    """What was read for a place: a plain list, a file, or findings under their causes."""

    memories: Sequence[Memory | None]
    cursor: int
    file: "FileView | None" = None
    causes: Sequence[Cause] = ()
    settled: str = ""  # Once the review is empty, what became of its findings.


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
        self.file: FileView | None = None  # If one is drawn.
        self.sources: Mapping[str, SourceFile] = {}
        self.causes: Sequence[Cause] = ()
        self._folded_causes: set[str] = set()
        self._files: dict[str, FileView] = {}  # The latest few, with their folds.
        self._stops: Sequence[Memory | Section] = ()
        self._reviewed: dict[str, Memory] = {}  # Each as it was when it came up for review.
        self._listed: Place | None = None
        self._wanted_id: str | None = None
        self.lister = Refresher(self, self._list)
        self._enricher = Refresher(self, self._enrich)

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
        await self.reload(select)

    async def choose(self, place: Place) -> None:
        """Go where the user asks to, and start there next time."""
        view = lists.format_view(place.view)
        self.app.preferences.update(view=view, chosen_view=view, sort=place.sort)
        await self.go(place._replace(is_chosen=True))

    async def reload(self, select: str | None = None) -> None:
        self._wanted_id = select
        self.lister.request()
        await self.lister.finished()

    def show_counts(self, counts: Mapping[View, int], flagged: Sequence[Memory]) -> None:
        self.views.show_counts(counts, flagged)
        self._show_title()

    def show_sources(self, sources: Sequence["SourceFile"]) -> None:
        self.sources = {source.path: source for source in sources}
        if self.file and self.file.source != self.sources.get(self.file.path):
            self.lister.request()

    async def read_ahead(self) -> None:
        """Parse the longest files while nothing else is wanted, so that they open at once."""
        long = [file for file in self.sources.values() if file.statements >= _LONG_FILE]
        for file in sorted(long, key=lambda file: file.statements)[-_FILES_KEPT // 2 :]:
            await self.app.activities.typing_pause()
            if file.path not in self._files:
                with suppress(AimemError):  # Said when it is opened.
                    parsed = await asyncio.to_thread(self._parsed, file.path)
                    self._keep(self._files.get(file.path, parsed))

    async def current(self) -> Memory:
        """The memory under the cursor, once the list has caught up with what was typed."""
        await self.caught_up()
        if (memory := self.memories.current) is None:
            folded = "This section is folded. Enter opens it."
            raise Refused(folded if self.folded else "There is no memory here to act on.")
        return memory

    @property
    def folded(self) -> "Section | None":
        """The folded section under the cursor."""
        stop = self._stops[self.memories.cursor] if self.file and self._stops else None
        return None if isinstance(stop, Memory) else stop

    @property
    def cause(self) -> Cause | None:
        current = self.memories.current
        return next((cause for cause in self.causes if current in cause.memories), None)

    async def caught_up(self) -> None:
        if self._listed != self.place:
            await self.lister.finished()
        await self.memories.reader.finished()

    async def selection(self) -> list[str]:
        """The ids that an action applies to: all marked, else what is under the cursor."""
        return list(self.memories.marked) or await self.under_cursor()

    async def under_cursor(self) -> list[str]:
        await self.caught_up()
        inside = self.file.within(self.folded) if self.file and self.folded else ()
        return [memory.id for memory in inside or [await self.current()]]

    async def listed_ids(self) -> list[str]:
        await self.caught_up()
        if pages := self.memories.pages:
            return await self.app.call(pages.listing.ids)
        grouped = [memory for cause in self.causes for memory in cause.memories]
        listed = self.file.memories if self.file else grouped or self.memories.items
        return [memory.id for memory in listed if memory]

    async def fold(self, *, everything: bool = False) -> None:
        await self.caught_up()
        if cause := self.cause:
            every = set() if self._folded_causes else {each.key for each in self.causes}
            self._folded_causes = every if everything else self._folded_causes ^ {cause.key}
            return await self.reload(cause.memories[0].id)
        if not (self.file and self.file.sections and self._stops):
            raise Refused("Only a file's headings and the review's causes fold.")
        stop = self._stops[self.memories.cursor]
        if everything:
            self.file.fold_all()
        elif not self.file.fold(stop):
            raise Refused("This stands under no heading.")
        self._show_file(self.file, stop, in_place=not everything)
        self._follow_cursor()

    async def reveal(self, id: str | None) -> None:
        """Put the cursor on a memory, leaving this view and search only if they hide it."""
        if id is None:
            return await self.reload()
        others = (Place(view, "", self.place.sort) for view in (ALL, lists.INACTIVE))
        for place in (self.place, *others):
            await self.go(place, id)
            if self.memories.current and self.memories.current.id == id:
                return

    async def walk_to(self, id: str) -> None:
        self.walked_from.append((self.place, (await self.current()).id))
        await self.reveal(id)

    async def show_in_file(self, memory: Memory) -> None:
        if not memory.source:
            raise Refused("This memory is kept in the store, not in a file.")
        self.screen.set_focus(self.memories)
        current = self.memories.current
        self.walked_from.append((self.place, current.id if current else None))
        await self.go(Place(View("source", memory.source.path), is_chosen=False), memory.id)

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
        self.app.perform(lambda: self.choose(self.place._replace(view=chosen.view)))

    def on_preview_related_clicked(self, clicked: Preview.RelatedClicked) -> None:
        self.app.perform(lambda: self.walk_to(clicked.id))

    def on_rows_moved(self) -> None:
        self.just_expired = []
        self._follow_cursor()
        if not self.memories.authors.keys() >= set(self.memories.files_in_reach()):
            self._enricher.request()

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        if clicked.times > 1:
            self.screen.set_focus(self.preview)

    def on_resize(self) -> None:
        self._show_title()

    async def _list(self) -> None:
        place, memories, wanted = self.place, self.memories, self._wanted_id
        same, cursor = place == self._listed, memories.cursor
        kept = memories.current.id if same and memories.current else None
        found = await self.app.call(self._read, place, wanted or kept, cursor if same else 0)
        if (place, wanted) != (self.place, self._wanted_id):
            return
        if same and memories.cursor != cursor:  # Showing this would pull the cursor back.
            self.lister.request()
            return
        self._listed, self._wanted_id = place, None
        self.file, self.causes, in_place = found.file, found.causes, same and not wanted
        memories.remark = "" if place.sort == SORTS[0] else f"by {place.sort}"
        if found.causes:
            done = len(self._reviewed) - sum(len(cause.memories) for cause in found.causes)
            memories.remark = f"{done:,} of {len(self._reviewed):,} settled"
        if found.file:
            self._open_file(found.file, found.memories, wanted or kept, in_place)
        else:
            empty = None if found.memories else advice(self.app, place, found.settled)
            by_cause = partial(memories.by_cause, found.causes, frozenset(self._folded_causes))
            grouped = by_cause if found.causes else None
            memories.show(found.memories, found.cursor, empty, grouped, in_place=in_place)
        pages = memories.pages
        self.search.show_corrections(list(pages.listing.corrections.values()) if pages else [])
        self.set_class(bool(found.file), "-file")
        self.set_class(bool(found.causes), "-causes")
        self._show_title()
        self._follow_cursor()
        self._enricher.request()

    def _open_file(
        self,
        file: "FileView",
        memories: Sequence[Memory | None],
        id: str | None,
        in_place: bool,
    ) -> None:
        self._keep(file)
        file.memories = [memory for memory in memories if memory]
        file.source = self.sources.get(file.path)
        if chosen := next((memory for memory in file.memories if memory.id == id), None):
            file.unfold_to(chosen)
        self._show_file(file, chosen or file.last_stop, in_place=in_place)

    def _show_file(
        self, file: "FileView", near: "Memory | Section | None", *, in_place: bool
    ) -> None:
        self._stops = stops = file.stops()
        items = [stop if isinstance(stop, Memory) else None for stop in stops]
        blocks = partial(file.blocks, stops, self.memories.draw_mark)
        cursor = file.nearest(stops, near) if near else 0
        self.memories.show(items, cursor, prose("This file is empty."), blocks, in_place=in_place)

    def _read(self, place: Place, id: str | None, otherwise: int) -> Contents:
        store = self.store
        if place.is_file:
            with suppress(AimemError):  # It has gone, and the plain list says so.
                statements = store.browser.statements(place.view.name)
                return Contents(statements, 0, self._parsed(place.view.name))
        semantic = store.settings.semantic and store.meaning.ready
        listing = store.browser.listing(place.query, place.searched, place.sort, semantic=semantic)
        if place.is_by_cause and len(listing) <= _MOST_GROUPED:
            return self._read_review(listing.page(0, len(listing)), id, otherwise)
        position = listing.position(id) if id else None
        index = min(otherwise, len(listing) - 1) if position is None else position
        pages = LazyListing(listing)
        pages.read(self.memories.rows_around(index))
        return Contents(pages, index)

    def _parsed(self, path: str) -> "FileView":
        from aimem.tui.document import FileView  # With the parser, which a plain list does without.

        known, seen = self._files.get(path), stamp(self.store.root / path)
        if known and known.stamp == seen:
            return known
        file = FileView(path, self.store.origins.page(path), seen)
        if known:
            file.folded, file.last_stop = known.folded, known.last_stop
        return file

    def _keep(self, file: "FileView") -> None:
        others = [(path, other) for path, other in self._files.items() if path != file.path]
        self._files = dict([*others, (file.path, file)][-_FILES_KEPT:])

    def _read_review(self, memories: Sequence[Memory], id: str | None, otherwise: int) -> Contents:
        causes = self.store.origins.causes(memories)
        listed: list[Memory] = []
        places = {}
        for cause in causes:
            for n, memory in enumerate(cause.memories):
                listed += [] if n and cause.key in self._folded_causes else [memory]
                places[memory.id] = len(listed) - 1
        self._reviewed = {memory.id: memory for memory in memories} | self._reviewed
        settled = [was for was in self._reviewed.values() if was.id not in places]
        outcome = _outcome(self.store, settled) if settled and not listed else ""
        return Contents(listed, places.get(id or "", otherwise), None, causes, outcome)

    async def _enrich(self) -> None:
        """Add what is too slow for the first paint: colours of code, and who wrote each line."""
        await self.app.activities.typing_pause()
        memories, store = self.memories, self.store
        if self.file and not self.file.has_lexers:
            await asyncio.to_thread(self.file.load_lexers)
            memories.redraw()
        for path in memories.files_in_reach():
            if self._enricher.outdated:
                return
            known = memories.authors.get(path)
            authors = await asyncio.to_thread(store.origins.authors, path)
            if authors != known:
                memories.authors[path] = authors
                memories.redraw()
                self._follow_cursor()

    def _follow_cursor(self) -> None:
        memory, cause = self.memories.current, self.cause
        if self.file:
            self.file.last_stop = memory or self.folded
        written = self.memories.written(memory) if memory else None
        about = About(written, cause, in_file=bool(self.file))
        # A typed letter repaints only the list.
        self.preview.follow(memory, about, at_once=not self.search.input.has_focus)
        self.screen.refresh_bindings()

    def _show_title(self) -> None:
        """While the tree of views is folded away, the list's title is a row of tabs."""
        view = self.place.searched
        title = self.file.title() if self.file else line(view_name(view))
        if self.screen.has_class("-narrow") and view in lists.FIXED_VIEWS:
            tabs = [self._tab(each) for each in lists.FIXED_VIEWS]
            title = muted(" · ").join(tabs)
            if title.cell_length > self.app.size.width - _TITLE_FRAME:
                title = Content("  ").join(tabs)
        self.memories.border_title = title

    def _tab(self, view: View) -> Content:
        waiting = self.views.counts.get(view) if view == lists.REVIEW else None
        count = line(f"{waiting:,}", "bold $warning").pad_left(1) if waiting else ""
        style = "bold underline" if view == self.place.searched else f"not bold {MUTED}"
        return line(view_name(view).split()[0], style) + count


def _outcome(store: Store, settled: Sequence[Memory]) -> str:
    """Read from the memories as they are now, so that an undo is taken into account."""
    fates: Counter[str] = Counter()
    paths = []
    for was in settled:
        fates[fate := _fate(store, was)] += 1
        paths += [was.source.path] if was.source and fate in ("corrected", "removed") else []
    done = ", ".join(f"{count:,} {fate}" for fate, count in fates.most_common())
    files = f" Changed: {file_names(paths)}." if paths else ""
    return f"{len(settled):,} settled: {done}.{files}"


def _fate(store: Store, was: Memory) -> str:
    try:
        now = store.get(was.id)
    except UnknownMemory:
        return "removed"
    if was.conflicted or waits(was):
        return "decided"
    if now.state != "active":
        return now.state
    if now.text != was.text:
        return "corrected"
    return "confirmed" if now.confirmed_at != was.confirmed_at else "true again"
