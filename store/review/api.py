"""Verifying memories and files, and fixing what is certain."""

from aimem.store.context import Part


class Review(Part):
    """`store.review`"""
