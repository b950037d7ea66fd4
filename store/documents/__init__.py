"""Reads and edits the files that hold notes. It knows nothing of the store."""

# Raise this when the same file would be read differently, and every store mirrors afresh.
READER = 2
