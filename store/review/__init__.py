"""Settling findings: verifying files, and fixes that reach the source."""
