"""The commands that show or change memories by id."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aimem.headless.call import Call, say_json
from aimem.headless.command import ID, IDS, argument, command
from aimem.headless.commands.adding import TASK, TIER, WHY, read_text
from aimem.headless.views.memories import print_in_full
from aimem.store import InvalidInput
from aimem.store.base.json_form import memory_json
from aimem.store.base.model import RELATIONS

if TYPE_CHECKING:
    from aimem.store.sources.api import Plan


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


def _write(call: Call, plan: Plan) -> None:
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


@command(IDS, example="aimem confirm ctx_7k2m")
def confirm(call: Call) -> None:
    """Vouch that memories are still true.

    That re-anchors them, and silences their findings until the disk changes again.
    """
    call.print_changed(call.store.confirm(*call.args.ids))


@command(
    IDS,
    argument("--in", dest="after", metavar="DURATION", help="later: after 7d, say, or on a date"),
    argument("--write", action="store_true", help="take their lines out of their source files too"),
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
