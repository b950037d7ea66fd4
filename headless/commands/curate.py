"""The commands that add, show and change memories and tasks."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from aimem.headless.call import ID, IDS, Call, argument, command, note, print_in_full, say, say_json
from aimem.store import InvalidInput, Memory
from aimem.store.base.errors import MEMORY_LIMIT, OUTPUT_LIMIT, Limit
from aimem.store.base.model import RELATIONS, memory_json, parse_tier
from aimem.store.base.text import count_memories, decode, one_line, plural, short_span

if TYPE_CHECKING:
    from aimem.store.sources.plans import Plan

TIER = argument("--tier", metavar="TIER", help="fact, decision or ephemera")
WHY = argument("--why", metavar="TEXT", help="the rationale")
TOPIC = argument("--topic", action="append", help="a topic; repeat it for more")
TASK = argument("--task", help="the task that it belongs to")
TWINS = argument("--twins", action="store_true", help="with --write: change its copies too")
_PREVIEW_WIDTH = 100


def read_text(given: str, limit: Limit = MEMORY_LIMIT) -> str:
    """The argument itself or, for `-`, standard input."""
    if given != "-":
        return given
    content = sys.stdin.buffer.read(limit.size + 1)
    limit.enforce(len(content))
    if limit is OUTPUT_LIMIT:  # A command may print anything, and its failure still counts.
        with suppress(InvalidInput):
            return decode(content).text
        return content.decode(errors="replace")
    return decode(content, "standard input").text


@command(
    argument("text", metavar="TEXT", help="what to remember, or - to read it from standard input"),
    TIER,
    WHY,
    TOPIC,
    TASK,
    argument(
        "--anchor",
        action="append",
        metavar="PATH[:SYMBOL|:FROM-TO]",
        help="what on disk it depends on, besides what the text names",
    ),
    argument("--ttl", metavar="DURATION", help="expire after this long, such as 2h, or on a date"),
    argument("--pin", action="store_true", help="serve it first, and never expire it"),
    argument("--global", dest="is_global", action="store_true", help="for every workspace"),
    argument("--supersedes", metavar="ID", help="the memory that it replaces"),
    argument("--failed", metavar="COMMAND", help="record a failed command; TEXT is its output"),
    example='aimem add "Hash sessions with argon2id" --tier decision --why "Memory-hard"',
)
def add(call: Call) -> None:
    """Remember something.

    It is a fact unless told otherwise. Adding stored text gives the same memory, active again.
    """
    args = call.args
    if args.failed is not None:
        _add_failure(call)
        return
    memory = call.store.add(
        read_text(args.text),
        tier=args.tier,
        rationale=args.why,
        topics=args.topic or (),
        task=args.task,
        anchors=args.anchor or (),
        ttl=args.ttl,
        pinned=args.pin,
        is_global=args.is_global,
        supersedes=args.supersedes,
    )
    call.print_changed([memory])


def _add_failure(call: Call) -> None:
    args = call.args
    lasting = args.tier and parse_tier(args.tier) != "ephemera"
    if lasting or args.why or args.anchor or args.pin or args.is_global or args.supersedes:
        raise InvalidInput("A failure is ephemera: --failed takes only --topic, --task and --ttl.")
    failure = call.store.upkeep.add_failure(
        args.failed,
        read_text(args.text, OUTPUT_LIMIT),
        topics=args.topic or (),
        task=args.task,
        ttl=args.ttl,
    )
    call.print_changed([failure.memory, *filter(None, [failure.lesson])])


@command(ID, example="aimem show ctx_7k2m")
def show(call: Call) -> None:
    """Show one memory in full, with its check."""
    memory = call.store.get(call.args.id)
    if call.wants_json:
        say_json([memory_json(memory)])
    else:
        print_in_full(memory, call.args.format)


@command(
    ID,
    argument("--text", help="the new text, or - to read it from standard input"),
    WHY,
    TIER,
    argument(
        "--topic", action="append", help='replace the topics; repeat it for more, "" for none'
    ),
    TASK,
    argument("--write", action="store_true", help="put the new text into its source file too"),
    TWINS,
    example='aimem edit ctx_7k2m --text "Sessions expire after 14 days"',
)
def edit(call: Call) -> None:
    """Change a memory.

    New text for a mirrored statement is a memory that supersedes it, unless --write puts the text
    into its file.
    """
    args = call.args
    text = None if args.text is None else read_text(args.text)
    others = {"rationale": args.why, "tier": args.tier, "topics": args.topic, "task": args.task}
    if text is None and all(value is None for value in others.values()):
        raise InvalidInput("Say what to change: --text, --why, --tier, --topic or --task.")
    if args.write:
        _write(call, call.store.sources.plan_edit(args.id, text, **others))
    else:
        call.print_changed([call.store.edit(args.id, text=text, **others)])


@command(
    IDS,
    argument(
        "--to",
        required=True,
        metavar="FILE[#HEADING]",
        help="an agent's file; with no heading, each goes under its own",
    ),
    example='aimem move ctx_7k2m --to "AGENTS.md#Testing"',
)
def move(call: Call) -> None:
    """Put statements or stored notes into a file, and take them out of where they were.

    Each keeps its id, pin and history. The diff is shown first, and `aimem undo` takes it back.
    """
    _write(call, call.store.moves.plan(call.args.ids, call.args.to))


def _write(call: Call, plan: Plan) -> None:
    for warning in plan.warnings:
        note(warning)
    plan = call.with_twins(plan)
    call.show_diff(plan.diff)
    if not plan.paths or call.agrees(f"Change {', '.join(plan.paths)}?"):
        call.print_changed(call.store.sources.apply(plan))
    else:
        call.print_memories([])


@command(
    ID,
    argument("relation", metavar="RELATION", help=", ".join(RELATIONS)),
    argument("target", metavar="ID", help="the memory that the link leads to"),
    example="aimem link ctx_7k2m supersedes ctx_2c9d",
)
def link(call: Call) -> None:
    """Link one memory to another."""
    call.print_changed(call.store.link(call.args.id, call.args.relation, call.args.target))


@command(IDS, example="aimem pin ctx_7k2m")
def pin(call: Call) -> None:
    """Serve memories first, and never let them expire."""
    call.print_changed(call.store.pin(*call.args.ids))


@command(IDS, example="aimem unpin ctx_7k2m")
def unpin(call: Call) -> None:
    """Take the pin off."""
    call.print_changed(call.store.unpin(*call.args.ids))


@command(
    IDS,
    argument("--write", action="store_true", help="also in .aimem.toml, for everyone and for CI"),
    example="aimem confirm ctx_7k2m",
)
def confirm(call: Call) -> None:
    """Vouch that memories are still true.

    That re-anchors them, and silences their findings until the disk changes again. With --write,
    a place that verify prints, such as CLAUDE.md:12, will do for an id.
    """
    if call.args.write:
        _write(call, call.store.review.plan_sharing(call.args.ids))
    else:
        call.print_changed(call.store.confirm(*call.args.ids))


@command(
    IDS,
    argument("--in", dest="after", metavar="DURATION", help="later: after 7d, say, or on a date"),
    argument("--write", action="store_true", help="take their lines out of their source files too"),
    TWINS,
    example="aimem expire ctx_7k2m --in 7d",
)
def expire(call: Call) -> None:
    """Stop serving memories, now or later."""
    args = call.args
    if not args.write:
        call.print_changed(call.store.expire(*args.ids, after=args.after))
    elif args.after:
        raise InvalidInput("A file cannot be changed later. Give --in or --write, not both.")
    else:
        _write(call, call.store.sources.plan_removal(args.ids))


@command(IDS, example="aimem restore ctx_7k2m")
def restore(call: Call) -> None:
    """Make memories active again."""
    call.print_changed(call.store.restore(*call.args.ids))


@command(IDS, example="aimem approve ctx_7k2m")
def approve(call: Call) -> None:
    """Let a held memory or change take effect."""
    call.print_changed(call.store.approve(*call.args.ids))


@command(IDS, example="aimem reject ctx_7k2m")
def reject(call: Call) -> None:
    """Turn down a held memory or change."""
    call.print_changed(call.store.reject(*call.args.ids))


@command(IDS, example="aimem purge ctx_7k2m9q4x8b1d --yes")
def purge(call: Call) -> None:
    """Erase memories for good, from every file that aimem keeps.

    Their history goes too, with the captures, summaries and handoffs that quote them. It cannot
    be undone, and no import or source file brings the text back.
    """
    plan = call.store.preview_purge(*call.args.ids)
    doomed = plan.memories + plan.copies
    if not call.args.yes:  # A script that purges a secret should not get it in its log.
        for heading, memories in (("To be erased:", plan.memories), ("Its copies:", plan.copies)):
            lines = [f"  {m.id}  {one_line(m.text, _PREVIEW_WIDTH)}" for m in memories]
            if lines:
                note("\n".join([heading, *lines]))
    note("\n".join(plan.limits))
    if not call.agrees(f"Erase {count_memories(len(doomed))} for good?"):
        if call.wants_json:
            call.print_memories([])
        return
    done = call.store.purge(*call.args.ids)
    purged = done.memories + done.copies
    if call.wants_json:
        say_json([memory_json(blank) | {"purged": True} for blank in map(_blank, purged)])
    else:
        call.print_table(("Id", "State"), [(memory.id, "purged") for memory in purged])


def _blank(memory: Memory) -> Memory:
    return Memory(memory.id, "", memory.tier, "expired", workspace=memory.workspace)


@command(
    argument(
        "action", nargs="?", default="list", choices=("start", "done", "list"), help="what to do"
    ),
    argument("name", nargs="?", metavar="NAME", help="the task; done takes the current one"),
    argument("--outcome", metavar="TEXT", help="with done: what came of it, or - to read stdin"),
    example='aimem task done --outcome "Sessions now use argon2id"',
)
def task(call: Call) -> None:
    """Start, finish or list tasks.

    A task groups decisions and ephemera. Until one is started, it is the current branch, unless
    that is the default branch. Finishing one keeps its outcome and decisions, and discards its
    unpinned ephemera.
    """
    action = call.args.action
    if call.args.outcome is not None and action != "done":
        raise InvalidInput("--outcome goes with `aimem task done`.")
    {"start": _start, "done": _done, "list": _list}[action](call)


def _start(call: Call) -> None:
    started = call.store.tasks.start(call.args.name or "")
    if call.wants_json:
        say_json([started._asdict()])
    elif started.decisions or started.ephemera:
        held = f"{plural(started.decisions, 'decision')} and {_ephemera(started.ephemera)}"
        say(f"Resumed {started.name}, with {held}.")
    else:
        say(f"Started {started.name}.")


def _done(call: Call) -> None:
    outcome = call.args.outcome and read_text(call.args.outcome)
    finished = call.store.tasks.done(outcome, name=call.args.name)
    call.print_changed([finished.outcome, *finished.decisions])
    note(f"Discarded {_ephemera(finished.discarded)}. `aimem undo` reopens the task.")


def _list(call: Call) -> None:
    if call.args.name:
        raise InvalidInput("`aimem task list` takes no name. Try `aimem query --topic NAME`.")
    tasks, now = call.store.tasks.list(), call.store.now()
    if call.wants_json:
        say_json([task._asdict() for task in tasks])
        return
    rows = [
        (
            task.name,
            task.state + (", current" if task.current else ""),
            plural(task.decisions, "decision"),
            _ephemera(task.ephemera),
            short_span(now - task.updated_at) if task.updated_at else "",
            task.outcome or "",
        )
        for task in tasks
    ]
    call.print_table(("Task", "State", "Decisions", "Ephemera", "Idle", "Outcome"), rows)
    if not tasks:
        note("No tasks yet. Start one with `aimem task start NAME`.")


def _ephemera(count: int) -> str:
    return plural(count, "ephemeron", "ephemera")
