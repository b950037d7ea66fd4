"""The lines that enclose a brief. Mirroring and import skip whatever lies between them."""

BEGIN = "<!-- aimem:begin -->"
END = "<!-- aimem:end -->"
