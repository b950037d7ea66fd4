"""Verdicts, as the rest of the store asks for them. Every read passes through here.

A verdict that still stands costs a few stat calls; the resolvers are imported only on a miss.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.store.base.git import Checkout, GitError, git_bytes
from aimem.store.base.model import STALE, Anchor, Memory, Status
from aimem.store.db.connection import Cache
from aimem.store.verify.cache import (
    STATUS,
    Disk,
    Verdict,
    VerdictCache,
    changed_paths,
    git_refusal,
    is_inferred,
    signature,
    stamps_digest,
)

if TYPE_CHECKING:
    from aimem.store.verify.resolver import RepoReader

_RULE = r"(?i)\b(?:must|never|always|do not|don['’]t)\b"
_SAYS_NOTHING = r"\s*+(?:(?:```|~~~|#|//).*|.*:[*_ ]*+)?"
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

        return RepoReader(self.checkout, self.cache)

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
            elif not fresh and verdict.stands(signature(memory), disk, whole_tree):
                verdicts[memory.id] = verdict
            else:
                due.append(memory)
        if due:
            from aimem.store.verify.engine import judge

            judged, is_lasting = judge(self, due, deadline=deadline, fresh=fresh)
            if is_lasting:
                kept.put(judged, known)
            verdicts |= judged
        return verdicts

    def require_git(self) -> None:
        """Without history, most of what is stale would pass for fine."""
        if refusal := git_refusal(self.checkout):
            raise GitError(f"Nothing was verified, as git cannot read this repository: {refusal}")

    def fingerprint(self) -> str:
        """Changes with any file that is not ignored, given the same HEAD and index."""
        if self.checkout.repository:  # This way loads no parser.
            with suppress(GitError):
                status = git_bytes(self.checkout.root, *STATUS).decode(errors="surrogateescape")
                return stamps_digest(changed_paths(status), Disk(self.checkout).stamp)
        from aimem.store.verify.resolver import fingerprint

        with self.reader.state() as repo:
            return fingerprint(repo.now)

    def known_statuses(self) -> dict[str, Status]:
        """The last verdict on each memory of this checkout that had a problem. Checks nothing."""
        return self.verdicts.problems()

    def record_anchors(self, text: str, given: Sequence[str] = ()) -> tuple[Anchor, ...]:
        """A new memory's anchors: those given as `PATH[:SYMBOL|:FROM-TO]`, and those inferred."""
        from aimem.store.verify.engine import record

        return record(self, text, given)

    def reanchor(self, memory: Memory, text: str) -> tuple[Anchor, ...]:
        """The anchors of a memory that is reworded as `text`."""
        from aimem.store.verify.engine import reword

        return reword(self, memory, text)

    def vouch(self, memories: Sequence[Memory], reader: str) -> dict[str, tuple[Anchor, ...]]:
        """By id, the anchors of memories that somebody has read against the code, and confirms."""
        from aimem.store.verify.engine import vouch

        return vouch(self, memories, reader)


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
    return memory.tier != "decision" and not is_rule(memory) and not _is_partly_gone(memory)


def marked_text(memory: Memory) -> str:
    """Its text, with a mark on each line that is stale if others are not."""
    lines = memory.text.split("\n")
    stale = _stale_lines(memory, *STALE) if memory.check.stale else {}
    if not 0 < len(stale) < len(_saying(lines)):
        return memory.text
    return "\n".join(
        f"{line}  [{stale[n]}]" if n in stale else line for n, line in enumerate(lines)
    )


def _is_partly_gone(memory: Memory) -> bool:
    return 0 < len(_stale_lines(memory, "gone")) < len(_saying(memory.text.split("\n")))


def _saying(lines: list[str]) -> list[str]:
    """Those that say something of their own, unlike a fence, a comment or a lead-in."""
    return [line for line in lines if not re.fullmatch(_SAYS_NOTHING, line)]


def _stale_lines(memory: Memory, *statuses: Status) -> dict[int, Status]:
    """By their index in the text. Empty if something is stale that no line names."""
    lines = memory.text.split("\n")
    stale: dict[int, Status] = {}
    for finding in (each for each in memory.check.problems if each.status in statuses):
        named = re.compile(rf"(?<![\w-]){re.escape(finding.subject.removesuffix(' …'))}(?![\w-])")
        found = {n: finding.status for n, line in enumerate(lines) if named.search(line)}
        if not found:
            return {}
        stale |= found
    return stale
