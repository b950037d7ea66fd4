"""Long lists of memories, a page at a time, with their counts and neighbours."""

from aimem.store.context import Part


class Browser(Part):
    """`store.browser`"""
