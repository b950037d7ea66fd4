"""How some documents came to read as they do. One walk of history serves them all."""

from __future__ import annotations

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import is_prose
from aimem.store.base.text import decode
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import History, Revision

_NAMED = re.compile(r"`[^`]*+`|(?<!\S)(?=\S*?(?:/|\w[._]\w))\S++")
_WORD = re.compile(r"[^\W_]+")
_COMMITS_FOR_EACH = 400
_MOST_DONORS = 200
_HEADER = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")
_NEIGHBOURS = 3
_VERSIONS_KEPT = 1000


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=2**15)  # Most lines stand in many revisions.
def _line_wording(line: bytes) -> str:
    return "".join(f"{word} " for word in words_of(line.decode(errors="replace")))


@lru_cache(maxsize=2**12)
def _prose_of(line: bytes) -> frozenset[str]:
    return frozenset(words_of(_NAMED.sub(" ", line.decode(errors="replace"))))


class Revisions:
    def __init__(self, history: History, paths: Collection[str]) -> None:
        self._history = history
        self._by_commit: dict[str, dict[str, Revision]] = {}
        self._by_blob: dict[tuple[str, str], Revision] = {}  # The oldest, by path and blob id.
        self._walked: set[tuple[str, str]] = set()
        self._unchanged: dict[tuple[str, str, bytes], Revision] = {}
        self._wording = lru_cache(_VERSIONS_KEPT)(self._word)
        self._lines = lru_cache(_VERSIONS_KEPT)(self._read)
        self._lost = lru_cache(_VERSIONS_KEPT)(self._compare)
        self._shared: dict[bytes, bytes] = {}  # Each line once, however many versions have it.
        self._dropped: dict[tuple[str, str], dict[bytes, Revision]] = {}
        # Looking for a file that was never committed would take the whole of history.
        listing = history.git.run("ls-tree", "-z", "--name-only", history.head, "--", *paths)
        self._walk((listing or "").split("\0")[:-1], history.head)

    def at(self, commit: str | None, path: str) -> Revision | None:
        """The one that a commit made or, given none, the one that is checked out."""
        if commit is None:
            head = self._history.at_head
            return self._by_blob.get((path, head.files.get(path, "")))
        if path not in self._by_commit.get(commit, ()):  # The file had another name then.
            self._walk([path], commit)
        return self._by_commit.get(commit, {}).get(path)

    def says(self, phrases: Collection[str], blob: str) -> bool:
        """Whether it has any of these runs of words, each with a space at both ends."""
        return any(map(self._wording(blob)[0].__contains__, phrases))

    def holds(self, line: bytes, blob: str) -> bool:
        return line in self._lines(blob)

    def has_line(self, words: str, rest: frozenset[str], blob: str) -> bool:
        """Whether those words stand in a line that says much the same, whatever else it names."""
        (wording, ends), start = self._wording(blob), 0
        while 0 <= (start := wording.find(words, start)) < len(wording) - 1:
            number = bisect_right(ends, start)
            if start + len(words) - 1 <= ends[number]:
                other = _prose_of(self._lines(blob)[number])
                if 2 * len(rest & other) >= max(len(rest), len(other)):
                    return True
            start = ends[number]
        return False

    def origin(self, revision: Revision, line: bytes) -> Revision:
        """The revision that wrote a line, which this one may only have moved here."""
        if self._donor(revision, line) is None:
            return revision
        return self.oldest(revision, line, partial(self.holds, line))

    def unchanged_since(self, revision: Revision, line: bytes) -> Revision:
        """Back along first parents, for as long as the file has the very line."""
        if (key := (revision.path, revision.commit, line)) not in self._unchanged:
            passed = set()
            while revision.commit not in passed and revision.earlier:
                passed.add(revision.commit)
                if self.holds(line, revision.earlier[0]):
                    revision = self._maker(revision.path, revision.earlier[0], revision)
            self._unchanged[key] = revision
        return self._unchanged[key]

    def oldest(self, revision: Revision, line: bytes, has: Callable[[str], bool]) -> Revision:
        """Back for as long as the blob has something, and into any document that the line left."""
        passed = set()
        while revision.commit not in passed:
            passed.add(revision.commit)
            path, blob = revision.path, next(filter(has, revision.earlier), None)
            if not blob and (donor := self._donor(revision, line)):
                path, blob = donor.path, donor.earlier[0]
            revision = self._maker(path, blob, revision) if blob else revision
        return revision

    def _maker(self, path: str, blob: str, later: Revision) -> Revision:
        """The revision that made a blob which a later one started from; else the later one."""
        if (path, blob) not in self._by_blob:
            self._walk([path], f"{later.commit}^")
        return self._by_blob.get((path, blob), later)

    def _word(self, blob: str) -> tuple[str, list[int]]:
        """Its words, each between spaces, and the offset of the space that ends each line."""
        lines = list(map(_line_wording, self._lines(blob)))
        return " " + "".join(lines), list(accumulate(map(len, lines)))

    def _donor(self, revision: Revision, line: bytes) -> Revision | None:
        """Another document, which lost the line in the same commit."""
        if (key := (revision.commit, revision.path)) not in self._dropped:
            beside = self._by_commit[revision.commit].values()
            donors = [each for each in beside if each.earlier and each.path != revision.path]
            self._dropped[key] = {
                dropped: donor
                for donor in donors[:_MOST_DONORS]
                for dropped in self._lost(donor.earlier[0], donor.blob)
            }
        return self._dropped[key].get(line)

    def _compare(self, earlier: str, later: str) -> set[bytes]:
        return set(self._lines(earlier)).difference(self._lines(later))

    def _read(self, blob: str) -> list[bytes]:
        """Its lines without their indentation, which a move may change."""
        content = (self._history.git.blob(blob) if blob else None) or b""
        try:
            content.decode()
        except UnicodeError:
            with suppress(InvalidInput):
                content = decode(content).text.encode()
        lines = list(map(bytes.strip, content.removeprefix(BOM_UTF8).splitlines()))
        return list(map(self._shared.setdefault, lines, lines))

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
        self._times: dict[str, int] = {}
        self._dates: dict[tuple[int, int, int], list[str]] = {}
        self._lines = self._blame()
        history.ancestors.update(blame.commit for blame in self._lines.values() if blame.commit)

    @property
    def is_tracked(self) -> bool:
        return bool(self._lines)

    def is_committed(self, line: int) -> bool:
        return line in self._lines and self._lines[line].commit is not None

    def last_edit(self, lines: range) -> str:
        """The latest commit to have written any of them."""
        commits = [self._lines.get(number, Blame(None, "")).commit for number in lines]
        known = [commit for commit in commits if commit]
        is_committed = len(known) == len(commits)
        return max(known, key=self._times.__getitem__) if is_committed else self._history.head

    def dates(self, revisions: Revisions, line: Line, start: int, end: int) -> list[str]:
        """When the line last changed, and since when those columns have stood among these words.

        Blame takes a rewrapped paragraph, a restyled bullet or a moved section for new statements.
        """
        if (key := (line.number, start, end)) not in self._dates:
            self._dates[key] = self._follow(revisions, line, start, end)
        return self._dates[key]

    def _follow(self, revisions: Revisions, line: Line, start: int, end: int) -> list[str]:
        commit, path = self._lines.get(line.number, Blame(None, self._path))
        last, raw = revisions.at(commit, path), line.raw.encode(errors="replace").strip()
        if last and commit:
            last = revisions.origin(last, raw)
            commit = last.commit
        phrases, own = _phrases(line.text, start, end), words_of(line.text[start:end])
        # A name is as old as its own words, though those beside it have been corrected since.
        rest = _prose_of(raw) if _NAMED.search(line.text, max(start - 1, 0), end + 1) else None

        def says(blob: str) -> bool:
            if revisions.says(phrases, blob):
                return True
            return rest is not None and revisions.has_line(f" {' '.join(own)} ", rest, blob)

        # A version that has the very line says the same, and that is known for all of its claims.
        is_in_the_line = any(map(f" {_line_wording(raw)}".__contains__, phrases))
        if last and is_in_the_line and revisions.holds(raw, last.blob):
            last = revisions.unchanged_since(last, raw)
        elif last and not says(last.blob):
            last = None
        first = [revisions.oldest(last, raw, says).commit] if last else []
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
            elif row.startswith("committer-time ") and header:
                self._times[header[1]] = int(row.partition(" ")[2])
            header = _HEADER.fullmatch(row) or header
        return lines
