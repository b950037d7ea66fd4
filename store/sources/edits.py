"""Works out the least change to a file's text that rewords, removes or corrects a statement."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from aimem.store.base.encoding import split_lines
from aimem.store.sources.forms import SEPARATOR
from aimem.store.sources.markdown.document import Statement
from aimem.store.sources.markdown.tidying import BULLET

_VISIBLE = re.compile(r"\w+|[^\w\s]")
_PIECE = re.compile(r"\w+|\s+|.")
_COMMENT = re.compile(r"<!--.{0,200}?-->")
_MOST_COMPARED = 6000  # Characters. Comparing takes time that grows with the square.


class Edit(NamedTuple):
    start: int
    end: int
    new: str


class Page:
    """A file's text, addressed by line."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = split_lines(text, keep_ends=True)
        self._starts = [0, *accumulate(map(len, self.lines))]

    def span(self, lines: range) -> tuple[int, int]:
        return self._starts[lines.start - 1], self._starts[lines.stop - 1]

    def line_at(self, index: int) -> int:
        return bisect_right(self._starts, index, hi=len(self.lines))

    def edited(self, edits: Sequence[Edit]) -> str:
        parts, position = [], 0
        for start, end, new in edits:
            parts += [self.text[position:start], new]
            position = end
        return "".join(parts) + self.text[position:]

    def line_end_near(self, line: int) -> str:
        nearby = "".join(reversed(self.lines[max(line - 2, 0) : line]))
        found = re.search(r"\r\n?|\n", nearby)
        return found[0] if found else "\n"


def rewordings(page: Page, statement: Statement, text: str) -> tuple[list[Edit], list[Edit]]:
    """Two ways to make the statement say `text`: word by word, and whole. Either may be empty."""
    lead = statement.lead
    lines, old, new = statement.own_lines, statement.own_text, text.removeprefix(lead.text)
    if lead.lines and new == text != old and text.endswith(f" {old}"):
        lines, old, new = lead.lines, lead.text.strip(), text.removesuffix(old).strip()
    start, end = page.span(lines)
    source = page.text[start:end].rstrip()
    margin = _margin(source)
    if old.startswith(margin):  # In a plain entry, a dash is part of the text.
        margin = ""
    newline = page.line_end_near(lines.start)
    indent = re.sub(r"[^\s>]", " ", margin)

    def placed(words: str) -> str:
        return re.sub(
            r"\n(?=(\n)?)", lambda m: newline + (indent.rstrip() if m[1] else indent), words
        )

    start, source = start + len(margin), source[len(margin) :]
    changes = _by_word(source, old, new) if max(len(source), len(new)) <= _MOST_COMPARED else ()
    by_word = [Edit(start + a, start + b, placed(words)) for a, b, words in changes]
    if source.startswith("|"):  # Free text would break the table.
        return by_word, []
    comments = "".join(f" {comment}" for comment in _COMMENT.findall(source) if comment not in old)
    return by_word, [Edit(start, start + len(source), placed(new) + comments)]


def _margin(source: str) -> str:
    """The indentation, quotation marks and bullet before a statement's first word."""
    quoted = len(source) - len(source.lstrip(" \t>"))
    bullet = BULLET.match(source, quoted)
    return source[: bullet.end() if bullet else quoted]


def _by_word(source: str, old: str, new: str) -> Iterator[Edit]:
    """The changes from `old` to `new`, each at its place in the source that `old` was read from."""
    starts, ends = _places(old, source)
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    offsets = [0, *accumulate(map(len, before))]
    # A run of spaces equals any other, so that the file keeps its own spacing.
    compared = [[piece.strip(" \t") for piece in pieces] for pieces in (before, after)]
    matcher = SequenceMatcher(None, compared[0], compared[1], autojunk=False)
    for tag, i, j, k, m in matcher.get_opcodes():
        a, b = offsets[i], offsets[j]
        start = ends.get(a, starts.get(a)) if a == b else starts.get(a, ends.get(a))
        end = start if a == b else ends.get(b, starts.get(b))
        if tag != "equal" and start is not None and end is not None:
            yield Edit(start, end, "".join(after[k:m]))


def _places(text: str, source: str) -> tuple[dict[int, int], dict[int, int]]:
    """Where in the source each word and mark of the text starts, and where it ends."""
    ours, theirs = list(_VISIBLE.finditer(text)), list(_VISIBLE.finditer(source))
    matcher = SequenceMatcher(None, [m[0] for m in ours], [m[0] for m in theirs], autojunk=False)
    pairs = [
        (ours[i + n], theirs[j + n])
        for i, j, size in matcher.get_matching_blocks()
        for n in range(size)
    ]
    return {a.start(): b.start() for a, b in pairs}, {a.end(): b.end() for a, b in pairs}


def removals(page: Page, removed: Sequence[Statement], kept: Sequence[Statement]) -> list[Edit]:
    """Their lines, and any lead-in that would be left introducing nothing."""
    leads = {s.lead.lines for s in removed} - {s.lead.lines for s in kept}
    spans = [*(statement.own_lines for statement in removed), *filter(None, leads)]
    return sorted(Edit(*page.span(lines), "") for lines in spans)


def entry_removals(
    page: Page, removed: Sequence[Statement], kept: Sequence[Statement]
) -> list[Edit]:
    """Each goes with one separator, as Hermes refuses a file that it would not have written."""
    last_kept = max((statement.end_line for statement in kept), default=0)
    edits = []
    for statement in (s for s in removed if s.line < last_kept):
        following = range(statement.end_line + 1, last_kept)
        separator = next(n for n in following if page.lines[n - 1].strip() == SEPARATOR)
        edits.append(Edit(*page.span(range(statement.line, separator + 1)), ""))
    if last_removed := max((s.end_line for s in removed if s.line > last_kept), default=0):
        ends = (
            len("".join(page.lines[:line]).rstrip("\r\n")) for line in (last_kept, last_removed)
        )
        edits.append(Edit(next(ends), next(ends), ""))
    return sorted(edits)
