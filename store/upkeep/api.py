"""Upkeep, failures, the prune queue and the overview."""

from __future__ import annotations

import time
from collections.abc import Sequence

from aimem.store.base.times import parse_deadline
from aimem.store.context import Part
from aimem.store.upkeep import failures
from aimem.store.upkeep.failures import Failure
from aimem.store.upkeep.run import Report, run_upkeep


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
            self._ctx, command, output, topics=topics, task=task, expires_at=expires_at
        )
