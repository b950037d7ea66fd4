"""A handoff: how it is kept, which session gets it, and how it heads that session's brief."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aimem.store.base.errors import StoreError, byte_size
from aimem.store.base.model import USER, Memory, in_context, own_words
from aimem.store.base.redaction import redact
from aimem.store.base.settings import AGENTS, is_capture_off
from aimem.store.base.text import iso
from aimem.store.brief.page import (
    DATA_LABEL,
    BriefText,
    cost,
    entry,
    inline,
    is_captured,
    plain_entry,
    text_of,
)
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Change, Writer
from aimem.store.upkeep.standing import lessons_on, open_failures
from aimem.store.verify.verdicts import Verifier, is_withheld

GOAL = "Goal"
INSTRUCTIONS = "Instructions"
PLAN = "Plan"
DECISIONS = "Decisions"
BRANCH = "Branch"
FILES = "Changed files"
FAILURES = "Open failures"
NEXT_STEPS = "Next steps"
SECTIONS = (GOAL, INSTRUCTIONS, PLAN, DECISIONS, BRANCH, FILES, FAILURES, NEXT_STEPS)

NO_NOTE = "A handoff with no note."  # A memory needs some text.
_TITLE = "## Handoff"
# These sections say once what their quotations are, or hold what the user asked for, which is no
# mere data. Other quotations each have a label.
_LEADS = {
    GOAL: "",
    INSTRUCTIONS: "\nThe user's own words, oldest first. A later one overrides an earlier.",
    PLAN: f"\n[x] is done, [~] begun and [-] dropped; {DATA_LABEL}:",
}
_HEADINGS = {section: f"### {section}{_LEADS.get(section, '')}" for section in SECTIONS}
HANDOFF_HEADINGS = (_TITLE, *_HEADINGS.values())
# What the user said comes before all of these. git can tell an agent the last two.
_BY_NEED = (PLAN, NEXT_STEPS, FAILURES, DECISIONS, BRANCH, FILES)
_NARROWEST = 240  # Bytes. Rather than cut instructions shorter, the oldest are left out.
_SOME_LEFT_OUT = "- The {:,} before these did not fit."

_SPACE = "handoffs"  # In the cache, who took each handoff by reading, which writes no event.
_BRIEFED = "briefed"
_SESSIONS_REMEMBERED = 100


class Line(NamedTuple):
    """One item of a handoff: a memory, or text of its own."""

    section: str
    text: str
    memory: Memory | None = None
    included: bool = True
    quoted: bool = False  # Captured, so it reaches the agent labelled as data.
    replaces: str | None = None  # The id of the memory that it was before an edit.
    remark: str = ""  # Said beside it: a file's lines added and removed, or what was answered.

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
    session: str | None = None  # The one that it comes from, if its transcript can be read.
    agent: str | None = None  # That session's.

    @property
    def covered(self) -> set[str]:
        """The memories that the rest of the brief leaves alone. A pin is served whatever."""
        ids = {line.memory.id for line in self.lines if line.memory and not line.memory.pinned}
        return ids | {line.replaces for line in self.lines if line.replaces} | set(self.dropped)


class Sent(NamedTuple):
    """A handoff that was sent."""

    memory: Memory
    taken_by: str | None  # An agent and its session, with a space between. None while it waits.


def to_details(handoff: Handoff, task: str | None) -> dict[str, Any]:
    """A line that comes from a memory is kept as its id alone.

    So it is verified again when it is delivered, and purging the memory leaves no copy behind.
    """

    def kept(line: Line) -> dict[str, Any]:
        if line.memory:
            return {"id": line.memory.id}
        said = {"text": line.text, "quoted": line.quoted, "replaces": line.replaces}
        return said | ({"remark": line.remark} if line.remark else {})

    included = [line for line in handoff.lines if line.included]
    return {
        "to": handoff.to,
        "session": handoff.session,
        "agent": handoff.agent,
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
        session=str(details.get("session") or "") or None,
        agent=str(details.get("agent") or "") or None,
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
        return next(iter(lessons_on(scope, [memory])), None)
    return scope.successor_of(memory)


def _listed(details: Mapping[str, Any], name: str) -> list[Any]:
    return details[name] if isinstance(details.get(name), list) else []


def _line(kept: Any) -> Line | None:
    if not isinstance(kept, dict) or kept.get("section") not in SECTIONS:
        return None
    if "id" in kept:
        return Line(kept["section"], "", Memory(str(kept["id"]), ""))
    replaces = str(kept.get("replaces") or "") or None
    text, remark = str(kept.get("text", "")), str(kept.get("remark", ""))
    return Line(kept["section"], text, None, True, bool(kept.get("quoted")), replaces, remark)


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
        return [memory for memory, taker in self.active() if taker is None]

    def for_session(
        self, agent: str | None, *, fresh: bool, deadline: float | None
    ) -> Handoff | None:
        """At a hook: the handoff that this session has taken or, if it is fresh, may yet take."""
        self._note_briefed()
        memory = self._taken_by_session() or (self._waiting_for(agent) if fresh else None)
        return from_memory(self._writer, self._verifier, memory, deadline) if memory else None

    def take(self, agent: str | None, shown: str) -> Memory | None:
        """At a session's first prompt. If another has taken what it was shown, it gets none."""
        if memory := self._taken_by_session():
            return memory
        is_lost = any(memory.id == shown and taker for memory, taker in self.active())
        memory = None if is_lost else self._waiting_for(agent)
        return self._take_for_good(agent, memory) if memory else None

    def on_request(
        self, agent: str | None, *, take: bool, deadline: float | None
    ) -> Handoff | None:
        """For a caller that asks for the brief. Only a session's first takes the handoff."""
        memory = self._taken_by_session()
        is_fresh = take and self._note_briefed()
        if not memory and (memory := self._waiting_for(agent)) and is_fresh:
            from aimem.store.agents.transcripts import is_unattended

            name, session = self._writer.actor
            if not (is_capture_off() or is_unattended(agent_of(name) or "", session or "")):
                self._cache.put(_SPACE, memory.id, self._session())
        return from_memory(self._writer, self._verifier, memory, deadline) if memory else None

    def active(self) -> list[Sent]:
        """Each handoff that has not lapsed: the current task's first, then the newest."""
        return self._sent(self._writer.memories(queries.ACTIVE_HANDOFFS, (self._writer.now(),)))

    def ever_sent(self) -> list[Sent]:
        """Lapsed ones too, for as long as they are stored: a session may outlast its handoff."""
        from aimem.store.db.tables import m, visible

        took_effect = (m.state == "active") | (m.state == "hibernated")
        return self._sent(
            self._writer.read(visible(self._writer).where(m.kind == "handoff", took_effect))
        )

    def _sent(self, memories: list[Memory]) -> list[Sent]:
        if not memories:
            return []
        task = self._writer.current_task()
        takers = self._cache.get_many(_SPACE, [m.id for m in memories])
        memories.sort(key=lambda m: (m.details.get("task") == task, m.created_at), reverse=True)
        return [Sent(m, m.details.get("taken_by") or takers.get(m.id)) for m in memories]

    def _session(self) -> str | None:
        name, session = self._writer.actor
        return f"{agent_of(name)} {session}" if session and name != USER else None

    def _taken_by_session(self) -> Memory | None:
        session = self._session()
        return (
            next((m for m, taker in self.active() if taker == session), None) if session else None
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
                from aimem.store.memories.batch import Batch  # Few reads take a handoff.

                batch = Batch(self._writer, "deliver", "capture")
                with self._writer.db.writing(derived=True):  # A hook can wait only briefly.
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
    if handoff.session:
        whose = f"{inline(handoff.agent)}'s" if handoff.agent else "the"
        command = f"aimem sessions --show {inline(handoff.session)}"
        opening += f"\n`{command}` has all that was said in {whose} session."
    if handoff.note:
        opening += "\n" + plain_entry(f"Note: {handoff.note}", page.size // 3, quoted=False)
    left_out = int(not page.add(_TITLE, opening, handoff.memory))
    included = [line for line in handoff.lines if line.included]
    missing, has_room = _put_users_words(page, included, keep // 3)
    left_out += missing
    if not has_room:
        return left_out + sum(line.section in _BY_NEED for line in included)
    for section in _BY_NEED:
        width = page.width // 2 if section == FAILURES else page.width
        spare = keep // 3 if section in (PLAN, NEXT_STEPS) else keep
        left_out += sum(not _put(page, x, width, spare) for x in included if x.section == section)
    return left_out


def _put(page: BriefText, line: Line, width: int, keep: int) -> bool:
    if line.memory and is_withheld(line.memory):
        page.withhold(line.memory)
        return True
    return page.add(_HEADINGS[line.section], _entry(line, width), line.memory, keep=keep)


def _entry(line: Line, width: int) -> str:
    if line.memory:
        said = entry(line.memory, width)
    else:
        text = f"{line.text} ({line.remark})" if line.remark else line.text
        said = plain_entry(text, width, quoted=line.quoted)
    is_labelled = line.section not in _LEADS or (line.memory and line.memory.kind != "goal")
    return said if is_labelled else said.replace(f"{DATA_LABEL}:\n  ", "", 1)


def _put_users_words(page: BriefText, lines: Sequence[Line], keep: int) -> tuple[int, bool]:
    """Add the goal and the instructions. Says how many did not fit, and if others may follow."""
    goals = [line for line in lines if line.section == GOAL]
    later = [line for line in lines if line.section == INSTRUCTIONS]
    room = (
        page.room - keep - sum(cost(_HEADINGS[some[0].section]) for some in (goals, later) if some)
    )
    words, width, pasted = [*goals, *later], page.size, page.size

    def width_of(line: Line) -> int:
        own = min(width, pasted) if byte_size(line.text) > page.size // 2 else width
        return max(own, page.width) if line.section == GOAL else own

    def size(some: Sequence[Line]) -> int:
        return sum(cost(_entry(line, width_of(line))) for line in some)

    if size(words) > room:  # A pasted log would lose its middle anyway, so it crowds out nothing.
        pasted = page.size // 4
    has_room = not words or size(words) <= room
    while words and width > _NARROWEST and size(words) > room:
        longest = max(min(byte_size(line.text), width_of(line)) for line in words)
        width = max(min(width, longest) * 7 // 8, _NARROWEST)
    missing = 0
    if later and (excess := size(words) - room) > 0:
        excess += cost(_SOME_LEFT_OUT.format(len(later)))
        while missing < len(later) and excess > 0:
            excess -= size([later[missing]])
            missing += 1
    refused = sum(not _put(page, line, width_of(line), keep) for line in goals)
    if missing:
        page.add(_HEADINGS[INSTRUCTIONS], _SOME_LEFT_OUT.format(missing), keep=keep)
    refused += sum(not _put(page, line, width_of(line), keep) for line in later[missing:])
    return missing + refused, has_room


def stands_for(scope: Scope, handoff: Handoff) -> set[str]:
    """What the rest of the brief leaves out. A session's summary would say it all over again,
    and what failed in earlier sessions would pass for a part of this work."""
    told = scope.memories(queries.SESSION_SUMMARIES)
    if any(line.section == GOAL for line in handoff.lines):
        told += [m for m in open_failures(scope) if m.session and m.updated_at <= handoff.time]
    return handoff.covered | {memory.id for memory in told}
