"""Turns matched records into changes. All that can be refused is, before anything is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import derived_id
from aimem.store.base.model import Link, Memory
from aimem.store.context import Context
from aimem.store.exchange.matching import Incoming
from aimem.store.exchange.records import version_of
from aimem.store.exchange.values import at
from aimem.store.ledger.batch import Change
from aimem.store.ledger.chain import Step, fold
from aimem.store.ledger.fields import (
    DEFAULTS,
    Cleaned,
    Fields,
    clean_fields,
    differences,
    is_same_value,
)
from aimem.store.ledger.projection import load_statements
from aimem.store.memories import lifetime, permissions
from aimem.store.memories.adding import supersession
from aimem.store.verify.anchoring import reanchor, record_anchors

_OP = "import"


class Plan(NamedTuple):
    additions: list[Change]
    updates: list[Change]


def plan(ctx: Context, incoming: Sequence[Incoming]) -> Plan:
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
                changes.additions.append(_creation(ctx, each, state))
            elif (
                each.known.source
                and each.record.reworded
                and each.known.text != each.fields["text"]
            ):
                _supersede_statement(ctx, each, each.known, changes)
            else:
                changes.updates.extend(_update(ctx, each, each.known))
    return changes


def _creation(ctx: Context, each: Incoming, overrides: Fields) -> Change:
    fields = Cleaned(
        (name, value)
        for name, value in each.fields.items()
        if not is_same_value(name, value, None) or (name, value) == ("anchors", [])
    )
    if fields.get("pinned"):
        permissions.require_user(ctx, "import a pinned memory")
        fields.pop("expires_at", None)
    if extras := _implied(ctx, each, fields) | overrides:
        fields.update(clean_fields(extras))
    return Change(each.workspace, each.id, _OP, fields, _stamp(ctx, each))


def _implied(ctx: Context, each: Incoming, fields: Fields) -> Fields:
    """What a new memory gets beyond the fields that its record gives."""
    record = each.record
    # An earlier import of it was undone, and nothing of that may show through.
    implied: Fields = (
        dict.fromkeys(each.chain.fields().keys() - fields.keys()) if each.chain else {}
    )
    if fields.get("tier") == "ephemera" and fields.keys().isdisjoint(
        ("pinned", "expires_at", "state")
    ):
        implied["expires_at"] = lifetime.default_expiry(ctx, "ephemera")
    if permissions.writes_are_held(ctx):
        implied["state"] = "held"
    if each.links:
        implied["links"] = each.links
    if record.anchors and not record.is_global:
        with suppress(InvalidInput):  # What it names is not here; the text is still worth having.
            implied["anchors"] = record_anchors(ctx, fields["text"], record.anchors)
    if record.mirrored_from:
        implied["details"] = {**fields.get("details", {}), "imported_from": record.mirrored_from}
    return implied


def _stamp(ctx: Context, each: Incoming) -> Fields:
    """An agent's import keeps the times, but cannot pass its words off as somebody else's."""
    forged = () if ctx.actor.is_user else ("created_by", "updated_by")
    return {name: value for name, value in each.stamp.items() if name not in forged}


def _update(ctx: Context, each: Incoming, known: Memory) -> list[Change]:
    if not each.record.id or (each.record.id != known.id and not known.source):
        # The same text, from elsewhere: what has been made of it here stands.
        is_as_imported = not each.chain or all(s.event.op == _OP for s in each.chain.steps)
        fields: Fields = {"links": [*known.links, *each.links]} if is_as_imported else {}
    else:
        fields = _edited_since_export(ctx, each, known)
    if not (fields := differences(known, fields)):
        return []
    if "pinned" in fields:
        permissions.require_user(ctx, "pin or unpin a memory")
    if "text" in fields and "anchors" not in fields:
        fields["anchors"] = reanchor(ctx, known, fields["text"])
    if "tier" in fields:
        fields = lifetime.change_of_tier(ctx, known, fields["tier"] or DEFAULTS["tier"]) | fields
    if fields.get("pinned"):
        fields |= lifetime.PINNED
    changes = permissions.permitted_change(ctx, known, _OP, fields)
    return changes if each.chain else [c._replace(stamp=_stamp(ctx, each)) for c in changes]


def _edited_since_export(ctx: Context, each: Incoming, known: Memory) -> Fields:
    """What the file changes, leaving alone what the store has changed since it was written."""
    fields = each.fields | (
        {"links": [list(link) for link in each.links]} if "links" in each.fields else {}
    )
    if known.source:
        del fields["text"]
    if not each.chain:
        return fields
    steps, statements = each.chain.steps, load_statements(ctx.db, known.workspace, [known.id])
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


def _supersede_statement(ctx: Context, each: Incoming, statement: Memory, changes: Plan) -> None:
    """As editing a mirrored statement does: its file stays the truth for its own text."""
    id = derived_id(statement.id, "import", each.key)
    if ctx.memories_with("id", [id]):
        return
    held: dict[str, Any] = {"state": "held"} if permissions.needs_approval(ctx, statement) else {}
    successor = Incoming(
        each.record._replace(mirrored_from=None), each.fields, {}, each.workspace, each.key, id
    )
    successor.links = [*each.links, Link("supersedes", statement.id)]
    changes.additions.append(_creation(ctx, successor, {"anchors": None} | held))
    if not held:
        changes.updates.append(supersession(statement))
