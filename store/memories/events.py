"""Events, the hashes that seal them, and what one memory's chain of them adds up to."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aimem.store.base.model import (
    AUDIT,
    TITLED,
    UPKEEP,
    Anchor,
    Link,
    Memory,
    Pending,
    Source,
    text_key,
)
from aimem.store.db import queries
from aimem.store.db.connection import Database, damaged_error
from aimem.store.db.scope import encode
from aimem.store.memories.fields import DEFAULTS, Fields, is_same_value

PURGE = "purge"
COPY_OF = "copy_of"  # The detail of a pruned duplicate that holds `copy_mark` of the kept one.
_HASHED = slice(1, 12)  # From `memory` to `payload_hash`.
# Two devices may well disagree on these; neither is anything for a person to settle.
_NEVER_IN_CONFLICT = ("anchors", "confirmed_at")
# Of a stranger's memory the user sees the words. No other part is for any of our code to act on.
_DISARMED: dict[str, Any] = {
    **{"state": "held", "pinned": False, "kind": "note", "task": None, "expires_at": None},
    **{"anchors": (), "links": (), "details": {}, "pending": None},
}


class Event(NamedTuple):
    """One change to one memory.

    The payload is a JSON object: `set`, the fields that change; `merges`, further parents that
    concurrent events left; `stamp`, authors and times kept by an import; and `statement`, the
    path and text key by which another device finds a mirrored statement.
    """

    id: str
    memory: str
    parent: str | None
    op: str
    author: str
    session: str | None
    device: str
    time: int
    batch: str
    git_commit: str | None
    diff_hash: str | None
    payload_hash: str
    salt: str | None
    payload: str | None
    workspace: str
    subject: str
    trusted: bool

    def expected_id(self) -> str:
        return hashlib.sha256(encode(self[_HASHED]).encode()).hexdigest()

    def is_intact(self) -> bool:
        """Whether both hashes hold. A purged event has only its id left to check."""
        return self.id == self.expected_id() and (
            self.payload is None or self.payload_hash == hash_payload(self.salt or "", self.payload)
        )

    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.payload) if self.payload else {}
        return content


def hash_payload(salt: str, payload: str) -> str:
    """Salted, so that the hash which outlives a purge cannot confirm a guess at the text."""
    return hashlib.sha256((salt + payload).encode()).hexdigest()


def insert_events(db: Database, events: Iterable[Event]) -> None:
    """Store the events that are new. The caller projects their subjects before it commits."""
    db.insert_many("INSERT OR IGNORE INTO event", Event._fields, events)


def select_events(db: Database, query: Any) -> list[Event]:
    """The events of a query on `tables.Event`."""
    columns = [query.model._meta.fields[name] for name in Event._fields]
    return [Event(*row) for row in db.rows(query.select(*columns))]


def load_chains(db: Database, workspace: str, subjects: Iterable[str]) -> dict[str, list[Event]]:
    """Each subject's events, in no set order."""
    chains: dict[str, list[Event]] = defaultdict(list)
    sql = queries.EVENTS_OF.format(columns=", ".join(Event._fields))
    for event in map(Event._make, db.rows_in(sql, (workspace,), subjects)):
        if not event.is_intact():  # Building on it would spread the damage.
            raise damaged_error(db.path, f"event {event.id[:12]} does not match its hash")
        chains[event.subject].append(event)
    return chains


class MirroredText(NamedTuple):
    """What a source file says of a mirrored memory. Events are laid over it."""

    checkout: int
    source: Source
    fields: Fields
    author: str
    time: int


class Step(NamedTuple):
    event: Event
    content: dict[str, Any]

    @property
    def fields(self) -> Fields:
        fields: Fields = self.content.get("set", {})
        return fields

    @property
    def parents(self) -> list[str]:
        return [self.event.parent, *self.content.get("merges", ())] if self.event.parent else []


class Chain:
    """A memory's events in the order in which they take effect, whatever order they came in."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.all_steps = _in_order([Step(event, event.content()) for event in events])
        self.steps = [step for step in self.all_steps if step.event.trusted]
        self.purged = any(step.event.op == PURGE for step in self.steps)

    def fields(self) -> Fields:
        return fold_fields(self.steps)

    @property
    def is_from_stranger(self) -> bool:
        """Whether only a device that is not trusted has given the memory any text."""
        return "text" not in self.fields() and "text" in fold_fields(self.all_steps)

    def heads(self) -> list[str]:
        """The trusted events that nothing follows, the one that is served last."""
        followed = {parent for step in self.steps for parent in step.parents}
        return [step.event.id for step in self.steps if step.event.id not in followed]

    def conflicts(self) -> dict[str, list[Step]]:
        """For each field on which concurrent events disagree, those events; the served one last."""
        if len(self.heads()) < 2 and not any("merges" in step.content for step in self.steps):
            return {}
        bits = {step.event.id: 1 << n for n, step in enumerate(self.all_steps)}
        ancestors: dict[str, int] = {}
        latest: dict[str, list[Step]] = defaultdict(list)
        for step in self.all_steps:
            before = 0
            for parent in step.parents:
                before |= bits.get(parent, 0) | ancestors.get(parent, 0)
            ancestors[step.event.id] = before
            for name in step.fields if step.event.trusted else ():
                latest[name] = [s for s in latest[name] if not bits[s.event.id] & before] + [step]
        return {
            name: rivals
            for name, rivals in latest.items()
            if name not in _NEVER_IN_CONFLICT
            and not all(is_same_value(name, r.fields[name], rivals[0].fields[name]) for r in rivals)
        }

    def memory(
        self, id: str, workspace: str, statement: MirroredText | None = None
    ) -> Memory | None:
        """The memory as it now stands, or None where there is nothing to show."""
        if self.purged:
            return None
        if statement or len(self.steps) == len(self.all_steps) or not self.is_from_stranger:
            conflicted = len(self.steps) > 1 and bool(self.conflicts())
            return fold(id, workspace, self.steps, statement, conflicted=conflicted)
        held = fold(id, workspace, self.all_steps)
        return held and replace(held, **_DISARMED)


def copy_mark(kept: Memory) -> str:
    """Its id, and a hash that changes when it is reworded or moves to another file."""
    path = kept.source.path if kept.source else ""
    return f"{kept.id} {text_key(f'{path} {kept.text}')[:8]}"


def chain_of(db: Database, memory: Memory) -> Chain:
    return Chain(load_chains(db, memory.workspace, [memory.id])[memory.id])


def _in_order(steps: list[Step]) -> list[Step]:
    """Parents before children; of two siblings, the greater id's whole branch comes last."""
    if len(steps) < 2:
        return steps
    by_id = {step.event.id: step for step in steps}
    children: dict[str, list[str]] = defaultdict(list)
    waiting = {id: {p for p in step.parents if p in by_id} for id, step in by_id.items()}
    for id, parents in waiting.items():
        for parent in parents:
            children[parent].append(id)
    ready = sorted((id for id, parents in waiting.items() if not parents), reverse=True)
    ordered = []
    while ready:
        id = ready.pop()
        ordered.append(by_id[id])
        for child in sorted(children[id], reverse=True):
            waiting[child].remove(id)
            if not waiting[child]:
                ready.append(child)
    return ordered


def fold_fields(steps: Sequence[Step]) -> Fields:
    fields: Fields = {}
    for step in steps:
        fields.update(step.fields)
    return {name: value for name, value in fields.items() if value is not None}


def fold(
    id: str,
    workspace: str,
    steps: Sequence[Step],
    statement: MirroredText | None = None,
    *,
    conflicted: bool = False,
) -> Memory | None:
    fields = fold_fields(steps)
    if statement:  # The file stays the truth for its text and context.
        said = {name: value for name, value in statement.fields.items() if value is not None}
        replaced = fields.get("details", {}).get("superseded")
        if fields.get("state") == "superseded" and replaced not in (None, text_key(said["text"])):
            del fields["state"]
        recorded = {k: v for k, v in fields.get("details", {}).items() if k != TITLED}
        details = said.get("details", {}) | recorded
        fields = said | fields | {"text": said["text"], "context": said.get("context")}
        fields["details"] = details
    if not fields.get("text") or fields.get("retracted"):
        return None
    fields = DEFAULTS | fields
    anchors, pending = fields.get("anchors"), fields.get("pending")
    return Memory(
        id=id,
        text=fields["text"],
        tier=fields["tier"],
        state=fields["state"],
        pinned=fields.get("pinned", False),
        rationale=fields.get("rationale") or None,
        topics=tuple(fields.get("topics") or ()),
        context=tuple(fields.get("context") or ()),
        task=fields.get("task") or None,
        kind=fields["kind"],
        details=fields.get("details") or {},
        workspace=workspace,
        source=statement.source if statement else None,
        links=tuple(Link(*link) for link in fields.get("links") or ()),
        anchors=None if anchors is None else tuple(Anchor(*anchor) for anchor in anchors),
        confirmed_at=fields.get("confirmed_at"),
        expires_at=fields.get("expires_at"),
        pending=Pending(*pending) if pending else None,
        conflicted=conflicted,
        **_provenance(steps, statement),
    )


def _provenance(steps: Sequence[Step], statement: MirroredText | None) -> dict[str, Any]:
    first = statement or steps[0].event
    found: dict[str, Any] = {
        "created_by": first.author,
        "created_at": first.time,
        "updated_by": first.author,
        "updated_at": first.time,
        "session": None if statement else steps[0].event.session,
    }
    for step in steps:
        event, fields = step.event, step.fields
        housekeeping = (event.author == UPKEEP or event.op == AUDIT) and "text" not in fields
        if not housekeeping and fields.keys() != {"pending"}:
            found["updated_by"], found["updated_at"] = event.author, event.time
        if "text" in fields or fields.get("confirmed_at"):
            found["commit"] = event.git_commit
        found |= step.content.get("stamp", {})
    return found
