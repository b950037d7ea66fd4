"""The base of every model."""

import peewee


class Table(peewee.Model):
    """Never bound to a database, as one process may hold several: `Database` runs its queries."""

    class Meta:
        legacy_table_names = False
