"""What every screen can ask of the app: the store, a thread, an answer, another program."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, ParamSpec, TypeVar, cast

from textual import events
from textual.app import App, SuspendNotSupported
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input
from textual.worker import Worker, WorkerFailed

from aimem.store import AimemError, Memory, Refused, Store
from aimem.store.base.files import replace_file
from aimem.store.base.model import Progress
from aimem.tui.drawing import plain, prose
from aimem.tui.keys import Keyboard

if TYPE_CHECKING:
    from aimem.store.sources.plans import Plan

_WORTH_SHOWING = 0.3  # Seconds. Anything quicker would only flicker.
_TYPING_PAUSE = 0.3  # Seconds without a typed letter, after which work that can wait goes on.
P = ParamSpec("P")
T = TypeVar("T")
Tone = Literal["done", "note", "error"]
Job = Callable[[], Coroutine[None, None, None]]
Work = Callable[[], Awaitable[object]]
_TONES: dict[Tone, tuple[str, str]] = {
    "done": ("✓ ", "$success"),
    "note": ("", "$warning"),
    "error": ("✗ ", "$error"),
}
_GOTO_EDITORS = ("code", "code-insiders", "codium", "cursor", "windsurf")
_COLON_EDITORS = ("hx", "helix", "subl", "zed")
# Each is used only where its variable is set, which is where it reaches the user's own desktop.
_CLIPBOARDS = (
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("TERM_PROGRAM", ["pbcopy"]),
)


class Cancelled(Exception):
    """Raised in a thread, as it reports progress, once nobody waits for its work."""


@dataclass(eq=False)
class Activity:
    label: str
    done: int = 0
    total: int = 0
    wanted: bool = True
    started: float = field(default_factory=time.monotonic)


class Activities:
    """The slow work under way. Threads write here; the status line reads at its own pace."""

    def __init__(self) -> None:
        self._running: list[Activity] = []
        self._typing_until = 0.0

    def note_typing(self) -> None:
        self._typing_until = time.monotonic() + _TYPING_PAUSE

    async def typing_pause(self) -> None:
        """Wait for a pause in the typing."""
        while (left := self._typing_until - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def block_while_typing(self) -> None:
        """The same wait for a thread, which would otherwise halve the speed of each search."""
        while (left := self._typing_until - time.monotonic()) > 0:
            time.sleep(left)

    @contextmanager
    def running(self, label: str) -> Iterator[Activity]:
        activity = Activity(label)
        self._running.append(activity)
        try:
            yield activity
        finally:
            activity.wanted = False
            self._running.remove(activity)

    def latest(self) -> Activity | None:
        since = time.monotonic() - _WORTH_SHOWING
        return next((each for each in reversed(self._running) if each.started <= since), None)


class Preferences(dict[str, str]):
    """The view, sort and theme of the last run. A file that cannot be used is done without."""

    def __init__(self, path: Path) -> None:
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            saved = json.loads(path.read_bytes())
            self.update({name: value for name, value in saved.items() if type(value) is str})
        self._path, self._saved = path, dict(self)

    def save(self) -> None:
        if self != self._saved:
            with suppress(OSError):
                replace_file(self._path, json.dumps(self).encode())


@dataclass
class StatusChanged(Message, bubble=False):
    """Tells a screen what its status line should read."""

    content: Content


Moment = tuple[int, int]  # The store's revision, and how often the code was seen to change.


class StagedEdit(NamedTuple):
    """An edit that waits to be written with others. It is planned anew, as files change."""

    memory: Memory
    verb: str
    plan: "Callable[[], Plan]"
    taken: bool = True
    latest: "tuple[Moment, Plan] | None" = (
        None  # Its last plan, which holds until anything changes.
    )


class AwaitedScreen(Screen[T]):
    """A screen whose opener waits for it to close. Backing out answers None."""

    def __init__(self) -> None:
        super().__init__()
        self.answered: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def close(self, answer: T | None = None) -> None:
        if not self.answered.done():
            self.answered.set_result(answer)
            self.dismiss()


class BaseApp(App[None]):
    def __init__(self, store: Store, *, ansi_color: bool | None = None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.store = store
        self.keymap = store.settings.keys
        self.preferences = Preferences(store.home.app_state)
        self.keyboard = Keyboard(self)
        self.activities = Activities()
        self.staged: dict[str, StagedEdit] = {}  # By the id of its memory.
        self.stagings: list[list[str]] = []  # Since the last change. Undo takes these back first.
        self.disk_changes = 0
        self.failure: Exception | None = None  # What ended the app, if anything did.
        self.opened_stores = ExitStack()  # Closed last of all, as a thread may still be using one.

    def on_load(self) -> None:
        self.start(self.keyboard.deliver_keys, "keyboard")

    async def on_event(self, event: events.Event) -> None:
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not typed or self.keyboard.admits(event):
            if isinstance(event, events.Paste) and typed and isinstance(self.focused, Input):
                event.text = " ".join(event.text.splitlines())  # It would keep only the first.
            await super().on_event(event)

    def start(self, work: Job, group: str, owner: Widget | None = None) -> Worker[None]:
        """Run work in a worker, which ends when its owner does."""
        return (self if owner is None else owner).run_worker(work, group=group)

    def perform(self, action: Work) -> None:
        """Do what the user asked. Later keys wait for it, so it is never overtaken or cut off."""

        async def run() -> None:
            try:
                with self.reporting():
                    await action()
            finally:
                self.keyboard.release()

        self.keyboard.hold()
        self.start(run, "actions")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """The one place where a failure becomes a message."""
        try:
            yield
        except AimemError as error:
            self.say(str(error), "error")
        except OSError as error:
            self.say(f"{error.filename or 'System error'}: {error.strerror or error}.", "error")

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the store in a thread: even a small write may have to wait for a lock."""
        with self.activities.running("Working"):
            return await asyncio.to_thread(function, *args, **kwargs)

    async def call_with_progress(self, label: str, function: Callable[[Progress], T]) -> T:
        """Show how far slow work is. If this is cancelled, the work stops at its next report."""
        with self.activities.running(label) as activity:

            def report(done: int, total: int) -> None:
                self.activities.block_while_typing()
                if not activity.wanted:
                    raise Cancelled
                activity.done, activity.total = done, total

            return await asyncio.to_thread(function, report)

    async def moment(self) -> Moment:
        return await self.call(self.store.revision), self.disk_changes

    async def verify_all(self) -> None:
        """Bring the verdicts up to date. The app's other reads only repeat the last ones."""
        await self.call_with_progress("Verifying", lambda step: self.store.review.check_all(step))

    async def open_store(self, root: Path) -> None:
        """Work in another workspace of the same home from now on."""
        store = await self.call(self.store.open_at, root)
        self.store = self.opened_stores.enter_context(store)

    async def ask(self, question: AwaitedScreen[T]) -> T | None:
        """Open a screen from within an action, and wait for its answer."""
        await self.push_screen(question)
        with self.keyboard.released():
            return await question.answered

    def say(self, message: str, tone: Tone = "done", offers: Sequence[Binding] = ()) -> None:
        """Write on the status line. `offers` are keys that the user may want next."""
        sign, style = _TONES[tone]
        content = prose(sign + message, style)
        content = Content("  ").join([content, *map(self.offer, offers)])
        if self.screen_stack:
            self.screen.post_message(StatusChanged(content))

    def keys_of(self, binding: Binding) -> list[str]:
        """A binding's keys, as the user has mapped them."""
        keys = self.keymap.get(binding.id or "", binding.key)
        return [each.key for each in Binding.make_bindings([(keys, binding.action)])]

    def shown_keys(self, binding: Binding) -> list[str]:
        """The same keys as people read them. Many fonts have no signs for Enter and Backspace."""
        return [
            key if key in ("enter", "backspace") else self.get_key_display(binding.with_key(key))
            for key in self.keys_of(binding)
        ]

    def offer(self, binding: Binding, label: str = "") -> Content:
        """A key, beside what it does."""
        key = plain(self.shown_keys(binding)[0], "bold $primary")
        return key + plain(f" {label or binding.description}", "$muted")

    def _handle_exception(self, error: Exception) -> None:
        """Textual has no public hook for a crash, and its report would print people's notes."""
        self.error_console.quiet = True
        cause = error.error if isinstance(error, WorkerFailed) else error
        failure = cause if isinstance(cause, Exception) else error
        self.failure = self.failure or failure
        super()._handle_exception(failure)


class Refresher:
    """Keeps something up to date. Any number of requests during its work make it run once more."""

    def __init__(self, owner: Widget, work: Work) -> None:
        self._app, self._owner, self._work = cast(BaseApp, owner.app), owner, work
        self._idle = asyncio.Event()
        self._idle.set()
        self.outdated = False  # Set while the work runs, this says its answer is no longer wanted.

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def request(self) -> None:
        self.outdated = True
        if not self.busy:
            self._idle.clear()
            self._app.start(self._run, "refresh", self._owner)

    async def finished(self) -> None:
        await self._idle.wait()

    async def _run(self) -> None:
        try:
            while self.outdated:
                self.outdated = False
                with self._app.reporting():
                    await self._work()
        finally:
            self._idle.set()


def run_in_terminal(app: App[Any], command: Sequence[str], folder: Path | None = None) -> int:
    """Lend the terminal to a program until it ends, and give its exit code."""
    outcome: int | OSError
    try:
        with app.suspend():
            # Ctrl+C is meant for the program. Unlike SIG_IGN, a handler is not inherited.
            handler = signal.signal(signal.SIGINT, lambda *_: None)
            try:
                program = shutil.which(command[0]) or command[0]
                outcome = subprocess.call([program, *command[1:]], cwd=folder)
            except OSError as error:  # Raised through `suspend`, it would leave the app asleep.
                outcome = error
            finally:
                signal.signal(signal.SIGINT, handler)
    except SuspendNotSupported:
        raise Refused(f"This terminal cannot be lent to {command[0]}.") from None
    if isinstance(outcome, OSError):
        raise Refused(f"Cannot run {command[0]}: {outcome.strerror}.")
    return outcome


def editor_command(path: Path, line: int | None = None) -> list[str]:
    windows = sys.platform == "win32"
    chosen = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    try:
        words = shlex.split(chosen or ("notepad" if windows else "vi"), posix=not windows)
    except ValueError as error:
        raise Refused(f"$EDITOR is not a command: {error}.") from None
    editor = [word.strip('"') for word in words]
    if not shutil.which(editor[0]):
        raise Refused(f"There is no editor named {editor[0]}. Set $EDITOR to the one you use.")
    name = Path(editor[0]).stem.lower()
    if line is None or name == "notepad":
        return [*editor, str(path)]
    if name in _GOTO_EDITORS:
        return [*editor, "--goto", f"{path}:{line}"]
    if name in _COLON_EDITORS:
        return [*editor, f"{path}:{line}"]
    return [*editor, f"+{line}", str(path)]


def open_in_editor(app: App[Any], path: Path, line: int | None = None) -> None:
    if not path.exists():
        raise Refused(f"{path} is not there any more.")
    run_in_terminal(app, editor_command(path, line))


def edit_text(app: App[Any], text: str) -> str:
    with tempfile.TemporaryDirectory(prefix="aimem-") as folder:
        path = Path(folder, "memory.md")
        path.write_text(text + "\n", encoding="utf-8")
        if run_in_terminal(app, editor_command(path)):
            raise Refused("The editor failed or was interrupted, so nothing was changed.")
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()


def copy(app: BaseApp, text: str, what: str) -> None:
    """Ask the terminal, which works over SSH, and the desktop, as some terminals will not."""
    app.copy_to_clipboard(text)
    app.say(f"Copied {what}.")
    for variable, command in _CLIPBOARDS:
        if os.environ.get(variable) and shutil.which(command[0]):
            with suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(command, input=text.encode(), stdout=quiet, stderr=quiet, timeout=1)
            return
