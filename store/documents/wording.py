"""Writes words into a file's own style: its wrapping, bullets, numbers, cells and line ends."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from aimem.store.documents.parse import Node, Page, cell_spans
from aimem.store.documents.tidy import BULLET

# A bullet of any kind is one mark, and equals the dash that it is read as.
_VISIBLE = re.compile(rf"(?<=[\r\n])[ \t>]*+(?P<bullet>{BULLET.pattern})|\w+|[^\w\s]")
_PIECE = re.compile(r"\w+|\s+|.")
_COMMENT = re.compile(r"<!--.{0,200}?-->")
_HASHES = re.compile(r" {0,3}#{1,6}[ \t]*+")
_MOST_COMPARED = 6000  # Characters. Comparing takes time that grows with the square.


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def edited(text: str, edits: Sequence[Edit]) -> str:
    parts, position = [], 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


def line_end_near(page: Page, line: int) -> str:
    found = re.search(r"\r\n?|\n", "".join(reversed(page.raw[max(line - 2, 0) : line])))
    return found[0] if found else "\n"


def margin_of(source: str) -> str:
    """The indentation, quotation marks and bullet or hashes before a block's first word."""
    quoted = len(source) - len(source.lstrip(" \t>"))
    mark = BULLET.match(source, quoted) or _HASHES.match(source)
    return source[: mark.end() if mark else quoted]


def next_margin(margin: str, before: str = "") -> str:
    """That of the item after this one. A list whose numbers do not rise goes on that way."""
    if margin == before:
        return margin
    return re.sub(r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1), margin)


def placed(words: str, margin: str, line_end: str) -> str:
    """The words, with their later lines indented to stand in a block that has that margin."""
    indent = re.sub(r"[^\s>]", " ", margin)
    return re.sub(r"\n(?=(\n)?)", lambda m: line_end + (indent.rstrip() if m[1] else indent), words)


def escaped(cell: str) -> str:
    return re.sub(r"(?<!\\)\|", r"\\|", cell)


def rewordings(page: Page, lines: range, old: str, new: str) -> Iterator[list[Edit]]:
    """Ways to make the lines that were read as `old` say `new`, the least change first."""
    start, end = page.span(lines)
    source = page.text[start:end].rstrip()
    margin = margin_of(source)
    if old.startswith(margin):  # In a plain entry, a dash is part of the text.
        margin = ""
    line_end = line_end_near(page, lines.start)
    start, source = start + len(margin), source[len(margin) :]
    spanned = page.lines[lines.start - 1 : lines.stop - 1]
    has_table = any(line.kind in ("row", "header") for line in spanned)
    if spanned[0].kind == "row" and (cells := _by_cell(page, spanned[0].node, new)):
        yield cells
    if max(len(source), len(new)) <= _MOST_COMPARED:
        changes = [
            Edit(a, b, placed(escaped(words) if has_table else words, margin, line_end))
            for a, b, words in _by_word(source, old, new)
        ]
        written = edited(source, changes)
        if (styled := _with_bullets_of(source, old, written, new)) != written:
            changes = [Edit(0, len(source), styled)]
        yield [Edit(start + a, start + b, words) for a, b, words in changes]
    if not has_table:  # Free text would break it.
        kept = "".join(f" {comment}" for comment in _COMMENT.findall(source) if comment not in old)
        if spanned[0].kind == "heading" and len(lines) > 1:
            source = source[: len(spanned[0].text)]  # Its underline stays.
        whole = _with_bullets_of(source, old, placed(new, margin, line_end), new)
        yield [Edit(start, start + len(source), whole + kept)]


def _by_cell(page: Page, row: Node, new: str) -> list[Edit]:
    """For a text that names its columns as the row's does: `Job: Lint; Command: ruff`."""
    names, source = row.column_names, page.raw[row.line - 1]
    spans, said, rest = cell_spans(source, len(names)), {}, f"; {new}"
    for column in reversed(range(len(names))):
        before, found, words = rest.rpartition(f"; {names[column]}: ")
        if found:
            rest, said[column] = before, words.strip()
    if rest or not all(names) or "\n" in new or not len(row.cells) == len(spans) > max(said):
        return []
    start, edits = page.span(row.lines)[0], []
    for column, (a, b) in enumerate(spans):
        if (words := said.get(column, "")) != row.cells[column]:
            cell = source[a:b]
            a += len(cell) - len(cell.lstrip()) if cell.strip() else min(len(cell), 1)
            edits.append(Edit(start + a, start + a + len(cell.strip()), escaped(words)))
    return edits


def _by_word(source: str, old: str, new: str) -> Iterator[Edit]:
    """The changes from `old` to `new`, each at its place in the source that `old` was read from."""
    starts, ends = _places(old, source)
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    offsets = [0, *accumulate(map(len, before))]
    # A run of spaces equals any other, so that the file keeps its own spacing.
    compared = [
        [piece if "\n" in piece else piece.strip(" \t") for piece in pieces]
        for pieces in (before, after)
    ]
    matcher = SequenceMatcher(None, compared[0], compared[1], autojunk=False)
    for tag, i, j, k, m in matcher.get_opcodes():
        a, b = offsets[i], offsets[j]
        start = ends.get(a, starts.get(a)) if a == b else starts.get(a, ends.get(a))
        end = start if a == b else ends.get(b, starts.get(b))
        if tag != "equal" and start is not None and end is not None:
            yield Edit(start, end, "".join(after[k:m]))


def _places(text: str, source: str) -> tuple[dict[int, int], dict[int, int]]:
    """Where in the source each word and mark of the text starts, and where it ends."""
    ours, theirs = _marks(text), _marks(source)
    matcher = SequenceMatcher(None, [m.new for m in ours], [m.new for m in theirs], autojunk=False)
    pairs = [
        (ours[i + n], theirs[j + n])
        for i, j, size in matcher.get_matching_blocks()
        for n in range(size)
    ]
    return {a.start: b.start for a, b in pairs}, {a.end: b.end for a, b in pairs}


def _marks(text: str) -> list[Edit]:
    return [
        Edit(*found.span("mark"), "-") if found["bullet"] else Edit(*found.span(), found[0])
        for found in _VISIBLE.finditer(text)
    ]


def _with_bullets_of(source: str, old: str, written: str, new: str) -> str:
    """Gives nested items the indentation and marks that those of their depth had."""
    had, has = _bullets(source), _bullets(written)
    old_depths, new_depths = ([len(b.new) for b in _bullets(text)] for text in (old, new))
    is_as_it_was = [b.new for b in had] == [b.new for b in has]
    if is_as_it_was or (len(had), len(has)) != (len(old_depths), len(new_depths)):
        return written
    styles: dict[int, list[str]] = defaultdict(list)
    for depth, bullet in zip(old_depths, had, strict=True):
        styles[depth].append(bullet.new)
    last: dict[int, str] = {}
    edits = []
    for depth, bullet in zip(new_depths, has, strict=True):
        last = {outer: margin for outer, margin in last.items() if outer <= depth}
        if style := styles.get(depth):
            steady = style[0] if style[1:2] == style[:1] else ""
            last[depth] = next_margin(last[depth], steady) if depth in last else style[0]
            edits.append(bullet._replace(new=last[depth]))
    return edited(written, edits)


def _bullets(text: str) -> list[Edit]:
    """The margin of each item after the first line, outside fences, with its place."""
    found, is_fenced = [], False
    for line in re.finditer(r"(?<=[\r\n])[^\r\n]++", text):
        is_fenced ^= line[0].lstrip().startswith(("```", "~~~"))
        if not is_fenced and (bullet := BULLET.match(line[0])):
            found.append(Edit(line.start(), line.start() + bullet.end(), bullet[0]))
    return found


def composed(first: Sequence[Edit], second: Sequence[Edit], between: str) -> list[Edit]:
    """The edits that do both. `second` are edits of `between`, the text that `first` gave."""
    spans, shift = [], 0  # Each edit's place in `between`, and the edit if it is a second one.
    for start, end, new in first:
        growth = len(new) - (end - start)
        spans.append((start + shift, start + shift + len(new), growth, None))
        shift += growth
    marked = sorted([*spans, *((e.start, e.end, 0, e) for e in second)], key=lambda s: s[:2])
    both, shift, n = [], 0, 0
    while n < len(marked):
        start, end, growth, inner = marked[n][0], marked[n][1], 0, []
        while n < len(marked) and marked[n][0] <= end:
            end, growth = max(end, marked[n][1]), growth + marked[n][2]
            if edit := marked[n][3]:
                inner.append(Edit(edit.start - start, edit.end - start, edit.new))
            n += 1
        new = edited(between[start:end], inner)
        both.append(Edit(start - shift, end - shift - growth, new))
        shift += growth
    return both


def next_item(page: Page, items: Node, words: str) -> list[str]:
    *before, last = (margin_of(page.raw[item.line - 1]) for item in items.children[-2:])
    margin = next_margin(last, *before)
    is_loose = before and page.is_blank(items.children[-1].line - 1)
    return [""] * bool(is_loose) + [margin + placed(words, margin, "\n")]


def usual_bullet(page: Page) -> str:
    firsts = (BULLET.match(page.raw[n.line - 1]) for n in page.content if n.kind == "list")
    marks = Counter(found["mark"] for found in firsts if found and len(found["mark"]) == 1)
    return f"{marks.most_common(1)[0][0] if marks else '-'} "
