"""The SQLite files: connections, schema, rows and the disposable cache."""
