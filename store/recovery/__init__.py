"""Diagnosis, backups and repair."""
