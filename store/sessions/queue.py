"""What hooks set aside, if the user lets them: events for the store, and pending briefs.

None of it needs a database, so it works when none opens.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from aimem.store.agents.conversation import is_instruction, is_notice, typed
from aimem.store.agents.vendor import OPENINGS, EventKind, SessionEvent, log_error, within
from aimem.store.base.errors import KB
from aimem.store.base.git import Repository
from aimem.store.base.model import Actor
from aimem.store.base.redaction import is_all_redacted, redact, redacted_excerpt, without_private
from aimem.store.base.settings import Home, are_hooks_off, is_capture_off
from aimem.store.base.text import WEEK, without_briefs

CAPTURED_SIZE, _OUTPUT, _COMMAND = 2 * KB, 8 * KB, 1 * KB


class CaptureSwitch:
    """Where capture is off: an empty file for each such workspace, clone and session.

    A hook knows its clone without the store. A session's file is how a server, which may be given
    no variables, and a later index both learn that it ran with `AIMEM_CAPTURE=off`.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.capture_off

    def is_on(self, root: Path, workspace: str = "", actor: Actor | None = None) -> bool:
        if is_capture_off():
            return False
        if not os.path.isdir(self._folder):
            return True
        is_off_here = self.is_off_in(workspace) or os.path.exists(self._path(_clone(root)))
        return not (is_off_here or (actor and self.is_off_for(actor)))

    def is_off_in(self, workspace: str) -> bool:
        return os.path.exists(self._path(workspace))

    def is_off_for(self, actor: Actor) -> bool:
        return is_capture_off() or os.path.exists(self._path(ascii(tuple(actor))))

    def sessions_test(self) -> Callable[[Actor], bool]:
        """`is_off_for` as of now, for many sessions at once."""
        try:
            names = set(os.listdir(self._folder))
        except OSError:
            names = set()
        return lambda actor: bool(names) and _hashed(ascii(tuple(actor))) in names

    def turn_off_for(self, actor: Actor) -> None:
        with suppress(OSError):
            self._mark(ascii(tuple(actor)))

    def turn(self, roots: Iterable[Path], workspace: str, *, on: bool) -> None:
        for root in roots:
            for name in (_clone(root), workspace):
                if on:
                    self._path(name).unlink(missing_ok=True)
                else:
                    self._mark(name)
            for path in () if on else queued_events(self._home, root):
                path.unlink(missing_ok=True)

    def _mark(self, name: str) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._path(name).touch(0o600)

    def _path(self, name: str) -> Path:
        return self._folder / _hashed(name)


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]


def _clone(root: Path) -> str:
    repository = Repository.holding(root)
    return str(repository.common_dir if repository else root)


def enqueue(home: Home, root: Path, actor: Actor, event: SessionEvent) -> None:
    """Write the event to a small file of its own, with no lock and no flush to disk.

    So an agent need not wait for a commit, yet a killed server or a locked store loses nothing.
    """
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
        cleaned = typed if event.kind == "prompt" else without_briefs
        text = redacted_excerpt(cleaned(without_private(event.text)), CAPTURED_SIZE)
        text = "" if is_all_redacted(text) else text
    files = tuple(map(redact, within(root, event).files))
    if (
        (event.kind == "prompt" and not is_instruction(text))
        or (event.kind == "message" and (not text or is_notice(text)))
        or (event.kind == "edit" and not files)
    ):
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


def _pending_path(home: Home, actor: Actor, ending: str = "owed") -> Path:
    return home.captures / f"{zlib.crc32(ascii(tuple(actor)).encode()):08x}.{ending}"


def _note(home: Home, actor: Actor, ending: str, text: str = "") -> None:
    if actor.session:
        with suppress(OSError):
            make_folder(home)
            _pending_path(home, actor, ending).write_text(text)


def note_unprompted(home: Home, actor: Actor, shown: str) -> None:
    """The session has started, and takes a handoff if it ever gets a prompt."""
    _note(home, actor, "new", shown)


def unprompted(home: Home, actor: Actor) -> str | None:
    """The id of the handoff that it was shown, which may be empty. None after its first prompt."""
    try:
        return _pending_path(home, actor, "new").read_text(errors="replace")
    except OSError:
        return None


def note_unattended(home: Home, actor: Actor) -> None:
    _note(home, actor, "unattended")


def clear_unprompted(home: Home, actor: Actor) -> bool:
    """Note its first prompt, and say whether a user was there to give it."""
    unattended = _pending_path(home, actor, "unattended")
    is_attended = not os.path.exists(unattended)
    with suppress(OSError):
        _pending_path(home, actor, "new").unlink()
        unattended.unlink()
    return is_attended


def receive(
    home: Home, root: Path, actor: Actor, events: Sequence[SessionEvent]
) -> list[SessionEvent]:
    """Set aside one payload's events, and give those to answer: a missed start among them."""
    answered = [event for event in events if event.kind != "compaction"]
    switch = CaptureSwitch(home)
    if is_capture_off() and actor.session:
        switch.turn_off_for(actor)
    if are_hooks_off():
        _note(home, actor, "silent")
    if os.path.exists(_pending_path(home, actor, "silent")) or are_hooks_off():
        return []
    for event in events:
        if event.kind in (*OPENINGS, "compaction"):
            with suppress(OSError):
                make_folder(home)
            note_pending_brief(home, actor, fresh=event.kind == "start")
        elif switch.is_on(root, actor=actor):
            enqueue(home, root, actor, event)
    if answered and answered[0].kind == "prompt" and (missed := pending_brief(home, actor)):
        answered.insert(0, SessionEvent(missed))
    return answered
