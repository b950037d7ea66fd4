"""Tells code from comments and strings, and where a name is defined from where it is used."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from aimem.store.verify.trees import Tree, extension, is_settings, is_test

# Tells code from comments and strings. Pygments can do so for any language, at about a third of a
# megabyte a second. The common ones have a pattern here that is a hundred times quicker.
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


# Where a name stands in code, and whether it is defined there or only used.
_REACH = 200  # Characters read on each side of a name.
_MOST_IN_A_FILE = 300
_MOST_FILES = 120
_LEFTOVERS = 2
_KEYWORD = re.compile(
    r"(?:\b(?:def|defp|defn|defun|defmacro|defmodule|fn|func|fun|function|sub|proc|procedure"
    r"|subroutine|class|struct|enum|trait|interface|protocol|record|object|module|namespace|union"
    r"|message|service|rpc|newtype|data|macro|contract|model|typealias|let rec"
    r"|(?i:table|view|exists))\*?"
    r"|macro_rules!|#\s*define|\bfunc \([^()]*\)|^\s*(?:(?:export|pub\S*|declare) )*(?:type|mod))"
    r"\s+(?:[\w.]+(?:\.|:|::))?$"
)
# Terraform's blocks, and what Ruby defines from a symbol.
_LABELLED = re.compile(
    r"""(?:variable|output|module|(?:resource|data) "\w+") "|\s*(?:scope|attr_\w+|has_\w+) :"""
)
# Where calls cannot stand in the first column, a name there that is followed so is being defined.
_HEADS = dict.fromkeys(("c", "cc", "cpp", "erl"), "(") | dict.fromkeys(("hs", "purs"), " ::")
_BINDING = re.compile(r"\b(?:const|let|var|val|static|local|final|readonly|export)\s+(?:mut )?$")
_TYPED = re.compile(r"\s*(?:[\w:<>\[\],.?*&@]++ ++){1,8}[*&]*+")  # As in `public static int`.
_STATEMENT = re.compile(
    r"\b(?:return|new|await|throw|raise|yield|else|if|in|not|and|or|assert|case|go|defer|import"
    r"|from|use|with|while|for|match|when|puts|print|echo|is|as|of|typeof|let|const|var)\b"
)
_OWNER = re.compile(r"\s*(?:self\.|this\.|@|M\.|exports\.|module\.exports\.)")
_ASSIGNED = re.compile(r"\s*(?:=(?![=>~])|:=|\?=|<-|\??:(?!:))")
_GO_FIELD = re.compile(r" +[\w\[*]")
_METHOD = re.compile(r"(?:<[^()]*>)?\([^;]*\)(?:: [^;]+)? ?\{\s*$")
_IMPORT = re.compile(r"\s*(?:import|from|use|using|require|#include)\b")
_TYPED_LANGUAGES = frozenset(
    "c h cc cpp cxx hpp m mm java cs dart groovy js jsx ts tsx mjs php sol".split()  # noqa: SIM905
)


class Place(NamedTuple):
    """One occurrence of a name, with the rest of its line."""

    path: str
    name: str
    offset: int
    before: str
    after: str

    def role(self, tree: Tree) -> Role:
        return tree.derive(syntax_of, self.path).role_at(self.offset)

    def line(self, tree: Tree) -> int:
        return tree.text(self.path).count("\n", 0, self.offset) + 1

    @property
    def is_quoted(self) -> bool:
        """Whether the name is the whole of a string."""
        return self.before[-1:] in ("'", '"') and self.after[:1] == self.before[-1:]

    @property
    def is_declaration(self) -> bool:
        """A function, a type or a constant: something that a memory could mean by its bare name."""
        before, after = self.before, self.after
        if _LABELLED.fullmatch(before):
            return True
        if not before and (head := _HEADS.get(extension(self.path))) and after.startswith(head):
            return not self.name.isupper()  # That would be a macro.
        if before[-1:] not in " \t.:*&" or is_settings(self.path) or _IMPORT.match(before):
            return False
        if _KEYWORD.search(before[-60:]):
            return True
        is_wide = not before[:1].isspace() or self.name[0].isupper()  # Not a local variable.
        if _BINDING.search(before[-30:]):
            return is_wide and "require(" not in after
        if not before.strip():
            is_shell_function = not before and after.startswith("()") and "{" in after
            assigns = _ASSIGNED.match(after) and not after.rstrip().endswith(",")
            is_method = self._has_types and _METHOD.match(after)
            return bool(is_shell_function or is_method or (is_wide and assigns))
        if self._has_types and _TYPED.fullmatch(before) and not _STATEMENT.search(before):
            return after.startswith("(") or (is_wide and after.lstrip()[:1] in ("=", ";"))
        return False

    @property
    def is_member(self) -> bool:
        """A field, a variant or a key. Such lines also pass arguments, so this proves less."""
        before = self.before.removesuffix(self.before[-1:]) if self.is_quoted else self.before
        after = self.after[1:] if self.is_quoted else self.after
        start = before.strip()
        if start in ("", "-", "pub", "export", "readonly") or _OWNER.fullmatch(before):
            is_field = extension(self.path) == "go" and _GO_FIELD.match(after)
            is_variant = extension(self.path) == "rs" and self.name[0].isupper()
            is_variant = is_variant and after.strip() in (",", "{")
            return bool(_ASSIGNED.match(after) or is_field or is_variant)
        if extension(self.path) == "properties" and re.fullmatch(r"[\w.-]+\.", before):
            return after.lstrip().startswith("=")
        if is_settings(self.path):
            return start in ("[", "[[", "<", "{") or (self.is_quoted and after.startswith(":"))
        return self._has_types and start.startswith(("private ", "protected ", "public "))

    @property
    def _has_types(self) -> bool:
        return extension(self.path) in _TYPED_LANGUAGES


def syntax_of(tree: Tree, path: str) -> Syntax:
    return Syntax(path, tree.text(path))


def words_in(name: str) -> list[str]:
    """The words by which the files that hold a name are found."""
    return re.findall(r"\w+", name) or [name]


def places_in(tree: Tree, path: str, name: str) -> Iterator[Place]:
    text = tree.text(path)
    joiners = "_-" if "-" in name else "_"
    start, count = text.find(name), 0
    while start >= 0 and count < _MOST_IN_A_FILE:
        end = start + len(name)
        left, right = text[start - 1 : start] or " ", text[end : end + 1] or " "
        if not (left.isalnum() or left == "_" or right.isalnum() or right in joiners):
            before = text[max(start - _REACH, 0) : start].rpartition("\n")[2]
            yield Place(path, name, start, before, text[end : end + _REACH].partition("\n")[0])
            count += 1
        start = text.find(name, end)


def declaration_in(tree: Tree, path: str, name: str) -> Place | None:
    found = places_in(tree, path, name)
    return next((p for p in found if p.is_declaration and p.role(tree) == "code"), None)


def places(tree: Tree, name: str, is_read: Callable[[str], bool] = bool) -> Iterator[Place]:
    """A file that is named after it comes first, and tests come last."""
    stem = _squeezed(name)
    first, *others = map(tree.holders, words_in(name))
    holders = filter(set(first).intersection(*others).__contains__, first)

    def promise(path: str) -> tuple[bool, bool]:
        return stem not in _squeezed(path), is_test(path)

    for path in sorted(filter(is_read, holders), key=promise)[:_MOST_FILES]:
        yield from places_in(tree, path, name)


def _squeezed(name: str) -> str:
    return name.replace("_", "").lower()


def is_widespread(found: Iterable[Place], counts: Callable[[Place], bool] = bool) -> bool:
    """Whether so many files use a name that they cannot all be leftovers."""
    paths = set()
    for place in found:
        if place.path not in paths and counts(place):
            paths.add(place.path)
            if len(paths) > _LEFTOVERS:
                return True
    return False
