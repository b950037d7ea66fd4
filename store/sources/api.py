"""The source files: what they are, what is wrong with them, and changes to them."""

from aimem.store.context import Part


class Sources(Part):
    """`store.sources`"""
