"""The references in a memory. A mirrored one is read in its file, where its context is."""

import os
import posixpath
from collections.abc import Iterable

from aimem.store.base import limits
from aimem.store.base.encoding import decode, split_lines
from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.prose.lines import Line, read_lines
from aimem.store.verify.prose.mentions import is_said_absent
from aimem.store.verify.resolver import Reference

_MOST_REFERENCES = 900


class Reading:
    """Reads each source file once."""

    def __init__(self, ctx: Context) -> None:
        self._root = ctx.root
        self._files: dict[str, list[Line]] = {}

    def lines(self, memory: Memory) -> list[Line]:
        if memory.source is None:
            return read_lines(split_lines(memory.text))
        path, first, last = memory.source
        if path not in self._files:
            self._files[path] = read_lines(self._read(path), posixpath.dirname(path))
        return self._files[path][first - 1 : last]

    def references(self, memory: Memory) -> list[Reference]:
        found = references_in(self.lines(memory))
        if memory.is_global:  # It speaks of no one checkout, but its links lead somewhere.
            return [reference for reference in found if reference.kind == "link"]
        return found

    def _read(self, path: str) -> list[str]:
        try:
            if not os.path.isfile(self._root / path):
                return []
            with open(self._root / path, "rb") as file:
                return split_lines(decode(file.read(limits.SOURCE.size)).text)
        except (OSError, ValueError, InvalidInput):
            return []


def references_in_text(text: str) -> list[Reference]:
    return references_in(read_lines(split_lines(text)))


def references_in(lines: Iterable[Line]) -> list[Reference]:
    found: list[Reference] = []
    for line in lines:
        for resolver in RESOLVERS.values() if line.text and not line.ignored else ():
            for reference in resolver.references(line):
                if len(found) == _MOST_REFERENCES:
                    return found
                if not _is_denied(reference, line):
                    found.append(reference)
    return found


def _is_denied(reference: Reference, line: Line) -> bool:
    if line.mode != "prose" and reference.start < line.comment_start:
        return False
    # The whole of `a::b()` or `make test` is denied, not only its first word.
    around = [(s.start, s.end) for s in line.spans if s.start <= reference.start < s.end]
    start, end = around[0] if around else (reference.start, reference.end)
    before = f"{line.lead[-100:]} {line.text[max(start - 100, 0) : start]}".lstrip()
    return is_said_absent(before, line.text[end : end + 100])
