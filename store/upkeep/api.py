"""Upkeep, failures, the prune queue and the overview."""

from __future__ import annotations

import time
from collections.abc import Sequence

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import Memory, Progress
from aimem.store.base.times import parse_deadline
from aimem.store.context import Part
from aimem.store.upkeep import failures, pruning
from aimem.store.upkeep.failures import Failure
from aimem.store.upkeep.overview import Overview, overview
from aimem.store.upkeep.proposals import Proposal, queue
from aimem.store.upkeep.run import Report, run_upkeep
from aimem.store.verify.verdicts import checked


class Upkeep(Part):
    """`store.upkeep`"""

    def run(self, seconds: float | None = None) -> Report:
        """Learn, summarise, hibernate, fade and delete what is due, for about this long at most."""
        return run_upkeep(self._ctx, None if seconds is None else time.monotonic() + seconds)

    def add_failure(
        self,
        command: str,
        output: str,
        *,
        topics: Sequence[str] = (),
        task: str | None = None,
        ttl: str | float | None = None,
    ) -> Failure:
        """Store a failed command with its output. The second with one cause makes a lesson."""
        expires_at = None if ttl is None else parse_deadline(ttl, self._ctx.clock())
        return failures.add_failure(
            self._to_write(), command, output, topics=topics, task=task, expires_at=expires_at
        )

    def proposals(self, progress: Progress | None = None) -> list[Proposal]:
        """The prune queue: conflicts, then stale, duplicate and unused memories."""
        return queue(self._ctx, progress)

    def accept(self, *proposals: Proposal, keep: str | None = None) -> list[Memory]:
        """Do as proposed, in one undo, and give what was dropped. `keep` picks one pair's side."""
        ctx = self._to_write()
        if keep is not None:
            if len(proposals) != 1:
                raise InvalidInput("Choose the memory to keep for one proposal at a time.")
            proposals = (pruning.keeping(ctx, proposals[0], keep),)
        return checked(ctx, pruning.accept(ctx, proposals))

    def merge(self, proposal: Proposal, text: str | None = None) -> list[Memory]:
        """Make one memory of a pair, in this wording or the first one's. It comes back first."""
        ctx = self._to_write()
        return checked(ctx, pruning.merge(ctx, proposal, text))

    def dismiss(self, *proposals: Proposal) -> None:
        """Keep things as they are, and never propose this again."""
        pruning.dismiss(self._to_write(), proposals)

    def overview(self, progress: Progress | None = None) -> Overview:
        """Memories by tier, check, age and state, and each author's recent activity."""
        return overview(self._ctx, progress)
