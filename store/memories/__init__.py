"""The rules for adding and curating memories."""
