"""Import, and `store.exchange`."""

from __future__ import annotations

import gc
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput, StoreError
from aimem.store.base.model import (
    GLOBAL,
    TITLED,
    Actor,
    Link,
    Memory,
    Progress,
    derived_id,
    is_id,
    parse_choice,
    text_key,
)
from aimem.store.base.redaction import is_all_redacted, without_private
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope
from aimem.store.exchange.export import Exported, export_json, write_file, write_folder
from aimem.store.exchange.formats import Input, read_inputs
from aimem.store.exchange.records import Record, at, relation_of, version_of
from aimem.store.memories.batch import Batch
from aimem.store.memories.curate import supersession
from aimem.store.memories.events import Chain, Step, fold, load_chains
from aimem.store.memories.fields import (
    DEFAULTS,
    MOST_ITEMS,
    Cleaned,
    Fields,
    clean_fields,
    clean_stamp,
    differences,
    is_same_value,
    purged_test,
)
from aimem.store.memories.projection import load_statements
from aimem.store.memories.writer import PINNED, Change, Part, Writer
from aimem.store.verify.verdicts import Verifier

_OP = "import"
# About a second of work. Each commit rewrites most index pages, so smaller ones cost much more.
_TRANSACTION_SIZE = 5000
_PAUSE = 0.025  # Between transactions, so that a waiting writer gets its turn.


@dataclass(slots=True)
class Incoming:
    """A record that has passed validation, with what the store holds under its id."""

    record: Record
    fields: Fields
    stamp: Fields
    workspace: str
    key: str
    id: str = ""
    known: Memory | None = None
    chain: Chain | None = None
    links: list[tuple[str, str]] = field(default_factory=list)

    @property
    def context(self) -> tuple[str, ...]:
        return tuple(self.fields.get("context") or ())


@dataclass
class Matched:
    incoming: list[Incoming]
    purged: int = 0
    loose_links: int = 0


def match(scope: Scope, records: Iterable[Record]) -> Matched:
    everything = [_validated(scope, record) for record in records]
    _give_ids(scope, everything)
    for workspace in (scope.workspace, GLOBAL):
        own = [each for each in everything if each.workspace == workspace]
        chains = load_chains(scope.db, workspace, {each.id for each in own})
        for each in own:
            each.chain = Chain(chains[each.id]) if each.id in chains else None
    was_purged = purged_test(scope.db)
    wanted = [
        each
        for each in everything
        if not (each.chain and each.chain.purged) and not was_purged(each.fields["text"])
    ]
    loose_links = _resolve_links(wanted)
    return Matched(_without_repeats(wanted), len(everything) - len(wanted), loose_links)


def _validated(scope: Scope, record: Record) -> Incoming:
    with at(record.place):
        fields = clean_fields(record.fields)
        stamp = clean_stamp(record.stamp) if any(record.stamp.values()) else {}
    workspace = GLOBAL if record.is_global else scope.workspace
    return Incoming(record, fields, stamp, workspace, text_key(fields["text"]))


def _give_ids(scope: Scope, everything: Sequence[Incoming]) -> None:
    by_text = defaultdict(list)
    for memory in scope.memories_with("text_key", {each.key for each in everything}):
        by_text[memory.workspace, text_key(memory.text)].append(memory)
    contexts: dict[str, tuple[str, ...]] = {}  # The first that each text comes in.
    for each in everything:
        # Derived from the text, so that importing it again finds it even after it was edited.
        known = [m.context for m in by_text.get((each.workspace, each.key), ()) if not m.source]
        first = contexts.setdefault(each.key, next(filter(None, known), each.context))
        apart = each.context if each.context != first else ()
        each.id = each.record.id or derived_id(each.workspace, "import", each.key, *apart)
    by_id = {m.id: m for m in scope.memories_with("id", {each.id for each in everything})}
    claimed = {each.record.id for each in everything} & by_id.keys()
    for each in everything:
        same = by_text.get((each.workspace, each.key), ())
        twin = next((memory for memory in same if _stands_for(memory, each)), None)
        # Each failure counts, and an export may hold two memories that say the same.
        if each.record.id and twin and (twin.kind != "note" or twin.id in claimed):
            twin = None
        each.known = by_id.get(each.id) or twin
        if each.known:
            each.id, each.workspace = each.known.id, each.known.workspace


def _stands_for(memory: Memory, each: Incoming) -> bool:
    """A line in a file stands only for itself: a note must not go when the line does."""
    if each.context and memory.context not in ((), each.context):
        return False
    if not memory.source or each.record.mirrored_from:
        return True
    return Path(each.record.place).name == Path(str(memory.source)).name


def _resolve_links(wanted: Sequence[Incoming]) -> int:
    """Turn the names in links into ids, and count those that name nothing."""
    ids: dict[str, str] = {}
    for each in wanted:
        for name in each.record.names:
            ids.setdefault(name.casefold(), each.id)
    loose = 0
    for each in wanted:
        for word, name in each.record.links:
            target = ids.get(name.strip().casefold()) or (name if is_id(name) else None)
            if target is None:
                loose += 1
            elif target != each.id:
                each.links.append((relation_of(word), target))
    return loose


def _without_repeats(wanted: Sequence[Incoming]) -> list[Incoming]:
    """One entry for each memory: the first, with the topics and links of them all."""
    first: dict[str, Incoming] = {}
    more_topics: dict[str, list[str]] = defaultdict(list)
    for each in wanted:
        kept = first.setdefault(each.id, each)
        if kept is not each:
            kept.links += each.links
            more_topics[each.id] += each.fields.get("topics") or ()
    for id, more in more_topics.items():
        kept = first[id]
        topics = list(dict.fromkeys([*(kept.fields.get("topics") or ()), *more]))[:MOST_ITEMS]
        kept.fields = clean_fields(kept.fields | {"topics": topics})
        kept.links = list(dict.fromkeys(kept.links))
    return list(first.values())


class Plan(NamedTuple):
    """Matched records as changes. Every refusal comes before anything is written."""

    additions: list[Change]
    updates: list[Change]


def plan(writer: Writer, verifier: Verifier, incoming: Sequence[Incoming]) -> Plan:
    changes = Plan([], [])
    # Another tool says that one note replaces another only by a relation.
    replaced = {
        target
        for each in incoming
        for relation, target in each.links
        if relation == "supersedes" and not each.record.id
    }
    for each in incoming:
        with at(each.record.place):
            if each.known is None:
                state = {"state": "superseded"} if each.id in replaced else {}
                changes.additions.append(_creation(writer, verifier, each, state))
            elif (
                each.known.source
                and each.record.reworded
                and each.known.text != each.fields["text"]
            ):
                _supersede_statement(writer, verifier, each, each.known, changes)
            else:
                changes.updates.extend(_update(writer, verifier, each, each.known))
    return changes


def _creation(writer: Writer, verifier: Verifier, each: Incoming, overrides: Fields) -> Change:
    fields = Cleaned(
        (name, value)
        for name, value in each.fields.items()
        if not is_same_value(name, value, None) or (name, value) == ("anchors", [])
    )
    if fields.get("pinned"):
        writer.require_user("import a pinned memory")
        fields.pop("expires_at", None)
    if extras := _implied(writer, verifier, each, fields) | overrides:
        fields.update(clean_fields(extras))
    return Change(each.workspace, each.id, _OP, fields, _stamp(writer.actor, each))


def _implied(writer: Writer, verifier: Verifier, each: Incoming, fields: Fields) -> Fields:
    """What a new memory gets beyond the fields that its record gives."""
    record = each.record
    # An earlier import of it was undone, and nothing of that may show through.
    implied: Fields = (
        dict.fromkeys(each.chain.fields().keys() - fields.keys()) if each.chain else {}
    )
    if fields.get("tier") == "ephemera" and fields.keys().isdisjoint(
        ("pinned", "expires_at", "state")
    ):
        implied["expires_at"] = writer.default_expiry("ephemera")
    if writer.writes_are_held():
        implied["state"] = "held"
    if each.links:
        implied["links"] = each.links
    if record.anchors and not record.is_global:
        with suppress(InvalidInput):  # What it names is not here; the text is still worth having.
            implied["anchors"] = verifier.record_anchors(fields["text"], record.anchors)
    if record.mirrored_from:
        implied["details"] = {**fields.get("details", {}), "imported_from": record.mirrored_from}
    return implied


def _stamp(actor: Actor, each: Incoming) -> Fields:
    """An agent's import keeps the times, but cannot pass its words off as somebody else's."""
    forged = () if actor.is_user else ("created_by", "updated_by")
    return {name: value for name, value in each.stamp.items() if name not in forged}


def _update(writer: Writer, verifier: Verifier, each: Incoming, known: Memory) -> list[Change]:
    if not each.record.id or (each.record.id != known.id and not known.source):
        # The same text, from elsewhere: what has been made of it here stands.
        is_as_imported = not each.chain or all(s.event.op == _OP for s in each.chain.steps)
        fields: Fields = {"links": [*known.links, *each.links]} if is_as_imported else {}
    else:
        fields = _edited_since_export(writer.db, each, known)
    if not (fields := differences(known, fields)):
        return []
    if "pinned" in fields:
        writer.require_user("pin or unpin a memory")
    if "text" in fields and "anchors" not in fields:
        fields["anchors"] = verifier.reanchor(known, fields["text"])
    if "tier" in fields:
        fields = writer.change_of_tier(known, fields["tier"] or DEFAULTS["tier"]) | fields
    if fields.get("pinned"):
        fields |= PINNED
    changes = writer.permitted_change(known, _OP, fields)
    return (
        changes if each.chain else [c._replace(stamp=_stamp(writer.actor, each)) for c in changes]
    )


def _edited_since_export(db: Database, each: Incoming, known: Memory) -> Fields:
    """What the file changes, leaving alone what the store has changed since it was written."""
    fields = each.fields | (
        {"links": [list(link) for link in each.links]} if "links" in each.fields else {}
    )
    if known.source:
        fields = {name: value for name, value in fields.items() if name not in ("text", "context")}
        if "details" in fields and TITLED in known.details:  # That too is the file's to say.
            fields["details"] = {**(each.fields["details"] or {}), TITLED: True}
    if not each.chain:
        return fields
    steps, statements = each.chain.steps, load_statements(db, known.workspace, [known.id])
    statement = next((s for s in statements[known.id] if s.source == known.source), None)

    def version(steps: Sequence[Step]) -> Memory | None:
        return fold(known.id, known.workspace, steps, statement)

    count = _steps_at_export(each, steps, version)
    if count == len(steps):
        return fields
    # The file as the store last knew it: as exported, or as an earlier import gave it.
    before = version([*steps[:count], *(step for step in steps[count:] if step.event.op == _OP)])
    return differences(before, fields) if before else {}


def _steps_at_export(
    each: Incoming, steps: Sequence[Step], version: Callable[[Sequence[Step]], Memory | None]
) -> int:
    """How many of the steps the memory had taken when the file was written."""
    exported_at = each.stamp.get("updated_at")
    if exported_at is None:
        return len(steps)
    by_time = None
    for count in range(len(steps), -1, -1):
        then = version(steps[:count])
        if then and then.updated_at <= exported_at:
            if each.record.version in (None, version_of(then)):
                return count
            if then.updated_at < exported_at:
                return by_time or count
            by_time = by_time or count
    return by_time or 0


def _supersede_statement(
    writer: Writer, verifier: Verifier, each: Incoming, statement: Memory, changes: Plan
) -> None:
    """As editing a mirrored statement does: its file stays the truth for its own text."""
    id = derived_id(statement.id, "import", each.key)
    if writer.memories_with("id", [id]):
        return
    held: dict[str, Any] = {"state": "held"} if writer.needs_approval(statement) else {}
    successor = Incoming(
        each.record._replace(mirrored_from=None), each.fields, {}, each.workspace, each.key, id
    )
    successor.links = [*each.links, Link("supersedes", statement.id)]
    changes.additions.append(_creation(writer, verifier, successor, {"anchors": None} | held))
    if not held:
        changes.updates.append(supersession(statement))


class Imported(NamedTuple):
    """What an import did, or would do."""

    formats: dict[str, int]  # How many records each format gave.
    added: tuple[str, ...]
    updated: tuple[str, ...]
    known: int  # Records that changed nothing.
    purged: int  # Records that were left out, as they were purged here.
    loose_links: int  # Links that were left out, as they lead to nothing in the import.
    warnings: tuple[str, ...]  # Where a file could be read in more than one way, and how it was.
    preview: tuple[Memory, ...] = ()  # Of a dry run: the memories as they would stand.


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An import keeps all that it makes, and searching that for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Exchange(Part):
    """`store.exchange`"""

    def __init__(self, writer: Writer, verifier: Verifier) -> None:
        self._writer = writer
        self._verifier = verifier

    def import_files(
        self, *inputs: Input, dry_run: bool = False, progress: Progress | None = None
    ) -> Imported:
        """Bring in files, folders or streams as one batch. If any is bad, nothing changes."""
        with _without_garbage_collection():
            return self._import(inputs, dry_run, progress)

    def _import(
        self, inputs: Sequence[Input], dry_run: bool, progress: Progress | None
    ) -> Imported:
        formats: Counter[str] = Counter()
        records = []
        warnings: list[str] = []
        for parsed in read_inputs(inputs):
            formats[parsed.format] += len(parsed.records)
            warnings += parsed.warnings
            for record in parsed.records:
                if record.id or not is_all_redacted(without_private(record.fields["text"])):
                    records.append(record)
                else:
                    warnings.append(f"{record.place}: All of it is private, so it was left out.")
        if not dry_run:
            self._to_write()
        matched = match(self._writer, records)
        additions, updates = plan(self._writer, self._verifier, matched.incoming)
        changes = [*additions, *updates]
        if not dry_run:
            self._record(changes, progress)
        return Imported(
            dict(formats),
            added=tuple(change.id for change in additions),
            updated=tuple(change.id for change in updates),
            known=max(len(records) - matched.purged - len(changes), 0),
            purged=matched.purged,
            loose_links=matched.loose_links,
            warnings=tuple(warnings),
            preview=Batch(self._writer, "import", "import").preview(changes) if dry_run else (),
        )

    def memories(self, imported: Imported) -> list[Memory]:
        """The memories that an import added or changed, or that a dry run would."""
        ids = [*imported.added, *imported.updated]
        found = {m.id: m for m in imported.preview or self._writer.memories_with("id", ids)}
        return self._verifier.checked([found[id] for id in ids if id in found])

    def export(self) -> list[dict[str, Any]]:
        """Every memory that this checkout sees, in any state, as objects that import reads."""
        return [export_json(memory) for memory in self._verifier.checked(self._all())]

    def export_folder(self, folder: str | os.PathLike[str]) -> int:
        """Write one Markdown file for each memory that is fit to share, and say how many."""
        return self.export_to(folder, "markdown").written

    def export_to(self, path: str | os.PathLike[str], format: str = "json") -> Exported:
        """Write a JSON file or a folder of Markdown, and count what was written and left out.

        It overwrites only its own files, and keeps ignored and personal files' text out of the
        repository.
        """
        if parse_choice(format, ("json", "markdown"), "format") == "markdown":
            return write_folder(self._writer, self._all(), Path(path))
        return write_file(self._writer, self._verifier.checked(self._all()), Path(path))

    def _all(self) -> list[Memory]:
        return self._writer.memories(tail="ORDER BY m.number")

    def _record(self, changes: Sequence[Change], progress: Progress | None) -> None:
        self._writer.enforce_rate_limit()
        batch = Batch(self._writer, "import", "import")
        for start in range(0, len(changes), _TRANSACTION_SIZE):
            if start:
                time.sleep(_PAUSE)
            try:
                batch.record(changes[start : start + _TRANSACTION_SIZE])
            except StoreError as error:
                if not start:
                    raise
                raise type(error)(
                    f"{error}\n{start:,} of {len(changes):,} memories came in. "
                    "Import again to finish, or run `aimem undo` to take them back."
                ) from error
            if progress:
                progress(min(start + _TRANSACTION_SIZE, len(changes)), len(changes))
