"""Small modal screens that ask one question."""
