"""Which key does what, in the groups that help shows."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from textual.binding import Binding

from aimem.tui.actions import curating, files, moving, opening, reviewing, writing
from aimem.tui.browse import keys, view_tree
from aimem.tui.browse.browser import Browser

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
ACTIONS = {key.id: action for group in GROUPS.values() for key, action in group.items()}
ONLY_MOVING = {key.id for key in (*GROUPS["The list"], *GROUPS["Views"])}
