"""Which session gets a waiting handoff, and how it stands at the head of that session's brief."""

from contextlib import suppress

from aimem.store.agents.identity import AGENTS
from aimem.store.base.errors import StoreError
from aimem.store.base.model import USER, Memory
from aimem.store.base.times import iso
from aimem.store.brief.entries import entry, inline, plain_entry
from aimem.store.brief.handoff import (
    DECISIONS,
    FAILURES,
    FILES,
    GOAL,
    NEXT_STEPS,
    SECTIONS,
    Handoff,
    from_memory,
    recipient_of,
)
from aimem.store.brief.page import Page
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.verify.verdicts import is_withheld

_TITLE = "## Handoff"
HEADINGS = (_TITLE, *(f"### {section}" for section in SECTIONS))
_BY_NEED = (GOAL, NEXT_STEPS, FAILURES, DECISIONS, FILES)  # git can tell an agent the last.

_SPACE = "handoffs"  # In the cache, who took each handoff by reading, which writes no event.
_BRIEFED = "briefed"
_SESSIONS_REMEMBERED = 100


def reader(name: str) -> str | None:
    """The agent that an actor's name stands for."""
    if name == USER:
        return None
    if name in AGENTS:  # The usual case, which need not load every vendor's module.
        return name
    from aimem.store.agents.registry import agent_named

    return agent_named(name) or name


def waiting(ctx: Context) -> list[Memory]:
    """The handoffs that no session has taken: the current task's first, then the newest."""
    return [memory for memory, taker in _active(ctx) if taker is None]


def for_session(
    ctx: Context, agent: str | None, *, fresh: bool, deadline: float | None
) -> Handoff | None:
    """At a hook: the handoff that the actor's session has taken, or takes now if it is fresh."""
    _note_briefed(ctx)
    memory = _taken_by_session(ctx)
    if not memory and fresh and (memory := _waiting_for(ctx, agent)):
        memory = _take_for_good(ctx, agent, memory)
    return from_memory(ctx, memory, deadline) if memory else None


def on_request(
    ctx: Context, agent: str | None, *, take: bool, deadline: float | None
) -> Handoff | None:
    """For a caller that asks for the brief. It takes the handoff only with its session's first."""
    memory = _taken_by_session(ctx)
    is_fresh = take and _note_briefed(ctx)
    if not memory and (memory := _waiting_for(ctx, agent)) and is_fresh:
        ctx.cache.put(_SPACE, memory.id, _session(ctx))
    return from_memory(ctx, memory, deadline) if memory else None


def put(page: Page, handoff: Handoff, keep: int) -> int:
    """Add a handoff to an empty page, leaving `keep` bytes, and say how many lines did not fit."""
    to = f" to {inline(handoff.to)}" if handoff.to else ""
    opening = f"From {inline(handoff.by)}{to} on {iso(handoff.time)[:10]}. Carry on with this work."
    if handoff.note:
        opening += "\n" + plain_entry(f"Note: {handoff.note}", page.size // 3, quoted=False)
    left_out = int(not page.add(_TITLE, opening, handoff.memory))
    included = [line for line in handoff.lines if line.included]
    for line in sorted(included, key=lambda line: _BY_NEED.index(line.section)):
        width = page.width // 2 if line.section == FAILURES else page.width
        if line.memory and is_withheld(line.memory):
            page.withhold(line.memory)
            continue
        if line.memory:
            text = entry(line.memory, width)
        else:
            text = plain_entry(line.text, width, quoted=line.quoted)
        left_out += not page.add(f"### {line.section}", text, line.memory, keep=keep)
    return left_out


def stands_for(ctx: Context, handoff: Handoff) -> set[str]:
    """What the rest of the brief leaves out. A session's summary would say it all over again."""
    summaries = ctx.memories(
        "m.kind != 'note' AND m.kind = 'summary' AND m.session IS NOT NULL AND NOT m.pinned"
    )
    return handoff.covered | {summary.id for summary in summaries}


def _active(ctx: Context) -> list[tuple[Memory, str | None]]:
    """Each handoff that has not lapsed, with the session that took it."""
    memories = ctx.memories(
        f"m.kind != 'note' AND m.kind = 'handoff' AND {IS_ACTIVE}", (ctx.now(),)
    )
    if not memories:
        return []
    task, takers = ctx.current_task(), ctx.cache.get_many(_SPACE, [m.id for m in memories])
    memories.sort(key=lambda m: (m.details.get("task") == task, m.created_at), reverse=True)
    return [(m, m.details.get("taken_by") or takers.get(m.id)) for m in memories]


def _session(ctx: Context) -> str | None:
    name, session = ctx.actor
    return f"{reader(name)} {session}" if session and name != USER else None


def _taken_by_session(ctx: Context) -> Memory | None:
    session = _session(ctx)
    return next((m for m, taker in _active(ctx) if taker == session), None) if session else None


def _waiting_for(ctx: Context, agent: str | None) -> Memory | None:
    """A caller that is not known to be an agent may be any agent, so it sees any handoff."""
    for memory in waiting(ctx):
        is_own = memory.session is not None and memory.session == ctx.actor.session
        if not is_own and (agent is None or recipient_of(memory) in (None, agent)):
            return memory
    return None


def _take_for_good(ctx: Context, agent: str | None, seen: Memory) -> Memory | None:
    """Take it under the write lock, so that of two sessions that start at once only one does."""
    from aimem.store.ledger.batch import Batch, Change

    if (session := _session(ctx)) is None:
        return seen
    if ctx.db.is_writable() and not ctx.db.is_copy:
        with suppress(StoreError):
            batch = Batch(ctx, "deliver", "capture")
            with ctx.db.writing(derived=True):  # Which waits only briefly, as a hook must.
                if memory := _waiting_for(ctx, agent):
                    details = {**memory.details, "taken_by": session}
                    batch.record([Change.to(memory, "deliver", {"details": details})])
                return memory
    ctx.cache.put(_SPACE, seen.id, session)
    return seen


def _note_briefed(ctx: Context) -> bool:
    """Note that the actor's session has had a brief, and say whether this is its first."""
    session = _session(ctx)
    if session is None:
        return False
    earlier = ctx.cache.get(_SPACE, _BRIEFED) or []
    if session not in earlier:
        ctx.cache.put(_SPACE, _BRIEFED, [*earlier[-_SESSIONS_REMEMBERED:], session])
    return session not in earlier
