"""Which workspace and checkout a directory belongs to."""
