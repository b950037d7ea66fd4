"""Reading and reverting events: log, undo and rollback."""
