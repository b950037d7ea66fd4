"""Drafting, sending and delivering handoffs."""

from aimem.store.context import Part


class Handoffs(Part):
    """`store.handoffs`"""
