"""What every screen can ask of the app: the store, a thread, the user's answer, the status line."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, ParamSpec, TypeVar

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input
from textual.worker import Worker, WorkerFailed

from aimem.store import AimemError, Store
from aimem.store.base.model import Progress
from aimem.tui.activities import Activities
from aimem.tui.keyboard import Keyboard
from aimem.tui.look.text import plain, prose
from aimem.tui.preferences import Preferences

P = ParamSpec("P")
T = TypeVar("T")
Tone = Literal["done", "note", "error"]
Work = Callable[[], Awaitable[object]]
_TONES: dict[Tone, tuple[str, str]] = {
    "done": ("✓ ", "$success"),
    "note": ("", "$warning"),
    "error": ("✗ ", "$error"),
}


def start(
    owner: DOMNode, group: str, work: Callable[[], Coroutine[None, None, None]]
) -> Worker[None]:
    """Run work in a worker, which ends when its owner does."""
    return owner.run_worker(work, group=group)


class Said(Message, bubble=False):
    """Tells a screen what its status line should read."""

    def __init__(self, content: Content) -> None:
        super().__init__()
        self.content = content


class Question(Screen[T]):
    """A screen whose opener waits for it to close. Backing out answers None."""

    def __init__(self) -> None:
        super().__init__()
        self.answered: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def close(self, answer: T | None = None) -> None:
        if not self.answered.done():
            self.answered.set_result(answer)
            self.dismiss()


class Host(App[None]):
    def __init__(self, store: Store, *, ansi_color: bool | None = None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.store = store
        self.keymap = store.settings.keys
        self.preferences = Preferences(store.home.app_state)
        self.keyboard = Keyboard(self)
        self.activities = Activities()
        self.failure: Exception | None = None  # What ended the app, if anything did.
        self.opened_stores = ExitStack()  # Closed last of all, as a thread may still be using one.

    def on_load(self) -> None:
        start(self, "keyboard", self.keyboard.deliver_keys)

    async def on_event(self, event: events.Event) -> None:
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not typed or self.keyboard.admits(event):
            if isinstance(event, events.Paste) and typed and isinstance(self.focused, Input):
                event.text = " ".join(event.text.splitlines())  # It would keep only the first.
            await super().on_event(event)

    def perform(self, action: Work) -> None:
        """Do what the user asked. Later keys wait for it, so it is never overtaken or cut off."""

        async def run() -> None:
            try:
                with self.reporting():
                    await action()
            finally:
                self.keyboard.release()

        self.keyboard.hold()
        start(self, "actions", run)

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
                self.activities.give_way()
                activity.advance(done, total)

            return await asyncio.to_thread(function, report)

    async def verify_all(self) -> None:
        """Bring the verdicts up to date. The app's other reads only repeat the last ones."""
        store = self.store
        await self.call_with_progress("Verifying", lambda step: store.review.check_all(step))

    async def open_store(self, root: Path) -> None:
        """Work in another workspace of the same home from now on."""
        store = await self.call(self.store.open_at, root)
        self.store = self.opened_stores.enter_context(store)

    async def ask(self, question: Question[T]) -> T | None:
        """Open a screen from within an action, and wait for its answer."""
        await self.push_screen(question)
        with self.keyboard.released():
            return await question.answered

    def say(self, message: str, tone: Tone = "done", offers: Sequence[Binding] = ()) -> None:
        """Write on the status line. `offers` are keys that the user may want next."""
        sign, style = _TONES[tone]
        content = prose(sign + message).stylize_before(style)
        content = Content("  ").join([content, *map(self.offer, offers)])
        if self.screen_stack:
            self.screen.post_message(Said(content))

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
        cause = error.error if isinstance(error, WorkerFailed) else error
        failure = cause if isinstance(cause, Exception) else error
        self.failure = self.failure or failure
        super()._handle_exception(failure)

    def _fatal_error(self) -> None:
        """Close quietly. Textual's report prints local variables, which here are people's notes."""
        self.panic()
