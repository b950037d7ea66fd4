"""How results look as text and as Markdown."""
