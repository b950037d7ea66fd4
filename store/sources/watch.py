"""What the last look at the disk depended on, so that seeing no change costs a few stat calls."""

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

Stamp = tuple[int, ...]
ABSENT: Stamp = ()
_UNSETTLED: Stamp = (0,)  # Equal to no real stamp.
_SECOND = 10**9
_TICK = _SECOND // 50


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Stamps(dict[str, Stamp]):
    """Files and folders as they stood just before they were read."""

    def note(self, path: str) -> bool:
        """Watch a path, and say whether anything is there."""
        if path not in self:
            if "\0" in path:  # A setting or an import may say anything.
                return False
            self[path] = stamp = _stamp(path)
            changed = max(stamp[2:], default=0)
            # A second change within one tick of the file system's clock would leave no trace.
            tick = _TICK if changed % _SECOND else 2 * _SECOND
            if abs(time.time_ns() - changed) < tick:
                self[path] = _UNSETTLED
        return self[path] != ABSENT

    def hold(self) -> bool:
        """Whether there was a look, and nothing has changed since."""
        for path, stamp in self.items():
            # Asking for a missing file this way raises no exception, which would cost more.
            if (_stamp(path) != stamp) if stamp else os.access(path, os.F_OK):
                return False
        return bool(self)

    @classmethod
    def from_json(cls, stored: dict[str, list[int]]) -> "Stamps":
        return cls({path: tuple(stamp) for path, stamp in stored.items()})


class Tree(NamedTuple):
    """Which folders of the checkout hold notes."""

    stamps: Stamps
    folders: list[str]  # Relative to the root, which is left out.
    clues: list[Any]  # While these stay the same, listing the whole tree again can wait.
    listed_at: float


class Watch(NamedTuple):
    """One look at a checkout's sources. It is kept in the cache, and so holds no note's text."""

    tree: Tree
    stamps: Stamps
    agent_folders: dict[str, list[str]]
    digests: dict[str, str]  # By path, as the store's own record must have them too.
    # For an agent that starts in a folder: the last line that it loads of each file.
    loads: dict[str, dict[str, dict[str, int]]]
    warnings: Sequence[str] = ()  # Problems with a whole file or folder.

    def holds(self) -> bool:
        return self.stamps.hold() and self.tree.stamps.hold()

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Watch":
        (tree_stamps, *tree), stamps, *rest = stored
        return cls(Tree(Stamps.from_json(tree_stamps), *tree), Stamps.from_json(stamps), *rest)
