"""The parser's blocks, and each of them as plain Markdown text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from aimem.store.base import limits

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
        limits.BLOCKS.enforce(self.blocks)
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
