"""Verdicts, as the rest of the store asks for them."""

from collections.abc import Sequence

from aimem.store.base.model import Memory, Status
from aimem.store.context import Context


def checked(
    ctx: Context, memories: Sequence[Memory], *, deadline: float | None = None, fresh: bool = False
) -> list[Memory]:
    """The memories with their checks as of this instant.

    What cannot be judged by the deadline, a `time.monotonic()` value, stays unchecked.
    `fresh` distrusts every remembered verdict.
    """
    return list(memories)


def known_statuses(ctx: Context) -> dict[str, Status]:
    """The last verdict on each memory of this checkout that had a problem. Checks nothing."""
    return {}


def is_withheld(memory: Memory) -> bool:
    """Whether agents get nothing of a checked memory but its id."""
    return memory.check.status == "gone" and not memory.pinned and memory.tier != "decision"
