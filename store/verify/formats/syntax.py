"""Tells code from comments and strings.

Pygments can do so for any language, at about a third of a megabyte a second. The common ones have
a pattern here that is a hundred times quicker.
"""

import re
from bisect import bisect_right
from functools import cache
from typing import Literal, NamedTuple

from aimem.store.verify.formats.file_types import extension

Role = Literal["code", "string", "comment"]

_SLASHES = r"(?<![:\\])//[^\n]*+|/\*.*?(?:\*/|\Z)"
_HASH = r"(?<![^\s;])#[^\n]*+"
_DOUBLE = r'"(?:[^"\\\n]++|\\.)*+"?'
_SINGLE = r"(?<!\w)[rbfuRBFU]{0,2}'(?:[^'\\\n]++|\\.)*+'?"
_CHARACTER = r"'(?:[^'\\\n]|\\[^'\n]{1,9}|\\')'"
_TRIPLE = r'""".*?(?:"""|\Z)' + r"|'''.*?(?:'''|\Z)"
_QUOTED = f"{_DOUBLE}|{_SINGLE}"
_REGEX = r"(?<=[(=,:]) ?/(?![/*])(?:[^/\\\n]|\\.){1,200}+/"
# Nothing else can open either, and saying so first spares trying every pattern at every letter.
_OPENING = r"""(?=[/"'`#<;=-]|[rbfuRBFU]{1,2}["'#]|^[ \t]| /)"""
# The comments and the strings of each family, by extension or by a name that has none.
_FAMILIES = {
    "c h cc cpp cxx hpp m mm java kt kts scala cs swift groovy gradle proto zig pkl": (
        _SLASHES,
        f"{_TRIPLE}|{_DOUBLE}|{_CHARACTER}",
    ),
    "js jsx mjs cjs ts tsx mts cts json jsonc json5": (
        _SLASHES,
        rf"{_QUOTED}|`(?:[^`\\]++|\\.)*+`?|{_REGEX}",
    ),
    "go": (_SLASHES, f"{_DOUBLE}|{_CHARACTER}|`[^`]*+`?"),
    "rs": (
        _SLASHES,
        r'(?<!\w)b?r(?P<hashes>#{0,8})".*?(?:"(?P=hashes)|\Z)|"(?:[^"\\]++|\\.)*+"?|' + _CHARACTER,
    ),
    # A string that stands alone is documentation.
    "py pyi": (rf"#[^\n]*+|^[ \t]*+r?(?:{_TRIPLE})", f"{_TRIPLE}|{_QUOTED}"),
    "rb rake gemspec gemfile rakefile": (rf"{_HASH}|^=begin.*?(?:^=end|\Z)", _QUOTED),
    "sh bash zsh bats yaml yml toml env mk makefile justfile dockerfile": (_HASH, _QUOTED),
    "ini cfg conf properties": (r"^[ \t]*+[#;][^\n]*+", _QUOTED),
    "lua": (r"--\[=*+\[.*?(?:\]=*+\]|\Z)|--[^\n]*+", _QUOTED),
    "xml plist": (r"<!--.*?(?:-->|\Z)", _DOUBLE),
}
_FAMILY_OF = {name: family for names, family in _FAMILIES.items() for name in names.split()}
_LONGEST_LEXED = 200_000


class Stretch(NamedTuple):
    start: int
    end: int
    role: Role


@cache
def _pattern(comments: str, strings: str) -> re.Pattern[str]:
    return re.compile(f"{_OPENING}(?:(?P<comment>{comments})|{strings})", re.DOTALL | re.MULTILINE)


class Syntax:
    def __init__(self, path: str, text: str) -> None:
        self._stretches = _stretches(path, text)
        self._starts = [stretch.start for stretch in self._stretches]
        self._text = text

    def role_at(self, offset: int) -> Role:
        index = bisect_right(self._starts, offset) - 1
        inside = index >= 0 and offset < self._stretches[index].end
        return self._stretches[index].role if inside else "code"

    def without_comments(self) -> str:
        """The text with each comment's lines left empty."""
        parts, position = [], 0
        for start, end, role in self._stretches:
            if role == "comment":
                parts += [self._text[position:start], "\n" * self._text.count("\n", start, end)]
                position = end
        return "".join([*parts, self._text[position:]])


def _stretches(path: str, text: str) -> list[Stretch]:
    family = _FAMILY_OF.get(extension(path))
    if family is None and (lexed := _lexed(path, text)) is not None:
        return lexed
    return [
        Stretch(*found.span(), "comment" if found["comment"] else "string")
        for found in _pattern(*(family or (_HASH, _QUOTED))).finditer(text)
    ]


@cache
def _languages() -> dict[str, list[str]]:
    """By file pattern. Pygments' own look-up compiles all thousand of them."""
    from pygments.lexers import get_all_lexers

    languages: dict[str, list[str]] = {}
    for name, _, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns:
            languages.setdefault(pattern, []).append(name)
    return languages


def _lexed(path: str, text: str) -> list[Stretch] | None:
    from pygments.lexers import find_lexer_class

    languages = _languages().get(f"*.{path.rpartition('.')[2]}", ())
    lexers = [lexer for name in languages if (lexer := find_lexer_class(name))]
    if not lexers or len(text) > _LONGEST_LEXED:
        return None
    lexer = max(lexers, key=lambda lexer: lexer.analyse_text(text[:2000]) + lexer.priority)
    stretches, position = [], 0
    for token, value in lexer(stripnl=False).get_tokens(text):
        kind = str(token).removeprefix("Token.").removeprefix("Literal.")
        if kind.startswith(("Comment", "String.Doc")) and "Preproc" not in kind:
            stretches.append(Stretch(position, position + len(value), "comment"))
        elif kind.startswith("String") and kind != "String.Symbol":
            stretches.append(Stretch(position, position + len(value), "string"))
        position += len(value)
    return stretches
