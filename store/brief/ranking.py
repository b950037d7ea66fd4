"""The queues of the brief, from the highest to the lowest."""

from collections import Counter

from aimem.store.base.model import UPKEEP, USER, Memory
from aimem.store.brief.candidates import Candidates
from aimem.store.brief.changes import changed_files
from aimem.store.context import Context
from aimem.store.upkeep.decay import strength

# Lifts a fact above newer ones until it is two windows old, with the default decay.
_CONFIRMED = 1.4
# An agent can read a file for itself, but learns a stored fact only from us. This keeps a newly
# mirrored file behind the facts of the last two windows.
_STATED = 0.7


def ranked(
    ctx: Context, candidates: Candidates, woken: list[Memory], deadline: float | None
) -> list[Memory]:
    """The current task's, then those about the files now changed, then the rest, by strength."""
    task = candidates.task
    pool = [*woken, *candidates.of_task(), *candidates.confirmed(), *candidates.newest()]
    pool += [*_behind_a_flood(candidates, pool), *candidates.statements()]
    if not pool:
        return []
    overlapping = {m.id: m for m in candidates.about(changed_files(ctx, deadline))}

    summaries = {m.id: m.updated_at for m in pool if m.kind == "summary" and m.session}
    outdated = set(sorted(summaries, key=summaries.__getitem__)[:-1])

    def rank(memory: Memory) -> tuple[bool, bool, bool, bool, float, int]:
        in_task = task is not None and memory.task == task
        return (
            memory.id not in outdated,  # The last session's summary says where the work stands.
            in_task and memory.tier == "decision",
            in_task,
            memory.id in overlapping,
            strength(ctx, memory) * _weight(memory),
            0 if memory.source else memory.updated_at,  # Statements keep the order they came in.
        )

    return sorted((overlapping | {m.id: m for m in pool}).values(), key=rank, reverse=True)


def _weight(memory: Memory) -> float:
    if memory.confirmed_at:
        return _CONFIRMED
    return _STATED if memory.source and memory.tier == "fact" else 1


def agent_behind(memory: Memory) -> str | None:
    """The agent whose share of the brief a memory counts against."""
    return None if memory.created_by in (USER, UPKEEP) else memory.created_by


def _behind_a_flood(candidates: Candidates, pool: list[Memory]) -> list[Memory]:
    """What the others wrote, when one agent wrote most of the newest."""
    [(author, count)] = Counter(map(agent_behind, pool)).most_common(1) or [(None, 0)]
    return candidates.newest(not_by=[author]) if author and count > candidates.size / 2 else []
