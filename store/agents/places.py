"""Finds the files in which agents keep notes, for the vendors that have no module too."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from aimem.store.base.errors import KB, InvalidInput
from aimem.store.base.files import Stamps, decode_source, is_within, read_source, source_name
from aimem.store.base.git import Checkout
from aimem.store.base.model import USER
from aimem.store.base.text import Decoded, split_lines
from aimem.store.documents.front_matter import Form, Values, read_front_matter

LEADS_OUTSIDE = "It leads outside the workspace, so it is not mirrored."

_DEEPEST_RULES = 6
_MOST_RULES = 2000
_FRONT_MATTER_SIZE = 16 * KB
_MANUALS = {"doc", "docs", "documentation", "content", "website"}
_SUFFIXES = (".md", ".txt")
_RULE_SIZE = 12_000
_PARENTS = ("", "docs/", "doc/", "architecture/", "docs/architecture/", "doc/architecture/")
_FOLDERS = ("adr", "adrs", "decisions", "decision-records")


# One look at the disk, which notes all that it depended on. Each vendor's search runs on it.


class NoteFile(NamedTuple):
    """A file where a vendor keeps notes, and what its agent does with it."""

    path: str
    loaded: bool = True  # At the start of every session, as against on demand or never.
    form: Form = "markdown"
    personal: bool = False  # The user's own, and so free to lead outside the workspace.
    is_global: bool = False
    author: str = USER
    read_only: bool = False
    hops: int = 0  # How many `@` imports deep the agent follows.
    max_lines: int | None = None
    max_bytes: int | None = None


class Problem(NamedTuple):
    """Something about a source that its reader should know."""

    path: str
    line: int | None
    cause: str

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.cause}"


def user_level(path: str, **traits: Any) -> NoteFile:
    """A file that holds for every workspace."""
    return NoteFile(path, personal=True, is_global=True, **traits)


class DiskScan:
    """Paths are absolute. Every answer is remembered, so asking again is free."""

    def __init__(self, checkout: Checkout, agent_folders: Mapping[str, Sequence[str]]) -> None:
        self.checkout = checkout
        self.root = str(checkout.root)
        self.agent_folders = agent_folders
        self.home = agent_folders["home"][0]
        self.stamps = Stamps()
        self.problems: dict[Problem, None] = {}
        self.exists = cache(self._exists)
        self.read = cache(self._read)
        self.find = cache(self._find)
        self.under = cache(self._under)
        self._listing = cache(self._list)
        self._spellings = cache(self._spell)
        self._answers: dict[Any, list[NoteFile]] = {}

    def once(self, search: Callable[["DiskScan"], Iterator[NoteFile]]) -> list[NoteFile]:
        """The result of a search that is the same wherever the agent starts."""
        if search not in self._answers:
            self._answers[search] = list(search(self))
        return self._answers[search]

    def report(self, path: str, line: int | None, cause: str) -> None:
        self.problems[Problem(self.name(path), line, cause)] = None

    def name(self, path: str) -> str:
        return source_name(path, self.root)

    @property
    def main_roots(self) -> list[str]:
        """This working tree, and the one that it was added to."""
        repository = self.checkout.repository
        linked = repository and repository.common_dir.name == ".git"
        main = str(repository.common_dir.parent) if repository and linked else self.root
        return list(dict.fromkeys([self.root, main]))

    def each(self, folder: str, *names: str) -> list[str]:
        """Those of the files that are in a folder of the checkout."""
        return [path for name in names if (path := self.find(folder, name))]

    def existing(self, folders: Sequence[str], name: str) -> list[str]:
        """The file of that name in each of the folders that has one."""
        paths = (os.path.join(folder, *name.split("/")) for folder in folders)
        return [path for path in paths if self.exists(path)]

    def text(self, path: str) -> str:
        found = self.read(path)
        return found.text if isinstance(found, Decoded) else ""

    def front_matter(self, path: str) -> Values:
        return read_front_matter(split_lines(self.text(path)[:_FRONT_MATTER_SIZE])).values

    def setting(self, path: str, *keys: str) -> Any:
        """A value in an agent's JSON settings. Its own client reports a broken file."""
        try:
            value = json.loads(self.text(path)) if self.exists(path) else None
        except (ValueError, RecursionError):
            return None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _exists(self, path: str) -> bool:
        # Of a missing branch only the top is watched. Folders that exist are not, as they are busy.
        parent = os.path.dirname(path)
        if parent == path or os.path.isdir(parent):
            return self.stamps.note(path)
        return self.exists(parent) and self.stamps.note(path)

    def _read(self, path: str) -> Decoded | InvalidInput:
        self.stamps.note(path)
        try:
            return decode_source(read_source(path))
        except InvalidInput as error:
            return error

    def _list(self, folder: str) -> dict[str, bool]:
        """Each name in the folder, and whether it is a folder too."""
        if not self.stamps.note(folder):
            return {}
        try:
            with os.scandir(folder) as listing:
                return {entry.name: os.path.isdir(entry) for entry in listing}
        except NotADirectoryError:
            return {}
        except OSError as error:
            self.report(folder, None, f"The folder cannot be read: {error.strerror}.")
            return {}

    def _find(self, folder: str, name: str) -> str | None:
        """A file or folder of the checkout, in whatever letter case it is spelled."""
        first, _, rest = name.partition("/")
        listing = self._listing(folder)
        if first not in listing and not self._may_be_a_page(folder, first):
            first = self._spellings(folder).get(first.casefold(), first)
        if first not in listing:
            return None
        path = os.path.join(folder, first)
        return self.find(path, rest) if rest else path

    def _may_be_a_page(self, folder: str, name: str) -> bool:
        """In a manual, `agents.md` is a page about agents."""
        return name.endswith(".md") and not _MANUALS.isdisjoint(
            folder[len(self.root) :].split(os.sep)
        )

    def _spell(self, folder: str) -> dict[str, str]:
        return {name.casefold(): name for name in sorted(self._listing(folder))}

    def _under(self, folder: str | None, *suffixes: str) -> list[str]:
        """The files with such a suffix at any depth in a folder."""
        found: list[str] = []
        waiting = [(folder, 0)] if folder else []
        seen: set[str] = set()
        while waiting and len(found) + len(seen) < _MOST_RULES:
            current, depth = waiting.pop()
            if (real := os.path.realpath(current)) in seen:
                continue
            seen.add(real)
            if is_within(current, self.root) and not is_within(real, self.root):
                self.report(current, None, LEADS_OUTSIDE)
                continue
            for name, is_folder in self._listing(current).items():
                if is_folder and depth < _DEEPEST_RULES and not name.startswith("."):
                    waiting.append((os.path.join(current, name), depth + 1))
                elif not is_folder and name.lower().endswith(suffixes) and name[0] != ".":
                    found.append(os.path.join(current, name))
        if folder and waiting:
            self.report(folder, None, f"Only its first {_MOST_RULES:,} files were read.")
        return sorted(found)


def cline_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for folder in disk.existing([disk.home], "Documents/Cline/Rules"):
        yield from map(user_level, disk.under(folder, *_SUFFIXES))
    yield from map(NoteFile, disk.each(disk.root, ".clinerules", "AGENTS.md"))
    for path in disk.under(disk.find(disk.root, ".clinerules"), *_SUFFIXES):
        is_workflow = "/workflows/" in disk.name(path)
        yield NoteFile(path, loaded=not is_workflow and not disk.front_matter(path).get("paths"))


def copilot_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from map(user_level, disk.existing([disk.home], ".copilot/copilot-instructions.md"))
    yield from map(NoteFile, disk.each(disk.root, ".github/copilot-instructions.md", "AGENTS.md"))
    for path in disk.under(disk.find(disk.root, ".github/instructions"), ".md"):
        yield NoteFile(path, loaded=disk.front_matter(path).get("applyto") in ("**", "**/*"))


def serena_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for path in disk.under(disk.find(disk.root, ".serena/memories"), ".md"):
        yield NoteFile(path, loaded=False, author="serena")


def windsurf_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for path in disk.existing([disk.home], ".codeium/windsurf/memories/global_rules.md"):
        yield user_level(path)
    yield from map(NoteFile, disk.each(disk.root, ".windsurfrules", "AGENTS.md"))
    for path in disk.under(disk.find(disk.root, ".windsurf/rules"), ".md"):
        always = disk.front_matter(path).get("trigger", "always_on") == "always_on"
        # The limit is in characters.
        size = len(disk.text(path)[:_RULE_SIZE].encode(errors="replace"))
        yield NoteFile(path, loaded=always, max_bytes=size)


def decision_records(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    yield from disk.once(_records)


def _records(disk: DiskScan) -> Iterator[NoteFile]:
    named = [
        disk.text(path).strip().removeprefix("./") for path in disk.each(disk.root, ".adr-dir")
    ]
    usual = [parent + folder for parent in _PARENTS for folder in _FOLDERS]
    for folder in disk.each(disk.root, *named, *usual):
        for path in disk.under(folder, ".md"):
            name = os.path.basename(path).lower()
            if not re.match(r"(readme|index|toc)\.|([\d_-]|adr)*template", name):
                yield NoteFile(path, loaded=False, form="decision-record")
