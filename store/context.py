"""What every part of the store works with: the files, the checkout, the actor and the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aimem.store.base.git import Repository
from aimem.store.base.home import Home
from aimem.store.base.model import GLOBAL, Actor, Memory
from aimem.store.base.settings import Settings
from aimem.store.db.cache import Cache
from aimem.store.db.connection import Database
from aimem.store.db.rows import COLUMNS, to_memory

T = TypeVar("T")


class Workspace(NamedTuple):
    id: str
    name: str
    number: int


class Checkout(NamedTuple):
    """One working tree of a workspace, or a plain directory."""

    number: int
    root: Path
    workspace: Workspace
    repository: Repository | None

    @property
    def branch(self) -> str | None:
        return self.repository.branch() if self.repository else None

    @property
    def head(self) -> str | None:
        return self.repository.head() if self.repository else None


class Context(NamedTuple):
    home: Home
    settings: Settings
    db: Database
    cache: Cache
    checkout: Checkout
    directory: Path  # Where the caller stands, at or below the checkout's root.
    actor: Actor
    clock: Callable[[], float]
    kept: dict[Any, Any]

    @property
    def root(self) -> Path:
        return self.checkout.root

    @property
    def workspace(self) -> str:
        return self.checkout.workspace.id

    def now(self) -> int:
        return int(self.clock())

    def acting_as(self, actor: Actor) -> Context:
        return self if actor is self.actor else self._replace(actor=actor)

    def keep(self, make: Callable[[Context], T]) -> T:
        """The one `make(self)` of this open store, shared by its threads and actors."""
        if make not in self.kept:
            self.kept.setdefault(make, make(self))
        kept: T = self.kept[make]
        return kept

    @property
    def visible(self) -> str:
        """The SQL condition for rows `m` that this checkout sees, whatever their state."""
        lost = ",".join(map(repr, tuple(self.outdated)))
        return (
            f"m.workspace IN ('{self.workspace}', '{GLOBAL}') "
            f"AND m.checkout IN (0, {self.checkout.number})"
        ) + (f" AND m.id NOT IN ({lost})" if lost else "")

    @property
    def outdated(self) -> set[str]:
        """Ids of statements that their files have lost, while the store is too busy to be told."""
        ids: set[str] = self.kept.setdefault("outdated", set())
        return ids

    def memories(
        self, condition: str = "1", params: Sequence[Any] = (), tail: str = ""
    ) -> list[Memory]:
        """Visible memories that meet a fixed SQL condition, not yet verified."""
        return self._read(self.db.rows(f"{self._select} AND ({condition}) {tail}", params))

    def memories_with(self, column: str, values: Iterable[Any]) -> list[Memory]:
        """Visible memories whose indexed column has one of the values, in no set order."""
        # Left alone, SQLite would rather walk the whole workspace by another index.
        select = self._select.replace("m.workspace IN", "+m.workspace IN")
        return self._read(self.db.rows_in(f"{select} AND m.{column} IN (*)", (), values))

    def current_task(self) -> str | None:
        """The task started in this checkout, else its branch unless that is the default one."""
        started: str | None = self.db.value(
            "SELECT task FROM checkout WHERE number = ? "
            "AND (finished_by IS NULL OR (SELECT undone FROM batch WHERE id = finished_by))",
            (self.checkout.number,),
        )
        repository = self.checkout.repository
        if started or not repository:
            return started
        branch = repository.branch()
        return None if branch == repository.default_branch() else branch

    @property
    def _select(self) -> str:
        return f"SELECT {COLUMNS} FROM memory AS m WHERE {self.visible}"

    def _read(self, rows: list[Any]) -> list[Memory]:
        now = self.clock()
        return [to_memory(row, now) for row in rows]


class Part:
    """One area of the `Store` API, such as `store.history`."""

    def __init__(self, ctx: Context, writable: Callable[[], Context] | None = None) -> None:
        self._ctx = ctx
        self._writable = writable

    def _to_write(self) -> Context:
        """The context for a change. A reader may have settled for a private copy of the store."""
        if self._ctx.db.is_copy and self._writable:
            self._ctx = self._writable()
        return self._ctx
