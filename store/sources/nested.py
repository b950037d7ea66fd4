"""Finds the folders below a checkout's root that hold notes of their own."""

import os
import time
from collections import deque
from collections.abc import Iterable

from aimem.store.base.files import stamp
from aimem.store.base.git import GitError, git_bytes
from aimem.store.context import Checkout
from aimem.store.sources.watch import Stamps, Tree

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md")
_FOLDED_NAMES = {name.casefold() for name in _NAMES}
_RULE_FOLDERS = (".claude", ".cursor")
# Notes in these are somebody else's, or are there for a test to read.
_FOREIGN = {
    *("node_modules", "vendor", "third_party", "site-packages", "venv", ".venv", "__pycache__"),
    *("fixtures", "__fixtures__", "testdata"),
}
_WATCHED = 24  # The topmost folders, where a new file is seen at once.
_WALKED = 2000  # Folders searched where there is no git to ask.
_LISTING_LASTS = 60
_GIT_TIMEOUT = 5


def survey(checkout: Checkout, before: Tree) -> Tree:
    """Looks at the topmost folders, and at the whole tree only when there is reason to."""
    root, stamps = str(checkout.root), Stamps()
    clues = _walk(root, _WATCHED, stamps)
    if checkout.repository:
        index = str(checkout.repository.git_dir / "index")
        stamps.note(index)
        clues.append(stamp(index))
    if clues == before.clues and 0 <= time.time() - before.listed_at < _LISTING_LASTS:
        return before._replace(stamps=stamps)
    paths = _ask_git(checkout) if checkout.repository else None
    folders = _folders_of(_walk(root, _WALKED, Stamps()) if paths is None else paths)
    return Tree(stamps, folders, clues, time.time())


def _walk(root: str, limit: int, stamps: Stamps) -> list[str]:
    """The paths of notes in the topmost folders, leaving out other repositories."""
    found: list[str] = []
    waiting = deque([""])
    while waiting and len(stamps) < limit:
        folder = waiting.popleft()
        stamps.note(path := os.path.normpath(os.path.join(root, folder)))
        try:
            with os.scandir(path) as listing:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
        except OSError:
            continue
        if folder and ".git" in entries:
            continue
        for name, is_folder in sorted(entries.items()):
            if name in _RULE_FOLDERS or name.casefold() in _FOLDED_NAMES:
                found.append(folder + name)
            elif is_folder and not name.startswith(".") and name not in _FOREIGN:
                waiting.append(f"{folder}{name}/")
    return found


def _ask_git(checkout: Checkout) -> list[str] | None:
    patterns = [*_NAMES, *(f"{folder}/rules/**" for folder in _RULE_FOLDERS)]
    try:
        listing = git_bytes(
            checkout.root,
            *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
            # People have git ignore the notes that they keep to themselves.
            *(f"--exclude=!{name}" for name in _NAMES),
            "--",
            *(f":(glob,icase)**/{pattern}" for pattern in patterns),
            timeout=_GIT_TIMEOUT,
        )
    except GitError:
        return None
    return os.fsdecode(listing).split("\0")


def _folders_of(paths: Iterable[str]) -> list[str]:
    folders = set()
    for parts in (path.split("/") for path in paths):
        end = next((n for n, part in enumerate(parts) if part in _RULE_FOLDERS), -1)
        if _FOREIGN.isdisjoint(parts):
            folders.add("/".join(parts[:end]))
    return sorted(folders - {""})
