"""Reads code, manifests and task files. Nothing is ever run."""
