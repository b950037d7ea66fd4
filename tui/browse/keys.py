"""The keys of the main screen."""

from textual.binding import Binding

from aimem.tui.widgets.keys import UNDO as _UNDO
from aimem.tui.widgets.keys import key

DECLARED: list[Binding] = []


def _key(id: str, keys: str, label: str, help: str) -> Binding:
    DECLARED.append(key(id, keys, f"do({id!r})", label, help))
    return DECLARED[-1]


SEARCH = _key("list.search", "slash", "search", "Search as you type")
CLEAR = _key("list.clear", "escape", "clear", "Clear the search, then the marks")
OPEN = _key("list.open", "enter", "read", "Go to the preview, or back to the list")
MARK = _key("list.mark", "space", "mark", "Mark, so that actions apply to all marked")
MARK_ALL = _key("list.mark_all", "asterisk", "mark all", "Mark all that is listed, or none")
SORT = _key("list.sort", "s", "sort", "Choose the order")
RELATED = _key("list.related", "l", "related", "Walk to a related memory")
RETURN = _key("list.return", "backspace", "back", "Walk back")

NEXT_VIEW = _key("view.next", "right_square_bracket", "next view", "Next view")
PREVIOUS_VIEW = _key("view.previous", "left_square_bracket", "previous view", "Previous view")
FIND_VIEW = _key("view.find", "b", "views", "Browse a view, source, task or topic")
ALL = _key("view.all", "1", "all memories", "View all memories")
REVIEW = _key("view.review", "2", "review", "View what needs review")
PINNED = _key("view.pinned", "3", "pinned", "View pinned memories")
FACTS = _key("view.facts", "4", "facts", "View facts")
DECISIONS = _key("view.decisions", "5", "decisions", "View decisions")
EPHEMERA = _key("view.ephemera", "6", "ephemera", "View ephemera")
INACTIVE = _key("view.inactive", "7", "inactive", "View expired and other inactive memories")

NEW = _key("memory.new", "n", "new", "Write a new memory")
EDIT = _key("memory.edit", "e", "edit", "Edit")
EDIT_OUTSIDE = _key("memory.edit_outside", "E", "editor", "Edit the text in $EDITOR")
PIN = _key("memory.pin", "p", "pin", "Pin or unpin")
EXPIRE = _key("memory.expire", "x", "expire", "Expire now")
EXPIRE_LATER = _key("memory.expire_later", "X", "expire later", "Expire later")
RESTORE = _key("memory.restore", "r", "restore", "Restore: make active again")
LINK = _key("memory.link", "L", "link", "Link to the marked memories")
COPY = _key("memory.copy", "y", "copy", "Copy the text")
COPY_ID = _key("memory.copy_id", "Y", "copy id", "Copy the id")
OPEN_SOURCE = _key("memory.open_source", "o", "open", "Open the source file at this line")
REMOVE = _key("memory.remove", "d", "remove", "Remove from its source file")
PURGE = _key("memory.purge", "D", "purge", "Purge: erase the text for good")
SUGGEST = _key("memory.suggest", "I", "add facts", "Add facts read from the manifests")
UNDO = _key(_UNDO.id or "", _UNDO.key, _UNDO.description, _UNDO.tooltip)

VERIFY = _key("review.verify", "v", "verify", "Verify again")
FIX = _key("review.fix", "f", "fix", "Fix what has moved, after a look at the diff")
CONFIRM = _key("review.confirm", "c", "confirm", "Confirm as still true")
OPEN_EVIDENCE = _key("review.open_evidence", "O", "evidence", "Open the evidence at its line")
APPROVE = _key("review.approve", "a", "approve", "Approve what an agent asks")
REJECT = _key("review.reject", "A", "reject", "Reject what an agent asks")
SETTLE = _key("review.settle", "m", "choose version", "Settle a conflict between devices")

HANDOFF = _key("open.handoff", "h", "handoff", "Review a handoff to the next agent")
PRUNE = _key("open.prune", "P", "prune", "Open the prune queue")
HISTORY = _key("open.history", "t", "history", "Show this memory's history")
TIMELINE = _key("open.timeline", "T", "timeline", "Show the workspace's timeline, and roll back")
OVERVIEW = _key("open.overview", "i", "overview", "Show the overview charts")
WORKSPACES = _key("open.workspaces", "w", "workspaces", "Switch workspace, or search them all")
START_TASK = _key("task.start", "N", "start task", "Start a task")
FINISH_TASK = _key("task.finish", "F", "finish task", "Finish the current task")
SYNC = _key("open.sync", "S", "sync", "Sync with the git remote")
QUIT = _key("app.quit", "q", "quit", "Quit")
