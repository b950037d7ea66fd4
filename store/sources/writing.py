"""Changes files inside a transaction, so that they change if and only if it commits.

An intent goes to the data folder before any file is touched, and the transaction records the
intent's name in the journal. Whoever next holds the write lock and finds an intent that the
journal does not know takes its changes back.
"""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from aimem.store.base.errors import InvalidInput, Refused, StoreError
from aimem.store.base.files import DRAFTS, replace_file, stamp
from aimem.store.base.ids import random_token
from aimem.store.context import Context
from aimem.store.sources.look import read_source, source_name
from aimem.store.sources.mirror import unfinished_writes
from aimem.store.sources.patches import Patch, Version

_KNOWN = "SELECT 1 FROM file_change WHERE write = ? LIMIT 1"


def write_files(ctx: Context, patches: Sequence[Patch]) -> str:
    """Apply the patches, and give the name that the caller's transaction must record."""
    _take_back_abandoned(ctx)
    name = f"{time.time_ns():020}-{random_token()}"
    intent = Path(unfinished_writes(ctx), name)
    try:
        intent.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(intent, "\n".join(patch.to_json() for patch in patches).encode())
    except OSError as error:
        raise StoreError(f"Cannot write in {intent.parent}: {error.strerror}.") from error
    try:
        for patch in patches:
            _apply(ctx, patch)
    except BaseException:
        with suppress(OSError, Refused):
            _take_back(ctx, intent)
        raise
    return name


def settle_writes(ctx: Context) -> None:
    """Clear away the intents, unless the store is read-only or their writer is still at work."""
    if ctx.db.is_copy or not ctx.db.is_writable() or ctx.db.peewee.in_transaction():
        return
    with suppress(StoreError, OSError, Refused), ctx.db.writing(derived=True, patience=0):
        _take_back_abandoned(ctx)
        for intent in Path(unfinished_writes(ctx)).iterdir():
            intent.unlink()
        os.rmdir(unfinished_writes(ctx))


def _take_back_abandoned(ctx: Context) -> None:
    for intent in sorted(Path(unfinished_writes(ctx)).glob("[0-9]*"), reverse=True):
        if not ctx.db.value(_KNOWN, (intent.name,)):
            _take_back(ctx, intent)


def _take_back(ctx: Context, intent: Path) -> None:
    for line in reversed(intent.read_text().splitlines()):
        patch = Patch.from_json(line).reversed()
        for draft in Path(patch.path).parent.glob(DRAFTS):
            draft.unlink()
        with suppress(InvalidInput):  # It is gone, and so there is nothing to take back.
            if Version.of(read_source(patch.path)) == patch.before:
                _apply(ctx, patch)
    intent.unlink()


def _apply(ctx: Context, patch: Patch) -> None:
    name = source_name(patch.path, str(ctx.root))
    try:
        with _turn(patch):
            seen, content = stamp(patch.path), read_source(patch.path)
            if Version.of(content) != patch.before:
                raise Refused(f"{name} changed meanwhile, so nothing was written. Try again.")
            if not os.access(patch.path, os.W_OK):
                raise Refused(f"{name} is read-only, so nothing was written. Make it writable.")
            replace_file(Path(patch.path), patch.applied_to(content), if_stamp=seen)
    except InvalidInput as error:
        raise Refused(f"{name} was not changed. {error}") from error
    except OSError as error:
        raise Refused(f"Cannot write {name}: {error.strerror}. Nothing was changed.") from error


@contextmanager
def _turn(patch: Patch) -> Iterator[None]:
    """Hold the lock that the file's other writers take. We never wait, as we hold the store's."""
    if not patch.shared or sys.platform == "win32":
        yield
        return
    import fcntl

    with open(f"{patch.path}.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"Another program is writing {patch.path}. Try again.") from None
        yield
