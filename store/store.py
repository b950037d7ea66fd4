"""The front door. It opens the files and hands each request to the part that has the rule."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import resolve_directory
from aimem.store.base.git import Checkout
from aimem.store.base.model import Actor, Memory, parse_relation, parse_tier
from aimem.store.base.settings import Home, Settings, current_actor, load_settings
from aimem.store.base.text import parse_deadline
from aimem.store.db.connection import Cache, Database
from aimem.store.db.schema import open_database
from aimem.store.db.scope import Context, find_memory, revision
from aimem.store.memories.workspaces import CurrentCheckout, find_checkout, placed
from aimem.store.sources.mirror import refresh, warnings
from aimem.store.verify.verdicts import checked

if TYPE_CHECKING:
    from aimem.store.brief.compose import Briefs
    from aimem.store.brief.drafting import Handoffs
    from aimem.store.exchange.transfer import Exchange
    from aimem.store.history import History
    from aimem.store.memories.workspaces import Workspaces
    from aimem.store.recovery.purge import PurgePlan
    from aimem.store.review import Review
    from aimem.store.search.browse import Browser
    from aimem.store.search.find import Meaning
    from aimem.store.sessions.hooks import Sessions
    from aimem.store.sources.inventory import Sources
    from aimem.store.sync.run import Sync
    from aimem.store.upkeep.prune import Upkeep
    from aimem.store.upkeep.tasks import Tasks


class Store:
    """The memories that one checkout sees. Safe to share between threads.

    An `id` may be any unique prefix. Every memory that comes back is verified as it is read.
    """

    def __init__(self, placement: CurrentCheckout, actor: Actor) -> None:
        self._placement = placement
        self._actor = actor

    @classmethod
    def open(
        cls,
        directory: str | os.PathLike[str] = ".",
        *,
        home: str | os.PathLike[str] | None = None,
        agent: str | None = None,
        session: str | None = None,
        clock: Callable[[], float] = time.time,
        lock_wait: float | None = None,
    ) -> Self:
        """Open the workspace that holds `directory`, acting as `agent`.

        A write waits its turn behind others, for at most `lock_wait` seconds if that is given.
        """
        found, places = resolve_directory(directory), Home.find(home)
        settings = load_settings(places.settings)

        def back_up(db: Database) -> None:
            from aimem.store.recovery.backups import back_up_before_migration

            back_up_before_migration(places, db)

        db = open_database(places.store, wait=lock_wait, before_migration=back_up)
        try:
            checkout = find_checkout(db, found)
        except BaseException:
            db.close()
            raise
        actor = current_actor(agent, session)
        ctx = Context(places, settings, db, Cache(places.cache), checkout, found, actor, clock, {})
        return cls(CurrentCheckout(ctx), actor)

    def close(self) -> None:
        self._ctx.db.close()
        self._ctx.cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def acting_as(self, agent: str, session: str | None = None) -> Self:
        """The same open store, for another actor."""
        return type(self)(self._placement, Actor(agent, session))

    def open_at(self, directory: str | os.PathLike[str]) -> Self:
        """Another directory's workspace in the same store, as the same actor. Close it too."""
        found, ctx = resolve_directory(directory), self._ctx
        ctx = ctx._replace(db=open_database(ctx.home.store), cache=Cache(ctx.home.cache))
        return type(self)(CurrentCheckout(placed(ctx, found)), self._actor)

    @property
    def actor(self) -> Actor:
        return self._actor

    @property
    def checkout(self) -> Checkout:
        return self._ctx.checkout

    @property
    def root(self) -> Path:
        return self._ctx.root

    @property
    def home(self) -> Home:
        return self._ctx.home

    @property
    def settings(self) -> Settings:
        return self._ctx.settings

    def require_user(self, action: str) -> None:
        """Refuse an agent now, rather than after a preview of what it may not do."""
        from aimem.store.memories.writer import require_user

        require_user(self._ctx, action)

    def now(self) -> int:
        return self._ctx.now()

    def revision(self) -> int:
        """A number that changes when any process changes a memory, or a source file changes."""
        return revision(self._fresh().db)

    def warnings(self) -> list[str]:
        """Why the last answer may lack a source file's notes, or hold another project's."""
        return warnings(self._ctx)

    def get(self, id: str) -> Memory:
        """One memory, in whatever state."""
        return self._verified([find_memory(self._fresh(), id)])[0]

    def search(
        self,
        query: str = "",
        *,
        limit: int = 10,
        topic: str | None = None,
        tier: str | None = None,
        everything: bool = False,
        semantic: bool = False,
        explain: bool = False,
    ) -> list[Memory]:
        """Best match first. A `limit` of 0 is none; `everything` adds the stale and inactive."""
        from aimem.store.search.find import find

        if limit < 0:
            raise InvalidInput(f"{limit} is not a limit. Give a count, or 0 for no limit.")
        return find(
            self._fresh(),
            query,
            limit=limit,
            topic=topic,
            tier=parse_tier(tier) if tier else None,
            everything=everything,
            semantic=semantic,
            explain=explain,
        )

    def add(
        self,
        text: str,
        *,
        tier: str | None = None,
        rationale: str | None = None,
        topics: Sequence[str] = (),
        task: str | None = None,
        anchors: Sequence[str] = (),
        ttl: str | float | None = None,
        pinned: bool = False,
        is_global: bool = False,
        supersedes: str | None = None,
    ) -> Memory:
        """Add a memory, a fact unless told. Known text gives the same memory, active again."""
        from aimem.store.memories.curate import Draft, add

        draft = Draft(
            text,
            tier=None if tier is None else parse_tier(tier),
            rationale=rationale,
            topics=_listed(topics),
            task=task,
            expires_at=self._deadline(ttl),
            pinned=pinned,
            is_global=is_global,
            supersedes=supersedes,
        )
        return self._verified([add(self._writable(), draft, _listed(anchors))])[0]

    def edit(
        self,
        id: str,
        *,
        text: str | None = None,
        rationale: str | None = None,
        tier: str | None = None,
        topics: Sequence[str] | None = None,
        task: str | None = None,
    ) -> Memory:
        """Change the given fields. A mirrored statement given new text is superseded by it."""
        from aimem.store.memories.curate import edit

        edited = edit(
            self._writable(),
            id,
            text,
            rationale=rationale,
            tier=None if tier is None else parse_tier(tier),
            topics=None if topics is None else _listed(topics),
            task=task,
        )
        return self._verified([edited])[0]

    def link(self, id: str, relation: str, target: str) -> list[Memory]:
        """Link one memory to another, and give both."""
        from aimem.store.memories.curate import link

        return self._verified(link(self._writable(), id, parse_relation(relation), target))

    def pin(self, *ids: str) -> list[Memory]:
        """Serve these first, and never let them expire."""
        from aimem.store.memories.curate import pin

        return self._verified(pin(self._writable(), ids))

    def unpin(self, *ids: str) -> list[Memory]:
        """Take the pin off."""
        from aimem.store.memories.curate import unpin

        return self._verified(unpin(self._writable(), ids))

    def confirm(self, *ids: str) -> list[Memory]:
        """Vouch that these are still true, which silences their findings until the disk changes."""
        from aimem.store.memories.curate import confirm

        return self._verified(confirm(self._writable(), ids))

    def expire(
        self, *ids: str, after: str | float | None = None, reason: str | None = None
    ) -> list[Memory]:
        """Stop serving these: now, after a duration, or from a date."""
        from aimem.store.memories.curate import expire

        return self._verified(expire(self._writable(), ids, self._deadline(after), reason))

    def restore(self, *ids: str) -> list[Memory]:
        """Make these active again."""
        from aimem.store.memories.curate import restore

        return self._verified(restore(self._writable(), ids))

    def approve(self, *ids: str) -> list[Memory]:
        """Let what waits for approval take effect."""
        from aimem.store.memories.curate import approve

        return self._verified(approve(self._writable(), ids))

    def reject(self, *ids: str) -> list[Memory]:
        """Turn down what waits for approval."""
        from aimem.store.memories.curate import reject

        return self._verified(reject(self._writable(), ids))

    def preview_purge(self, *ids: str) -> PurgePlan:
        """What purging would erase, and what it cannot."""
        from aimem.store.recovery.purge import plan_purge

        return plan_purge(self._fresh(), ids)

    def purge(self, *ids: str) -> PurgePlan:
        """Erase these memories' text from every file that we keep. This cannot be undone."""
        from aimem.store.recovery.purge import purge

        return purge(self._writable(), ids)

    def backup(self, path: str | os.PathLike[str]) -> Path:
        """Make a consistent copy of the whole store, even while others write."""
        from aimem.store.recovery.backups import back_up_to

        return back_up_to(self._ctx, path)

    def back_up_if_due(self) -> None:
        """Make the daily backup unless there is one. It never fails, and never waits."""
        from aimem.store.recovery.backups import back_up_if_due

        back_up_if_due(self._ctx)

    @property
    def briefs(self) -> Briefs:
        from aimem.store.brief.compose import Briefs

        return Briefs(self._fresh())

    @property
    def browser(self) -> Browser:
        from aimem.store.search.browse import Browser

        return Browser(self._fresh())

    @property
    def exchange(self) -> Exchange:
        from aimem.store.exchange.transfer import Exchange

        return Exchange(self._fresh(), self._writable)

    @property
    def handoffs(self) -> Handoffs:
        from aimem.store.brief.drafting import Handoffs

        ctx = self._fresh()
        self.sessions.flush()
        return Handoffs(ctx, self._writable)

    @property
    def history(self) -> History:
        from aimem.store.history import History

        return History(self._fresh(), self._writable)

    @property
    def meaning(self) -> Meaning:
        from aimem.store.search.find import Meaning

        return Meaning(self._fresh())

    @property
    def review(self) -> Review:
        from aimem.store.review import Review

        return Review(self._fresh(), self._writable)

    @property
    def sessions(self) -> Sessions:
        from aimem.store.sessions.hooks import Sessions

        return Sessions(self._ctx, self._current)

    @property
    def sources(self) -> Sources:
        from aimem.store.sources.inventory import Sources

        return Sources(self._fresh(), self._writable)

    @property
    def sync(self) -> Sync:
        from aimem.store.sync.run import Sync

        return Sync(self._fresh(), self._writable)

    @property
    def tasks(self) -> Tasks:
        from aimem.store.upkeep.tasks import Tasks

        ctx = self._fresh()
        self.sessions.flush()
        return Tasks(ctx, self._writable)

    @property
    def upkeep(self) -> Upkeep:
        from aimem.store.upkeep.prune import Upkeep

        return Upkeep(self._fresh(), self._writable)

    @property
    def workspaces(self) -> Workspaces:
        from aimem.store.memories.workspaces import Workspaces

        return Workspaces(self._fresh(), self._writable)

    @property
    def _ctx(self) -> Context:
        return self._placement.last_known.acting_as(self._actor)

    def _current(self, *, to_write: bool = False) -> Context:
        return self._placement.current(to_write=to_write).acting_as(self._actor)

    def _fresh(self, *, to_write: bool = False) -> Context:
        """The context, with the sources mirrored as they are this instant."""
        ctx = self._current(to_write=to_write)
        refresh(ctx)
        return ctx

    def _writable(self) -> Context:
        """The same for a change, which a reader's private copy cannot serve."""
        return self._fresh(to_write=True)

    def _verified(self, memories: Sequence[Memory]) -> list[Memory]:
        return checked(self._ctx, memories)

    def _deadline(self, after: str | float | None) -> int | None:
        return None if after is None else parse_deadline(after, self._ctx.clock())


def _listed(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)
