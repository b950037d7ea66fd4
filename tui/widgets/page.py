"""What all screens and dialogs have in common."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding

from aimem.tui.host import Host, Question, Said
from aimem.tui.look.text import plain
from aimem.tui.widgets.bars import KeyBar, StatusLine
from aimem.tui.widgets.keys import HELP

T = TypeVar("T")
_WIDTHS = [(0, "-narrow"), (100, "-wide"), (150, "-widest")]


class Page(Question[T]):
    app: Host
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    HEADING: ClassVar[str] = ""  # Names its keys in help.

    def __init__(self) -> None:
        super().__init__()
        self.status = StatusLine()
        # Textual would do this only after drawing the screen once without it.
        self.add_class([name for width, name in _WIDTHS if width <= self.app.size.width][-1])

    @classmethod
    def declared_keys(cls) -> list[Binding]:
        return [binding for binding in cls.BINDINGS if isinstance(binding, Binding)]

    def applies(self, binding: Binding) -> bool:
        """Whether a key is of use now. If it is pressed anyway, its action says why not."""
        return True

    def offered_keys(self) -> Sequence[Binding]:
        return [*(b for b in self.declared_keys() if b.show and self.applies(b)), HELP]

    def compose_foot(self) -> ComposeResult:
        yield self.status
        yield KeyBar(self.offered_keys)

    def on_said(self, said: Said) -> None:
        self.status.say(said.content)

    def on_key(self, _: events.Key) -> None:
        self.status.say(plain(""))

    def action_back(self) -> None:
        self.close()


S = TypeVar("S", bound=Page[Any])


def performed(action: Callable[[S], Awaitable[None]]) -> Callable[[S], None]:
    """Makes a screen's action one that later keys wait for, and whose failure is reported."""
    return lambda screen: screen.app.perform(partial(action, screen))
