"""A memory on its way in, and reading its values from JSON or front matter."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from aimem.store.base.errors import (
    BRACKET_LIMIT,
    LINE_LIMIT,
    MEMORY_LIMIT,
    RECORD_LIMIT,
    SOURCE_LIMIT,
    InvalidInput,
    Limit,
    byte_size,
)
from aimem.store.base.model import Memory, Relation, Tier, text_key
from aimem.store.base.redaction import without_private
from aimem.store.base.text import count_line_ends, parse_instant, split_lines
from aimem.store.db.scope import encode
from aimem.store.documents.front_matter import as_list, read_front_matter

_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
_TIERS: dict[str, Tier] = {
    **dict.fromkeys(("decision", "decisions", "adr"), "decision"),
    **dict.fromkeys(("ephemera", "session", "scratch", "working", "episodic"), "ephemera"),
}
_RELATIONS: dict[str, Relation] = {
    **dict.fromkeys(("supersedes", "replaces"), "supersedes"),
    **dict.fromkeys(("contradicts", "conflicts_with"), "contradicts"),
    **dict.fromkeys(("derived_from", "based_on"), "derived-from"),
}
# Kinds that say no more than the tier does.
_PLAIN_KINDS = ("fact", "facts", "note", "manual", "semantic", "decision", "decisions", "ephemera")
_BETWEEN = re.compile(r"[\s,\ufeff]*+")  # Files that were joined together have a BOM each.
_START = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:\{|\[\s*+[{\[]|\]\s*+\Z))')
_FENCE = re.compile(r"\s*+```\w*+")
_DECODER = json.JSONDecoder(strict=False)
_PAGE = SOURCE_LIMIT._replace(subject="A Markdown file")
_FRONT_MATTER = Limit("Front matter", 4 * MEMORY_LIMIT.size, "Shorten it.")
_DEEPEST = 16
_MOST_EVENTS = 10_000  # Of the YAML parser, which is slow.


@contextmanager
def at(place: str) -> Iterator[None]:
    """Says where in the input a refusal arose."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


@lru_cache(maxsize=512)
def _plain(key: object) -> str:
    return str(key).strip().lower().replace("_", "").replace("-", "").replace(" ", "")


def _split(names: str) -> list[str]:
    is_list = names.startswith("[") and names.endswith("]")  # One that was written out as text.
    return as_list(names[1:-1]) if is_list else re.split(r"[,;]", names)


class Values:
    """An object whose keys match in any letter case or spelling: `expires_at`, `ExpiresAt`."""

    def __init__(self, given: object, place: str) -> None:
        if not isinstance(given, Mapping):
            raise InvalidInput(f"{place}: Expected an object, not {str(given)[:40]!r}.")
        self.place = place
        self._given = {_plain(key): value for key, value in given.items()}
        self.repeats_a_key = len(self._given) < len(given)

    def __contains__(self, key: str) -> bool:
        return _plain(key) in self._given

    def has_only(self, keys: frozenset[str]) -> bool:
        return self._given.keys() <= keys

    def get(self, *keys: str) -> Any:
        """The value of the first key that has one. `a.b` reaches inside `a`."""
        for key in keys:
            value = self._given.get(_plain(key))
            if value is None and "." in key:
                outer, inner = key.split(".", 1)
                if isinstance(nested := self.get(outer), Mapping):
                    value = Values(nested, self.place).get(inner)
            if value is not None and value != "":
                return value
        return None

    def text(self, *keys: str) -> str | None:
        value = self.get(*keys)
        if isinstance(value, list | Mapping):
            raise self._refusal(keys[0], "Expected text, not a list or an object.")
        # Some readers cut a text into several fields.
        return None if value is None else without_private(str(value)).strip() or None

    def word(self, *keys: str) -> str:
        return (self.text(*keys) or "").lower()

    def flag(self, key: str) -> bool | None:
        word = self.word(key)
        if word and word not in _YES + _NO:
            raise self._refusal(key, f"Expected true or false, not {word[:40]!r}.")
        return word in _YES if word else None

    def instant(self, *keys: str) -> int | None:
        value = self.get(*keys)
        if value is None:
            return None
        try:
            return parse_instant(value.isoformat() if isinstance(value, date) else str(value))
        except InvalidInput as error:
            raise self._refusal(keys[0], str(error)) from None

    def items(self, *keys: str) -> list[Any]:
        """A list, though a single item may stand alone."""
        value = self.get(*keys)
        if not isinstance(value, list):
            return [] if value is None else [value]
        RECORD_LIMIT.enforce(len(value), self.place)
        return value

    def objects(self, key: str) -> list[Values]:
        return [Values(v, f"{self.place}, {key} {n}") for n, v in enumerate(self.items(key), 1)]

    def labels(self, *keys: str) -> list[str]:
        """A list of names, or one string with commas or semicolons between them."""
        value = self.get(*keys)
        items = _split(without_private(value)) if isinstance(value, str) else self.items(*keys)
        if any(isinstance(item, list | Mapping) for item in items):
            raise self._refusal(keys[0], "Expected a list of names.")
        return [name for item in items if item is not None and (name := str(item).strip())]

    def _refusal(self, key: str, cause: str) -> InvalidInput:
        return InvalidInput(f"{self.place}: {key}: {cause}")


class Record(NamedTuple):
    place: str  # File and line, for messages.
    fields: Mapping[str, Any]  # As an event's. A field that the file does not speak of is absent.
    stamp: Mapping[str, Any] = {}
    id: str | None = None  # Ours, if the file was exported by us.
    names: Sequence[str] = ()  # What other records' links call it.
    links: Sequence[tuple[str, str]] = ()  # The relation in the file's words, and a name or id.
    anchors: Sequence[str] = ()  # As `--anchor` takes them.
    is_global: bool = False
    mirrored_from: str | None = None  # The file that it was a statement of, when exported.
    reworded: bool = False  # Whether the text of such a statement was edited after the export.
    version: str | None = None  # What `version_of` gave for the memory, when exported.


def version_of(memory: Memory) -> str:
    """Tells a memory's versions apart, even within one second, and is the same in every store."""
    names = (
        "text",
        "tier",
        "state",
        "pinned",
        "topics",
        "rationale",
        "task",
        "expires_at",
        "links",
    )
    return text_key(encode([getattr(memory, name) for name in names]))[:8]


def tier_of(*kinds: str | None) -> Tier:
    """Our tier for another tool's words for the kind of a note."""
    known = (_TIERS.get((kind or "").lower()) for kind in kinds)
    return next(filter(None, known), "fact")


def kind_topics(*kinds: str | None) -> list[str]:
    """Another tool's kinds, kept as topics where they say more than our tier."""
    return [kind for kind in kinds if kind and kind.lower() not in _PLAIN_KINDS]


def relation_of(word: str) -> Relation:
    return _RELATIONS.get(word.strip().lower().replace(" ", "_").replace("-", "_"), "relates")


def stamp_of(
    author: str | None, created: int | None, updated: int | None = None, session: str | None = None
) -> dict[str, Any]:
    return {
        "created_by": author,
        "updated_by": author,
        "created_at": created or updated,
        "updated_at": updated or created,
        "session": session,
    }


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text))


def unfenced(text: str) -> str:
    """JSON that was copied out of a chat, without its code fence and on the same lines."""
    opening = _FENCE.match(text)
    if opening and text.rstrip().endswith("```") and _START.match(text, opening.end()):
        inside = text[opening.end() :].rstrip().removesuffix("```")
        return text if "\n```" in inside else "\n" * opening[0].count("\n") + inside
    return text


def read_objects(name: str, text: str) -> list[Values]:
    BRACKET_LIMIT.enforce(text.count("{") + text.count("["), name)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    objects, line, counted = [], 1, 0
    try:
        for start, value in _values(text):
            line, counted = line + text.count("\n", counted, start), start
            objects.append(Values(value, f"{name}:{line}"))
            RECORD_LIMIT.enforce(len(objects), name)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()}, column {error.colno}"
        raise InvalidInput(f"{name}:{error.lineno}: This is not valid JSON ({cause}).") from None
    except RecursionError:
        raise InvalidInput(f"{name}: The JSON nests too deeply. Give a list of objects.") from None
    except InvalidInput:
        raise
    except ValueError:  # Python refuses to read an integer of thousands of digits.
        raise InvalidInput(f"{name}: A number after line {line} is too long to read.") from None
    return objects


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its position. An outer array is stepped through, to know its items' lines."""
    position, in_array = 0, False
    while (position := _skip(text, position)) < len(text):
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
        else:
            value, end = _DECODER.raw_decode(text, position)
            yield position, value
            position = end
    if in_array:
        raise json.JSONDecodeError("The file ends before its closing ]", text, position)


def _skip(text: str, position: int) -> int:
    skipped = _BETWEEN.match(text, position)
    return skipped.end() if skipped else position


class MarkdownFile(NamedTuple):
    name: str
    text: str
    front: Values  # As YAML where it is that, and otherwise read line by line.
    flaw: str | None  # Why it is not YAML.
    body: str
    warnings: list[str]  # Its reader adds each place that can be read in more than one way.

    @classmethod
    def read(cls, name: str, text: str) -> MarkdownFile:
        _PAGE.enforce(byte_size(text), name)
        LINE_LIMIT.enforce(count_line_ends(text), name)
        lines = split_lines(text)
        front = read_front_matter(lines)
        _FRONT_MATTER.enforce(len(front.text), name)
        values, flaw = front.values, None
        try:
            values = _load_yaml(name, front.text) if front.text else {}
        except InvalidInput as error:
            flaw = str(error)
        body = "\n".join(lines[front.length :]).strip()
        return cls(name, text, Values(values, name), flaw, body, [])

    def names(self, *keys: str) -> list[str]:
        """What a wiki link may call this page: a value of those keys, or the end of its path."""
        parts = PurePath(self.name).with_suffix("").parts
        paths = ["/".join(parts[-count:]) for count in (3, 2, 1)]
        return [*filter(None, map(self.front.text, keys)), *paths]


def _load_yaml(name: str, text: str) -> Any:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    try:
        depth = 0
        for count, event in enumerate(YAML(typ="safe", pure=True).parse(text)):
            if count > _MOST_EVENTS:
                raise ValueError("it has too many values")
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            # Either lets a few lines stand for more than memory holds.
            if depth > _DEEPEST or isinstance(event, events.AliasEvent):
                raise ValueError("it nests too deeply, or uses an alias")
        values = YAML(typ="safe", pure=True).load(text)
        if not isinstance(values, dict):
            raise ValueError("it is not a list of keys and values")
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}:{mark.line + 2 if mark else 2}"
        cause = getattr(error, "problem", None) or error
        raise InvalidInput(f"{place}: The front matter is not valid YAML ({cause}).") from None
    return values
