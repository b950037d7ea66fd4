"""Mends the store: by rebuilding what is derived if that is enough, else by salvaging it."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from aimem.store.base.errors import InvalidInput, StoreBusy
from aimem.store.base.files import stamp
from aimem.store.base.model import Memory, Pending
from aimem.store.base.text import plural
from aimem.store.context import Context
from aimem.store.db.connection import Database
from aimem.store.db.schema import open_database
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.chain import chain_of
from aimem.store.ledger.fields import clean_fields, differences
from aimem.store.ledger.projection import outdated_ids, rebuild, stored_rows
from aimem.store.recovery.backups import automatic_backups
from aimem.store.recovery.checks import UNREADABLE, check_store, name_some
from aimem.store.recovery.folder import damaged_folder, exclusively
from aimem.store.recovery.patient import DOCTOR, Patient
from aimem.store.recovery.salvage import Salvaged, salvage
from aimem.store.recovery.wreck import Wreck

_WORTH_OFFERING = ("text", "rationale", "tier", "topics", "task", "state", "pinned")
_ATTEMPTS = 3


def repair(patient: Patient) -> list[str]:
    """What was done and what was lost, in sentences."""
    with exclusively(patient.home):
        broken = {found.check for found in check_store(patient) if found.status == "broken"}
        if not broken & {"database", "chains"} and not _rows_tell_of_lost_events(patient):
            with suppress(*UNREADABLE), patient.database() as db:
                return _rebuild(db)
        for _ in range(_ATTEMPTS):
            if report := _replace_store(patient):
                return report
    raise StoreBusy("The store kept changing during the repair. Close what uses it, and try again.")


def _rebuild(db: Database) -> list[str]:
    differed = outdated_ids(db)
    rebuild(db)
    db.run("VACUUM")
    changed = f" That changed {name_some(differed)}." if differed else ""
    return [f"Rebuilt the memories and the search index from the events.{changed}"]


def _rows_tell_of_lost_events(patient: Patient) -> bool:
    """A chain's last events can go without a break. Its row is then the only trace of them."""
    with patient.database() as db:
        return bool(
            db.value(
                "SELECT 1 FROM memory AS m WHERE source_path IS NULL AND NOT EXISTS ("
                "SELECT 1 FROM event WHERE workspace = m.workspace AND subject = m.id AND "
                # An import may have given the row a time later than that of any event.
                """(time >= m.updated_at OR instr(payload, '"updated_at":'))) LIMIT 1"""
            )
        )


def _replace_store(patient: Patient) -> list[str] | None:
    """None if somebody wrote to the old store meanwhile, which would be lost."""
    home = patient.home
    folder, before = damaged_folder(home), stamp(home.store)
    folder.mkdir(mode=0o700, exist_ok=True)
    draft, original = folder / "aimem-draft.db", _unused_name(folder, patient.clock())
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    _keep(home.store, original)
    wreck = Wreck(original)
    with closing(open_database(draft)) as db:
        salvaged = salvage(db, wreck, [Wreck(path) for path in automatic_backups(home)])
        with patient.context(db) as ctx:
            offered = _offer_last_shown(ctx, salvaged)
            ctx.cache.erase()
    if stamp(home.store) != before:
        original.unlink()
        return None
    with suppress(FileNotFoundError):  # SQLite would play an old journal over the new file.
        os.replace(f"{home.store}-journal", f"{original}-journal")
    os.replace(draft, home.store)
    return list(_report(salvaged, offered, original, is_complete=wreck.is_in_order))


def _unused_name(folder: Path, now: float) -> Path:
    stem = time.strftime("aimem-%Y-%m-%d", time.gmtime(now))
    return next(path for n in count(1) if not (path := folder / f"{stem}-{n}.db").exists())


def _keep(store: Path, original: Path) -> None:
    original.touch(mode=0o600)
    with suppress(FileNotFoundError):
        shutil.copyfile(store, original)
    with original.open("r+b") as file:
        os.fsync(file.fileno())


def _offer_last_shown(ctx: Context, salvaged: Salvaged) -> list[str]:
    """Where events are lost but a row is left, hold what it says for the user to approve."""
    harmed = set(salvaged.lost.values())
    with open_batch(ctx, "repair", "capture") as batch:
        changes = []
        for shown in salvaged.last_shown:
            with suppress(InvalidInput):
                changes += _offer(ctx, shown, shown.id in harmed)
        batch.record(changes)
    return sorted(change.id for change in changes)


def _offer(ctx: Context, shown: Memory, is_harmed: bool) -> list[Change]:
    fields = clean_fields({name: getattr(shown, name) for name in _WORTH_OFFERING})
    for _, memory in stored_rows(ctx.db, shown.workspace, [shown.id]).values():
        changed = (
            differences(memory, fields) if is_harmed or shown.updated_at > memory.updated_at else {}
        )
        proposal = {"pending": Pending(DOCTOR, changed)}
        return [Change.to(memory, "propose", proposal)] if changed else []
    chain = chain_of(ctx.db, shown)
    known = ctx.db.value("SELECT 1 FROM workspace WHERE id = ?", (shown.workspace,))
    if chain.purged or chain.fields().get("retracted") or not (known or shown.is_global):
        return []
    kept = clean_fields({name: getattr(shown, name) for name in ("kind", "expires_at")})
    return [Change.to(shown, "salvage", fields | kept | {"state": "held", "pinned": False})]


def _report(
    salvaged: Salvaged, offered: list[str], original: Path, *, is_complete: bool
) -> Iterator[str]:
    backed = f", {salvaged.from_backups:,} of them from backups" if salvaged.from_backups else ""
    yield f"Salvaged {plural(salvaged.events, 'event')} into a new store{backed}."
    yield f"The original is kept as {original}."
    if salvaged.lost:
        memories = name_some(sorted(set(salvaged.lost.values())))
        yield f"Lost {plural(len(salvaged.lost), 'event')} of {memories}."
    if not is_complete:
        yield (
            "Parts of the file were illegible, so changes since the last backup may be lost "
            "without a trace. `aimem sync` brings back all that was synced."
        )
    elif not salvaged.lost and not offered:
        yield "No event is known to be lost."
    if offered:
        yield f"What {name_some(offered)} last said waits for approval, as no hash vouches for it."
    for workspace in salvaged.orphans:
        yield f"Workspace {workspace} lost its checkouts. Join it with `aimem workspace merge`."
