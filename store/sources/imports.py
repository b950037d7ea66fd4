"""Finds the `@path` imports in a file."""

import re
from typing import NamedTuple

from aimem.store.base.encoding import split_lines
from aimem.store.sources.markdown.tidying import prose_lines

_IMPORT = r"(?<![^\s(*])@((?:\\ |[^\s`*()\[\]<>\"',;]){1,500})"


class Import(NamedTuple):
    line: int
    target: str
    alone: bool  # Its line holds nothing else.


def find_imports(text: str) -> list[Import]:
    """Those outside code and comments. One that names no file is a mention or a package."""
    if "@" not in text or not re.search(_IMPORT, text):
        return []
    return [
        Import(number, target, line.strip(" \t-*") == found[0])
        for number, line in prose_lines(split_lines(text))
        if "@" in line
        for found in re.finditer(_IMPORT, re.sub(r"`[^`]*`", "``", line))
        if (target := found[1].replace("\\ ", " ").partition("#")[0].rstrip(".:!?"))
    ]
