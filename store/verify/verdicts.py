"""Verdicts, as the rest of the store asks for them.

A verdict that still stands costs a few stat calls; the resolvers are imported only on a miss.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from aimem.store.base.model import RAW_CAPTURES, Memory, Status
from aimem.store.context import Context
from aimem.store.verify.remembered import Disk, Remembered, Verdict, signature

_RULE = r"(?i)\b(?:must|never|always|do not|don['’]t)\b"
# A mark of code, a name in mid-sentence, a version, or a command.
_MAY_REFER = r"[`/_=@]|\w\.\w|[a-z,] ?[A-Z]|[A-Za-z] v?\d|\[\[|--\w|\b(?:make|npm|pnpm|yarn) \w"


def checked(
    ctx: Context, memories: Sequence[Memory], *, deadline: float | None = None, fresh: bool = False
) -> list[Memory]:
    """The memories with their checks as of this instant.

    What cannot be judged by the deadline, a `time.monotonic()` value, stays unchecked.
    `fresh` distrusts every remembered verdict.
    """
    if ctx.keep(Remembered).defers and not fresh:
        known = ctx.keep(Remembered).get(memory.id for memory in memories)
        last = {m.id: v for m in memories if (v := known.get(m.id)) and v[0] == signature(m)}
        return with_checks(memories, last)
    return with_checks(memories, verdicts_on(ctx, memories, deadline=deadline, fresh=fresh))


def verdicts_on(
    ctx: Context,
    memories: Sequence[Memory],
    *,
    deadline: float | None = None,
    fresh: bool = False,
    whole_tree: Callable[[], str] | None = None,
) -> dict[str, Verdict]:
    """By id. `whole_tree` gives the tree's fingerprint, for those who can wait for git."""
    remembered, disk = ctx.keep(Remembered), Disk(ctx)
    known = remembered.get(memory.id for memory in memories)
    verdicts, due = {}, []
    for memory in memories:
        verdict = known.get(memory.id)
        if verdict is None:
            if _has_anything_to_check(memory):
                due.append(memory)
        elif (
            not fresh
            and verdict.signature == signature(memory)
            and disk.bears_out(verdict.witnesses)
            and not (whole_tree and verdict.whole_tree and verdict.whole_tree != whole_tree())
        ):
            verdicts[memory.id] = verdict
        else:
            due.append(memory)
    if due:
        from aimem.store.verify.engine import judge

        judged = judge(ctx, due, deadline=deadline, fresh=fresh)
        remembered.put(judged, known)
        verdicts |= judged
    return verdicts


def with_checks(memories: Sequence[Memory], verdicts: dict[str, Verdict]) -> list[Memory]:
    return [
        replace(memory, check=verdict.check)
        if (verdict := verdicts.get(memory.id)) and verdict.findings
        else memory
        for memory in memories
    ]


def is_inferred(memory: Memory) -> bool:
    """Whether its references are read from its words, for want of recorded anchors."""
    if memory.source:
        return True
    # Captured output tells what happened, which stays true whatever becomes of the files.
    return memory.anchors is None and not memory.is_global and memory.kind not in RAW_CAPTURES


def _has_anything_to_check(memory: Memory) -> bool:
    if memory.anchors or memory.source:
        return True
    return is_inferred(memory) and bool(re.search(_MAY_REFER, memory.text))


def known_statuses(ctx: Context) -> dict[str, Status]:
    """The last verdict on each memory of this checkout that had a problem. Checks nothing."""
    return ctx.keep(Remembered).problems()


def is_rule(memory: Memory) -> bool:
    return bool(re.search(_RULE, memory.text))


def is_withheld(memory: Memory) -> bool:
    """Whether agents get nothing of a checked memory but its id."""
    if memory.check.status != "gone" or memory.pinned or memory.kind == "handoff":
        return False
    return memory.tier != "decision" and not is_rule(memory)
