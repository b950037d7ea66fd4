"""Syncing with a remote, and the devices that are trusted."""

from aimem.store.context import Part


class Sync(Part):
    """`store.sync`"""
