"""`aimem purge`."""

from aimem.headless.call import Call, note, say_json
from aimem.headless.command import IDS, command
from aimem.store import Memory
from aimem.store.base.json_form import memory_json
from aimem.store.base.text import count_memories, one_line

_PREVIEW_WIDTH = 100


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
