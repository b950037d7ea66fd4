"""Finds, splits, mirrors and edits the files that agents read."""
