"""What to do about a finding: the evidence to read, and the fix where that is certain."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aimem.store.base.errors import Refused
from aimem.store.base.model import AUDIT, Finding, Memory, proposal_in
from aimem.store.base.redaction import redact
from aimem.store.base.text import diff_of, split_lines
from aimem.store.db.scope import Scope
from aimem.store.memories.writer import Change, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.sources.plans import (
    Plan,
    Replacement,
    apply_plan,
    combine,
    plan_edit,
    plan_replacements,
)
from aimem.store.sources.write import WRITING
from aimem.store.verify.discovery import Reading
from aimem.store.verify.engine import follow_given, reword
from aimem.store.verify.resolver import Claim, RepoState
from aimem.store.verify.trees import is_inside
from aimem.store.verify.verdicts import Verifier, is_rule

_BEFORE, _AFTER = 2, 8
_DIFF_LINES = 24
_WIDEST = 400
Rewrite = tuple[Claim, str]  # A claim, and its new wording.


class Evidence(NamedTuple):
    path: str
    text: str
    language: str  # A Pygments alias, which is `diff` for a diff.
    first_line: int | None = None
    line: int | None = None  # The line to mark.


def evidence_for(verifier: Verifier, finding: Finding) -> Evidence | None:
    if not finding.path or not is_inside(finding.path):
        return None
    with verifier.reader.state() as repo:
        is_edit = finding.status in ("gone", "changed") or finding.kind in ("value", "version")
        is_edit &= finding.status != "ok" and finding.kind != AUDIT
        diff = _diff(finding, finding.path, repo) if is_edit else None
        return diff or _code(finding, finding.path, repo)


def _code(finding: Finding, path: str, repo: RepoState) -> Evidence | None:
    from pygments.lexers import find_lexer_class_for_filename

    if finding.status == "gone":
        return None
    lines = repo.now.text(path).rstrip("\n").split("\n")
    first = max((finding.path_line or 1) - _BEFORE, 1)
    text = _shown(lines[first - 1 : first + _BEFORE + _AFTER])
    lexer = find_lexer_class_for_filename(path.rpartition("/")[2])
    language = lexer.aliases[0] if lexer and lexer.aliases else "text"
    return Evidence(path, text, language, first, finding.path_line) if text.strip() else None


def _diff(finding: Finding, path: str, repo: RepoState) -> Evidence | None:
    if repo.history is None:
        return None
    commits = [f"{finding.commit}^", finding.commit] if finding.commit else ["HEAD"]
    options = ("--no-ext-diff", "--no-textconv", "--no-color", "--unified=2")
    lines = (repo.history.git.run("diff", *options, *commits, "--", path) or "").splitlines()
    edits = [
        n for n, line in enumerate(lines) if line[:1] in "+-" and line[:3] not in ("+++", "---")
    ]
    if not edits:
        return None
    hunks = [n for n, line in enumerate(lines) if line.startswith("@@")]
    centre = _most_telling(finding, lines, edits, hunks)
    header = max(n for n in hunks if n < centre)
    start = max(centre - _AFTER // 2, header + 1)
    end = min([start + _DIFF_LINES, *(n for n in hunks if n > centre)])
    return Evidence(path, _shown([lines[header], *lines[start:end]]), "diff")


def _most_telling(finding: Finding, lines: list[str], edits: list[int], hunks: list[int]) -> int:
    """The first edit near a span's line, or that takes away most of the subject's words."""
    if finding.kind == "span" and (target := finding.path_line):
        starts = {n: int(re.findall(r"\+(\d+)", lines[n])[0]) for n in hunks}
        nearest = min(hunks, key=lambda n: abs(starts[n] - target))
        return min(n for n in edits if n > nearest)
    words = set(re.findall(r"\w+", finding.subject.lower())) if finding.kind != "path" else set()
    return max(edits, key=lambda n: len(words & set(re.findall(r"\w+", lines[n].lower()))))


def _shown(lines: list[str]) -> str:
    return redact("\n".join(line[:_WIDEST] for line in lines))


class Unfixed(NamedTuple):
    memory: Memory
    finding: Finding
    reason: str


class FixPlan(NamedTuple):
    """A fix that has not been made yet."""

    diff: str
    ids: tuple[str, ...]  # The memories that it changes.
    unfixed: tuple[Unfixed, ...]
    steps: Plan  # What `apply` carries out.
    rewords: bool = False  # It takes an audit's wording, which somebody must read first.

    @property
    def changes_files(self) -> bool:
        return bool(self.steps.files)

    def widened(self, steps: Plan) -> "FixPlan":
        """With these steps for its own, as `store.sources.with_twins` gives them."""
        diff = steps.diff + self.diff.removeprefix(self.steps.diff)
        return self._replace(diff=diff, ids=tuple(m.id for m in steps.memories), steps=steps)


def plan_fix(
    writer: Writer,
    verifier: Verifier,
    memories: Sequence[Memory],
    *,
    in_rules: bool = False,
    takes_wording: bool = False,
) -> FixPlan:
    """Plan to rewrite what is certain: a traced move or rename, a version, a value.

    The memories must have been checked just now.
    `in_rules` changes a rule's value too, and `takes_wording` writes what an audit proposed.
    """
    reading, unfixed = Reading(writer.root), []
    replacements: list[Replacement] = []
    stored: list[Memory] = []
    changes: list[Change] = []
    diffs = []
    reworded: list[Plan] = []
    for memory in memories:
        if takes_wording and (proposed := proposal_in(memory.check)):
            try:
                reworded.append(plan_edit(writer, verifier, memory.id, proposed.now))
            except Refused as refusal:
                unfixed.append(Unfixed(memory, proposed, str(refusal)))
            else:
                old, new = memory.text.split("\n"), (proposed.now or "").split("\n")
                diffs += [] if memory.source else [diff_of(old, new, memory.id, memory.id)]
            continue
        # A reader is told of a move once, but each anchor that it affects must follow it.
        problems = memory.check.problems
        traced = (f for f in memory.check.findings if f.replacement)
        reasons = {f: _why_not(f, is_rule(memory) and not in_rules) for f in (*problems, *traced)}
        unfixed += [Unfixed(memory, f, reason) for f, reason in reasons.items() if reason]
        certain = [finding for finding, reason in reasons.items() if not reason]
        if not certain:
            continue
        rewrites = _rewrites(reading.claims(memory), certain)
        if memory.source:
            writer.require_user(WRITING)
            replacements += _replacements(memory, rewrites, reading)
        if not memory.source or any(anchor.given for anchor in memory.anchors or ()):
            fields, diff = _revised(verifier, memory, [] if memory.source else rewrites, certain)
            changes += writer.permitted_change(memory, "fix", fields)
            stored.append(memory)
            diffs.append(diff)
    steps, refusals = _plan_what_can_be(writer, replacements)
    for memory, reason in refusals:
        unfixed += [Unfixed(memory, f, reason) for f in memory.check.problems if f.replacement]
    fixed = tuple({memory.id: memory for memory in (*steps.memories, *stored)}.values())
    steps = steps._replace(memories=fixed, changes=tuple(changes))
    steps = combine(writer, [steps, *reworded]) if reworded else steps
    ids = tuple(memory.id for memory in steps.memories)
    return FixPlan(steps.diff + "".join(diffs), ids, tuple(unfixed), steps, bool(reworded))


def apply(writer: Writer, verifier: Verifier, mirror: Mirror, plan: FixPlan) -> list[Memory]:
    planned = {memory.id: memory for memory in plan.steps.memories}
    for memory in writer.memories_with("id", {change.id for change in plan.steps.changes}):
        if (memory.text, memory.anchors) != (planned[memory.id].text, planned[memory.id].anchors):
            raise Refused(f"{memory.id} changed meanwhile, so nothing was fixed. Try again.")
    return apply_plan(writer, verifier, mirror, plan.steps) if plan.ids else []


def _why_not(finding: Finding, keeps_values: bool) -> str | None:
    if finding.status == "gone":
        return "Nothing took its place. Reword the line, or take it out."
    if finding.kind == AUDIT:
        return "A reader doubts it. Edit the statement, remove it or confirm it."
    if finding.status == "changed":
        return "Read the change, then confirm the statement or edit it."
    if finding.status == "elsewhere":
        return "It may be right on its own branch."
    if finding.kind in ("value", "version") and keeps_values:
        return "This is a rule, so it may be the code that is wrong."
    if finding.replacement is None:
        return "The new wording is not certain. Edit the statement."
    return None


def _rewrites(claims: Sequence[Claim], findings: Sequence[Finding]) -> list[Rewrite]:
    return [
        (claim, finding.replacement)
        for finding in findings
        for claim in claims
        if finding.replacement
        and claim[:2] == finding[:2]
        and finding.line in (None, claim.line)
        # One statement may give a name two values, such as its default and its limit.
        and finding.was in (None, claim.said)
    ]


def _replacements(
    memory: Memory, rewrites: list[Rewrite], reading: Reading
) -> Iterator[Replacement]:
    for line in reading.lines(memory):
        for claim, new in _on_line(line.number, rewrites):
            old = line.raw[claim.start : claim.end]
            yield Replacement(memory, line.number, old, new, column=claim.start)


def _on_line(line: int, rewrites: list[Rewrite]) -> list[Rewrite]:
    """From left to right. Where two overlap, as a span and its path do, the longer says more."""
    kept: list[Rewrite] = []
    for claim, new in sorted(rewrites, key=lambda each: (each[0].start, -each[0].end)):
        if claim.line == line and not (kept and claim.start < kept[-1][0].end):
            kept.append((claim, new))
    return kept


def _rewritten(text: str, line: int, rewrites: list[Rewrite]) -> str:
    for claim, new in reversed(_on_line(line, rewrites)):
        text = text[: claim.start] + new + text[claim.end :]
    return text


def _plan_what_can_be(
    scope: Scope, replacements: list[Replacement]
) -> tuple[Plan, list[tuple[Memory, str]]]:
    """One statement that cannot be written, as it holds a secret, must not stop the others."""
    try:
        return plan_replacements(scope, replacements), []
    except Refused:
        refusals = {}
        for memory in {r.memory.id: r.memory for r in replacements}.values():
            try:
                plan_replacements(scope, [r for r in replacements if r.memory is memory])
            except Refused as refusal:
                refusals[memory.id] = (memory, str(refusal))
        rest = [r for r in replacements if r.memory.id not in refusals]
        return plan_replacements(scope, rest), list(refusals.values())


def _revised(
    verifier: Verifier, memory: Memory, rewrites: list[Rewrite], findings: list[Finding]
) -> tuple[dict[str, object], str]:
    """The fields that fix a memory in the store, and their diff."""
    lines = enumerate(split_lines(memory.text, keep_ends=True), 1)
    text = "".join(_rewritten(line, number, rewrites) for number, line in lines)
    moves = {finding[:2]: finding.now for finding in findings}
    edited = [finding.subject for finding in memory.check.findings if finding.status == "changed"]
    anchors = [
        follow_given(verifier, anchor, now)
        if anchor.given and (now := moves.get(anchor[:2]))
        else anchor
        for anchor in (
            memory.anchors or () if memory.source else reword(verifier, memory, text, edited)
        )
    ]
    before, after = (
        [*words.split("\n"), *(f"anchor: {anchor.subject}" for anchor in listed if anchor.given)]
        for words, listed in ((memory.text, memory.anchors or ()), (text, anchors))
    )
    fields: dict[str, object] = (
        {"anchors": anchors} if memory.source else {"anchors": anchors, "text": text}
    )
    return fields, diff_of(before, after, memory.id, memory.id)
