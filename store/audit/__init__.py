"""Finds the prose that the code may have left behind, and keeps what a reader says of it."""
