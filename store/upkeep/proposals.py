"""The prune queue: what could go, why, and the tokens that it would save."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, get_args

from aimem.store.base.ids import PREFIX, derived_id
from aimem.store.base.limits import count_tokens
from aimem.store.base.model import Memory, Progress
from aimem.store.base.times import short_span
from aimem.store.base.wording import describe_finding
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.upkeep import conflicts, decay, duplicates, usage
from aimem.store.upkeep.claims import Claim, read_claim
from aimem.store.upkeep.copies import exact_form
from aimem.store.verify.verdicts import checked

ProposalKind = Literal["conflict", "stale", "duplicate", "unused"]
KINDS: tuple[ProposalKind, ...] = get_args(ProposalKind)  # In the order of the queue.

_CHECKED_AT_ONCE = 500
_KEY_LENGTH = 8
_LASTING = f"m.tier != 'ephemera' AND m.kind IN ('note', 'outcome') AND {IS_ACTIVE}"


class Proposal(NamedTuple):
    """One memory to expire, or two of which the first is to be kept."""

    key: str  # The same for as long as it is about the same memories.
    kind: ProposalKind
    reason: str
    memories: tuple[Memory, ...]
    tokens: int  # What accepting it saves.
    exact: bool = False  # A duplicate whose merging loses nothing.

    @property
    def dropped(self) -> tuple[Memory, ...]:
        """What accepting it takes out of service."""
        return self.memories[-1:]


def _proposal(kind: ProposalKind, reason: str, *memories: Memory, exact: bool = False) -> Proposal:
    key = derived_id(kind, *sorted(m.id for m in memories)).removeprefix(PREFIX)[:_KEY_LENGTH]
    tokens = count_tokens(memories[-1].text + (memories[-1].rationale or ""))
    return Proposal(key, kind, reason, memories, tokens, exact)


def queue(ctx: Context, progress: Progress | None = None) -> list[Proposal]:
    """What has not been dismissed, by kind, and the greatest saving first."""
    lasting = ctx.memories(_LASTING, (ctx.now(),), "ORDER BY m.number")
    memories = checked_in_steps(ctx, lasting, progress)
    dismissed = dismissed_keys(ctx)
    found = {p.key: p for p in (*_singles(ctx, memories), *pairs(memories))}
    return sorted(
        (proposal for key, proposal in found.items() if key not in dismissed),
        key=lambda p: (KINDS.index(p.kind), not p.exact, -p.tokens, p.key),
    )


def checked_in_steps(
    ctx: Context, memories: Sequence[Memory], progress: Progress | None
) -> list[Memory]:
    verified: list[Memory] = []
    for start in range(0, len(memories), _CHECKED_AT_ONCE):
        if progress:
            progress(start, len(memories))
        verified += checked(ctx, memories[start : start + _CHECKED_AT_ONCE])
    return verified


def dismissed_keys(ctx: Context) -> set[str]:
    rows = ctx.db.rows(
        "SELECT key FROM dismissal AS d WHERE workspace = ? "
        "AND NOT EXISTS (SELECT 1 FROM batch WHERE id = d.batch AND undone)",
        (ctx.workspace,),
    )
    return {key for (key,) in rows}


def _singles(ctx: Context, memories: Sequence[Memory]) -> Iterator[Proposal]:
    served, now = usage.last_served(ctx), ctx.now()
    for memory in memories:
        # A decision often names the very thing that it removed, and never fades.
        if memory.pinned or memory.tier == "decision":
            continue
        idle = now - max(decay.renewed_at(memory), served.get(memory.id, 0))
        if memory.check.stale:
            yield _proposal("stale", _why_stale(memory), memory)
        elif idle >= ctx.settings.review_after and _is_used_only_here(memory):
            reason = f"Not served, changed or confirmed for {short_span(idle)}."
            yield _proposal("unused", reason, memory)


def _is_used_only_here(memory: Memory) -> bool:
    """Agents read a source by themselves, and other workspaces and branches are out of sight."""
    return not (memory.source or memory.is_global or memory.check.status == "elsewhere")


def _why_stale(memory: Memory) -> str:
    findings = [f for f in memory.check.findings if f.status in ("moved", "gone")]
    fixable = all(finding.replacement for finding in findings)
    advice = " `aimem verify --fix` can correct it instead." if fixable else ""
    return f"{'; '.join(map(describe_finding, findings))}.{advice}"


def pairs(memories: Sequence[Memory]) -> Iterator[Proposal]:
    """Duplicates and conflicts. Of several exact copies, only the one to keep is compared on."""
    copies: dict[str, list[Memory]] = defaultdict(list)
    for memory in memories:
        if memory.kind == "note":
            copies[exact_form(memory.text)].append(memory)
    originals: list[Memory] = []
    for group in copies.values():
        kept: list[Memory] = []
        for copy in sorted(group, key=_standing) if len(group) > 1 else group:
            if original := next((m for m in kept[-8:] if _can_replace(m, copy)), None):
                exact = _loses_nothing(original, copy)
                reason = f"The same text{_where(original)}."
                yield _proposal("duplicate", reason, original, copy, exact=exact)
            else:
                kept.append(copy)
        originals += kept
    yield from _near_pairs(originals)
    yield from _linked_conflicts(memories)


def _near_pairs(memories: Sequence[Memory]) -> Iterator[Proposal]:
    claims = [read_claim(memory.text) for memory in memories]
    similar = list(duplicates.similar_pairs(claims))
    clashes = conflicts.find(claims, similar)
    for (one, other), reason in clashes.items():
        if _apply_together(memories[one], memories[other]):
            yield _settlement(reason, memories[one], memories[other])
    agreeing = [pair for pair in similar if (min(pair), max(pair)) not in clashes]
    yield from _near_duplicates(memories, claims, agreeing)


def _near_duplicates(
    memories: Sequence[Memory], claims: Sequence[Claim], similar: Sequence[tuple[int, int]]
) -> Iterator[Proposal]:
    def worth(n: int) -> tuple[Any, ...]:
        return _protection(memories[n]), -len(claims[n].words), _standing(memories[n])

    repeated: set[int] = set()
    for pair in similar:
        if repeated.isdisjoint(pair) and duplicates.say_the_same(claims[pair[0]], claims[pair[1]]):
            keep, drop = sorted(pair, key=worth)
            if _can_replace(memories[keep], memories[drop]):
                repeated.add(drop)
                reason = f"Nearly the same words{_where(memories[keep])}."
                yield _proposal("duplicate", reason, memories[keep], memories[drop])


def _linked_conflicts(memories: Sequence[Memory]) -> Iterator[Proposal]:
    by_id = {memory.id: memory for memory in memories}
    for memory in memories:
        for relation, target in memory.links:
            if relation == "contradicts" and target in by_id:
                yield _settlement("They are linked as contradicting", memory, by_id[target])


def _settlement(reason: str, one: Memory, other: Memory) -> Proposal:
    """Suggests the pinned one, else the one that the disk bears out, else the later."""
    kept, dropped = sorted(
        (one, other), key=lambda m: (not m.pinned, m.check.stale, -decay.renewed_at(m))
    )
    return _proposal("conflict", f"{reason}.", kept, dropped)


def _where(memory: Memory) -> str:
    return f" as {memory.source or memory.id}"


def _protection(memory: Memory) -> tuple[bool, ...]:
    return not memory.pinned, not memory.is_global, memory.tier != "decision"


def _standing(memory: Memory) -> tuple[Any, ...]:
    """Sorts first the copy to keep: the one that is protected, lasts, and reaches furthest."""
    depth = len(_folder(memory))
    return (
        *_protection(memory),
        memory.expires_at is not None,
        depth,
        memory.source is None,
        memory.source or (),
        memory.created_at,
        memory.id,
    )


def _folder(memory: Memory) -> tuple[str, ...]:
    """The folder that a statement applies to; `a/.cursor/rules/x.mdc` applies to `a`."""
    path = PurePosixPath(memory.source.path if memory.source else "")
    if path.is_absolute():
        return ()
    parts = path.parent.parts
    hidden = next((n for n, part in enumerate(parts) if part.startswith((".", "~"))), len(parts))
    return parts[:hidden]


def _apply_together(one: Memory, other: Memory) -> bool:
    """A subfolder's file, or a workspace, may well overrule what is said more widely."""
    if one.source and other.source and one.source.path == other.source.path:
        return one.topics == other.topics  # Under two headings, they are about two things.
    return _folder(one) == _folder(other) and one.is_global == other.is_global


def _loses_nothing(kept: Memory, copy: Memory) -> bool:
    if copy.tier == "decision" and kept.tier != "decision":
        return False
    return not copy.rationale or kept.rationale in (None, copy.rationale)


def _can_replace(kept: Memory, dropped: Memory) -> bool:
    if dropped.pinned or dropped.check.status == "elsewhere":
        return False
    if kept.expires_at and not kept.pinned and kept.expires_at < (dropped.expires_at or inf):
        return False
    if dropped.is_global and not kept.is_global:
        return False
    wider = _folder(kept)
    return _folder(dropped)[: len(wider)] == wider
