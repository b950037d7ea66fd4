"""The schema as Peewee models, a module for each area."""
