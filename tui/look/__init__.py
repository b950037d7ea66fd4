"""How things are drawn: themes, safe text, code, diffs and charts."""
