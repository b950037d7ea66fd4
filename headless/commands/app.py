"""`aimem-tui`, and `aimem` with no command: the app, or what it would tell an agent."""

import sys

from aimem.headless.call import Call, note_problems, say
from aimem.headless.command import argument, command, count
from aimem.store.base.model import USER


@command(
    argument("query", nargs="*", metavar="QUERY", help="words, phrases and filters to search for"),
    argument("--print", action="store_true", help="print the brief, or the matches for QUERY"),
    argument("--limit", type=count, metavar="N", help="print at most this many memories"),
    argument("--budget", type=count, metavar="TOKENS", help="print at most this many tokens"),
    argument("--semantic", action="store_true", help="match QUERY by meaning too, when printing"),
    argument("--demo", action="store_true", help="use a throwaway repository, home and store"),
    argument("--version", action="store_true", help="print the version"),
    example='aimem-tui --print "how do we hash passwords"',
)
def app(call: Call) -> None:
    """Browse, verify and hand over your coding agents' memory.

    This opens the app. With --print, or when the output is not a terminal, it prints what an agent
    should know now, checked against the disk. `aimem --help` lists the other commands.
    """
    if not call.args.demo:
        _open_or_print(call)
        return
    from aimem.store.demo import open_demo

    with open_demo(call.args.agent) as call.store:
        _open_or_print(call)


def _open_or_print(call: Call) -> None:
    args = call.args
    query = " ".join(args.query)
    if not (args.print or call.wants_json) and sys.stdout.isatty():
        from aimem.tui.launch import launch

        launch(call.store.acting_as(USER), query)
        return
    brief = call.store.briefs.compose(
        query, budget=args.budget, limit=args.limit, semantic=args.semantic
    )
    note_problems(call.store.warnings())
    if call.wants_json:
        call.print_memories(brief.memories)
    else:
        say(brief.text)
