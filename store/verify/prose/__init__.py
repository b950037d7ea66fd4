"""Reads a statement: its lines, their context, and what they mention."""
