"""`aimem workspace`."""

from aimem.headless.call import Call, note, say_json
from aimem.headless.command import argument, command
from aimem.store import InvalidInput
from aimem.store.base.text import count_memories


@command(
    argument(
        "action",
        nargs="?",
        default="list",
        choices=("list", "merge", "split"),
        help="default: list",
    ),
    argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="for merge, the other workspace's name, id or folder; for split, ids to take along",
    ),
    example="aimem workspace merge ../shop-fork",
)
def workspace(call: Call) -> None:
    """List workspaces, or correct a wrong guess.

    `merge` makes another workspace part of this one. `split` gives this clone a workspace of its
    own; memories stay behind unless they are named. Neither is undone by `aimem undo`.
    """
    if call.args.action == "merge":
        _merge(call)
    elif call.args.action == "split":
        _split(call)
    listed = call.store.workspaces.list()
    if call.wants_json:
        say_json([{**each._asdict(), "checkouts": [*map(str, each.checkouts)]} for each in listed])
        return
    rows = [
        (w.id, w.name + " (here)" * w.current, f"{w.memories:,}", ", ".join(map(str, w.checkouts)))
        for w in listed
    ]
    call.print_table(("Id", "Name", "Memories", "Checkouts"), rows)


def _merge(call: Call) -> None:
    if len(call.args.names) != 1:
        raise InvalidInput("Name the one workspace to merge. `aimem workspace list` shows them.")
    other = call.store.workspaces.find(call.args.names[0])
    here = call.store.checkout.workspace.name
    note(f"{other.name} ({other.id}, {count_memories(other.memories)}) would join {here}.")
    if call.agrees("Merge them?"):
        call.store.workspaces.merge(other.id)


def _split(call: Call) -> None:
    taken = count_memories(len(call.args.names))
    note(f"{call.store.root} would get a workspace of its own, with its files' notes and {taken}.")
    if call.agrees("Split it off?"):
        call.store.workspaces.split(call.args.names)
