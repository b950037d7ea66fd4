"""The screen that the app opens on. It joins each key to what it does."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding

from aimem.store.search.browser import SORTS
from aimem.tui.actions import curating, files, moving, opening, reviewing, writing
from aimem.tui.browse import keys, view_tree
from aimem.tui.browse.browser import Browser, Place
from aimem.tui.browse.offers import offered_keys
from aimem.tui.browse.watcher import Watcher
from aimem.tui.widgets.bars import TitleBar
from aimem.tui.widgets.page import Page

Action = Callable[[Browser], Awaitable[None]]
_VIEW_KEYS = (
    *(keys.ALL, keys.REVIEW, keys.PINNED),
    *(keys.FACTS, keys.DECISIONS, keys.EPHEMERA, keys.INACTIVE),
)
GROUPS: Mapping[str, Mapping[Binding, Action]] = {
    "Memories": {
        keys.NEW: writing.new,
        keys.EDIT: writing.edit,
        keys.EDIT_OUTSIDE: writing.edit_outside,
        keys.PIN: curating.pin,
        keys.EXPIRE: curating.expire,
        keys.EXPIRE_LATER: curating.expire_later,
        keys.RESTORE: curating.restore,
        keys.UNDO: curating.undo,
        keys.LINK: curating.link,
        keys.COPY: curating.copy_text,
        keys.COPY_ID: curating.copy_id,
        keys.OPEN_SOURCE: files.open_source,
        keys.REMOVE: files.remove_from_file,
        keys.PURGE: files.purge,
        keys.SUGGEST: writing.add_suggested,
    },
    "Review": {
        keys.FIX: reviewing.fix,
        keys.CONFIRM: reviewing.confirm,
        keys.VERIFY: reviewing.verify,
        keys.OPEN_EVIDENCE: reviewing.open_evidence,
        keys.APPROVE: reviewing.approve,
        keys.REJECT: reviewing.reject,
        keys.SETTLE: reviewing.settle,
    },
    "The list": {
        keys.SEARCH: moving.search,
        keys.CLEAR: moving.clear,
        keys.OPEN: moving.change_pane,
        keys.MARK: moving.mark,
        keys.MARK_ALL: moving.mark_all,
        keys.SORT: moving.sort,
        keys.RELATED: moving.walk_to_related,
        keys.RETURN: moving.walk_back,
    },
    "Views": {
        keys.FIND_VIEW: moving.find_view,
        keys.NEXT_VIEW: partial(moving.step_view, 1),
        keys.PREVIOUS_VIEW: partial(moving.step_view, -1),
        **{
            key: partial(moving.show_view, view)
            for key, view in zip(_VIEW_KEYS, view_tree.FIXED_VIEWS, strict=True)
        },
    },
    "Workspace": {
        keys.HANDOFF: opening.handoff,
        keys.PRUNE: opening.prune,
        keys.HISTORY: opening.history,
        keys.TIMELINE: opening.timeline,
        keys.OVERVIEW: opening.overview,
        keys.WORKSPACES: opening.workspaces,
        keys.START_TASK: opening.start_task,
        keys.FINISH_TASK: opening.finish_task,
        keys.SYNC: opening.sync,
        keys.QUIT: moving.quit_app,
    },
}
_ACTIONS = {key.id: action for group in GROUPS.values() for key, action in group.items()}
_ONLY_MOVING = [*GROUPS["The list"].values(), *GROUPS["Views"].values()]


class MainScreen(Page[None]):
    AUTO_FOCUS = "#memories"
    BINDINGS = [key for group in GROUPS.values() for key in group]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide"), (150, "-widest")]

    def __init__(self, query: str) -> None:
        super().__init__()
        remembered = self.app.preferences
        view = view_tree.ALL if query else view_tree.parse_view(remembered.get("view"))
        sort = remembered.get("sort")
        self._title = TitleBar()
        self.browser = Browser(Place(view, query, sort if sort in SORTS else SORTS[0]))
        self._watcher = Watcher(self.browser, self._title)

    def compose(self) -> ComposeResult:
        yield self._title
        yield self.browser
        yield from self.compose_foot()

    def on_mount(self) -> None:
        self.app.perform(self._open)

    def on_workspace_chosen(self, chosen: opening.WorkspaceChosen) -> None:
        async def switch() -> None:
            await self.app.open_store(chosen.root)
            await self.browser.remove()
            self.browser = Browser(Place(sort=self.browser.place.sort))
            self._watcher = Watcher(self.browser, self._title)
            await self.mount(self.browser, after=self._title)
            self.set_focus(self.browser.memories)
            await self._open(chosen.memory)

        self.app.perform(switch)

    async def _open(self, select: str | None = None) -> None:
        browser, place = self.browser, self.browser.place
        await self.app.call(lambda: browser.store.review.defer())
        await (browser.reveal(select) if select else browser.go(place))
        if not browser.memories.items and place.view != view_tree.ALL:
            await browser.go(place._replace(view=view_tree.ALL))
        self.call_after_refresh(self._watcher.start)

    def offered_keys(self) -> Sequence[Binding]:
        return offered_keys(self.browser)

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def action_do(self, id: str) -> None:
        if id != keys.REMOVE.id:
            self.browser.just_expired = []

        async def act() -> None:
            await _ACTIONS[id](self.browser)
            self.refresh_bindings()
            if _ACTIONS[id] not in _ONLY_MOVING:
                self._watcher.look_now()

        self.app.perform(act)
