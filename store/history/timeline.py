"""Events as people read them: who changed what, from what, and when."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from aimem.store.base.model import GLOBAL
from aimem.store.context import Context
from aimem.store.ledger.chain import Chain
from aimem.store.ledger.events import Event, load_chains, select_events
from aimem.store.ledger.fields import DEFAULTS, is_same_value

_BOOKKEEPING = ("anchors", "details", "kind")
_LONGEST_WORD_DIFF = 4000  # Words; past this, matching them is too slow to wait for.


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


class Selection(NamedTuple):
    """Which events: all of this workspace's and the global ones, unless narrowed."""

    memory: str | None = None
    by: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None

    def events(self, ctx: Context, limit: int = 0) -> list[Event]:
        """Newest first."""
        narrowing = {
            "subject = ?": self.memory,
            "author = ? COLLATE NOCASE": self.by,
            "instr(session, ?) = 1": self.session,
            "time >= ?": self.since,
            "time <= ?": self.until,
        }
        given = {condition: value for condition, value in narrowing.items() if value is not None}
        condition = " AND ".join(["workspace IN (?, ?)", *given])
        return select_events(
            ctx.db,
            f"{condition} ORDER BY time DESC, seq DESC LIMIT ?",
            [ctx.workspace, GLOBAL, *given.values(), limit or -1],
        )


def chains_of(ctx: Context, events: Iterable[Event]) -> Iterator[tuple[str, str, Chain]]:
    """The workspace, id and whole chain of each memory that the events touch."""
    subjects: dict[str, set[str]] = defaultdict(set)
    for event in events:
        subjects[event.workspace].add(event.subject)
    for workspace, ids in subjects.items():
        for id, chain in load_chains(ctx.db, workspace, ids).items():
            yield workspace, id, Chain(chain)


def entries(ctx: Context, selection: Selection, limit: int) -> list[Entry]:
    events = selection.events(ctx, limit)
    subjects = {event.subject for event in events}
    mirrored = {m.id: m.text for m in ctx.memories_with("id", subjects) if m.source}
    told = {
        entry.id: entry
        for _, id, chain in chains_of(ctx, events)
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


def word_diff(before: str, after: str) -> list[tuple[Literal["same", "removed", "added"], str]]:
    """The two texts as one run of pieces, each kept, removed or added."""
    old, new = (re.findall(r"\s+|\w+|[^\w\s]", text) for text in (before, after))
    if len(old) + len(new) > _LONGEST_WORD_DIFF:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    pieces: list[tuple[Literal["same", "removed", "added"], str]] = []
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = "".join(old[old_from:old_to]), "".join(new[new_from:new_to])
        pieces += [("same", added)] if tag == "equal" else [("removed", removed), ("added", added)]
    return [piece for piece in pieces if piece[1]]
