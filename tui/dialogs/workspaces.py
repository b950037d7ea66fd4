"""The workspace switcher. What is typed also searches the memories of them all."""

from collections.abc import Sequence

from aimem.store.base.text import count_memories
from aimem.store.memories.workspaces import WorkspaceSummary
from aimem.tui.dialogs.picker import Choice, Picker
from aimem.tui.refresher import Refresher

Destination = tuple[WorkspaceSummary, str | None]  # And the memory to select there.
_MOST_FOUND = 50


class WorkspacePicker(Picker[Destination]):
    def __init__(self, workspaces: Sequence[WorkspaceSummary], query: str) -> None:
        choices: list[Choice[Destination]] = [
            Choice((each, None), each.name, _describe(each)) for each in workspaces
        ]
        super().__init__("Workspaces", choices)
        self._workspaces = workspaces
        self._searcher = Refresher(self.app, self, self._search)
        self.input.placeholder = "A workspace's name, or a search of all their memories"
        self.input.value = query

    def narrow(self) -> None:
        self._searcher.request()

    def action_accept(self) -> None:
        accept = super().action_accept

        async def when_found() -> None:
            await self._searcher.finished()
            accept()

        self.app.perform(when_found)

    async def _search(self) -> None:
        typed = self.input.value
        found = await self.app.call(self._find, typed) if typed.strip() else []
        self.offer([*self.matching(), *found])

    def _find(self, query: str) -> list[Choice[Destination]]:
        owners = {each.id: each for each in self._workspaces}
        here = self._workspaces[0]  # Global memories are listed in every workspace.
        return [
            Choice(
                (owners.get(memory.workspace, here), memory.id),
                memory.text,
                "global" if memory.is_global else f"in {owners.get(memory.workspace, here).name}",
            )
            for memory in self.app.store.browser.listing(query, everywhere=True).page(
                0, _MOST_FOUND
            )
        ]


def _describe(workspace: WorkspaceSummary) -> str:
    folder = workspace.checkouts[0] if workspace.checkouts else None
    place = f"{folder.parent.name}/{folder.name}" if folder else "no folder left"
    return f"{'open now' if workspace.current else place} · {count_memories(workspace.memories)}"
