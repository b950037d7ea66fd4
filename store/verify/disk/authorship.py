"""Finds the commit at which a line of a source file was written."""

import re
from functools import partial
from typing import NamedTuple

from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.revisions import Revisions, words_of
from aimem.store.verify.prose.lines import Line

_HEADER = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")
_NEIGHBOURS = 3


class Blame(NamedTuple):
    commit: str | None  # None for a line that is not committed.
    path: str  # The file that held the line then.


def _phrases(text: str, start: int, end: int) -> list[str]:
    subject = words_of(text[start:end])
    before = words_of(text[max(start - 80, 0) : start])[-_NEIGHBOURS:]
    after = words_of(text[end : end + 80])[:_NEIGHBOURS]
    sides = [side for side in (before + subject, subject + after) if side != subject]
    longest = max(map(len, sides), default=0)
    return [f" {' '.join(side)} " for side in sides or [subject] if len(side) >= longest - 1]


class Authorship:
    """Of one source file, as it is on disk."""

    def __init__(self, history: History, path: str) -> None:
        self._history, self._path = history, path
        self._lines = self._blame()
        history.ancestors.update(blame.commit for blame in self._lines.values() if blame.commit)

    @property
    def is_tracked(self) -> bool:
        return bool(self._lines)

    def is_committed(self, line: int) -> bool:
        return line in self._lines and self._lines[line].commit is not None

    def dates(self, revisions: Revisions, line: Line, start: int, end: int) -> list[str]:
        """When the line last changed, and since when those columns have stood among these words.

        Blame takes a rewrapped paragraph, a restyled bullet or a moved section for new statements.
        """
        commit, path = self._lines.get(line.number, Blame(None, self._path))
        last, raw = revisions.at(commit, path), line.raw.encode(errors="replace").strip()
        if last and commit:
            last = revisions.origin(last, raw)
            commit = last.commit
        says = partial(revisions.says, _phrases(line.text, start, end))
        first = [revisions.oldest(last, raw, says).commit] if last and says(last.blob) else []
        return [commit or self._history.head, *first]

    def _blame(self) -> dict[int, Blame]:
        # The configured list of commits to ignore may name a file that this checkout lacks.
        # -C would triple the time, and `dates` follows a line from file to file anyway.
        options = ("--incremental", "-w", "-M", "--no-textconv", "--no-ignore-revs-file")
        lines: dict[int, Blame] = {}
        header = None
        for row in (self._history.git.run("blame", *options, "--", self._path) or "").split("\n"):
            if row.startswith("filename ") and header:
                commit, first, count = header[1], int(header[2]), int(header[3])
                # git quotes a name that has a quote or a backslash in it.
                path = self._path if row.endswith('"') else row.removeprefix("filename ")
                blame = Blame(commit if commit.strip("0") else None, path)
                lines |= dict.fromkeys(range(first, first + count), blame)
            header = _HEADER.fullmatch(row) or header
        return lines
