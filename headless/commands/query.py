"""`aimem query`."""

from aimem.headless.call import Call, note, note_problems
from aimem.headless.command import argument, command, count


@command(
    argument("query", nargs="*", metavar="QUERY", help="words, phrases and filters"),
    argument("--topic", help="only this topic or task"),
    argument("--tier", help="only facts, decisions or ephemera"),
    argument("--limit", type=count, default=10, metavar="N", help="default 10; 0 for no limit"),
    argument("--all", action="store_true", help="also stale and inactive memories"),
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
    )
    note_problems(call.store.warnings())
    call.print_memories(found)
    if not found and not call.wants_json:
        note("Nothing matched." + ("" if args.all else " --all adds stale and inactive memories."))
