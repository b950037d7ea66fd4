"""The query language. Whatever is not a phrase, an exclusion or a filter is plain text."""

import re
from contextlib import suppress
from typing import NamedTuple

from aimem.store.base import limits
from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import PREFIX
from aimem.store.base.model import STATES, parse_tier
from aimem.store.base.times import parse_since

_CONDITIONS = ("pinned", "stale", *STATES)
_PIECE = r'(!?)(?:(\w{1,5}):)?(?:"([^"]+)"|(\S+))'


class Filter(NamedTuple):
    key: str
    value: str
    negated: bool = False


class Query(NamedTuple):
    text: str = ""  # The plain words.
    phrases: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()

    @property
    def stale(self) -> bool | None:
        """Whether it asks for stale memories, or for the others, if it does either."""
        return next((not f.negated for f in self.filters if f[:2] == ("is", "stale")), None)

    @property
    def names_a_state(self) -> bool:
        return any(f.key == "id" or (f.key == "is" and f.value in STATES) for f in self.filters)


def parse(text: str, now: float) -> Query:
    limits.QUERY.enforce(limits.byte_size(text))
    text = text.encode(errors="replace").decode().replace("\0", " ")
    if not any(mark in text for mark in ('"', "!", ":", PREFIX)):
        return Query(text.strip())
    plain, phrases, excluded, filters = [], [], [], []
    for piece in re.finditer(_PIECE, text):
        bang, key, quoted, bare = piece.groups()
        if not key and bare and bare.startswith(PREFIX) and _could_be_an_id(bare):
            filters.append(Filter("id", bare, bool(bang)))
        elif key and (value := _filter_value(key.lower(), quoted or bare.lstrip('"'), now)):
            filters.append(Filter(key.lower(), value, bool(bang)))
        elif bang and (quoted or bare[0].isalnum()):
            excluded.append(piece[0][1:])
        elif quoted:
            plain.append(key or "")
            phrases.append(quoted)
        else:
            plain.append(piece[0])
    return Query(" ".join(filter(None, plain)), tuple(phrases), tuple(excluded), tuple(filters))


def _could_be_an_id(word: str) -> bool:
    """Ids have digits, nearly always, where an identifier such as `ctx_manager` has none."""
    body = word.removeprefix(PREFIX)
    return body.isascii() and body.isalnum() and (len(body) == 12 or not body.isalpha())


def _filter_value(key: str, value: str, now: float) -> str | None:
    with suppress(InvalidInput):
        match key:
            case "topic" | "task" | "by" | "file":
                return value
            case "tier":
                return parse_tier(value)
            case "is" if value.lower() in _CONDITIONS:
                return value.lower()
            case "since" if not value.isdigit() or len(value) >= 9:  # `2` is half of `2h`.
                return str(parse_since(value, now))
    return None
