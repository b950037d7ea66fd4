"""Finds a file's comments, strings and definitions: by a grammar, or else by Pygments' tokens."""

from __future__ import annotations

import re
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from itertools import accumulate
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from aimem.store.verify.languages import Language

if TYPE_CHECKING:
    import tree_sitter
    from tree_sitter import Node

DEEPEST = 40  # Definitions within definitions.
# A pattern for one argument of a call.
ARGUMENT = r"""(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|\([^()]*+\)|\[[^\[\]]*+\]|[^,()\[\]{}"'\n])++"""
_DEEPEST_NODE = 400
_CHUNK = 8192  # Only a parser that is fed in pieces can be stopped.
_LONGEST_LEXED = 200_000
_LONGEST_NAME = 200
_BLANKS = b" " * 10 + b"\n" + b" " * 245  # A table that leaves only the line ends.
_ROLES = ("comment", "string", "code")
_ALL_BUT_BRACKETS = bytes(set(range(256)).difference(b"()[]{}"))
_MARKS = (*_ROLES, "closure", "list", "switch", "arm", "block", "decorated")
_KINDS = frozenset(
    {"function", "type", "enum", "variant", "module", "package", "extension"}
    | {"binding", "enumerated", "field", "parameter", "key"}
)
_WIDE = re.compile(r"[^\x01-\x7f]")
_SEPARATOR = re.compile(r"::|->|[.:\\]")
_CLOSURE = re.compile("func|lambda|closure")
_IMPORTED = re.compile(r"(?:require|await import)[ (\"']")
_SELF = ("self", "this", "$this", "cls")
_SETTINGS = (".env", ".ini", ".cfg", ".conf", ".properties", ".editorconfig", ".xcconfig")
_SETTING = re.compile(
    r"(?m)^[ \t]*+(?:(?P<comment>[#;].*+)|\[(?P<section>[^\]\n]++)\]"
    r"|(?:export )?(?P<name>[\w.-]++)[ \t]*+[=:][ \t]*+"
    r"""(?P<value>"[^"\n]*+"|'[^'\n]*+'|(?:[^\s#]\S*+|[ \t]++(?=[^\s#]))*+)"""
    r"[ \t]*+(?P<remark>#.*+)?)"
)
# In a language without a grammar, the words after which a name is being defined.
_DEFINERS = {
    word: kind
    for kind, words in {
        "function": "def defn defn- defmacro defmulti defun fn fun func function sub proc rpc",
        "type": "class struct trait interface object record message service mixin contract "
        "defrecord defprotocol deftype data newtype model",
        "enum": "enum",
        "module": "module namespace ns",
        "constant": "const val defonce defvar",
    }.items()
    for word in words.split()
}
_DEFINED = re.compile(
    rf"(?<![\w.$-])(?P<word>{'|'.join(_DEFINERS)})[ \t]++(?:\^\S++ ++)*+"
    r"(?P<name>[^\W\d][\w.?!*-]*+)"
    r"|^(?:export |final |static |const |\w++ (?=[A-Z])){0,4}\$?(?P<set>[^\W\d]\w*+)"
    r"(?= *+[:?]?=(?!=)|(?P<typed> ::)|(?P<clause>\([^\n]{0,200}\) ->))",
    re.MULTILINE,
)
# These stand in strings as well: SQL in any language, and Terraform's blocks.
_CREATED = re.compile(
    r"(?i)create (?:or replace |unique |virtual |materialized |temp\w* )?"
    r"(?:table|view|index|type|function|procedure|trigger)(?: if not exists)?\s++"
    r"""(?!if\b|on\b)(?:\w++\.)?[\\"`\[]{0,2}(?P<name>\w++)"""
)
_BLOCK = re.compile(r'(?m)^(?:variable|output|module|(?:resource|data) "\w++") "(?P<name>[\w-]++)"')
_GIVEN = re.compile(r"(?:: ?[\w\[\]]++)? *+[:?]?=(?![=>]) *+([^;\n]++)| ([-\d\"][^)\n]*+)\)")

Range = tuple[int, int]
Stretch = tuple[int, int, str]  # Its start, its end and its role.


@dataclass(slots=True)
class Span:
    """A definition, by its place in the text."""

    kind: str
    start: int
    end: int
    name: str = ""
    name_at: Range = (0, 0)
    parent: str = ""
    value: Range = (0, 0)
    head_end: int = 0  # Where a function's body starts.
    type: str = ""  # That of an enumerated constant.

    @property
    def path(self) -> str:
        return _joined(self.parent, self.name)


class Deadline:
    """It counts this thread's own time, so a busy machine gets the same facts as an idle one."""

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds
        self._earliest = time.monotonic() + seconds  # This clock is far cheaper to read.

    def has_passed(self, *_: object) -> bool:
        return time.monotonic() >= self._earliest and time.thread_time() > self._end

    def check(self) -> None:
        if self.has_passed():
            raise TimeoutError


@dataclass
class Source:
    """A file taken apart. All its texts have the same length, so one offset serves for each."""

    language: str
    text: str
    stretches: list[Stretch]
    spans: list[Span] = field(default_factory=list)
    marks: dict[str, list[Range]] = field(default_factory=dict)
    is_complete: bool = False

    @cached_property
    def live(self) -> str:
        """With the comments blanked."""
        return self._blanked("comment")

    @cached_property
    def bare(self) -> str:
        """With the strings blanked too."""
        return self._blanked("comment", "string")

    @cached_property
    def partners(self) -> dict[int, int]:
        """Where each bracket is closed, or was opened."""
        pairs, opened = {}, []
        for bracket in re.finditer(r"[(\[{]|([)\]}])", self.bare):
            if not bracket[1]:
                opened.append(bracket.start())
            elif opened:
                start = opened.pop()
                pairs[start], pairs[bracket.start()] = bracket.start(), start
        return pairs

    @property
    def is_program(self) -> bool:
        """Whether it is code, and was read with a grammar."""
        return self.language not in ("json", "yaml", "toml") and not self.language.startswith(".")

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def is_code(self, offset: int) -> bool:
        return self.bare[offset] == self.text[offset]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate([len(line) + 1 for line in self.text.split("\n")[:-1]])]

    @cached_property
    def _blanks(self) -> str:
        return self.text.encode("ascii", "replace").translate(_BLANKS).decode()

    def _blanked(self, *roles: str) -> str:
        text, blanks = self.text, self._blanks
        return "".join([(blanks if role in roles else text)[a:b] for a, b, role in self.stretches])


def _joined(outer: str, inner: str) -> str:
    return f"{outer}.{inner}" if outer and inner else outer or inner


def _stretches(marked: Iterable[Stretch], length: int) -> list[Stretch]:
    """Cuts the text into stretches, each with the role of the innermost mark around it."""
    cut, position = [], 0
    limit, role = length, "code"  # Of the innermost mark that is open,
    around: list[tuple[int, str]] = []  # and of those around it.
    outer_first = sorted([(start, -end, its_role) for start, end, its_role in marked])
    for start, minus_end, its_role in (*outer_first, (length, -length, "code")):
        while around and limit <= start:
            cut.append((position, limit, role))
            position, (limit, role) = limit, around.pop()
        if role != "comment":  # A docstring is a string as well.
            cut.append((position, start, role))
            around.append((limit, role))
            position, limit, role = start, -minus_end, its_role
    return [stretch for stretch in cut if stretch[0] < stretch[1]]


def unparsed(language: str, text: str) -> Source:
    return Source(language, text, [(0, len(text), "code")])


@cache
def _grammar(language: Language) -> tuple[tree_sitter.Language, tree_sitter.Query]:
    import tree_sitter  # A read with nothing changed must load no parser.

    module, _, function = language.grammar.partition(":")
    load = getattr(import_module(f"tree_sitter_{module}"), function or "language")
    grammar = tree_sitter.Language(load())
    return grammar, tree_sitter.Query(grammar, language.query)


def parse(language: Language, text: str, deadline: Deadline) -> Source:
    """Raises `TimeoutError` once the deadline has passed."""
    from tree_sitter import Parser, QueryCursor

    grammar, query = _grammar(language)
    # With one byte for each character, the tree's offsets are the text's.
    data = _WIDE.sub(lambda c: " " if c[0].isspace() else "x", f"{text}\n").encode()
    try:
        tree = Parser(grammar).parse(
            lambda at, _: data[at : at + _CHUNK], progress_callback=deadline.has_passed
        )
    except ValueError:
        raise TimeoutError from None
    cursor = QueryCursor(query)
    cursor.set_max_start_depth(_DEEPEST_NODE)
    matches = cursor.matches(tree.root_node, progress_callback=deadline.has_passed)
    deadline.check()

    marks: dict[str, list[Range]] = {mark: [] for mark in _MARKS}
    found: dict[int, Span] = {}
    length = len(text)
    for _, captures in sorted(matches, key=itemgetter(0)):
        for capture, nodes in captures.items():
            if capture in marks:
                place = nodes[0].byte_range
                marks[capture].append(place if place[1] <= length else (place[0], length))
            elif capture in _KINDS and (span := _span(capture, nodes[0], captures, text)):
                deadline.check()
                found.setdefault(span.name_at[0], span)
    roles = [(start, end, role) for role in _ROLES for start, end in marks[role]]
    source = Source(language.name, text, _stretches(roles, len(text)), marks=marks)
    source.is_complete = not (tree.root_node.has_error or _is_too_deep(source))
    source.spans = _nested(list(found.values()), source)
    if "CREATE " in text:
        source.spans += _labelled(_CREATED, source)
    return source


def _is_too_deep(source: Source) -> bool:
    depth = 0
    for bracket in source.bare.encode(errors="replace").translate(None, _ALL_BUT_BRACKETS):
        depth = depth + 1 if bracket in b"([{" else depth and depth - 1
        if depth > _DEEPEST_NODE // 5:  # A pair of brackets takes a few levels of the tree.
            return True
    return False


def _child(node: Node, *fields: str) -> Node | None:
    for name in fields:
        if child := node.child_by_field_name(name):
            return child
    return None


def _value(node: Node) -> Node | None:
    if value := _child(node, "value", "right", "default_value"):
        return value
    children = node.children
    after = next((children[i + 1 :] for i, child in enumerate(children) if child.type == "="), [])
    return next((child for child in after if not child.is_extra), None)


def _span(kind: str, node: Node, given: dict[str, list[Node]], text: str) -> Span | None:
    name = given["name"][0] if "name" in given else _child(node, "name", "key", "left")
    while name and name.type.endswith("declarator"):  # As in C's `*name[3]` and `name(void)`.
        if name.type == "function_declarator" and kind in ("binding", "field"):
            kind = "prototype"
        name = _child(name, "declarator") or next(reversed(name.named_children), None)
    if not name or not 0 < name.end_byte - name.start_byte <= _LONGEST_NAME:
        return None
    at = name.byte_range
    parent, own = _split(text[at[0] : at[1]].strip(), kind, name.type)
    span = Span(kind, node.start_byte, min(node.end_byte, len(text)), own, at, parent)
    if "owner" in given:
        span.parent = re.sub(r"\[.*|\W", "", text[slice(*given["owner"][0].byte_range)])
    value = given["value"][0] if "value" in given else None if kind == "function" else _value(node)
    if kind == "enumerated":
        type = _child(node, "type")
        span.type = text[slice(*type.byte_range)] if type else "" if value else "…"
    if value and value.type == "expression_list" and value.named_child_count == 1:
        value = value.named_children[0]
    elif value and value.type == "expression_list":  # `a, b = 1, 2`
        pairs = zip(node.named_children, value.named_children, strict=False)
        value = next((each for target, each in pairs if target == name), None)
    if value:
        span.value, span.end = value.byte_range, max(span.end, min(value.end_byte, len(text)))
    if kind in ("function", "prototype") or (value and _CLOSURE.search(value.type)):
        span.head_end = given["head"][0].end_byte if "head" in given else _head_end(node, value)
    return span if span.name else None


def _head_end(node: Node, value: Node | None) -> int:
    if body := _child(value or node, "body", "value"):
        return body.start_byte
    bodies = (child for child in node.children if child.type in ("function_body", "{"))
    return next((body.start_byte for body in bodies), node.end_byte)


def _split(name: str, kind: str, node_type: str) -> tuple[str, str]:
    """What a name is qualified by, and the name itself. No name for what is computed."""
    if name.isidentifier():
        return "", name
    if node_type == "dotted_key":
        parts = [part.strip("\"'") for part in re.findall(r"""(?:"[^"]*"|'[^']*'|[\w-]+)""", name)]
    elif kind == "key" or name[:1] in "\"'" or node_type == "keyword":
        parts = [name.strip(":[]").strip("\"'")]
    elif kind == "binding" and re.search(r"[(\[]", name):
        parts = [""]
    else:
        plain = re.sub(r"<.*>|^[&:]+(?:mut )?|[\s`]", "", name)
        parts = _SEPARATOR.split(plain.replace("@", "self.", kind == "binding"))
    *qualifiers, last = parts or [""]
    return ".".join(qualifiers), last if kind == "key" else last.lstrip("$#@")


def _nested(spans: list[Span], source: Source) -> list[Span]:
    """Gives each its parent, and the kind that follows from where it stands."""
    closures = set(source.marks["closure"])
    decorated = {end: start for start, end in sorted(source.marks["decorated"])}
    anonymous = [Span("closure", *place) for place in closures]
    kept: list[Span] = []
    around: list[Span] = []
    # Within so many of those: the ones that have a name, and whether any is a function.
    inside: dict[int, tuple[list[Span], bool]] = {0: ([], False)}
    package = ""
    for span in sorted(spans + anonymous, key=lambda span: (span.start, -span.end)):
        while around and (around[-1].end < span.end or around[-1].start == span.start):
            around.pop()
        if len(around) >= DEEPEST:
            source.is_complete = False
            continue
        named, is_local = inside[len(around)]
        if span.kind == "package":
            span.kind, package = "module", span.path
        elif span.parent in _SELF or (span.kind == "field" and is_local and not span.parent):
            owners = [outer for outer in named if outer.kind in ("type", "enum", "module")]
            span.parent = owners[-1].path if owners else package
            span.kind = "field" if span.kind == "binding" else span.kind
        elif span.kind == "binding" and is_local and span.parent and span.value not in closures:
            continue  # It sets a field of some other object.
        else:
            span.parent = _joined(named[-1].path if named else package, span.parent)
            span.kind = _placed_kind(span, is_local, named[-1].kind if named else "", source)
        if span.value in closures and span.kind != "parameter":
            span.kind = "function"
        is_decorated = span.kind in ("function", "type", "enum") and span.end in decorated
        if is_decorated and all(outer.start != decorated[span.end] for outer in around):
            span.start = min(span.start, decorated[span.end])
        around.append(span)
        is_local = is_local or span.kind in ("function", "closure")
        inside[len(around)] = [*named, span] if span.name else named, is_local
        if span.kind not in ("closure", "extension"):
            kept.append(span)
    _gather_variants(kept)
    return kept


def _placed_kind(span: Span, is_local: bool, within: str, source: Source) -> str:
    if span.kind == "prototype":
        return "local" if is_local else "function"
    if span.kind not in ("binding", "enumerated", "field"):
        return span.kind
    if (is_local and source.language != "shell") or _IMPORTED.match(source.text, *span.value):
        return "local"
    before = source.bare[max(span.name_at[0] - 60, 0) : span.name_at[0]].rpartition("\n")[2]
    if is_local:
        is_global = not re.search(r"\b(?:local|declare) ", before)
        return "constant" if is_global and span.name.isupper() else "local"
    if span.kind == "field" or within in ("type", "enum", "extension"):
        is_fixed = span.name.isupper() or re.search(r"\bconst |\bstatic (?:final|let|read)", before)
        return "constant" if is_fixed and any(span.value) else "field"
    return "constant"


def _gather_variants(spans: list[Span]) -> None:
    """Go has no enums, but constants of a type made for them. One without a value repeats."""
    types = {span.name: span for span in spans if span.kind == "type"}
    type = ""
    for span in spans:
        type = type if span.type == "…" else span.type
        if span.kind == "constant" and type in types:
            span.kind, span.parent, types[type].kind = "variant", types[type].path, "enum"


def lex(language: str, text: str, deadline: Deadline) -> Source:
    """For a file without a grammar. `language` is its extension."""
    if language in _SETTINGS:
        return _settings(language, text)
    source = Source(language, text, _stretches(_tokens(language, text, deadline), len(text)))
    for found in _DEFINED.finditer(source.bare):
        group = "name" if found["name"] else "set"
        given = _GIVEN.match(source.live, found.end(), found.end() + 2 * _LONGEST_NAME)
        is_function = found["typed"] or found["clause"]  # As Haskell and Erlang have them.
        kind = _DEFINERS.get(found["word"], "function" if is_function else "constant")
        span = Span(kind, *found.span(), name_at=found.span(group))
        span.parent, _, span.name = found[group].rstrip(".").rpartition(".")
        if given and (kind == "constant" or given[2]):
            span.kind, span.value, span.end = (
                "constant",
                given.span(given.lastindex or 0),
                given.end(),
            )
        source.spans.append(span)
    if language in (".tf", ".hcl"):
        source.spans += _labelled(_BLOCK, source)
    if language == ".sql" or "CREATE " in text:
        source.spans += _labelled(_CREATED, source)
    return source


def _labelled(pattern: re.Pattern[str], source: Source) -> list[Span]:
    """In a file of another language, "create table of contents" is English unless it shouts."""
    return [
        Span("type", *found.span(), found["name"], found.span("name"))
        for found in pattern.finditer(source.live)
        if pattern is _BLOCK or source.language == ".sql" or found[0].startswith("CREATE")
    ]


def _settings(language: str, text: str) -> Source:
    comments, spans, section = [], [], ""
    for found in _SETTING.finditer(text):
        groups = [group for group in ("comment", "remark") if found[group]]
        comments += [(*found.span(group), "comment") for group in groups]
        if found["section"]:
            section = found["section"][:_LONGEST_NAME]
            spans.append(Span("key", *found.span(), section, found.span("section")))
        elif name := found["name"]:
            place = (found.start("name"), found.end("value"))
            spans.append(
                Span("key", *place, name, found.span("name"), section, found.span("value"))
            )
    return Source(language, text, _stretches(comments, len(text)), spans, is_complete=True)


@cache
def _lexers() -> dict[str, list[str]]:
    """By extension. Pygments' own look-up compiles a thousand file patterns."""
    from pygments.lexers import get_all_lexers

    names: dict[str, list[str]] = {".cljc": ["Clojure"], ".bb": ["Clojure"], ".edn": ["Clojure"]}
    for name, _, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns:
            names.setdefault(f".{pattern.removeprefix('*.').lower()}", []).append(name)
    return names


def _tokens(language: str, text: str, deadline: Deadline) -> Iterator[Stretch]:
    from pygments.lexers import find_lexer_class

    lexers: list[Any] = [find_lexer_class(name) for name in _lexers().get(language, ())]
    if not lexers or len(text) > _LONGEST_LEXED:
        for comment in re.finditer(r"(?m)^[ \t]*+(?:#|//|;|--)\s.*|<!--(?s:.*?)(?:-->|\Z)", text):
            yield comment.start(), comment.end(), "comment"
        return
    lexer = max(lexers, key=lambda lexer: lexer.analyse_text(text[:2000]) + lexer.priority)
    start = 0
    for token, value in lexer(stripnl=False).get_tokens(text):
        deadline.check()
        end = min(start + len(value), len(text))
        kind = str(token).removeprefix("Token.").removeprefix("Literal.")
        if kind.startswith(("Comment", "String.Doc")) and "Preproc" not in kind:
            yield start, end, "comment"
        elif kind.startswith("String") and kind != "String.Symbol":
            yield start, end, "string"
        start = end
