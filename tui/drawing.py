"""Text, signs, charts, code and diffs, ready to draw.

People's text is never read as markup, nor obeyed by the terminal. Nothing needs colour to be read.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import lru_cache
from itertools import accumulate, groupby, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len
from textual.content import Content, Span

from aimem.store import Finding, Memory
from aimem.store.base.model import STATUSES, Status, Tier, describe_finding
from aimem.store.base.text import MINUTE, one_line, printable, short_span

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MUTED = "$muted"
_MOST_LISTED = 200
MATCH = "bold underline $warning"
_INLINE = re.compile(r"`[^`\n]+`|\*\*(?=\S)([^*\n]+)\*\*")
_FENCE = re.compile(r"^ *```\w*$", re.MULTILINE)
_LINK = re.compile(r"(?<![\w`\]])\[([^\[\]]+)\]\([^()\s]+\)")
_LONGEST_LINE = 600  # No row is wider, so the rest of a long memory need not be looked at.
_TOKEN_STYLES = {
    "Token.Comment": "italic $syntax-comment",
    "Token.Generic.Deleted": "$error",
    "Token.Generic.Heading": "bold $syntax-function",
    "Token.Generic.Inserted": "$success",
    "Token.Keyword.Type": "$syntax-type",
    "Token.Keyword": "$syntax-keyword",
    "Token.Literal.Number": "$syntax-number",
    "Token.Literal.String": "$syntax-string",
    "Token.Name.Builtin": "$syntax-type",
    "Token.Name.Class": "$syntax-type",
    "Token.Name.Constant": "$syntax-number",
    "Token.Name.Decorator": "$syntax-function",
    "Token.Name.Function": "$syntax-function",
    "Token.Name.Label": "$syntax-function",
    "Token.Name.Tag": "$syntax-function",
    "Token.Operator.Word": "$syntax-keyword",
}
_FENCE_OPENING = re.compile(r"\s*(?:```|~~~)\s*([\w+#-]*)")
_MOST_LEXED = 8_000  # Characters. Some lexers take far longer than their input is long.
_DIFF_STYLES = {"+": "$success", "-": "$error", "@": MUTED, "\\": MUTED}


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


def cell(text: str, width: int, style: str = "") -> Content:
    return line(text, style).truncate(width, ellipsis=True, pad=True)


def prose(text: str, style: str = "") -> Content:
    """The text with its `code` coloured and its **bold** shown as such."""
    text = printable(text).expandtabs(4)
    parts: list[str | tuple[str, str]] = []
    done = 0
    for found in _INLINE.finditer(text):
        styled = (found[1], "bold") if found[1] else (found[0], "$secondary")
        parts += [text[done : found.start()], styled]
        done = found.end()
    content = joined(*parts, text[done:])
    return content.stylize_before(style) if style else content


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


def section(title: str, rows: Sequence[Content]) -> Content:
    return lines([heading(title), *rows]) if rows else Content()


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


def file_name(path: str) -> str:
    """A skill goes by its folder."""
    return path.removesuffix("/SKILL.md").rpartition("/")[2]


def short_path(place: object) -> str:
    """A file or a line in one. Under the home folder, its first and last folders say enough."""
    path = Path(str(place))
    if not path.is_relative_to(home := Path.home()):
        return str(place)
    parts = path.relative_to(home).parts
    return "/".join(["~", *([parts[0], "…", *parts[-2:]] if parts[4:] else parts)])


def labelled(values: Mapping[str, str | None], width: int) -> Content:
    """Labels and their values, leaving out those that have none."""
    given = ((label, value) for label, value in values.items() if value)
    return lines(hanging(muted(f"{label:<9}"), line(value), width) for label, value in given)


def file_names(paths: Iterable[str]) -> str:
    """A few by name, and more by their number."""
    names = sorted(map(short_path, set(paths)))
    return ", ".join(names) if len(names) < 4 else f"{len(names):,} files"


def age(seconds: float) -> str:
    """Three cells wide, for a column."""
    return f"{'now' if seconds < MINUTE else short_span(seconds):>3}"


def ago(seconds: float) -> str:
    return "just now" if seconds < MINUTE else f"{short_span(seconds)} ago"


class Badge(NamedTuple):
    sign: str
    style: str
    meaning: str

    def draw(self, label: str = "") -> Content:
        return plain(f"{self.sign} {label}".rstrip(), self.style)


CHECKS: dict[Status, Badge] = {
    "ok": Badge("✓", MUTED, "names exist: what it names is there, which is all that was checked"),
    "unchecked": Badge("·", MUTED, "unchecked: nothing is known of whether it holds"),
    "unfound": Badge("?", MUTED, "unfound: what it names never existed"),
    "elsewhere": Badge("↗", "$secondary", "elsewhere: it holds on another branch"),
    "changed": Badge("~", "$warning", "changed: its code changed, so a reader must judge it"),
    "moved": Badge("→", "bold $warning", "moved: a new place, name, version or value"),
    "gone": Badge("✗", "bold $error", "gone: what it names was removed"),
}
READ = Badge("★", "$success", "read: a person or an agent read it against the code as it is")
WAITING = Badge("!", "bold $accent", "waits for your approval")
CONFLICT = Badge("≠", "bold $error", "two devices changed it")
INACTIVE = Badge("–", MUTED, "expired, superseded or hibernated")
UNLOADED = Badge("▲", "$warning", "past the part of its file that an agent loads")
PIN = Badge("◆", "$accent", "pinned")
MARKED = Badge("●", "bold $primary", "marked")
STAGED = Badge("+", "bold $success", "an edit of it is staged")
LEGEND = (READ, *CHECKS.values(), WAITING, CONFLICT, INACTIVE, UNLOADED, PIN, MARKED, STAGED)
TIER_STYLES: dict[Tier, str] = {"fact": "$primary", "decision": "$accent", "ephemera": "$secondary"}


def waits(memory: Memory) -> bool:
    return memory.state == "held" or memory.pending is not None


def condition(memory: Memory) -> Badge:
    """What most needs saying about a memory."""
    if memory.conflicted:
        return CONFLICT
    if waits(memory):
        return WAITING
    if memory.state != "active":
        return INACTIVE
    check = memory.check
    return READ if check.read_by and not check.problems else CHECKS[check.status]


def worst_problem(memory: Memory) -> Finding | None:
    return next((f for f in memory.check.problems if f.status == memory.check.status), None)


def problem_count(memories: Sequence[Memory]) -> Content:
    """How many need review, beside the sign of the worst."""
    found = [m.check.status for m in memories if m.state == "active" and m.check.problems]
    worst = CHECKS[max(found, key=STATUSES.index, default="ok")]
    return plain(f"{len(found):,} {worst.sign}" if found else "", worst.style)


def context_line(memory: Memory) -> Content:
    return prose(" › ".join(memory.context), MUTED)


def under_label(memory: Memory, text: Content, width: int) -> Content:
    if not memory.context:
        return text
    label = prose_line(memory.context[-1]).plain.rstrip(": ")
    return joined(muted(label).truncate(max(width // 3, 8), ellipsis=True), (" › ", MUTED), text)


def in_context(memory: Memory, width: int) -> Content:
    """One row: the heading or lead-in that a memory stands under, dimmed, and its own words."""
    match = memory.match
    text = prose_line(match.excerpt if match and match.excerpt else memory.words)
    text = under_label(memory, text, width)
    if memory.state not in ("active", "held"):
        text = text.stylize(MUTED)
    return with_matches(text, match.words if match else ())


def marked_count(marked: Sized) -> Content:
    return MARKED.draw(f"{len(marked):,} marked") if marked else Content()


def memory_rows(sign: Content, memories: Sequence[Memory], width: int) -> Content:
    rows = (sign + prose_line(memory.text) for memory in memories[:_MOST_LISTED])
    return lines(row.truncate(width, ellipsis=True) for row in rows)


def finding_row(finding: Finding, width: int) -> Content:
    """One that holds has no label: "ok" would seem to vouch for the whole statement."""
    badge = CHECKS[finding.status]
    label = badge.draw() + " " if finding.status == "ok" else badge.draw(finding.status) + "  "
    return hanging(label, prose(describe_finding(finding)), width)


def diff_rows(diff: str, width: int) -> list[Content]:
    """A unified diff, with each line wrapped to the right of its sign."""
    return [
        hanging(row[:1] + " ", row[1:], width) if row.plain[:1] in "+- " else row
        for row in (unified(diff) if diff else ())
    ]


def gauge(value: int, full: int, width: int, style: str = "$primary") -> Content:
    filled = min(round(width * value / full), width) if full else 0
    return plain("━" * filled, style) + plain("─" * (width - filled), "$frame")


@lru_cache(64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@lru_cache(256)
def _style(token: str) -> str:
    return next((style for prefix, style in _TOKEN_STYLES.items() if token.startswith(prefix)), "")


def highlight(code: str, language: str) -> Content:
    safe = plain(code)
    lexer = _lexer(language) if language and len(safe) <= _MOST_LEXED else None
    if lexer is None:
        return safe
    tokens = lexer.get_tokens_unprocessed(safe.plain + "\n")
    styled = Content.assemble(*((text, _style(str(token))) for _, token, text in tokens))
    return styled.right_crop(1) if styled.plain == safe.plain + "\n" else safe


def numbered(code: Content, first: int, marked: int | None) -> list[Content]:
    """Lines of a file beside their numbers, with a pointer at the marked one."""
    rows = code.split("\n", allow_blank=True)
    digits = len(str(first + len(rows)))
    return [
        plain(f"▸{number:>{digits}} ", "bold $warning") + row
        if number == marked
        else muted(f" {number:>{digits}} ") + row
        for number, row in enumerate(rows, first)
    ]


def markdown(text: str) -> Content:
    """A memory's text, with its fenced blocks highlighted."""
    drawn: list[Content] = []
    block: list[str] = []
    language: str | None = None
    for row in text.split("\n"):
        if fence := _FENCE_OPENING.match(row):
            if block:
                drawn.append(highlight("\n".join(block), language or ""))
            block, language = [], fence[1] if language is None else None
            drawn.append(muted(row))
        elif language is None:
            drawn.append(prose(row))
        else:
            block.append(row)
    return lines([*drawn, *map(plain, block)])


def contrasted(before: str, after: str, stress: str) -> tuple[Content, Content]:
    """Both texts, with the words in which they differ stressed."""
    from aimem.store.history import diff_words  # The first screen needs no history.

    pieces = diff_words(before, after)

    def without(other: str) -> Content:
        own = ((kind, piece) for kind, piece in pieces if kind != other)
        return joined(*(plain(piece, "" if kind == "same" else stress) for kind, piece in own))

    return without("added"), without("removed")


def unified(diff: str) -> list[Content]:
    """The lines of a unified diff. Where lines were reworded, the changed words stand out."""
    rows = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    drawn: list[Content] = []
    for is_edit, run in groupby(_without_headers(rows), lambda row: row[:1] in ("+", "-")):
        together = list(run)
        drawn += _edited(together) if is_edit else map(_diff_line, together)
    return drawn


def _without_headers(rows: list[str]) -> Iterator[str]:
    """Each `---` and `+++` pair becomes one line that names the file, behind a NUL."""
    old_name = None
    for row, following in zip(rows, [*rows[1:], ""], strict=True):
        if old_name is not None:
            name = old_name if row.endswith("/dev/null") else row[4:]
            yield "\0" + re.sub(r"^[ab]/", "", name)
            old_name = None
        elif row.startswith("--- ") and following.startswith("+++ "):
            old_name = row[4:]
        elif not row.startswith(("diff --git ", "index ")):
            yield row


def _diff_line(row: str) -> Content:
    if row.startswith("\0"):
        return plain(row[1:], "bold $primary")
    return plain(row, _DIFF_STYLES.get(row[:1], ""))


def _edited(rows: list[str]) -> list[Content]:
    removed = [row[1:] for row in rows if row[0] == "-"]
    added = [row[1:] for row in rows if row[0] == "+"]
    if len(removed) != len(added):
        return [_diff_line(row) for row in rows]
    pairs = [contrasted(*pair, "bold underline") for pair in zip(removed, added, strict=True)]
    return [
        (sign + pair[side]).stylize_before(_DIFF_STYLES[sign])
        for side, sign in enumerate("-+")
        for pair in pairs
    ]


def line_breaks(text: str, first: int, rest: int) -> list[int]:
    """Where each row of a wrapped line starts, and where the last ends.

    `first` and `rest` are the rows' widths. Wrapping styled text takes thirty times as long.
    """
    breaks, room = [0], max(first, 2)
    while True:
        start = breaks[-1]
        end = start + room
        while not text.isascii() and (over := cell_len(text[start:end]) - room) > 0:
            end = min(end, len(text)) - (over + 1) // 2
        if end >= len(text):
            return [*breaks, len(text)]
        space = text.rfind(" ", start + room // 3, end + 1)
        breaks.append(space + 1 if space > start else max(end, start + 1))
        room = max(rest, 2)


class Block(NamedTuple):
    """Some rows of a list, which are drawn only once they are in sight."""

    draw: Callable[[], Sequence[Content]]
    height: int = 1
    item: int | None = None  # The item that it is part of. Without one, the cursor passes over it.

    @classmethod
    def of(cls, content: Content, item: int | None = None) -> "Block":
        rows = content.split("\n", allow_blank=True)
        return cls(lambda: rows, len(rows), item)


class Arrangement:
    """The rows of a list whose items take several each, with headings between them."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)
        self._starts = [0, *accumulate(block.height for block in self._blocks)]
        self.height = self._starts[-1]
        self.spans: list[range] = []  # Each item's rows.
        for block, start in zip(self._blocks, self._starts, strict=False):
            if block.item is not None:
                first = self.spans.pop().start if block.item < len(self.spans) else start
                self.spans.append(range(first, start + block.height))

    def row(self, number: int) -> Content:
        n = bisect_right(self._starts, number) - 1
        return self._blocks[n].draw()[number - self._starts[n]]

    def item_near(self, row: int) -> int:
        """The item on that row, or else the next one."""
        return bisect_right(self.spans, row, key=lambda span: span.stop)
