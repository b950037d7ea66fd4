"""What the doctor looks at. None of it changes a memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from aimem.store.agents.health import wiring_reports
from aimem.store.agents.hook_log import recent_errors
from aimem.store.base.errors import InvalidInput, StoreDamaged
from aimem.store.base.limits import MB
from aimem.store.base.settings import load_settings
from aimem.store.base.text import count_memories, one_line, plural
from aimem.store.base.times import iso, short_span
from aimem.store.db.connection import Database
from aimem.store.db.meta import meta
from aimem.store.db.schema import FORMAT, format_of
from aimem.store.ledger.projection import outdated_ids
from aimem.store.recovery.backups import automatic_backups
from aimem.store.recovery.chains import broken_events
from aimem.store.recovery.patient import Patient
from aimem.store.search import index
from aimem.store.sources.api import Sources

REPAIR = "Run `aimem doctor --repair`."
# What reading rows that hold anything at all can raise.
UNREADABLE = (StoreDamaged, ValueError, TypeError, KeyError, AttributeError)
_IDS_NAMED = 3


class Diagnosis(NamedTuple):
    check: str
    status: Literal["ok", "warning", "broken"]
    detail: str


def check_store(patient: Patient) -> list[Diagnosis]:
    """The file, the chains, the rows and the index, as far as each leaves the next any meaning."""
    if not patient.home.store.exists() and not automatic_backups(patient.home):
        return [Diagnosis("database", "ok", f"There is no store yet at {patient.home.store}.")]
    found = [_guarded("database", lambda: _check_file(patient))]
    if found[-1].status != "broken":
        with patient.database() as db:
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


def _check_file(patient: Patient) -> str:
    path = patient.home.store
    if not path.exists() or (not path.stat().st_size and automatic_backups(patient.home)):
        raise _Fault(f"{path} is missing or empty, but it has backups.")
    with closing(Database(path)) as db:
        format_of(db)  # One from the future is refused before anything else is made of it.
        if (verdict := db.value("PRAGMA integrity_check(1)")) != "ok":
            raise _Fault(f"{path} is damaged ({one_line(verdict.splitlines()[-1], 120)}).")
    with patient.database() as db:
        for key in ("device", "fingerprint_key", "revision"):
            meta(db, key)
    return f"{path}: format {FORMAT}, {path.stat().st_size / MB:.1f} MB."


def _check_chains(db: Database) -> str:
    if breaks := broken_events(db):
        _, event, memory, cause = breaks[0]
        more = f" It is the first of {len(breaks):,} broken events." if breaks[1:] else ""
        raise _Fault(one_line(f"Event {event[:64]} of {memory[:70]} {cause}.{more}"))
    return f"Verified {plural(db.value('SELECT count(*) FROM event'), 'event')}."


def _check_projections(db: Database) -> str:
    if ids := outdated_ids(db):
        raise _Fault(f"The rows of {name_some(ids)} differ from what their events say.")
    return f"Compared {count_memories(db.value('SELECT count(*) FROM memory'))} with a rebuild."


def _check_index(db: Database) -> str:
    # The check takes many reads, and a write between two of them looks like a fault.
    if problems := index.problems(db) and _problems_while_still(db):
        raise _Fault(" ".join(problems))
    return "It matches the memories."


def _problems_while_still(db: Database) -> list[str]:
    with db.reading():
        return index.problems(db)


def name_some(ids: list[str]) -> str:
    more = f" and {len(ids) - _IDS_NAMED:,} more" if ids[_IDS_NAMED:] else ""
    return ", ".join(ids[:_IDS_NAMED]) + more


def check_sources(patient: Patient) -> Iterator[Diagnosis]:
    with patient.database() as db, patient.context(db) as ctx:
        files = Sources(ctx).files()
    problems = [problem for file in files for problem in file.problems]
    yield from (Diagnosis("sources", "warning", str(problem)) for problem in problems)
    if not problems:
        yield Diagnosis("sources", "ok", f"Read {plural(len(files), 'file')} of this checkout.")


def check_surroundings(patient: Patient) -> Iterator[Diagnosis]:
    """All that needs no database."""
    home, now = patient.home, patient.clock()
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
    yield from _check_wiring(patient)
    for time, agent, event, message in recent_errors(home, now):
        yield Diagnosis("hooks", "warning", f"{iso(time)} {agent} {event}: {message}")


def _check_wiring(patient: Patient) -> Iterator[Diagnosis]:
    for agent, state, problems, notes in wiring_reports(patient.home):
        yield from (Diagnosis(agent, "broken", problem) for problem in problems)
        yield from (Diagnosis(agent, "warning", note) for note in notes)
        if state == "wired":
            yield Diagnosis(agent, "ok", "Wired up.")
        elif state == "not wired":
            yield Diagnosis(agent, "ok", f"Not wired up. `aimem install {agent}` does that.")
