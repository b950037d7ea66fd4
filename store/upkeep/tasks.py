"""Starting, finishing and listing tasks."""

from aimem.store.context import Part


class Tasks(Part):
    """`store.tasks`"""
