"""What any of some commits held, which rules most words out without opening each commit."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter

from aimem.store.verify.disk.history import History, Revision
from aimem.store.verify.disk.trees import (
    CommitTree,
    Deriving,
    Tree,
    WorkTree,
    as_text,
    nearest_first,
)
from aimem.store.verify.formats.file_types import is_sample, is_searched


class Past(Deriving):
    def __init__(self, history: History, commits: Collection[str], now: WorkTree) -> None:
        super().__init__()
        self._history, self._now = history, now
        # One git process goes back from the head, and compares each commit with the one before.
        chain = [history.head, *history.newest_first({*commits} - {history.head})]
        self._steps: dict[str, list[Revision]] = {commit: [] for commit in chain}
        for step in history.revisions(f"{older} {newer}" for newer, older in pairwise(chain)):
            self._steps[step.commit].append(step)
        self._open: _Bygone | None = None

    def has_come_or_gone(self, name: str) -> bool:
        """Whether a file so called, or one in a folder so called, was added or removed since."""
        return name in self._names

    def versions(self, is_read: Callable[[str], object]) -> Iterator[tuple[str, str]]:
        """The path and text of each earlier version of such files."""
        return ((path, as_text(content)) for path, content in self._contents(is_read))

    def tree(self, commit: str) -> Tree:
        """One of the commits. Only the latest is kept, so ask about each in turn."""
        if not (self._open and self._open.commit == commit):
            self._open = _Bygone(self._history, commit, self)
        return self._open

    def files(self, commit: str) -> set[str]:
        """Those of one of the commits."""
        files = set(self._history.tree(self._history.head).files)
        for reached, steps in self._comings_and_goings.items():
            files.symmetric_difference_update(steps)
            if reached == commit:
                break
        return files

    def holders(self, word: str) -> set[str]:
        """Each line that a file ever had is either still in it, or lost."""
        return {*self._now.holders(word), *self.lost.holders(word)}

    @cached_property
    def lost(self) -> Tree:
        """The code, with only the lines that each file had and no longer has."""
        lines = {
            path: _lost_lines((content for _, content in versions), self._now.content(path) or b"")
            for path, versions in groupby(self._contents(_may_define), key=itemgetter(0))
        }
        return _Excerpts(self._history, lines)

    def _contents(self, is_read: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        blobs = [(p, id) for p in filter(is_read, self._earlier) for id in self._earlier[p]]
        contents = self._history.git.blobs([id for _, id in blobs])
        return zip((path for path, _ in blobs), contents, strict=True)

    @cached_property
    def _comings_and_goings(self) -> dict[str, list[str]]:
        return {
            commit: [step.path for step in steps if not (step.blob and step.earlier)]
            for commit, steps in self._steps.items()
        }

    @cached_property
    def _names(self) -> set[str]:
        paths = set(self._uncommitted).union(*self._comings_and_goings.values())
        return {part for path in paths for part in path.split("/")}

    @cached_property
    def _earlier(self) -> dict[str, set[str]]:
        """The blob ids of each path."""
        head = self._history.tree(self._history.head)
        blobs = {path: {head.files[path]} for path in self._uncommitted if path in head.files}
        for steps in self._steps.values():
            for _, path, blob, _ in steps:
                if blob:
                    blobs.setdefault(path, set()).add(blob)
        return blobs

    @property
    def _uncommitted(self) -> list[str]:
        return self._now.uncommitted or []


def _may_define(path: str) -> bool:
    return is_searched(path) and not is_sample(path)


def _lost_lines(versions: Iterable[bytes], now: bytes) -> bytes:
    # Most paragraphs are the same in every version, and comparing them whole is far quicker.
    paragraphs: set[bytes] = set()
    for content in versions:
        paragraphs.update(content.split(b"\n\n"))
    lines = set(b"\n".join(paragraphs.difference(now.split(b"\n\n"))).splitlines())
    return b"\n".join(sorted(lines.difference(now.splitlines())))


class _Bygone(Tree):
    """A commit that is listed and searched without asking git for all of its files."""

    def __init__(self, history: History, commit: str, past: Past) -> None:
        super().__init__(history.git, history.words)
        self.commit = commit
        self._past, self._stored = past, CommitTree(history.git, history.words, commit)

    @cached_property
    def files(self) -> set[str]:
        return self._past.files(self.commit)

    def content(self, path: str) -> bytes | None:
        return self._stored.content(path)

    def holders(self, word: str) -> list[str]:
        return nearest_first(self.files & self._past.holders(word))


class _Excerpts(Tree):
    def __init__(self, history: History, contents: dict[str, bytes]) -> None:
        super().__init__(history.git, history.words)
        self._contents = contents

    @property
    def files(self) -> Collection[str]:
        return self._contents

    def content(self, path: str) -> bytes | None:
        return self._contents.get(path)
