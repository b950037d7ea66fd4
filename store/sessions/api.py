"""What hooks capture from an agent's session, and what they tell it."""

from collections.abc import Callable, Sequence

from aimem.store.agents.events import SessionEvent
from aimem.store.base.model import Memory
from aimem.store.context import Context, Part
from aimem.store.sessions import seen, spool
from aimem.store.sessions.receiving import receive


class Sessions(Part):
    """`store.sessions`, for the actor's session. A deadline is a `time.monotonic()` value."""

    def __init__(self, ctx: Context, current: Callable[[], Context]) -> None:
        """Most events must be quick and need no database, so `current` is called only to use it."""
        super().__init__(ctx)
        self._current = current

    def capture(self, event: SessionEvent) -> None:
        """Set aside what is worth keeping of an event, where it survives this process."""
        receive(self._ctx.home, self._ctx.root, self._ctx.actor, [event])

    def flush(self, deadline: float | None = None) -> None:
        """Write what any session set aside in this checkout. What cannot be written waits."""
        if spool.waiting(self._ctx.home, self._ctx.root):
            from aimem.store.sessions.flushing import flush

            flush(self._current(), deadline)

    def context_for(self, event: SessionEvent, deadline: float | None = None) -> str:
        """What the agent should be told after an event: usually nothing."""
        from aimem.store.sessions.injection import ANSWERED, context_for

        return context_for(self._current(), event, deadline) if event.kind in ANSWERED else ""

    def mark_seen(self, memories: Sequence[Memory]) -> None:
        """Note that the session has read these, so that no prompt brings them up again."""
        seen.add(self._ctx, memories)
