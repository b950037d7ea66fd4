"""Search by meaning: its state, and embedding ahead of need."""

from aimem.store.context import Part


class Meaning(Part):
    """`store.meaning`"""
