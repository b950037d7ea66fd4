"""Plans fixes. Only what is certain is rewritten: a traced move or rename, a version, a value."""

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aimem.store.base.encoding import split_lines
from aimem.store.base.errors import Refused
from aimem.store.base.model import Finding, Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Change
from aimem.store.memories.permissions import permitted_change, require_user
from aimem.store.sources.journal import WRITING
from aimem.store.sources.plans import Plan, Replacement, apply_plan, plan_replacements
from aimem.store.verify.recording import follow_given, reword
from aimem.store.verify.referring import Reading
from aimem.store.verify.resolver import Reference
from aimem.store.verify.verdicts import is_rule


class Unfixed(NamedTuple):
    memory: Memory
    finding: Finding
    reason: str


class FixPlan(NamedTuple):
    """A fix that has not been made yet."""

    diff: str
    ids: tuple[str, ...]  # The memories that it changes.
    unfixed: tuple[Unfixed, ...]
    steps: Plan  # Only `apply` reads this.

    @property
    def changes_files(self) -> bool:
        return bool(self.steps.files)


Rewrite = tuple[Reference, str]


def plan_fix(ctx: Context, memories: Sequence[Memory]) -> FixPlan:
    """The memories must have been checked just now."""
    reading, unfixed = Reading(ctx), []
    replacements: list[Replacement] = []
    stored: list[Memory] = []
    changes: list[Change] = []
    diffs = []
    for memory in memories:
        # A reader is told of a move once, but each anchor that it affects must follow it.
        problems = memory.check.problems
        traced = (f for f in memory.check.findings if f.replacement)
        reasons = {finding: _why_not(memory, finding) for finding in (*problems, *traced)}
        unfixed += [Unfixed(memory, f, reason) for f, reason in reasons.items() if reason]
        certain = [finding for finding, reason in reasons.items() if not reason]
        if not certain:
            continue
        rewrites = _rewrites(reading.references(memory), certain)
        if memory.source:
            require_user(ctx, WRITING)
            replacements += _replacements(memory, rewrites, reading)
        if not memory.source or any(anchor.given for anchor in memory.anchors or ()):
            fields, diff = _revised(ctx, memory, [] if memory.source else rewrites, certain)
            changes += permitted_change(ctx, memory, "fix", fields)
            stored.append(memory)
            diffs.append(diff)
    steps, refusals = _plan_what_can_be(ctx, replacements)
    for memory, reason in refusals:
        unfixed += [Unfixed(memory, f, reason) for f in memory.check.problems if f.replacement]
    fixed = tuple({memory.id: memory for memory in (*steps.memories, *stored)}.values())
    steps = steps._replace(memories=fixed, changes=tuple(changes))
    return FixPlan(steps.diff + "".join(diffs), tuple(m.id for m in fixed), tuple(unfixed), steps)


def apply(ctx: Context, plan: FixPlan) -> list[Memory]:
    planned = {memory.id: memory for memory in plan.steps.memories}
    for memory in ctx.memories_with("id", {change.id for change in plan.steps.changes}):
        if (memory.text, memory.anchors) != (planned[memory.id].text, planned[memory.id].anchors):
            raise Refused(f"{memory.id} changed meanwhile, so nothing was fixed. Try again.")
    return apply_plan(ctx, plan.steps) if plan.ids else []


def _why_not(memory: Memory, finding: Finding) -> str | None:
    if finding.status == "gone":
        return "Nothing took its place. Edit the statement, or remove it."
    if finding.status == "changed":
        return "Read the change, then confirm the statement or edit it."
    if finding.status == "elsewhere":
        return "It may be right on its own branch."
    if finding.kind in ("value", "version") and is_rule(memory):
        return "This is a rule, so it may be the code that is wrong."
    if finding.replacement is None:
        return "The new wording is not certain. Edit the statement."
    return None


def _rewrites(references: Sequence[Reference], findings: Sequence[Finding]) -> list[Rewrite]:
    return [
        (reference, finding.replacement)
        for finding in findings
        for reference in references
        if finding.replacement
        and reference[:2] == finding[:2]
        and finding.line in (None, reference.line)
        # One statement may give a name two values, such as its default and its limit.
        and (not reference.said or finding.evidence.startswith(f"was {reference.said};"))
    ]


def _replacements(
    memory: Memory, rewrites: list[Rewrite], reading: Reading
) -> Iterator[Replacement]:
    for line in reading.lines(memory):
        for reference, new in _on_line(line.number, rewrites):
            old = line.raw[reference.start : reference.end]
            yield Replacement(memory, line.number, old, new, column=reference.start)


def _on_line(line: int, rewrites: list[Rewrite]) -> list[Rewrite]:
    """From left to right. Where two overlap, as a span and its path do, the longer says more."""
    kept: list[Rewrite] = []
    for reference, new in sorted(rewrites, key=lambda each: (each[0].start, -each[0].end)):
        if reference.line == line and not (kept and reference.start < kept[-1][0].end):
            kept.append((reference, new))
    return kept


def _rewritten(text: str, line: int, rewrites: list[Rewrite]) -> str:
    for reference, new in reversed(_on_line(line, rewrites)):
        text = text[: reference.start] + new + text[reference.end :]
    return text


def _plan_what_can_be(
    ctx: Context, replacements: list[Replacement]
) -> tuple[Plan, list[tuple[Memory, str]]]:
    """One statement that cannot be written, as it holds a secret, must not stop the others."""
    try:
        return plan_replacements(ctx, replacements), []
    except Refused:
        refusals = {}
        for memory in {r.memory.id: r.memory for r in replacements}.values():
            try:
                plan_replacements(ctx, [r for r in replacements if r.memory is memory])
            except Refused as refusal:
                refusals[memory.id] = (memory, str(refusal))
        rest = [r for r in replacements if r.memory.id not in refusals]
        return plan_replacements(ctx, rest), list(refusals.values())


def _revised(
    ctx: Context, memory: Memory, rewrites: list[Rewrite], findings: list[Finding]
) -> tuple[dict[str, object], str]:
    """The fields that fix a memory in the store, and their diff."""
    lines = enumerate(split_lines(memory.text, keep_ends=True), 1)
    text = "".join(_rewritten(line, number, rewrites) for number, line in lines)
    moves = {finding[:2]: finding.now for finding in findings}
    anchors = [
        follow_given(ctx, anchor, now)
        if anchor.given and (now := moves.get(anchor[:2]))
        else anchor
        for anchor in (memory.anchors or () if memory.source else reword(ctx, memory, text))
    ]
    before, after = (
        [*words.split("\n"), *(f"anchor: {anchor.subject}" for anchor in listed if anchor.given)]
        for words, listed in ((memory.text, memory.anchors or ()), (text, anchors))
    )
    diff = difflib.unified_diff(before, after, memory.id, memory.id, lineterm="")
    fields: dict[str, object] = (
        {"anchors": anchors} if memory.source else {"anchors": anchors, "text": text}
    )
    return fields, "".join(f"{line}\n" for line in diff)
