"""How some documents came to read as they do. One walk of history serves them all."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection
from functools import lru_cache

from aimem.store.verify.disk.history import History, Revision
from aimem.store.verify.formats.file_types import is_prose

_WORD = re.compile(r"[^\W_]+")
_COMMITS_FOR_EACH = 400
_MOST_DONORS = 200


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=2**14)  # Most lines stand in many revisions.
def _line_wording(line: bytes) -> str:
    return "".join(f"{word} " for word in words_of(line.decode(errors="replace")))


class Revisions:
    def __init__(self, history: History, paths: Collection[str]) -> None:
        self._history = history
        self._by_commit: dict[str, dict[str, Revision]] = {}
        self._by_blob: dict[tuple[str, str], Revision] = {}  # The oldest, by path and blob id.
        self._walked: set[tuple[str, str]] = set()
        self._wording: dict[str, str] = {}
        self._dropped: dict[tuple[str, str], dict[bytes, Revision]] = {}
        # Looking for a file that was never committed would take the whole of history.
        listing = history.git.run("ls-tree", "-z", "--name-only", history.head, "--", *paths)
        self._walk((listing or "").split("\0")[:-1], history.head)

    def at(self, commit: str | None, path: str) -> Revision | None:
        """The one that a commit made or, given none, the one that is checked out."""
        if commit is None:
            head = self._history.tree(self._history.head)
            return self._by_blob.get((path, head.files.get(path, "")))
        if path not in self._by_commit.get(commit, ()):  # The file had another name then.
            self._walk([path], commit)
        return self._by_commit.get(commit, {}).get(path)

    def says(self, phrases: Collection[str], blob: str) -> bool:
        """Whether it has any of these runs of words, each with a space at both ends."""
        if blob not in self._wording:
            self._wording[blob] = " " + "".join(map(_line_wording, self._lines(blob)))
        return any(map(self._wording[blob].__contains__, phrases))

    def origin(self, revision: Revision, line: bytes) -> Revision:
        """The revision that wrote a line, which this one may only have moved here."""
        if self._donor(revision, line) is None:
            return revision
        return self.oldest(revision, line, lambda blob: line in self._lines(blob))

    def oldest(self, revision: Revision, line: bytes, has: Callable[[str], bool]) -> Revision:
        """Back for as long as the blob has something, and into any document that the line left."""
        passed = set()
        while revision.commit not in passed:
            passed.add(revision.commit)
            path, blob = revision.path, next(filter(has, revision.earlier), None)
            if not blob and (donor := self._donor(revision, line)):
                path, blob = donor.path, donor.earlier[0]
            if blob and (path, blob) not in self._by_blob:
                self._walk([path], f"{revision.commit}^")
            revision = self._by_blob.get((path, blob), revision) if blob else revision
        return revision

    def _donor(self, revision: Revision, line: bytes) -> Revision | None:
        """Another document, which lost the line in the same commit."""
        if (key := (revision.commit, revision.path)) not in self._dropped:
            beside = self._by_commit[revision.commit].values()
            donors = [each for each in beside if each.earlier and each.path != revision.path]
            self._dropped[key] = {
                dropped: donor
                for donor in donors[:_MOST_DONORS]
                for dropped in set(self._lines(donor.earlier[0])) - set(self._lines(donor.blob))
            }
        return self._dropped[key].get(line)

    def _lines(self, blob: str) -> list[bytes]:
        """Without their indentation, which a move may change."""
        content = (self._history.git.blob(blob) if blob else None) or b""
        return list(map(bytes.strip, content.removeprefix(BOM_UTF8).splitlines()))

    def _walk(self, paths: Collection[str], start: str) -> None:
        """Back to where the last of them was created."""
        if self._walked.issuperset(walks := {(path, start) for path in paths}):
            return
        self._walked |= walks
        most = _COMMITS_FOR_EACH * len(paths)
        commits = self._history.changing(paths, most, "--remove-empty", start)
        for revision in self._history.revisions(commits):
            if revision.path in paths:
                self._by_blob[revision.path, revision.blob] = revision
            if revision.path in paths or is_prose(revision.path):
                self._by_commit.setdefault(revision.commit, {})[revision.path] = revision
