"""The commands that review memories and their past: verify, prune, sources, log and undo."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aimem.headless.call import FORMATS, ID, Call, argument, command, count, note, say, say_json
from aimem.headless.reports import CI_FORMATS, finding_alert, print_alerts
from aimem.store import Finding, InvalidInput, Memory
from aimem.store.base.model import describe_finding, in_context, memory_json
from aimem.store.base.text import count_memories, iso, one_line, parse_since, plural
from aimem.store.review import Report

if TYPE_CHECKING:  # A repeated `verify` cannot wait for these.
    from aimem.store.history import Entry, FieldChange, Reversal
    from aimem.store.sources.inventory import Load, SourceFile
    from aimem.store.upkeep.pairs import Proposal

STALE_FOUND = 1
_WIDTH = 300
# The thread that runs git ahead of us waits this long after each system call. Python's is 5 ms.
_SWITCH_INTERVAL = 0.0003
_BY = argument("--by", metavar="AGENT", help="only what this agent, or `user`, wrote")
_SESSION = argument("--session", metavar="ID", help="only what this agent session wrote")
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}  # As git's --word-diff.


@command(
    argument("files", nargs="*", metavar="FILE", help="any Markdown file (default: every memory)"),
    argument("--since", metavar="REF", help="only what went stale since the merge base with this"),
    argument("--fix", action="store_true", help="rewrite what is certain, after showing the diff"),
    argument("--dry-run", action="store_true", help="with --fix, only show the diff"),
    argument("--twins", action="store_true", help="with --fix: correct copies in other files too"),
    argument(
        "--format",
        choices=(*FORMATS, *CI_FORMATS),
        help="github annotates a pull request; sarif is for code scanning (default: text)",
    ),
    example="aimem verify CLAUDE.md --fix",
)
def verify(call: Call) -> int:
    """Check memories against the disk and git's history.

    It lists those with a finding that is not ok, and exits with 1 if any is stale.
    """
    if call.args.dry_run and not call.args.fix:
        raise InvalidInput("--dry-run shows what --fix would do. Give both, or neither.")
    report = _check(call)
    if call.args.fix and _fix(call, report):
        report = _check(call)
    _print(call, report)
    if report.caveat:
        note(report.caveat)
    note(_summary(report, suggests_fix=not call.args.fix))
    return STALE_FOUND if report.stale else 0


def _check(call: Call) -> Report:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    with call.progress("Verifying") as progress:
        return call.store.review.verify(call.args.files, progress, since=call.args.since)


def _fix(call: Call, report: Report) -> bool:
    plan = call.store.review.plan_fix(report)
    plan = plan.widened(call.with_twins(plan.steps))
    call.show_diff(plan.diff)
    for memory, finding, reason in plan.unfixed:
        if finding.status == "moved":
            note(f"{_place(memory, finding)}: `{finding.subject}` is left as it is. {reason}")
    if not plan.ids:
        note("Nothing can be fixed for certain." if report.stale else "There is nothing to fix.")
        return False
    if call.args.dry_run or not call.agrees(f"Fix {count_memories(len(plan.ids))}?"):
        return False
    call.store.review.apply(plan)
    note(f"Fixed {count_memories(len(plan.ids))}. `aimem undo` takes it back.")
    return True


def _findings(report: Report) -> Iterator[tuple[Memory, Finding]]:
    for memory in report.memories:
        hints = (f for f in memory.check.findings if f.status in ("unchecked", "unfound"))
        for finding in sorted(
            (*memory.check.problems, *hints), key=lambda finding: finding.line or 0
        ):
            yield memory, finding


def _place(memory: Memory, finding: Finding) -> str:
    source = memory.source
    return f"{source.path}:{finding.line or source.line}" if source else memory.id


def _print(call: Call, report: Report) -> None:
    if call.wants_json:
        call.print_memories(report.memories)
        return
    if call.args.format in CI_FORMATS:
        print_alerts([finding_alert(*each) for each in _findings(report)], call.args.format)
        return
    for memory, finding in _findings(report):
        place, words = _place(memory, finding), describe_finding(finding)
        if call.args.format == "markdown":
            say(f"- `{place}` **{finding.status}**: {words}")
        else:
            say(f"{place}: {finding.status}: {words}")


def _summary(report: Report, *, suggests_fix: bool) -> str:
    summary = f"{count_memories(report.checked)} checked, {len(report.stale):,} stale."
    if changed := sum(memory.check.status == "changed" for memory in report.memories):
        summary += f" {changed:,} to look at."
    if report.earlier:
        summary += f" {report.earlier:,} more went stale before this branch."
    fixable = sum(1 for _, finding in _findings(report) if finding.replacement)
    if fixable and suggests_fix:
        return f"{summary} {plural(fixable, 'finding')} traced: see `aimem verify --fix`."
    return summary


@command(
    argument("--accept", nargs="+", default=(), metavar="KEY", help="carry out these proposals"),
    argument("--keep", metavar="ID", help="with --accept: which of a pair's memories to keep"),
    argument("--dismiss", nargs="+", default=(), metavar="KEY", help="never propose these again"),
    example="aimem prune --yes",
)
def prune(call: Call) -> None:
    """List what could be pruned: conflicts, and stale, duplicate and unused memories.

    With --yes it does upkeep and merges exact duplicates. It settles a conflict or expires a
    memory only when given the proposal's key, and it never changes a file.
    """
    args, upkeep = call.args, call.store.upkeep
    if args.keep and not args.accept:
        raise InvalidInput("--keep goes with --accept. To keep both memories, use --dismiss.")
    with call.progress("Checking") as progress:
        queue = upkeep.proposals(progress)
    if args.accept or args.dismiss:
        _answer(call, _named(queue, args.accept), _named(queue, args.dismiss))
        return
    if not call.wants_json:
        _print_queue(queue, args.format)
    note(_tally(queue))
    exact = [proposal for proposal in queue if proposal.exact]
    question = f"Run upkeep and merge {plural(len(exact), 'exact duplicate')}?"
    merged = _tidy(call, exact) if (call.agrees(question) if exact else args.yes) else set()
    if call.wants_json:
        say_json([_json(p, p.exact and p.dropped[0].id in merged) for p in queue])


def _named(queue: Sequence[Proposal], keys: Sequence[str]) -> list[Proposal]:
    by_key = {proposal.key: proposal for proposal in queue}
    if unknown := [key for key in keys if key not in by_key]:
        raise InvalidInput(
            f"No proposal has the key {unknown[0][:40]!r}. `aimem prune` lists them."
        )
    return [by_key[key] for key in dict.fromkeys(keys)]


def _answer(call: Call, accepted: Sequence[Proposal], dismissed: Sequence[Proposal]) -> None:
    if {p.key for p in accepted} & {p.key for p in dismissed}:
        raise InvalidInput("A proposal cannot be both accepted and dismissed. Name it once.")
    dropped = call.store.upkeep.accept(*accepted, keep=call.args.keep)  # It may be refused.
    if dismissed:
        call.store.upkeep.dismiss(*dismissed)
        note(f"Dismissed {plural(len(dismissed), 'proposal')} for good.")
    call.print_changed(dropped)


def _tidy(call: Call, exact: Sequence[Proposal]) -> set[str]:
    """Do what is safe without a person, and give the ids of the copies that were merged."""
    report = call.store.upkeep.run()._asdict()
    finished = report.pop("finished")
    done = ", ".join(f"{count:,} {what}" for what, count in report.items() if count)
    unfinished = "" if finished else " It could not finish: the store is busy or read-only."
    note(f"Upkeep: {done or 'nothing done'}.{unfinished}")
    dropped = call.store.upkeep.accept(*exact) if exact else []
    merged = {memory.id for memory in dropped if memory.state == "superseded"}
    if merged:
        note(f"Merged {plural(len(merged), 'exact duplicate')}. `aimem undo` takes that back.")
    return merged


def _tally(queue: Sequence[Proposal]) -> str:
    if not queue:
        return "Nothing to prune."
    from aimem.store.upkeep.pairs import tokens_saved  # Only `prune` compiles its patterns.

    tokens = tokens_saved(queue)
    return (
        f"{plural(len(queue), 'proposal')} would save {plural(tokens, 'token')}. "
        "Answer with --accept KEY or --dismiss KEY, or press P in the app."
    )


def _print_queue(queue: Sequence[Proposal], format: str) -> None:
    head, item = ("- `{}` **{}** ({}): {}", "  - {}: {}")
    if format != "markdown":
        head, item = ("{}  {} ({}): {}", "    {}  {}")
    for proposal in queue:
        kind = "exact duplicate" if proposal.exact else proposal.kind
        say(head.format(proposal.key, kind, plural(proposal.tokens, "token"), proposal.reason))
        for memory in proposal.memories:
            say(item.format("drop" if memory in proposal.dropped else "keep", _line(memory)))


def _line(memory: Memory) -> str:
    place = f" ({memory.source})" if memory.source else ""
    return f"{memory.id} {one_line(in_context(memory.words, memory.context), 2 * _WIDTH)}{place}"


def _json(proposal: Proposal, accepted: bool) -> dict[str, Any]:
    memories = [memory_json(memory) for memory in proposal.memories]
    return proposal._asdict() | {"memories": memories, "accepted": accepted}


@command(
    argument("--suggest", action="store_true", help="offer facts read from the manifests"),
    example="aimem sources",
)
def sources(call: Call) -> None:
    """List the files that are mirrored, and what each costs each agent.

    Costs are for a session that starts in this folder. It says why an agent does not load a file
    or an import, and names rules that match no file and hooks whose script is gone.
    """
    if call.args.suggest:
        _suggest(call)
        return
    files = call.store.sources.files()
    if call.wants_json:
        say_json([_as_json(file) for file in files])
        return
    rows = [(f.path, f"{f.statements:,}", f"{f.tokens:,}", _loaders(f)) for f in files if f.tokens]
    call.print_table(("Source", "Statements", "Tokens", "Loaded at start by"), rows)
    if not files:
        note("No agent's notes were found. `aimem sources --suggest` offers some first facts.")
    elif totals := _totals(files):
        note(f"Tokens in every session: {totals}.")
    for file in files:
        for line in (*_unloaded(file), *map(str, file.problems)):
            note(line)


def _unloaded(file: SourceFile) -> Iterator[str]:
    """Why agents that look for a file pass it over, by design."""
    agents: dict[str, list[str]] = {}
    for reading in file.readings:
        if reading.is_passed_over:
            agents.setdefault(reading.why, []).append(reading.agent)
    return (f"{file.path}: not loaded by {', '.join(a)}. {why}" for why, a in agents.items())


def _as_json(file: SourceFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "statements": file.statements,
        "tokens": file.tokens,
        "global": file.is_global,
        "read_only": file.read_only,
        "loads": [load._asdict() for load in file.loads],
        "problems": [{"line": problem.line, "cause": problem.cause} for problem in file.problems],
        "role": file.role,
        "readings": [{"agent": r.agent, "when": r.when, "why": r.why} for r in file.readings],
    }


def _loaders(file: SourceFile) -> str:
    def described(load: Load) -> str:
        return f"{load.agent} (cut at line {load.cut_at})" if load.cut_at else load.agent

    if file.role != "notes" and not file.loads:
        return f"({file.role}, on demand)"
    return ", ".join(map(described, file.loads))


def _totals(files: Sequence[SourceFile]) -> str:
    tokens: Counter[str] = Counter()
    for file in files:
        tokens.update({load.agent: load.tokens for load in file.loads})
    return ", ".join(f"{agent} {count:,}" for agent, count in tokens.most_common())


def _suggest(call: Call) -> None:
    offered = call.store.sources.suggestions()
    for suggestion in offered:
        note(f"{suggestion.text} ({', '.join(suggestion.anchors)})")
    if not offered:
        note("The manifests say nothing that the store does not hold.")
    agreed = offered and call.agrees("Add these facts?")
    call.print_memories(call.store.sources.accept(offered) if agreed else [])


@command(
    argument("id", nargs="?", metavar="ID", help="one memory; default: the whole workspace"),
    _BY,
    _SESSION,
    argument("--since", metavar="TIME", help="from this long ago, such as 2h, or from a date"),
    argument("--until", metavar="TIME", help="up to this long ago, or up to a date"),
    argument("--limit", type=count, default=100, metavar="N", help="default 100; 0 for no limit"),
    example="aimem log --by codex --since 2h",
)
def log(call: Call) -> None:
    """Show who changed what, newest first."""
    args = call.args
    entries = call.store.history.log(
        args.id,
        by=args.by,
        session=args.session,
        since=args.since,
        until=args.until,
        limit=args.limit,
    )
    if call.wants_json:
        say_json([_entry_json(entry) for entry in entries])
        return
    rows = [
        (e.id[:8], iso(e.time), e.author, e.op, (e.commit or "")[:7], e.memory, _told(e))
        for e in entries
    ]
    call.print_table(("Event", "When", "Who", "What", "Commit", "Memory", "Change"), rows)
    if not entries and (args.by or args.session or args.since or args.until):
        note("No event matches.")
    elif not entries:
        note("No events. A mirrored statement has none until it is curated; git has its history.")


def _entry_json(entry: Entry) -> dict[str, Any]:
    fields = entry._asdict() | {"changes": [change._asdict() for change in entry.changes]}
    return {("context_id" if name == "memory" else name): fields[name] for name in fields}


def _told(entry: Entry) -> str:
    story = _story(entry.text or "(no text here)", entry.changes)
    return story if entry.trusted else f"{story} [no effect: device {entry.device} is not trusted]"


def _story(text: str, changes: Sequence[FieldChange]) -> str:
    from aimem.store.history import describe_change, diff_words

    others = []
    for change in changes:
        if change.field != "text":
            others.append(describe_change(change))
        elif change.before and change.after:
            pieces = diff_words(change.before, change.after)
            text = "".join(_MARKS[kind].format(piece) for kind, piece in pieces)
    return f"{text} ({'; '.join(others)})" if others else text


@command(
    argument("--skip", action="store_true", help="leave a file that cannot be put back as it is"),
    example="aimem undo",
)
def undo(call: Call) -> None:
    """Take back your latest change, files included.

    Repeat it to go further back. What somebody else has changed since is left alone, and named.
    """
    reversal = call.store.history.undo(skip=call.args.skip)
    if reversal and reversal.kept:
        call.print_memories([])
        note("\n".join(reversal.skipped))
        note("Nothing was undone. Put those lines back and undo again, or pass --skip.")
    elif reversal:
        _print_reversal(call, reversal)
        _report(f"Undid {reversal.label}", reversal)
    else:
        call.print_memories([])
        note(f"Nothing to undo for {call.store.actor.name} in this workspace.")


@command(
    argument("--since", required=True, metavar="TIME", help="how long ago, such as 2h, or a date"),
    _BY,
    _SESSION,
    example="aimem rollback --since 2h --by codex",
)
def rollback(call: Call) -> None:
    """Take back everything written since some time.

    It shows what would change, then makes one batch that `aimem undo` reverts. Other authors'
    later changes survive, and files are not touched.
    """
    history, args = call.store.history, call.args
    call.store.require_user("roll back")
    since = parse_since(args.since, call.store.now())  # Must not slide while the user reads.
    if not args.yes:
        plan = history.plan_rollback(since, by=args.by, session=args.session)
        _print_reversal(call, plan)
        _report("If rolled back", plan)
        if not (plan.changed or plan.removed) or not call.agrees("Roll back?"):
            return
    done = history.rollback(since, by=args.by, session=args.session)
    if args.yes:
        _print_reversal(call, done)
    _report("Rolled back", done)


def _print_reversal(call: Call, reversal: Reversal) -> None:
    if call.wants_json:
        gone = [replace(memory, state="expired") for memory in reversal.removed]
        say_json(
            [
                *map(memory_json, reversal.changed),
                *(memory_json(m) | {"removed": True} for m in gone),
            ]
        )
        return
    rows = [(m.id, "restored", _story(m.text, reversal.effects[m.id])) for m in reversal.changed]
    rows += [(memory.id, "removed", memory.text) for memory in reversal.removed]
    call.print_table(("Id", "Fate", "Memory"), rows)


def _report(opening: str, reversal: Reversal) -> None:
    from aimem.store.history import describe_reversal

    note(f"{opening}: {describe_reversal(reversal)}.")
    for sentence in reversal.skipped:
        note(f"Left alone: {sentence.rstrip('.')}.")


@command(
    ID,
    argument("event", metavar="EVENT", help="an event from `aimem log ID`, or a prefix of one"),
    example="aimem revert ctx_7k2m 3f2a1c9e",
)
def revert(call: Call) -> None:
    """Go back to an earlier version of a memory, or bring back one that was rolled back."""
    call.print_changed([call.store.history.revert(call.args.id, call.args.event)])
