"""Tells what a session said from what we told it."""

from aimem.store.sources.markers import BEGIN, END


def without_briefs(text: str) -> str:
    """The text without any brief that was pasted into it or quoted back."""
    first, *rest = text.split(BEGIN)
    return first + "".join(part.partition(END)[2] for part in rest)
