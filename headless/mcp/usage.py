"""Notes which memories were served a moment after answering, so no recall waits for the write."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aimem.store import AimemError, Memory, Store
from aimem.store.base.model import Actor

_DELAY = 1.0


class Usage:
    """For the event loop's thread alone."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._served: dict[Actor, dict[str, Memory]] = {}

    def note(self, actor: Actor, memories: Sequence[Memory]) -> None:
        if not self._served:
            asyncio.get_running_loop().call_later(_DELAY, self.flush)
        self._served.setdefault(actor, {}).update((memory.id, memory) for memory in memories)

    def flush(self) -> None:
        served, self._served = self._served, {}
        for actor, memories in served.items():
            with suppress(AimemError):
                store = self._store.acting_as(*actor)
                store.briefs.record_use(memories)
                store.sessions.mark_seen(list(memories.values()))
