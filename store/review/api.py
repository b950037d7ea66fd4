"""Verifying memories and files, and fixing what is certain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from aimem.store.base.model import Finding, Memory, Progress
from aimem.store.context import Part
from aimem.store.memories.lookup import find_memories
from aimem.store.review import sweeping
from aimem.store.review.sweeping import Report
from aimem.store.verify.remembered import Remembered
from aimem.store.verify.verdicts import checked

# These load every resolver, which a repeated `verify` has no need of.
if TYPE_CHECKING:
    from aimem.store.review.evidence import Evidence
    from aimem.store.review.fixing import FixPlan

__all__ = ["Report", "Review"]


class Review(Part):
    """`store.review`"""

    def verify(
        self, files: Sequence[str | PathLike[str]] = (), progress: Progress | None = None
    ) -> Report:
        """Check the statements of some Markdown files or, with none, every active memory."""
        named = [files] if isinstance(files, str | PathLike) else files
        return sweeping.verify(self._ctx, named, progress)

    def check_all(self, progress: Progress | None = None) -> None:
        """Bring every verdict up to date. Raising from `progress` stops it, and loses no work."""
        sweeping.check_all(self._ctx, progress)

    def recheck(self, ids: Iterable[str]) -> list[Memory]:
        """Check these again, trusting no earlier verdict."""
        ids = [ids] if isinstance(ids, str) else ids
        return checked(self._ctx, find_memories(self._ctx, ids), fresh=True)

    def defer(self) -> None:
        """Make reads of this open store give the last verdict, and leave checking to this part."""
        self._ctx.keep(Remembered).defers = True

    def disk_changed(self) -> bool:
        """Whether `check_all` is due, at the cost of some stat calls. True once for each change."""
        return self._ctx.keep(Remembered).disk_changed()

    def evidence(self, memory: Memory, finding: Finding) -> Evidence | None:
        """The lines of code, or the diff, that one of a memory's findings rests on."""
        from aimem.store.review.evidence import evidence_for

        return evidence_for(self._ctx, finding) if finding in memory.check.findings else None

    def plan_fix(self, ids: Iterable[str] | Report) -> FixPlan:
        """Plan to rewrite what is certain in these memories, or in those of a report."""
        from aimem.store.review.fixing import plan_fix

        return plan_fix(self._ctx, ids.memories if isinstance(ids, Report) else self.recheck(ids))

    def apply(self, plan: FixPlan) -> list[Memory]:
        """Carry out a fix as one undoable change, unless what it rewrites has changed since."""
        from aimem.store.review.fixing import apply

        return apply(self._to_write(), plan)
