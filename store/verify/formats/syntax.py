"""Tells code from comments and strings.

Pygments can do so for any language, at about a third of a megabyte a second. The common ones have
a pattern here that is a hundred times quicker.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from aimem.store.verify.formats.file_types import extension

Role = Literal["code", "string", "comment"]

# Each pattern starts at a mark or a line's start, and looks back for any prefix such as `r`.
_SLASHES = r"(?<![:\\])//[^\n]*+|/\*.*?(?:\*/|\Z)"
_HASH = r"(?<![^\s;])#[^\n]*+"
_DOUBLE = r'"(?:[^"\\\n]++|\\.)*+"?'
_SINGLE = r"(?:(?<!\w)|(?<=\b[rbfuRBFU])|(?<=\b[rbfuRBFU]{2}))'(?:[^'\\\n]++|\\.)*+'?"
_CHARACTER = r"'(?:[^'\\\n]|\\[^'\n]{1,9}|\\')'"
_TRIPLE = r'""".*?(?:"""|\Z)' + r"|'''.*?(?:'''|\Z)"
_QUOTED = f"{_DOUBLE}|{_SINGLE}"
_REGEX = r"(?:(?<=[(=,:])|(?<=[(=,:] ))/(?![/*])(?:[^/\\\n]|\\.){1,200}+/"
_RAW = r'(?:(?<=\br)|(?<=\bbr))(?P<hashes>#{0,8})".*?(?:"(?P=hashes)|\Z)'


class _Family(NamedTuple):
    marks: str  # All that can open either, besides a quote. What lies between is skipped whole.
    comments: str
    strings: str


_SCRIPTS = _Family("#", _HASH, _QUOTED)
# By extension, or by a name that has none.
_FAMILIES = {
    "c h cc cpp cxx hpp m mm java kt kts scala cs swift groovy gradle proto zig pkl": _Family(
        "/", _SLASHES, f"{_TRIPLE}|{_DOUBLE}|{_CHARACTER}"
    ),
    "js jsx mjs cjs ts tsx mts cts json jsonc json5": _Family(
        "/`", _SLASHES, rf"{_QUOTED}|`(?:[^`\\]++|\\.)*+`?|{_REGEX}"
    ),
    "go": _Family("/`", _SLASHES, f"{_DOUBLE}|{_CHARACTER}|`[^`]*+`?"),
    "rs": _Family("/#", _SLASHES, rf'{_RAW}|"(?:[^"\\]++|\\.)*+"?|{_CHARACTER}'),
    # A string that stands alone is documentation.
    "py pyi": _Family("#\n", rf"#[^\n]*+|^[ \t]*+r?(?:{_TRIPLE})", f"{_TRIPLE}|{_QUOTED}"),
    "rb rake gemspec gemfile rakefile": _Family("#=", rf"{_HASH}|^=begin.*?(?:^=end|\Z)", _QUOTED),
    "sh bash zsh bats yaml yml toml env mk makefile justfile dockerfile": _SCRIPTS,
    "ini cfg conf properties": _Family("\n", r"^[ \t]*+[#;][^\n]*+", _QUOTED),
    "lua": _Family("-", r"--\[=*+\[.*?(?:\]=*+\]|\Z)|--[^\n]*+", _QUOTED),
    "xml plist": _Family("<", r"<!--.*?(?:-->|\Z)", _DOUBLE),
}
_FAMILY_OF = {name: family for names, family in _FAMILIES.items() for name in names.split()}
_LONGEST_LEXED = 200_000


class Stretch(NamedTuple):
    start: int
    end: int
    role: Role


@cache
def _pattern(family: _Family) -> re.Pattern[str]:
    code = rf"""\n|.[^"'{re.escape(family.marks)}]*+"""
    either = f"(?P<comment>{family.comments})|(?P<string>{family.strings})"
    return re.compile(f"{either}|{code}", re.DOTALL | re.MULTILINE)


class Syntax:
    """It reads no further than it is asked about."""

    def __init__(self, path: str, text: str) -> None:
        self._unread = _stretches(path, text)
        self._read = [Stretch(0, 0, "code")]
        self._text = text

    def role_at(self, offset: int) -> Role:
        read = self._read
        if read[-1].end <= offset:
            for stretch in self._unread:
                read.append(stretch)
                if stretch.end > offset:
                    break
        _, end, role = read[bisect_right(read, offset, key=attrgetter("start")) - 1]
        return role if offset < end else "code"

    def without_comments(self) -> str:
        """The text with each comment's lines left empty."""
        parts, position = [], 0
        self._read += self._unread
        for start, end, role in self._read:
            if role == "comment":
                parts += [self._text[position:start], "\n" * self._text.count("\n", start, end)]
                position = end
        return "".join([*parts, self._text[position:]])


def _stretches(path: str, text: str) -> Iterator[Stretch]:
    family = _FAMILY_OF.get(extension(path))
    if family is None and (lexer := _lexer(path, text)):
        return _lexed(lexer, text)
    return (
        Stretch(found.start(), found.end(), "comment" if found.lastgroup == "comment" else "string")
        for found in _pattern(family or _SCRIPTS).finditer(text)
        if found.lastgroup
    )


@cache
def _languages() -> dict[str, list[str]]:
    """By file pattern. Pygments' own look-up compiles all thousand of them."""
    from pygments.lexers import get_all_lexers

    languages: dict[str, list[str]] = {}
    for name, _, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns:
            languages.setdefault(pattern, []).append(name)
    return languages


def _lexer(path: str, text: str) -> Any:
    from pygments.lexers import find_lexer_class

    languages = _languages().get(f"*.{path.rpartition('.')[2]}", ())
    lexers = [lexer for name in languages if (lexer := find_lexer_class(name))]
    if not lexers or len(text) > _LONGEST_LEXED:
        return None
    return max(lexers, key=lambda lexer: lexer.analyse_text(text[:2000]) + lexer.priority)


def _lexed(lexer: Any, text: str) -> Iterator[Stretch]:
    position = 0
    for token, value in lexer(stripnl=False).get_tokens(text):
        kind = str(token).removeprefix("Token.").removeprefix("Literal.")
        if kind.startswith(("Comment", "String.Doc")) and "Preproc" not in kind:
            yield Stretch(position, position + len(value), "comment")
        elif kind.startswith("String") and kind != "String.Symbol":
            yield Stretch(position, position + len(value), "string")
        position += len(value)
