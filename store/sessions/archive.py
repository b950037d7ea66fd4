"""Which transcripts are a workspace's to read, and what may be repeated of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from aimem.store.agents.conversation import Conversation
from aimem.store.agents.transcripts import Transcript, find_transcripts
from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.files import is_within, storable
from aimem.store.base.git import Repository
from aimem.store.base.model import Actor
from aimem.store.base.redaction import MARK, redacted_excerpt
from aimem.store.base.settings import Home, is_capture_off
from aimem.store.base.text import one_line
from aimem.store.db.queries import ALL_CHECKOUTS, FINGERPRINTS
from aimem.store.db.scope import Scope
from aimem.store.memories.fields import passage_eraser, purged_test
from aimem.store.sessions.queue import CAPTURED_SIZE, CaptureSwitch

_GOAL_WIDTH = 300
_IDS_NAMED = 4


class Session(NamedTuple):
    """One session of an agent. Times are Unix seconds, and `id` is the agent's own."""

    id: str
    agent: str
    started: int
    ended: int
    branch: str | None
    goal: str
    match: str | None = None  # The passage that a search found.
    directory: str = ""
    skipped: int = 0  # Damaged or unknown lines, among those read so far.


class Archive:
    """The transcripts that a workspace may read, and what it may repeat of them."""

    def __init__(self, scope: Scope, home: Home) -> None:
        self._scope = scope
        self._switch = CaptureSwitch(home)
        self._was_purged = purged_test(scope.db) if scope.db.rows(FINGERPRINTS) else None
        self.root_of = cache(self._root_of)
        self._open_workspace = cache(self._find_open_workspace)
        self._is_off_for = self._switch.sessions_test()

    @property
    def is_open(self) -> bool:
        return self._switch.is_on(self._scope.root, self._scope.workspace)

    def require_open(self) -> None:
        if not self.is_open:
            way = "Unset AIMEM_CAPTURE" if is_capture_off() else "Run `aimem capture on`"
            raise Refused(f"Capture is off here, so no session is read. {way} first.")

    @property
    def roots(self) -> list[Path]:
        return [root for root, owner in self._checkouts.items() if owner == self._scope.workspace]

    def transcripts(self, *, everywhere: bool = False) -> list[Transcript]:
        return find_transcripts(None if everywhere else self.roots)

    def admits(self, directory: str, agent: str, session: str, *, everywhere: bool = False) -> bool:
        if (workspace := self._open_workspace(directory)) is None:
            return False
        is_ours = everywhere or workspace == self._scope.workspace
        return is_ours and not self._is_off_for(Actor(agent, session))

    def glance(self, transcript: Transcript, *, everywhere: bool = False) -> Conversation:
        """Its origin and, if that is one that we may read, its ends."""
        return transcript.read(
            lambda talk: self.admits(talk.directory, talk.agent, "", everywhere=everywhere)
        )

    def glances(self) -> Iterator[tuple[Transcript, Conversation]]:
        """This workspace's sessions in which something was asked. Nothing is written."""
        for transcript in self.transcripts() if self.is_open else ():
            talk = self.glance(transcript)
            if is_session(talk) and self.admits(talk.directory, talk.agent, talk.session):
                yield transcript, talk

    def cleaned(self, text: str, size: int) -> str:
        """Without secrets, and without what was purged, which a transcript still holds."""
        kept = storable(redacted_excerpt(text, size))
        if not self._was_purged:
            return kept
        if self._was_purged(kept) or self._was_purged(redacted_excerpt(text, CAPTURED_SIZE)):
            return MARK
        lines = (MARK if self._was_purged(line) else line for line in kept.split("\n"))
        return self._erase_passages("\n".join(lines))

    def described(self, transcript: Transcript, talk: Conversation) -> Session:
        ended = talk.ended or transcript.time
        branch = one_line(talk.branch, _GOAL_WIDTH) if talk.branch != "HEAD" else ""
        goal = one_line(self.cleaned(talk.goal, CAPTURED_SIZE), _GOAL_WIDTH)
        id, directory = one_line(talk.session), storable(talk.directory)
        started = talk.started or ended
        return Session(
            id, talk.agent, started, ended, branch or None, goal, None, directory, talk.skipped
        )

    @cached_property
    def _erase_passages(self) -> Callable[[str], str]:
        return passage_eraser(self._scope.db)

    @cached_property
    def _checkouts(self) -> dict[Path, str]:
        """The workspace of each root: those that were opened, and their other worktrees."""
        found, rows = {self._scope.root: self._scope.workspace}, self._scope.db.rows(ALL_CHECKOUTS)
        found |= {Path(root): workspace for root, _, workspace in rows}
        for common, workspace in {(Path(row[1]), row[2]) for row in rows if row[1]}:
            if common.name == ".git":
                found.setdefault(common.parent, workspace)
            for pointer in common.glob("worktrees/*/gitdir"):
                with suppress(OSError):
                    named = pointer.parent / os.fsdecode(pointer.read_bytes()).strip()
                    found.setdefault(named.resolve().parent, workspace)
        return found

    def _root_of(self, directory: str) -> Path:
        path = Path(os.path.realpath(directory))
        if not os.path.exists(path):  # A worktree that has been removed.
            around = [root for root in self._checkouts if is_within(str(path), str(root))]
            return max(around, key=lambda root: len(root.parts), default=path)
        repository = Repository.holding(path)
        return repository.root if repository else path

    def _find_open_workspace(self, directory: str) -> str | None:
        """Empty if it is in no known workspace, and None if its sessions are not to be read."""
        if not os.path.isabs(directory) or "\0" in directory:
            return None
        root = self.root_of(directory)
        workspace = self._checkouts.get(root, "")
        return workspace if self._switch.is_on(root, workspace) else None


def is_session(talk: Conversation) -> bool:
    return bool(talk.session and talk.goal) and not talk.is_delegated


def only_named(prefix: str, ids: Iterable[str]) -> str:
    """The one session's id that begins so."""
    prefix = prefix.strip()
    found = sorted({id for id in ids if prefix and id.startswith(prefix)})
    if prefix in found or len(found) == 1:
        return found[0]
    if found:
        named = ", ".join(found[:_IDS_NAMED]) + (" and more" if found[_IDS_NAMED:] else "")
        raise InvalidInput(f"{prefix} is ambiguous: it begins {named}. Give more of the id.")
    raise InvalidInput(f"No session here has the id {prefix[:60]!r}. `aimem sessions` lists them.")
