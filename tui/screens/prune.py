"""The prune queue: what could go, why, and what that would save."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content

from aimem.store import Memory, Refused
from aimem.store.base.text import count_memories, plural
from aimem.store.upkeep.prune import Proposal
from aimem.tui.dialogs.text_form import TextForm
from aimem.tui.look.badges import MARKED
from aimem.tui.look.proposals import draw_proposal, proposal_row
from aimem.tui.look.text import line, muted, plain, prose
from aimem.tui.refresher import Refresher
from aimem.tui.removal import remove_from_files
from aimem.tui.undo import undo_latest
from aimem.tui.verdicts import fix_memories
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.keys import BACK, UNDO, key
from aimem.tui.widgets.page import Page, performed
from aimem.tui.widgets.pane import Pane
from aimem.tui.widgets.rows import Rows

FIX = key("prune.fix", "f", "fix", "fix", "Fix a stale memory instead", show=True)
OTHER = key(
    "prune.other", "o", "keep_other", "keep other", "Accept, but keep the other one", show=True
)
MERGE = key("prune.merge", "m", "merge", "merge", "Merge the two into one wording", show=True)
REMOVE = key(
    "prune.remove", "d", "remove", "remove from files", "Remove all accepted from their files too"
)


class PruneScreen(Page[None]):
    HEADING = "Prune queue"
    AUTO_FOCUS = "#queue"
    BINDINGS = [
        key("prune.accept", "a", "accept", "accept", "Accept: expire what it drops", show=True),
        FIX,
        OTHER,
        MERGE,
        key("prune.skip", "s", "skip", "skip", "Skip for now", show=True),
        key("prune.keep", "K", "keep", "keep", "Keep for good: never propose it again", show=True),
        REMOVE,
        UNDO,
        key("prune.mark", "space", "mark", "mark", "Mark, to settle many at once", show=True),
        key("prune.mark_kind", "asterisk", "mark_kind", "mark kind", "Mark all of this kind"),
        BACK,
    ]

    def __init__(self) -> None:
        super().__init__()
        self._title = TitleBar()
        self._queue: Rows[Proposal] = Rows(self._draw_row, id="queue", classes="pane")
        self._detail = Pane(id="proposal", classes="pane")
        self._marked: set[str] = set()
        self._skipped: set[str] = set()
        self._still_in_files: list[str] = []  # Ids of the mirrored statements dropped here.
        self._finder = Refresher(self.app, self, self._find)

    def compose(self) -> ComposeResult:
        yield self._title
        yield Container(self._queue, self._detail, classes="split")
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self._queue.border_title = "Proposals"
        self._queue.show((), empty=muted("Looking…"))
        self._title.show(line("Prune", "bold"))
        self._finder.request()

    def applies(self, binding: Binding) -> bool:
        if not (proposal := self._queue.current):
            return binding in (UNDO, BACK)
        if binding == FIX:
            return proposal.kind == "stale" and proposal.memories[0].check.status == "moved"
        return binding not in (OTHER, MERGE) or len(proposal.memories) > 1

    def offered_keys(self) -> list[Binding]:
        offers = list(super().offered_keys())
        return [offers[0], REMOVE, *offers[1:]] if self._still_in_files else offers

    def on_rows_moved(self) -> None:
        proposal, now = self._queue.current, self.app.store.now()
        self._detail.border_title = proposal.kind.title() if proposal else ""
        self._detail.show(
            lambda width: draw_proposal(proposal, now, width) if proposal else Content()
        )
        self.refresh_bindings()

    @performed
    async def action_accept(self) -> None:
        chosen = await self._selection()
        changed = await self.app.call(lambda: self.app.store.upkeep.accept(*chosen))
        saved = plural(sum(proposal.tokens for proposal in chosen), "token")
        self._settle(
            chosen, changed, f"Accepted {plural(len(chosen), 'proposal')}, saving {saved}."
        )

    @performed
    async def action_keep_other(self) -> None:
        pair = await self._pair()
        kept = pair.memories[1].id
        changed = await self.app.call(lambda: self.app.store.upkeep.accept(pair, keep=kept))
        self._settle([pair], changed, "Kept the other one.")

    @performed
    async def action_merge(self) -> None:
        pair, store = await self._pair(), self.app.store
        form = TextForm(
            "Merge into", pair.memories[0].text, lambda text: store.upkeep.merge(pair, text)
        )
        if changed := await self.app.ask(form):
            self._settle([pair], changed, "Merged.")

    @performed
    async def action_fix(self) -> None:
        ids = [proposal.memories[0].id for proposal in await self._selection()]
        if fixed := {memory.id for memory in await fix_memories(self.app, ids)}:
            stale = [each for each in self._queue.items if each.kind == "stale"]
            self._settle([each for each in stale if each.memories[0].id in fixed], (), "Fixed.")

    @performed
    async def action_remove(self) -> None:
        if not (ids := self._still_in_files):
            raise Refused("Nothing that was accepted here is still in a file.")
        if await remove_from_files(self.app, ids):
            self._still_in_files = []
            self.refresh_bindings()
            self.app.say(f"Removed {count_memories(len(ids))}.", offers=[UNDO])

    @performed
    async def action_keep(self) -> None:
        chosen = await self._selection()
        await self.app.call(lambda: self.app.store.upkeep.dismiss(*chosen))
        self._settle(chosen, (), "Kept for good. It will not be proposed again.")

    @performed
    async def action_skip(self) -> None:
        self._skipped |= {proposal.key for proposal in await self._selection()}
        self._show(self._queue.items)

    @performed
    async def action_mark(self) -> None:
        self._marked ^= {(await self._current()).key}
        self._queue.action_move(1)
        self._show(self._queue.items)

    @performed
    async def action_mark_kind(self) -> None:
        kind = (await self._current()).kind
        alike = {proposal.key for proposal in self._queue.items if proposal.kind == kind}
        self._marked = self._marked - alike if alike <= self._marked else self._marked | alike
        self._show(self._queue.items)

    @performed
    async def action_undo(self) -> None:
        reversal = await undo_latest(self.app)
        back = {memory.id for memory in reversal.changed}
        self._still_in_files = [id for id in self._still_in_files if id not in back]
        self._finder.request()

    async def _find(self) -> None:
        store = self.app.store
        await self.app.verify_all()
        found = await self.app.call_with_progress(
            "Comparing", lambda step: store.upkeep.proposals(progress=step)
        )
        self._show(found)

    async def _current(self) -> Proposal:
        await self._finder.finished()
        if self._queue.current is None:
            raise Refused("The queue is empty.")
        return self._queue.current

    async def _selection(self) -> list[Proposal]:
        current = await self._current()
        return [each for each in self._queue.items if each.key in self._marked] or [current]

    async def _pair(self) -> Proposal:
        if len((proposal := await self._current()).memories) < 2:
            raise Refused("That is for duplicates and conflicts. This proposal has one memory.")
        return proposal

    def _settle(self, done: Sequence[Proposal], changed: Sequence[Memory], message: str) -> None:
        """Finding proposals again can take long, so those about a dropped memory just leave."""
        keys = {proposal.key for proposal in done}
        dropped = {memory.id for memory in changed if memory.state != "active"}
        self._still_in_files += [m.id for m in changed if m.source and m.id in dropped]
        self._show(
            [
                each
                for each in self._queue.items
                if each.key not in keys and dropped.isdisjoint(m.id for m in each.memories)
            ]
        )
        self.app.say(message, offers=[UNDO])

    def _show(self, proposals: Sequence[Proposal]) -> None:
        queue = [proposal for proposal in proposals if proposal.key not in self._skipped]
        self._marked &= {proposal.key for proposal in queue}
        empty = (
            "Nothing is left to prune. Stale, unused, duplicate and conflicting memories come here."
        )
        self._queue.show(queue, self._queue.cursor, prose(empty))
        self._queue.border_subtitle = (
            MARKED.draw(f"{len(self._marked):,} marked") if self._marked else ""
        )
        saving = plain(f"{plural(sum(each.tokens for each in queue), 'token')} to save", "$success")
        self._title.show(line("Prune", "bold"), [muted(plural(len(queue), "proposal")), saving])
        self.on_rows_moved()

    def _draw_row(self, proposal: Proposal, width: int) -> Content:
        mark = MARKED.draw() if proposal.key in self._marked else " "
        return mark + proposal_row(proposal, width - 1)
