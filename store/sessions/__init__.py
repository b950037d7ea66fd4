"""Agents' sessions: what hooks capture from them, and tell them."""
