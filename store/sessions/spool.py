"""Events on their way into the store, a small file each.

Writing one takes no lock and no flush to disk, so an agent need not wait for a commit, and yet
neither a killed server nor a locked store loses anything.
"""

from __future__ import annotations

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from aimem.store.agents.events import SessionEvent, states_a_goal, within
from aimem.store.agents.hook_log import log_error
from aimem.store.base.home import Home
from aimem.store.base.limits import KB
from aimem.store.base.model import Actor
from aimem.store.base.redaction import redact, redacted_excerpt
from aimem.store.base.times import WEEK
from aimem.store.sessions.own_words import without_briefs

_PROSE, _OUTPUT, _COMMAND = 2 * KB, 8 * KB, 1 * KB


def put(home: Home, root: Path, actor: Actor, event: SessionEvent) -> None:
    kept = _worth_keeping(root, event)
    if kept is None:
        return
    # Ordered by time, and named for the checkout whose store can write it.
    path = home.captures / f"{time.time_ns():020d}-{os.urandom(4).hex()}"
    try:
        make_folder(home)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps({"actor": actor, "event": kept._asdict()}).encode())
        os.replace(path, path.with_suffix(_suffix(root)))
    except OSError as error:  # In a sandbox or on a full disk, the agent is still owed an answer.
        log_error(home, actor.name, event.kind, error)


def make_folder(home: Home) -> None:
    if not home.captures.is_dir():
        for folder in (home.data, home.captures):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def waiting(home: Home, root: Path) -> list[Path]:
    """That checkout's, oldest first."""
    suffix = _suffix(root)
    return [home.captures / name for name in _names(home) if name.endswith(suffix)]


def read(path: Path) -> tuple[Actor, SessionEvent]:
    entry = json.loads(path.read_bytes())
    return Actor(*entry["actor"]), SessionEvent(**entry["event"])


def drop_abandoned(home: Home) -> None:
    """Remove what waited in vain, as for a checkout that was deleted."""
    for name in _names(home):
        with suppress(OSError):
            if (home.captures / name).stat().st_mtime < time.time() - WEEK:
                (home.captures / name).unlink()


def _names(home: Home) -> list[str]:
    try:
        return sorted(os.listdir(home.captures))
    except OSError:
        return []


def _suffix(root: Path) -> str:
    return f".{zlib.crc32(os.fsencode(root)):08x}"


def _worth_keeping(root: Path, event: SessionEvent) -> SessionEvent | None:
    if event.kind == "failure":
        text = redacted_excerpt(event.text, _OUTPUT)
    else:
        text = redacted_excerpt(without_briefs(event.text), _PROSE)
    files = tuple(map(redact, within(root, event).files))
    needs = {"prompt": states_a_goal(text), "message": text, "edit": files}
    if not needs.get(event.kind, True):
        return None
    command = redacted_excerpt(event.command, _COMMAND)
    return SessionEvent(event.kind, "", "", text, command, event.exit_code, files)
