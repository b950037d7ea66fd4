"""Writes spooled events into the store, in order, one process at a time."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from aimem.store.agents.events import SessionEvent
from aimem.store.agents.hook_log import log_error
from aimem.store.base.errors import StoreBusy, StoreError
from aimem.store.context import Context
from aimem.store.db.connection import Database
from aimem.store.sessions import captures, spool

_TURN_WAIT = 1.0


def flush(ctx: Context, deadline: float | None) -> None:
    if ctx.db.is_copy or not ctx.db.is_writable():
        return
    wait = _TURN_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
    try:
        with _turn(ctx, wait) as ours:
            while ours and (paths := spool.waiting(ctx.home, ctx.root)):
                with ctx.db.writing(derived=True):
                    pass  # A read may be waiting on us: give up soon if the store is locked.
                for path in paths:
                    _write(ctx, path)
                    if deadline is not None and time.monotonic() > deadline:
                        return
    except (StoreError, OSError) as error:
        log_error(ctx.home, ctx.actor.name, "capture", error)


@contextmanager
def _turn(ctx: Context, wait: float) -> Iterator[bool]:
    """Whether our turn came. If not, whoever has it will write ours too.

    SQLite's is the one lock that works on every platform and dies with its process.
    """
    path = ctx.home.captures.with_suffix(".lock")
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


def _write(ctx: Context, path: Path) -> None:
    try:
        actor, event = spool.read(path)
        _record(ctx.acting_as(actor), event)
    except StoreError:
        raise
    except Exception as error:  # An event that can never be written must not block the rest.
        log_error(ctx.home, ctx.actor.name, "capture", error)
    path.unlink(missing_ok=True)


def _record(ctx: Context, event: SessionEvent) -> None:
    if event.kind == "prompt":
        return captures.record_goal(ctx, event.text)
    if event.kind == "message":
        return captures.record_message(ctx, event.text)
    if event.kind == "end":
        from aimem.store.upkeep.run import close_session

        return close_session(ctx)
    from aimem.store.upkeep import failures

    if event.kind == "edit":
        captures.record_edits(ctx, event.files)
        failures.record_edits(ctx, event.files)
    elif event.kind == "failure":
        failures.record_failure(ctx, event.command, event.text, event.exit_code)
    else:
        failures.record_success(ctx, event.command)
