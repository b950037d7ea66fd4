"""The commands that only read: the app or its brief, `query`, `locate` and `completions`."""

import sys

from aimem.headless.call import Call, argument, command, count, note, note_problems, say, say_json
from aimem.store.base.model import USER
from aimem.store.base.settings import Home
from aimem.store.base.text import one_line

_PLACES = ("data", "store", "backups", "settings", "themes")


@command(
    argument("query", nargs="*", metavar="QUERY", help="words, phrases and filters to search for"),
    argument("--print", action="store_true", help="print the brief, or the matches for QUERY"),
    argument("--limit", type=count, metavar="N", help="print at most this many memories"),
    argument("--budget", type=count, metavar="TOKENS", help="print at most this many tokens"),
    argument("--semantic", action="store_true", help="match QUERY by meaning too, when printing"),
    argument("--path", help="print what bears on this file or folder"),
    argument("--explain", action="store_true", help="print why each line is there"),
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
    if not (args.print or args.path or args.explain or call.wants_json) and sys.stdout.isatty():
        from aimem.tui import launch

        launch(call.store.acting_as(USER), query)
        return
    brief = call.store.briefs.compose(
        query,
        budget=args.budget,
        limit=args.limit,
        semantic=args.semantic,
        path=args.path,
        explain=args.explain,
    )
    note_problems(call.store.warnings())
    if call.wants_json:
        call.print_memories(brief.memories)
    else:
        say(brief.text)


@command(
    argument("query", nargs="*", metavar="QUERY", help="words, phrases and filters"),
    argument("--topic", help="only this topic or task"),
    argument("--tier", help="only facts, decisions or ephemera"),
    argument("--limit", type=count, default=10, metavar="N", help="default 10; 0 for no limit"),
    argument("--all", action="store_true", help="also stale and inactive memories"),
    argument("--everywhere", action="store_true", help="search every workspace"),
    argument("--semantic", action="store_true", help="search by meaning too"),
    argument("--explain", action="store_true", help="say why each result ranks where it does"),
    example="aimem query --topic auth-migration --limit 3 --format json",
)
def query(call: Call) -> None:
    """Search the memories, best match first."""
    args = call.args
    if args.semantic:
        with call.progress("Embedding") as progress:
            reason = call.store.meaning.prepare(progress).reason
        if reason:
            note(reason)
    found = call.store.search(
        " ".join(args.query),
        limit=args.limit,
        topic=args.topic,
        tier=args.tier,
        everything=args.all,
        semantic=args.semantic,
        explain=args.explain,
        everywhere=args.everywhere,
    )
    note_problems(call.store.warnings())
    call.print_memories(found, everywhere=args.everywhere)
    rivals = {} if call.wants_json else call.store.rivals(found)
    note_problems(
        [
            f"{memory.id} is in conflict with {rival.id}: “{one_line(rival.text, 100)}”."
            for memory in found
            for rival in rivals.get(memory.id, ())
        ]
    )
    if not found and not call.wants_json:
        note("Nothing matched." + ("" if args.all else " --all adds stale and inactive memories."))


@command(
    argument("what", nargs="?", choices=_PLACES, help="print just this path"),
    example="aimem locate settings",
)
def locate(call: Call) -> None:
    """Show where data, settings and themes live."""
    home, what = Home.find(call.args.home), call.args.what
    places = {name: str(getattr(home, name)) for name in ([what] if what else _PLACES)}
    if call.wants_json:
        say_json(places)
    elif what:
        say(places[what])
    else:
        call.print_table(("What", "Where"), list(places.items()))


@command(
    argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete in"),
    example="aimem completions fish > ~/.config/fish/completions/aimem.fish",
)
def completions(call: Call) -> None:
    """Print a completion script for your shell."""
    import shtab

    print(shtab.complete(call.whole_parser(), call.args.shell))
