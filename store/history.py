"""Events as people read them, and taking them back: log, undo, rollback and revert."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from peewee import fn

from aimem.store.base.errors import InvalidInput, UnknownMemory
from aimem.store.base.model import GLOBAL, PREFIX, UPKEEP, Actor, Memory
from aimem.store.base.text import count_memories, iso, one_line, parse_since, plural
from aimem.store.db import tables
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.batch import Batch
from aimem.store.memories.events import (
    PURGE,
    Chain,
    Event,
    Step,
    fold_fields,
    load_chains,
    select_events,
)
from aimem.store.memories.fields import DEFAULTS, Fields, is_same_value
from aimem.store.memories.writer import Change, Part, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.sources.write import Reversion
from aimem.store.verify.verdicts import Verifier

_BOOKKEEPING = ("anchors", "details", "kind")
_LONGEST_WORD_DIFF = 4000  # Words; past this, matching them is too slow to wait for.
UNDO, ROLLBACK = "undo", "rollback"
# What makes a version of a memory, as against its pin, its state or its place among others.
_CONTENT = ("text", "rationale", "topics", "task", "anchors")
_SWITCHES = {
    "pinned": ("pinned", "unpinned"),
    "retracted": ("taken back", "brought back"),
    "pending": ("a change waits for approval", "nothing waits for approval"),
    "confirmed_at": ("confirmed", "confirmation taken back"),
}
Time = str | float  # An instant, or how long ago: `2h`.


class Recorded(NamedTuple):
    workspace: str
    id: str
    is_purged: bool = False


def find_recorded(scope: Scope, id: str) -> Recorded:
    """By id or prefix. One that is shown wins over those undone, rolled back or purged."""
    try:
        memory = scope.find(id)
    except UnknownMemory:
        prefix = PREFIX + id.strip().lower().removeprefix(PREFIX)
        span = (prefix, prefix + "~")
        event = tables.Event
        hidden = scope.db.rows(
            event.select(
                event.workspace, event.subject, fn.MAX(event.trusted & (event.op == PURGE))
            )
            .where(event.workspace.in_([scope.workspace, GLOBAL]), event.subject.between(*span))
            .group_by(event.workspace, event.subject)
            .limit(2)
        )
        # Mirrored statements have no events, yet may be why the prefix is ambiguous.
        shown = scope.read(tables.visible(scope).where(m.id.between(*span)).limit(1))
        if len(hidden) != 1 or shown or prefix == PREFIX:
            raise
        return Recorded(*hidden[0])
    return Recorded(memory.workspace, memory.id)


class FieldChange(NamedTuple):
    field: str
    before: Any
    after: Any


class Entry(NamedTuple):
    """One event, with the memory's text at that point; None once it is purged."""

    id: str
    memory: str
    parent: str | None
    op: str
    author: str
    session: str | None
    device: str
    time: int
    batch: str
    commit: str | None
    diff_hash: str | None
    trusted: bool
    text: str | None
    changes: tuple[FieldChange, ...]


class EventFilter(NamedTuple):
    """Which events: all of this workspace's and the global ones, unless narrowed."""

    memory: str | None = None
    by: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None

    def events(self, scope: Scope, limit: int = 0) -> list[Event]:
        """Newest first."""
        event = tables.Event
        narrowing = [
            (self.memory, event.subject == self.memory),
            (self.by, event.author.collate("NOCASE") == self.by),
            (self.session, fn.instr(event.session, self.session) == 1),
            (self.since, event.time >= self.since),
            (self.until, event.time <= self.until),
        ]
        query = event.select().where(
            event.workspace.in_([scope.workspace, GLOBAL]),
            *(condition for given, condition in narrowing if given is not None),
        )
        newest = query.order_by(event.time.desc(), event.seq.desc())
        return select_events(scope.db, newest.limit(limit or None))


def chains_of(db: Database, events: Iterable[Event]) -> Iterator[tuple[str, str, Chain]]:
    """The workspace, id and whole chain of each memory that the events touch."""
    subjects: dict[str, set[str]] = defaultdict(set)
    for event in events:
        subjects[event.workspace].add(event.subject)
    for workspace, ids in subjects.items():
        for id, chain in load_chains(db, workspace, ids).items():
            yield workspace, id, Chain(chain)


def entries(scope: Scope, selection: EventFilter, limit: int) -> list[Entry]:
    events = selection.events(scope, limit)
    subjects = {event.subject for event in events}
    mirrored = {m.id: m.text for m in scope.memories_with("id", subjects) if m.source}
    told = {
        entry.id: entry
        for _, id, chain in chains_of(scope.db, events)
        for entry in _tell(chain, mirrored.get(id))
    }
    return [told[event.id] for event in events if event.id in told]


def _tell(chain: Chain, mirrored_text: str | None) -> Iterator[Entry]:
    fields: dict[str, Any] = {"text": mirrored_text}
    for step in chain.all_steps:
        event = step.event
        changes = field_changes(fields, step.fields)
        after = fields | step.fields
        if event.trusted or not fields["text"]:
            fields = after
        yield Entry(
            id=event.id,
            memory=event.subject,
            parent=event.parent,
            op=event.op,
            author=event.author,
            session=event.session,
            device=event.device,
            time=event.time,
            batch=event.batch,
            commit=event.git_commit,
            diff_hash=event.diff_hash,
            trusted=bool(event.trusted),
            text=after["text"],
            changes=changes,
        )


def field_changes(now: Mapping[str, Any], written: Mapping[str, Any]) -> tuple[FieldChange, ...]:
    """What writing these fields changes, as far as a person would care."""
    return tuple(
        FieldChange(name, _or_default(name, now.get(name)), _or_default(name, value))
        for name, value in written.items()
        if name not in _BOOKKEEPING and not is_same_value(name, now.get(name), value)
    )


def _or_default(name: str, value: Any) -> Any:
    return DEFAULTS.get(name) if value is None else value


def diff_words(before: str, after: str) -> list[tuple[Literal["same", "removed", "added"], str]]:
    """The two texts as one run of pieces, each kept, removed or added."""
    old, new = (re.findall(r"\s+|\w+|[^\w\s]", text) for text in (before, after))
    if len(old) + len(new) > _LONGEST_WORD_DIFF:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    pieces: list[tuple[Literal["same", "removed", "added"], str]] = []
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = "".join(old[old_from:old_to]), "".join(new[new_from:new_to])
        pieces += [("same", added)] if tag == "equal" else [("removed", removed), ("added", added)]
    return [piece for piece in pieces if piece[1]]


class Clash(NamedTuple):
    """Fields that are left as they are, because somebody has changed them since."""

    memory: str
    fields: tuple[str, ...]
    by: str

    def __str__(self) -> str:
        return f"{self.memory}: {self.by} has since changed its {', '.join(self.fields)}"


class Inverse(NamedTuple):
    changes: list[Change]
    clashes: list[Clash]
    effects: dict[str, tuple[FieldChange, ...]]  # By memory.


def invert(db: Database, actor: Actor, events: Sequence[Event], op: str) -> Inverse:
    """What takes these events back. Undo and rollback differ only in which they choose."""
    chosen = {event.id for event in events}
    inverse = Inverse([], [], {})
    for workspace, id, chain in chains_of(db, events):
        if chain.purged or not any(step.event.id in chosen for step in chain.steps):
            continue
        first = chain.steps[0]
        created = first.event.id in chosen and "text" in first.fields
        fields, kept = (_uncreate if created else _restore)(chain, chosen)
        if not actor.is_user and chain.fields().get("pinned") and fields.keys() - {"pending"}:
            fields, kept = {}, ["pinned"]
        if fields:
            statement = next(
                (s.content["statement"] for s in chain.steps if "statement" in s.content), None
            )
            inverse.changes.append(Change(workspace, id, op, fields, statement=statement))
            inverse.effects[id] = field_changes(chain.fields(), fields)
        if kept:
            inverse.clashes.append(_clash(id, chain.steps, kept))
    return inverse


def _uncreate(chain: Chain, chosen: Collection[str]) -> tuple[Fields, list[str]]:
    """Retract a memory, unless somebody else has made it their own since."""
    now = chain.fields()
    if now.get("retracted"):
        return {}, []
    own = fold_fields([s for s in chain.steps if s.event.id in chosen or s.event.author == UPKEEP])
    kept = [name for name in now | own if not is_same_value(name, now.get(name), own.get(name))]
    return ({}, kept) if kept else ({"retracted": True}, [])


def _restore(chain: Chain, chosen: Collection[str]) -> tuple[Fields, list[str]]:
    """Give each field that the chosen events wrote the value that it would have without them."""
    others: Fields = {}
    wrote: dict[str, tuple[Any, Any]] = {}
    authors = {UPKEEP} | {step.event.author for step in chain.steps if step.event.id in chosen}
    last_writes: dict[str, Event] = {}
    for step in chain.steps:
        last_writes |= dict.fromkeys(step.fields, step.event)
        if step.event.id in chosen:
            wrote |= {name: (others.get(name), value) for name, value in step.fields.items()}
        else:
            others |= step.fields
    now = chain.fields()
    fields, kept = {}, []
    for name, (before, written) in wrote.items():
        if now.get(name) == before:
            continue
        # Somebody else may have come to the same value since, by a choice of their own.
        is_ours = last_writes[name].author in authors or last_writes[name].op in (UNDO, ROLLBACK)
        if is_ours and is_same_value(name, now.get(name), written):
            fields[name] = before
        elif not is_same_value(name, now.get(name), before):
            kept.append(name)
    if "text" in kept:  # Anchors belong to the wording that they were read from.
        fields.pop("anchors", None)
    return fields, kept


def _clash(id: str, steps: Sequence[Step], names: Sequence[str]) -> Clash:
    last = next(step for step in reversed(steps) if step.fields.keys() & names)
    spoken = {"pinned": "pin", "expires_at": "expiry", "confirmed_at": "confirmation"}
    shown = [name for name in names if name != "anchors"] or names
    return Clash(id, tuple(spoken.get(name, name) for name in shown), last.event.author)


class Reversal(NamedTuple):
    """What an undo or a rollback did, or would do."""

    label: str
    changed: tuple[Memory, ...] = ()  # As they stand afterwards.
    removed: tuple[Memory, ...] = ()  # Their creation is taken back.
    files: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    skipped_files: tuple[str, ...] = ()
    effects: Mapping[str, tuple[FieldChange, ...]] = {}  # What changes in each memory, by id.
    kept: bool = False  # A file could not be put back, so nothing was undone and the undo waits.

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each thing that is left as it is."""
        return (*map(str, self.clashes), *self.skipped_files)


def _describe(scope: Scope, label: str, inverse: Inverse) -> Reversal:
    """All that can be said before the inverse is recorded."""
    retracted = [change.id for change in inverse.changes if change.fields.get("retracted")]
    removed = _oldest_first(scope.memories_with("id", retracted))
    return Reversal(label, removed=removed, clashes=tuple(inverse.clashes), effects=inverse.effects)


def _apply(batch: Batch, label: str, inverse: Inverse) -> Reversal:
    before = _describe(batch.writer, label, inverse)
    batch.record(inverse.changes)
    after = batch.writer.memories_with("id", [change.id for change in inverse.changes])
    return before._replace(changed=_oldest_first(after))


def _oldest_first(memories: Iterable[Memory]) -> tuple[Memory, ...]:
    return tuple(sorted(memories, key=lambda memory: (memory.created_at, memory.id)))


def _version(id: str, steps: Sequence[Step], event_prefix: str) -> Fields:
    named = [n for n, step in enumerate(steps) if step.event.id.startswith(event_prefix.lower())]
    if len(named) != 1:
        raise InvalidInput(
            f"{event_prefix[:64]!r} names {len(named) or 'none'} of the events of {id}. "
            f"`aimem log {id}` lists them."
        )
    return fold_fields(steps[: named[0] + 1])


def describe_change(change: FieldChange) -> str:
    """Such as "state: active → expired". Text is better shown by `diff_words`."""
    field, before, after = change
    if field in _SWITCHES:
        return _SWITCHES[field][not after]
    if field == "expires_at":
        return f"expires {iso(after)}" if after else "no longer expires"
    return f"{field}: {f'{_value(before)} → ' if before else ''}{_value(after) or 'none'}"


def _value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(" ".join(item) if isinstance(item, list) else item for item in value)
    return one_line(str(value or ""), 80)


def describe_reversal(reversal: Reversal) -> str:
    """Such as "2 memories restored, 1 file restored"."""
    counts = [
        reversal.changed and f"{count_memories(len(reversal.changed))} restored",
        reversal.removed and f"{count_memories(len(reversal.removed))} removed",
        reversal.files and f"{plural(len(reversal.files), 'file')} restored",
    ]
    return ", ".join(count for count in counts if isinstance(count, str)) or "no memory changed"


class History(Part):
    """`store.history`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror

    def log(
        self,
        id: str | None = None,
        *,
        by: str | None = None,
        session: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int = 100,
    ) -> list[Entry]:
        """The events of one memory, or of the workspace, newest first. A `limit` of 0 is none."""
        memory = find_recorded(self._writer, id).id if id else None
        selection = EventFilter(memory, by, session, self._instant(since), self._instant(until))
        return entries(self._writer, selection, limit)

    def _instant(self, time: Time | None) -> int | None:
        return None if time is None else parse_since(time, self._writer.clock())

    def undo(self, *, skip: bool = False) -> Reversal | None:
        """Take back the caller's latest deliberate batch, files included; None if there is none.

        If a file cannot be put back, nothing changes and the undo is `kept`, unless `skip` is set.
        """
        self._to_write()
        batch = Batch(self._writer, UNDO, "final")
        latest = (
            tables.Batch.select(tables.Batch.id, tables.Batch.label, tables.Batch.beyond_events)
            .filter(workspace=self._writer.workspace, author=self._writer.actor.name, undone=False)
            .order_by(tables.Batch.seq.desc())
            .limit(1)
        )
        while True:
            with self._writer.db.writing():
                if not (found := self._writer.db.rows(latest)):
                    return None
                id, label, beyond_events = found[0]
                files = Reversion(self._writer, id)
                if files.stuck and not skip:
                    return Reversal(label, skipped_files=tuple(files.stuck), kept=True)
                events = select_events(self._writer.db, tables.Event.select().filter(batch=id))
                inverse = invert(self._writer.db, self._writer.actor, events, UNDO)
                reversal = _apply(batch, label, inverse)
                files.write(self._mirror.home)
                self._writer.db.run(tables.Batch.update(undone=True).where(tables.Batch.id == id))
            if files.paths:
                self._mirror.refresh()
                changed = self._writer.memories_with(
                    "id", [memory.id for memory in reversal.changed]
                )
                reversal = reversal._replace(changed=_oldest_first(changed))
            reversal = reversal._replace(
                files=tuple(files.paths), skipped_files=(*files.purged, *files.stuck)
            )
            # A batch whose memories were all purged or spent leaves nothing to undo: go on.
            if inverse.changes or inverse.clashes or beyond_events:
                return self._verified(reversal)

    def plan_rollback(
        self, since: Time, *, by: str | None = None, session: str | None = None
    ) -> Reversal:
        """What `rollback` would do."""
        inverse = self._inverse_of(since, by, session)
        after = Batch(self._writer, ROLLBACK, "capture").preview(inverse.changes)
        return _describe(self._writer, ROLLBACK, inverse)._replace(changed=_oldest_first(after))

    def rollback(
        self, since: Time, *, by: str | None = None, session: str | None = None
    ) -> Reversal:
        """Take back what was written since then, as one batch. Others' later changes survive."""
        self._to_write()
        self._writer.require_user("roll back")
        with self._writer.batch(ROLLBACK) as batch:
            reversal = _apply(batch, ROLLBACK, self._inverse_of(since, by, session))
        return self._verified(reversal)

    def revert(self, id: str, event: str) -> Memory:
        """Give a memory the text, rationale, tier, topics and task that it had after an event.

        One that an undo or a rollback removed comes back.
        """
        self._to_write()
        with self._writer.batch("revert") as batch:
            self._writer.enforce_rate_limit()
            workspace, id, is_purged = find_recorded(self._writer, id)
            if is_purged:
                raise UnknownMemory(f"{id} was purged, so none of its versions is left.")
            steps = Chain(load_chains(self._writer.db, workspace, [id])[id]).steps
            then, now = _version(id, steps, event), fold_fields(steps)
            if now.get("retracted"):
                self._writer.require_user("bring back a memory that was taken back")
                batch.record([Change(workspace, id, "revert", {"retracted": None})])
            memory = self._writer.find(id)
            fields = {name: then.get(name) for name in _CONTENT if then.get(name) != now.get(name)}
            if then.get("tier") != now.get("tier"):
                fields |= self._writer.change_of_tier(memory, then.get("tier", "fact"))
            batch.record(self._writer.permitted_change(memory, "revert", fields))
            reverted = self._writer.find(id)
        return self._verifier.checked([reverted])[0]

    def _inverse_of(self, since: Time, by: str | None, session: str | None) -> Inverse:
        selection = EventFilter(None, by, session, self._instant(since))
        events = [
            e
            for e in selection.events(self._writer)
            if e.author != UPKEEP or selection.by == UPKEEP
        ]
        return invert(self._writer.db, self._writer.actor, events, ROLLBACK)

    def _verified(self, reversal: Reversal) -> Reversal:
        return reversal._replace(changed=tuple(self._verifier.checked(reversal.changed)))
