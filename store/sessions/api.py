"""What hooks capture from an agent's session, and what they tell it."""

from aimem.store.context import Part


class Sessions(Part):
    """`store.sessions`"""
