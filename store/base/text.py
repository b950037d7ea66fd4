"""Keeps people's text plain text."""

import re

from aimem.store.base.limits import byte_size

# C0 but tab and newline, DEL, C1, line separators, bidi overrides, surrogates and invisible tags.
_CONTROLS = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_CUT = "\n[…]\n"


def printable(text: str) -> str:
    """The text with everything that a terminal would obey replaced by a visible mark."""
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(_CONTROLS, "\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1].rstrip() + "…"


def without_colours(output: str) -> str:
    return re.sub(_ESCAPE_SEQUENCE, "", output) if "\x1b" in output else output


def head_and_tail(text: str, size: int) -> str:
    """At most `size` bytes of the text, cut in the middle."""
    if byte_size(text) <= size:
        return text
    data, half = text.encode(errors="replace"), max((size - byte_size(_CUT)) // 2, 1)
    return data[:half].decode(errors="ignore") + _CUT + data[-half:].decode(errors="ignore")


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def count_memories(count: int) -> str:
    return plural(count, "memory", "memories")
