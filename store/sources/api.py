"""The source files: what they are, what is wrong with them, and changes to them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.encoding import decode
from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import Memory, parse_tier
from aimem.store.context import Part
from aimem.store.memories.lookup import find_memory
from aimem.store.sources import plans, suggestions
from aimem.store.sources.draft import NeedsEditor, source_of
from aimem.store.sources.inventory import Load, SourceFile, source_files
from aimem.store.sources.loading import loads_here
from aimem.store.sources.look import Problem, read_source
from aimem.store.sources.manifests import Suggestion
from aimem.store.sources.markdown.lines import redacted_lines
from aimem.store.sources.plans import Plan

__all__ = [
    "Load",
    "Location",
    "NeedsEditor",
    "Plan",
    "Problem",
    "SourceFile",
    "Sources",
    "Suggestion",
]


class Location(NamedTuple):
    """Where to open a statement in an editor, and its lines as written but for any secret."""

    path: Path
    line: int
    end_line: int
    text: str


class Sources(Part):
    """`store.sources`"""

    def files(self) -> list[SourceFile]:
        """Every source, after a search of the whole checkout."""
        return source_files(self._ctx)

    def problems(self) -> list[Problem]:
        """What could not be read, was ambiguous, or lies past an agent's limit."""
        return [problem for file in self.files() for problem in file.problems]

    def is_past_limit(self, memory: Memory) -> tuple[str, ...]:
        """The agents that load a memory's file, but stop before the end of its lines."""
        source = memory.source
        return tuple(
            agent
            for agent, last in loads_here(self._ctx).items()
            if source and source.end_line > last.get(source.path, source.end_line)
        )

    def locate(self, id: str) -> Location:
        """Where a mirrored statement stands."""
        name, line, end_line = source_of(find_memory(self._ctx, id))
        path = self._ctx.root / name
        try:
            lines = redacted_lines(decode(read_source(str(path))).text)
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None
        return Location(path, line, end_line, "\n".join(lines[line - 1 : end_line]))

    def plan_edit(
        self,
        id: str,
        text: str | None = None,
        *,
        rationale: str | None = None,
        tier: str | None = None,
        topics: Sequence[str] | None = None,
        task: str | None = None,
    ) -> Plan:
        """Plan an edit that also rewords the statement in its file."""
        others = {"rationale": rationale, "topics": topics, "task": task}
        return plans.plan_edit(self._ctx, id, text, tier=tier and parse_tier(tier), **others)

    def plan_removal(self, ids: Iterable[str], *, reason: str | None = None) -> Plan:
        """Plan to expire memories and take their lines out of their files."""
        return plans.plan_removal(self._ctx, [ids] if isinstance(ids, str) else ids, reason)

    def apply(self, plan: Plan) -> list[Memory]:
        """Carry out a plan as one undoable change, unless a file has changed since it was made."""
        return plans.apply_plan(self._to_write(), plan)

    def suggestions(self) -> list[Suggestion]:
        """Facts that the manifests state and the store does not hold yet."""
        return suggestions.suggest(self._ctx)

    def accept(self, chosen: Iterable[Suggestion]) -> list[Memory]:
        """Add suggestions as anchored facts, in one undoable change."""
        return suggestions.accept(self._to_write(), chosen)
