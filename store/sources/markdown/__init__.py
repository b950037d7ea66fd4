"""Reads Markdown, as people write it, into statements."""
