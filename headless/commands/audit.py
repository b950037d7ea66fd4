"""The command that audits prose: the queue, the task for an agent, and the answers."""

import sys
from collections.abc import Sequence

from aimem.headless.call import FORMATS, Call, argument, command, count, note, print_diff, say
from aimem.headless.reports import CI_FORMATS, doubt_alert, print_alerts
from aimem.store import InvalidInput, Memory
from aimem.store.audit.queue import TIMEOUT, Answered
from aimem.store.audit.task import ANSWERS_LIMIT, describe_hunk, parse_answers
from aimem.store.base.model import describe_finding, describe_trust
from aimem.store.base.text import decode, one_line, plural

_REFUSED, _INTERRUPTED = 2, 130
_WIDTH = 300


@command(
    argument("files", nargs="*", metavar="FILE", help="a Markdown file (default: every note)"),
    argument("--since", metavar="REF", help="only changes since the merge base with this ref"),
    argument("--limit", type=count, default=20, metavar="N", help="default 20; 0 for no limit"),
    argument(
        "--with",
        dest="reader",
        metavar="AGENT",
        help="have claude, codex, gemini or opencode answer, read-only",
    ),
    argument(
        "--timeout",
        type=count,
        default=TIMEOUT,
        metavar="SECONDS",
        help=f"with --with: how long each batch may take (default {TIMEOUT})",
    ),
    argument("--answers", metavar="FILE", help="take a JSON array of answers; - is standard input"),
    argument(
        "--format",
        choices=(*FORMATS, *CI_FORMATS),
        help="markdown is a task for any agent; github and sarif are for CI (default: text)",
    ),
    example="aimem audit --with codex",
)
def audit(call: Call) -> int:
    """List prose that the code may have left behind, most doubtful first.

    Each statement comes with the hunks that it was ranked by. A reader answers: you in the app, an
    agent with --with, or any other with --format markdown and --answers. An answer must quote the
    code. It exits with 2 if one is refused, and keeps the others.
    """
    args = call.args
    answering = args.answers is not None or args.reader is not None
    if answering and args.format in CI_FORMATS:
        raise InvalidInput(f"--format {args.format} prints the queue, and takes no answers.")
    if args.answers is not None:
        if args.reader or args.files or args.since:
            raise InvalidInput("--answers goes alone: each answer names its statement.")
        return _report(call, call.store.audit.answer(parse_answers(_read(args.answers))))
    part = call.store.audit
    with call.progress("Ranking"):
        whole = part.queue(args.files, since=args.since, limit=0)
    queue = whole[: args.limit or None]
    if caveat := part.caveat():
        note(caveat)
    if args.reader is not None:
        return _ask(call, queue)
    _print(call, queue)
    note(_summary(len(queue), len(whole), args.format))
    return 0


def _read(name: str) -> str:
    if name == "-":
        content = sys.stdin.buffer.read(ANSWERS_LIMIT.size + 1)
    else:
        with open(name, "rb") as file:
            content = file.read(ANSWERS_LIMIT.size + 1)
    ANSWERS_LIMIT.enforce(len(content))
    return decode(content, "The answers").text


def _print(call: Call, queue: Sequence[Memory]) -> None:
    if call.wants_json:
        call.print_memories(queue)
    elif call.args.format == "markdown":
        say(call.store.audit.task(queue))
    elif call.args.format in CI_FORMATS:
        print_alerts([doubt_alert(m, m.doubt) for m in queue if m.doubt], call.args.format)
    else:
        for memory, doubt in ((m, m.doubt) for m in queue if m.doubt):
            place = f"{memory.source.path}:{doubt.line}: " if memory.source else ""
            say(f"{place}{one_line(doubt.text, _WIDTH)} [{memory.id}]")
            for hunk in doubt.evidence:
                say(f"  {describe_hunk(hunk)}")
                if hunk is doubt.evidence[0]:
                    print_diff(hunk.text, sys.stdout)
            print()


def _summary(shown: int, total: int, format: str | None) -> str:
    if not total:
        return "Nothing to audit: no change touches a statement that is still unanswered."
    counted = plural(total, "doubt") if shown == total else f"The first {shown} of {total:,} doubts"
    ways = " Answer with --with AGENT, or press A in the app." * (format in (None, "text"))
    return f"{counted}.{ways}"


def _ask(call: Call, queue: Sequence[Memory]) -> int:
    agent, part = call.args.reader, call.store.audit
    statements, tokens = part.cost(agent, queue)
    if not statements:
        note(_summary(0, 0, None))
    else:
        note(
            f"{plural(statements, 'statement')} with their hunks, about {plural(tokens, 'token')}, "
            f"will go to {agent}. It may read any file here, which costs more, and can change none."
        )
    if not statements or not call.agrees(f"Start {agent}?", "Nothing was sent."):
        call.print_memories([])
        return 0
    with call.progress(f"Asking {agent}") as draw:

        def progress(done: int, total: int) -> None:
            draw(done, total)
            if not sys.stderr.isatty():
                note(f"Asking {agent}: {done} of {total} done.")

        answered = part.ask(agent, queue, progress, timeout=call.args.timeout or TIMEOUT)
    return _report(call, answered)


def _report(call: Call, answered: Answered) -> int:
    if call.wants_json:
        call.print_memories(answered.kept)
    else:
        pairs = zip(answered.kept, answered.verdicts, strict=True)
        rows = [(m.id, str(m.source or ""), verdict, _outcome(m)) for m, verdict in pairs]
        call.print_table(("Id", "Place", "Verdict", "Outcome"), rows)
    for refusal in answered.refused:
        note(f"aimem: Refused {refusal}")
    if answered.trouble:
        note(f"aimem: {answered.trouble}")
    note(answered.summary)
    if answered.interrupted:
        return _INTERRUPTED
    return _REFUSED if answered.refused or answered.trouble else 0


def _outcome(memory: Memory) -> str:
    if memory.pending:
        return f"Held until the user runs `aimem approve {memory.id}`."
    problems = "; ".join(dict.fromkeys(map(describe_finding, memory.check.problems)))
    return problems or (describe_trust(memory.check) if memory.check.read_by else "")
