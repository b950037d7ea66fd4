"""Erases purged text from the store, and from every other file in the data folder."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from aimem.store.base.errors import StoreError
from aimem.store.context import Context
from aimem.store.db import failures
from aimem.store.db.connection import Database
from aimem.store.ledger.events import PURGE
from aimem.store.ledger.fingerprints import remember_purged
from aimem.store.ledger.projection import project
from aimem.store.recovery.backups import back_up_daily, delete_automatic_backups, require_sound
from aimem.store.recovery.chains import broken_events
from aimem.store.recovery.folder import damaged_originals, remove_folder, sync_copy
from aimem.store.recovery.quotes import plain, quotable, strings_in, wordings
from aimem.store.search import index
from aimem.store.sources.journal import erase_from_journal


@contextmanager
def erasing(ctx: Context, texts: Iterable[str]) -> Iterator[None]:
    """The transaction in which these texts are erased. The caller holds the folder's lock.

    The other files go first: whenever the process dies, either the memory is still there to be
    purged again, or no copy of it is left.
    """
    _require_no_need_of_backups(ctx.db)
    _clear_other_files(ctx, quotable(texts))
    with ctx.db.writing():
        yield
        index.scrub(ctx.db)
        # Any file of a peer may hold the text, so none counts as read once its branch moves.
        ctx.db.run("UPDATE branch SET files = '{}'")
    ctx.cache.erase()
    try:
        ctx.db.run("VACUUM")  # SQLite zeroes deleted rows, but not the old places of moved ones.
    except StoreError as error:
        raise StoreError(
            f"The purge is done, but traces may remain until `aimem doctor --repair`. {error}"
        ) from error
    with suppress(StoreError):
        back_up_daily(ctx)


def erase(ctx: Context, workspace: str, ids: Collection[str]) -> None:
    """Erase what purged memories said, inside `erasing`. Their hashes stay."""
    db = ctx.db
    remember_purged(db, [text for said in wordings(db, workspace, ids).values() for text in said])
    erase_from_journal(ctx, list(ids))
    subjects = [(workspace, id) for id in ids]
    db.run_many(
        "UPDATE event SET salt = NULL, payload = NULL "
        f"WHERE workspace = ? AND subject = ? AND op != '{PURGE}'",
        subjects,
    )
    db.run_many("DELETE FROM statement WHERE workspace = ? AND id = ?", subjects)
    project(db, workspace, ids)


def _require_no_need_of_backups(db: Database) -> None:
    """They are about to go. Events are only ever added, so a whole store has all that they do."""
    require_sound(db, db.path)
    for broken in broken_events(db):
        raise failures.damaged(db.path, f"event {broken.event[:12]} {broken.cause}")


def _clear_other_files(ctx: Context, texts: set[str]) -> None:
    home = ctx.home
    ctx.cache.erase()
    delete_automatic_backups(home)
    remove_folder(sync_copy(home))
    for path in (home.hook_log, *damaged_originals(home)):
        path.unlink(missing_ok=True)
    for path in (home.app_state, *home.captures.glob("*")):
        with suppress(FileNotFoundError):
            said = _said_in(path.read_bytes())
            if any(text in said for text in texts):
                path.unlink()


def _said_in(content: bytes) -> str:
    try:
        return plain(" ".join(strings_in(json.loads(content))))
    except ValueError:
        return plain(content.decode(errors="replace"))
