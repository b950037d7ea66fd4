"""Gathers what every vendor's search finds: each file once, and what each agent loads of it."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from aimem.store.agents.places import LEADS_OUTSIDE, DiskScan, NoteFile, Problem
from aimem.store.agents.registry import SEARCHES
from aimem.store.base.errors import byte_size
from aimem.store.base.files import Stamps, is_within
from aimem.store.base.git import Checkout
from aimem.store.base.model import GLOBAL
from aimem.store.base.text import Decoded, split_lines
from aimem.store.documents import READER
from aimem.store.documents.tidy import prose_lines

_IMPORT = r"(?<![^\s(*])@((?:\\ |[^\s`*()\[\]<>\"',;]){1,500})"
WHOLE = 2**31 - 1  # The last line loaded of a file that is not cut short.
_PROSE = (".md", ".mdc", ".mdx", ".markdown", ".txt", "rules")


class Import(NamedTuple):
    line: int
    target: str
    alone: bool  # Its line holds nothing else.


def find_imports(text: str) -> list[Import]:
    """Those outside code and comments. One that names no file is a mention or a package."""
    if "@" not in text or not re.search(_IMPORT, text):
        return []
    return [
        Import(number, target, line.strip(" \t-*") == found[0])
        for number, line in prose_lines(split_lines(text))
        if "@" in line
        for found in re.finditer(_IMPORT, re.sub(r"`[^`]*`", "``", line))
        if (target := found[1].replace("\\ ", " ").partition("#")[0].rstrip(".:!?"))
    ]


class File(NamedTuple):
    name: str  # As a memory's source gives it.
    place: NoteFile  # With the real path, past any link.
    workspace: str
    text: str
    import_lines: frozenset[int] = frozenset()  # They hold nothing but an import that was followed.

    @property
    def digest(self) -> str:
        place = self.place
        manner = (READER, self.workspace, place.form, place.author, place.read_only)
        content = f"{manner}{sorted(self.import_lines)}{self.text}"
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]


class Scan(NamedTuple):
    root: str
    files: dict[str, File]
    loads: dict[str, dict[str, dict[str, int]]]  # By starting folder, agent and file.
    problems: list[Problem]
    stamps: Stamps


def scan_sources(
    checkout: Checkout, nested: Sequence[str], agent_folders: Mapping[str, Sequence[str]]
) -> Scan:
    disk = DiskScan(checkout, agent_folders)
    gatherer = _Gatherer(disk)
    known = {"", *nested}
    loads = {}
    for start in sorted(known):
        parts = start.split("/") if start else []
        above = (parts[:n] for n in range(len(parts) + 1) if "/".join(parts[:n]) in known)
        folders = [os.path.join(disk.root, *folder) for folder in above]
        loads[start] = {
            agent: loaded
            for agent, search in SEARCHES.items()
            if (loaded := gatherer.gather(search(disk, folders)))
        }
    return Scan(disk.root, gatherer.files, loads, list(disk.problems), disk.stamps)


class _Gatherer:
    def __init__(self, disk: DiskScan) -> None:
        self._disk = disk
        self.files: dict[str, File] = {}
        self._names: dict[object, str] = {}  # By identity.
        self._admit = cache(self._admitted)
        self._imported = cache(self._imports_of)
        self._last_line = cache(self._last_line_within)

    def gather(self, places: Iterable[NoteFile]) -> dict[str, int]:
        """Take in the places and their imports, and give the last line loaded of each file."""
        loaded: dict[str, int] = {}
        waiting, seen = list(places), set()
        for place in waiting:  # It grows as imports are found.
            name = self._admit(place)
            if name is None or (name, place.loaded) in seen:
                continue
            seen.add((name, place.loaded))
            if place.loaded:
                loaded[name] = self._last_line(name, place.max_lines, place.max_bytes)
            if place.hops:
                waiting += self._imported(name, place)
        return loaded

    def _admitted(self, place: NoteFile) -> str | None:
        disk = self._disk
        disk.stamps.note(place.path)
        real = os.path.realpath(place.path)
        if not place.personal and not _is_in_working_tree(real, disk.root):
            disk.report(place.path, None, LEADS_OUTSIDE)
            return None
        if (identity := _identity(real)) in self._names:
            return self._names[identity]
        if os.path.isdir(real):
            return None
        decoded = disk.read(real)
        if not isinstance(decoded, Decoded):
            disk.report(place.path, None, str(decoded))
            return None
        is_prose = real.lower().endswith(_PROSE) and not _stands_for_a_link(real, decoded.text)
        form = place.form if is_prose else "unread"
        name = self._names[identity] = disk.name(real)
        workspace = GLOBAL if place.is_global else disk.checkout.workspace.id
        self.files[name] = File(name, place._replace(path=real, form=form), workspace, decoded.text)
        return name

    def _imports_of(self, name: str, place: NoteFile) -> list[NoteFile]:
        if self.files[name].place.form == "unread":
            return []
        found = list(self._follow(self.files[name], place))
        self.files[name] = self.files[name]._replace(
            import_lines=frozenset(line for line, _ in found if line)
        )
        return [imported for _, imported in found]

    def _follow(self, file: File, place: NoteFile) -> Iterator[tuple[int | None, NoteFile]]:
        """Each file that is imported, with the line if that holds nothing else."""
        disk = self._disk
        # Cursor resolves an import from the root, and the others from the importing file.
        bases = [os.path.dirname(file.place.path), *[disk.root] * file.name.endswith(".mdc")]
        for line, target, alone in find_imports(file.text):
            if "\0" in target or not (alone or "." in target or "/" in target or target.isupper()):
                continue
            spelled = disk.home + target[1:] if target.startswith("~/") else target
            paths = [os.path.realpath(os.path.join(base, spelled)) for base in bases]
            allowed = [p for p in paths if place.personal or _is_in_working_tree(p, disk.root)]
            path = next(filter(disk.exists, allowed), None)
            if path:
                imported = place._replace(path=path, hops=place.hops - 1, form="markdown")
                yield line if alone else None, imported._replace(max_lines=None, max_bytes=None)
            elif target.lower().endswith(_PROSE[:-1]):
                cause = "There is no such file." if allowed else LEADS_OUTSIDE
                disk.report(file.place.path, line, f"@{target}: {cause}")

    def _last_line_within(self, name: str, max_lines: int | None, max_bytes: int | None) -> int:
        text = self.files[name].text
        if max_lines is None and (max_bytes is None or byte_size(text) <= max_bytes):
            return WHOLE
        size = 0
        for count, line in enumerate(split_lines(text.rstrip(), keep_ends=True)):
            size += byte_size(line)
            if count == max_lines or (max_bytes is not None and size > max_bytes):
                return count
        return WHOLE


def _identity(path: str) -> object:
    """The same for a hard link, and for another letter case where the disk ignores case."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _stands_for_a_link(path: str, text: str) -> bool:
    """Where git cannot make a symbolic link, it writes a file that holds the target's name."""
    is_name = text.endswith(".md") and text.isprintable() and not text.startswith("@")
    return is_name and os.path.isfile(os.path.join(os.path.dirname(path), text))


def _is_in_working_tree(real: str, root: str) -> bool:
    return is_within(real, root) and ".git" not in real[len(root) :].lower().split(os.sep)
