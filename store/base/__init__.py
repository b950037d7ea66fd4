"""Vocabulary and small tools that know nothing of the database."""
