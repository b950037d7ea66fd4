"""A handoff, and how it is kept in a memory of that kind.

A line that comes from a memory is kept as that memory's id alone. So it is verified again when
it is delivered, and purging the memory leaves no copy behind.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from aimem.store.base.model import Memory
from aimem.store.base.redaction import redact
from aimem.store.brief.corrections import successor_of
from aimem.store.brief.entries import is_captured, text_of
from aimem.store.context import Context
from aimem.store.upkeep.episodes import lessons_by_signature
from aimem.store.verify.verdicts import checked

GOAL = "Goal"
DECISIONS = "Decisions"
FILES = "Changed files"
FAILURES = "Open failures"
NEXT_STEPS = "Next steps"
SECTIONS = (GOAL, DECISIONS, FILES, FAILURES, NEXT_STEPS)

NO_NOTE = "A handoff with no note."  # A memory needs some text.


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
        return self._replace(text=redact(text.strip() + why), memory=None, replaces=replaces)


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


def from_memory(ctx: Context, memory: Memory, deadline: float | None = None) -> Handoff:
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
    return refreshed(ctx, handoff, deadline)


def recipient_of(memory: Memory) -> str | None:
    return str(memory.details.get("to") or "") or None


def refreshed(ctx: Context, handoff: Handoff, deadline: float | None = None) -> Handoff:
    """The same choices, with each memory read and verified again."""
    stored = ctx.memories_with("id", [line.memory.id for line in handoff.lines if line.memory])
    standing = {memory.id: heir for memory in stored if (heir := _standing_for(ctx, memory))}
    verified = checked(ctx, list(standing.values()), deadline=deadline)
    current = dict(zip(standing, verified, strict=True))
    lines, shown = [], set()
    for line in handoff.lines:
        if not line.memory:
            lines.append(line)
        elif (memory := current.get(line.memory.id)) and memory.id not in shown:
            lines.append(Line.of(line.section, memory)._replace(included=line.included))
            shown.add(memory.id)
    return handoff._replace(lines=tuple(lines))


def _standing_for(ctx: Context, memory: Memory) -> Memory | None:
    # Its task may have gone to sleep since, but taking a handoff is resuming that task.
    if memory.state in ("active", "hibernated"):
        return memory
    if memory.kind == "failure" and memory.details.get("open") and memory.details.get("learned"):
        lessons = lessons_by_signature(ctx, [str(memory.details.get("signature"))])
        return next((lesson for lesson in lessons if lesson.state == "active"), None)
    return successor_of(ctx, memory)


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
