"""A source file drawn as itself, with a gutter for what is known of each statement."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len
from textual.content import Content, Span

from aimem.store import Memory
from aimem.store.base.errors import count_tokens
from aimem.store.base.text import plural, printable
from aimem.tui import drawing
from aimem.tui.drawing import MUTED, UNLOADED, Block, dotted, joined, line_breaks, muted, plain

if TYPE_CHECKING:
    from aimem.store.documents.parse import Node, Page, Section
    from aimem.store.sources.inventory import SourceFile

_GUTTER = 4  # Cells: a mark, a sign, a pin and a space.
_MARKER = re.compile(r"[ >]*(?:(?:[-*+]|\d{1,9}[.)]) +(?:\[[ xX]\] )?)?")
_INLINE = re.compile(
    r"(?P<code>``.{1,400}?``|`[^`]{1,400}`)|\*\*(?P<bold>[^*]{1,400})\*\*"
    r"|\[(?P<link>[^\[\]]{1,400})\]\([^()\s]{1,400}\)"
)
_INLINE_STYLES = {"code": "$secondary", "bold": "bold", "link": "underline"}
_BAR = " │ "
_NARROWEST_COLUMN = 12
_MOST_UNCACHED = 12  # Rows. Each row of a block would style all of it again.
Draw = Callable[[], list[Content]]
Wrapped = tuple[Draw, int]  # And how many they are.
Mark = Callable[[Memory], Content]


class FileView:
    """A file's lines, its statements and its folds. A folded heading is the item None."""

    def __init__(self, path: str, page: Page, stamp: str) -> None:
        self.path, self.stamp = path, stamp
        self.sections = page.sections
        self._lines = ["", *(printable(line).expandtabs(4).rstrip() for line in page.shown)]
        self._asides = page.asides
        self._leaves: dict[int, Node] = {
            number: node
            for block in page.content
            for node in block.walk()
            if not node.children
            for number in node.lines
        }
        self._headings = {section.line: section for section in self.sections}
        self._highlighted: dict[int, list[Content]] = {}  # By a fence's first line.
        self._columns: dict[tuple[int, int], list[int]] = {}  # By a table's line, and the width.
        self.has_lexers = False
        self.folded: set[tuple[str, ...]] = set()
        self.last_stop: Memory | Section | None = None  # Where the cursor was.
        self.memories: Sequence[Memory] = ()
        self.source: SourceFile | None = None

    def load_lexers(self) -> None:
        """For a worker. Until then code is drawn plain, as a lexer is slow to load."""
        for language in {node.language for node in self._leaves.values() if node.info}:
            drawing.highlight("x", language)
        self.has_lexers = True

    def title(self) -> Content:
        loads = self.source.loads if self.source else ()
        tokens = plural(self.source.tokens, "token") if self.source else None
        return dotted(
            [drawing.short_path(self.path), tokens, ", ".join(load.agent for load in loads)]
        )

    def stops(self) -> list[Memory | Section]:
        """Where the cursor stops: on each statement in sight, and on each folded heading."""
        stops: list[Memory | Section] = []
        hidden_to = 0
        folds = [section for section in self.sections if section.path in self.folded]
        both: list[Memory | Section] = [*folds, *self.memories]
        for stop in sorted(both, key=_first_line):
            if _first_line(stop) > hidden_to:
                stops.append(stop)
                hidden_to = 0 if isinstance(stop, Memory) else stop.end_line
        return stops

    def within(self, section: Section) -> Sequence[Memory]:
        start = bisect_left(self.memories, section.line, key=_first_line)
        return self.memories[start : bisect_right(self.memories, section.end_line, key=_first_line)]

    def fold(self, stop: Memory | Section) -> bool:
        """Fold the section that holds a statement, or open a folded one."""
        sections = self._around(stop)[-1:] if isinstance(stop, Memory) else [stop]
        self.folded ^= {section.path for section in sections}
        return bool(sections)

    def fold_all(self) -> None:
        """Leave only the outline in sight, or else open everything."""
        depth = 2 if sum(len(section.path) == 1 for section in self.sections) == 1 else 1
        outline = {section.path for section in self.sections if len(section.path) == depth}
        self.folded = set() if self.folded else outline or {self.sections[0].path}

    def unfold_to(self, memory: Memory) -> None:
        self.folded -= {section.path for section in self._around(memory)}

    def nearest(self, stops: Sequence[Memory | Section], to: Memory | Section) -> int:
        """The stop that holds it, or else the next one."""
        return bisect_left(stops, _first_line(to), key=_last_line)

    def _around(self, memory: Memory) -> list[Section]:
        return [s for s in self.sections if s.line <= _first_line(memory) <= s.end_line]

    def blocks(self, stops: Sequence[Memory | Section], mark: Mark, width: int) -> Iterator[Block]:
        owners = {n: item for item, stop in enumerate(stops) for n in _lines_of(stop)}
        cuts, number, last_item = self._cuts(), 1, None
        while number < len(self._lines):
            while cuts and cuts[0][0] <= number:
                label = f"{UNLOADED.sign} {cuts.pop(0)[1]}: nothing is loaded from here on "
                yield Block.of(plain(label.ljust(width, "─"), UNLOADED.style))
            item = owners.get(number)
            stop = None if item is None else stops[item]
            draw, height, end = self._line(number, width - _GUTTER)
            if isinstance(stop, Memory):
                lines, own_mark = range(number, end + 1), mark if item != last_item else None
                draw = partial(_beside_gutter, draw, stop, lines, own_mark)
            else:
                draw, end = partial(_indented, draw, bool(stop)), stop.end_line if stop else end
            yield Block(draw, height, item)
            number, last_item = end + 1, item

    def _cuts(self) -> list[tuple[int, str]]:
        """Each line from which on some agents load nothing, and those agents."""
        loads = self.source.loads if self.source else ()
        cuts = sorted({load.cut_at for load in loads if load.cut_at})
        return [(at, ", ".join(x.agent for x in loads if x.cut_at == at)) for at in cuts]

    def _line(self, number: int, width: int) -> tuple[Draw, int, int]:
        """How to draw a line, in how many rows, and the last line that it stands for."""
        text, node, end = self._lines[number], self._leaves.get(number), number
        if section := self._headings.get(number):
            return partial(self._heading, section, width), 1, section.heading.end_line
        if node is None or number in self._asides or node.kind == "rule":
            return *_wrapped(text, muted, 0, width), end
        if node.kind == "code":
            indent = len(text) - len(text.lstrip()) + 2
            return *_wrapped(text, partial(self._code, node, number), indent, width), end
        if node.cells and node.parent and (columns := self._column_widths(node.parent, width)):
            return *_table_row(node, columns), node.end_line
        if node.end_line > number == node.line and "\n" not in node.content and not node.cells:
            # It was wrapped for the width of an editor, and would come out ragged in ours.
            end = node.end_line
            text = " ".join([text, *(x.lstrip(" >") for x in self._lines[number + 1 : end + 1])])
        marker = _MARKER.match(text)
        return *_wrapped(text, _prose, marker.end() if marker else 0, width), end

    def _heading(self, section: Section, width: int) -> list[Content]:
        inside = self.within(section)
        text = "\n".join(self._lines[section.line : section.end_line + 1])
        figures = [drawing.problem_count(inside), muted(plural(count_tokens(text), "token"))]
        style = "bold $primary" if section.level < 3 else "bold $accent"
        title = drawing.line(f"{'#' * section.level} {section.title}", style)
        if section.path in self.folded:
            title += muted(f" … {len(inside):,}")
        return [drawing.spread(title, dotted(figures), width)]

    def _code(self, node: Node, number: int, text: str) -> Content:
        is_fence = number == node.line or (number == node.end_line and not text.strip(" >`~"))
        if is_fence and node.info is not None:
            return muted(text)
        if not (self.has_lexers and node.language):
            return plain(text, "$secondary")
        if node.line not in self._highlighted:
            code = "\n".join(self._lines[node.line + 1 : node.end_line + 1])
            drawn = drawing.highlight(code, node.language)
            self._highlighted[node.line] = drawn.split("\n", allow_blank=True)
        return self._highlighted[node.line][number - node.line - 1]

    def _column_widths(self, table: Node, width: int) -> list[int]:
        """The widest columns give way. If even that is too wide, the table is drawn as text."""
        if (table.line, width) not in self._columns:
            cells = zip_longest(*(row.cells for row in table.children), fillvalue="")
            widths = [max(1, *map(cell_len, column)) for column in cells]
            room = width - len(_BAR) * (len(widths) - 1)
            caps = range(room, _NARROWEST_COLUMN - 1, -1)
            cap = next((cap for cap in caps if sum(min(w, cap) for w in widths) <= room), 0)
            self._columns[table.line, width] = [min(w, cap) for w in widths] if cap else []
        return self._columns[table.line, width]


def _first_line(stop: Memory | Section) -> int:
    return _lines_of(stop).start


def _last_line(stop: Memory | Section) -> int:
    return _lines_of(stop).stop - 1 if isinstance(stop, Memory) else stop.end_line


def _lines_of(stop: Memory | Section) -> range:
    """Of a folded section, only its heading."""
    if not isinstance(stop, Memory):
        return range(stop.line, stop.line + 1)
    return range(stop.source.line, stop.source.end_line + 1) if stop.source else range(0)


def _wrapped(text: str, style: Callable[[str], Content], indent: int, width: int) -> Wrapped:
    indent = min(indent, width // 2)
    breaks = line_breaks(text, width, width - indent)

    def draw() -> list[Content]:
        first, *rest = style(text).divide(breaks[1:-1])
        return [first.rstrip(), *(row.rstrip().pad_left(indent) for row in rest)]

    return draw if len(breaks) < _MOST_UNCACHED else cache(draw), len(breaks) - 1


def _prose(text: str) -> Content:
    """Styled, with not a character changed."""
    marker = _MARKER.match(text)
    spans = [Span(0, marker.end(), "$accent")] if marker and marker.end() else []
    for found in _INLINE.finditer(text):
        kind = found.lastgroup or ""
        start, end = found.span(kind)
        spans.append(Span(start, end, _INLINE_STYLES[kind]))
        if kind != "code":
            spans += [Span(found.start(), start, MUTED), Span(end, found.end(), MUTED)]
    return Content(text, spans, strip_control_codes=False)


def _table_row(row: Node, columns: Sequence[int]) -> Wrapped:
    is_header = row.kind == "header"
    style = partial(plain, style="bold") if is_header else _prose
    texts = [printable(cell).expandtabs(1) for cell in row.cells] + [""] * len(columns)
    cells = [_wrapped(text, style, 0, width) for text, width in zip(texts, columns, strict=False)]

    def draw() -> list[Content]:
        rows = zip_longest(*(draw_cell() for draw_cell, _ in cells), fillvalue=Content())
        fitted = ((c.truncate(w, pad=True) for c, w in zip(r, columns, strict=True)) for r in rows)
        rule = plain("─┼─".join("─" * width for width in columns), "$frame")
        return [*map(plain(_BAR, "$frame").join, fitted), *[rule] * is_header]

    return draw, max(height for _, height in cells) + is_header


def _indented(draw: Draw, is_folded: bool) -> list[Content]:
    return [joined(("  ▹ " if is_folded else " " * _GUTTER, "$accent"), row) for row in draw()]


def _beside_gutter(draw: Draw, memory: Memory, lines: range, mark: Mark | None) -> list[Content]:
    """A statement's first line has its signs, and each other line that of its own finding."""
    gutter = Content()
    if mark:
        badge = drawing.condition(memory)
        sign = " " if badge == drawing.CHECKS["unchecked"] else badge.draw()
        gutter = joined(mark(memory), sign, drawing.PIN.draw() if memory.pinned else "")
    elif found := [f for f in memory.check.problems if f.line in lines]:
        gutter = joined(" ", drawing.CHECKS[found[0].status].draw())
    first, *rest = draw()
    if memory.state not in ("active", "held"):
        first, *rest = (row.stylize(f"strike {MUTED}") for row in (first, *rest))
    return [joined(gutter.truncate(_GUTTER, pad=True), first), *(r.pad_left(_GUTTER) for r in rest)]
