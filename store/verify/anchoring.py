"""Records how a memory's references resolve at the moment it is written or confirmed."""

from collections.abc import Sequence

from aimem.store.base.model import Anchor, Memory
from aimem.store.context import Context


def record_anchors(ctx: Context, text: str, given: Sequence[str] = ()) -> tuple[Anchor, ...]:
    """The anchors of a new memory: those given as `PATH[:SYMBOL|:FROM-TO]`, and those inferred."""
    from aimem.store.verify.recording import record

    return record(ctx, text, given)


def reanchor(
    ctx: Context, memory: Memory, text: str, *, confirmed: bool = False
) -> tuple[Anchor, ...]:
    """The anchors of a memory that is reworded as `text`, or confirmed as still true."""
    from aimem.store.verify.recording import reword, vouch

    return vouch(ctx, memory) if confirmed else reword(ctx, memory, text)
