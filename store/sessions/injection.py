"""What an agent is told unasked. Each answer imports only what it needs: most hooks start cold."""

from __future__ import annotations

import time
from collections.abc import Sequence

from aimem.store.agents.events import OPENINGS, SessionEvent
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.sessions import owed, seen, spool
from aimem.store.sessions.own_words import without_briefs
from aimem.store.sources import mirror

ANSWERED = (*OPENINGS, "prompt", "failure")
_UPKEEP_SLICE = 0.1
_MATCHES = 3
_CANDIDATES = 8  # Some will turn out to be in the agent's context already.


def context_for(ctx: Context, event: SessionEvent, deadline: float | None) -> str:
    if event.kind in OPENINGS:
        return _brief(ctx, event.kind == "start", deadline)
    if event.kind == "prompt":
        return _matches(ctx, event.text, deadline)
    return _lesson(ctx, event)


def _brief(ctx: Context, fresh: bool, deadline: float | None) -> str:
    """With no time left, it is made of what is stored and of the verdicts that still stand."""
    from aimem.store.brief.composing import session_brief

    if has_time := deadline is None or time.monotonic() < deadline:
        from aimem.store.upkeep.run import run_upkeep

        mirror.refresh(ctx)
        spool.drop_abandoned(ctx.home)
        run_upkeep(ctx, time.monotonic() + _UPKEEP_SLICE)
    brief = session_brief(ctx, fresh=fresh, deadline=deadline)
    seen.start_over(ctx, brief.memories)
    if brief.text or has_time:
        owed.settle(ctx.home, ctx.actor)
    return brief.text


def _matches(ctx: Context, prompt: str, deadline: float | None) -> str:
    from aimem.store.search.prompts import strong_matches

    mirror.refresh(ctx)
    found = strong_matches(
        ctx, without_briefs(prompt), limit=_CANDIDATES, exclude=seen.ids(ctx), deadline=deadline
    )
    news = [m for m in found if m.id not in prompt and (m.session or "") != ctx.actor.session]
    if any(memory.source for memory in news):
        from aimem.store.sources.loading import loaded_by

        loaded = {memory.id for memory in loaded_by(ctx, ctx.actor.name)}
        news = [memory for memory in news if memory.id not in loaded]
    news = list({memory.id: memory for memory in (*_untold_lessons(ctx), *news)}.values())
    return _reminder(ctx, news[:_MATCHES], "## Remembered, and perhaps relevant")


def _untold_lessons(ctx: Context) -> list[Memory]:
    """Those on the session's open failures. Not every agent takes text after a command."""
    from aimem.store.upkeep.episodes import awaiting_success, lessons_by_signature

    own = [e for e in awaiting_success(ctx) if e.session and e.session == ctx.actor.session]
    lessons = lessons_by_signature(ctx, {str(e.details.get("signature")) for e in own})
    return [m for m in lessons if m.state == "active" and m.id not in seen.ids(ctx)]


def _lesson(ctx: Context, failure: SessionEvent) -> str:
    from aimem.store.upkeep.failures import lesson_for

    lesson = lesson_for(ctx, failure.command, failure.text, failure.exit_code)
    return _reminder(ctx, [lesson] if lesson else [], "## This failure has been seen before")


def _reminder(ctx: Context, memories: Sequence[Memory], heading: str) -> str:
    if not memories:
        return ""
    from aimem.store.brief.matches import reminder

    given = reminder(ctx, memories, heading)
    seen.add(ctx, given.memories)
    return given.text
