"""Finds code fences, and mends the two slips that would swallow the rest of a page."""

import re
from typing import NamedTuple

from aimem.store.sources.markdown.document import Flaw

_FENCE = re.compile(r"([\s>]*+(?:(?:[-*+•]|\d{1,3}[.)])\s++)?)(`{3,}+(?!.*`)|~{3,}+)(.*)")
_LONGEST_MARK = 12
# Only a search that fails is wasted. After this many have, each looks at only as many fences.
_PATIENCE = 20


class _Fence(NamedTuple):
    row: int
    prefix: str
    mark: str
    info: str

    def answers(self, opener: "_Fence") -> bool:
        return self.mark.startswith(opener.mark[:_LONGEST_MARK])


def mend_fences(lines: list[str]) -> tuple[set[int], list[Flaw]]:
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
