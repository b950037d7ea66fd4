"""Everything that any of some commits held, which rules most words out without opening each."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property

from aimem.store.verify.disk.history import History
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.disk.words import blob_id

_COMMENT = re.compile(rb"(?m)^\s*+(?:#|//)(?! ?\[?MISE).*+")
_WORD = re.compile(rb"[a-z]++|[0-9]++")


class Past:
    def __init__(self, history: History, commits: Collection[str], now: Tree) -> None:
        self._history, self._commits, self._now = history, commits, now
        self._words: dict[Callable[[str], object], set[bytes]] = {}

    def had_name(self, name: str) -> bool:
        """Whether a file or a folder was called so."""
        return name in self._names

    def lost_words(self, text: str, is_read: Callable[[str], object]) -> bool:
        """Whether each word of the text stood on a line that such a file no longer has."""
        if is_read not in self._words:
            lines = b"\n".join(map(self._lost_lines, filter(is_read, self._versions)))
            self._words[is_read] = set(_WORD.findall(_COMMENT.sub(b"", lines).lower()))
        return self._words[is_read].issuperset(_WORD.findall(text.lower().encode(errors="replace")))

    def _lost_lines(self, path: str) -> bytes:
        """The path of a file that is gone counts as one of its lines."""
        content = self._now.content(path)
        lines = Counter([path.encode(errors="replace")] if content is None else [])
        present = Counter((content or b"").splitlines())
        for old in self._history.git.blobs(
            sorted(self._versions[path] - {blob_id(content or b"")})
        ):
            lines |= Counter(old.splitlines()) - present
        return b"\n".join(lines)

    @cached_property
    def _names(self) -> set[str]:
        return {part for path in self._versions for part in path.split("/")}

    @cached_property
    def _versions(self) -> dict[str, set[str]]:
        """The blob ids of each path. One git process compares each commit with the one before."""
        history = self._history
        versions = {path: {blob} for path, blob in history.tree(history.head).files.items()}
        chain = [history.head, *history.newest_first(self._commits)]
        pairs = "".join(
            f"{older} {newer}\n" for newer, older in zip(chain, chain[1:], strict=False)
        )
        args = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--no-commit-id")
        fields = (history.git.run(*args, stdin=pairs) or "").split("\0")
        for change, path in zip(fields[::2], fields[1::2], strict=False):
            if (blob := change.split()[3]).strip("0"):
                versions.setdefault(path, set()).add(blob)
        return versions
