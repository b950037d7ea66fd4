"""Verdicts, as the rest of the store asks for them. Every read passes through here.

A verdict that still stands costs a few stat calls; the resolvers are imported only on a miss.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.store.base.git import Checkout
from aimem.store.base.model import Anchor, Memory, Status
from aimem.store.db.connection import Cache
from aimem.store.verify.cache import Disk, Verdict, VerdictCache, is_inferred, signature

if TYPE_CHECKING:
    from aimem.store.verify.resolver import RepoReader

_RULE = r"(?i)\b(?:must|never|always|do not|don['’]t)\b"
# A mark of code, a name in mid-sentence, a version, or a command.
_MAY_REFER = r"[`/_=@]|\w\.\w|[a-z,] ?[A-Z]|[A-Za-z] v?\d|\[\[|--\w|\b(?:make|npm|pnpm|yarn) \w"


class Verifier:
    """Checks memories against one checkout. `directory` is where the caller stands in it."""

    def __init__(self, checkout: Checkout, cache: Cache, directory: Path) -> None:
        self.checkout = checkout
        self.cache = cache
        self.directory = directory
        self.verdicts = VerdictCache(checkout, cache)

    @cached_property
    def reader(self) -> RepoReader:
        from aimem.store.verify.resolver import RepoReader

        return RepoReader(self.checkout)

    def checked(
        self, memories: Sequence[Memory], *, deadline: float | None = None, fresh: bool = False
    ) -> list[Memory]:
        """The memories with their checks as of this instant.

        What cannot be judged by the deadline, a `time.monotonic()` value, stays unchecked.
        `fresh` distrusts every remembered verdict.
        """
        if self.verdicts.defers and not fresh:
            known = self.verdicts.get(memory.id for memory in memories)
            last = {m.id: v for m in memories if (v := known.get(m.id)) and v[0] == signature(m)}
            return with_checks(memories, last)
        return with_checks(memories, self.verdicts_on(memories, deadline=deadline, fresh=fresh))

    def verdicts_on(
        self,
        memories: Sequence[Memory],
        *,
        deadline: float | None = None,
        fresh: bool = False,
        whole_tree: Callable[[], str] | None = None,
    ) -> dict[str, Verdict]:
        """By id. `whole_tree` gives the tree's fingerprint, for those who can wait for git."""
        kept, disk = self.verdicts, Disk(self.checkout)
        known = kept.get(memory.id for memory in memories)
        verdicts, due = {}, []
        for memory in memories:
            verdict = known.get(memory.id)
            if verdict is None:
                if _has_anything_to_check(memory):
                    due.append(memory)
            elif (
                not fresh
                and verdict.signature == signature(memory)
                and disk.bears_out(verdict.dependencies)
                and not (whole_tree and verdict.whole_tree and verdict.whole_tree != whole_tree())
            ):
                verdicts[memory.id] = verdict
            else:
                due.append(memory)
        if due:
            from aimem.store.verify.engine import judge

            judged = judge(self, due, deadline=deadline, fresh=fresh)
            kept.put(judged, known)
            verdicts |= judged
        return verdicts

    def known_statuses(self) -> dict[str, Status]:
        """The last verdict on each memory of this checkout that had a problem. Checks nothing."""
        return self.verdicts.problems()

    def record_anchors(self, text: str, given: Sequence[str] = ()) -> tuple[Anchor, ...]:
        """A new memory's anchors: those given as `PATH[:SYMBOL|:FROM-TO]`, and those inferred."""
        from aimem.store.verify.engine import record

        return record(self, text, given)

    def reanchor(self, memory: Memory, text: str, *, confirmed: bool = False) -> tuple[Anchor, ...]:
        """The anchors of a memory that is reworded as `text`, or confirmed as still true."""
        from aimem.store.verify.engine import reword, vouch

        return vouch(self, memory) if confirmed else reword(self, memory, text)


def with_checks(memories: Sequence[Memory], verdicts: dict[str, Verdict]) -> list[Memory]:
    return [
        replace(memory, check=verdict.check)
        if (verdict := verdicts.get(memory.id)) and verdict.findings
        else memory
        for memory in memories
    ]


def _has_anything_to_check(memory: Memory) -> bool:
    if memory.anchors or memory.source:
        return True
    return is_inferred(memory) and bool(re.search(_MAY_REFER, memory.text))


def is_rule(memory: Memory) -> bool:
    return bool(re.search(_RULE, memory.text))


def is_withheld(memory: Memory) -> bool:
    """Whether agents get nothing of a checked memory but its id."""
    if memory.check.status != "gone" or memory.pinned or memory.kind == "handoff":
        return False
    return memory.tier != "decision" and not is_rule(memory)
