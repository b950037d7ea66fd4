"""What one file of code or settings defines, and which words it holds.

The facts follow from `language_of(path)` and the bytes alone, so they can be cached by blob id.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from hashlib import blake2s
from itertools import chain
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.text import decode
from aimem.store.verify.environment import find_environment
from aimem.store.verify.languages import find_language, language_of
from aimem.store.verify.syntax import DEEPEST, Deadline, Source, Span, lex, parse, unparsed
from aimem.store.verify.usage import find_usage

VERSION = 1  # Raise it when the same bytes come to give other facts, here or in `manifests`.
LARGEST = 2 * 2**20  # Anything larger is data, or was generated.
_LARGEST_PARSED = 2**20
_SECONDS = 2.0  # Ordinary code of the largest size takes less than half of this.
_MINIFIED_LINE = 20_000
_LONGEST_VALUE = 200
_LONGEST_LIST = 20_000
_WORD = re.compile(r"\w++(?:-\w++)*+")
_ESCAPE = re.compile(r"\\[nrt\\]")
_QUALIFIER = re.compile(r"::|->|[.#\\]|:(?=\w)")
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`\n]*+`)"""
_NUMBER = r"[-+]?(?:0[xXoObB][\da-fA-F_]++|\d[\d_]*+(?:\.\d++)?(?:[eE][-+]?\d++)?)"
_LITERAL = re.compile(
    rf"(?:[rbu@]?(?P<string>{_STRING})|(?P<number>{_NUMBER})(?:[iuf](?:\d++|size)|[LlUuFfDdMn]*+)"
    r"|(?P<word>(?i:true|false|null|none|nil))|:(?P<symbol>\w++))"
    r"(?:\.(?:to_string|to_owned|into)\(\)|\.freeze| as const)?"
)
# Calls that only dress a value up. `Duration::from_secs(5)` is not one: its name is the unit.
_WRAPPED = re.compile(
    r"(?:(?:[\w.]*\.)?(?:Field|field|Option|Some|Path|Final|int|float|u?int\d+|String::from))?"
    rf"\((?:default ?= ?)?({_STRING}|[^(),]++)(?:,.*)?\)"
)
_COLLECTION = re.compile(
    r"(?:new )?(?:&|vec!|(?:typing\.)?Literal|\[\.*\]\w+|\w*\[\]|(?:frozenset|set|tuple|array"
    r"|Set(?:<\w+>)?|\w+Of(?:<\w+>)?|(?:List|Set)\.of|Arrays\.asList|Object\.freeze|z\.enum)(?=\())?"
    r" ?(?P<words>%[wi]|~w)?[(\[{]{1,2}(?P<items>.*?)[)\]}]{1,2}(?: as const|\.freeze|a)?",
    re.DOTALL,
)
_ITEM = re.compile(rf"(?:{_STRING}|[^,|\"'`])++")
_LAYOUT = b" \t\n\f;"
_TRAILING_COMMA = re.compile(rb",(?=[)\]}>]|$)")
_END_OF_BLOCK = 0xE000  # Private characters, which no code is likely to hold.
# A definition's span takes these in only if a comment ends it.
_AFTER_THE_END = " \t\n" + "".join(map(chr, range(_END_OF_BLOCK, _END_OF_BLOCK + DEEPEST)))
_KEPT_IN_STRINGS = tuple(zip(" \t\n;,'", '\1\2\3\4\5"', strict=True))


class Definition(NamedTuple):
    """Something that a file names.

    The kinds are function, type, enum, variant, module, constant, field, parameter (one with a
    default), key (of a table or a settings file), command, case
    (a subcommand picked by hand), flag, env and env_prefix.
    """

    name: str
    kind: str
    parent: str = ""  # Dotted. For a command, case or flag, the subcommands above it.
    line: int = 0
    end_line: int = 0
    signature: str = ""
    body: str = ""  # A hash of all but its name, comments and layout.
    value: str = ""  # As the code spells it.
    items: tuple[str, ...] = ()  # If the value is a list or union of literals.

    @property
    def path(self) -> str:
        return f"{self.parent}.{self.name}" if self.parent else self.name


class Words(Mapping[str, int]):
    """The line on which each word first stands in one role. Few callers ask, so it is read late."""

    def __init__(self, read: Callable[[], Source], role: str) -> None:
        self._read, self._role = read, role

    def __getitem__(self, word: str) -> int:
        return self._lines[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    @cached_property
    def _lines(self) -> dict[str, int]:
        return _words(self._read(), self._role)


class Facts(NamedTuple):
    language: str
    complete: bool  # If not, the want of a definition proves nothing.
    definitions: tuple[Definition, ...]
    code: Mapping[str, int]
    strings: Mapping[str, int]
    comments: Mapping[str, int]

    def named(self, name: str, *kinds: str) -> list[Definition]:
        """The name may be qualified in any language's way: `Client.send`, `Client::send`."""
        dotted = "." + _QUALIFIER.sub(".", name).lstrip(".")

        def is_meant(definition: Definition) -> bool:
            paths = [definition.path]
            if definition.kind == "variant" and self.language in ("go", "c", "c++"):
                paths.append(f"{definition.parent.rpartition('.')[0]}.{definition.name}")
            return definition.name == name or any(f".{path}".endswith(dotted) for path in paths)

        found = [d for d in self.definitions if d.kind in kinds] if kinds else self.definitions
        return [each for each in found if name.endswith(each.name) and is_meant(each)]

    def members(self, of: Definition) -> list[str]:
        """An enum's variants, a type's members, a table's keys, a list's items or subcommands."""
        if of.kind in ("command", "case"):
            parent, kinds = f"{of.parent} {of.name}".strip(), ["command", "case"]
        else:
            parent, kinds = of.path, ["variant"]
            kinds += ["function", "type", "enum", "constant", "field", "key"] * (of.kind != "enum")
        inner = (d.name for d in self.definitions if d.parent == parent and d.kind in kinds)
        return list(dict.fromkeys(of.items or inner))

    def reads_env(self, name: str, *others: Facts) -> Definition | None:
        """By its whole name, or as a prefix here and a word of this file or of those others."""
        if whole := [d for d in self.definitions if d.kind == "env" and d.name == name]:
            return whole[0]
        for prefix in self.definitions:
            if prefix.kind == "env_prefix" and name.startswith(prefix.name):
                rest = squeezed(name.removeprefix(prefix.name))
                if rest and any(facts._spells(rest) for facts in (self, *others)):
                    return prefix
        return None

    def as_json(self) -> list[Any]:
        """Without the words, which are most of it and are seldom wanted."""
        return [self.language, self.complete, self.definitions]

    @classmethod
    def from_json(cls, stored: list[Any], path: str, content: bytes) -> Facts:
        language, complete, rows = stored[:3]
        definitions = tuple(Definition._make((*row[:-1], tuple(row[-1]))) for row in rows)
        reread = cache(lambda: _source_or_text(path, text_of(content) or ""))
        return cls(language, complete, definitions, *_tables(reread))

    def _spells(self, letters: str) -> bool:
        """`DB_HOST` may be `dbHost`, `db-host`, "db.host", or `host` in the table `db`."""
        nested = (d.parent.rpartition(".")[2] + d.name for d in self.definitions)
        values = (d.value for d in self.definitions)
        return letters in map(squeezed, (*self.code, *self.strings, *nested, *values))


def squeezed(name: str) -> str:
    """Its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name).lower()


def read_facts(path: str, content: bytes) -> Facts:
    """Whatever the bytes are, it ends in bounded time, with at least the words of a text."""
    language, text = language_of(path), text_of(content)
    if text is None:
        return Facts(language, False, (), {}, {}, {})
    deadline = Deadline(_SECONDS)
    with suppress(TimeoutError):
        source = read_source(path, text, deadline)
        definitions = _definitions(source, deadline)
        stretched = partial(Source, language, text, source.stretches)  # The rest is let go.
        return Facts(source.language, source.is_complete, definitions, *_tables(stretched))
    return Facts(language, False, (), *_tables(partial(unparsed, language, text)))


def _tables(read: Callable[[], Source]) -> list[Words]:
    return [Words(read, role) for role in ("code", "string", "comment")]


def _source_or_text(path: str, text: str) -> Source:
    try:
        return read_source(path, text)
    except TimeoutError:
        return unparsed(language_of(path), text)


def text_of(content: bytes) -> str | None:
    """With plain line ends. None for what is binary or huge."""
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    if len(content) > LARGEST or (b"\0" in content[:1024] and not is_wide):
        return None
    text = content.decode("utf-8-sig", "replace")
    if "\ufffd" in text:
        with suppress(InvalidInput):  # Comments in an unknown code page leave the code as it is.
            text = decode(content).text
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_source(path: str, text: str, deadline: Deadline | None = None) -> Source:
    """Raises `TimeoutError` for a text that is too costly to take apart."""
    name, deadline = language_of(path), deadline or Deadline(_SECONDS)
    language = find_language(name, text)
    is_minified = len(text) > _MINIFIED_LINE and text.count("\n") < len(text) // 1000
    if len(text) > _LARGEST_PARSED or is_minified:
        raise TimeoutError
    return parse(language, text, deadline) if language else lex(name, text, deadline)


def without_comments(path: str, text: str) -> str:
    """With blanks in their place. A text that is too costly to take apart is left as it is."""
    return _source_or_text(path, text).live


def literal(value: str) -> str | None:
    """A number, a string or a truth value without its dress. None for any other expression."""
    wrapped = _WRAPPED.fullmatch(value)
    if not (found := _LITERAL.fullmatch(wrapped[1].strip() if wrapped else value)):
        return None
    if string := found["string"]:
        return None if re.search(r"[$#]\{|\\\(", string) else string[1:-1]
    return found[found.lastgroup or 0]


def body_hash(text: str) -> str:
    """The same whatever the white space, semicolons and trailing commas."""
    kept = _TRAILING_COMMA.sub(b"", text.encode(errors="replace").translate(None, _LAYOUT))
    return blake2s(kept, digest_size=6).hexdigest()


def _words(source: Source, wanted: str) -> dict[str, int]:
    text = " ".join(
        source.text[start:end] if role == wanted else "\n" * source.text.count("\n", start, end)
        for start, end, role in source.stretches
    )
    lines = (_ESCAPE.sub(" ", text) if wanted == "string" else text).split("\n")
    numbered = zip(range(len(lines), 0, -1), map(_WORD.findall, reversed(lines)), strict=True)
    words = {word: line for line, found in numbered for word in found}
    for whole, line in [pair for pair in words.items() if "-" in pair[0]]:
        words |= {part: min(line, words.get(part, line)) for part in whole.split("-")}
    return {word: line for word, line in words.items() if len(word) <= _LONGEST_VALUE}


def _definitions(source: Source, deadline: Deadline) -> tuple[Definition, ...]:
    essence, live = _essence(source), source.live
    lists = {start for start, _ in source.marks.get("list", ())}
    found = []
    usage: dict[tuple[str, str], Span] = {}
    for span in chain(find_usage(source, deadline), find_environment(source)):
        deadline.check()
        first = usage.setdefault((span.kind, span.path), span)
        first.value = first.value if any(first.value) else span.value
    spans = [span for span in source.spans if span.kind != "local"]
    for span in sorted([*spans, *usage.values()], key=lambda span: span.start):
        deadline.check()
        start, end = span.value if span.kind != "function" else (0, 0)
        spelled = live[start:end].strip() if end - start <= _LONGEST_LIST else ""
        value = spelled
        if "\n" in spelled:
            value = " ".join(filter(None, map(str.strip, spelled.split("\n"))))
        if source.language in ("c", "c++"):  # A macro's value takes in the comment after it.
            value = re.sub(r"""\s//[^"]*$""", "", value).strip()
        elif source.language == "yaml" and "\n" in spelled and spelled[0] not in "[|>":
            value = ""  # Its keys and items are facts of their own.
        whole = essence[span.start : span.name_at[0]] + essence[span.name_at[1] : span.end]
        found.append(
            Definition(
                span.name,
                span.kind,
                span.parent,
                source.line(span.name_at[0]),
                source.line(span.start + max(len(live[span.start : span.end].rstrip()) - 1, 0)),
                _signature(span, live) if span.kind == "function" else "",
                body_hash(whole.rstrip(_AFTER_THE_END)),
                value if len(value) <= _LONGEST_VALUE else "",
                _items(spelled, start in lists, source.language) if spelled else (),
            )
        )
    return tuple(found)


def _essence(source: Source) -> str:
    """The text, such that to drop its white space drops the layout and nothing else."""
    live = quoted = source.live
    for layout, kept in _KEPT_IN_STRINGS:
        quoted = quoted.replace(layout, kept)
    text = "".join([(quoted if r == "string" else live)[a:b] for a, b, r in source.stretches])
    # Where only indentation says that a block has ended, the blank after it is made to say so.
    blocks = source.marks.get("block", ())
    ends = Counter(start + len(text[start:end].rstrip(" \t\n;")) for start, end in blocks)
    parts, position = [], 0
    for end, count in sorted(ends.items()):
        parts += [text[position:end], chr(_END_OF_BLOCK + count)]
        position = end + 1
    return "".join([*parts, text[position:]])


def _signature(span: Span, live: str) -> str:
    start = max(span.name_at[1], span.value[0])
    head = " ".join(live[start : min(span.head_end, start + 10 * _LONGEST_VALUE)].split())
    head = re.sub(r"(?<=[(\[]) |,? ?(?=[)\]])|^(?:async )?(?:function|func)? ?", "", head)
    return re.sub(r"(?:[ ;:=]|=>|\bend)+$", "", head)[: 2 * _LONGEST_VALUE]


def _items(value: str, is_list: bool, language: str) -> tuple[str, ...]:
    """Empty unless every item is a literal."""
    is_plain = language in ("yaml", "shell")  # Their strings need no quotes.
    if language == "yaml" and is_list and value.startswith("-"):
        items = [line.strip().removeprefix("- ") for line in value.split("\n") if line.strip()]
    elif (is_list or not is_plain) and (listed := _COLLECTION.fullmatch(value)):
        is_spaced = bool(listed["words"]) or language == "shell"
        items = listed["items"].split() if is_spaced else _ITEM.findall(listed["items"])
        is_plain |= is_spaced
    elif "|" in value and not is_plain and "||" not in value:
        items = _ITEM.findall(value)
    else:
        return ()
    found = []
    for item in filter(None, map(str.strip, items)):
        is_word = is_plain and not re.search(r"""^["'\[{|>]|:(?:\s|$)""", item)
        if (each := item if is_word else literal(item)) is None:
            return ()
        found.append(each)
    return tuple(found)
