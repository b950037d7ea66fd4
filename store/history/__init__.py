"""Reading and reverting events: log, undo, rollback and purge."""
