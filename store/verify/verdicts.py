"""Verdicts, as the rest of the store asks for them. Every read passes through here.

A verdict that still stands costs a few stat calls; the resolvers are imported only on a miss.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.files import stamp
from aimem.store.base.git import Checkout
from aimem.store.base.model import RAW_CAPTURES, STATUSES, Anchor, Check, Finding, Memory, Status
from aimem.store.db.connection import Cache

if TYPE_CHECKING:
    from aimem.store.verify.resolver import Survey

PRESENT = "present"  # Stands for a stamp where a file need only be there.
GIT_STATE = ""  # Stands for a path where a verdict rests on HEAD and the index.
_RULES = 3  # Raise it when verdicts would come out differently, so that old ones are dropped.
_MOST_IN_MEMORY = 200_000
_RULE = r"(?i)\b(?:must|never|always|do not|don['’]t)\b"
# A mark of code, a name in mid-sentence, a version, or a command.
_MAY_REFER = r"[`/_=@]|\w\.\w|[a-z,] ?[A-Z]|[A-Za-z] v?\d|\[\[|--\w|\b(?:make|npm|pnpm|yarn) \w"


class Verdict(NamedTuple):
    signature: int  # Of the memory as it was judged.
    findings: list[Any]
    witnesses: dict[str, str]  # A stamp for each path.
    whole_tree: str = ""  # Set where any file could overturn it, as when something is absent.

    @property
    def check(self) -> Check:
        findings = tuple([Finding(*finding) for finding in self.findings])
        worst = max((f.status for f in findings), key=STATUSES.index, default=STATUSES[0])
        return Check(worst, findings)


def signature(memory: Memory) -> int:
    return zlib.crc32(
        f"{memory.text}{memory.source!r}{memory.anchors}".encode(errors="surrogatepass")
    )


class Disk:
    """The disk at one instant: no file is asked for its stamp twice."""

    def __init__(self, checkout: Checkout) -> None:
        self._repository = checkout.repository
        self._root = str(checkout.root)
        self._stamps: dict[str, str] = {}

    def stamp(self, path: str) -> str:
        if path not in self._stamps:
            found = stamp(os.path.join(self._root, path)) if path != GIT_STATE else self._git()
            self._stamps[path] = found
        return self._stamps[path]

    def bears_out(self, witnesses: Mapping[str, str]) -> bool:
        for path, then in witnesses.items():
            if (now := self.stamp(path)) != then and not (now and then == PRESENT):
                return False
        return True

    def _git(self) -> str:
        repository = self._repository
        if repository is None:
            return ""
        return f"{repository.head()} {repository.branch()} {stamp(repository.git_dir / 'index')}"


class Remembered:
    """One checkout's verdicts. They are also held in memory, as the cache may be read-only."""

    def __init__(self, checkout: Checkout, cache: Cache) -> None:
        repository = checkout.repository
        self._checkout, self._cache = checkout, cache
        self._suffix = f"{_RULES}:{checkout.number}:{bool(repository and repository.shallow)}"
        self._own: dict[str, Verdict] = {}
        self._unsaved: dict[str, Status | None] = {}
        self._watched: dict[str, str] = {}
        self.defers = False

    def space(self, name: str) -> str:
        return f"verify {name} {self._suffix}"

    def get(self, ids: Iterable[str]) -> dict[str, Verdict]:
        ids = list(ids)
        stored = self._cache.get_many(self.space("verdicts"), ids)
        found = {id: Verdict(*value) for id, value in stored.items()}
        return found | {id: self._own[id] for id in ids if id in self._own}

    def put(self, verdicts: Mapping[str, Verdict], before: Mapping[str, Verdict]) -> None:
        cache = self._cache
        checks = {id: verdict.check for id, verdict in verdicts.items() if verdict.findings}
        problems = {id: check.status for id, check in checks.items() if check.problems}
        if settled := [id for id in verdicts if id in before and id not in problems]:
            cache.drop(self.space("problems"), settled)
        cache.put_many(self.space("problems"), problems)
        cache.put_many(self.space("watched"), {id: 1 for id, v in verdicts.items() if v.witnesses})
        cache.put_many(self.space("verdicts"), verdicts)
        last = next(reversed(list(verdicts)), None)
        is_saved = last is None or cache.get(self.space("verdicts"), last) == list(verdicts[last])
        for id, verdict in verdicts.items():
            if is_saved or len(self._own) > _MOST_IN_MEMORY:
                self._own.pop(id, None)
                self._unsaved.pop(id, None)
            else:
                self._own[id], self._unsaved[id] = verdict, problems.get(id)

    def problems(self) -> dict[str, Status]:
        known = self._cache.get_many(self.space("problems")) | self._unsaved
        return {id: status for id, status in known.items() if status}

    def watched_ids(self) -> set[str]:
        """The memories whose verdict a change on disk could overturn."""
        return {*self._cache.get_many(self.space("watched")), *self._own}

    def watch(self, witnesses: Mapping[str, str]) -> None:
        for path, then in witnesses.items():
            if then != PRESENT or path not in self._watched:
                self._watched[path] = then

    def disk_changed(self) -> bool:
        """True once for each change to what the watched verdicts rest on."""
        disk = Disk(self._checkout)
        changed = [p for p, then in list(self._watched.items()) if not disk.bears_out({p: then})]
        self._watched.update({path: disk.stamp(path) for path in changed})
        return bool(changed)


class Verifier:
    """Checks memories against one checkout. `directory` is where the caller stands in it."""

    def __init__(self, checkout: Checkout, cache: Cache, directory: Path) -> None:
        self.checkout = checkout
        self.cache = cache
        self.directory = directory
        self.remembered = Remembered(checkout, cache)

    @cached_property
    def survey(self) -> Survey:
        from aimem.store.verify.resolver import Survey

        return Survey(self.checkout)

    def checked(
        self, memories: Sequence[Memory], *, deadline: float | None = None, fresh: bool = False
    ) -> list[Memory]:
        """The memories with their checks as of this instant.

        What cannot be judged by the deadline, a `time.monotonic()` value, stays unchecked.
        `fresh` distrusts every remembered verdict.
        """
        if self.remembered.defers and not fresh:
            known = self.remembered.get(memory.id for memory in memories)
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
        remembered, disk = self.remembered, Disk(self.checkout)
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

            judged = judge(self, due, deadline=deadline, fresh=fresh)
            remembered.put(judged, known)
            verdicts |= judged
        return verdicts

    def known_statuses(self) -> dict[str, Status]:
        """The last verdict on each memory of this checkout that had a problem. Checks nothing."""
        return self.remembered.problems()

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


def is_rule(memory: Memory) -> bool:
    return bool(re.search(_RULE, memory.text))


def is_withheld(memory: Memory) -> bool:
    """Whether agents get nothing of a checked memory but its id."""
    if memory.check.status != "gone" or memory.pinned or memory.kind == "handoff":
        return False
    return memory.tier != "decision" and not is_rule(memory)
