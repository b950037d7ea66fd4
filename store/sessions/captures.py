"""Writes the events that hooks set aside into the store, as a session's captures."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from aimem.store.agents.vendor import SessionEvent, log_error
from aimem.store.base.errors import KB, StoreBusy, StoreError, byte_size
from aimem.store.base.model import Kind, Memory
from aimem.store.base.settings import Home
from aimem.store.base.text import plural
from aimem.store.db import queries
from aimem.store.db.connection import Cache, Database
from aimem.store.memories.curate import Draft, creation
from aimem.store.memories.fields import differences
from aimem.store.memories.writer import Change, Writer
from aimem.store.sessions.queue import CaptureSwitch, queued_events, read_queued

_LONGEST_CHAIN = 20  # Then a new memory takes over, and upkeep deletes the old with its history.
_FILES_KEPT = 200
_FILES_NAMED = 20
_TURN_WAIT = 1.0
_LATER_PROMPTS_SIZE = 32 * KB


def record_goal(writer: Writer, prompt: str) -> None:
    """The first prompt is the goal. The later ones are kept beside it, as far as they fit."""
    goal = _current(writer, "goal")
    if goal is None:
        _keep(writer, "goal", None, prompt, {})
    elif prompt != goal.text:
        later = [*(text for text in later_prompts(goal) if text != prompt), prompt]
        while sum(map(byte_size, later)) > _LATER_PROMPTS_SIZE:
            del later[0]
        _keep(writer, "goal", goal, goal.text, {"latest": prompt, "later": later})


def later_prompts(goal: Memory) -> list[str]:
    """Oldest first. The first release kept only the newest."""
    return list(filter(None, goal.details.get("later") or [goal.details.get("latest")]))


def record_message(writer: Writer, message: str) -> None:
    if _current(writer, "edits"):  # The turn's commands may have changed the diff too.
        record_edits(writer, ())
    _keep(writer, "message", _current(writer, "message"), message, {})


def record_edits(writer: Writer, edited: Sequence[str]) -> None:
    known = _current(writer, "edits")
    files = list(dict.fromkeys([*(known.details.get("files", ()) if known else ()), *edited]))
    files = files[-_FILES_KEPT:]
    unnamed = len(files) - _FILES_NAMED
    text = f"Edited {plural(len(files), 'file')}: {', '.join(files[:_FILES_NAMED])}"
    text += f" and {unnamed} more" if unnamed > 0 else ""
    repository = writer.checkout.repository
    details = {"files": files, "diff_hash": repository.uncommitted_hash() if repository else None}
    _keep(writer, "edits", known, text, details)


def _current(writer: Writer, kind: Kind) -> Memory | None:
    """This session's capture in this task, unless the user has made it their own."""
    found = writer.memories(
        queries.SESSION_CAPTURE,
        (kind, writer.actor.session, writer.actor.name, writer.current_task(), writer.now()),
        "ORDER BY m.number DESC LIMIT 1",
    )
    return found[0] if found else None


def _keep(
    writer: Writer, kind: Kind, old: Memory | None, text: str, details: Mapping[str, Any]
) -> None:
    changed = differences(old, {"text": text, "details": details}) if old else {}
    if old and not changed:
        return
    held = writer.writes_are_held()
    with writer.batch(kind, "capture") as batch:
        old = next(iter(writer.memories_with("id", [old.id])), None) if old else None
        # What the user approved stays as approved: the next version waits in its turn.
        if old and (old.state == "held") == held:
            if _chain_length(writer.db, old) < _LONGEST_CHAIN:
                expiry = max(writer.default_expiry("ephemera") or 0, old.expires_at or 0)
                batch.record([Change.to(old, "capture", changed | {"expires_at": expiry})])
                return
            batch.record([Change.to(old, "capture", {"state": "expired"})])
        draft = Draft(text, tier="ephemera", kind=kind, details=details, anchors=())
        batch.record([creation(writer, draft, held=held)])


def _chain_length(db: Database, memory: Memory) -> int:
    return int(db.value(queries.CHAIN_LENGTH, (memory.workspace, memory.id)))


def flush(writer: Writer, cache: Cache, home: Home, deadline: float | None) -> None:
    if (switch := CaptureSwitch(home)).is_off_in(writer.workspace):
        with suppress(OSError):  # A clone that is new since, which its hooks could not know.
            switch.turn([writer.root], writer.workspace, on=False)
        return
    if writer.db.is_copy or not writer.db.is_writable():
        return
    wait = _TURN_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
    try:
        with _turn(home, wait) as ours:
            while ours and (paths := queued_events(home, writer.root)):
                with writer.db.writing(derived=True):
                    pass  # A read may be waiting on us: give up soon if the store is locked.
                for path in paths:
                    _write(writer, cache, home, path)
                    if deadline is not None and time.monotonic() > deadline:
                        return
    except (StoreError, OSError) as error:
        log_error(home, writer.actor.name, "capture", error)


@contextmanager
def _turn(home: Home, wait: float) -> Iterator[bool]:
    """Whether our turn came. If not, whoever has it will write ours too.

    SQLite's is the one lock that works on every platform and dies with its process.
    """
    path = home.captures.with_suffix(".lock")
    with (
        closing(Database(path, wait=wait, pragmas={"journal_mode": "OFF"})) as lock,
        ExitStack() as held,
    ):
        lock.create_file()
        try:
            held.enter_context(lock.writing())
        except StoreBusy:
            yield False
        else:
            yield True


def _write(writer: Writer, cache: Cache, home: Home, path: Path) -> None:
    try:
        actor, event = read_queued(path)
        _record(Writer(writer, actor, writer.settings), cache, event)
    except StoreError:
        raise
    except Exception as error:  # An event that can never be written must not block the rest.
        log_error(home, writer.actor.name, "capture", error)
    path.unlink(missing_ok=True)


def _record(writer: Writer, cache: Cache, event: SessionEvent) -> None:
    if event.kind == "prompt":
        return record_goal(writer, event.text)
    if event.kind == "message":
        return record_message(writer, event.text)
    if event.kind == "end":
        from aimem.store.upkeep.tasks import close_session

        return close_session(writer)
    from aimem.store.upkeep.failures import note_edits, record_failure, record_success

    if event.kind == "edit":
        record_edits(writer, event.files)
        note_edits(writer, cache, event.files)
    elif event.kind == "failure":
        record_failure(writer, event.command, event.text, event.exit_code)
    else:
        record_success(writer, cache, event.command)
