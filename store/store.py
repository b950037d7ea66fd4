"""The front door. It opens the files and hands each request to the part that has the rule."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from aimem.store.base.errors import check_limit
from aimem.store.base.files import resolve_directory
from aimem.store.base.git import Checkout
from aimem.store.base.model import Actor, Memory, parse_relation, parse_tier
from aimem.store.base.settings import Home, Settings, current_actor, load_settings
from aimem.store.base.text import parse_deadline
from aimem.store.core import Core, CurrentCheckout
from aimem.store.db.connection import Cache, Database
from aimem.store.db.schema import open_database
from aimem.store.db.scope import revision
from aimem.store.memories.writer import Part, Writer
from aimem.store.sources.checkouts import OpenCheckout

# Parts are imported when first used, so that a command pays only for what it does.
if TYPE_CHECKING:
    from aimem.store.audit.queue import Audit
    from aimem.store.brief.compose import Briefs
    from aimem.store.brief.drafting import Handoffs
    from aimem.store.brief.handoff import Handoff
    from aimem.store.exchange.transfer import Exchange
    from aimem.store.history import History
    from aimem.store.memories.curate import Curator
    from aimem.store.memories.workspaces import Workspaces
    from aimem.store.origins import Origins
    from aimem.store.recovery.purge import PurgePlan, Purger
    from aimem.store.review import Review
    from aimem.store.search.browse import Browser
    from aimem.store.search.find import Meaning
    from aimem.store.sessions.hooks import Sessions
    from aimem.store.sessions.past import Past
    from aimem.store.sources.inventory import Sources
    from aimem.store.sources.moves import Moves
    from aimem.store.sync.run import Sync
    from aimem.store.upkeep.prune import Upkeep
    from aimem.store.upkeep.tasks import Tasks


P = TypeVar("P", bound=Part)


class Store:
    """The memories that one checkout sees. Safe to share between threads.

    An `id` may be any unique prefix. Every memory that comes back is verified as it is read.
    """

    def __init__(self, checkout: CurrentCheckout, actor: Actor) -> None:
        self._checkout = checkout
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
            core = Core(places, settings, db, Cache(places.cache), found, clock)
        except BaseException:
            db.close()
            raise
        return cls(CurrentCheckout(core), current_actor(agent, session))

    def close(self) -> None:
        self._core.scope.db.close()
        self._core.cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def acting_as(self, agent: str, session: str | None = None) -> Self:
        """The same open store, for another actor."""
        return type(self)(self._checkout, Actor(agent, session))

    def open_at(self, directory: str | os.PathLike[str]) -> Self:
        """Another directory's workspace in the same store, as the same actor. Close it too."""
        found, home = resolve_directory(directory), self.home
        db, cache = open_database(home.store), Cache(home.cache)
        core = Core(home, self.settings, db, cache, found, self._core.scope.clock)
        return type(self)(CurrentCheckout(core), self._actor)

    @property
    def actor(self) -> Actor:
        return self._actor

    @property
    def checkout(self) -> Checkout:
        return self._core.scope.checkout

    @property
    def root(self) -> Path:
        return self._core.scope.root

    @property
    def home(self) -> Home:
        return self._core.home

    @property
    def settings(self) -> Settings:
        return self._core.settings

    def require_user(self, action: str) -> None:
        """Refuse an agent now, rather than after a preview of what it may not do."""
        self._writer(self._core).require_user(action)

    def now(self) -> int:
        return self._core.scope.now()

    def revision(self) -> int:
        """A number that changes when any process changes a memory, or a source file changes."""
        return revision(self._fresh().scope.db)

    def warnings(self) -> list[str]:
        """Why the last answer may lack a source file's notes, or hold another project's."""
        return list(self._core.mirror.watch.warnings)

    def get(self, id: str) -> Memory:
        """One memory, in whatever state."""
        return self._verified([self._fresh().scope.find(id)])[0]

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
        everywhere: bool = False,
    ) -> list[Memory]:
        """Best match first. A `limit` of 0 is none; `everything` adds the stale and inactive.

        `everywhere` searches every workspace, each checked against a checkout of its own.
        """
        check_limit(limit)
        core = self._fresh()
        here = OpenCheckout(core.scope, core.verifier, core.mirror, core.cache)
        return core.search.find(
            query,
            limit=limit,
            topic=topic,
            tier=parse_tier(tier) if tier else None,
            everything=everything,
            semantic=semantic,
            explain=explain,
            others=[other.verifier for other in here.others()] if everywhere else None,
        )

    def rivals(self, memories: Sequence[Memory]) -> dict[str, list[Memory]]:
        """By id, the memories that contradict each of these, by the prune queue's rules."""
        from aimem.store.brief.cautions import find_rivals

        core = self._checkout.current()
        here = OpenCheckout(core.scope, core.verifier, core.mirror, core.cache)
        return find_rivals(here, memories, None)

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
        from aimem.store.memories.curate import Draft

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
        return self._verified([self._curator().add(draft, _listed(anchors))])[0]

    def edit(
        self,
        id: str,
        *,
        text: str | None = None,
        rationale: str | None = None,
        tier: str | None = None,
        topics: Sequence[str] | None = None,
        task: str | None = None,
        seen: Memory | None = None,
    ) -> Memory:
        """Change the given fields. A mirrored statement given new text is superseded by it.

        With `seen`, raise `ChangedMeanwhile` unless the memory is still as that one shows it.
        """
        edited = self._curator().edit(
            id,
            text,
            seen,
            rationale=rationale,
            tier=None if tier is None else parse_tier(tier),
            topics=None if topics is None else _listed(topics),
            task=task,
        )
        return self._verified([edited])[0]

    def link(self, id: str, relation: str, target: str) -> list[Memory]:
        """Link one memory to another, and give both."""
        return self._verified(self._curator().link(id, parse_relation(relation), target))

    def pin(self, *ids: str) -> list[Memory]:
        """Serve these first, and never let them expire."""
        return self._verified(self._curator().pin(ids))

    def unpin(self, *ids: str) -> list[Memory]:
        """Take the pin off."""
        return self._verified(self._curator().unpin(ids))

    def confirm(self, *ids: str) -> list[Memory]:
        """Vouch that these are still true, which silences their findings until the disk changes."""
        return self._verified(self._curator().confirm(ids))

    def expire(
        self, *ids: str, after: str | float | None = None, reason: str | None = None
    ) -> list[Memory]:
        """Stop serving these: now, after a duration, or from a date."""
        return self._verified(self._curator().expire(ids, self._deadline(after), reason))

    def restore(self, *ids: str) -> list[Memory]:
        """Make these active again."""
        return self._verified(self._curator().restore(ids))

    def approve(self, *ids: str) -> list[Memory]:
        """Let what waits for approval take effect."""
        return self._verified(self._curator().approve(ids))

    def reject(self, *ids: str) -> list[Memory]:
        """Turn down what waits for approval."""
        return self._verified(self._curator().reject(ids))

    def move(self, *ids: str, to: str | os.PathLike[str]) -> list[Memory]:
        """Put these into `FILE[#HEADING]`, and take them out of where they were."""
        return self.sources.apply(self.moves.plan(ids, to))

    def preview_purge(self, *ids: str) -> PurgePlan:
        """What purging would erase, and what it cannot."""
        return self._purger(self._fresh()).plan(ids)

    def purge(self, *ids: str) -> PurgePlan:
        """Erase these memories' text from every file that we keep. This cannot be undone."""
        return self._purger(self._fresh(to_write=True)).purge(ids)

    def backup(self, path: str | os.PathLike[str]) -> Path:
        """Make a consistent copy of the whole store, even while others write."""
        from aimem.store.recovery.backups import back_up_to

        return back_up_to(self._core.scope, self.home, path)

    def back_up_if_due(self) -> None:
        """Make the daily backup unless there is one. It never fails, and never waits."""
        from aimem.store.recovery.backups import back_up_if_due

        back_up_if_due(self._core.scope, self.settings, self.home)

    @property
    def audit(self) -> Audit:
        from aimem.store.audit.queue import Audit

        return self._part(lambda writer, core: Audit(writer, core.verifier, core.mirror))

    @property
    def briefs(self) -> Briefs:
        from aimem.store.brief.compose import Briefs

        core = self._fresh()
        return Briefs(
            self._writer(core), core.verifier, core.mirror, lambda: core.search, core.cache
        )

    @property
    def browser(self) -> Browser:
        from aimem.store.search.browse import Browser

        core = self._fresh()
        return Browser(core.scope, core.verifier, core.search)

    @property
    def exchange(self) -> Exchange:
        from aimem.store.exchange.transfer import Exchange

        return self._part(lambda writer, core: Exchange(writer, core.verifier))

    @property
    def handoffs(self) -> Handoffs:
        from aimem.store.brief.drafting import Handoffs

        def make(writer: Writer, core: Core) -> Handoffs:
            def gather(handoff: Handoff, session: str | None) -> Handoff:
                from aimem.store.sessions.work import Gatherer  # Only a draft reads transcripts.

                return Gatherer(writer, core.verifier, core.cache, core.home).fill(handoff, session)

            return Handoffs(writer, core.verifier, core.mirror, core.cache, gather)

        self.sessions.flush()
        return self._part(make)

    @property
    def history(self) -> History:
        from aimem.store.history import History

        return self._part(lambda writer, core: History(writer, core.verifier, core.mirror))

    @property
    def meaning(self) -> Meaning:
        from aimem.store.search.find import Meaning

        core = self._fresh()
        return Meaning(core.scope, core.search.meaning, enabled=core.settings.semantic)

    @property
    def moves(self) -> Moves:
        from aimem.store.sources.moves import Moves

        return self._part(lambda writer, core: Moves(writer, core.verifier, core.mirror))

    @property
    def origins(self) -> Origins:
        from aimem.store.origins import Origins

        return self._part(lambda writer, core: Origins(writer, core.verifier))

    @property
    def past(self) -> Past:
        from aimem.store.sessions.past import Past

        self.sessions.flush()
        return self._part(lambda writer, core: Past(writer, core.verifier, core.home))

    @property
    def review(self) -> Review:
        from aimem.store.review import Review

        return self._part(lambda writer, core: Review(writer, core.verifier, core.mirror))

    @property
    def sessions(self) -> Sessions:
        from aimem.store.sessions.hooks import Sessions

        def make(core: Core) -> Sessions:
            writer = self._writer(core)
            return Sessions(writer, core.verifier, core.mirror, lambda: core.search, core.cache)

        # Most events need no database, so the checkout is not looked up.
        sessions = make(self._core)
        sessions.remake = lambda: make(self._checkout.current())
        return sessions

    @property
    def sources(self) -> Sources:
        from aimem.store.sources.inventory import Sources

        return self._part(lambda writer, core: Sources(writer, core.verifier, core.mirror))

    @property
    def sync(self) -> Sync:
        from aimem.store.sync.run import Sync

        return self._part(
            lambda writer, core: Sync(writer, core.verifier, core.cache, core.home, core.directory)
        )

    @property
    def tasks(self) -> Tasks:
        from aimem.store.upkeep.tasks import Tasks

        self.sessions.flush()
        return self._part(lambda writer, core: Tasks(writer, core.verifier, core.cache))

    @property
    def upkeep(self) -> Upkeep:
        from aimem.store.upkeep.prune import Upkeep

        return self._part(
            lambda writer, core: Upkeep(writer, core.verifier, core.cache, core.mirror)
        )

    @property
    def workspaces(self) -> Workspaces:
        from aimem.store.memories.workspaces import Workspaces

        return self._part(lambda writer, core: Workspaces(writer, core.directory))

    @property
    def _core(self) -> Core:
        return self._checkout.last_known

    def _fresh(self, *, to_write: bool = False) -> Core:
        """The core, with the sources mirrored as they are this instant."""
        core = self._checkout.current(to_write=to_write)
        core.mirror.refresh()
        return core

    def _writer(self, core: Core) -> Writer:
        return Writer(core.scope, self._actor, core.settings)

    def _part(self, make: Callable[[Writer, Core], P], *, to_write: bool = False) -> P:
        core = self._fresh(to_write=to_write)
        part = make(self._writer(core), core)
        part.remake = lambda: self._part(make, to_write=True)
        return part

    def _curator(self) -> Curator:
        from aimem.store.memories.curate import Curator

        core = self._fresh(to_write=True)
        return Curator(self._writer(core), core.verifier)

    def _purger(self, core: Core) -> Purger:
        from aimem.store.recovery.purge import Purger

        return Purger(self._writer(core), core.cache, core.home)

    def _verified(self, memories: Sequence[Memory]) -> list[Memory]:
        return self._core.verifier.checked(memories)

    def _deadline(self, after: str | float | None) -> int | None:
        return None if after is None else parse_deadline(after, self._core.scope.clock())


def _listed(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)
