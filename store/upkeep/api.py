"""Upkeep, failures, the prune queue and the overview."""

from aimem.store.context import Part


class Upkeep(Part):
    """`store.upkeep`"""
