"""What any of some commits held, which rules most words out without opening each commit."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.trees import Deriving, Tree, WorkTree, as_text
from aimem.store.verify.disk.words import blob_id
from aimem.store.verify.formats.file_types import is_searched


class Past(Deriving):
    def __init__(self, history: History, commits: Collection[str], now: WorkTree) -> None:
        super().__init__()
        self._history, self._commits, self._now = history, commits, now

    def had_name(self, name: str) -> bool:
        """Whether a file or a folder was called so."""
        return name in self._names

    def versions(self, is_read: Callable[[str], object]) -> Iterator[tuple[str, str]]:
        """The path and text of each earlier version of such files."""
        for path in filter(is_read, self._earlier):
            yield from ((path, as_text(content)) for content in self._contents(path))

    @cached_property
    def lost(self) -> Tree:
        """The code, with only the lines that each file had and no longer has."""
        lines = {path: self._lost_lines(path) for path in filter(is_searched, self._earlier)}
        return _Excerpts(self._history, lines)

    def _lost_lines(self, path: str) -> bytes:
        lines: set[bytes] = set()
        for content in self._contents(path):
            lines.update(content.splitlines())
        return b"\n".join(sorted(lines.difference((self._now.content(path) or b"").splitlines())))

    def _contents(self, path: str) -> Iterator[bytes]:
        return self._history.git.blobs(sorted(self._earlier[path]))

    @cached_property
    def _names(self) -> set[str]:
        paths = (*self._history.tree(self._history.head).files, *self._earlier)
        return {part for path in paths for part in path.split("/")}

    @cached_property
    def _earlier(self) -> dict[str, set[str]]:
        """The blob ids of each path. One git process compares each commit with the one before."""
        history = self._history
        committed = history.tree(history.head).files
        blobs = {p: {committed[p]} for p in self._now.uncommitted or () if p in committed}
        chain = [history.head, *history.newest_first(self._commits)]
        pairs = "".join(f"{older} {newer}\n" for newer, older in pairwise(chain))
        args = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--no-commit-id")
        fields = (history.git.run(*args, stdin=pairs) or "").split("\0")
        for change, path in zip(fields[::2], fields[1::2], strict=False):
            if (blob := change.split()[3]).strip("0"):
                blobs.setdefault(path, set()).add(blob)
        return blobs


class _Excerpts(Tree):
    def __init__(self, history: History, contents: dict[str, bytes]) -> None:
        super().__init__(history.git, history.words)
        self._contents = contents

    @property
    def files(self) -> Collection[str]:
        return self._contents

    def content(self, path: str) -> bytes | None:
        return self._contents.get(path)

    def _blobs(self, paths: Sequence[str]) -> Iterator[tuple[str, str, bytes | None]]:
        return ((path, blob_id(self._contents[path]), self._contents[path]) for path in paths)
