"""The brief: what an agent is told at the start of work or asks for, within a budget."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aimem.store.base.errors import InvalidInput, check_limit
from aimem.store.base.files import is_within, source_name
from aimem.store.base.model import BRIEF_TITLE, Memory, Tier, parse_tier
from aimem.store.base.settings import Settings
from aimem.store.brief.cautions import CORRECTED, conflicts
from aimem.store.brief.handoff import (
    HANDOFF_HEADINGS,
    Delivery,
    Handoff,
    agent_of,
    put_handoff,
    stands_for,
)
from aimem.store.brief.page import HINT, Brief, BriefText, inline, matches_page
from aimem.store.brief.selection import (
    FAILED,
    INDEX,
    OF_CHANGES,
    OF_FOLDER,
    OF_TASK,
    OTHERS,
    PINNED,
    Selection,
)
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Writer
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.sources.mirror import Mirror
from aimem.store.upkeep.standing import record_served
from aimem.store.verify.verdicts import Verifier

if TYPE_CHECKING:  # Only a query pays for loading the search.
    from aimem.store.search.find import Search

# Parts of the budget. Room that its owner leaves unused goes to whatever else is waiting.
_HANDOFF = 0.75
_PARENT = 0.3
_MATCHES = 10
_PARENT_HINT = "`recall` or `aimem query --everywhere` finds them"


def session_brief(
    writer: Writer,
    verifier: Verifier,
    mirror: Mirror,
    cache: Cache,
    *,
    fresh: bool,
    deadline: float | None = None,
) -> Brief:
    """What a hook gives the actor's session. Its text is empty when there is nothing to say.

    A fresh session takes the waiting handoff; any other is given again the one that it took.
    """
    agent = agent_of(writer.actor.name)
    handoff = Delivery(writer, verifier, cache).for_session(agent, fresh=fresh, deadline=deadline)
    brief = Composer(
        writer,
        verifier,
        mirror,
        cache,
        writer.settings,
        agent,
        session_budget(writer.settings, agent),
        deadline=deadline,
    ).compose(handoff)
    is_silent = not (handoff or brief.memories or brief.left_out)
    return brief._replace(text="", tokens=0) if is_silent else brief


def session_budget(settings: Settings, agent: str | None) -> int:
    """The budget, but never more than the agent takes whole from a hook."""
    from aimem.store.agents.registry import VENDORS

    vendor = VENDORS.get(agent or "")
    return min(settings.budget, vendor.most_tokens) if vendor else settings.budget


class Composer:
    """Makes one brief."""

    def __init__(
        self,
        scope: Scope,
        verifier: Verifier,
        mirror: Mirror,
        cache: Cache,
        settings: Settings,
        agent: str | None,
        budget: int,
        *,
        limit: int | None = None,
        tier: Tier | None = None,
        deadline: float | None = None,
    ) -> None:
        self._checkout = OpenCheckout(scope, verifier, mirror, cache)
        self._settings = settings
        self._agent = agent
        self._tier = tier
        self._deadline = deadline
        self._parent = self._checkout.parent()
        self._of_parent = _parent_heading(self._parent) if self._parent else ""
        headings = [
            *(*HANDOFF_HEADINGS, PINNED, CORRECTED, OF_TASK, OF_FOLDER, OF_CHANGES),
            *(OTHERS, FAILED, self._of_parent, INDEX),
        ]
        self._page = BriefText(budget, _title(scope), headings, limit)

    def compose(
        self, handoff: Handoff | None, *, record_use: bool = True, explain: bool = False
    ) -> Brief:
        page, (scope, _, mirror, cache) = self._page, self._checkout
        left_out = put_handoff(page, handoff, int(page.size * (1 - _HANDOFF))) if handoff else 0
        loaded = mirror.loaded_by(self._agent) if self._agent else []
        own = self._select(self._checkout, loaded, stands_for(scope, handoff) if handoff else ())
        own.lead()
        lent = self._from_parent(self._parent) if self._parent else None
        if lent:
            keep = page.room - int(page.size * _PARENT)
            lent.lead(max(keep, 0))
            lent.fill(max(keep, own.room_for_index))
        own.fill(min(own.room_for_index, page.room // 4))
        own.index()
        if lent:
            lent.fill()
        left_out += own.left_out + (lent.left_out if lent else 0)
        hint = _PARENT_HINT if lent and lent.left_out else HINT
        brief = page.finish(
            left_out, "Nothing more is remembered here.", explain=explain, hint=hint
        )
        if record_use:
            record_served(scope, cache, [memory.id for memory in brief.memories])
            for selection in filter(None, [own, lent]):
                selection.advance_rotation()
        return brief

    def _select(
        self, checkout: OpenCheckout, loaded: list[Memory], skip: Iterable[str]
    ) -> Selection:
        return Selection(
            *(checkout, self._settings, self._page, self._agent, loaded, set(skip)),
            tier=self._tier,
            deadline=self._deadline,
            lent_under=self._of_parent if checkout is self._parent else "",
        )

    def _from_parent(self, parent: OpenCheckout) -> Selection:
        """Only some agents load the files above their repository: our own mirror knows which."""
        root, scope = str(parent.scope.root), parent.scope
        paths = self._checkout.mirror.loaded_lines(self._agent or "")
        names = [source_name(path, root) for path in paths if is_within(path, root)]
        loaded = [memory for name in names for memory in parent.scope.statements_of(name)]
        return self._select(parent, loaded, scope.db.column(queries.GLOBAL_IDS))


def _title(scope: Scope) -> str:
    task = scope.current_task()
    return f"{BRIEF_TITLE}{inline(scope.checkout.workspace.name)}" + (
        f", task {inline(task)}" if task else ""
    )


def _parent_heading(parent: OpenCheckout) -> str:
    name, start = inline(parent.scope.checkout.workspace.name), inline(parent.mirror.start, None)
    return f"## From {name}, where this is the submodule {start} (paths are from its root)"


class Briefs:
    """`store.briefs`"""

    def __init__(
        self,
        writer: Writer,
        verifier: Verifier,
        mirror: Mirror,
        search: Callable[[], Search],
        cache: Cache,
    ) -> None:
        self._writer = writer
        self._checkout = OpenCheckout(writer, verifier, mirror, cache)
        self._search = search

    def compose(
        self,
        query: str = "",
        *,
        agent: str | None = None,
        budget: int | None = None,
        limit: int | None = None,
        tier: str | None = None,
        semantic: bool = False,
        deadline: float | None = None,
        record_use: bool = True,
        path: str | None = None,
        explain: bool = False,
    ) -> Brief:
        """The brief for `agent`, by default the actor; or what matches a query, or bears on a path.

        `explain` says why each line is there, and only looks: it takes no handoff.
        """
        check_limit(limit)
        budget = self._writer.settings.budget if budget is None else budget
        only, record_use = parse_tier(tier) if tier else None, record_use and not explain
        reader, target = agent_of(agent or self._writer.actor.name), path and self._inside(path)
        if query.strip() or (target and only):
            limit = _MATCHES if limit is None else limit
            options = {"limit": limit, "tier": only, "deadline": deadline, "explain": explain}
            brief = self._matches(query, target or None, budget, semantic, options)
        elif target:
            from aimem.store.brief.touch import FileNotes, Reader

            notes = FileNotes(self._checkout, [target], Reader(reader), deadline)
            brief = notes.page(budget, limit, explain=explain)
        else:
            _, verifier, mirror, cache = self._checkout
            composer = Composer(
                *(self._writer, verifier, mirror, cache, self._writer.settings, reader, budget),
                limit=limit,
                tier=only,
                deadline=deadline,
            )
            delivery = Delivery(self._writer, verifier, cache)
            handoff = (
                None if only else delivery.on_request(reader, take=record_use, deadline=deadline)
            )
            return composer.compose(handoff, record_use=record_use, explain=explain)
        if record_use:
            self.record_use(memory.id for memory in brief.memories)
        return brief

    def _matches(
        self, query: str, path: str | None, budget: int, semantic: bool, options: dict[str, Any]
    ) -> Brief:
        gone: list[Memory] = []
        found = self._search().find(query, file=path, semantic=semantic, withheld=gone, **options)
        warnings = conflicts(self._checkout, found, options["deadline"])
        spare = options["limit"] - len(found)
        if not path and (spare or not options["limit"]) and (parent := self._checkout.parent()):
            from aimem.store.search.find import Search

            search = Search(parent.scope, parent.verifier, parent.mirror.directory)
            options["limit"] = max(spare, 0)
            lent = search.find(query, **options)
            lent = [memory for memory in lent if not memory.is_global]
            name = inline(parent.scope.checkout.workspace.name)
            said = f"\n  From {name}, which holds this submodule."
            theirs = conflicts(parent, lent, options["deadline"])
            warnings |= {memory.id: said + theirs.get(memory.id, "") for memory in lent}
            found += lent
        # Asking for `is:held` must not get an agent what nobody has approved.
        found = [memory for memory in (*found, *gone) if memory.state != "held"]
        return matches_page(found, budget, "", warnings, explain=options["explain"])

    def _inside(self, path: str) -> str:
        """The path from the root, with a closing slash if it is a folder's. The root's is empty."""
        root, start = str(self._writer.root), self._checkout.mirror.directory
        if not path.isprintable():
            raise InvalidInput(f"{path[:80]!r} is not a path.")
        meant = [os.path.realpath(base / os.path.expanduser(path)) for base in (start, Path(root))]
        found = next(filter(os.path.exists, meant), meant[0])
        if not is_within(found, root):
            raise InvalidInput(f"{path[:200]} lies outside this workspace, which is {root}.")
        name = source_name(found, root)
        return f"{name}/" if name and os.path.isdir(found) else name

    def record_use(self, ids: Iterable[str]) -> None:
        """Note that an agent was served these, for a caller that answers first."""
        record_served(self._writer, self._checkout.cache, list(ids))
