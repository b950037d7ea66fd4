"""Source code in the theme's colours. Pygments loads its lexers on first use: call from a worker."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from textual.content import Content

from aimem.tui.look.text import MUTED, lines, muted, plain, prose

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_STYLES = {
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
_FENCE = re.compile(r"\s*(?:```|~~~)\s*([\w+#-]*)")
_MOST_LEXED = 8_000  # Characters. Some lexers take far longer than their input is long.


@lru_cache(64)
def _lexer(language_or_path: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    for find in (get_lexer_by_name, get_lexer_for_filename):
        try:
            return find(PurePath(language_or_path).name)
        except ClassNotFound:
            continue
    return None


@lru_cache(256)
def _style(token: str) -> str:
    return next((style for prefix, style in _STYLES.items() if token.startswith(prefix)), "")


def highlight(code: str, language_or_path: str) -> Content:
    safe = plain(code)
    lexer = _lexer(language_or_path) if language_or_path and len(safe) <= _MOST_LEXED else None
    if lexer is None:
        return safe
    tokens = lexer.get_tokens_unprocessed(safe.plain + "\n")
    styled = Content.assemble(*((text, _style(str(token))) for _, token, text in tokens))
    return styled.right_crop(1) if styled.plain == safe.plain + "\n" else safe


def numbered(code: Sequence[str], path: str, first: int, marked: Container[int]) -> list[Content]:
    """Lines of a file beside their numbers, with a pointer at the marked ones."""
    digits = len(str(first + len(code)))
    rows = highlight("\n".join(code), path).split("\n", allow_blank=True)
    return [
        plain(f"▸{number:>{digits}} ", "bold $warning") + row
        if number in marked
        else plain(f" {number:>{digits}} ", MUTED) + row
        for number, row in enumerate(rows, first)
    ]


def markdown(text: str) -> Content:
    """A memory's text, with its fenced blocks highlighted."""
    drawn: list[Content] = []
    block: list[str] = []
    language: str | None = None
    for row in text.split("\n"):
        if fence := _FENCE.match(row):
            if block:
                drawn.append(highlight("\n".join(block), language or ""))
            block, language = [], fence[1] if language is None else None
            drawn.append(muted(row))
        elif language is None:
            drawn.append(prose(row))
        else:
            block.append(row)
    return lines([*drawn, *map(plain, block)])
