"""Undo, which is the same on every screen."""

from aimem.store import Refused
from aimem.store.history import Reversal, describe_reversal
from aimem.tui.host import Host


async def undo_latest(app: Host) -> Reversal:
    reversal = await app.call(lambda: app.store.history.undo())
    if reversal is None:
        raise Refused("There is nothing of yours to undo in this workspace.")
    say_reversed(app, f"Undid {reversal.label}", reversal)
    return reversal


def say_reversed(app: Host, opening: str, reversal: Reversal) -> None:
    left = "".join(f" Left alone: {sentence.rstrip('.')}." for sentence in reversal.skipped[:3])
    app.say(f"{opening}: {describe_reversal(reversal)}.{left}", "note" if left else "done")
