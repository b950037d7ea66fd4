"""Search by meaning: its state, and embedding ahead of need."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from aimem.store.base.errors import StoreBusy
from aimem.store.base.model import Progress
from aimem.store.base.text import one_line
from aimem.store.context import Context, Part
from aimem.store.search.corpus import corpus_of

if TYPE_CHECKING:
    from aimem.store.search.vectors import VectorIndex

_BY_WORDS = "Searching by words alone"


class MeaningState(NamedTuple):
    enabled: bool  # In the settings.
    ready: bool
    reason: str | None
    embedded: int
    total: int


class Meaning(Part):
    """`store.meaning`"""

    @property
    def ready(self) -> bool:
        """Whether a search by meaning would answer now, without loading or embedding at length."""
        return self._ctx.keep(_Engine).ready

    @property
    def reason(self) -> str | None:
        """Why the model could not be loaded, in one line, once that has been tried."""
        return self._ctx.keep(_Engine).reason

    def state(self) -> MeaningState:
        """How far it has come. This loads nothing."""
        ctx = self._ctx
        has_vector = "EXISTS (SELECT 1 FROM search_vector AS v WHERE v.number = m.number)"
        [(embedded, total)] = ctx.db.rows(
            f"SELECT total({has_vector}), count(*) FROM memory AS m WHERE {ctx.visible}"
        )
        return MeaningState(ctx.settings.semantic, self.ready, self.reason, int(embedded), total)

    def prepare(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> MeaningState:
        """Load the model, fetching it once, and embed what is missing. Meant for a thread."""
        self._ctx.keep(_Engine).prepare(progress, stop)
        return self.state()


def likenesses(
    ctx: Context, text: str, workspaces: Sequence[int], worth: float
) -> dict[int, float]:
    """How like the text each related memory is, times `worth`; nothing if there is no model."""
    index = ctx.keep(_Engine).prepare()
    return index.likenesses(text, workspaces, worth) if index else {}


class _Engine:
    """An open store's model and vectors. Loading is tried once."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._loading = threading.Lock()
        self._index: VectorIndex | None = None
        self.reason: str | None = None
        self._is_warm = False

    @property
    def ready(self) -> bool:
        return bool(self._is_warm and self._index and self._index.is_nearly_complete)

    def prepare(
        self, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> VectorIndex | None:
        with self._loading:
            if not (self._index or self.reason):
                self._load()
        if self._index:
            with suppress(StoreBusy):  # What is left is found by its words until the next time.
                self._index.embed_missing(progress, stop)
            if not (self._is_warm or (stop and stop.is_set())):
                self._index.read(corpus_of(self._ctx).workspaces)
                self._is_warm = True
        return self._index

    def _load(self) -> None:
        try:
            from aimem.store.search.model import REPOSITORY, Model
            from aimem.store.search.vectors import VectorIndex
        except ImportError:
            self.reason = f'{_BY_WORDS}: for meaning, run pip install "aimem-tui[semantic]".'
            return
        try:
            self._index = VectorIndex(self._ctx, Model())
        except Exception as error:  # Three libraries, with no base class among their errors.
            self.reason = (
                f"{_BY_WORDS}: cannot load the model {REPOSITORY} ({one_line(str(error), 80)}). "
                "It is fetched from huggingface.co once; try again when that can be reached."
            )
