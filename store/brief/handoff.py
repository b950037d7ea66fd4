"""A handoff: how it is kept, which session gets it, and how it heads that session's brief."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from aimem.store.base.errors import StoreError
from aimem.store.base.model import USER, Memory, in_context, own_words
from aimem.store.base.redaction import redact
from aimem.store.base.settings import AGENTS
from aimem.store.base.text import iso
from aimem.store.brief.page import BriefText, entry, inline, is_captured, plain_entry, text_of
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Batch, Change, Writer
from aimem.store.upkeep.standing import lessons_by_signature
from aimem.store.verify.verdicts import Verifier, is_withheld

GOAL = "Goal"
DECISIONS = "Decisions"
FILES = "Changed files"
FAILURES = "Open failures"
NEXT_STEPS = "Next steps"
SECTIONS = (GOAL, DECISIONS, FILES, FAILURES, NEXT_STEPS)

NO_NOTE = "A handoff with no note."  # A memory needs some text.
_TITLE = "## Handoff"
HANDOFF_HEADINGS = (_TITLE, *(f"### {section}" for section in SECTIONS))
_BY_NEED = (GOAL, NEXT_STEPS, FAILURES, DECISIONS, FILES)  # git can tell an agent the last.

_SPACE = "handoffs"  # In the cache, who took each handoff by reading, which writes no event.
_BRIEFED = "briefed"
_SESSIONS_REMEMBERED = 100


# A handoff, and how it is kept in a memory of that kind. A line that comes from a memory is kept as
# that memory's id alone. So it is verified again when it is delivered, and purging the memory
# leaves no copy behind.


class Line(NamedTuple):
    """One item of a handoff: a memory, or text of its own."""

    section: str
    text: str
    memory: Memory | None = None
    included: bool = True
    quoted: bool = False  # Captured, so it reaches the agent labelled as data.
    replaces: str | None = None  # The id of the memory that it was before an edit.

    @classmethod
    def of(cls, section: str, memory: Memory) -> Line:
        return cls(section, text_of(memory), memory, True, is_captured(memory))

    def edited(self, text: str) -> Line:
        """The line in other words, which changes no memory. With no words, it is dropped."""
        if not text.strip():
            return self._replace(included=False)
        if text.strip() == self.text:
            return self
        memory = self.memory
        why = f"\nWhy: {memory.rationale}" if memory and memory.rationale else ""
        replaces = memory.id if memory else self.replaces
        context = memory.context if memory else ()
        text = in_context(own_words(text.strip(), context), context)
        return self._replace(text=redact(text + why), memory=None, replaces=replaces)


class Handoff(NamedTuple):
    """What one agent passes on to the next. With no `to`, any agent may take it."""

    to: str | None
    note: str
    lines: tuple[Line, ...]
    by: str = ""
    time: int = 0
    dropped: tuple[str, ...] = ()  # The ids of memories whose lines were dropped before sending.
    memory: Memory | None = None  # Where it is kept, once it is sent.

    @property
    def covered(self) -> set[str]:
        """The memories that the rest of the brief leaves alone. A pin is served whatever."""
        ids = {line.memory.id for line in self.lines if line.memory and not line.memory.pinned}
        return ids | {line.replaces for line in self.lines if line.replaces} | set(self.dropped)


def to_details(handoff: Handoff, task: str | None) -> dict[str, Any]:
    def kept(line: Line) -> dict[str, Any]:
        if line.memory:
            return {"id": line.memory.id}
        return {"text": line.text, "quoted": line.quoted, "replaces": line.replaces}

    included = [line for line in handoff.lines if line.included]
    return {
        "to": handoff.to,
        "task": task,  # Not the memory's own task, whose end or sleep would take the handoff too.
        "lines": [{"section": line.section, **kept(line)} for line in included],
        "dropped": sorted(handoff.covered - handoff._replace(lines=tuple(included)).covered),
    }


def from_memory(
    scope: Scope, verifier: Verifier, memory: Memory, deadline: float | None = None
) -> Handoff:
    """The handoff as it stands now. Its details may have been imported, so none is trusted."""
    details = memory.details
    lines = tuple(filter(None, map(_line, _listed(details, "lines"))))
    handoff = Handoff(
        to=recipient_of(memory),
        note="" if memory.text == NO_NOTE else memory.text,
        lines=lines,
        by=memory.created_by,
        time=memory.created_at,
        dropped=tuple(map(str, _listed(details, "dropped"))),
        memory=memory,
    )
    return refreshed(scope, verifier, handoff, deadline)


def recipient_of(memory: Memory) -> str | None:
    return str(memory.details.get("to") or "") or None


def refreshed(
    scope: Scope, verifier: Verifier, handoff: Handoff, deadline: float | None = None
) -> Handoff:
    """The same choices, with each memory read and verified again."""
    stored = scope.memories_with("id", [line.memory.id for line in handoff.lines if line.memory])
    standing = {memory.id: heir for memory in stored if (heir := _standing_for(scope, memory))}
    verified = verifier.checked(list(standing.values()), deadline=deadline)
    current = dict(zip(standing, verified, strict=True))
    lines, shown = [], set()
    for line in handoff.lines:
        if not line.memory:
            lines.append(line)
        elif (memory := current.get(line.memory.id)) and memory.id not in shown:
            lines.append(Line.of(line.section, memory)._replace(included=line.included))
            shown.add(memory.id)
    return handoff._replace(lines=tuple(lines))


def _standing_for(scope: Scope, memory: Memory) -> Memory | None:
    # Its task may have gone to sleep since, but taking a handoff is resuming that task.
    if memory.state in ("active", "hibernated"):
        return memory
    if memory.kind == "failure" and memory.details.get("open") and memory.details.get("learned"):
        lessons = lessons_by_signature(scope, [str(memory.details.get("signature"))])
        return next((lesson for lesson in lessons if lesson.state == "active"), None)
    return scope.successor_of(memory)


def _listed(details: Mapping[str, Any], name: str) -> list[Any]:
    return details[name] if isinstance(details.get(name), list) else []


def _line(kept: Any) -> Line | None:
    if not isinstance(kept, dict) or kept.get("section") not in SECTIONS:
        return None
    if "id" in kept:
        return Line(kept["section"], "", Memory(str(kept["id"]), ""))
    replaces = str(kept.get("replaces") or "") or None
    text = str(kept.get("text", ""))
    return Line(kept["section"], text, quoted=bool(kept.get("quoted")), replaces=replaces)


def agent_of(name: str) -> str | None:
    """The agent that an actor's name stands for."""
    if name == USER:
        return None
    if name in AGENTS:  # The usual case, which need not load every vendor's module.
        return name
    from aimem.store.agents.registry import agent_named

    return agent_named(name) or name


class Delivery:
    """Decides which session gets a waiting handoff."""

    def __init__(self, writer: Writer, verifier: Verifier, cache: Cache) -> None:
        self._writer = writer
        self._verifier = verifier
        self._cache = cache

    def waiting(self) -> list[Memory]:
        """The handoffs that no session has taken: the current task's first, then the newest."""
        return [memory for memory, taker in self._active() if taker is None]

    def for_session(
        self, agent: str | None, *, fresh: bool, deadline: float | None
    ) -> Handoff | None:
        """At a hook: the handoff that this session has taken, or takes now if it is fresh."""
        self._note_briefed()
        memory = self._taken_by_session()
        if not memory and fresh and (memory := self._waiting_for(agent)):
            memory = self._take_for_good(agent, memory)
        return from_memory(self._writer, self._verifier, memory, deadline) if memory else None

    def on_request(
        self, agent: str | None, *, take: bool, deadline: float | None
    ) -> Handoff | None:
        """For a caller that asks for the brief. Only a session's first takes the handoff."""
        memory = self._taken_by_session()
        is_fresh = take and self._note_briefed()
        if not memory and (memory := self._waiting_for(agent)) and is_fresh:
            self._cache.put(_SPACE, memory.id, self._session())
        return from_memory(self._writer, self._verifier, memory, deadline) if memory else None

    def _active(self) -> list[tuple[Memory, str | None]]:
        """Each handoff that has not lapsed, with the session that took it."""
        memories = self._writer.memories(queries.ACTIVE_HANDOFFS, (self._writer.now(),))
        if not memories:
            return []
        task, takers = (
            self._writer.current_task(),
            self._cache.get_many(_SPACE, [m.id for m in memories]),
        )
        memories.sort(key=lambda m: (m.details.get("task") == task, m.created_at), reverse=True)
        return [(m, m.details.get("taken_by") or takers.get(m.id)) for m in memories]

    def _session(self) -> str | None:
        name, session = self._writer.actor
        return f"{agent_of(name)} {session}" if session and name != USER else None

    def _taken_by_session(self) -> Memory | None:
        session = self._session()
        return (
            next((m for m, taker in self._active() if taker == session), None) if session else None
        )

    def _waiting_for(self, agent: str | None) -> Memory | None:
        """A caller that is not known to be an agent may be any agent, so it sees any handoff."""
        for memory in self.waiting():
            is_own = memory.session is not None and memory.session == self._writer.actor.session
            if not is_own and (agent is None or recipient_of(memory) in (None, agent)):
                return memory
        return None

    def _take_for_good(self, agent: str | None, seen: Memory) -> Memory | None:
        """Under the write lock, so that of two sessions that start at once only one takes it."""
        if (session := self._session()) is None:
            return seen
        if self._writer.db.is_writable() and not self._writer.db.is_copy:
            with suppress(StoreError):
                batch = Batch(self._writer, "deliver", "capture")
                with self._writer.db.writing(
                    derived=True
                ):  # Which waits only briefly, as a hook must.
                    if memory := self._waiting_for(agent):
                        details = {**memory.details, "taken_by": session}
                        batch.record([Change.to(memory, "deliver", {"details": details})])
                    return memory
        self._cache.put(_SPACE, seen.id, session)
        return seen

    def _note_briefed(self) -> bool:
        """Note that the actor's session has had a brief, and say whether this is its first."""
        session = self._session()
        if session is None:
            return False
        earlier = self._cache.get(_SPACE, _BRIEFED) or []
        if session not in earlier:
            self._cache.put(_SPACE, _BRIEFED, [*earlier[-_SESSIONS_REMEMBERED:], session])
        return session not in earlier


def put_handoff(page: BriefText, handoff: Handoff, keep: int) -> int:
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


def stands_for(scope: Scope, handoff: Handoff) -> set[str]:
    """What the rest of the brief leaves out. A session's summary would say it all over again."""
    summaries = scope.memories(queries.SESSION_SUMMARIES)
    return handoff.covered | {summary.id for summary in summaries}
