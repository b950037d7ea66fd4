"""Takes an event of an agent's session, and decides what to tell the agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from aimem.store.agents.vendor import OPENINGS, SessionEvent
from aimem.store.base.model import Memory
from aimem.store.base.text import WEEK, without_briefs
from aimem.store.db.connection import Cache
from aimem.store.memories.writer import Part, Writer
from aimem.store.sessions.queue import clear_pending_brief, drop_abandoned, queued_events, receive
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.verdicts import Verifier

if TYPE_CHECKING:  # Only a query pays for loading the search.
    from aimem.store.search.find import Search

_SPACE = "seen"
_MOST = 2000
ANSWERED = (*OPENINGS, "prompt", "failure")
_UPKEEP_SLICE = 0.1
_MATCHES = 3
_CANDIDATES = 8  # Some will turn out to be in the agent's context already.


# Which memories each session has before it. Losing this costs at worst a repeated reminder.


# What an agent is told unasked. Each answer imports only what it needs: most hooks start cold.


class Sessions(Part):
    """`store.sessions`, for the actor's session. A deadline is a `time.monotonic()` value."""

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
            return self._matches(event.text, deadline)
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
        if brief.text or has_time:
            clear_pending_brief(self._mirror.home, self._writer.actor)
        return brief.text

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

    def _untold_lessons(self) -> list[Memory]:
        """Those on the session's open failures. Not every agent takes text after a command."""
        from aimem.store.upkeep.standing import awaiting_success, lessons_by_signature

        own = [
            e
            for e in awaiting_success(self._writer, self._writer.settings)
            if e.session and e.session == self._writer.actor.session
        ]
        lessons = lessons_by_signature(self._writer, {str(e.details.get("signature")) for e in own})
        return [m for m in lessons if m.state == "active" and m.id not in self._seen_ids()]

    def _lesson(self, failure: SessionEvent) -> str:
        from aimem.store.upkeep.failures import lesson_for

        lesson = lesson_for(self._writer, failure.command, failure.text, failure.exit_code)
        return self._reminder([lesson] if lesson else [], "## This failure has been seen before")

    def _reminder(self, memories: Sequence[Memory], heading: str) -> str:
        if not memories:
            return ""
        from aimem.store.brief.page import reminder

        given = reminder(self._writer, self._cache, self._writer.settings, memories, heading)
        self.mark_seen(given.memories)
        return given.text

    def _seen_ids(self) -> list[str]:
        entry = self._cache.get(_SPACE, self._session_key())
        return list(entry["ids"]) if entry else []

    def _reset_seen(self, memories: Sequence[Memory]) -> None:
        """The session has only these now. Sessions long gone are forgotten on the way."""
        entries = self._cache.get_many(_SPACE)
        if old := [
            key for key, entry in entries.items() if entry["time"] < self._writer.now() - WEEK
        ]:
            self._cache.drop(_SPACE, old)
        self._put_seen([memory.id for memory in memories])

    def _put_seen(self, seen: list[str]) -> None:
        self._cache.put(
            _SPACE, self._session_key(), {"time": self._writer.now(), "ids": seen[-_MOST:]}
        )

    def _session_key(self) -> str:
        return f"{self._writer.actor.name}:{self._writer.actor.session}"
