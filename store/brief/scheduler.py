"""Puts queues of memories on a page, verifying only those that are about to be served."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from aimem.store.base.model import Memory
from aimem.store.brief.entries import entry
from aimem.store.brief.page import Page, cost
from aimem.store.brief.ranking import agent_behind
from aimem.store.context import Context
from aimem.store.upkeep.copies import spoken_form
from aimem.store.verify.verdicts import checked, is_withheld

Placing = Callable[[Memory], tuple[str, Sequence[str]]]  # A memory's heading, and its labels.


class Scheduler:
    def __init__(
        self,
        ctx: Context,
        page: Page,
        place: Placing,
        known: Iterable[Memory],
        deadline: float | None,
    ) -> None:
        """`known` is what the agent has already: the same words are not said again."""
        self._ctx = ctx
        self._page = page
        self._place = place
        self._deadline = deadline
        self._said = {spoken_form(memory.text) for memory in known if memory.kind == "note"}
        self._checked: dict[str, Memory] = {}
        self._plain: dict[tuple[str, int], str] = {}
        self._spent: Counter[str | None] = Counter()
        self.settled: set[str] = set()  # Served, withheld, or the twin of one that is served.

    def serve(
        self, queue: Sequence[Memory], *, keep: int = 0, share: int = 0, width: int = 0
    ) -> None:
        """Serve what fits, in order, leaving `keep` bytes. No agent's memories may pass `share`.

        A memory whose anchored lines were edited goes to the back of its queue.
        """
        width = width or self._page.width
        waiting, demoted = list(queue), list[Memory]()
        while planned := self._plan(waiting, keep, share, width):
            for memory in self._verified(planned):
                if memory.check.status == "changed" and not memory.pinned:
                    demoted.append(memory)
                else:
                    self._put(memory, keep, width)
            tried = {memory.id for memory in planned}
            waiting = [memory for memory in waiting if memory.id not in tried]
        for memory in self._plan(demoted, keep, share, width):
            self._put(memory, keep, width)

    def size_of(self, memory: Memory, width: int = 0) -> int:
        """What it would take of the page, with no label or finding."""
        return cost(self._plain_entry(memory, width or self._page.width))

    def _plain_entry(self, memory: Memory, width: int) -> str:
        if (memory.id, width) not in self._plain:
            self._plain[memory.id, width] = entry(memory, width)
        return self._plain[memory.id, width]

    def _plan(self, queue: Sequence[Memory], keep: int, share: int, width: int) -> list[Memory]:
        """Those that would fit, were they all to hold."""
        room, spent, planned = self._page.room - keep, self._spent.copy(), []
        for memory in queue:
            # Most of a queue comes too late, and need not be laid out to see that.
            least = len(memory.id) + min(len(memory.text), width) // 2
            if memory.id in self.settled or room < least:
                continue
            size, agent = self.size_of(memory, width), agent_behind(memory)
            if size <= room and not (share and agent and spent[agent] + size > share):
                planned.append(memory)
                room -= size
                spent[agent] += size
        return planned

    def _verified(self, memories: list[Memory]) -> list[Memory]:
        new = [memory for memory in memories if memory.id not in self._checked]
        self._checked |= {m.id: m for m in checked(self._ctx, new, deadline=self._deadline)}
        return [self._checked[memory.id] for memory in memories]

    def _put(self, memory: Memory, keep: int, width: int) -> None:
        if is_withheld(memory):
            self._page.withhold(memory)
        elif (words := spoken_form(memory.text)) not in self._said:
            heading, labels = self._place(memory)
            is_plain = not (labels or memory.check.problems)
            text = self._plain_entry(memory, width) if is_plain else entry(memory, width, *labels)
            if not self._page.add(heading, text, memory, keep=keep):
                return
            if memory.kind == "note":
                self._said.add(words)
            if not memory.pinned:
                self._spent[agent_behind(memory)] += cost(text)
        self.settled.add(memory.id)
