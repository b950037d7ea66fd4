"""Decides which memory each record is: one that the store knows, or a new one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aimem.store.base.ids import derived_id, is_id, text_key
from aimem.store.base.model import GLOBAL, Memory
from aimem.store.context import Context
from aimem.store.exchange.records import Record, relation_of
from aimem.store.exchange.values import at
from aimem.store.ledger.chain import Chain
from aimem.store.ledger.events import load_chains
from aimem.store.ledger.fields import MOST_ITEMS, Fields, clean_fields, clean_stamp
from aimem.store.ledger.fingerprints import purged_test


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


@dataclass
class Matched:
    incoming: list[Incoming]
    purged: int = 0
    loose_links: int = 0


def match(ctx: Context, records: Iterable[Record]) -> Matched:
    everything = [_validated(ctx, record) for record in records]
    _give_ids(ctx, everything)
    for workspace in (ctx.workspace, GLOBAL):
        own = [each for each in everything if each.workspace == workspace]
        chains = load_chains(ctx.db, workspace, {each.id for each in own})
        for each in own:
            each.chain = Chain(chains[each.id]) if each.id in chains else None
    was_purged = purged_test(ctx.db)
    wanted = [
        each
        for each in everything
        if not (each.chain and each.chain.purged) and not was_purged(each.fields["text"])
    ]
    loose_links = _resolve_links(wanted)
    return Matched(_without_repeats(wanted), len(everything) - len(wanted), loose_links)


def _validated(ctx: Context, record: Record) -> Incoming:
    with at(record.place):
        fields = clean_fields(record.fields)
        stamp = clean_stamp(record.stamp) if any(record.stamp.values()) else {}
    workspace = GLOBAL if record.is_global else ctx.workspace
    return Incoming(record, fields, stamp, workspace, text_key(fields["text"]))


def _give_ids(ctx: Context, everything: Sequence[Incoming]) -> None:
    by_text = {
        (memory.workspace, text_key(memory.text)): memory
        for memory in ctx.memories_with("text_key", {each.key for each in everything})
    }
    for each in everything:
        # Derived from the text, so that importing it again finds it even after it was edited.
        each.id = each.record.id or derived_id(each.workspace, "import", each.key)
    by_id = {m.id: m for m in ctx.memories_with("id", {each.id for each in everything})}
    claimed = {each.record.id for each in everything} & by_id.keys()
    for each in everything:
        twin = by_text.get((each.workspace, each.key))
        # Each failure counts, and an export may hold two memories that say the same.
        if each.record.id and twin and (twin.kind != "note" or twin.id in claimed):
            twin = None
        each.known = by_id.get(each.id) or twin
        if each.known:
            each.id, each.workspace = each.known.id, each.known.workspace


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
