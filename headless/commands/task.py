"""`aimem task`."""

from aimem.headless.call import Call, note, say, say_json
from aimem.headless.command import argument, command
from aimem.headless.commands.adding import read_text
from aimem.store import InvalidInput
from aimem.store.base.text import plural
from aimem.store.base.times import short_span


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
