"""The keys that screens share, those of the main screen, and their delivery one at a time."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.events import Event, Key
from textual.message_pump import MessagePump
from textual.widgets import Input


def key(id: str, keys: str, action: str, label: str, help: str) -> Binding:
    """`id` names it in the settings, `label` in the key bar, `help` in help and the palette."""
    return Binding(keys, action, label, id=id, tooltip=help)


def relabelled(binding: Binding, label: str) -> Binding:
    return replace(binding, description=label)


MOVES = [
    key("move.down", "j,down", "move(1)", "down", "Down"),
    key("move.up", "k,up", "move(-1)", "up", "Up"),
    key("move.page_down", "pagedown,ctrl+d", "move_page(1)", "page down", "Down a page"),
    key("move.page_up", "pageup,ctrl+u", "move_page(-1)", "page up", "Up a page"),
    key("move.top", "g,home", "move_to_end(-1)", "top", "To the top"),
    key("move.bottom", "G,end", "move_to_end(1)", "bottom", "To the bottom"),
]
NEXT_MATCH = key("match.next", "down,ctrl+n", "move(1)", "next", "Next match, while typing")
PREVIOUS_MATCH = key("match.previous", "up", "move(-1)", "previous", "Previous match, while typing")
NEXT_PANE = key("app.next_pane", "tab", "app.focus_next", "pane", "Go to the next pane or field")
HELP = key("app.help", "question_mark,f1", "app.help", "help", "List the keys and signs")
PALETTE = key("app.palette", "ctrl+p", "app.palette", "commands", "Find a command by name")
THEME = key("app.theme", "ctrl+t", "app.pick_theme", "theme", "Choose a theme")
BACK = key("app.back", "escape,q", "back", "back", "Close this screen")
UNDO = key("app.undo", "u", "undo", "undo", "Undo your latest change")
SUSPEND = key("app.suspend", "ctrl+z", "app.suspend_process", "suspend", "Suspend; `fg` returns")
EVERYWHERE = [NEXT_PANE, HELP, PALETTE, THEME, SUSPEND]

MAIN_KEYS = [UNDO]  # Those of the main screen, which `navigation.GROUPS` gives their actions.
# These were free in the first release, so they give way to a setting that takes their key.
YIELDING = [SUSPEND]
UNBOUND = "unbound"  # A key that no terminal sends.


def _key(id: str, keys: str, label: str, help: str) -> Binding:
    MAIN_KEYS.append(key(id, keys, f"do({id!r})", label, help))
    return MAIN_KEYS[-1]


def _yielding(id: str, keys: str, label: str, help: str) -> Binding:
    YIELDING.append(_key(id, keys, label, help))
    return YIELDING[-1]


MOVE = _yielding("memory.move", "m", "move", "Move to another file, or promote a note to one")
SHOW_IN_FILE = _yielding("list.show_in_file", "V", "in its file", "View it in its file")
FOLD = _yielding("file.fold", "z", "fold", "Fold this section or cause, or open it")
FOLD_ALL = _yielding("file.fold_all", "Z", "outline", "Fold them all, or open them")
RESOLVE = _yielding(
    "review.resolve", "R", "resolve group", "Stage the fixes and removals for this whole cause"
)
CONFIRM_GROUP = _yielding(
    "review.confirm_group", "C", "confirm group", "Confirm all lines of this cause as still true"
)
WRITE = _yielding("review.write", "W", "write staged", "See the staged edits, and write them")
SESSIONS = _yielding("open.sessions", "H", "sessions", "Browse the agents' past sessions")
AUDIT = _yielding("open.audit", "A", "audit", "Audit prose against what has changed")
AGENTS = _yielding("open.agents", "K", "who knows", "Show which agent knows which file")

SEARCH = _key("list.search", "slash", "search", "Search as you type")
CLEAR = _key("list.clear", "escape", "clear", "Clear the search, then the marks")
OPEN = _key("list.open", "enter", "read", "Go to the preview or back; from a search, to its file")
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
STORED = _yielding("view.stored", "8", "stored notes", "View the notes that no file holds")
VIEWS = (ALL, REVIEW, PINNED, FACTS, DECISIONS, EPHEMERA, INACTIVE, STORED)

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

# The first has the key, except on a memory that the second is for.
SHARED = {MOVE: SETTLE, AUDIT: REJECT}


class Keyboard:
    """Delivers keys one at a time, so that typing ahead means what typing slowly does.

    Left alone, Textual sends each key to whatever has the focus as it arrives. After a quick
    `/pin`, the `p` would reach the list before the `/` had moved the focus to the search box.
    """

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._typed: asyncio.Queue[Event] = asyncio.Queue()
        self._delivering: Event | None = None
        self._holds = 0
        self._interrupted = False  # Whether Ctrl+C was pressed during the action under way.
        self.free = asyncio.Event()  # Set while no action is under way.
        self.free.set()

    def admits(self, event: Event) -> bool:
        """Whether it is this key's turn. If not, it is kept and posted again when it is."""
        if event is self._delivering:
            return True
        if self._holds and isinstance(event, Key) and event.key == "ctrl+c":
            if self._interrupted:  # Each key ahead of it may have a stuck lock to wait out.
                self._app.exit()
            self._interrupted = True
        self._typed.put_nowait(event)
        return False

    def hold(self) -> None:
        """Keep keys waiting until `release`: an action is under way."""
        self._holds += 1
        self.free.clear()

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            self._interrupted = False
            self.free.set()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let keys through while an action waits for the user."""
        self.release()
        try:
            yield
        finally:
            self.hold()

    async def deliver_keys(self) -> None:
        in_word = False
        while True:
            event = await self._typed.get()
            if self._holds or (in_word and not self._is_letter(event)):
                await self._settle()
            # Letters reach a field in order and leave the focus there, so none waits for the last.
            in_word = self._is_letter(event)
            self._delivering = event
            self._app.post_message(event)
            await (_handled(self._app) if in_word else self._settle())
            self._typed.task_done()

    async def caught_up(self) -> None:
        """Wait until every key typed so far has had its whole effect."""
        await _handled(self._app)
        await self._typed.join()
        await self._settle()

    def _is_letter(self, event: Event) -> bool:
        in_field = bool(self._app.screen_stack) and isinstance(self._app.focused, Input)
        return in_field and isinstance(event, Key) and event.is_printable

    async def _settle(self) -> None:
        while self._app.screen_stack:
            await self.free.wait()
            # A key goes from the app to the focused widget and bubbles back to a binding, whose
            # action may post a message that makes the same trip.
            await _handled(self._app)
            for _ in range(2):
                for node in self._focus_path():
                    await _handled(node)
            if not self._holds:
                return

    def _focus_path(self) -> list[MessagePump]:
        screens = self._app.screen_stack
        return list((screens[-1].focused or screens[-1]).ancestors_with_self) if screens else []


async def _handled(node: MessagePump) -> None:
    """Wait until the node has handled all that was posted to it, or is gone."""
    reached = asyncio.get_running_loop().create_future()
    # Textual inspects each callback's signature, and parses a built-in's from text.
    if node.is_running and node.call_later(lambda: reached.set_result(None)):
        watched = [reached] if isinstance(node, App) else [reached, node.task]
        await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
