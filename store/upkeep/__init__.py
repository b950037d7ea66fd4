"""Keeps the store small: tasks, lessons, decay and the prune queue."""
