"""The files of a snapshot: how they are written, and the checks on those that arrive."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from aimem.store.base.errors import MB, InvalidInput, Limit
from aimem.store.base.model import GLOBAL, is_id
from aimem.store.db import tables
from aimem.store.db.scope import Scope, encode
from aimem.store.memories.events import PURGE, Event
from aimem.store.memories.fields import (
    clean_label,
    clean_time,
    shaped_fields,
    shaped_label,
    shaped_stamp,
)
from aimem.store.memories.workspaces import Lineage

FORMAT = 1
MANIFEST = "device.json"
STATEMENTS = "statements.jsonl"
FILE_NAME = r"device\.json|statements\.jsonl|events-[0-9a-f]{2}\.jsonl"
DEVICE = r"[0-9a-z]{12}"
BRANCH = rf"aimem/(global|ws_[0-9a-z]{{12}})/({DEVICE})"

SNAPSHOT = Limit("A snapshot", 500 * MB, "")
RECORD = Limit("An event or a manifest", 4 * MB, "")

_TRAVELLING = Event._fields[: Event._fields.index("workspace")]
_HASH = re.compile(r"[0-9a-f]{64}")
_SHAPES = {
    "id": _HASH,
    "parent": _HASH,
    "op": re.compile(r"[a-z_ -]{1,32}"),
    "device": re.compile(DEVICE),
    "batch": re.compile(r"[0-9a-z]{1,64}"),
    "git_commit": re.compile(r"[0-9a-f]{40,64}"),
    "diff_hash": _HASH,
    "payload_hash": _HASH,
    "salt": re.compile(r"[0-9a-f]{32}"),
}
_OPTIONAL = ("parent", "git_commit", "diff_hash", "salt")
_LONGEST_PATH = 4096
# Whatever the standard library makes of JSON that has the wrong shape.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
PUBLIC_KEY = r"ssh-ed25519 [A-Za-z0-9+/]{68}"


class Manifest(NamedTuple):
    """Who made a snapshot, and of which project. The signature covers it."""

    device: str
    name: str
    key: str
    former: list[str]  # Ids under which its store made events before.
    workspace: str
    project: str
    lineages: list[list[str | None]]  # The root commit and origin of each checkout.


class Whereabouts(NamedTuple):
    """How any clone finds a mirrored statement, whatever id it has there."""

    path: str
    key: str


def branch_name(workspace: str, device: str) -> str:
    return f"aimem/{workspace}/{device}"


def file_of(event: Event) -> str:
    """One of 256 files, so that a change rewrites little."""
    return f"events-{hashlib.sha256(event.memory.encode()).hexdigest()[:2]}.jsonl"


def statement_of(event: Event) -> Whereabouts | None:
    named = '"statement":' in (event.payload or "") and event.content().get("statement")
    return Whereabouts(**named) if named else None


def write_manifest(manifest: Manifest) -> bytes:
    return _lines([{"format": FORMAT, **manifest._asdict()}])


def write_events(events: Iterable[Event]) -> bytes:
    return _lines(dict(zip(_TRAVELLING, event, strict=False)) for event in events)


def write_statements(statements: Mapping[str, Whereabouts]) -> bytes:
    return _lines({"id": id, **statements[id]._asdict()} for id in sorted(statements))


def is_inside_workspace(path: str) -> bool:
    return not re.match(r"[/\\]|[A-Za-z]:", path) and ".." not in re.split(r"[/\\]", path)


def read_manifest(content: bytes) -> Manifest:
    try:
        fields = _parse(content)
        if fields.pop("format") != FORMAT:
            raise InvalidInput("it comes from a newer aimem-tui; upgrade this one")
        manifest = Manifest(**fields)
        _require(re.fullmatch(PUBLIC_KEY, manifest.key), "key")
        _require({type(manifest.former), type(manifest.lineages)} == {list}, "form")
        _require(all(re.fullmatch(DEVICE, id) for id in manifest.former), "former ids")
        _require(all(map(_is_label, (manifest.name, manifest.project))), "name")
        for root_commit, origin in manifest.lineages:
            _require({type(root_commit), type(origin)} <= {str, type(None)}, "lineage")
    except InvalidInput:
        raise
    except _MALFORMED as error:
        raise InvalidInput(f"its {MANIFEST} is malformed") from error
    return manifest


def read_event(line: bytes, workspace: str) -> Event:
    """An event, not yet trusted, if its hashes hold and it has the shape that we write."""
    try:
        fields = _parse(line)
        event = Event(**fields, workspace=workspace, subject=fields["memory"], trusted=False)
        for name, shape in _SHAPES.items():
            value = fields[name]
            _require(shape.fullmatch(value) if value is not None else name in _OPTIONAL, name)
        _require(is_id(event.memory), "memory id")
        _require(_is_label(event.author), "author")
        _require(event.session is None or _is_label(event.session), "session")
        _require((event.salt is None) == (event.payload is None), "salt")
        clean_time(event.time)
        if not event.is_intact():
            raise InvalidInput(f"event {event.id[:12]} does not match its hash")
        if event.payload is not None:
            _require(event.payload == encode(_shaped_content(event)), "payload")
    except InvalidInput:
        raise
    except _MALFORMED as error:
        raise InvalidInput("it is not an event") from error
    return event


def read_statement(line: bytes) -> tuple[str, Whereabouts]:
    try:
        fields = _parse(line)
        id = fields.pop("id")
        _require(is_id(id), "memory id")
        return id, _whereabouts(fields)
    except InvalidInput:
        raise
    except _MALFORMED as error:
        raise InvalidInput("it does not name a statement") from error


def _shaped_content(event: Event) -> dict[str, Any]:
    content = _parse((event.payload or "").encode())
    _require(type(content["set"]) is dict and (event.op != PURGE or not content["set"]), "fields")
    cleaned: dict[str, Any] = {"set": shaped_fields(content["set"])}
    if "merges" in content:
        cleaned["merges"] = [id for id in content["merges"] if _HASH.fullmatch(id)]
    if "stamp" in content:
        cleaned["stamp"] = shaped_stamp(content["stamp"])
    if "statement" in content:
        cleaned["statement"] = _whereabouts(content["statement"])._asdict()
    return cleaned


def _whereabouts(fields: Mapping[str, Any]) -> Whereabouts:
    path, key = found = Whereabouts(**fields)
    _require(0 < len(path) <= _LONGEST_PATH and is_inside_workspace(path), "path")
    _require(not re.search(r"[\0-\x1f\ud800-\udfff]", path), "path")
    _require(re.fullmatch(r"[0-9a-f]{32}", key), "text key")
    return found


def _is_label(value: object) -> bool:
    return shaped_label(value) == value


def _require(condition: object, what: str) -> None:
    if not condition:
        raise InvalidInput(f"its {what} is not valid")


def _finite(number: str) -> float:
    _require(abs(float(number)) < float("inf"), "number")
    return float(number)


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode


def _parse(content: bytes) -> Any:
    RECORD.enforce(len(content))
    return _decode(content.decode())


def _lines(records: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join([encode(record) + "\n" for record in records]).encode()


class Project(NamedTuple):
    """A workspace, or the global memories, as other devices can recognise it."""

    workspace: str
    name: str
    lineages: list[Lineage]

    @classmethod
    def here(cls, scope: Scope, workspace: str) -> Project:
        root, origin = tables.Checkout.root_commit, tables.Checkout.origin
        query = tables.Checkout.select(root, origin).distinct().filter(workspace=workspace)
        rows = scope.db.rows(query.order_by(root, origin))
        name = GLOBAL if workspace == GLOBAL else clean_label(scope.checkout.workspace.name)
        return cls(workspace, name, [Lineage(None, *row) for row in rows if any(row)])

    @classmethod
    def of(cls, manifest: Manifest) -> Project:
        lineages = [Lineage(None, *pair) for pair in manifest.lineages]
        return cls(manifest.workspace, manifest.project, lineages)

    @property
    def roots(self) -> set[str]:
        return {lineage.root_commit for lineage in self.lineages if lineage.root_commit}

    @property
    def origins(self) -> set[str]:
        return {lineage.origin for lineage in self.lineages if lineage.origin}

    def is_same(self, other: Project) -> bool:
        if self.workspace == other.workspace:
            return True
        if not self.lineages and not other.lineages:  # Outside git, only the name is left.
            return self.name == other.name
        if self.origins and other.origins and not self.origins & other.origins:
            return False  # A local clone, which has no origin, must not join two forks.
        return any(ours.matches(theirs) for ours in self.lineages for theirs in other.lineages)

    def is_unrelated(self, other: Project) -> bool:
        """Whether no commit or change of origin could make them the same."""
        return bool(self.roots and other.roots and not self.roots & other.roots)
