"""Code in the theme's colours. Pygments loads a lexer on first use, so call this in a worker."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from textual.content import Content

from aimem.tui.look.text import lines, muted, plain, prose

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
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@lru_cache(256)
def _style(token: str) -> str:
    return next((style for prefix, style in _STYLES.items() if token.startswith(prefix)), "")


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
