"""The brief, and answers to an agent's queries."""

from collections.abc import Iterable

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import Memory, parse_tier
from aimem.store.brief.matches import matches_page
from aimem.store.brief.page import Brief
from aimem.store.context import Part
from aimem.store.upkeep.usage import record_served

__all__ = ["Brief", "Briefs"]

_MATCHES = 10


class Briefs(Part):
    """`store.briefs`"""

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
    ) -> Brief:
        """The brief for `agent`, by default the actor, or the best matches for a query."""
        ctx = self._ctx
        if limit is not None and limit < 0:
            raise InvalidInput(f"{limit} is not a limit. Give a count, or 0 for no limit.")
        budget = ctx.settings.budget if budget is None else budget
        only = parse_tier(tier) if tier else None
        if query.strip():
            from aimem.store.search.finder import find

            limit = _MATCHES if limit is None else limit
            gone: list[Memory] = []
            found = find(
                ctx,
                query,
                limit=limit,
                tier=only,
                semantic=semantic,
                deadline=deadline,
                withheld=gone,
            )
            # Asking for `is:held` must not get an agent what nobody has approved.
            brief = matches_page([m for m in (*found, *gone) if m.state != "held"], budget)
            if record_use:
                self.record_use(memory.id for memory in brief.memories)
            return brief
        from aimem.store.brief import delivery
        from aimem.store.brief.composing import Composer

        reader = delivery.reader(agent or ctx.actor.name)
        composer = Composer(ctx, reader, budget, limit=limit, tier=only, deadline=deadline)
        handoff = (
            None if only else delivery.on_request(ctx, reader, take=record_use, deadline=deadline)
        )
        return composer.compose(handoff, record_use=record_use)

    def record_use(self, ids: Iterable[str]) -> None:
        """Note that an agent was served these, for a caller that answers first."""
        record_served(self._ctx, list(ids))
