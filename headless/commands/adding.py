"""`aimem add`."""

import sys
from contextlib import suppress

from aimem.headless.call import Call
from aimem.headless.command import argument, command
from aimem.store import InvalidInput
from aimem.store.base import limits
from aimem.store.base.encoding import decode
from aimem.store.base.model import parse_tier

TIER = argument("--tier", metavar="TIER", help="fact, decision or ephemera")
WHY = argument("--why", metavar="TEXT", help="the rationale")
TOPIC = argument("--topic", action="append", help="a topic; repeat it for more")
TASK = argument("--task", help="the task that it belongs to")


def read_text(given: str, limit: limits.Limit = limits.MEMORY) -> str:
    """The argument itself or, for `-`, standard input."""
    if given != "-":
        return given
    content = sys.stdin.buffer.read(limit.size + 1)
    limit.enforce(len(content))
    if limit is limits.OUTPUT:  # A command may print anything, and its failure still counts.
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

    It is a fact unless told otherwise. Adding known text gives the same memory, active again.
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
        read_text(args.text, limits.OUTPUT),
        topics=args.topic or (),
        task=args.task,
        ttl=args.ttl,
    )
    call.print_changed([failure.memory, *filter(None, [failure.lesson])])
