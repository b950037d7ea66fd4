"""Checks memories against the disk and git's history."""
