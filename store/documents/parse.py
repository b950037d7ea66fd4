"""Parses Markdown once, into a tree in which every line of the file belongs to a node.

Lines count from 1, and a span includes its last line.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from aimem.store.base.errors import BLOCK_LIMIT
from aimem.store.base.redaction import redacted_lines
from aimem.store.base.text import split_lines
from aimem.store.documents.tidy import tidy

BRANCHES = " \t\xa0│|├└┣┗┃─━`+\\-"  # What a directory tree is drawn with.
# `ignore` is the older spelling. Hermes drops a whole file that has it in a comment.
IGNORE = re.compile(r"<!--\s*+aimem:\s*+(?:skip|ignore)\s*+-->")

_KINDS = {
    **{"bullet_list": "list", "ordered_list": "list", "list_item": "item", "blockquote": "quote"},
    **{"fence": "code", "code_block": "code", "hr": "rule", "tr": "row"},
}
_CONTAINERS = ("list", "item", "quote", "table")
_MOST_PARENTS = 12
# A line that its writer meant to stand apart: a label, a drawing, an import or a row.
_OWN_LINE = re.compile(r"\*\*|[-|@│├└✅❌]|[A-Z][\w -]{0,24}:\s")
_BOLD_LABEL = re.compile(r"(\*\*|__)[^*\n]++\1")
_POINTS_ON = re.compile(
    r"(?i)\b(?:following|as follows|below|these|(?:this|the next) (?:list|table)|folgende\w*"
    r"|suivante?s?|ci-dessous|siguientes?|seguintes?|seguent[ei]|volgende|följande|poniższ\w+"
    r"|следующ\w+|ниже)\b|以下|下記|如下|下列|次の|다음|아래"
)
_HTML_HEADING = re.compile(r"(?i)<h([1-6])\b[^<>]*+>(.+)</h\1>")
_ENDS_SENTENCE = re.compile(r"""[.!?。！？।؟][*_"')\]”]*+$""")
_LONGEST_LABEL = 80
_BAR = re.compile(r"\\.|\|")
_BAR_OUTSIDE_CODE = re.compile(r"\\.|``.{1,400}?``|`[^`]{1,400}+`|\|")
_FENCE_MARK = re.compile(r"[\s>]*+(?:`{3,}+|~{3,}+)\s*+")
_DRAWN = re.compile(r"[├└┣┗]|[|`+]-- ")
_PLAIN_LANGUAGES = ("", "sh", "bash", "zsh", "shell", "console", "text", "txt")

_HEAD_LINES = 12
_GENERATED = re.compile(
    r"(?i)@generated|\b(?:auto-?|automatically )generated\b|\bgenerated (?:from|by|with|file)\b"
    r"|\bdo(?: not|n['’]t) (?:manually )?(?:edit|modify)\b(?! (?!this|by hand|directly|manually)\w)"
)
# Outside a comment, "do not edit generated files" is a rule like any other.
_SAYS_GENERATED = re.compile(
    r"(?i)\bthis (?:file|document|page) (?:is|was|has been) (?:auto-?|automatically )?generated\b"
    r"|^\W*+(?:auto-?)?generated(?: file\W| from| by|\W{2}).*\bdo not (?:edit|modify)\b"
)
_ORIGIN = re.compile(
    r"(?i)\b(?:from|source(?: of truth)?(?: is)?|edit|see|update)\b:?\s++[`'\"]?"
    r"([\w.~/*@-]*[./][\w/*-]++/?)"
)
_MAKER = re.compile(r"(?i)\bgenerated (?:by|with)\s++(?:`([^`]++)`|([\w./@-]*\w))")


@dataclass(slots=True, eq=False)
class Node:
    kind: str
    line: int
    end_line: int
    parent: Node | None = field(default=None, repr=False)
    children: list[Node] = field(default_factory=list)
    content: str = ""  # Of a heading or paragraph, its words; of code, the code.
    level: int = 0  # Of a heading.
    info: str | None = None  # What follows the mark of a fence. Indented code has none.
    cells: tuple[str, ...] = ()
    lead_in: Node | None = field(default=None, repr=False)  # Of a list, a table or code.

    @property
    def lines(self) -> range:
        return range(self.line, self.end_line + 1)

    @property
    def language(self) -> str:
        return (self.info or "").partition(" ")[0].lower()

    @property
    def text(self) -> str:
        """The node as plain Markdown. A row's cells are named: `Job: Lint; Command: ruff`."""
        if self.kind == "code":
            mark = "`" * max(map(len, ["``", *re.findall(r"`{3,}", self.content)])) + "`"
            return (
                f"{mark}{self.info or ''}\n{self.content}\n{mark}" if self.content.strip() else ""
            )
        if self.kind == "header":
            return "; ".join(filter(None, self.cells))
        if self.kind == "row":
            cells = zip(self.column_names, self.cells, strict=False)
            return "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)
        if self.kind in ("list", "table"):
            return "\n".join("- " + item.text.replace("\n", "\n  ") for item in self.items)
        return self.content or "\n".join(filter(None, (child.text for child in self.children)))

    @property
    def items(self) -> list[Node]:
        """Of a list or a table. A header stands for itself only when it has no rows."""
        return self.children[1:] or self.children if self.kind == "table" else self.children

    @property
    def column_names(self) -> list[str]:
        header = self.parent.children[0].cells if self.parent else ()
        return [cell.strip("*_: ")[:80] for cell in header] + [""] * (len(self.cells) - len(header))

    @property
    def is_label(self) -> bool:
        """Whether it is a paragraph that says nothing without what follows it."""
        return self.kind == "paragraph" and introduces(self.content)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(slots=True, eq=False)
class Line:
    number: int
    text: str  # As in the file, so its columns are the file's. It may hold a secret.
    kind: str
    node: Node = field(repr=False)
    # Its headings, lead-in, parent bullets and a drawn tree's branches, outermost first.
    parents: tuple[Line, ...] = field(default=(), repr=False)
    before: Line | None = field(default=None, repr=False)  # In the same paragraph.
    ignored: bool = False


class Section(NamedTuple):
    heading: Node
    end_line: int  # With its subsections.
    path: tuple[str, ...]  # The titles down to its own.

    @property
    def title(self) -> str:
        return self.heading.content

    @property
    def level(self) -> int:
        return self.heading.level

    @property
    def line(self) -> int:
        return self.heading.line


class Generated(NamedTuple):
    """Lines that a program writes, and would write again."""

    lines: range
    source: str | None  # The file that they are made from, or else the program.


class Page:
    def __init__(self, text: str, *, has_front_matter: bool = True) -> None:
        self.text = text
        self.raw = split_lines(text, keep_ends=True)
        self.shown = redacted_lines(text)[: len(self.raw)]
        self.shown += [""] * (len(self.raw) - len(self.shown))
        tidied = tidy(self.shown, has_front_matter=has_front_matter)
        self.front, self.tags, self.conflicts = tidied.front, tidied.tags, tidied.conflicts
        self.flaws = tuple(tidied.flaws)
        self.asides = {row + 1: kind for row, kind in tidied.asides.items()}
        # Both sides of a conflict are parsed, without its markers, to see what it reaches.
        numbers = [n + 1 for n in range(len(self.raw)) if tidied.asides.get(n) != "conflict"]
        self.content = _parse([tidied.lines[n - 1] for n in numbers], numbers)
        _link_lead_ins(self.content)

    @cached_property
    def blocks(self) -> list[Node]:
        """The content, and between it a node for each run of lines that hold none."""
        blocks, line = [], 1
        for node in (*self.content, None):
            gap = range(line, node.line if node else len(self.raw) + 1)
            for kind, run in groupby(gap, lambda n: self.asides.get(n, "blank")):
                numbers = list(run)
                blocks.append(Node(kind, numbers[0], numbers[-1]))
            if node:
                blocks.append(node)
                line = node.end_line + 1
        return blocks

    def walk(self) -> Iterator[Node]:
        for block in self.blocks:
            yield from block.walk()

    @cached_property
    def sections(self) -> list[Section]:
        sections: list[Section] = []
        above: list[int] = []
        for heading in (node for node in self.content if node.kind == "heading"):
            while above and sections[above[-1]].level >= heading.level:
                closed = above.pop()
                sections[closed] = sections[closed]._replace(end_line=heading.line - 1)
            path = sections[above[-1]].path if above else ()
            above.append(len(sections))
            sections.append(Section(heading, len(self.raw), (*path, heading.content)))
        return sections

    @property
    def title(self) -> Section | None:
        """The heading of the whole file, if it has one."""
        first = self.sections[0] if self.sections else None
        return first if first and first.level == 1 and first.end_line == len(self.raw) else None

    @cached_property
    def lines(self) -> list[Line]:
        return _LineReader(self).lines

    @cached_property
    def generated(self) -> list[Generated]:
        return list(_generated(self))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.raw))]

    def span(self, lines: range) -> tuple[int, int]:
        """Where those lines start and end in the text."""
        return self._starts[lines.start - 1], self._starts[lines.stop - 1]

    def line_at(self, index: int) -> int:
        return bisect_right(self._starts, index, hi=len(self.raw))

    def is_blank(self, line: int) -> bool:
        return 1 <= line <= len(self.raw) and not self.raw[line - 1].strip()

    def in_conflict(self, lines: range) -> bool:
        return any(max(c.start, lines.start) < min(c.stop, lines.stop) for c in self.conflicts)


def introduces(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "：")) or bool(_BOLD_LABEL.fullmatch(text))


def cell_spans(row: str, columns: int) -> list[tuple[int, int]]:
    """Where a row's cells stand. A bar in a code span is text, unless the row needs it."""
    start, end = len(row) - len(row.lstrip(" \t>")), len(row.rstrip())
    splits = []
    for pattern in (_BAR_OUTSIDE_CODE, _BAR):
        bars = [found.start() for found in pattern.finditer(row) if found[0] == "|"]
        spans = zip([start, *(bar + 1 for bar in bars)], [*bars, end], strict=True)
        splits.append([(a, b) for a, b in spans if a < b or start < a < end])
    careful, plain = splits
    odd = any(row.count("`", a, b) % 2 and row[a:b].strip() != "`" for a, b in plain)
    return plain if len(careful) < columns and len(plain) == columns and not odd else careful


class _Tokens(list[Token]):
    """Stops the parser before a file of tiny blocks fills the memory."""

    blocks = 0

    def append(self, token: Token) -> None:
        self.blocks += token.nesting >= 0 and token.type != "inline"
        BLOCK_LIMIT.enforce(self.blocks)
        super().append(token)


@cache
def _parser() -> MarkdownIt:
    # An agent reads a link's definition as it reads any line, and the parser would swallow it.
    options = {"html": False, "maxNesting": 100}
    return MarkdownIt("commonmark", options).enable("table").disable("reference")


def _parse(lines: list[str], numbers: list[int]) -> list[Node]:
    if len(lines) == 1 and lines[0][:1].isalpha():  # Most notes. It can only be a paragraph.
        return [Node("paragraph", numbers[0], numbers[0], content=lines[0].strip())]
    tokens = _Tokens()
    _parser().block.parse("\n".join(lines) + "\n", _parser(), {}, tokens)  # No inline markup.
    top: list[Node] = []
    above: list[Node] = []
    for token in tokens:
        if token.tag in ("thead", "tbody", "th", "td"):
            continue
        if token.nesting < 0:
            above.pop()
        elif token.type != "inline":
            start, stop = token.map or (0, 1)
            stop = min(stop, len(lines))
            while stop > start + 1 and not lines[stop - 1].strip():
                stop -= 1
            name = token.type.removesuffix("_open")
            node = Node(_KINDS.get(name, name), numbers[start], numbers[stop - 1])
            node.parent = above[-1] if above else None
            (node.parent.children if node.parent else top).append(node)
            _fill(node, token, lines[start])
            above += [node] * token.nesting
        elif above[-1].kind == "header":
            above[-1].cells += (token.content.strip(),)
        elif above[-1].kind != "row":
            node = above[-1]
            node.content = _unwrapped(token.content)
            if node.kind == "paragraph" and (html := _HTML_HEADING.fullmatch(node.content)):
                node.kind, node.level, node.content = "heading", int(html[1]), html[2].strip()
    return top


def _fill(node: Node, token: Token, first_line: str) -> None:
    if node.kind == "heading":
        node.level = int(token.tag[1])
    elif node.kind == "code":
        node.content = token.content.strip("\n")
        node.info = token.info.strip() if token.type == "fence" else None
    elif node.kind == "row" and node.parent:
        header = node.parent.children[0]
        if node is header:
            node.kind, node.end_line = "header", node.end_line + 1  # With the rule under it.
        else:  # The parser cuts at every bar, and drops the cells that are then too many.
            spans = cell_spans(first_line, len(header.cells))
            node.cells = tuple(first_line[a:b].strip().replace("\\|", "|") for a, b in spans)


def _unwrapped(content: str) -> str:
    lines = content.split("\n")
    parts = [lines[0].strip()]
    for before, line in zip(lines, lines[1:], strict=False):
        apart = before.endswith(("\\", ":")) or _OWN_LINE.match(line.strip())
        parts += ["\n" if apart else " ", line.strip()]
    return "".join(parts)


def _link_lead_ins(siblings: Sequence[Node]) -> None:
    for before, node in zip(siblings, siblings[1:], strict=False):
        if before.kind in ("paragraph", "quote") and _leads_into(before, node):
            node.lead_in = before
    for node in siblings:
        _link_lead_ins(node.children)


def _leads_into(paragraph: Node, node: Node) -> bool:
    if node.kind not in ("list", "table", "code"):
        return False
    if paragraph.kind == "quote":
        return introduces(paragraph.text)
    if paragraph.is_label or node.line == paragraph.end_line + 1:
        return True
    text = paragraph.content
    is_caption = len(text) <= _LONGEST_LABEL and not _ENDS_SENTENCE.search(text)
    return (is_caption and text[:1] != "@") or points_on(text)


def points_on(text: str) -> bool:
    """Whether its last words speak of what follows it."""
    return bool(_POINTS_ON.search(text[-_LONGEST_LABEL:]))


class _LineReader:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.lines = [
            Line(n, page.raw[n - 1].rstrip("\r\n"), "blank", block)
            for block in page.blocks
            for n in block.lines
        ]
        headings: list[Node] = []
        for block in page.blocks:
            if block.kind == "heading":
                headings = [heading for heading in headings if heading.level < block.level]
            self._read(block, tuple(self.lines[heading.line - 1] for heading in headings))
            headings += [block] * (block.kind == "heading")
        for number, kind in page.asides.items():
            self.lines[number - 1].kind = kind
        for conflict in page.conflicts:
            for line in self._of(conflict):
                line.kind = "conflict"
        self._mark_ignored()

    def _of(self, lines: range) -> list[Line]:
        return self.lines[lines.start - 1 : lines.stop - 1]

    def _read(self, node: Node, parents: tuple[Line, ...]) -> None:
        if node.lead_in and (lead := self.lines[node.lead_in.end_line - 1]) not in parents:
            parents += (lead,)
        parents, lines = parents[-_MOST_PARENTS:], self._of(node.lines)
        kind = "blank" if node.kind in _CONTAINERS else node.kind.replace("paragraph", "prose")
        for line in lines:
            line.node, line.kind, line.parents = node, kind, parents
        if node.kind == "paragraph":
            for before, line in zip(lines, lines[1:], strict=False):
                line.before = before
        elif node.kind == "code":
            self._read_code(node, lines)
        for n, child in enumerate(node.children):
            self._read(child, parents + (lines[0],) if n and node.kind == "item" else parents)

    @staticmethod
    def _read_code(node: Node, lines: list[Line]) -> None:
        if node.info is not None:
            lines[0].kind = "fence"
            if _FENCE_MARK.fullmatch(lines[-1].text):
                lines[-1].kind = "fence"
        inside = [line for line in lines if line.kind == "code"]
        if not _is_tree(node):
            return
        branches: list[tuple[int, Line]] = []
        for line in inside:
            depth = len(line.text) - len(line.text.lstrip(BRANCHES))
            branches = [branch for branch in branches if branch[0] < depth][-_MOST_PARENTS:]
            line.kind = "tree"
            line.parents = (*line.parents, *(above for _, above in branches))[-_MOST_PARENTS:]
            branches.append((depth, line))

    def _mark_ignored(self) -> None:
        """A mark covers its paragraph or row. On a line of its own, it covers the next block."""
        for line in [line for line in self.lines if IGNORE.search(line.text)]:
            if line.kind == "comment":
                covered = self._block_after(line)
            elif line.kind in ("code", "tree") or line.node.parent and line.kind == "blank":
                covered = [line]
            else:
                covered = self._of(line.node.lines)
            for each in covered:
                each.ignored = True
        for node in self._page.walk():
            if node.kind == "code" and node.lead_in and self.lines[node.lead_in.line - 1].ignored:
                for line in self._of(node.lines):
                    line.ignored = True

    def _block_after(self, mark: Line) -> list[Line]:
        """As far as the next blank line outside code."""
        covered: list[Line] = []
        for number in range(mark.number, len(self.lines)):
            line = self.lines[number]
            has_ended = line.kind == "blank" or (covered and covered[-1].node.kind == "code")
            if line.kind == "comment" or (has_ended and covered and line.node != covered[-1].node):
                break
            covered += [line] * (line.kind != "blank")
        return covered


def _is_tree(code: Node) -> bool:
    if _DRAWN.search(code.content):
        return True
    lines = [line for line in code.content.split("\n") if line.strip()]
    opens_with_folder = len(lines) > 1 and lines[0].split()[0].endswith("/")
    is_indented = any(line[0] == " " for line in lines)
    return code.language in _PLAIN_LANGUAGES and opens_with_folder and is_indented


def _generated(page: Page) -> Iterator[Generated]:
    """A notice at the top covers the file. One between BEGIN and END comments covers that part."""
    head: list[str] = []
    is_generated, opened = False, None
    for line in page.lines:
        text = page.shown[line.number - 1]
        is_comment = line.kind == "comment" or (line.kind == "front_matter" and text[:1] == "#")
        if is_comment and opened and re.search(r"(?i)(?<![a-z])end(?![a-z])", text):
            yield Generated(range(opened.number, line.number + 1), _source_in(opened.text))
            opened = None
        elif is_comment and re.search(r"(?i)(?<![a-z])(?:begin|start)(?![a-z])", text):
            is_notice = _GENERATED.search(text) or "generated" in text.lower()
            opened = line if is_notice else opened
        elif len(head) < _HEAD_LINES and (is_comment or line.kind in ("prose", "heading")):
            head.append(text)
            is_generated |= bool((_GENERATED if is_comment else _SAYS_GENERATED).search(text))
            if not is_comment and line.kind == "prose" and line.node.end_line == line.number:
                head += [""] * (_HEAD_LINES // 3)  # A notice comes before the page's own words.
    if is_generated:
        notice = [text for text in head if "<!--" in text or _GENERATED.search(text)]
        source = _source_in(" ".join(notice)) or _source_in(" ".join(head))
        yield Generated(range(1, len(page.raw) + 1), source)


def _source_in(notice: str) -> str | None:
    found = _ORIGIN.search(notice[:2000]) or _MAKER.search(notice[:2000])
    return found[found.lastindex or 0] if found else None
