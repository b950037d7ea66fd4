"""The brief, and answers to an agent's queries."""

from aimem.store.context import Part


class Briefs(Part):
    """`store.briefs`"""
