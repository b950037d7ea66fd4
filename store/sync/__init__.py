"""Exchanges events with other devices through a git remote."""
