"""Takes an event of an agent's session, and decides what to tell the agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from aimem.store.agents.vendor import OPENINGS, SessionEvent
from aimem.store.base.model import Memory
from aimem.store.base.text import WEEK, without_briefs
from aimem.store.db.scope import Context, Part
from aimem.store.sessions.queue import clear_pending_brief, drop_abandoned, queued_events, receive
from aimem.store.sources.mirror import refresh

_SPACE = "seen"
_MOST = 2000
ANSWERED = (*OPENINGS, "prompt", "failure")
_UPKEEP_SLICE = 0.1
_MATCHES = 3
_CANDIDATES = 8  # Some will turn out to be in the agent's context already.


# Which memories each session has before it. Losing this costs at worst a repeated reminder.


def seen_ids(ctx: Context) -> list[str]:
    entry = ctx.cache.get(_SPACE, _session_key(ctx))
    return list(entry["ids"]) if entry else []


def add_seen(ctx: Context, memories: Sequence[Memory]) -> None:
    known = seen_ids(ctx)
    if news := [memory.id for memory in memories if memory.id not in known]:
        _put_seen(ctx, known + news)


def reset_seen(ctx: Context, memories: Sequence[Memory]) -> None:
    """The session has only these now. Sessions long gone are forgotten on the way."""
    entries = ctx.cache.get_many(_SPACE)
    if old := [key for key, entry in entries.items() if entry["time"] < ctx.now() - WEEK]:
        ctx.cache.drop(_SPACE, old)
    _put_seen(ctx, [memory.id for memory in memories])


def _put_seen(ctx: Context, seen: list[str]) -> None:
    ctx.cache.put(_SPACE, _session_key(ctx), {"time": ctx.now(), "ids": seen[-_MOST:]})


def _session_key(ctx: Context) -> str:
    return f"{ctx.actor.name}:{ctx.actor.session}"


# What an agent is told unasked. Each answer imports only what it needs: most hooks start cold.


def context_for(ctx: Context, event: SessionEvent, deadline: float | None) -> str:
    if event.kind in OPENINGS:
        return _brief(ctx, event.kind == "start", deadline)
    if event.kind == "prompt":
        return _matches(ctx, event.text, deadline)
    return _lesson(ctx, event)


def _brief(ctx: Context, fresh: bool, deadline: float | None) -> str:
    """With no time left, it is made of what is stored and of the verdicts that still stand."""
    from aimem.store.brief.compose import session_brief

    if has_time := deadline is None or time.monotonic() < deadline:
        from aimem.store.upkeep.tasks import run_upkeep

        refresh(ctx)
        drop_abandoned(ctx.home)
        run_upkeep(ctx, time.monotonic() + _UPKEEP_SLICE)
    brief = session_brief(ctx, fresh=fresh, deadline=deadline)
    reset_seen(ctx, brief.memories)
    if brief.text or has_time:
        clear_pending_brief(ctx.home, ctx.actor)
    return brief.text


def _matches(ctx: Context, prompt: str, deadline: float | None) -> str:
    from aimem.store.search.find import strong_matches

    refresh(ctx)
    found = strong_matches(
        ctx, without_briefs(prompt), limit=_CANDIDATES, exclude=seen_ids(ctx), deadline=deadline
    )
    news = [m for m in found if m.id not in prompt and (m.session or "") != ctx.actor.session]
    if any(memory.source for memory in news):
        from aimem.store.sources.mirror import loaded_by

        loaded = {memory.id for memory in loaded_by(ctx, ctx.actor.name)}
        news = [memory for memory in news if memory.id not in loaded]
    news = list({memory.id: memory for memory in (*_untold_lessons(ctx), *news)}.values())
    return _reminder(ctx, news[:_MATCHES], "## Remembered, and perhaps relevant")


def _untold_lessons(ctx: Context) -> list[Memory]:
    """Those on the session's open failures. Not every agent takes text after a command."""
    from aimem.store.upkeep.standing import awaiting_success, lessons_by_signature

    own = [e for e in awaiting_success(ctx) if e.session and e.session == ctx.actor.session]
    lessons = lessons_by_signature(ctx, {str(e.details.get("signature")) for e in own})
    return [m for m in lessons if m.state == "active" and m.id not in seen_ids(ctx)]


def _lesson(ctx: Context, failure: SessionEvent) -> str:
    from aimem.store.upkeep.failures import lesson_for

    lesson = lesson_for(ctx, failure.command, failure.text, failure.exit_code)
    return _reminder(ctx, [lesson] if lesson else [], "## This failure has been seen before")


def _reminder(ctx: Context, memories: Sequence[Memory], heading: str) -> str:
    if not memories:
        return ""
    from aimem.store.brief.page import reminder

    given = reminder(ctx, memories, heading)
    add_seen(ctx, given.memories)
    return given.text


class Sessions(Part):
    """`store.sessions`, for the actor's session. A deadline is a `time.monotonic()` value."""

    def __init__(self, ctx: Context, current: Callable[[], Context]) -> None:
        """Most events must be quick and need no database, so `current` is called only to use it."""
        super().__init__(ctx)
        self._current = current

    def capture(self, event: SessionEvent) -> None:
        """Set aside what is worth keeping of an event, where it survives this process."""
        receive(self._ctx.home, self._ctx.root, self._ctx.actor, [event])

    def flush(self, deadline: float | None = None) -> None:
        """Write what any session set aside in this checkout. What cannot be written waits."""
        if queued_events(self._ctx.home, self._ctx.root):
            from aimem.store.sessions.captures import flush

            flush(self._current(), deadline)

    def context_for(self, event: SessionEvent, deadline: float | None = None) -> str:
        """What the agent should be told after an event: usually nothing."""

        return context_for(self._current(), event, deadline) if event.kind in ANSWERED else ""

    def mark_seen(self, memories: Sequence[Memory]) -> None:
        """Note that the session has read these, so that no prompt brings them up again."""
        add_seen(self._ctx, memories)
