"""Brings Markdown as people write it to a form that a CommonMark parser reads as it was meant.

Every line keeps its place, so what the parser finds can be traced to the file. Rows count from 0
and lines from 1.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from aimem.store.base.text import BRIEF_BEGIN, BRIEF_END, without_colours
from aimem.store.documents.front_matter import Flaw, FrontMatter, read_front_matter

# What a row holds, when that is nothing for the parser.
Aside = Literal["front_matter", "comment", "tag", "brief", "conflict"]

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
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)(?:\s[^<>]*+)?>")
# Such tags lay a page out. Any other, such as <bad-example>, says something of what it holds.
_LAYOUT_TAGS = re.compile(
    r"(?i)a|b|i|p|br|hr|div|span|center|img|picture|source|video|sub|sup|pre|code|section|summary"
    r"|blockquote|table|thead|tbody|tr|td|th|ul|ol|li|h[1-6]"
)
_CONFLICT_MARK = re.compile(r"(<{7,}+|\|{7,}+|>{7,}+)(?: .*)?|(={7,}+)\s*+")

_FENCE = re.compile(r"([\s>]*+(?:(?:[-*+•]|\d{1,3}[.)])\s++)?)(`{3,}+(?!.*`)|~{3,}+)(.*)")
_LONGEST_MARK = 12
# Only a search that fails is wasted. After this many have, each looks at only as many fences.
_PATIENCE = 20


class Tag(NamedTuple):
    """A pair of tags on lines of their own, and what the first says of the lines between."""

    label: str
    line: int
    end_line: int


class Tidied(NamedTuple):
    lines: list[str]
    asides: dict[int, Aside]  # By row.
    front: FrontMatter
    tags: list[Tag]
    conflicts: list[range]  # Lines.
    flaws: list[Flaw]


def tidy(shown: Sequence[str], *, has_front_matter: bool = True) -> Tidied:
    lines = [without_colours(line).replace("\0", "") for line in shown]
    asides: dict[int, Aside] = {}
    conflicts, flaws = _find_conflicts(lines, asides)
    front = read_front_matter(lines) if has_front_matter else FrontMatter({})
    _set_aside(lines, asides, range(front.length), "front_matter")
    flaws += _blank_briefs(lines, asides)
    fenced, unclosed = _mend_fences(lines)
    flaws += unclosed + _blank_comments(lines, asides, fenced)
    tags = _pair_tags(lines, fenced)
    for row, line in enumerate(lines):
        if row in fenced:
            continue
        if summary := _SUMMARY.fullmatch(line):
            lines[row] = _summary_label(summary)
        elif hashes := _UNSPACED_HEADING.match(line):
            lines[row] = f"{hashes[0]} {line[hashes.end() :]}"
        elif _ONLY_TAGS.fullmatch(line):
            _set_aside(lines, asides, range(row, row + 1), "tag")
        else:  # The parser drops what is nested too deeply, and all that follows it.
            lines[row] = _DEEPEST_QUOTE.sub("", line.replace("\xa0", " ").lstrip("\ufeff"))
    _unify_bullets(lines, fenced)
    return Tidied(lines, asides, front, tags, conflicts, sorted([*front.flaws, *flaws]))


def prose_lines(lines: list[str]) -> list[tuple[int, str]]:
    """The numbered lines that lie outside fences and briefs, without their comments."""
    _blank_briefs(lines, {})
    fenced, _ = _mend_fences(lines)
    _blank_comments(lines, {}, fenced)
    return [(row + 1, line) for row, line in enumerate(lines) if row not in fenced]


def _set_aside(lines: list[str], asides: dict[int, Aside], rows: range, kind: Aside) -> None:
    for row in rows:
        lines[row], asides[row] = "", kind


def _find_conflicts(lines: list[str], asides: dict[int, Aside]) -> tuple[list[range], list[Flaw]]:
    """Sets git's markers aside. Those that lie within one fence are a sample of a conflict."""
    found: list[list[int]] = []  # The rows of each conflict's markers.
    is_open = False
    for row, line in enumerate(lines):
        if _CONFLICT_MARK.fullmatch(line) and (is_open or line[0] == "<"):
            if line[0] == "<":
                found.append([])
            found[-1].append(row)
            is_open = line[0] != ">"
    found = [marks for marks in found if len(marks) > 1]
    fenced = _mend_fences(list(lines))[0] if found else set()
    conflicts = []
    for marks in found:
        if fenced.issuperset(range(marks[0], marks[-1] + 1)):
            continue
        if lines[marks[-1]][0] == ">":
            stop = marks[-1] + 1
        else:  # Half resolved: the other side runs on to the next blank line.
            marks = marks[:2]
            stop = next((n for n in range(marks[1], len(lines)) if not lines[n]), len(lines))
        conflicts.append(range(marks[0] + 1, stop + 1))
        for row in marks:
            _set_aside(lines, asides, range(row, row + 1), "conflict")
    cause = "A merge conflict runs from here to line {}. Resolve it: neither side is served."
    return conflicts, [Flaw(span.start, cause.format(span[-1])) for span in conflicts]


def _pair_tags(lines: Sequence[str], fenced: set[int]) -> list[Tag]:
    opened: dict[str, list[tuple[int, str]]] = {}
    tags = []
    for row, line in enumerate(lines):
        if "<" not in line or row in fenced:
            continue
        summary = _SUMMARY.fullmatch(line)
        for found in _TAG.finditer(line) if summary or _ONLY_TAGS.fullmatch(line) else ():
            name = found[2].lower()
            if not found[1] and not found[0].endswith("/>") and not _LAYOUT_TAGS.fullmatch(name):
                opened.setdefault(name, []).append((row, "" if name == "details" else found[0]))
            elif found[1] and opened.get(name):
                start, label = opened[name].pop()
                tags.append(Tag(label, start + 1, row + 1))
        if summary and (details := opened.get("details")):
            details[-1] = (details[-1][0], _summary_label(summary))
    return sorted(tags, key=lambda tag: tag.line)


def _summary_label(summary: re.Match[str]) -> str:
    return re.sub(r"</?\w++>", "", summary[1]).strip().rstrip(": ") + ":"


def _blank_briefs(lines: list[str], asides: dict[int, Aside]) -> list[Flaw]:
    start = None
    for row, line in enumerate(lines):
        if line.strip() == BRIEF_BEGIN and start is None:
            start = row
        elif line.strip() == BRIEF_END and start is not None:
            _set_aside(lines, asides, range(start, row + 1), "brief")
            start = None
    if start is None:
        return []
    return [Flaw(start + 1, f"This brief has no end, so it was read as notes. Add {BRIEF_END}.")]


def _blank_comments(lines: list[str], asides: dict[int, Aside], fenced: set[int]) -> list[Flaw]:
    last_end = max((row for row, line in enumerate(lines) if "-->" in line), default=-1)
    flaws = []
    inside = False
    for row, line in enumerate(lines):
        if inside or ("<!--" in line and row not in fenced):
            lines[row], inside = _without_comments(line, inside)
            if inside and row >= last_end:
                lines[row], inside = line, False
                flaws.append(Flaw(row + 1, "This comment is never closed. Add --> where it ends."))
            elif not lines[row].strip():
                asides.setdefault(row, "comment")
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


class _Fence(NamedTuple):
    row: int
    prefix: str
    mark: str
    info: str

    def answers(self, opener: "_Fence") -> bool:
        return self.mark.startswith(opener.mark[:_LONGEST_MARK])


def _mend_fences(lines: list[str]) -> tuple[set[int], list[Flaw]]:
    """Changes lines in place, but never their count. Gives the rows that lie in fences."""
    fences = [
        _Fence(row, found[1], found[2], found[3].strip())
        for row, line in enumerate(lines)
        if (found := _FENCE.match(line))
    ]
    fenced: set[int] = set()
    flaws: list[Flaw] = []
    for n, opener in enumerate(fences):
        if opener.row in fenced:
            continue
        stop, nested = _end_of(fences, n, len(fences) if len(flaws) < _PATIENCE else _PATIENCE)
        if stop and not stop.info:
            end = stop.row
            for fence in (opener, stop) if nested else ():
                lines[fence.row] = fence.prefix + opener.mark + opener.mark[0] + fence.info
        else:
            end = _close(lines, opener, stop.row if stop else len(lines))
            cause = f"This code fence is never closed, so it was read to line {end + 1}."
            mark = opener.mark[:_LONGEST_MARK]
            flaws.append(Flaw(opener.row + 1, f"{cause} Add a line {mark} where it ends."))
        fenced.update(range(opener.row, end + 1))
    return fenced, flaws


def _end_of(fences: list[_Fence], n: int, reach: int) -> tuple[_Fence | None, bool]:
    """The fence that closes this one or opens the next, and whether others nest before it."""
    opener = fences[n]
    # With an even count, no fence is missing, and one that opens within another is nested.
    may_nest = opener.info.lower() in ("markdown", "md", "mdx") or len(fences) % 2 == 0
    inside = nested = False
    for fence in map(fences.__getitem__, range(n + 1, min(n + reach, len(fences)))):
        if not fence.answers(opener) or len(fence.prefix) > len(opener.prefix) + 3:
            continue
        if inside and not fence.info:
            inside = False
        elif fence.info and may_nest and not inside:
            inside = nested = True
        else:
            return fence, nested
    return None, False


def _close(lines: list[str], opener: _Fence, limit: int) -> int:
    """Ends the fence at its first blank line, and gives its last row."""
    for row in range(opener.row + 1, limit):
        if not lines[row].strip():
            lines[row] = re.sub(r"[^\s>]", " ", opener.prefix) + opener.mark
            return row
    return limit - 1
