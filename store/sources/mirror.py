"""Keeps the mirrored statements equal to the source files."""

from aimem.store.context import Context


def refresh(ctx: Context) -> None:
    """Mirror what changed. Every read calls this, so finding nothing costs a few stat calls."""
