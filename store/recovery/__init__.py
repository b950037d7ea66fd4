"""Diagnosis, backups, repair and purge: all that concerns the data folder as a whole."""
