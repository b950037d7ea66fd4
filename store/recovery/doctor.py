"""Examines and repairs a store. Unlike `Store`, it needs none that can be opened."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from peewee import fn

from aimem.store.agents.install import wiring_reports
from aimem.store.agents.vendor import clear_errors, recent_errors
from aimem.store.base.errors import MB, InvalidInput, StoreBusy, StoreDamaged
from aimem.store.base.files import resolve_directory, stamp
from aimem.store.base.model import Actor, Memory, Pending
from aimem.store.base.settings import Home, Settings, load_settings
from aimem.store.base.text import count_memories, iso, one_line, plural, short_span
from aimem.store.db import tables
from aimem.store.db.connection import Cache, Database
from aimem.store.db.schema import FORMAT, format_of, open_database
from aimem.store.db.scope import Scope, meta
from aimem.store.db.tables import m
from aimem.store.memories.events import chain_of
from aimem.store.memories.fields import clean_fields, differences
from aimem.store.memories.projection import outdated_ids, rebuild, stored_rows
from aimem.store.memories.writer import Change, Writer
from aimem.store.recovery.backups import (
    automatic_backups,
    back_up_before_migration,
    broken_events,
    damaged_folder,
    exclusively,
)
from aimem.store.recovery.salvage import DamagedStore, Salvaged, salvage
from aimem.store.search import index
from aimem.store.sources.checkouts import find_checkout
from aimem.store.sources.inventory import source_files
from aimem.store.sources.mirror import Mirror

DOCTOR = "doctor"  # The author of what a repair records.
REPAIR = "Run `aimem doctor --repair`."
# What reading rows that hold anything at all can raise.
UNREADABLE = (StoreDamaged, ValueError, TypeError, KeyError, AttributeError)
_IDS_NAMED = 3
_WORTH_OFFERING = ("text", "rationale", "tier", "topics", "task", "state", "pinned")
_ATTEMPTS = 3


class DoctorTarget(NamedTuple):
    home: Home
    directory: Path
    clock: Callable[[], float]

    def database(self) -> closing[Database]:
        back_up = partial(back_up_before_migration, self.home)
        return closing(open_database(self.home.store, before_migration=back_up))

    def writer(self, db: Database) -> Writer:
        try:
            settings = load_settings(self.home.settings)
        except InvalidInput:  # That has a check of its own, and must not hide the others.
            settings = Settings()
        checkout = find_checkout(db, self.directory)
        return Writer(Scope(db, checkout, self.clock), Actor(DOCTOR), settings)


class Diagnosis(NamedTuple):
    check: str
    status: Literal["ok", "warning", "broken"]
    detail: str


def check_store(target: DoctorTarget) -> list[Diagnosis]:
    """The file, the chains, the rows and the index, as far as each leaves the next any meaning."""
    if not target.home.store.exists() and not automatic_backups(target.home):
        return [Diagnosis("database", "ok", f"There is no store yet at {target.home.store}.")]
    found = [_guarded("database", lambda: _check_file(target))]
    if found[-1].status != "broken":
        with target.database() as db:
            found.append(chains := _guarded("chains", lambda: _check_chains(db)))
            if chains.status != "broken":
                found.append(_guarded("projections", lambda: _check_projections(db)))
                found.append(_guarded("index", lambda: _check_index(db)))
    return found


def _guarded(check: str, examine: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(check, "ok", examine())
    except _Fault as fault:
        return Diagnosis(check, "broken", f"{fault} {REPAIR}")
    except StoreDamaged as error:
        return Diagnosis(check, "broken", str(error))
    except UNREADABLE as error:
        return Diagnosis(
            check, "broken", f"A row cannot be read ({one_line(str(error), 80)}). {REPAIR}"
        )


class _Fault(Exception):
    """What a check found, as a sentence."""


def _check_file(target: DoctorTarget) -> str:
    path = target.home.store
    if not path.exists() or (not path.stat().st_size and automatic_backups(target.home)):
        raise _Fault(f"{path} is missing or empty, but it has backups.")
    with closing(Database(path)) as db:
        format_of(db)  # One from the future is refused before anything else is made of it.
        if (verdict := db.value("PRAGMA integrity_check(1)")) != "ok":
            raise _Fault(f"{path} is damaged ({one_line(verdict.splitlines()[-1], 120)}).")
    with target.database() as db:
        for key in ("device", "fingerprint_key", "revision"):
            meta(db, key)
    return f"{path}: format {FORMAT}, {path.stat().st_size / MB:.1f} MB."


def _check_chains(db: Database) -> str:
    if breaks := broken_events(db):
        _, event, memory, cause = breaks[0]
        more = f" It is the first of {len(breaks):,} broken events." if breaks[1:] else ""
        raise _Fault(one_line(f"Event {event[:64]} of {memory[:70]} {cause}.{more}"))
    return f"Verified {plural(db.count(tables.Event.select()), 'event')}."


def _check_projections(db: Database) -> str:
    if ids := outdated_ids(db):
        raise _Fault(f"The rows of {name_some(ids)} differ from what their events say.")
    return f"Compared {count_memories(db.count(m.select()))} with a rebuild."


def _check_index(db: Database) -> str:
    index.follow_stemmer(db)
    # The check takes many reads, and a write between two of them looks like a fault.
    if problems := index.problems(db) and _problems_in_one_read(db):
        raise _Fault(" ".join(problems))
    return "It matches the memories."


def _problems_in_one_read(db: Database) -> list[str]:
    with db.reading():
        return index.problems(db)


def name_some(ids: list[str]) -> str:
    more = f" and {len(ids) - _IDS_NAMED:,} more" if ids[_IDS_NAMED:] else ""
    return ", ".join(ids[:_IDS_NAMED]) + more


def check_sources(target: DoctorTarget) -> Iterator[Diagnosis]:
    home = target.home
    with target.database() as db, closing(Cache(home.cache)) as cache:
        scope = target.writer(db)
        mirror = Mirror(scope, cache, home, target.directory)
        files = source_files(scope, mirror)
    problems = [problem for file in files for problem in file.problems]
    yield from (Diagnosis("sources", "warning", str(problem)) for problem in problems)
    if not problems:
        yield Diagnosis("sources", "ok", f"Read {plural(len(files), 'file')} of this checkout.")


def check_surroundings(target: DoctorTarget) -> Iterator[Diagnosis]:
    """All that needs no database."""
    home, now = target.home, target.clock()
    try:
        load_settings(home.settings)
    except InvalidInput as error:
        yield Diagnosis("settings", "broken", str(error))
    if home.data.exists() and not os.access(home.data, os.W_OK):
        yield Diagnosis("folder", "warning", f"{home.data} is read-only here, as in a sandbox.")
    if backups := automatic_backups(home):
        age = short_span(now - backups[0].stat().st_mtime)
        yield Diagnosis(
            "backups", "ok", f"{len(backups)} in {home.backups}; the last is {age} old."
        )
    else:
        yield Diagnosis("backups", "ok", "None yet. The first change of each day makes one.")
    yield from _check_wiring(target)
    for when, agent, event, message in recent_errors(home, now):
        yield Diagnosis("hooks", "warning", f"{iso(when)} {agent} {event}: {message}")


def _check_wiring(target: DoctorTarget) -> Iterator[Diagnosis]:
    for agent, state, problems, notes in wiring_reports(target.home, target.directory):
        yield from (Diagnosis(agent, "broken", problem) for problem in problems)
        yield from (Diagnosis(agent, "warning", note) for note in notes)
        if state == "wired" and not notes:
            yield Diagnosis(agent, "ok", "Wired up.")
        elif state == "not wired":
            yield Diagnosis(agent, "ok", f"Not wired up. `aimem install {agent}` does that.")


def repair(target: DoctorTarget) -> list[str]:
    """What was done and what was lost, in sentences."""
    with exclusively(target.home):
        broken = {found.check for found in check_store(target) if found.status == "broken"}
        if not broken & {"database", "chains"} and not _rows_tell_of_lost_events(target):
            with suppress(*UNREADABLE), target.database() as db:
                return _rebuild(db)
        for _ in range(_ATTEMPTS):
            if report := _replace_store(target):
                return report
    raise StoreBusy("The store kept changing during the repair. Close what uses it, and try again.")


def _rebuild(db: Database) -> list[str]:
    differed = outdated_ids(db)
    rebuild(db)
    db.run("VACUUM")
    changed = f" That changed {name_some(differed)}." if differed else ""
    return [f"Rebuilt the memories and the search index from the events.{changed}"]


def _rows_tell_of_lost_events(target: DoctorTarget) -> bool:
    """A chain's last events can go without a break. Its row is then the only trace of them."""
    with target.database() as db:
        event = tables.Event
        # An import may have given the row a time later than that of any event.
        recent = (event.time >= m.updated_at) | fn.instr(event.payload, '"updated_at":')
        told = event.select().where(event.workspace == m.workspace, event.subject == m.id, recent)
        return db.exists(m.select().where(m.source_path.is_null(), ~fn.EXISTS(told)))


def _replace_store(target: DoctorTarget) -> list[str] | None:
    """None if somebody wrote to the old store meanwhile, which would be lost."""
    home = target.home
    folder, before = damaged_folder(home), stamp(home.store)
    folder.mkdir(mode=0o700, exist_ok=True)
    draft, original = folder / "aimem-draft.db", _unused_name(folder, target.clock())
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    _keep(home.store, original)
    damaged = DamagedStore(original)
    with closing(open_database(draft)) as db:
        salvaged = salvage(db, damaged, [DamagedStore(path) for path in automatic_backups(home)])
        offered = _offer_last_shown(target.writer(db), salvaged)
    with closing(Cache(home.cache)) as cache:
        cache.erase()
    if stamp(home.store) != before:
        original.unlink()
        return None
    with suppress(FileNotFoundError):  # SQLite would play an old journal over the new file.
        os.replace(f"{home.store}-journal", f"{original}-journal")
    os.replace(draft, home.store)
    return list(_report(salvaged, offered, original, is_complete=damaged.is_in_order))


def _unused_name(folder: Path, now: float) -> Path:
    stem = time.strftime("aimem-%Y-%m-%d", time.gmtime(now))
    return next(path for n in count(1) if not (path := folder / f"{stem}-{n}.db").exists())


def _keep(store: Path, original: Path) -> None:
    original.touch(mode=0o600)
    with suppress(FileNotFoundError):
        shutil.copyfile(store, original)
    with original.open("r+b") as file:
        os.fsync(file.fileno())


def _offer_last_shown(writer: Writer, salvaged: Salvaged) -> list[str]:
    """Where events are lost but a row is left, hold what it says for the user to approve."""
    harmed = set(salvaged.lost.values())
    with writer.batch("repair", "capture") as batch:
        changes = []
        for shown in salvaged.last_shown:
            with suppress(InvalidInput):
                changes += _offer(writer.db, shown, shown.id in harmed)
        batch.record(changes)
    return sorted(change.id for change in changes)


def _offer(db: Database, shown: Memory, is_harmed: bool) -> list[Change]:
    fields = clean_fields({name: getattr(shown, name) for name in _WORTH_OFFERING})
    for _, memory in stored_rows(db, shown.workspace, [shown.id]).values():
        changed = (
            differences(memory, fields) if is_harmed or shown.updated_at > memory.updated_at else {}
        )
        proposal = {"pending": Pending(DOCTOR, changed)}
        return [Change.to(memory, "propose", proposal)] if changed else []
    chain = chain_of(db, shown)
    known = db.exists(tables.Workspace.filter(id=shown.workspace))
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


class Doctor:
    def __init__(
        self,
        directory: str | os.PathLike[str] = ".",
        *,
        home: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._target = DoctorTarget(Home.find(home), resolve_directory(directory), clock)

    def examine(self) -> list[Diagnosis]:
        """Check the database, chains, projections, index, sources, backups and agents' wiring."""
        found = check_store(self._target)
        if self._target.home.store.exists() and all(d.status == "ok" for d in found):
            found += check_sources(self._target)
        return [*found, *check_surroundings(self._target)]

    def repair(self) -> list[str]:
        """Rebuild the projections, or salvage a damaged store. Says what was done and lost."""
        home = self._target.home
        if not home.data.exists():
            return []
        done = repair(self._target)
        clear_errors(home)
        return done
