"""The fields that an event can set, and the one gate that every value passes on its way in.

Fingerprints of purged text are kept here too, so that nothing brings it back.
"""

import hashlib
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from aimem.store.base.errors import LABEL_LIMIT, MEMORY_LIMIT, InvalidInput, Limit, byte_size
from aimem.store.base.model import (
    KINDS,
    STATES,
    Memory,
    is_id,
    parse_choice,
    parse_relation,
    parse_tier,
    text_key,
)
from aimem.store.base.redaction import MARK, is_all_private, redact
from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.scope import meta

_Type = tuple[str, Callable[[Any], bool]]
_TEXT: _Type = "text", lambda value: value is None or type(value) is str
_FLAG: _Type = "true or false", lambda value: value is None or type(value) is bool
_NUMBER: _Type = "a whole number", lambda value: value is None or type(value) is int
_COUNT: _Type = "a count", lambda value: type(value) is int and 0 <= value < 2**31
_TEXTS: _Type = "a list of texts", lambda v: type(v) is list and all(type(i) is str for i in v)

# The types of the details that our code reads. An import or another device may say anything.
_TYPES: dict[str, _Type] = {
    **dict.fromkeys(("command", "cause", "signature", "fix"), _TEXT),  # Failures and lessons.
    **dict.fromkeys(("goal", "latest", "last", "wording"), _TEXT),  # Goals and summaries.
    **dict.fromkeys(("to", "task", "taken_by"), _TEXT),  # Handoffs.
    **dict.fromkeys(("expired_because", "superseded", "origin", "copy_of"), _TEXT),
    **dict.fromkeys(("open", "learned", "reported"), _FLAG),
    **dict.fromkeys(("exit_code", "asleep_from", "faded"), _NUMBER),
    **dict.fromkeys(("count", "sessions"), _COUNT),
    **dict.fromkeys(("files", "notes", "dropped", "later"), _TEXTS),
}
# Values are plain JSON. None puts a field back to what its source file says, or to its default.
Fields = dict[str, Any]

DEFAULTS: Fields = {"tier": "fact", "state": "active", "kind": "note"}  # The rest are empty.

_DEEPEST_JSON = 12
_LATEST_TIME = 2**37
MOST_ITEMS = 1000
_LARGEST_NUMBER = 2**63
# No agent can ask for these, and the user would not be shown them when asked to approve.
_NEVER_PENDING = ("pending", "retracted", "kind")
_SHORT = 40
_redact_label = lru_cache(maxsize=1 << 14)(redact)  # Names, topics and keys recur.

T = TypeVar("T")


def check_details(details: Mapping[str, Any]) -> None:
    """Any of them may be absent, whatever the memory's kind."""
    for name in details:
        if name in _TYPES and not _TYPES[name][1](details[name]):
            raise InvalidInput(f'The detail "{name}" must be {_TYPES[name][0]}.')


class Cleaned(dict[str, Any]):
    """Fields that have passed the gate, and need not again. Merging two gives a plain dict."""


def _prose(value: object, limit: Limit = MEMORY_LIMIT) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"Expected text, not {type(value).__name__}.")
    limit.enforce(byte_size(value))
    if not value.isascii():  # SQLite cannot hold the lone surrogates of undecodable bytes.
        value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value.replace("\r\n", "\n").replace("\0", "\ufffd").strip()


def _text(value: object) -> str:
    if text := _prose(value):
        return text
    raise InvalidInput("A memory needs some text.")


def shaped_label(value: object) -> str:
    return _label(value) if isinstance(value, str) else _prose(value)


@lru_cache(maxsize=1 << 14)  # An import says the same few topics and authors over and over.
def _label(text: str) -> str:
    return " ".join(_prose(text, LABEL_LIMIT).split())


def _items(value: Any, size: int | None = None) -> list[Any]:
    if not isinstance(value, list | tuple) or size not in (None, len(value)):
        raise InvalidInput(f"Expected a list{f' of {size}' if size else ''}.")
    if len(value) > MOST_ITEMS:
        raise InvalidInput(f"A list may hold at most {MOST_ITEMS:,} items.")
    return list(value)


def _topics(value: Any) -> list[str]:
    by_spelling: dict[str, str] = {}
    for topic in map(shaped_label, _items(value)):
        if topic:
            by_spelling.setdefault(topic.casefold(), topic)
    return list(by_spelling.values())


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput("Expected true or false.")
    return value


def clean_time(value: object) -> int:
    if type(value) is not int or not 0 <= value < _LATEST_TIME:
        raise InvalidInput("Expected a time in Unix seconds.")
    return value


def _json(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST_JSON:
        raise InvalidInput(f"Details may nest at most {_DEEPEST_JSON} deep.")
    if isinstance(value, Mapping):
        return {shaped_label(key): _json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json(item, depth + 1) for item in value]
    if not isinstance(value, int | float):
        return None if value is None else _prose(value)
    if not abs(value) < _LARGEST_NUMBER:  # SQLite's JSON has no NaN or Infinity either.
        raise InvalidInput("A number in the details or anchors is too large, or is not a number.")
    return value


def _mapping(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise InvalidInput("Details, and what an anchor saw, must each be an object.")
    return _json(value)


def _details(value: Any) -> Any:
    check_details(details := _mapping(value))
    return details


def _links(value: Any) -> list[list[str]]:
    links: dict[tuple[str, str], None] = {}
    for relation, target in (_items(link, 2) for link in _items(value)):
        if not isinstance(target, str) or not is_id(target):
            raise InvalidInput(f"A link must lead to a memory's id, not {str(target)[:40]!r}.")
        links[parse_relation(relation), target] = None
    return [list(link) for link in links]


def _anchors(value: Any) -> list[list[Any]]:
    return [
        [shaped_label(kind), _prose(subject), _flag(given), _mapping(seen)]
        for kind, subject, given, seen in (_items(anchor, 4) for anchor in _items(value))
    ]


def _pending(value: Any) -> list[Any]:
    by, changes = _items(value, 2)
    if (
        not isinstance(changes, Mapping)
        or any(name in changes for name in _NEVER_PENDING)
        or changes.get("pinned")
        or changes.get("text", "") is None
    ):
        raise InvalidInput("Expected, as pending, changes that an agent can ask for.")
    return [shaped_label(by), shaped_fields(changes)]


_CLEANERS: dict[str, Callable[[Any], Any]] = {
    "text": _text,
    "tier": parse_tier,
    "state": lambda value: parse_choice(value, STATES, "state"),
    "pinned": _flag,
    "rationale": _prose,
    "topics": _topics,
    "context": lambda value: list(filter(None, map(shaped_label, _items(value)))),
    "task": shaped_label,
    "kind": lambda value: parse_choice(value, KINDS, "kind"),
    "details": _details,
    "links": _links,
    "anchors": _anchors,
    "confirmed_at": clean_time,
    "expires_at": clean_time,
    "pending": _pending,
    "retracted": _flag,  # Its creation was undone.
}
# What an import may say of a memory's past, in place of the event's own author and time.
_STAMP_CLEANERS: dict[str, Callable[[Any], Any]] = {
    "created_by": shaped_label,
    "created_at": clean_time,
    "updated_by": shaped_label,
    "updated_at": clean_time,
    "session": shaped_label,
}


def _clean(values: Mapping[str, Any], cleaners: Mapping[str, Callable[[Any], Any]]) -> Fields:
    if unknown := values.keys() - cleaners.keys():
        raise InvalidInput(f"A memory has no field {min(map(str, unknown))[:40]!r}.")
    return {name: None if v is None else cleaners[name](v) for name, v in values.items()}


def shaped_fields(fields: Mapping[str, Any]) -> Fields:
    """The fields as plain JSON within their limits. Sync asks no more than this of an event, so
    that a stricter rule on secrets never turns away what an older release wrote."""
    return _clean(fields, _CLEANERS)


def shaped_stamp(stamp: Mapping[str, Any]) -> Fields:
    return {name: v for name, v in _clean(stamp, _STAMP_CLEANERS).items() if v is not None}


def clean_fields(fields: Mapping[str, Any]) -> Fields:
    """The fields in shape and without secrets, as this device writes them."""
    return fields if isinstance(fields, Cleaned) else Cleaned(_safe(shaped_fields, fields))


def clean_stamp(stamp: Mapping[str, Any]) -> Fields:
    return _safe(shaped_stamp, stamp)


def clean_text(value: object) -> str:
    if isinstance(value, str) and is_all_private(value):
        raise InvalidInput("All of it is between <private> tags, so there is nothing to store.")
    return _safe(_text, value)


def clean_label(value: object) -> str:
    return _safe(shaped_label, value)


def _safe(shape: Callable[[Any], T], value: object) -> T:
    shaped = shape(value)
    redacted = _redacted(shaped)
    return shaped if redacted == shaped else shape(redacted)  # The marks may pass a limit.


def _redacted(value: Any) -> Any:
    if isinstance(value, str):
        return _redact_label(value) if len(value) < _SHORT else redact(value)
    if isinstance(value, dict):
        return {_redacted(key): _redacted(item) for key, item in value.items()}
    return [_redacted(item) for item in value] if isinstance(value, list) else value


def is_same_value(name: str, one: Any, other: Any) -> bool:
    """Whether two values of a field mean the same, an unset one being its default."""
    return bool((one or DEFAULTS.get(name)) == (other or DEFAULTS.get(name)))


def differences(memory: Memory, fields: Mapping[str, Any]) -> Fields:
    """Those of the fields that would change the memory, cleaned."""
    held = clean_fields({name: getattr(memory, name) for name in fields})
    return {
        name: value
        for name, value in clean_fields(fields).items()
        if not is_same_value(name, value, held[name]) or (name == "anchors" and value != held[name])
    }


# In these scripts each letter counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u3041-\u30fa\u3400-\u9fff\uac00-\ud7af"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_PASSAGE = struct.Struct(">BBI16s")


def _fingerprinter(db: Database) -> Callable[[str], bytes]:
    key = bytes.fromhex(meta(db, "fingerprint_key"))
    return lambda text: hashlib.blake2b(text_key(text).encode(), key=key, digest_size=16).digest()


def remember_purged(db: Database, texts: Iterable[str]) -> None:
    fingerprint = _fingerprinter(db)
    db.run_many(queries.INSERT_FINGERPRINT, [(fingerprint(t),) for t in texts])


def purged_test(db: Database) -> Callable[[str], bool]:
    """A function that says whether a text, already cleaned, was purged."""
    known = {bytes(digest) for (digest,) in db.rows(queries.FINGERPRINTS)}
    fingerprint = _fingerprinter(db)
    return lambda text: bool(known) and fingerprint(text) in known


def _words(text: str) -> list[str]:
    return [word.casefold() for word in re.findall(_WORD, text)]


def _hint(word: str) -> int:
    return zlib.crc32(word.encode()) & 0xFF


def remember_passages(db: Database, texts: Iterable[str]) -> None:
    """Let purged texts be found inside longer ones.

    Each is kept as its fingerprint, after its count of words and one byte for the word at either
    end. That is enough to know where to look, and too little to tell the words from.
    """
    fingerprint = _fingerprinter(db)
    rows = [
        (
            _PASSAGE.pack(
                _hint(words[0]), _hint(words[-1]), len(words), fingerprint(" ".join(words))
            ),
        )
        for words in map(_words, texts)
        if words
    ]
    db.run_many(queries.INSERT_FINGERPRINT, rows)


def passage_eraser(db: Database) -> Callable[[str], str]:
    """A function that redacts purged passages, whatever their case, spacing and punctuation."""
    fingerprint = _fingerprinter(db)
    by_first: dict[int, list[tuple[int, int, bytes]]] = {}
    for (row,) in db.rows(queries.FINGERPRINTS):
        if len(row) == _PASSAGE.size:
            first, last, count, digest = _PASSAGE.unpack(row)
            by_first.setdefault(first, []).append((last, count, digest))

    def erase(text: str) -> str:
        words = _words(text) if by_first else []
        hints = list(map(_hint, words))
        found = [
            (start, start + count - 1)
            for start, hint in enumerate(hints)
            for last, count, digest in by_first.get(hint, ())
            if hints[start + count - 1 : start + count] == [last]
            and fingerprint(" ".join(words[start : start + count])) == digest
        ]
        places, kept, position = list(re.finditer(_WORD, text)) if found else [], [], 0
        for start, end in found:
            if places[start].start() >= position:
                kept += [text[position : places[start].start()], MARK]
            position = max(position, places[end].end())
        return "".join([*kept, text[position:]])

    return erase
