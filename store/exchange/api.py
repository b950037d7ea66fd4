"""Import and export."""

from aimem.store.context import Part


class Exchange(Part):
    """`store.exchange`"""
