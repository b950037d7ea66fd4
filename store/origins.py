"""Who wrote each statement, which commit made it stale, and the edit that would settle it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aimem.store.base.errors import Refused
from aimem.store.base.files import stamp
from aimem.store.base.git import ask_git
from aimem.store.base.model import Finding, Memory
from aimem.store.base.redaction import redact
from aimem.store.base.text import plural
from aimem.store.memories.writer import Part, Writer
from aimem.store.sources.mirror import read_document
from aimem.store.verify.verdicts import Verifier

if TYPE_CHECKING:  # The app's first screen needs no parser.
    from aimem.store.documents.parse import Page
    from aimem.store.sources.plans import Plan

_BLAMED = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SEVERAL_CLAIMS = re.compile(r"\n|[.!?][*`)]* +[A-Z`*]|^.{200}")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console")
_PROPOSED = "An agent proposed this wording. Read it before you take it."
_SHARED = "Other lines stand under the words that name it. Change those in your editor."
_WAITING = "Waiting for your approval"
_CONFLICTS = "Changed on two devices"
_ELSEWHERE = "True on another branch"
_AUDITED = "Doubted by an audit"
_UNCOMMITTED = "Not committed yet, or traced to no commit"


class Written(NamedTuple):
    author: str
    time: int


class Authors(NamedTuple):
    """Who last wrote each committed line of a file. None is older than a shallow clone."""

    lines: Mapping[int, Written | None]

    def of(self, memory: Memory) -> Written | None:
        """By its newest line. One that is not committed dates from when it was mirrored."""
        mirrored = Written(memory.updated_by, memory.updated_at)
        _, first, last = memory.source or ("", 0, 0)
        known = filter(None, (self.lines.get(n, mirrored) for n in range(first, last + 1)))
        return max(known, key=lambda written: written.time, default=None)


class Cause(NamedTuple):
    """A commit, or some other reason, and the memories that need review because of it."""

    title: str
    memories: tuple[Memory, ...]
    commit: str | None = None
    written: Written | None = None  # Of the commit.

    @property
    def key(self) -> str:
        return self.commit or self.title

    @property
    def extent(self) -> str:
        """Such as "7 lines in 3 files"."""
        paths = [memory.source.path for memory in self.memories if memory.source]
        stored = len(self.memories) - len(paths)
        lines = f"{plural(len(paths), 'line')} in {plural(len(set(paths)), 'file')}"
        return ", ".join([lines] * bool(paths) + [plural(stored, "note")] * bool(stored))


class Origins(Part):
    """`store.origins`"""

    def __init__(self, writer: Writer, verifier: Verifier) -> None:
        self._writer = writer
        self._verifier = verifier

    def page(self, path: str) -> Page:
        """A source file's tree. `store.sources` has it too, but is slow to import."""
        return read_document(self._writer, path).page

    def authors(self, path: str) -> Authors:
        """Who last wrote each line of a source file, and when."""
        checkout = self._writer.checkout
        if not (checkout.repository and checkout.head):
            return Authors({})
        state = (checkout.head, stamp(checkout.root / path))
        return _blame(checkout.root, path, checkout.repository.shallow, state)

    def causes(self, memories: Iterable[Memory]) -> list[Cause]:
        """Group checked memories by why they need review: what waits first, then the largest."""
        groups: dict[str, list[Memory]] = defaultdict(list)
        for memory in sorted(memories, key=lambda m: (not m.source, m.source or m.id)):
            groups[_reason(memory)].append(memory)
        commits = _commits(self._writer.root, frozenset(filter(_COMMIT.fullmatch, groups)))
        causes = [
            commits.get(reason, Cause(reason, ()))._replace(memories=tuple(listed))
            for reason, listed in groups.items()
        ]
        return sorted(causes, key=_urgency)

    def plan_remedy(self, id: str) -> Plan:
        """Plan what settles a stale memory unaided: a certain fix, or taking out what is gone.

        The plan has `warnings` if it needs a person's judgement, as when live words would go too.
        """
        from aimem.store.fixes import plan_fix
        from aimem.store.sources.plans import plan_removal

        writer = self._writer
        [memory] = self._verifier.checked([writer.find(id)])
        if not memory.check.problems:  # The app defers checks, so this may only not be known yet.
            [memory] = self._verifier.checked([memory], fresh=True)
        if memory.conflicted or memory.pending or memory.state != "active":
            raise Refused("This waits for a decision of yours, and has no fix.")
        gone = [finding for finding in memory.check.problems if finding.status == "gone"]
        fix = plan_fix(writer, self._verifier, [memory], takes_wording=not gone)
        if gone and (plan := self._without_lines(memory, [f.line for f in gone], fix.steps)):
            return plan
        if not gone and fix.ids:  # Or the line would be fixed, and still be stale.
            return fix.steps._replace(warnings=(_PROPOSED,) if fix.rewords else ())
        if not gone:
            if (forced := plan_fix(writer, self._verifier, [memory], in_rules=True)).ids:
                return forced.steps._replace(warnings=(fix.unfixed[0].reason,))
            reasons = (f"`{each.finding.subject}`: {each.reason}" for each in fix.unfixed)
            raise Refused(next(reasons, "Nothing is wrong with it."))
        plan = plan_removal(writer, [memory.id])
        if memory.source and all(finding.line for finding in gone):
            shown, rows = self.page(memory.source.path).shown, plan.diff.split("\n")
            if not any(f"-{shown[f.line - 1]}" in rows for f in gone if f.line):
                raise Refused(f"`{gone[0].subject}`: {_SHARED}")
        warnings = _caution(memory.words, memory.check.findings)
        return plan._replace(memories=(memory,), warnings=warnings)

    def _without_lines(self, memory: Memory, lines: Sequence[int | None], fix: Plan) -> Plan | None:
        """One dead command leaves its block, and the rest of the block stays."""
        from aimem.store.sources.plans import FileEdit, Plan, planned

        if not (source := memory.source):
            return None
        page = self.page(source.path)
        spans = {_own_lines(page, line, source.line) if line else range(0) for line in lines}
        dropped = {line for span in spans for line in span}
        whole = [n for n in range(source.line, source.end_line + 1) if n not in dropped]
        blocks = {page.lines[line - 1].node for line in dropped}
        left = [page.lines[n - 1] for n in whole if _says_something(page, n)]
        is_emptied = any(
            node.kind == "code" and all(line.node is not node for line in left) for node in blocks
        )
        if not all(spans) or is_emptied or not left:
            return None
        edit = FileEdit(self._writer, source.path)
        try:
            for step in (step for file in fix.files for step in file.steps):
                step(edit)
            for span in spans:
                if not any(span != other and span.start in other for other in spans):
                    edit.drop_lines(memory, span)
        except Refused:
            return None
        found = [finding for finding in memory.check.findings if finding.line in dropped]
        prose = (page.shown[n - 1] for n in dropped if page.lines[n - 1].kind != "code")
        warnings = _caution("\n".join(prose), found)
        return Plan("trim", (memory,), planned([edit]), fix.changes, warnings=warnings)


def _caution(words: str, findings: Sequence[Finding]) -> tuple[str, ...]:
    holds = any(finding.status not in ("gone", "unfound") for finding in findings)
    says_more = holds or _SEVERAL_CLAIMS.search(words)
    return ("This also takes out words that may still be true.",) if says_more else ()


def _own_lines(page: Page, number: int, first: int) -> range:
    """The command, branch of a drawn tree or sub-bullet on that line, if it can go by itself."""
    line = page.lines[number - 1]
    node, item = line.node, line.node.parent
    if line.kind == "tree":
        below = takewhile(lambda each: line in each.parents, page.lines[number : node.end_line])
        return range(number, number + 1 + len(list(below)))
    if line.kind == "code" and node.language in _SHELLS:
        before, after = page.shown[number - 2].strip(), page.shown[number : number + 1]
        if before.endswith("\\") or line.text.rstrip().endswith("\\"):
            return range(0)
        # A comment above it is its own, unless another command follows under that comment.
        is_last = not after or after[0].strip()[:1] in ("", "#", "`", "~")
        if not (before.startswith("#") and is_last):
            return range(number, number + 1)
        return range(number - 1, number + 1 + page.is_blank(number + 1))
    return item.lines if item and item.kind == "item" and item.line > first else range(0)


def _says_something(page: Page, number: int) -> bool:
    line = page.lines[number - 1]
    is_comment = line.kind == "code" and line.text.lstrip().startswith("#")
    return bool(line.text.strip()) and line.kind != "fence" and not is_comment


def _reason(memory: Memory) -> str:
    """A commit, or a title. A memory with several findings goes by its worst."""
    if memory.conflicted:
        return _CONFLICTS
    if memory.state == "held" or memory.pending:
        return _WAITING
    worst = [f for f in memory.check.problems if f.status == memory.check.status]
    if any(finding.kind == "audit" for finding in worst):
        return _AUDITED
    if memory.check.status == "elsewhere":
        return _ELSEWHERE
    return next((finding.commit for finding in worst if finding.commit), _UNCOMMITTED)


def _urgency(cause: Cause) -> tuple[bool, int, int]:
    time = cause.written.time if cause.written else 0
    return cause.title not in (_WAITING, _CONFLICTS), -len(cause.memories), -time


@lru_cache(4)
def _commits(root: Path, names: frozenset[str]) -> Mapping[str, Cause]:
    options = ("--no-walk", "--ignore-missing", "--no-show-signature", "-z")
    shown = names and ask_git(root, "log", *options, "--format=%H%n%aN%n%at%n%s%n%b", *names, "--")
    commits = {name: Cause("A commit that this clone lacks", (), name) for name in names}
    for entry in filter(None, (shown or "").split("\0")):
        commit, author, time, subject, body = entry.split("\n", 4)
        if subject.startswith("Merge ") and body.strip():  # Its body has the request's title.
            subject = body.strip().partition("\n")[0]
        cause = Cause(redact(subject), (), commit, Written(author, int(time)))
        commits |= {name: cause for name in names if commit.startswith(name)}
    return commits


@lru_cache(256)
def _blame(root: Path, path: str, is_shallow: bool, _state: object) -> Authors:
    # The configured list of commits to ignore may name a file that this checkout lacks.
    options = ("--incremental", "-w", "-M", "--no-textconv", "--no-ignore-revs-file")
    answer = ask_git(root, "blame", *options, "--", path)
    commits: dict[str, dict[str, str]] = defaultdict(dict)
    blamed: dict[int, str] = {}
    commit = ""
    for row in (answer or "").split("\n"):
        if header := _BLAMED.fullmatch(row):
            commit, first = header[1], int(header[2])
            blamed |= dict.fromkeys(range(first, first + int(header[3])), commit)
        else:
            name, _, value = row.partition(" ")
            commits[commit][name] = value
    written = {
        commit: None
        if is_shallow and "boundary" in fields
        else Written(fields["author"], int(fields["author-time"]))
        for commit, fields in commits.items()
        if commit.strip("0")
    }
    return Authors({line: written[commit] for line, commit in blamed.items() if commit in written})
