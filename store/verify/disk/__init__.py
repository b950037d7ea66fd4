"""The working tree, the commits before it, and what happened in between."""
