"""A tree of files: the working tree as it is now, or a commit. Resolvers cannot tell which."""

from __future__ import annotations

import hashlib
import os
import re
import stat
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from aimem.store.base.errors import MB
from aimem.store.base.files import stamp
from aimem.store.base.git import GitError, git_bytes, start_git

_PATHS_KEPT = 2**16
NOT_OURS = frozenset(
    {".git", ".hg", ".svn", ".venv", "venv", "node_modules", "vendor", "third_party"}
    | {"__pycache__", "site-packages", ".tox", ".cache", ".mypy_cache", ".yarn"}
)
_PROSE = frozenset(
    "md mdx mdc markdown rst adoc txt cursorrules windsurfrules clinerules".split()  # noqa: SIM905
)
# A word in one of these is talk about code, or a record of it, and proves nothing.
_NOT_CODE = _PROSE | frozenset(
    """log lock sum snap map patch diff csv tsv jsonl ndjson golden po pot svg png jpg jpeg gif
    webp ico pdf zip gz jar woff woff2 ttf mp4 mp3 wasm ipynb""".split()  # noqa: SIM905
)
_GENERATED = ("-lock.json", "-lock.yaml", ".min.js", ".min.css", "shrinkwrap.json")
_SETTINGS = frozenset(
    "json jsonc json5 yaml yml toml ini cfg conf properties env xml plist".split()  # noqa: SIM905
)
_SAMPLES = re.compile(
    r"(?:^|/)_*(?:fixtures?|testdata|test[-_]data|examples?|samples?|snapshots|cassettes)_*/"
)
_TESTS = re.compile(
    r"(?:^|/)_*(?:tests?|specs?|e2e|benches)_*/|(?:^|/)(?:test_|conftest)|[._](?:test|spec)\.|Tests?\."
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
    is_code = extension(path) not in _NOT_CODE or path.endswith("CMakeLists.txt")
    return is_code and not path.endswith(_GENERATED) and is_ours(path)


def is_prose(path: str) -> bool:
    return extension(path) in _PROSE


def is_settings(path: str) -> bool:
    return extension(path) in _SETTINGS


@lru_cache(maxsize=_PATHS_KEPT)
def is_sample(path: str) -> bool:
    """Whether it imitates a project, where the rest of the tree is one."""
    # Java packages are often named com/example.
    return bool(_SAMPLES.search(path.replace("/com/example/", "/").replace("/org/example/", "/")))


@lru_cache(maxsize=_PATHS_KEPT)
def is_test(path: str) -> bool:
    return bool(_TESTS.search(path)) or is_sample(path)


def is_product(path: str) -> bool:
    return not is_test(path)


# Git as the verifier runs it: offline, within a deadline, and with one process for all objects.
# A partial clone would otherwise fetch the objects that it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
_AHEAD = 24  # Twice so many object ids fit any pipe, so asking never blocks on unread answers.

_Object = tuple[str | None, bytes]  # Its kind and its content.
_MISSING: _Object = (None, b"")


class OutOfTime(Exception):
    """The caller's deadline has passed."""


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.deadline: float | None = None
        self._reader: subprocess.Popen[bytes] | None = None

    def time_left(self) -> float | None:
        """Seconds until the deadline, if there is one. Long loops call this to be stopped."""
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left

    def run(self, *args: str, stdin: str = "") -> str | None:
        """git's output, or None where it fails."""
        # check-ignore takes plain paths already, and refuses to be told so.
        env = _OFFLINE | ({"GIT_LITERAL_PATHSPECS": "0"} if args[0] == "check-ignore" else {})
        try:
            output = git_bytes(
                self.root, *args, stdin=stdin.encode(), env=env, timeout=self.time_left()
            )
        except GitError:
            self.time_left()
            return None
        return output.decode(errors="surrogateescape")

    def blob(self, name: str) -> bytes | None:
        """The file named by an object id or by `commit:path`."""
        kind, content = self._ask(name)
        return content if kind == "blob" else None

    def kind(self, name: str) -> str | None:
        return self._ask(name)[0]

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        """From a process of their own, which unpacks the next while the caller reads the last."""
        stream, asked = Git(self.root), 0
        try:
            for answered in range(len(ids)):
                # If git has given up, all that it was asked is missing, and another takes over.
                if asked - answered <= (_AHEAD if stream._reader else 0):
                    self.time_left()
                    stream._request(ids[asked : asked + _AHEAD])
                    asked += _AHEAD
                yield stream._answer()[1]
        finally:
            stream.close()

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            with suppress(OSError), reader:
                reader.kill()

    def _ask(self, name: str) -> _Object:
        self.time_left()
        if "\n" in name:
            return _MISSING
        self._request([name])
        return self._answer()

    def _request(self, names: Sequence[str]) -> None:
        try:
            reader = self._reader = self._reader or self._start()
            assert reader.stdin
            reader.stdin.write("".join(f"{n}\n" for n in names).encode(errors="surrogateescape"))
            reader.stdin.flush()
        except (OSError, ValueError):
            self.close()

    def _answer(self) -> _Object:
        if not (self._reader and (answers := self._reader.stdout)):
            return _MISSING
        try:
            *_, kind, size = answers.readline().split()
            return (kind.decode(), answers.read(int(size) + 1)[:-1]) if size.isdigit() else _MISSING
        except (OSError, ValueError):  # git gives up on an object that it may not fetch.
            self.close()
            return _MISSING

    def _start(self) -> subprocess.Popen[bytes]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        reader = start_git(self.root, "cat-file", "--batch", env=_OFFLINE, **pipes)
        if sys.platform == "linux" and reader.stdout:
            import fcntl

            with suppress(OSError):  # It lets git run further ahead of us.
                fcntl.fcntl(reader.stdout, fcntl.F_SETPIPE_SZ, MB)
        return reader


# Finds the files that hold a word. One pass serves every word.
_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)
_FEW = 12  # Up to here, looking for each word beats splitting the file into words.


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


class WordFinder:
    def __init__(self) -> None:
        self.wanted: frozenset[bytes] = frozenset()
        self.found: dict[str, frozenset[bytes]] = {}  # By blob id.

    def expect(self, words: Iterable[str]) -> None:
        """Name every word that will be asked for, so that no file is read twice."""
        wanted = frozenset(word.encode(errors="replace") for word in words)
        scanned = self.found if wanted <= self.wanted else {}
        self.wanted, self.found = wanted, {blob: hits & wanted for blob, hits in scanned.items()}

    def include(self, word: bytes) -> None:
        if word not in self.wanted:
            self.wanted |= {word}
            self.found = {}

    def scan(self, blob: str, content: bytes) -> frozenset[bytes]:
        """The wanted words that the content may hold: never too few, sometimes too many."""
        if blob in self.found:
            return self.found[blob]
        if b"\0" in content[:1024]:
            hits: frozenset[bytes] = frozenset()
        elif len(self.wanted) <= _FEW:
            hits = frozenset([word for word in self.wanted if word in content])
        else:
            hits = self.wanted.intersection(content.translate(_SEPARATORS).split())
        self.found[blob] = hits
        return hits


# A tree of files: the working tree as it is now, or a commit. Resolvers cannot tell them apart.
T = TypeVar("T")

_LARGEST = 2 * MB  # Anything larger is data, or was generated.
_KEPT_BYTES = 24 * MB
_MOST_WALKED = 20_000  # Outside git, the directory may be somebody's whole home.


def is_inside(path: str) -> bool:
    """Whether this is a plain relative path that cannot leave the tree."""
    odd = "\\" in path or "\0" in path or path[1:2] == ":"
    return not odd and not {"", ".", "..", ".git"} & set(path.split("/"))


def as_text(content: bytes) -> str:
    """Empty for what is binary or huge."""
    if len(content) > _LARGEST or b"\0" in content[:1024]:
        return ""
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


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


class Tree(Deriving, ABC):
    def __init__(self, git: Git, words: WordFinder) -> None:
        super().__init__()
        self._git, self._words = git, words
        self._texts: dict[str, str] = {}
        self._holders: dict[bytes, list[str]] = {}
        self._kept: dict[str, tuple[str, bytes]] = {}  # Blob id and content, by path.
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
        prefix = f"{folder}/" if folder else ""
        return [path for path in self.files if path.startswith(prefix)]

    def text(self, path: str) -> str:
        """Empty for a file that is absent, binary or huge."""
        if (text := self._texts.get(path)) is None:
            text = self._texts[path] = as_text(self.content(path) or b"")
        return text

    def holders(self, word: str) -> list[str]:
        """The code and configuration files that may hold the word, nearest the root first."""
        key = word.encode(errors="replace")
        if key not in self._holders:
            self._words.include(key)
            holders: dict[bytes, list[str]] = {each: [] for each in self._words.wanted}
            for path, hits in self._scan():
                for hit in hits:
                    holders[hit].append(path)
            self._holders |= holders
        return self._holders[key]

    def _scan(self) -> Iterator[tuple[str, frozenset[bytes]]]:
        for path in self._searched:
            self._git.time_left()
            if kept := self._kept.get(path):
                yield path, self._words.scan(*kept)
            elif content := self._searched_content(path):
                blob = blob_id(content)
                yield path, self._words.scan(blob, content)
                # A tree that is searched again will be searched often, as for imported notes.
                if self._holders and len(content) <= self._room:
                    self._kept[path] = blob, content
                    self._room -= len(content)

    def _searched_content(self, path: str) -> bytes | None:
        return self.content(path)

    @cached_property
    def _searched(self) -> list[str]:
        return nearest_first(filter(is_searched, self.files))


class CommitTree(Tree):
    def __init__(self, git: Git, words: WordFinder, commit: str) -> None:
        super().__init__(git, words)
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
        content = self._git.blob(f"{self.commit}:{path}") if is_inside(path) else None
        return content if content is None or len(content) <= _LARGEST else b""


class WorkTree(Tree):
    """What is on disk and not ignored, whether or not it is committed."""

    def __init__(self, git: Git, words: WordFinder, *, in_git: bool) -> None:
        super().__init__(git, words)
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
        args = ("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        status = self._git.run(*args, "--ignore-submodules") if self._in_git else None
        return None if status is None else [entry[3:] for entry in status.split("\0") if entry]

    def is_file(self, path: str) -> bool:
        """Unlike `has`, this lists nothing, and counts an ignored file."""
        return is_inside(path) and os.path.isfile(self._prefix + path)

    def is_on_disk(self, path: str) -> bool:
        return os.path.exists(os.path.join(self._prefix, path))

    def ignores(self, path: str) -> bool:
        if path not in self._ignored:
            self._ignored[path] = self._in_git and bool(self._git.run("check-ignore", "--", path))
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
            if status.st_size > _LARGEST:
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
