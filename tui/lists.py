"""The main screen's search box, its tree of views, and its list of memories."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, groupby
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.reactive import Reactive, var
from textual.scrollbar import ScrollBar
from textual.widgets import Input, Label

from aimem.store import Memory
from aimem.store.base.errors import QUERY_LIMIT
from aimem.store.base.model import TIERS
from aimem.store.origins import Authors, Cause, Written
from aimem.store.search.browse import Listing, View
from aimem.tui import drawing
from aimem.tui.base_app import BaseApp, Refresher
from aimem.tui.drawing import (
    MUTED,
    Block,
    age,
    cell,
    dotted,
    joined,
    line,
    marked_count,
    muted,
    plain,
    spread,
    with_matches,
)
from aimem.tui.keys import NEXT_MATCH, PREVIOUS_MATCH
from aimem.tui.widgets import Rows

ALL, REVIEW, PINNED, INACTIVE = View("all"), View("review"), View("pinned"), View("inactive")
STORED = View("stored")
FACTS, DECISIONS, EPHEMERA = (View("tier", tier) for tier in TIERS)
FIXED_VIEWS = {
    ALL: "All",
    REVIEW: "Review",
    PINNED: "Pinned",
    FACTS: "Facts",
    DECISIONS: "Decisions",
    EPHEMERA: "Ephemera",
    INACTIVE: "Inactive",
    STORED: "Stored notes",
}
_PAGE = 40
_PAGES_KEPT = 16
_ORIGIN_FROM = 73  # The width from which rows say where a memory came from.
_ORIGIN_WIDTH = 12


class _QueryInput(Input):
    virtual_size = Reactive(Size(0, 0))  # Textual's would lay out the screen for each letter.


class SearchBar(Horizontal):
    BLANK = True
    BINDINGS = [NEXT_MATCH, PREVIOUS_MATCH]

    @dataclass
    class Stepped(Message):
        rows: int

    def __init__(self) -> None:
        super().__init__()
        self.input = _QueryInput(
            placeholder="Search: words, !not, tier:, topic:, file:, is:stale",
            compact=True,
            max_length=QUERY_LIMIT.size,
        )
        self._note = Label(id="corrections")

    def compose(self) -> ComposeResult:
        yield Label("/", id="slash")
        yield self.input
        yield self._note

    def show_corrections(self, corrections: list[str]) -> None:
        note = line(f"read as: {' '.join(corrections)}" if corrections else "", MUTED)
        if note != self._note.content:
            self._note.update(note, layout=False)

    def action_move(self, rows: int) -> None:
        self.post_message(self.Stepped(rows))


_GROUPS = {"source": "Files", "task": "Tasks", "topic": "Topics"}


def view_name(view: View) -> str:
    return FIXED_VIEWS.get(view, view.name)


def format_view(view: View) -> str:
    return f"{view.kind}:{view.name}"


def parse_view(text: str) -> View:
    """The view that `format_view` wrote, or All."""
    name = text.partition(":")[2]
    named = [View("source", name), View("task", name), View("topic", name)] if name else []
    return next((view for view in (*FIXED_VIEWS, *named) if format_view(view) == text), ALL)


class ViewTree(Rows[View]):
    """A group's heading is the view of its kind that has no name."""

    @dataclass
    class Chosen(Message):
        view: View

    def __init__(self) -> None:
        super().__init__(self._draw_row, id="views", classes="pane")
        self.border_title = "Views"
        self.counts: Mapping[View, int] = {}
        self._problems: Mapping[str, Content] = {}  # By file.
        self._labels: Mapping[str, str] = {}
        self._view = ALL
        self._folded: set[str] = set()

    def show_counts(self, counts: Mapping[View, int], flagged: Sequence[Memory]) -> None:
        by_file = defaultdict(list)
        for memory in flagged:
            by_file[memory.source and memory.source.path].append(memory)
        files = sorted((view for view in counts if view.kind == "source"), key=_by_depth)
        self.counts = {view: counts[view] for view in FIXED_VIEWS if view in counts}
        self.counts = {**self.counts, **dict.fromkeys(files, 0), **counts}
        self._labels = _short_names([view.name for view in files])
        self._problems = {str(path): drawing.problem_count(some) for path, some in by_file.items()}
        self._lay_out(self.current if self.has_focus else self._view)

    def point_at(self, view: View) -> None:
        self._view = view
        self._folded.discard(view.kind)
        self._lay_out(view)

    def fold(self) -> bool:
        """Fold or unfold the group whose heading is under the cursor, if there is one."""
        heading = self.current
        if heading is None or view_name(heading):
            return False
        self._folded ^= {heading.kind}
        self._lay_out(heading)
        return True

    def on_rows_moved(self, moved: Rows.Moved) -> None:
        moved.stop()
        if self.current and view_name(self.current):
            self.post_message(self.Chosen(self.current))

    def on_rows_clicked(self, clicked: Rows.Clicked) -> None:
        clicked.stop()
        self.fold()

    def _lay_out(self, pointed_at: View | None) -> None:
        rows = list(FIXED_VIEWS)
        named = [view for view in {**self.counts, self._view: 0} if view not in FIXED_VIEWS]
        for kind, views in groupby(named, lambda view: view.kind):
            rows += [View(kind), *(() if kind in self._folded else views)]
        self.show(rows, rows.index(pointed_at) if pointed_at in rows else self.cursor)

    def _draw_row(self, view: View, width: int) -> Content:
        if not (name := view_name(view)):
            sign = "+" if view.kind in self._folded else "▾"
            return plain(f" {sign} {_GROUPS[view.kind]}", "bold $accent")
        count = self.counts.get(view)
        urgent = "bold $warning" if count and view == REVIEW else MUTED
        figure = plain("" if count is None else f"{count:,}", urgent)
        if view.kind == "source":
            figure = self._problems.get(name) or figure
        indent = " "
        room = width - len(indent) - len(figure) - 1
        shown = self._labels.get(name, name) if view.kind == "source" else name
        if view.kind == "source" and len(shown) > room:  # Every one of them ends alike.
            shown = shown.removesuffix(".md").removesuffix(".mdc")
        return spread(indent + line(shown), figure, width)


def _by_depth(view: View) -> tuple[bool, int, str]:
    return os.path.isabs(view.name), min(view.name.count("/"), 1), view.name


def _short_names(paths: Sequence[str]) -> dict[str, str]:
    """Each path without the folders that are not needed to tell it from the others."""
    endings = {
        path: ["/".join(parts[-n:]) for n in range(1, len(parts) + 1)]
        for path in paths
        for parts in [path.removesuffix("/SKILL.md").split("/")]
    }
    uses = Counter(ending for own in endings.values() for ending in own)
    usual = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "MEMORY.md")  # Their folder says what they are.
    return {
        path: next((x for x in own if uses[x] == 1 and x not in usual), own[-1])
        for path, own in endings.items()
    }


class LazyListing(Sequence[Memory | None]):
    """A listing that never waits: a row that has not been read yet is None."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._read: dict[int, list[Memory]] = {}

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        page = self._read.get(index // _PAGE, ())
        return page[index % _PAGE] if index % _PAGE < len(page) else None

    def has(self, rows: range) -> bool:
        return all(number in self._read for number in self._numbers(rows))

    def read(self, rows: range) -> None:
        """Fetch these rows from the store, and let the farthest go. For a worker."""
        pages = dict(self._read)
        for number in self._numbers(rows):
            if number not in pages:
                pages[number] = self.listing.page(number * _PAGE, _PAGE)
        nearest = sorted(pages, key=lambda number: abs(number - rows.start // _PAGE))
        kept = {*nearest[:_PAGES_KEPT], *self._numbers(rows)}
        self._read = {number: pages[number] for number in kept}

    def _numbers(self, rows: range) -> range:
        return range(max(rows.start, 0) // _PAGE, (min(rows.stop, len(self)) - 1) // _PAGE + 1)


class MemoryList(Rows[Memory | None]):
    app: BaseApp
    virtual_size = var(Size(0, 0))  # Textual's would lay out the screen for each new length.

    def __init__(self) -> None:
        super().__init__(self._draw_row, id="memories", classes="pane")
        self.marked: dict[str, None] = {}  # Ids, in the order of marking.
        self.remark = ""  # Such as the order.
        self.authors: dict[str, Authors] = {}  # By file.
        self.reader = Refresher(self, self._read_rows)

    @property
    def pages(self) -> LazyListing | None:
        return self.items if isinstance(self.items, LazyListing) else None

    def rows_around(self, index: int) -> range:
        height = self.size.height or self.app.size.height
        return range(index - height, index + height)

    def mark(self, ids: Iterable[str]) -> None:
        self.marked = dict.fromkeys(ids)
        self._show_position()
        self.redraw()

    def toggle_marks(self, ids: Sequence[str]) -> None:
        unmarked = set(ids) if self.marked.keys() >= set(ids) else ()
        self.mark(id for id in [*self.marked, *ids] if id not in unmarked)

    def place_cursor(self, index: int) -> None:
        super().place_cursor(index)
        self._show_position()
        self._read_ahead()

    def watch_virtual_size(self, before: Size, size: Size) -> None:
        """What a layout would do, as this list's scrollbar is always there."""
        bar = self.vertical_scrollbar
        if self.scroll_y or min(before.height, size.height) <= bar.window_size**2:
            bar.window_virtual_size = size.height
        else:  # Its thumb stays at the top and at its smallest, so it needs no paint.
            bar.set_reactive(ScrollBar.window_virtual_size, size.height)
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._read_ahead()

    def _unread_rows(self, pages: LazyListing) -> list[range]:
        top = self.scroll_offset.y
        in_reach = [range(top, top + self.size.height), self.rows_around(self.cursor)]
        return [rows for rows in in_reach if not pages.has(rows)]

    def _read_ahead(self) -> None:
        if self.pages and self._unread_rows(self.pages):
            self.reader.request()

    async def _read_rows(self) -> None:
        before, pages = self.current, self.pages
        # On its way to the top of a new list, the view passes rows that nobody will see.
        if not (pages and (unread := self._unread_rows(pages))):
            return
        for rows in unread:
            await self.app.call(pages.read, rows)
        self.redraw()
        if self.current is not before:
            self.post_message(self.Moved())

    def _show_position(self) -> None:
        position = f"{self.cursor + 1:,}/{len(self.items):,}" if self.items else None
        self.border_subtitle = dotted([marked_count(self.marked), self.remark, position])

    def files_in_reach(self) -> list[str]:
        """The files of the memories around the cursor, its own first."""
        near = (n for n in self.rows_around(self.cursor) if 0 <= n < len(self.items))
        memories = (self.current, *(self.items[n] for n in near))
        return list(dict.fromkeys(m.source.path for m in memories if m and m.source))

    def draw_mark(self, memory: Memory) -> Content:
        if memory.id in self.marked:
            return drawing.MARKED.draw()
        return drawing.STAGED.draw() if memory.id in self.app.staged else Content(" ")

    def written(self, memory: Memory) -> Written | None:
        """Who last wrote it, and when. Of a statement in a file, only git can say."""
        if not memory.source:
            return Written(memory.updated_by, memory.updated_at)
        if (authors := self.authors.get(memory.source.path)) is None:
            return None
        return authors.of(memory)

    def by_cause(
        self, causes: Sequence[Cause], folded: Collection[str], width: int
    ) -> Iterator[Block]:
        """Of a folded cause, only the first line is an item."""
        items = count()
        for n, cause in enumerate(causes):
            is_folded = cause.key in folded and len(cause.memories) > 1
            yield Block(partial(_draw_cause, cause, bool(n), is_folded, width), 1 + bool(n))
            above = None
            for memory in cause.memories[: 1 if is_folded else None]:
                path = memory.source and memory.source.path
                draw = partial(self._draw_finding, memory, path != above, width)
                yield Block(draw, item=next(items))
                above = path

    def _signs(self, memory: Memory) -> Content:
        pin = (drawing.PIN.draw(), " ") if memory.pinned else ()
        return joined(self.draw_mark(memory), drawing.condition(memory).draw(), " ", *pin)

    def _draw_row(self, memory: Memory | None, width: int) -> Content:
        if memory is None:
            return muted("  …")
        written = self.written(memory)
        ending = muted(age(self.app.store.now() - written.time) if written else "   ")
        if width >= _ORIGIN_FROM:
            origin = drawing.file_name(memory.source.path) if memory.source else memory.updated_by
            ending = joined(cell(origin, _ORIGIN_WIDTH, MUTED), " ", ending)
        return spread(self._signs(memory) + drawing.in_context(memory, width), ending, width)

    def _draw_finding(self, memory: Memory, names_file: bool, width: int) -> list[Content]:
        """The row shows the stale words, however far into the statement they are."""
        found, source = drawing.worst_problem(memory), memory.source
        subject, rows = found.subject if found else "", memory.words.replace("**", "").split("\n")
        ending = line(memory.updated_by, MUTED)
        if source:
            name = line(drawing.file_name(source.path) * names_file, MUTED)
            number = muted(f":{(found and found.line) or source.line}")
            ending = name.truncate(width // 3, ellipsis=True) + number
        if not any(subject in row for row in rows):  # Such as a file, of `file:symbol`.
            subject = subject.partition(":")[0]
        text = next((row for row in rows if subject in row), None)
        text = f"{subject}: {' '.join(rows)}" if text is None else text.strip()
        room, start = width - ending.cell_length - 7, text.find(subject)
        if start + len(subject) > room:
            skipped = min(start - max(room - len(subject), 0) // 2, len(text) - room)
            text = "…" + text[max(skipped, 0) :]
        drawn = with_matches(line(text), [subject])
        return [spread(self._signs(memory) + drawn, ending, width)]


def _draw_cause(cause: Cause, is_spaced: bool, is_folded: bool, width: int) -> list[Content]:
    commit = plain("▹ " * is_folded + (f"{cause.commit[:7]} " if cause.commit else ""), "$accent")
    title = spread(commit + line(cause.title, "bold"), muted(cause.extent), width)
    return [*[Content()] * is_spaced, title]
