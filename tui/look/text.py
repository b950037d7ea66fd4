"""People's text, made ready to draw. It is never read as markup, nor obeyed by the terminal."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest

from textual.content import Content, Span

from aimem.store.base.text import MINUTE, one_line, printable, short_span

MUTED = "$muted"
MATCH = "bold underline $warning"
_INLINE = re.compile(r"`[^`\n]+`|\*\*(?=\S)([^*\n]+)\*\*")
_FENCE = re.compile(r"^ *```\w*$", re.MULTILINE)
_LINK = re.compile(r"(?<![\w`\]])\[([^\[\]]+)\]\([^()\s]+\)")
_LONGEST_LINE = 600  # No row is wider, so the rest of a long memory need not be looked at.


def plain(text: str, style: str = "") -> Content:
    text = printable(text).expandtabs(4)
    spans = [Span(0, len(text), style)] if style and text else []
    return Content(text, spans, strip_control_codes=False)


def joined(*parts: Content | str | tuple[str, str]) -> Content:
    """Parts that are already printable. `+` would search and measure them again at each step."""
    return Content.assemble(*parts, strip_control_codes=False)


def muted(text: str) -> Content:
    return plain(text, MUTED)


def line(text: str, style: str = "") -> Content:
    return plain(one_line(text[:_LONGEST_LINE]), style)


def prose(text: str) -> Content:
    """The text with its `code` coloured and its **bold** shown as such."""
    text = printable(text).expandtabs(4)
    parts: list[str | tuple[str, str]] = []
    done = 0
    for found in _INLINE.finditer(text):
        styled = (found[1], "bold") if found[1] else (found[0], "$secondary")
        parts += [text[done : found.start()], styled]
        done = found.end()
    return joined(*parts, text[done:])


def prose_line(text: str) -> Content:
    """The text as one row, which has no room for fences or for the targets of links."""
    return _prose_line(text[:_LONGEST_LINE])


@lru_cache(256)  # A search shows the same few rows again and again as it is typed.
def _prose_line(start: str) -> Content:
    return prose(one_line(_LINK.sub(r"\1", _FENCE.sub("", start)) or start))


def with_matches(content: Content, words: Sequence[str]) -> Content:
    found = sorted({span for word in words for span in _matches(content.plain, word)})
    return content.add_spans(found)


def _matches(text: str, word: str) -> Iterator[Span]:
    """Each row has words of its own, and compiling a pattern costs more than drawing the row."""
    lowered, word = _lower(text), _lower(word)
    start = lowered.find(word) if word else -1
    while start >= 0:
        # A word of one or two letters would light up inside every other word.
        inside = "a" <= text[start - 1 : start] <= "z" and not "A" <= text[start] <= "Z"
        if not inside:
            yield Span(start, start + len(word), MATCH)
        start = lowered.find(word, start + (1 if inside else len(word)))


def _lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # The one letter that would become two.


def lines(parts: Iterable[Content]) -> Content:
    return Content("\n").join(parts)


def paragraphs(parts: Iterable[Content]) -> Content:
    return Content("\n\n").join(part for part in parts if part)


def dotted(parts: Iterable[Content | str | None]) -> Content:
    return muted(" · ").join(line(p) if isinstance(p, str) else p for p in parts if p)


def heading(text: str) -> Content:
    return line(text, "bold $primary")


def spread(left: Content, right: Content, width: int) -> Content:
    """One row: `right` at its end, and `left` cut short if both do not fit."""
    room = max(width - right.cell_length - bool(right), 0)
    fitted = left.truncate(room, ellipsis=True, pad=True)
    return joined(fitted, " ", right) if right else fitted


def hanging(label: Content, body: Content, width: int) -> Content:
    """The body wrapped to the width, in a column to the right of the label."""
    indent = label.cell_length
    wrapped = body.wrap(max(width - indent, 8))
    return label + Content("\n" + " " * indent).join(row.rstrip() for row in wrapped)


def in_columns(blocks: Sequence[Content], column: int, gutter: Content) -> Content:
    rows = zip_longest(*(block.wrap(column) for block in blocks), fillvalue=Content())
    return lines(gutter.join(cell.truncate(column, pad=True) for cell in row) for row in rows)


def tail(text: str, width: int) -> str:
    """A path cut to the width from its start, since its end tells more."""
    return "…" + text[1 - width :] if len(text) > width > 1 else text


def facts(values: Mapping[str, str | None], width: int) -> Content:
    """Labels and their values, leaving out those that have none."""
    given = ((label, value) for label, value in values.items() if value)
    return lines(hanging(muted(f"{label:<9}"), line(value), width) for label, value in given)


def age(seconds: float) -> str:
    """Three cells wide, for a column."""
    return f"{'now' if seconds < MINUTE else short_span(seconds):>3}"


def ago(seconds: float) -> str:
    return "just now" if seconds < MINUTE else f"{short_span(seconds)} ago"
