"""Finds the commit at which a line of a source file was written."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from aimem.store.verify.disk.history import History

_HEADER = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")
_WORD = re.compile(r"[^\W_]+")
_NEIGHBOURS = 3


class Blame(NamedTuple):
    commit: str | None  # None for a line that is not committed.
    path: str  # The file that held the line then.


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Authorship:
    """Of one source file, as it is on disk."""

    def __init__(self, history: History, path: str) -> None:
        self._history, self._path = history, path
        self._wording: dict[tuple[str, str], str] = {}
        self._lines = self._blame()
        self._versions = {path: history.versions(path) if self._lines else []}
        history.ancestors.update(blame.commit for blame in self._lines.values() if blame.commit)

    @property
    def is_tracked(self) -> bool:
        return bool(self._lines)

    def last_changed(self, line: int) -> str | None:
        blame = self._lines.get(line)
        return blame.commit if blame else None

    def first_written(self, line: int, text: str, start: int, end: int) -> str | None:
        """The oldest commit since which the file has said `text[start:end]` among these words.

        Blame takes a rewrapped paragraph or a restyled bullet for a new statement.
        """
        subject = _words(text[start:end])
        before = _words(text[max(start - 80, 0) : start])[-_NEIGHBOURS:]
        after = _words(text[end : end + 80])[:_NEIGHBOURS]
        sides = [side for side in (before + subject, subject + after) if side != subject]
        longest = max(map(len, sides), default=0)
        phrases = [f" {' '.join(side)} " for side in sides or [subject] if len(side) >= longest - 1]
        oldest = None
        for commit, path in self._earlier(line):
            if not any(phrase in self._wording_at(commit, path) for phrase in phrases):
                break
            oldest = commit
        return oldest

    def _earlier(self, line: int) -> Iterator[tuple[str, str]]:
        commit, path = self._lines.get(line) or Blame(None, self._path)
        versions = self._versions.get(path) or self._history.versions(path)
        if commit is None or commit in versions:
            yield from ((c, path) for c in versions[versions.index(commit) if commit else 0 :])

    def _wording_at(self, commit: str, path: str) -> str:
        if (commit, path) not in self._wording:
            text = (self._history.git.blob(f"{commit}:{path}") or b"").decode(errors="replace")
            self._wording[commit, path] = f" {' '.join(_words(text))} "
        return self._wording[commit, path]

    def _blame(self) -> dict[int, Blame]:
        # The configured list of commits to ignore may name a file that this checkout lacks.
        options = ("--incremental", "-w", "-M", "-C", "--no-textconv", "--no-ignore-revs-file")
        lines: dict[int, Blame] = {}
        header = None
        for row in (self._history.git.run("blame", *options, "--", self._path) or "").split("\n"):
            if row.startswith("filename ") and header:
                commit, first, count = header[1], int(header[2]), int(header[3])
                blame = Blame(commit if commit.strip("0") else None, row.removeprefix("filename "))
                lines |= dict.fromkeys(range(first, first + count), blame)
            header = _HEADER.fullmatch(row) or header
        return lines
