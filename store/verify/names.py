"""Where a name stands in code, and what defines it.

Parsing is dear. The line around a name picks the files that are worth it, and may show that the
name is there. Only a file's facts show that it is not.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from aimem.store.verify.facts import Definition
from aimem.store.verify.trees import File, Tree, is_settings, is_test

_REACH = 200  # Characters read on each side of a name.
_MOST_IN_A_FILE = 300
_MOST_FILES = 120
_MOST_PARSED = 6
_LEFTOVERS = 2
_WORD_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_COMMENT = re.compile(r"\s*+(?://|/?\*|--|<!--|#(?!\s*define|\[))")
_IMPORT = re.compile(r"\s*(?:import|from|use|using(?!\s+$)|require|alias|#include)\s")
_KEYWORD = re.compile(
    r"(?:\b(?:def\w*|fn|func?|function|sub|proc|procedure|subroutine|class|struct|enum|trait|actor"
    r"|interface|protocol|record|object|module|mod|namespace|union|message|service|rpc|newtype|data"
    r"|macro|macro_rules!|contract|model|type|typealias|typedef|using|const|static|val"
    r"|(?i:table|view|exists))\*?|\bfunc \([^()]*\))\s+(?:[\w.<>]+(?:\.|:|::))?$"
)
_OWNER = re.compile(r"\s*(?:self\.|this\.|M\.|(?:module\.)?exports\.)")
_USE = re.compile(
    r"[(=.]$|[(=]|\b(?:return|new|await|throw|raise|yield|else|if|in|not|and|or|assert|go|defer"
    r"|with|while|for|match|when|is|as|of|typeof|extends|implements)\b"
)
_BINDING = re.compile(
    r"\b(?:const|static|val|type|data|record|object|model|message|view|table)\s+$"
)
# What opens a comment or a string of several lines, and what closes it.
_BLOCKS = (
    *(("/*", "*/"), ("{-", "-}"), ("--[[", "]]"), ("\n=begin", "\n=end"), ("<!--", "-->")),
    *(("(*", "*)"), ("<#", "#>")),
)
_OPENS_A_BODY = re.compile(r"\)[^()]{0,80}\{\s*$")
_GIVEN = re.compile(r"""["']?\]?\s*+(?:=(?![=>~])|=>|:=|\?=|<-|\??:(?!:))""")
_NAMED_BY_A_STRING = re.compile(r"""\\?["']\]?\??\s*+[:=(]""")
_READS_ENVIRONMENT = re.compile(r"(?i)env|\$\{?$")
# How likely a line is to define a name.
_KEY, _MEMBER, _HEADING, _DECLARATION = 1, 2, 3, 4


class Place(NamedTuple):
    """One occurrence of a name, with the rest of its line."""

    path: str
    name: str
    offset: int
    before: str
    after: str

    def line(self, tree: Tree) -> int:
        return tree.text(self.path).count("\n", 0, self.offset) + 1

    @property
    def is_quoted(self) -> bool:
        """Whether the name is the whole of a string."""
        return self.before[-1:] in ("'", '"') and self.after[:1] == self.before[-1:]

    @property
    def is_comment(self) -> bool:
        """Whether its line plainly is one. Only the file's facts can say that it is not."""
        return bool(_COMMENT.match(self.before))

    @property
    def is_in_a_string(self) -> bool:
        return any(self.before.count(quote) % 2 for quote in '"`')

    def is_plain(self, tree: Tree) -> bool:
        """Whether nothing before it could have opened a comment or a string."""
        text, end = tree.text(self.path), self.offset
        if self.is_in_a_string or re.search(r"//|#(?!define)|--|'", self.before):
            return False
        if any(text.count(quote, 0, end) % 2 for quote in ('"""', "'''", "`")):
            return False
        return all(text.rfind(start, 0, end) <= text.rfind(stop, 0, end) for start, stop in _BLOCKS)

    @property
    def is_declaration(self) -> bool:
        """Whether it follows a word such as `def` or `class`."""
        return self.promise == _DECLARATION

    @property
    def is_heading(self) -> bool:
        """Whether its line may open a function or a type."""
        return self.promise >= _HEADING

    @property
    def is_defining(self) -> bool:
        return self.promise >= _MEMBER or (not self.before.strip() and self.after in ("", ","))

    @property
    def promise(self) -> int:
        """0 if its line cannot define the name, and otherwise the more the likelier."""
        return _promise(self.path, self.name, self.before, self.after)

    @property
    def is_text(self) -> bool:
        """Whether it is plainly in a comment or a string, and not the name of anything there."""
        if self.is_comment:
            return self.before.lstrip().startswith("//")
        is_named = self.is_declaration or _NAMED_BY_A_STRING.match(self.after)
        return not is_named and (self.is_quoted or self.before.count('"') % 2 == 1)

    def may_be_given(self, tree: Tree, value: str) -> bool:
        """Whether it could be set to the value, which is in lower case and has no underscore."""
        if self.is_text and not self.name.isupper():
            return False
        end = self.offset + len(self.name)
        is_finished = self.after.rstrip().endswith((";", "{")) and not self.is_text
        following = self.after if is_finished else tree.text(self.path)[end : end + 2 * _REACH]
        following = following.replace("_", "").lower()
        return value in following or value in following.replace(",", "")


@lru_cache(maxsize=2**15)  # A line stands in many versions of its file.
def _promise(path: str, name: str, before: str, after: str) -> int:
    if _COMMENT.match(before) or _IMPORT.match(before):
        return 0
    if before[-1:] not in '("' and _KEYWORD.search(before[-60:]):
        return _DECLARATION
    if name.isupper() and _READS_ENVIRONMENT.search(before[-40:]):
        return _HEADING
    is_given = _GIVEN.match(after)
    if _USE.search(before) and not _OWNER.fullmatch(before):
        return _KEY if is_given and (is_settings(path) or before[-1] != ".") else 0
    if after.startswith(("(", "<")):
        is_call = before.isspace() and after.rstrip().endswith((")", ");", "),"))
        return _HEADING if not is_call else _KEY if path.endswith((".go", ".rs")) else 0
    return _HEADING if is_given and not before else _MEMBER if is_given else _KEY


def parts_of(name: str) -> list[str]:
    """`lint-fix`, `lint:fix` and `lintFix` have the same."""
    return [part.lower() for part in _WORD_PARTS.findall(name)]


def words_in(name: str) -> list[str]:
    """The words by which the files that hold a name are found."""
    return re.findall(r"\w+", name) or [name]


def places_in(tree: Tree, path: str, name: str) -> list[Place]:
    return tree.file(path).derive(_places, name)


def _places(file: File, name: str) -> list[Place]:
    path, text = file.path, file.text
    joiners = "_-" if "-" in name else "_"
    found: list[Place] = []
    start = text.find(name)
    while start >= 0 and len(found) < _MOST_IN_A_FILE:
        end = start + len(name)
        left, right = text[start - 1 : start] or " ", text[end : end + 1] or " "
        if not (left.isalnum() or left == "_" or right.isalnum() or right in joiners):
            before = text[max(start - _REACH, 0) : start].rpartition("\n")[2]
            after = text[end : end + _REACH].partition("\n")[0]
            found.append(Place(path, name, start, before, after))
        start = text.find(name, end)
    return found


def files_with(tree: Tree, name: str, is_read: Callable[[str], bool] = bool) -> list[str]:
    """A file that is named after it comes first, and tests come last."""
    return list(islice(filter(is_read, tree.derive(_holders, name)), _MOST_FILES))


def _holders(tree: Tree, name: str) -> list[str]:
    stem = name.replace("_", "").lower()
    first, *others = map(tree.holders, words_in(name))
    holders = filter(set(first).intersection(*others).__contains__, first)

    def order(path: str) -> tuple[bool, bool]:
        return is_test(path), stem not in path.replace("_", "").lower()

    return sorted(holders, key=order)


def places(tree: Tree, name: str, is_read: Callable[[str], bool] = bool) -> Iterator[Place]:
    for path in files_with(tree, name, is_read):
        yield from places_in(tree, path, name)


def defined_in(tree: Tree, path: str, name: str) -> list[Definition]:
    """A name may be part of a longer one: of the key `pool.idle`, or of the module `Shop.Cart`."""
    if name not in tree.text(path):
        return []
    facts = tree.facts(path)
    found = [d for d in facts.definitions if d.name == name or d.name.endswith(f".{name}")]
    inner = (d for d in facts.definitions if d.kind == "module" and name in d.parent.split("."))
    found = found or [Definition(name, "module", "", d.line, d.line) for d in inner][:1]
    if found or facts.complete or name not in facts.code:
        return found
    # The language has no grammar, or the file could not be parsed whole.
    lines = [place.line(tree) for place in places_in(tree, path, name) if _declares(place)]
    return [Definition(name, "function", "", line, line) for line in lines[:1]]


def _declares(place: Place) -> bool:
    """A binding that is indented may be a function's own."""
    is_local = place.before[:1].isspace() and _BINDING.search(place.before) and place.name.islower()
    is_local = is_local or (place.before[:1].isspace() and place.before.endswith("const "))
    return place.is_declaration and not is_local and not is_settings(place.path)


def plain_definition(tree: Tree, found: Iterable[Place], *, keys: bool) -> Place | None:
    """The place that looks most like a definition or, with `keys`, like a key or a field."""
    best, best_rank = None, 0
    for place in islice(found, _MOST_IN_A_FILE):
        promise, is_given = place.promise, _GIVEN.match(place.after)
        if promise == _DECLARATION:
            rank = _DECLARATION * _declares(place)
        elif promise == _HEADING and not is_settings(place.path):
            rank = _HEADING * bool(is_given or _OPENS_A_BODY.search(place.after))
        else:
            rank = promise if keys and is_given and not is_test(place.path) else 0
        if rank > best_rank and place.is_plain(tree):
            best, best_rank = place, rank
            if rank == _DECLARATION:
                break
    return best


def likely_files(
    tree: Tree, name: str, is_read: Callable[[str], bool] = bool, *, keys: bool = True
) -> Iterator[str]:
    """Those that may define the name, the likeliest first. Without `keys`, as more than a key."""
    later: list[tuple[bool, bool, int, int, str]] = []
    count = 0
    for path in files_with(tree, name, is_read):
        promise = max((place.promise for place in places_in(tree, path, name)), default=0)
        if promise == _DECLARATION and not is_test(path) and count < _MOST_PARSED:
            count += 1
            yield path
        elif promise and (keys or (promise >= (_MEMBER if name[0].isupper() else _HEADING))):
            later.append((promise < _HEADING, is_test(path), -promise, len(later), path))
    yield from (path for *_, path in sorted(later)[: _MOST_PARSED // 2])


def definitions(
    tree: Tree, name: str, is_read: Callable[[str], bool] = bool
) -> Iterator[tuple[str, Definition]]:
    for path in likely_files(tree, name, is_read):
        yield from ((path, each) for each in defined_in(tree, path, name))


def is_live(tree: Tree, place: Place, *, in_strings: bool = True) -> bool:
    """A comment never keeps a name alive; a string does if the name could be read from it."""
    if place.is_comment and not place.before.lstrip().startswith(("*", "--")):
        return False
    facts = tree.facts(place.path)
    is_loaded = place.is_quoted or place.before.endswith(("$", "{", '"'))
    return place.name in facts.code or (in_strings and is_loaded and place.name in facts.strings)


def is_widespread(found: Iterable[Place], counts: Callable[[Place], bool] = bool) -> bool:
    """Whether so many files use a name that they cannot all be leftovers."""
    paths = set()
    for place in found:
        if place.path not in paths and counts(place):
            paths.add(place.path)
            if len(paths) > _LEFTOVERS:
                return True
    return False
