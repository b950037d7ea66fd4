"""The query language, and its filters as conditions on rows `m` of the `memory` table."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.errors import QUERY_LIMIT, InvalidInput, byte_size
from aimem.store.base.model import PREFIX, STATES, parse_tier
from aimem.store.base.text import parse_since
from aimem.store.db.connection import Database
from aimem.store.db.queries import IS_ACTIVE, STATE
from aimem.store.db.scope import Scope
from aimem.store.search.index import path_key, stems, topic_key
from aimem.store.verify.verdicts import Verifier

_CONDITIONS = ("pinned", "stale", *STATES)
_PIECE = r'(!?)(?:(\w{1,5}):)?(?:"([^"]+)"|(\S+))'
_BY_NUMBER = "m.number IN (SELECT number FROM"
_TAGGED = _BY_NUMBER + " search_tag WHERE {})"
# A path matches at any depth, so `auth.py` and `src` both find `src/auth.py`.
_HOLDS_PATH = "instr('/' || {} || '/', '/' || ? || '/')"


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
    QUERY_LIMIT.enforce(byte_size(text))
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


class Condition(NamedTuple):
    sql: str
    params: tuple[Any, ...] = ()


def all_of(conditions: Iterable[Condition], joint: str = "AND") -> Condition:
    listed = list(conditions)
    sql = f" {joint} ".join(f"({condition.sql})" for condition in listed)
    return Condition(sql, tuple(param for condition in listed for param in condition.params))


def visible_and(scope: Scope, conditions: Sequence[Condition]) -> Condition:
    """What the checkout sees of the rows that meet all the conditions."""
    visible = scope.visible
    if any(_BY_NUMBER in condition.sql for condition in conditions):
        # Left alone, SQLite would walk the whole workspace and not the few rows that are named.
        visible = visible.replace("m.workspace IN", "+m.workspace IN")
    return all_of([Condition(visible), *conditions])


def negation(condition: Condition) -> Condition:
    return Condition(f"NOT coalesce({condition.sql}, 0)", condition.params)


def only_active(now: int) -> Condition:
    return Condition(IS_ACTIVE, (now,))


def with_ids(ids: Iterable[str]) -> Condition:
    return Condition("m.id IN (SELECT value FROM json_each(?))", (json.dumps(sorted(ids)),))


def with_topic(topic: str) -> Condition:
    return Condition(_TAGGED.format("kind = 'topic' AND name = ?"), (topic_key(topic),))


def conditions_of(
    scope: Scope, verifier: Verifier, directory: Path, query: Query, now: int
) -> list[Condition]:
    """Filters of one kind are alternatives. `is:stale` is left to whoever has the verdicts."""
    alternatives: dict[str, list[Condition]] = {}
    conditions = []
    for key, value, negated in query.filters:
        if (key, value) == ("is", "stale"):
            continue
        condition = condition_of(scope, verifier, directory, Filter(key, value), now)
        if negated:
            conditions.append(negation(condition))
        elif (key, value) == ("is", "pinned"):
            conditions.append(condition)
        else:
            alternatives.setdefault(key, []).append(condition)
    conditions += [all_of(listed, "OR") for listed in alternatives.values()]
    # Signs such as `=>` are not in the index, so they are sought as they stand.
    signs = [text for text in (query.text, *query.phrases) if text and not stems(text)]
    return conditions + [Condition("instr(m.text, ?)", (text,)) for text in signs]


def condition_of(
    scope: Scope, verifier: Verifier, directory: Path, wanted: Filter, now: int
) -> Condition:
    value = wanted.value.encode(errors="replace").decode()
    match wanted.key, value:
        case "tier", _:
            return Condition("m.tier = ?", (value,))
        case "topic", _:
            return _topic_or_task(value)
        case "task", _:
            return Condition("m.task = ? COLLATE NOCASE", (value,))
        case "by", _:  # `by:claude` also finds `claude-code`.
            writers = "instr('-' || lower(m.created_by || '-' || m.updated_by) || '-', ?)"
            return Condition(writers, (f"-{value.lower()}-",))
        case "file", _:
            return _about_file(scope, verifier, directory, value)
        case "since", _:
            return Condition("m.updated_at >= ?", (int(value),))
        case "id", _:
            return Condition("m.id >= ? AND m.id < ?", (value.lower(), value.lower() + "~"))
        case "is", "pinned":
            return Condition("m.pinned")
        case "is", "held":
            return Condition("m.state = 'held' OR m.pending IS NOT NULL")
        case _:
            return Condition(f"{STATE} = ?", (now, value))


def _topic_or_task(name: str) -> Condition:
    in_task = "SELECT number FROM memory WHERE task IS NOT NULL AND task = ? COLLATE NOCASE"
    sql = _TAGGED.format(f"kind = 'topic' AND name = ? UNION ALL {in_task}")
    return Condition(sql, (topic_key(name), name))


def _about_file(scope: Scope, verifier: Verifier, directory: Path, given: str) -> Condition:
    """Memories that name the file, stand in it, or name where it was before it moved."""
    path = path_key(_within_checkout(scope, directory, given))
    # A memory may know `src/auth.py` as just `auth.py`.
    named = f"kind = 'file' AND ({_HOLDS_PATH.format('name')} OR name = ?)"
    inside = f"source_path IS NOT NULL AND {_HOLDS_PATH.format('lower(source_path)')}"
    moved = "id IN (SELECT value FROM json_each(?))"
    rows = " UNION ALL SELECT number FROM memory WHERE ".join([named, inside, moved])
    params = (path, path.rpartition("/")[2], path, json.dumps(_moved_to(scope, verifier, path)))
    return Condition(_TAGGED.format(rows), params)


def _within_checkout(scope: Scope, directory: Path, given: str) -> str:
    if os.path.isabs(given) or given.partition("/")[0] in (".", ".."):
        with suppress(ValueError, OSError):
            return Path(os.path.realpath(directory / given)).relative_to(scope.root).as_posix()
    return given


def _moved_to(scope: Scope, verifier: Verifier, path: str) -> list[str]:
    moved = [id for id, status in verifier.known_statuses().items() if status == "moved"]
    return [
        memory.id
        for memory in verifier.checked(scope.memories_with("id", moved))
        for finding in memory.check.problems
        if any(f"/{path}/" in f"/{path_key(place or '')}/" for place in (finding.now, finding.path))
    ]


class MatchingRows:
    """The rows that meet a condition, at one revision."""

    def __init__(self, db: Database, _revision: int, where: Condition) -> None:
        self._db, self._where = db, where
        self._ordered: dict[str, list[int]] = {}

    def ordered(self, order: str) -> list[int]:
        if order not in self._ordered:
            self._ordered[order] = self._read(f"ORDER BY {order}")
        return self._ordered[order]

    @cached_property
    def members(self) -> frozenset[int]:
        known = list(self._ordered.values())
        return frozenset(known[0] if known else self._read(""))

    def _read(self, order: str) -> list[int]:
        rows = f"SELECT m.number FROM memory AS m WHERE {self._where.sql} {order}"
        sql = f"SELECT json_group_array(number) FROM ({rows})"
        numbers: list[int] = json.loads(self._db.value(sql, self._where.params))
        return numbers
