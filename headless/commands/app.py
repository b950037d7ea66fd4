"""`aimem-tui`, and `aimem` with no command: the app, or what it would tell an agent."""

from aimem.headless.call import Call
from aimem.headless.command import argument, command


@command(
    argument("query", nargs="*", metavar="QUERY", help="start with this search"),
    argument("--print", action="store_true", help="print the brief, or the matches for QUERY"),
    example='aimem-tui --print "how do we hash passwords"',
)
def app(call: Call) -> None:
    """Browse, verify and hand over your coding agents' memory."""
    call.print_memories(call.store.search(" ".join(call.args.query)))
