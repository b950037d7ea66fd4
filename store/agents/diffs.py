"""The diff of a small change to what may be a very large file."""

import re
from difflib import unified_diff

_CONTEXT = 2


def unified(before: str, after: str, old_name: str, new_name: str) -> str:
    """Only the stretch that differs is compared: difflib takes seconds over a megabyte of JSON."""
    old, new = before.splitlines(), after.splitlines()
    head = max(_alike(old, new) - _CONTEXT, 0)
    old, new = old[head:], new[head:]
    tail = max(_alike(old[_CONTEXT:][::-1], new[_CONTEXT:][::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    return "\n".join(
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        if line.startswith("@@")
        else line
        for line in unified_diff(old, new, old_name, new_name, n=_CONTEXT, lineterm="")
    )


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines the two open with in common."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(old), len(new)))
