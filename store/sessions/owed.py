"""The briefs that sessions have yet to get, a small file each, as the store may be what failed.

A start hook can run out of time, and some agents take no text when they compact. The session's
next prompt then brings the brief.
"""

import zlib
from contextlib import suppress
from pathlib import Path

from aimem.store.agents.events import EventKind
from aimem.store.base.home import Home
from aimem.store.base.model import Actor


def note(home: Home, actor: Actor, *, fresh: bool) -> None:
    if actor.session and opening(home, actor) != "start":  # It may still take a handoff.
        with suppress(OSError):
            _path(home, actor).write_bytes(b"start" if fresh else b"resume")


def opening(home: Home, actor: Actor) -> EventKind | None:
    """The kind of event that was never answered, if there is one."""
    try:
        return "start" if _path(home, actor).read_bytes() == b"start" else "resume"
    except OSError:
        return None


def settle(home: Home, actor: Actor) -> None:
    with suppress(OSError):
        _path(home, actor).unlink()


def _path(home: Home, actor: Actor) -> Path:
    return home.captures / f"{zlib.crc32(ascii(tuple(actor)).encode()):08x}.owed"
