"""Takes the events of an agent's session, and decides what to tell the agent."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from aimem.store.agents.vendor import OPENINGS, Payload, SessionEvent, Vendor, within
from aimem.store.base.files import resolve_directory
from aimem.store.base.git import Repository
from aimem.store.base.model import Actor, Memory
from aimem.store.base.settings import Home
from aimem.store.base.text import WEEK, without_briefs
from aimem.store.db.connection import Cache
from aimem.store.memories.writer import Part, Writer
from aimem.store.sessions.queue import (
    CaptureSwitch,
    clear_pending_brief,
    clear_unprompted,
    drop_abandoned,
    note_unattended,
    note_unprompted,
    queued_events,
    receive,
    unprompted,
)
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.verdicts import Verifier

if TYPE_CHECKING:  # Only a query pays for loading the search.
    from aimem.store.brief.page import Brief
    from aimem.store.search.find import Search

_SPACE = "seen"  # What each session has before it. Losing this only repeats a reminder.
_MOST = 2000
ANSWERED = (*OPENINGS, "prompt", "failure", "touch")
_UPKEEP_SLICE = 0.1
_MATCHES = 3
_FILE_NOTES = 6
_REMINDER_BUDGET = 500
_CANDIDATES = 8  # Some will turn out to be in the agent's context already.
_HANDOFF_GONE = (
    "The handoff that you were shown has gone to another session, or was withdrawn. "
    "Leave it, unless the user asks for that work."
)


class Hook:
    """One call of an agent's hook, by command or through the server. It needs no store."""

    def __init__(self, vendor: Vendor, payload: Payload) -> None:
        self.vendor, self._payload = vendor, payload
        self.events = vendor.read(payload)
        self.session = (self.events[0].session or None) if self.events else None

    def set_aside(self, home: Home, directory: str | os.PathLike[str], actor: Actor) -> None:
        """Queue what is worth keeping, and leave in `events` those that are to be answered."""
        found = resolve_directory(directory)
        repository = Repository.holding(found)
        self.events = receive(home, repository.root if repository else found, actor, self.events)
        kinds = {event.kind for event in self.events}
        if "start" in kinds or ("prompt" in kinds and unprompted(home, actor) is not None):
            from aimem.store.agents.transcripts import is_unattended  # Twice in a session.

            if is_unattended(self.vendor.name, actor.session or "", self._payload):
                note_unattended(home, actor)

    def reply(self, texts: Sequence[str] = ()) -> str:
        """What to print, given the text for each of `events`."""
        if texts:
            return self.vendor.answer(self._payload, texts)
        return self.vendor.reply(self._payload, "")


class Sessions(Part):
    """`store.sessions`, for the actor's session. A deadline is a `time.monotonic()` value.

    Each answer imports only what it needs, as most hooks start cold.
    """

    def __init__(
        self,
        writer: Writer,
        verifier: Verifier,
        mirror: Mirror,
        search: Callable[[], Search],
        cache: Cache,
    ) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror
        self._search = search
        self._cache = cache

    def capture(self, event: SessionEvent) -> None:
        """Set aside what is worth keeping of an event, where it survives this process."""
        receive(self._mirror.home, self._writer.root, self._writer.actor, [event])

    def flush(self, deadline: float | None = None) -> None:
        """Write what any session set aside in this checkout. What cannot be written waits."""
        if queued_events(self._mirror.home, self._writer.root):
            from aimem.store.sessions.captures import flush

            self._catch_up()
            flush(self._writer, self._cache, self._mirror.home, deadline)

    def context_for(self, event: SessionEvent, deadline: float | None = None) -> str:
        """What the agent should be told after an event: usually nothing."""
        if event.kind not in ANSWERED:  # Most events, which must be quick and need no database.
            return ""
        self._catch_up()
        if event.kind in OPENINGS:
            return self._brief(event.kind == "start", deadline)
        if event.kind == "prompt":
            return self._take_handoff(deadline) or self._matches(event.text, deadline)
        if event.kind == "touch":
            return self._file_notes(event, deadline)
        return self._lesson(event)

    def mark_seen(self, memories: Sequence[Memory]) -> None:
        """Note that the session has read these, so that no prompt brings them up again."""
        known = self._seen_ids()
        if news := [memory.id for memory in memories if memory.id not in known]:
            self._put_seen(known + news)

    def _brief(self, fresh: bool, deadline: float | None) -> str:
        """With no time left, it is made of what is stored and of the verdicts that still stand."""
        from aimem.store.brief.compose import session_brief

        if has_time := deadline is None or time.monotonic() < deadline:
            from aimem.store.upkeep.tasks import run_upkeep

            self._mirror.refresh()
            drop_abandoned(self._mirror.home)
            run_upkeep(self._writer, self._cache, time.monotonic() + _UPKEEP_SLICE)
        brief = session_brief(
            self._writer, self._verifier, self._mirror, self._cache, fresh=fresh, deadline=deadline
        )
        self._reset_seen(brief.memories)
        if fresh:
            shown = next((m.id for m in brief.memories if m.kind == "handoff"), "")
            note_unprompted(self._mirror.home, self._writer.actor, shown)
        if brief.text or has_time:
            clear_pending_brief(self._mirror.home, self._writer.actor)
        return brief.text

    def _take_handoff(self, deadline: float | None) -> str:
        """At a session's first prompt. It says something only if the start's brief is outdated."""
        home, actor = self._mirror.home, self._writer.actor
        if (shown := unprompted(home, actor)) is None:
            return ""
        if not clear_unprompted(home, actor) or CaptureSwitch(home).is_off_for(actor):
            return ""
        from aimem.store.brief.handoff import Delivery, agent_of

        taken = Delivery(self._writer, self._verifier, self._cache).take(
            agent_of(actor.name), shown
        )
        if taken is None:
            return _HANDOFF_GONE if shown else ""
        return "" if taken.id == shown else self._brief(False, deadline)

    def _matches(self, prompt: str, deadline: float | None) -> str:
        self._mirror.refresh()
        found = self._search().strong_matches(
            without_briefs(prompt), limit=_CANDIDATES, exclude=self._seen_ids(), deadline=deadline
        )
        news = [
            m
            for m in found
            if m.id not in prompt and (m.session or "") != self._writer.actor.session
        ]
        if any(memory.source for memory in news):
            loaded = {memory.id for memory in self._mirror.loaded_by(self._writer.actor.name)}
            news = [memory for memory in news if memory.id not in loaded]
        news = list({memory.id: memory for memory in (*self._untold_lessons(), *news)}.values())
        return self._reminder(news[:_MATCHES], "## Remembered, and perhaps relevant")

    def _file_notes(self, touch: SessionEvent, deadline: float | None) -> str:
        """A subagent starts with none of what its session was told."""
        from aimem.store.brief.touch import FileNotes, Reader

        writer, actor = self._writer, self._writer.actor
        # A shell command's words are only guesses at files.
        named = within(writer.root, touch).files
        paths = [path for path in named if os.path.isfile(os.path.join(writer.root, path))]
        if not paths:
            return ""
        self._mirror.refresh()
        told = self._seen_ids(touch.subagent)
        reader = Reader(actor.name, None if touch.subagent else actor.session, set(told))
        if not (notes := FileNotes(self._checkout, paths, reader, deadline)):
            return ""
        given = notes.page(min(_REMINDER_BUDGET, writer.settings.budget), _FILE_NOTES)
        self._put_seen([*told, *notes.offered, *(m.id for m in given.memories)], touch.subagent)
        return self._served(given) if given.memories else ""

    def _untold_lessons(self) -> list[Memory]:
        """Those on the session's open failures. Not every agent takes text after a command."""
        from aimem.store.upkeep.standing import awaiting_success, lessons_on

        writer = self._writer
        failures = awaiting_success(writer, writer.settings)
        own = [f for f in failures if f.session and f.session == writer.actor.session]
        return [m for m in lessons_on(writer, own) if m.id not in self._seen_ids()]

    def _lesson(self, failure: SessionEvent) -> str:
        from aimem.store.upkeep.failures import lesson_for

        lesson = lesson_for(self._writer, failure.command, failure.text, failure.exit_code)
        return self._reminder([lesson] if lesson else [], "## This failure has been seen before")

    def _reminder(self, memories: Sequence[Memory], heading: str) -> str:
        if not memories:
            return ""
        from aimem.store.brief.cautions import conflicts
        from aimem.store.brief.page import matches_page

        budget = min(_REMINDER_BUDGET, self._writer.settings.budget)
        given = matches_page(memories, budget, heading, conflicts(self._checkout, memories, None))
        self.mark_seen(given.memories)
        return self._served(given)

    def _served(self, given: Brief) -> str:
        from aimem.store.upkeep.standing import record_served

        record_served(self._writer, self._cache, [memory.id for memory in given.memories])
        return given.text

    @property
    def _checkout(self) -> OpenCheckout:
        return OpenCheckout(self._writer, self._verifier, self._mirror, self._cache)

    def _seen_ids(self, subagent: str = "") -> list[str]:
        entry = self._cache.get(_SPACE, self._session_key(subagent))
        return list(entry["ids"]) if entry else []

    def _reset_seen(self, memories: Sequence[Memory]) -> None:
        """The session has only these now. Sessions long gone are forgotten on the way."""
        entries, horizon = self._cache.get_many(_SPACE), self._writer.now() - WEEK
        if old := [key for key, entry in entries.items() if entry["time"] < horizon]:
            self._cache.drop(_SPACE, old)
        self._put_seen([memory.id for memory in memories])

    def _put_seen(self, seen: list[str], subagent: str = "") -> None:
        entry = {"time": self._writer.now(), "ids": seen[-_MOST:]}
        self._cache.put(_SPACE, self._session_key(subagent), entry)

    def _session_key(self, subagent: str = "") -> str:
        return f"{self._writer.actor.name}:{self._writer.actor.session}:{subagent}"
