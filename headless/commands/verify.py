"""`aimem verify`."""

from collections.abc import Iterator

from aimem.headless.call import Call, note, say
from aimem.headless.command import argument, command
from aimem.headless.parsers import FORMATS
from aimem.store import Finding, InvalidInput, Memory
from aimem.store.base.model import STALE
from aimem.store.base.text import count_memories, plural
from aimem.store.base.wording import describe_finding
from aimem.store.review.api import Report

STALE_FOUND = 1


@command(
    argument("files", nargs="*", metavar="FILE", help="any Markdown file (default: every memory)"),
    argument("--fix", action="store_true", help="rewrite what is certain, after showing the diff"),
    argument("--dry-run", action="store_true", help="with --fix, only show the diff"),
    argument(
        "--format",
        choices=(*FORMATS, "github"),
        help="how to print findings; github annotates a pull request (default: text)",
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
    with call.progress("Verifying") as progress:
        return call.store.review.verify(call.args.files, progress)


def _fix(call: Call, report: Report) -> bool:
    plan = call.store.review.plan_fix(report)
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
    for memory, finding in _findings(report):
        place, words = _place(memory, finding), describe_finding(finding)
        if call.args.format == "github":
            say(_annotation(memory, finding))
        elif call.args.format == "markdown":
            say(f"- `{place}` **{finding.status}**: {words}")
        else:
            say(f"{place}: {finding.status}: {words}")


def _annotation(memory: Memory, finding: Finding) -> str:
    """A workflow command of GitHub Actions."""
    level = "error" if finding.status in STALE else "notice"
    properties = {"title": f"aimem: {finding.kind} {finding.status}"}
    message = describe_finding(finding)
    if source := memory.source:
        properties = {"file": source.path, "line": str(finding.line or source.line), **properties}
    else:
        message = f"{memory.id}: {message}"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in text)


def _summary(report: Report, *, suggests_fix: bool) -> str:
    summary = f"{count_memories(report.checked)} checked, {len(report.stale):,} stale."
    fixable = sum(1 for _, finding in _findings(report) if finding.replacement)
    if fixable and suggests_fix:
        return f"{summary} {plural(fixable, 'finding')} traced: see `aimem verify --fix`."
    return summary
