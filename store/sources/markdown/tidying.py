"""Brings loosely written Markdown to the form that a CommonMark parser reads as it was meant.

Every line keeps its number, so what the parser finds can be traced to the file.
"""

import re

from aimem.store.sources import markers
from aimem.store.sources.markdown.document import Flaw
from aimem.store.sources.markdown.fences import mend_fences

BULLET = re.compile(
    r"(?P<indent>\s*+)(?P<mark>[-*+•◦▪▫■●○‣⁃·–—]|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{2,4})\)"
    r"|(?:\d{1,3}(?:\.\d{1,2}){0,3}|[a-zA-Z]|[ivx]{2,4})\.)\s++(?=\S)"
)
_FIRST_MARKS = ("1", "a", "A", "i")
_RULE = re.compile(r"\s*+([-*_])(?:\s*+\1){2,}+\s*+")
_UNSPACED_HEADING = re.compile(r"#{1,6}(?=[A-Z][a-z])")
_ONLY_TAGS = re.compile(r"(?:\s*+</?[A-Za-z][\w-]*+(?:\s[^<>]*+)?/?>)++\s*+")
_SUMMARY = re.compile(r"\s*+(?:<details>\s*+)?<summary>(.*)</summary>\s*+")
_CODE_OR_COMMENT = re.compile(r"`[^`]*+`|<!--")
_DEEPEST_QUOTE = re.compile(r"^(?:\s*+(?:>|[-*+]\s|\d{1,9}[.)]\s)){8,}+")
_DEEPEST_INDENT = 32


def tidy(lines: list[str]) -> list[Flaw]:
    """Changes the lines in place."""
    flaws = blank_briefs(lines)
    fenced, unclosed = mend_fences(lines)
    flaws += unclosed + _blank_comments(lines, fenced)
    for row, line in enumerate(lines):
        if row in fenced:
            continue
        if summary := _SUMMARY.fullmatch(line):
            lines[row] = re.sub(r"</?\w++>", "", summary[1]).rstrip(": ") + ":"
        elif hashes := _UNSPACED_HEADING.match(line):
            lines[row] = f"{hashes[0]} {line[hashes.end() :]}"
        elif _ONLY_TAGS.fullmatch(line):
            lines[row] = ""
        else:  # The parser drops what is nested too deeply, and all that follows it.
            lines[row] = _DEEPEST_QUOTE.sub("", line.replace("\xa0", " ").lstrip("\ufeff"))
    _unify_bullets(lines, fenced)
    return sorted(flaws)


def prose_lines(lines: list[str]) -> list[tuple[int, str]]:
    """The numbered lines that lie outside fences and briefs, without their comments."""
    blank_briefs(lines)
    fenced, _ = mend_fences(lines)
    _blank_comments(lines, fenced)
    return [(row + 1, line) for row, line in enumerate(lines) if row not in fenced]


def blank_briefs(lines: list[str]) -> list[Flaw]:
    start = None
    for row, line in enumerate(lines):
        if line.strip() == markers.BEGIN and start is None:
            start = row
        elif line.strip() == markers.END and start is not None:
            lines[start : row + 1] = [""] * (row + 1 - start)
            start = None
    if start is None:
        return []
    return [Flaw(start + 1, f"This brief has no end, so it was read as notes. Add {markers.END}.")]


def _blank_comments(lines: list[str], fenced: set[int]) -> list[Flaw]:
    last_end = max((row for row, line in enumerate(lines) if "-->" in line), default=-1)
    flaws = []
    inside = False
    for row, line in enumerate(lines):
        if inside or ("<!--" in line and row not in fenced):
            lines[row], inside = _without_comments(line, inside)
            if inside and row >= last_end:
                lines[row], inside = line, False
                flaws.append(Flaw(row + 1, "This comment is never closed. Add --> where it ends."))
    return flaws


def _without_comments(line: str, inside: bool) -> tuple[str, bool]:
    """The line's other text, and whether a comment is still open at its end."""
    kept: list[str] = []
    position = 0
    while True:
        if inside:
            end = line.find("-->", position)
            if end < 0:
                return "".join(kept).rstrip(), True
            position = end + len("-->")
        found = _CODE_OR_COMMENT.search(line, position)
        if not found:
            return ("".join(kept) + line[position:]).rstrip(), False
        inside = found[0] == "<!--"
        kept.append(line[position : found.start() if inside else found.end()])
        position = found.end()


def _unify_bullets(lines: list[str], fenced: set[int]) -> None:
    """Every marker becomes a dash, and each level of a list is indented by two spaces."""
    levels: list[int] = []  # The indentation, as written, of each item that is still open.
    before = ""
    shift = 0
    for row, line in enumerate(lines):
        indent = _indentation(line)
        in_fence = row in fenced and row - 1 in fenced and not _opens_after(before, line)
        bullet = None if in_fence or _RULE.fullmatch(line) else BULLET.match(line)
        if bullet and (levels or _may_open_list(bullet["mark"], before)):
            # One space more is a slip, or a number set flush right, and no new level.
            levels = [level for level in levels if level < indent - 1][: _DEEPEST_INDENT // 2]
            lines[row] = "  " * len(levels) + "- " + line[bullet.end() :]
            levels.append(indent)
            shift = 2 * len(levels) - len(line[: bullet.end()].expandtabs(4))
        elif levels and line.strip():
            if not in_fence and (not before.strip() or row in fenced or line.startswith("#")):
                levels = [level for level in levels if level < indent - 1]
                shift = 2 * len(levels) - indent
            if levels:
                lines[row] = " " * max(indent + shift, 2 * len(levels) * in_fence) + line.lstrip()
        before = line


def _opens_after(before: str, line: str) -> bool:
    """Whether a fence opens on the line after another one closed."""
    return before.strip() == "```" and "```" in line and line.strip() != "```"


def _may_open_list(mark: str, before: str) -> bool:
    """A wrapped line of prose may well begin with a dash or a number."""
    mid_sentence = before.strip() and not before.startswith("#") and before.rstrip()[-1] not in ":*"
    return not mid_sentence or mark.strip("().") in _FIRST_MARKS or mark in "-*+•◦▪●"


def _indentation(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))
