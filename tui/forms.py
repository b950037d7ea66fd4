"""Forms, in which nothing typed is lost by accident. Their text area is slow to import."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Label, TextArea

from aimem.store import Memory
from aimem.store.base.model import TIERS
from aimem.store.base.text import one_line, printable
from aimem.tui.dialogs import CANCEL, Dialog
from aimem.tui.drawing import muted, plain
from aimem.tui.keys import NEXT_PANE, key, relabelled

T = TypeVar("T")
SAVE = key("form.save", "ctrl+s", "accept", "save", "Save")
_SCOPES = ("this workspace", "global")


class Form(Dialog[T]):
    HEADING = "Forms"
    BINDINGS = [SAVE, CANCEL]

    def __init__(self, title: str, text: str, example: str = "") -> None:
        super().__init__(title)
        self.text = TextArea(
            printable(text), placeholder=example, compact=True, highlight_cursor_line=False
        )
        self._safe_to_drop: list[object] = []

    def compose_body(self) -> ComposeResult:
        yield self.text

    def on_mount(self) -> None:
        self.text.move_cursor(self.text.document.end)
        self._safe_to_drop.append(self.typed())

    def typed(self) -> object:
        return self.text.text

    def action_back(self) -> None:
        if self.typed() in self._safe_to_drop:
            self.close()
        else:
            self._safe_to_drop.append(self.typed())
            self.app.say("This is not saved. Cancel again to discard it.", "note")


class TextForm(Form[T]):
    def __init__(self, title: str, text: str, save: Callable[[str], T]) -> None:
        super().__init__(title, text)
        self._save = save

    def action_accept(self) -> None:
        text = self.text.text.strip()
        self.submit(lambda: self.app.call(self._save, text))


class Fields(NamedTuple):
    text: str = ""
    tier: str = "fact"
    rationale: str = ""
    topics: tuple[str, ...] = ()
    task: str = ""
    anchors: tuple[str, ...] = ()
    is_global: bool = False

    @classmethod
    def of(cls, memory: Memory) -> "Fields":
        rationale, task = memory.rationale or "", memory.task or ""
        return cls(memory.text, memory.tier, rationale, memory.topics, task)


class Options(Widget, can_focus=True):
    """A few choices on one line."""

    BINDINGS = [Binding("right,l,space", "step(1)"), Binding("left,h", "step(-1)")]
    ALLOW_SELECT = False

    def __init__(self, options: tuple[str, ...], value: str) -> None:
        super().__init__()
        self._options, self.value = options, value

    def action_step(self, step: int) -> None:
        self.value = self._options[(self._options.index(self.value) + step) % len(self._options)]
        self.refresh()

    def on_click(self, click: events.Click) -> None:
        before_click = self.render().plain[: click.x + 1]
        clicked = before_click.count("●") + before_click.count("○") - 1
        self.action_step(max(clicked, 0) - self._options.index(self.value))

    def render(self) -> Content:
        return Content("  ").join(
            plain(f"● {option}", "bold $primary") if option == self.value else muted(f"○ {option}")
            for option in self._options
        )


class MemoryForm(Form[T]):
    def __init__(
        self,
        title: str,
        fields: Fields,
        save: Callable[[Fields], Awaitable[T | None]],
        *,
        new: bool = False,
    ) -> None:
        super().__init__(title, fields.text, "One statement, such as: Run `make test` first")
        self._given, self._save, self._new = fields, save, new
        self._tier = Options(TIERS, fields.tier)
        self._rationale = _field(fields.rationale, "The reason, for a decision")
        self._topics = _field(", ".join(fields.topics), "auth, testing")
        self._task_name = _field(fields.task, "The work that it belongs to")
        self._anchors = _field("", "src/auth.py:login, beyond what the text names")
        self._scope = Options(_SCOPES, _SCOPES[0])
        self._untouched = self.typed()

    def compose_body(self) -> ComposeResult:
        yield self.text
        rows: dict[str, Widget] = {
            "Tier": self._tier,
            "Why": self._rationale,
            "Topics": self._topics,
            "Task": self._task_name,
        }
        if self._new:
            rows |= {"Anchors": self._anchors, "Scope": self._scope}
        for label, field in rows.items():
            yield Horizontal(Label(label), field, classes="field")

    def offered_keys(self) -> list[Binding]:
        return [SAVE, relabelled(NEXT_PANE, "next field"), CANCEL]

    def action_accept(self) -> None:
        # A field shows less than it may hold, so one left alone keeps its very value.
        typed = self.typed()._asdict()
        changed = {n: v for n, v in typed.items() if v != getattr(self._untouched, n)}
        self.submit(lambda: self._save(self._given._replace(**changed)))

    def typed(self) -> Fields:
        return Fields(
            self.text.text,
            self._tier.value,
            self._rationale.value,
            _listed(self._topics.value),
            self._task_name.value,
            _listed(self._anchors.value),
            self._scope.value == "global",
        )


def _field(value: str, example: str) -> Input:
    return Input(one_line(value), placeholder=example, compact=True, select_on_focus=False)


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
