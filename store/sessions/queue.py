"""What hooks set aside: events on their way into the store, and briefs still to be given.

None of it needs a database, so it works when none opens.
"""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aimem.store.agents.vendor import (
    OPENINGS,
    EventKind,
    SessionEvent,
    log_error,
    states_a_goal,
    within,
)
from aimem.store.base.errors import KB
from aimem.store.base.model import Actor
from aimem.store.base.redaction import is_all_redacted, redact, redacted_excerpt, without_private
from aimem.store.base.settings import Home
from aimem.store.base.text import WEEK, without_briefs

_PROSE, _OUTPUT, _COMMAND = 2 * KB, 8 * KB, 1 * KB


# Events on their way into the store, a small file each. Writing one takes no lock and no flush to
# disk, so an agent need not wait for a commit, and yet neither a killed server nor a locked store
# loses anything.


def enqueue(home: Home, root: Path, actor: Actor, event: SessionEvent) -> None:
    kept = None if event.kind == "touch" else _worth_keeping(root, event)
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


def queued_events(home: Home, root: Path) -> list[Path]:
    """That checkout's, oldest first."""
    suffix = _suffix(root)
    return [home.captures / name for name in _names(home) if name.endswith(suffix)]


def read_queued(path: Path) -> tuple[Actor, SessionEvent]:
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
        text = redacted_excerpt(without_briefs(without_private(event.text)), _PROSE)
        text = "" if is_all_redacted(text) else text
    files = tuple(map(redact, within(root, event).files))
    needs = {"prompt": states_a_goal(text), "message": text, "edit": files}
    if not needs.get(event.kind, True):
        return None
    command = redacted_excerpt(event.command, _COMMAND)
    return SessionEvent(event.kind, "", "", text, command, event.exit_code, files)


# The briefs that sessions have yet to get, a small file each, as the store may be what failed. A
# start hook can run out of time, and some agents take no text when they compact. The session's next
# prompt then brings the brief.


def note_pending_brief(home: Home, actor: Actor, *, fresh: bool) -> None:
    if actor.session and pending_brief(home, actor) != "start":  # It may still take a handoff.
        with suppress(OSError):
            _pending_path(home, actor).write_bytes(b"start" if fresh else b"resume")


def pending_brief(home: Home, actor: Actor) -> EventKind | None:
    """The kind of event that was never answered, if there is one."""
    try:
        return "start" if _pending_path(home, actor).read_bytes() == b"start" else "resume"
    except OSError:
        return None


def clear_pending_brief(home: Home, actor: Actor) -> None:
    with suppress(OSError):
        _pending_path(home, actor).unlink()


def _pending_path(home: Home, actor: Actor) -> Path:
    return home.captures / f"{zlib.crc32(ascii(tuple(actor)).encode()):08x}.owed"


# The first thing done with a hook's events. It needs no database, so it works when none opens.


def receive(
    home: Home, root: Path, actor: Actor, events: Sequence[SessionEvent]
) -> list[SessionEvent]:
    """Set aside one payload's events, and give those to answer: a missed start among them."""
    answered = [event for event in events if event.kind != "compaction"]
    for event in events:
        if event.kind in (*OPENINGS, "compaction"):
            with suppress(OSError):
                make_folder(home)
            note_pending_brief(home, actor, fresh=event.kind == "start")
        else:
            enqueue(home, root, actor, event)
    if answered and answered[0].kind == "prompt" and (missed := pending_brief(home, actor)):
        answered.insert(0, SessionEvent(missed))
    return answered
