"""Listing workspaces, and correcting a wrong guess."""

from aimem.store.context import Part


class Workspaces(Part):
    """`store.workspaces`"""
