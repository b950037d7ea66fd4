"""Events as people read them, and taking them back."""

from aimem.store.base.model import Memory
from aimem.store.base.times import parse_since
from aimem.store.context import Part
from aimem.store.history import reverting
from aimem.store.history.lookup import find_recorded
from aimem.store.history.reverting import Reversal
from aimem.store.history.timeline import Entry, Selection, entries

Time = str | float  # An instant, or how long ago: `2h`.


class History(Part):
    """`store.history`"""

    def log(
        self,
        id: str | None = None,
        *,
        by: str | None = None,
        session: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int = 100,
    ) -> list[Entry]:
        """The events of one memory, or of the workspace, newest first. A `limit` of 0 is none."""
        memory = find_recorded(self._ctx, id).id if id else None
        selection = Selection(memory, by, session, self._instant(since), self._instant(until))
        return entries(self._ctx, selection, limit)

    def undo(self) -> Reversal | None:
        """Take back the caller's latest deliberate batch, files included; None if there is none."""
        return reverting.undo(self._to_write())

    def plan_rollback(
        self, since: Time, *, by: str | None = None, session: str | None = None
    ) -> Reversal:
        """What `rollback` would do."""
        return reverting.plan_rollback(
            self._ctx, Selection(None, by, session, self._instant(since))
        )

    def rollback(
        self, since: Time, *, by: str | None = None, session: str | None = None
    ) -> Reversal:
        """Take back what was written since then, as one batch. Others' later changes survive."""
        return reverting.rollback(
            self._to_write(), Selection(None, by, session, self._instant(since))
        )

    def revert(self, id: str, event: str) -> Memory:
        """Give a memory the text, rationale, tier, topics and task that it had after an event.

        One that an undo or a rollback removed comes back.
        """
        return reverting.revert(self._to_write(), id, event)

    def _instant(self, time: Time | None) -> int | None:
        return None if time is None else parse_since(time, self._ctx.clock())
