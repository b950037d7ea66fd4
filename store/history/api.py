"""Events as people read them, and taking them back."""

from aimem.store.context import Part


class History(Part):
    """`store.history`"""
