"""What is worth telling an agent, unasked, about a prompt: usually nothing."""

from collections.abc import Collection

from aimem.store.base import limits
from aimem.store.base.model import RAW_CAPTURES, Memory
from aimem.store.base.text import head_and_tail
from aimem.store.context import Context
from aimem.store.search import filters
from aimem.store.search.filters import Condition
from aimem.store.search.finder import best_verified
from aimem.store.search.query import Query
from aimem.store.search.ranking import POOL, Hit, Ranking
from aimem.store.search.words import STOP_WORDS, words
from aimem.store.verify.verdicts import is_withheld

_UNASKED = f"m.kind NOT IN {(*RAW_CAPTURES, 'handoff')}"
_OVERLAP = 0.5
_ALWAYS_RARE = 10  # Memories. In a larger store, a word is rare if this share of them has it:
_RARE_SHARE = 0.02


def strong_matches(
    ctx: Context,
    prompt: str,
    *,
    limit: int = 3,
    exclude: Collection[str] = (),
    deadline: float | None = None,
) -> list[Memory]:
    """Active, verified memories that the prompt is plainly about. It is read as plain text.

    A memory must share two words with it, one of them rare, and those must be half of
    what the shorter of the two says.
    """
    text = head_and_tail(prompt, limits.QUERY.size).encode(errors="replace").decode()
    ranking = Ranking(ctx, Query(text), literal=True)
    few = max(_ALWAYS_RARE, _RARE_SHARE * ranking.corpus.entries)
    rare = [len(term.forms[0].holders) <= few for term in ranking.terms if term.forms]
    where = filters.all_of(
        [
            Condition(ctx.visible),
            Condition(_UNASKED),
            filters.active(ctx.now()),
            filters.negation(filters.with_ids(exclude)),
        ]
    )

    def shared(hit: Hit) -> list[bool]:  # The terms' shares come before those of their pairs.
        return [is_rare for is_rare, share in zip(rare, hit.shares, strict=False) if share]

    pool = next(ranking.pools(where, POOL), [])
    overlaps = {hit.id: len(shared(hit)) for hit in pool if any(shared(hit))}
    said = _telling_words(text)
    strong = {
        memory.id
        for memory in ctx.memories_with("id", overlaps)
        if overlaps[memory.id] >= max(2, _OVERLAP * min(said, _telling_words(memory.text)))
    }
    pools = [[hit for hit in pool if hit.id in strong]]
    found = best_verified(ctx, pools, limit, lambda memory: not is_withheld(memory), deadline)
    return [ranking.mark(memory, hit) for hit, memory in found]


def _telling_words(text: str) -> int:
    return len({part for word in words(text) for part in word.parts} - STOP_WORDS)
