"""How Claude Code names the folder that holds a project's memory and transcripts."""

LONGEST_SLUG = 200  # A longer one is cut here, and a hash is added.


def slug(path: str) -> str:
    """The name of a project's folder. Claude Code works it out on UTF-16 code units."""
    data = path.encode("utf-16-be", "surrogatepass")
    units = [int.from_bytes(data[n : n + 2]) for n in range(0, len(data), 2)]
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in map(chr, units))
    if len(name) <= LONGEST_SLUG:
        return name
    hashed = 0
    for unit in units:
        hashed = (31 * hashed + unit) % 2**32
    hashed, digits = min(hashed, 2**32 - hashed), ""
    while hashed:
        hashed, digit = divmod(hashed, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:LONGEST_SLUG]}-{digits or 0}"
