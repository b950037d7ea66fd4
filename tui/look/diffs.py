"""Differences, readable without colour: signs on lines, strike and underline on words."""

import re
from collections.abc import Iterator
from itertools import groupby

from textual.content import Content

from aimem.store.history import diff_words
from aimem.tui.look.text import MUTED, plain

_LINE_STYLES = {"+": "$success", "-": "$error", "@": MUTED, "\\": MUTED}


def word_diff(before: str, after: str) -> Content:
    """One text, with what went struck out and what came underlined."""
    drawn: list[Content] = []
    old = new = ""
    for kind, piece in [*diff_words(before, after), ("same", "")]:
        # A space between two changes joins them, so that a phrase is replaced as one.
        if kind != "same" or (piece == " " and old and new):
            old, new = old + piece * (kind != "added"), new + piece * (kind != "removed")
            continue
        gap = " " if old and new and not old.endswith(" ") else ""
        drawn += [plain(old, "strike $error") + gap, plain(new, "underline $success"), plain(piece)]
        old = new = ""
    return Content("").join(drawn)


def contrasted(before: str, after: str, stress: str) -> tuple[Content, Content]:
    """Both texts, with the words in which they differ stressed."""
    pieces = diff_words(before, after)

    def without(other: str) -> Content:
        own = ((kind, piece) for kind, piece in pieces if kind != other)
        return Content("").join(
            plain(piece, "" if kind == "same" else stress) for kind, piece in own
        )

    return without("added"), without("removed")


def unified(diff: str) -> list[Content]:
    """The lines of a unified diff. Where lines were reworded, the changed words stand out."""
    rows = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    drawn: list[Content] = []
    for is_edit, run in groupby(_without_headers(rows), lambda row: row[:1] in ("+", "-")):
        together = list(run)
        drawn += _edited(together) if is_edit else map(_diff_line, together)
    return drawn


def _without_headers(rows: list[str]) -> Iterator[str]:
    """Each `---` and `+++` pair becomes one line that names the file, behind a NUL."""
    old_name = None
    for row, following in zip(rows, [*rows[1:], ""], strict=True):
        if old_name is not None:
            name = old_name if row.endswith("/dev/null") else row[4:]
            yield "\0" + re.sub(r"^[ab]/", "", name)
            old_name = None
        elif row.startswith("--- ") and following.startswith("+++ "):
            old_name = row[4:]
        elif not row.startswith(("diff --git ", "index ")):
            yield row


def _diff_line(row: str) -> Content:
    if row.startswith("\0"):
        return plain(row[1:], "bold $primary")
    return plain(row, _LINE_STYLES.get(row[:1], ""))


def _edited(rows: list[str]) -> list[Content]:
    removed = [row[1:] for row in rows if row[0] == "-"]
    added = [row[1:] for row in rows if row[0] == "+"]
    if len(removed) != len(added):
        return [_diff_line(row) for row in rows]
    pairs = [contrasted(*pair, "bold underline") for pair in zip(removed, added, strict=True)]
    return [
        (sign + pair[side]).stylize_before(_LINE_STYLES[sign])
        for side, sign in enumerate("-+")
        for pair in pairs
    ]
