"""A tree of files: the working tree as it is now, or a commit. Resolvers cannot tell which."""

from __future__ import annotations

import os
import re
import stat
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from aimem.store.base.errors import MB
from aimem.store.base.files import is_prose, stamp
from aimem.store.verify.blobs import BlobIndex, Git
from aimem.store.verify.cache import STATUS, changed_paths
from aimem.store.verify.facts import LARGEST, Facts, text_of
from aimem.store.verify.manifests import Manifest, is_manifest
from aimem.store.verify.workers import Workers

T = TypeVar("T")

_KEPT_BYTES = 24 * MB
_MOST_WALKED = 20_000  # Outside git, the directory may be somebody's whole home.
_LARGEST_SETTINGS = MB // 8  # A larger one holds records, and not settings.
_MOST_MANIFESTS = 600
_PATHS_KEPT = 2**16
NOT_OURS = frozenset(
    {".git", ".hg", ".svn", ".venv", "venv", "node_modules", "vendor", "third_party", "third-party"}
    | {"__pycache__", "site-packages", ".tox", ".cache", ".mypy_cache", ".yarn"}
)
# A word in one of these is talk about code, or a record of it, and proves nothing.
_NOT_CODE = frozenset(
    """log lock sum snap map patch diff csv tsv jsonl ndjson golden po pot svg png jpg jpeg gif
    webp ico pdf zip gz jar woff woff2 ttf mp4 mp3 wasm ipynb""".split()  # noqa: SIM905
)
_GENERATED = ("-lock.json", "-lock.yaml", ".min.js", ".min.css", "shrinkwrap.json")
_SETTINGS = frozenset(
    "json jsonc json5 yaml yml toml ini cfg conf properties env xml plist".split()  # noqa: SIM905
)
_SAMPLES = re.compile(
    r"(?i)(?:^|/)_*(?:fixtures?|testdata|test[-_]data|examples?|samples?|snapshots|cassettes|demos?"
    r"|playgrounds?|references|starters?|example[-_]\w++|\w{1,30}[-_](?:examples?|samples))_*/"
)
# What a program wrote down as it ran, and somebody committed.
_STATE = re.compile(
    r"(?i)(?:^|[/._-])(?:state|cache|history|session|baseline|results?|report|metadata)"
    r"\.(?:json|ya?ml|xml)$"
)
_TESTS = re.compile(
    r"(?:^|/)_*(?:tests?|specs?|e2e|benches)_*/|[-_]tests?/|Tests?[./]"
    r"|(?:^|/)(?:test_|conftest)|[._](?:test|spec)\."
)


@lru_cache(maxsize=_PATHS_KEPT)
def extension(path: str) -> str:
    name = path.rpartition("/")[2]
    return "env" if name.startswith(".env") else name.rpartition(".")[2].lower()


def is_ours(path: str) -> bool:
    return NOT_OURS.isdisjoint(path.split("/"))


@lru_cache(maxsize=_PATHS_KEPT)
def is_searched(path: str) -> bool:
    """Whether a name in this file can make a memory hold."""
    is_code = extension(path) not in _NOT_CODE and not is_prose(path)
    is_record = path.endswith(_GENERATED) or (is_settings(path) and _STATE.search(path))
    return is_code and not is_record and is_ours(path)


def is_settings(path: str) -> bool:
    return extension(path) in _SETTINGS


@lru_cache(maxsize=_PATHS_KEPT)
def is_sample(path: str) -> bool:
    """Whether it imitates a project, where the rest of the tree is one."""
    # Java packages are often named com/example.
    return bool(_SAMPLES.search(re.sub(r"/(?:com|org)/example/(?:demo/)?", "/", path)))


@lru_cache(maxsize=_PATHS_KEPT)
def is_test(path: str) -> bool:
    return bool(_TESTS.search(path)) or is_sample(path)


def is_product(path: str) -> bool:
    return not is_test(path)


@lru_cache(maxsize=_PATHS_KEPT)
def is_own_manifest(path: str) -> bool:
    return is_manifest(path) and is_ours(path) and not is_sample(path)


def is_legible(path: str, content: bytes) -> bool:
    """Unlike what is binary, a large file of records, or a table of numbers such as a font."""
    if len(content) > _LARGEST_SETTINGS:
        middle = content[len(content) // 2 :][:4096]
        is_numbers = 4 * len(middle.translate(None, b"0123456789")) < 3 * len(middle)
        if is_numbers or is_settings(path) or len(content) > LARGEST:
            return False
    return b"\0" not in content[:1024]


def is_inside(path: str) -> bool:
    """Whether this is a plain relative path that cannot leave the tree."""
    odd = "\\" in path or "\0" in path or path[1:2] == ":"
    return not odd and not {"", ".", "..", ".git"} & set(path.split("/"))


def nearest_first(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: (path.count("/"), path))


class Deriving:
    def __init__(self) -> None:
        self._derived: dict[tuple[Any, ...], Any] = {}

    def derive(self, make: Callable[..., T], *args: Any) -> T:
        """`make(self, *args)`, worked out once."""
        if (key := (make, *args)) not in self._derived:
            self._derived[key] = make(self, *args)
        derived: T = self._derived[key]
        return derived


class File(Deriving):
    """One version of a file. Trees that have the same share it, and what is derived from it."""

    def __init__(self, path: str, content: bytes | None) -> None:
        super().__init__()
        self.path = path
        self.text = text_of(content or b"") or ""  # Empty if it is absent, binary or huge.


class Tree(Deriving, ABC):
    is_current = False  # Whether its facts will be asked for again by the next process.

    def __init__(self, git: Git, index: BlobIndex) -> None:
        super().__init__()
        self._git, self._index = git, index
        self._opened: dict[str, File] = {}
        self._holders: dict[bytes, list[str]] = {}
        self._kept: dict[str, bytes] = {}
        self._facts: dict[str, Facts] = {}
        self._manifests: dict[str, Manifest] = {}
        self._room = _KEPT_BYTES

    @property
    @abstractmethod
    def files(self) -> Collection[str]: ...

    @abstractmethod
    def content(self, path: str) -> bytes | None: ...

    @cached_property
    def folders(self) -> set[str]:
        found: set[str] = set()
        for folder in {path.rpartition("/")[0] for path in self.files}:
            while folder and folder not in found:
                found.add(folder)
                folder = folder.rpartition("/")[0]
        return found

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """Files and folders, by their last part."""
        named = defaultdict(list)
        for path in (*self.files, *self.folders):
            named[path.rpartition("/")[2]].append(path)
        return dict(named)

    def has(self, path: str) -> bool:
        return path in self.files or path in self.folders

    def kind_of(self, path: str) -> str | None:
        """`blob` for a file and `tree` for a folder, as git has it."""
        return "blob" if path in self.files else "tree" if path in self.folders else None

    def ending_in(self, tail: str) -> list[str]:
        namesakes = self.by_name.get(tail.rpartition("/")[2], ())
        return sorted(path for path in namesakes if path == tail or path.endswith(f"/{tail}"))

    def under(self, folder: str) -> list[str]:
        if not folder:
            return list(self._sorted)
        first, last = (bisect_left(self._sorted, folder + mark) for mark in "/0")  # 0 follows /.
        return self._sorted[first:last]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.files)

    def file(self, path: str) -> File:
        if (file := self._opened.get(path)) is None:
            file = self._opened[path] = self._open(path)
        return file

    def _open(self, path: str) -> File:
        return File(path, self.content(path))

    def text(self, path: str) -> str:
        """Empty for a file that is absent, binary or huge."""
        return self.file(path).text

    def facts(self, path: str) -> Facts:
        """What the file defines. This parses it, unless the same bytes were parsed before."""
        if (facts := self._facts.get(path)) is None:
            self._git.time_left()
            content = self.content(path) or b""
            facts = self._facts[path] = self._index.facts(path, content, is_kept=self.is_current)
        return facts

    def manifest(self, path: str) -> Manifest:
        """Empty for a file that is absent."""
        if path not in self._manifests:
            content = self.content(path)
            read = Manifest() if content is None else self._index.manifest(path, content)
            self._manifests[path] = read
        return self._manifests[path]

    @cached_property
    def manifests(self) -> list[str]:
        """Those of the project itself, nearest the root first."""
        return nearest_first(filter(is_own_manifest, self.files))[:_MOST_MANIFESTS]

    def holders(self, word: str) -> list[str]:
        """The code and configuration files that may hold the word, nearest the root first."""
        key = word.encode(errors="replace")
        if key in self._holders:
            return self._holders[key]
        if key not in self._index.wanted:
            self._holders[key] = [path for path, content in self.contents() if key in content]
            return self._holders[key]
        holders: dict[bytes, list[str]] = {each: [] for each in self._index.wanted}
        for path, hits in self._wanted_words():
            for hit in hits:
                holders[hit].append(path)
        self._holders |= holders
        return holders[key]

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """Of every file that is searched."""
        return ((path, content) for path in self._searched if (content := self._legible(path)))

    def _wanted_words(self) -> Iterable[tuple[str, Collection[bytes]]]:
        return ((path, self._words_in(path)) for path in self._searched)

    def _words_in(self, path: str) -> Collection[bytes]:
        return self._index.words(content) if (content := self._legible(path)) else ()

    def _legible(self, path: str) -> bytes | None:
        self._git.time_left()
        if content := self._kept.get(path):
            return content
        if not ((content := self._searched_content(path)) and is_legible(path, content)):
            return None
        # A tree that is searched again will be searched often, as for imported notes.
        if self._holders and len(content) <= self._room:
            self._kept[path] = content
            self._room -= len(content)
        return content

    def _searched_content(self, path: str) -> bytes | None:
        return self.content(path)

    @cached_property
    def _searched(self) -> list[str]:
        return nearest_first(filter(is_searched, self.files))


class CommitTree(Tree):
    def __init__(self, git: Git, index: BlobIndex, commit: str) -> None:
        super().__init__(git, index)
        self.commit = commit

    @cached_property
    def files(self) -> dict[str, str]:
        """Blob ids, by path."""
        listing = self._git.run("ls-tree", "-r", "-z", "--full-tree", self.commit) or ""
        entries = (entry.partition("\t") for entry in listing.split("\0") if entry)
        return {path: about.rpartition(" ")[2] for about, _, path in entries}

    def kind_of(self, path: str) -> str | None:
        kind = self._git.kind(f"{self.commit}:{path}") if is_inside(path) else None
        # A submodule has no object in this repository, so only the listing shows it.
        return super().kind_of(path) if not kind and path in self.text(".gitmodules") else kind

    def content(self, path: str) -> bytes | None:
        return self.by_id(f"{self.commit}:{path}") if is_inside(path) else None

    def by_id(self, id: str) -> bytes | None:
        content = self._git.blob(id)
        return content if content is None or len(content) <= LARGEST else b""


class WorkTree(Tree):
    """What is on disk and not ignored, whether or not it is committed."""

    is_current = True

    def __init__(self, git: Git, index: BlobIndex, *, in_git: bool) -> None:
        super().__init__(git, index)
        self.workers = Workers(git, index)
        self._in_git = in_git
        self._prefix = os.path.join(git.root, "")
        self._stamps: dict[str, str] = {}
        self._ignored: dict[str, bool] = {}
        self._real_folders: dict[str, bool] = {}

    @cached_property
    def files(self) -> set[str]:
        return self._listing.keys() - {path for path, tag in self._listing.items() if tag == "R"}

    def stamp(self, path: str) -> str:
        """The file's stamp from before it was first read."""
        if path not in self._stamps:
            self._stamps[path] = stamp(os.path.join(self._prefix, path))
        return self._stamps[path]

    @cached_property
    def uncommitted(self) -> list[str] | None:
        """The paths that differ from the last commit; None outside git."""
        status = self._git.run(*STATUS) if self._in_git else None
        return None if status is None else changed_paths(status)

    def is_file(self, path: str) -> bool:
        """Unlike `has`, this lists nothing, and counts an ignored file."""
        return is_inside(path) and os.path.isfile(self._prefix + path)

    def is_on_disk(self, path: str) -> bool:
        return os.path.exists(os.path.join(self._prefix, path))

    def real_path(self, path: str) -> str:
        """Where it leads by way of symbolic links, if that is within the tree."""
        full = self._prefix + path
        if not (is_inside(path) and self._stays_inside(full)):
            return path
        return os.path.realpath(full).removeprefix(self._prefix).replace(os.sep, "/")

    def ignores(self, path: str) -> bool:
        if path not in self._ignored:
            # git cannot tell that what is absent is a folder, and `build/` matches only those.
            asked = ("check-ignore", "--", path, f"{path}/")
            self._ignored[path] = self._in_git and bool(self._git.run(*asked))
        return self._ignored[path]

    def content(self, path: str) -> bytes | None:
        if not is_inside(path):
            return None
        self.stamp(path)
        content = self._read(path, follow=True)
        if content is None and self._listing.get(path) == "S":  # Left out by a sparse checkout.
            return self._git.blob(f"HEAD:{path}")
        return content

    def _read(self, path: str, *, follow: bool) -> bytes | None:
        full = self._prefix + path
        try:
            status = os.lstat(full)
            if follow and stat.S_ISLNK(status.st_mode) and self._stays_inside(full):
                status = os.stat(full)
            if not stat.S_ISREG(status.st_mode) or not self._stays_inside(os.path.dirname(full)):
                return None
            if status.st_size > LARGEST:
                return b""
            with open(full, "rb", buffering=0) as file:
                return file.read()
        except (OSError, ValueError):
            return None

    def _stays_inside(self, full: str) -> bool:
        if full not in self._real_folders:
            real = os.path.join(os.path.realpath(full), "")
            self._real_folders[full] = real.startswith(self._prefix)
        return self._real_folders[full]

    def _wanted_words(self) -> Iterable[tuple[str, Collection[bytes]]]:
        return zip(self._searched, self.workers.map(self._words_in, self._searched), strict=True)

    def _searched_content(self, path: str) -> bytes | None:
        is_sparse = self._listing[path] == "S"
        return self.content(path) if is_sparse else self._read(path, follow=False)

    @cached_property
    def _listing(self) -> dict[str, str]:
        """git's tag for each path. A deleted file is listed twice, the second time as R."""
        args = ("ls-files", "-z", "-t", "--cached", "--deleted", "--others", "--exclude-standard")
        listing = self._git.run(*args) if self._in_git else None
        if listing is None:
            return dict.fromkeys(self._walk(), "?")
        return {entry[2:].rstrip("/"): entry[0] for entry in listing.split("\0") if entry}

    def _walk(self) -> list[str]:
        """Breadth first, so that it is the deepest files that a huge directory loses."""
        found: list[str] = []
        folders = [""]
        for folder in folders:
            self._git.time_left()
            try:
                with os.scandir(self._prefix + folder) as entries:
                    for entry in entries:
                        if not entry.is_dir(follow_symlinks=False):
                            found.append(folder + entry.name)
                        elif entry.name not in NOT_OURS:
                            folders.append(f"{folder}{entry.name}/")
            except OSError:
                continue
            if len(found) + len(folders) > _MOST_WALKED:
                break
        return found
