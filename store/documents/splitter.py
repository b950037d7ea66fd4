"""Splits Markdown, as people write it, into statements that make sense alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from aimem.store.base.errors import BLOCK_LIMIT
from aimem.store.base.redaction import redacted_lines
from aimem.store.base.text import BRIEF_BEGIN, BRIEF_END, without_colours
from aimem.store.documents.front_matter import Document, Flaw, Lead, Statement, read_front_matter

_FENCE = re.compile(r"([\s>]*+(?:(?:[-*+•]|\d{1,3}[.)])\s++)?)(`{3,}+(?!.*`)|~{3,}+)(.*)")
_LONGEST_MARK = 12
# Only a search that fails is wasted. After this many have, each looks at only as many fences.
_PATIENCE = 20


class _Fence(NamedTuple):
    row: int
    prefix: str
    mark: str
    info: str

    def answers(self, opener: "_Fence") -> bool:
        return self.mark.startswith(opener.mark[:_LONGEST_MARK])


def mend_fences(lines: list[str]) -> tuple[set[int], list[Flaw]]:
    """Changes lines in place, but never their count. Gives the rows that lie in fences."""
    fences = [
        _Fence(row, found[1], found[2], found[3].strip())
        for row, line in enumerate(lines)
        if (found := _FENCE.match(line))
    ]
    fenced: set[int] = set()
    flaws: list[Flaw] = []
    for n, opener in enumerate(fences):
        if opener.row in fenced:
            continue
        stop, nested = _end_of(fences, n, len(fences) if len(flaws) < _PATIENCE else _PATIENCE)
        if stop and not stop.info:
            end = stop.row
            for fence in (opener, stop) if nested else ():
                lines[fence.row] = fence.prefix + opener.mark + opener.mark[0] + fence.info
        else:
            end = _close(lines, opener, stop.row if stop else len(lines))
            cause = f"This code fence is never closed, so it was read to line {end + 1}."
            mark = opener.mark[:_LONGEST_MARK]
            flaws.append(Flaw(opener.row + 1, f"{cause} Add a line {mark} where it ends."))
        fenced.update(range(opener.row, end + 1))
    return fenced, flaws


def _end_of(fences: list[_Fence], n: int, reach: int) -> tuple[_Fence | None, bool]:
    """The fence that closes this one or opens the next, and whether others nest before it."""
    opener = fences[n]
    # With an even count, no fence is missing, and one that opens within another is nested.
    may_nest = opener.info.lower() in ("markdown", "md", "mdx") or len(fences) % 2 == 0
    inside = nested = False
    for fence in map(fences.__getitem__, range(n + 1, min(n + reach, len(fences)))):
        if not fence.answers(opener) or len(fence.prefix) > len(opener.prefix) + 3:
            continue
        if inside and not fence.info:
            inside = False
        elif fence.info and may_nest and not inside:
            inside = nested = True
        else:
            return fence, nested
    return None, False


def _close(lines: list[str], opener: _Fence, limit: int) -> int:
    """Ends the fence at its first blank line, and gives its last row."""
    for row in range(opener.row + 1, limit):
        if not lines[row].strip():
            lines[row] = re.sub(r"[^\s>]", " ", opener.prefix) + opener.mark
            return row
    return limit - 1


# Brings loosely written Markdown to the form that a CommonMark parser reads as it was meant. Every
# line keeps its number, so what the parser finds can be traced to the file.
BULLET = re.compile(
    r"(?P<indent>\s*+)(?P<mark>[-*+•◦▪▫■●○‣⁃·–—]|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{2,4})\)"
    r"|(?:\d{1,3}(?:\.\d{1,2}){0,3}|[a-zA-Z]|[ivx]{2,4})\.)\s++(?=\S)"
)
_FIRST_MARKS = ("1", "a", "A", "i")
_RULE = re.compile(r"\s*+([-*_])(?:\s*+\1){2,}+\s*+")
_UNSPACED_HEADING = re.compile(r"#{1,6}(?=[A-Z][a-z])")
_ONLY_TAGS = re.compile(r"(?:\s*+</?[A-Za-z][\w-]*+(?:\s[^<>]*+)?/?>)++\s*+")
_SUMMARY = re.compile(r"\s*+(?:<details>\s*+)?<summary>(.*)</summary>\s*+")
_CODE_OR_COMMENT = re.compile(r"`[^`]*+`|<!--")
_DEEPEST_QUOTE = re.compile(r"^(?:\s*+(?:>|[-*+]\s|\d{1,9}[.)]\s)){8,}+")
_DEEPEST_INDENT = 32


def tidy(lines: list[str]) -> list[Flaw]:
    """Changes the lines in place."""
    flaws = blank_briefs(lines)
    fenced, unclosed = mend_fences(lines)
    flaws += unclosed + _blank_comments(lines, fenced)
    for row, line in enumerate(lines):
        if row in fenced:
            continue
        if summary := _SUMMARY.fullmatch(line):
            lines[row] = re.sub(r"</?\w++>", "", summary[1]).rstrip(": ") + ":"
        elif hashes := _UNSPACED_HEADING.match(line):
            lines[row] = f"{hashes[0]} {line[hashes.end() :]}"
        elif _ONLY_TAGS.fullmatch(line):
            lines[row] = ""
        else:  # The parser drops what is nested too deeply, and all that follows it.
            lines[row] = _DEEPEST_QUOTE.sub("", line.replace("\xa0", " ").lstrip("\ufeff"))
    _unify_bullets(lines, fenced)
    return sorted(flaws)


def prose_lines(lines: list[str]) -> list[tuple[int, str]]:
    """The numbered lines that lie outside fences and briefs, without their comments."""
    blank_briefs(lines)
    fenced, _ = mend_fences(lines)
    _blank_comments(lines, fenced)
    return [(row + 1, line) for row, line in enumerate(lines) if row not in fenced]


def blank_briefs(lines: list[str]) -> list[Flaw]:
    start = None
    for row, line in enumerate(lines):
        if line.strip() == BRIEF_BEGIN and start is None:
            start = row
        elif line.strip() == BRIEF_END and start is not None:
            lines[start : row + 1] = [""] * (row + 1 - start)
            start = None
    if start is None:
        return []
    return [Flaw(start + 1, f"This brief has no end, so it was read as notes. Add {BRIEF_END}.")]


def _blank_comments(lines: list[str], fenced: set[int]) -> list[Flaw]:
    last_end = max((row for row, line in enumerate(lines) if "-->" in line), default=-1)
    flaws = []
    inside = False
    for row, line in enumerate(lines):
        if inside or ("<!--" in line and row not in fenced):
            lines[row], inside = _without_comments(line, inside)
            if inside and row >= last_end:
                lines[row], inside = line, False
                flaws.append(Flaw(row + 1, "This comment is never closed. Add --> where it ends."))
    return flaws


def _without_comments(line: str, inside: bool) -> tuple[str, bool]:
    """The line's other text, and whether a comment is still open at its end."""
    kept: list[str] = []
    position = 0
    while True:
        if inside:
            end = line.find("-->", position)
            if end < 0:
                return "".join(kept).rstrip(), True
            position = end + len("-->")
        found = _CODE_OR_COMMENT.search(line, position)
        if not found:
            return ("".join(kept) + line[position:]).rstrip(), False
        inside = found[0] == "<!--"
        kept.append(line[position : found.start() if inside else found.end()])
        position = found.end()


def _unify_bullets(lines: list[str], fenced: set[int]) -> None:
    """Every marker becomes a dash, and each level of a list is indented by two spaces."""
    levels: list[int] = []  # The indentation, as written, of each item that is still open.
    before = ""
    shift = 0
    for row, line in enumerate(lines):
        indent = _indentation(line)
        in_fence = row in fenced and row - 1 in fenced and not _opens_after(before, line)
        bullet = None if in_fence or _RULE.fullmatch(line) else BULLET.match(line)
        if bullet and (levels or _may_open_list(bullet["mark"], before)):
            # One space more is a slip, or a number set flush right, and no new level.
            levels = [level for level in levels if level < indent - 1][: _DEEPEST_INDENT // 2]
            lines[row] = "  " * len(levels) + "- " + line[bullet.end() :]
            levels.append(indent)
            shift = 2 * len(levels) - len(line[: bullet.end()].expandtabs(4))
        elif levels and line.strip():
            if not in_fence and (not before.strip() or row in fenced or line.startswith("#")):
                levels = [level for level in levels if level < indent - 1]
                shift = 2 * len(levels) - indent
            if levels:
                lines[row] = " " * max(indent + shift, 2 * len(levels) * in_fence) + line.lstrip()
        before = line


def _opens_after(before: str, line: str) -> bool:
    """Whether a fence opens on the line after another one closed."""
    return before.strip() == "```" and "```" in line and line.strip() != "```"


def _may_open_list(mark: str, before: str) -> bool:
    """A wrapped line of prose may well begin with a dash or a number."""
    mid_sentence = before.strip() and not before.startswith("#") and before.rstrip()[-1] not in ":*"
    return not mid_sentence or mark.strip("().") in _FIRST_MARKS or mark in "-*+•◦▪●"


def _indentation(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


# The parser's blocks, and each of them as plain Markdown text.
# A line that its writer meant to stand apart: a label, a drawing, an import or a row.
_OWN_LINE = re.compile(r"\*\*|[-|@│├└✅❌]|[A-Z][\w -]{0,24}:\s")


@dataclass(slots=True)
class Block:
    kind: str
    token: Token
    children: list["Block"] = field(default_factory=list)

    @property
    def rows(self) -> range:
        return range(*(self.token.map or (0, 0)))

    @property
    def content(self) -> str:
        """The words of a paragraph, heading or cell, with wrapped lines joined."""
        lines = self.children[0].token.content.split("\n") if self.children else [""]
        parts = [lines[0].strip()]
        for before, line in zip(lines, lines[1:], strict=False):
            apart = before.endswith(("\\", ":")) or _OWN_LINE.match(line.strip())
            parts += ["\n" if apart else " ", line.strip()]
        return "".join(parts)


class _Tokens(list[Token]):
    """Stops the parser before a file of tiny blocks fills the memory."""

    blocks = 0

    def append(self, token: Token) -> None:
        self.blocks += token.nesting >= 0 and token.type != "inline"
        BLOCK_LIMIT.enforce(self.blocks)
        super().append(token)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable("table")


def parse(lines: list[str]) -> list[Block]:
    tokens = _Tokens()
    _parser().block.parse("\n".join(lines) + "\n", _parser(), {}, tokens)  # No inline markup.
    top: list[Block] = []
    open_lists = [top]
    for token in tokens:
        if token.nesting < 0:
            open_lists.pop()
            continue
        kind = token.type.removesuffix("_open")
        block = Block("list" if kind.endswith("_list") else kind, token)
        open_lists[-1].append(block)
        if token.nesting > 0:
            open_lists.append(block.children)
    return top


def render(block: Block) -> str:
    token = block.token
    if block.kind in ("paragraph", "heading"):
        return block.content
    if block.kind in ("fence", "code_block"):
        code = token.content.strip("\n")
        mark = "`" * max(map(len, ["``", *re.findall(r"`{3,}", code)])) + "`"
        return f"{mark}{token.info.strip()}\n{code}\n{mark}" if code.strip() else ""
    if block.kind == "table":
        return "\n".join(f"- {text}" for _, text in table_rows(block))
    if block.kind == "list":
        return "\n".join("- " + render(item).replace("\n", "\n  ") for item in block.children)
    return "\n".join(filter(None, map(render, block.children)))


def table_rows(table: Block) -> Iterator[tuple[Block, str]]:
    """Each row with its cells named by the header, as in `Command: make; Purpose: builds`."""
    header, *rows = [row for part in table.children for row in part.children]
    names = [cell.content.strip("*_: ")[:80] for cell in header.children]
    for row in rows:
        cells = zip(names, (cell.content for cell in row.children), strict=False)
        yield row, "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)


# Splits Markdown into statements that make sense alone. A statement is a bullet with its children,
# a paragraph, a table row, or a fenced block with its lead-in. Headings become topics.
_CODE = ("fence", "code_block")
_PROSE = ("paragraph", "blockquote")
_LONGEST_LEAD = 160  # A longer lead-in is not repeated before each item.
_LONGEST_CAPTION = 300  # A longer paragraph before a fence stands alone, unless it ends in a colon.
_LONGEST_ITEM = 1500  # A longer bullet is taken apart into its children.
_LONGEST_TOPIC = 80
_NO_LEAD = Lead("")

_BOLD_LABEL = re.compile(r"(\*\*|__)[^*\n]++\1")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s++(?=[A-Z*`])|\n")
# Under such a heading, a bullet alone would say the opposite of what is meant.
_NEGATIVE = re.compile(
    r"(?i)\b(?:don['’]?ts?|do not|not to|never|avoid|anti-?patterns?|forbidden|prohibited|banned"
    r"|deprecated|non-goals|out of scope)\b"
)
_BOTH_WAYS = re.compile(r"(?i)\bdo['’]?s? (?:and|&|/) don")
_ONE_TERM = re.compile(r"`[^`]++`|\S++")
_MAY_NAME_CODE = re.compile(r"[`/_\d]|\.\w")
_LINK = re.compile(r"!?\[([^\[\]]*+)\]\([^()]*+\)")
_LINK_TO_A_SECTION = re.compile(r"\[[^\[\]]*+\]\(#[^()\s]*+\)")
_FILE_NAME = re.compile(r"(?i)^[\w.-]+\.(?:md|mdc|txt)(?:$|\s*[-–—:]\s+)")
_AFTERTHOUGHT = re.compile(r"(?i)[*_]{0,2}(?:why|reason|rationale|how to apply)[*_]{0,2}:")


def split(text: str) -> Document:
    lines = [without_colours(line).replace("\0", "") for line in redacted_lines(text)]
    front = read_front_matter(lines)
    lines[: front.length] = [""] * front.length
    flaws = tidy(lines)
    found = _Splitter(lines).statements(parse(lines))
    statements = tuple(_with_afterthoughts(filter(_says_something, found)))
    return Document(statements, front.values, front.text, front.length + 1, (*front.flaws, *flaws))


def _says_something(statement: Statement) -> bool:
    """Neither an ornament nor a table of contents does."""
    return any(map(str.isalnum, _LINK_TO_A_SECTION.sub("", statement.own_text)))


def _with_afterthoughts(statements: Iterable[Statement]) -> list[Statement]:
    """A paragraph such as "Why: …" belongs to the statement just above it."""
    joined: list[Statement] = []
    for statement in statements:
        last = joined[-1] if joined else None
        if (
            last
            and _AFTERTHOUGHT.match(statement.text)
            and statement.line - last.end_line <= 2
            and statement.topics == last.topics
            and len(last.text) <= _LONGEST_ITEM
        ):
            text = f"{last.text}\n{statement.text}"
            joined[-1] = last._replace(text=text, end_line=statement.end_line)
        else:
            joined.append(statement)
    return joined


def _topic_of(heading: str) -> str:
    """A heading without its markup, number and ornaments."""
    words = _LINK.sub(r"\1", heading[: 4 * _LONGEST_TOPIC]).replace("**", "").replace("`", "")
    words = re.sub(r"^(?:[^\w.@/(\[\"']|\d{1,2}(?:\.\d{1,2})*[.)]\s)*", "", words)
    return " ".join(words.split())[:_LONGEST_TOPIC].rstrip(": ")


def _introduces(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "：")) or bool(_BOLD_LABEL.fullmatch(text))


def _is_lead_in(block: Block) -> bool:
    return block.kind == "paragraph" and _introduces(block.content)


def _as_lead(text: str) -> str:
    return text + (" " if text.rstrip("*_").endswith((":", "：")) else ": ")


class _Splitter:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._headings: list[tuple[str, str]] = []  # Each open heading's tag and topic.

    def statements(self, blocks: Sequence[Block], outer: Lead = _NO_LEAD) -> Iterator[Statement]:
        n = 0
        while n < len(blocks):
            block = blocks[n]
            after = blocks[n + 1] if n + 1 < len(blocks) else None
            n += 1
            if block.kind == "heading":
                yield from self._heading(block, after)
            elif after and self._is_caption(block, after, blocks[n + 1 : n + 2]):
                yield from self._captioned(block, after, outer)
                n += 1
            elif block.kind in ("list", "table"):
                yield from self._items(block, outer)
            elif after and after.kind in ("list", "table") and _is_lead_in(block):
                yield from self._introduced(block, after, outer)
                n += 1
            elif block.kind in _CODE:
                lead = outer.text or (self._heading_text and _as_lead(self._heading_text))
                on_own_line = outer._replace(text=lead and lead.rstrip() + "\n")
                yield self._statement(render(block), block.rows, on_own_line)
            else:
                yield self._statement(render(block), block.rows, outer)

    @property
    def _heading_text(self) -> str:
        return self._headings[-1][1] if self._headings else ""

    def _heading(self, block: Block, after: Block | None) -> Iterator[Statement]:
        tag, text = block.token.tag, block.content
        self._headings = [heading for heading in self._headings if heading[0] < tag]
        heads_nothing = not after or (after.kind == "heading" and after.token.tag <= tag)
        if heads_nothing and len(text.split()) >= 5:  # A note that was written as a heading.
            yield self._statement(text, block.rows)
        topic = _topic_of(text)
        self._headings.append((tag, _FILE_NAME.sub("", topic) if tag == "h1" else topic))

    @staticmethod
    def _is_caption(block: Block, shown: Block, then: Sequence[Block]) -> bool:
        """Whether a block and the one that follows it are one statement."""
        if shown.kind in _PROSE:
            leads_on = _is_lead_in(shown) or any(other.kind in _CODE for other in then)
            return _is_lead_in(block) and not leads_on
        if shown.kind not in _CODE:
            return False
        if block.kind == "list":  # Its last item's fence, which the writer did not indent.
            return _introduces(render(block.children[-1]))
        is_short = block.kind == "paragraph" and len(block.content) <= _LONGEST_CAPTION
        return is_short or _is_lead_in(block)

    def _captioned(self, caption: Block, shown: Block, outer: Lead) -> Iterator[Statement]:
        if caption.kind == "list":
            *earlier, caption = caption.children
            yield from self._items(Block("list", caption.token, earlier), outer)
        rows = range(caption.rows.start, shown.rows.stop)
        yield self._statement(f"{render(caption)}\n{render(shown)}".rstrip(), rows, outer)

    def _introduced(self, lead_in: Block, items: Block, outer: Lead) -> Iterator[Statement]:
        text = lead_in.content
        last_sentence = _SENTENCE_END.split(text)[-1]
        repeated = len(last_sentence) <= _LONGEST_LEAD
        if not repeated and len(render(items)) <= _LONGEST_ITEM:
            yield from self._captioned(lead_in, items, outer)
            return
        if last_sentence != text or not repeated:
            yield self._statement(text, lead_in.rows, outer)
            yield from self._items(items, Lead(_as_lead(last_sentence)) if repeated else outer)
            return
        lines = range(lead_in.rows.start + 1, lead_in.rows.stop + 1)
        lead = Lead(outer.text[-_LONGEST_LEAD:] + _as_lead(text), lines)
        for n, statement in enumerate(self._items(items, lead)):
            # So that what a lead-in refers to is checked, and only once.
            holds_lead = n == 0 and _MAY_NAME_CODE.search(text)
            yield statement._replace(line=lines.start) if holds_lead else statement

    def _items(self, block: Block, lead: Lead) -> Iterator[Statement]:
        if block.kind == "table":
            for row, text in table_rows(block):
                yield self._statement(text, row.rows, lead)
            return
        for item in block.children:
            text = render(item)
            if len(text) > _LONGEST_ITEM and any(c.kind == "list" for c in item.children[1:]):
                yield from self.statements(item.children, lead)
            else:
                yield self._statement(text, item.rows, lead if lead.text else self._lead_for(text))

    def _lead_for(self, item: str) -> Lead:
        """The heading, where a bullet cannot do without it."""
        heading = self._heading_text
        reverses = _NEGATIVE.search(heading) and not _BOTH_WAYS.search(heading)
        bare = heading and self._headings[-1][0] != "h1" and _ONE_TERM.fullmatch(item)
        needed = bare or (reverses and not _NEGATIVE.search(item[:40]))
        return Lead(_as_lead(heading)) if needed else _NO_LEAD

    def _statement(self, text: str, rows: range, lead: Lead = _NO_LEAD) -> Statement:
        end = min(rows.stop, len(self._lines))
        while end > rows.start + 1 and not self._lines[end - 1].strip():
            end -= 1
        topics = tuple(dict.fromkeys(topic for _, topic in self._headings if topic))
        return Statement(lead.text + text, rows.start + 1, end, topics, lead)
