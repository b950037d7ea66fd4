"""The prune queue: what could go, why, and what that would save."""

from collections.abc import Sequence
from functools import partial

from textual.binding import Binding
from textual.content import Content

from aimem.store import Memory, Refused
from aimem.store.base.model import describe_context
from aimem.store.base.text import count_memories, plural
from aimem.store.upkeep.pairs import Proposal, tokens_saved
from aimem.tui.actions import fix_memories, remove_from_files, undo_latest
from aimem.tui.base_app import Refresher
from aimem.tui.drawing import (
    MARKED,
    ago,
    contrasted,
    in_columns,
    line,
    lines,
    marked_count,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
    short_path,
    spread,
    tail,
)
from aimem.tui.forms import TextForm
from aimem.tui.keys import BACK, UNDO, key
from aimem.tui.widgets import ListScreen, user_action

FIX = key("prune.fix", "f", "fix", "fix", "Fix a stale memory instead")
OTHER = key("prune.other", "o", "keep_other", "keep other", "Accept, but keep the other one")
MERGE = key("prune.merge", "m", "merge", "merge", "Merge the two into one wording")
REMOVE = key(
    "prune.remove", "d", "remove", "remove from files", "Remove all accepted from their files too"
)
_EMPTY = "Nothing is left to prune. Stale, unused, duplicate and conflicting memories come here."
_STYLES = {"stale": "$warning", "unused": "$muted", "duplicate": "$secondary", "conflict": "$error"}
_GUTTER = muted(" │ ")

MARK_KIND = key("prune.mark_kind", "asterisk", "mark_kind", "mark kind", "Mark all of this kind")


class PruneScreen(ListScreen[None, Proposal]):
    HEADING = "Prune queue"
    BINDINGS = [
        key("prune.accept", "a", "accept", "accept", "Accept: expire what it drops"),
        FIX,
        OTHER,
        MERGE,
        key("prune.skip", "s", "skip", "skip", "Skip for now"),
        key("prune.keep", "K", "keep", "keep", "Keep for good: never propose it again"),
        REMOVE,
        UNDO,
        key("prune.mark", "space", "mark", "mark", "Mark, to settle many at once"),
        MARK_KIND,
        BACK,
    ]

    def __init__(self) -> None:
        super().__init__("Proposals", self._draw_row)
        self._marked: set[str] = set()
        self._skipped: set[str] = set()
        self._still_in_files: list[str] = []  # Ids of the mirrored statements dropped here.
        self._finder = Refresher(self, self._find)

    def on_mount(self) -> None:
        self.rows.show((), empty=muted("Looking…"))
        self.title_bar.show(line("Prune", "bold"))
        self._finder.request()

    def applies(self, binding: Binding) -> bool:
        if not (proposal := self.rows.current):
            return binding in (UNDO, BACK)
        if binding == FIX:
            return proposal.kind == "stale" and proposal.memories[0].check.status == "moved"
        if binding in (OTHER, MERGE):
            return len(proposal.memories) > 1
        return binding not in (REMOVE, MARK_KIND)

    def offered_keys(self) -> list[Binding]:
        offers = list(super().offered_keys())
        return [offers[0], REMOVE, *offers[1:]] if self._still_in_files else offers

    def on_rows_moved(self) -> None:
        proposal, now = self.rows.current, self.store.now()
        self.detail.border_title = proposal.kind.title() if proposal else ""
        self.detail.show(
            lambda width: draw_proposal(proposal, now, width) if proposal else Content()
        )
        self.refresh_bindings()

    @user_action
    async def action_accept(self) -> None:
        chosen = await self._selection()
        changed = await self.app.call(lambda: self.store.upkeep.accept(*chosen))
        dropped = {memory.id for memory in changed}
        made = [proposal for proposal in chosen if proposal.dropped[0].id in dropped]
        saved = plural(tokens_saved(made), "token")
        message = f"Accepted {plural(len(made), 'proposal')}, saving {saved}."
        self._settle(chosen, changed, message)

    @user_action
    async def action_keep_other(self) -> None:
        pair = await self._pair()
        kept = pair.memories[1].id
        changed = await self.app.call(lambda: self.store.upkeep.accept(pair, keep=kept))
        self._settle([pair], changed, "Kept the other one.")

    @user_action
    async def action_merge(self) -> None:
        pair = await self._pair()
        form = TextForm("Merge into", pair.memories[0].text, partial(self.store.upkeep.merge, pair))
        if changed := await self.app.ask(form):
            self._settle([pair], changed, "Merged.")

    @user_action
    async def action_fix(self) -> None:
        ids = [proposal.memories[0].id for proposal in await self._selection()]
        if fixed := {memory.id for memory in await fix_memories(self.app, ids)}:
            stale = [each for each in self.rows.items if each.kind == "stale"]
            self._settle([each for each in stale if each.memories[0].id in fixed], (), "Fixed.")

    @user_action
    async def action_remove(self) -> None:
        if not (ids := self._still_in_files):
            raise Refused("Nothing that was accepted here is still in a file.")
        if await remove_from_files(self.app, ids):
            self._still_in_files = []
            self.refresh_bindings()
            self.app.say(f"Removed {count_memories(len(ids))}.", offers=[UNDO])

    @user_action
    async def action_keep(self) -> None:
        chosen = await self._selection()
        await self.app.call(lambda: self.store.upkeep.dismiss(*chosen))
        self._settle(chosen, (), "Kept for good. It will not be proposed again.")

    @user_action
    async def action_skip(self) -> None:
        self._skipped |= {proposal.key for proposal in await self._selection()}
        self._show(self.rows.items)

    @user_action
    async def action_mark(self) -> None:
        self._marked ^= {(await self._current()).key}
        self.rows.action_move(1)
        self._show(self.rows.items)

    @user_action
    async def action_mark_kind(self) -> None:
        kind = (await self._current()).kind
        alike = {proposal.key for proposal in self.rows.items if proposal.kind == kind}
        self._marked = self._marked - alike if alike <= self._marked else self._marked | alike
        self._show(self.rows.items)

    @user_action
    async def action_undo(self) -> None:
        reversal = await undo_latest(self.app)
        back = {memory.id for memory in reversal.changed}
        self._still_in_files = [id for id in self._still_in_files if id not in back]
        self._finder.request()

    async def _find(self) -> None:
        store = self.store
        await self.app.verify_all()
        found = await self.app.call_with_progress(
            "Comparing", lambda step: store.upkeep.proposals(progress=step)
        )
        self._show(found)

    async def _current(self) -> Proposal:
        await self._finder.finished()
        if self.rows.current is None:
            raise Refused("The queue is empty.")
        return self.rows.current

    async def _selection(self) -> list[Proposal]:
        current = await self._current()
        return [each for each in self.rows.items if each.key in self._marked] or [current]

    async def _pair(self) -> Proposal:
        if len((proposal := await self._current()).memories) < 2:
            raise Refused("That is for duplicates and conflicts. This proposal has one memory.")
        return proposal

    def _settle(self, done: Sequence[Proposal], changed: Sequence[Memory], message: str) -> None:
        """Finding proposals again can take long, so those about a dropped memory just leave."""
        keys = {proposal.key for proposal in done}
        dropped = {memory.id for memory in changed if memory.state != "active"}
        self._still_in_files += [m.id for m in changed if m.source and m.id in dropped]
        left = [each for each in self.rows.items if each.key not in keys]
        self._show([each for each in left if dropped.isdisjoint(m.id for m in each.memories)])
        self.app.say(message, offers=[UNDO])

    def _show(self, proposals: Sequence[Proposal]) -> None:
        queue = [proposal for proposal in proposals if proposal.key not in self._skipped]
        self._marked &= {proposal.key for proposal in queue}
        self.rows.show(queue, self.rows.cursor, prose(_EMPTY))
        self.rows.border_subtitle = marked_count(self._marked)
        saving = plain(f"{plural(tokens_saved(queue), 'token')} to save", "$success")
        self.title_bar.show(line("Prune", "bold"), [muted(plural(len(queue), "proposal")), saving])
        self.on_rows_moved()

    def _draw_row(self, proposal: Proposal, width: int) -> Content:
        mark = MARKED.draw() if proposal.key in self._marked else " "
        kind = plain(f"{proposal.kind:<10}", _STYLES[proposal.kind])
        text = prose_line(proposal.memories[-1].text)
        return spread(mark + kind + text, muted(f"−{proposal.tokens:,}"), width)


def draw_proposal(proposal: Proposal, now: int, width: int) -> Content:
    *others, last = proposal.memories
    reason = prose(proposal.reason, "bold")
    then = " It stays in its file until you remove it there too." if last.source else ""
    saving = muted(f"Accepting saves {plural(proposal.tokens, 'token')}.{then}")
    if not others:
        return paragraphs([reason, _card(last, prose(last.words), False, now, width), saving])
    kept, dropped = contrasted(others[0].words, last.words, "bold underline $warning")
    column = (width - _GUTTER.cell_length) // 2
    cards = [_card(others[0], kept, True, now, column), _card(last, dropped, False, now, column)]
    return paragraphs([reason, in_columns(cards, column, _GUTTER), saving])


def _card(memory: Memory, text: Content, kept: bool, now: int, width: int) -> Content:
    fate = plain("✓ keep ", "bold $success") if kept else plain("✗ drop ", "bold $error")
    origin = memory.source or f"{memory.updated_by}, {ago(now - memory.updated_at)}"
    place = fate + line(tail(short_path(origin), width - fate.cell_length), "$muted")
    context = [prose(describe_context(memory.context), "$muted")] if memory.context else []
    return lines([place, *context, text])
