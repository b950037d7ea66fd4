"""Purging: which memories go, what cannot be erased, and the act itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.model import GLOBAL, Memory
from aimem.store.base.text import plural
from aimem.store.context import Context
from aimem.store.db.connection import Database
from aimem.store.history.lookup import find_recorded
from aimem.store.ledger.batch import Batch, Change
from aimem.store.ledger.chain import Chain, fold_fields
from aimem.store.ledger.events import PURGE, load_chains
from aimem.store.ledger.projection import stored_rows
from aimem.store.memories.permissions import require_user
from aimem.store.recovery.erasure import erase, erasing
from aimem.store.recovery.folder import damaged_folder, damaged_originals, exclusively
from aimem.store.recovery.quotes import Subject, find_quotes, wordings

_MENTIONS_NAMED = 10


class PurgePlan(NamedTuple):
    memories: tuple[Memory, ...]
    copies: tuple[Memory, ...]  # Twins, and the captures, summaries and handoffs that quote them.
    limits: tuple[str, ...]  # What else to know, above all what cannot be erased.


def plan_purge(ctx: Context, ids: Sequence[str]) -> PurgePlan:
    require_user(ctx, "purge a memory")
    named = {(memory.workspace, memory.id): memory for memory in (_find(ctx, id) for id in ids)}
    quotes = find_quotes(ctx.db, _texts(ctx.db, named))
    memories, copies = tuple(named.values()), tuple(_memories(ctx.db, quotes.copies))
    mentions = _memories(ctx.db, quotes.mentions)
    return PurgePlan(memories, copies, tuple(_limits(ctx, memories + copies, mentions)))


def purge(ctx: Context, ids: Sequence[str]) -> PurgePlan:
    with exclusively(ctx.home):
        plan = plan_purge(ctx, ids)
        _carry_out(Batch(ctx, PURGE, "final"), plan.memories + plan.copies)
    return plan


def follow_purges(ctx: Context, purged: Sequence[Subject], admit: Callable[[], None]) -> None:
    """Obey other devices' purges, whose events `admit` makes count. The caller holds the lock.

    The copies that were made here go with them; each other device sees to its own.
    """
    quotes = find_quotes(ctx.db, _texts(ctx.db, purged))
    copies = [subject for subject in quotes.copies if _began_here(ctx.db, subject)]
    _carry_out(Batch(ctx, PURGE, "upkeep"), _memories(ctx.db, copies), purged, admit)


def _carry_out(
    batch: Batch,
    memories: Sequence[Memory],
    purged_elsewhere: Sequence[Subject] = (),
    admit: Callable[[], None] = lambda: None,
) -> None:
    ctx = batch.ctx
    subjects = [*purged_elsewhere, *((memory.workspace, memory.id) for memory in memories)]
    with erasing(ctx, [text for said in _texts(ctx.db, subjects).values() for text in said]):
        admit()
        batch.record(Change.to(memory, PURGE, {}) for memory in memories)
        for workspace, ids in _by_workspace(subjects).items():
            erase(ctx, workspace, ids)


def _find(ctx: Context, id: str) -> Memory:
    workspace, subject, is_purged = find_recorded(ctx, id)
    if is_purged:
        raise UnknownMemory(f"{subject} has been purged already.")
    return (ctx.memories_with("id", [subject]) or _memories(ctx.db, [(workspace, subject)]))[0]


def _began_here(db: Database, subject: Subject) -> bool:
    first = "SELECT id FROM event WHERE workspace = ? AND subject = ? ORDER BY seq LIMIT 1"
    return not db.value(f"SELECT 1 FROM receipt WHERE event = ({first})", subject)


def _by_workspace(subjects: Iterable[Subject]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for workspace, id in subjects:
        grouped[workspace].append(id)
    return grouped


def _texts(db: Database, subjects: Iterable[Subject]) -> dict[Subject, list[str]]:
    return {
        (workspace, id): said
        for workspace, ids in _by_workspace(subjects).items()
        for id, said in wordings(db, workspace, ids).items()
    }


def _memories(db: Database, subjects: Iterable[Subject]) -> list[Memory]:
    """Memories of any workspace or checkout, whether or not they have a row."""
    memories = []
    for workspace, ids in _by_workspace(subjects).items():
        shown = {memory.id: memory for _, memory in stored_rows(db, workspace, ids).values()}
        chains = load_chains(db, workspace, [id for id in ids if id not in shown])
        for id in ids:
            text = fold_fields(Chain(chains.get(id, ())).all_steps).get("text", "")
            memories.append(shown.get(id) or Memory(id, text, state="expired", workspace=workspace))
    return memories


def _limits(ctx: Context, doomed: Sequence[Memory], mentions: Sequence[Memory]) -> Iterator[str]:
    for memory in doomed:
        if memory.source:
            yield f"{memory.source} keeps the text, as does its git history. Edit it yourself."
    for memory in mentions[:_MENTIONS_NAMED]:
        elsewhere = "" if memory.workspace in (ctx.workspace, GLOBAL) else ", in another workspace,"
        yield f"{memory.id}{elsewhere} also holds the text, and stays unless you purge it too."
    if more := len(mentions[_MENTIONS_NAMED:]):
        yield f"So {'does' if more == 1 else 'do'} {plural(more, 'more memory', 'more memories')}."
    if ctx.db.value("SELECT 1 FROM remote LIMIT 1"):
        yield (
            "Other devices keep the text until you and then they have synced, and for good if "
            "they do not trust this one. The remote keeps it until its git collects garbage."
        )
    if damaged_originals(ctx.home):
        yield f"The damaged stores kept in {damaged_folder(ctx.home)} are deleted."
    yield (
        "The automatic backups are replaced by a new one. "
        "Your own backups and exports, and agents' transcripts, keep what they hold."
    )
