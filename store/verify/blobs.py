"""The contents of files: read from git, and searched and parsed once for each blob."""

from __future__ import annotations

import os
import pickle
import struct
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from aimem.store.base.errors import MB
from aimem.store.base.git import GitError, blob_id, git_bytes, start_git
from aimem.store.base.redaction import redact
from aimem.store.db.connection import Cache
from aimem.store.verify.facts import VERSION, Facts, read_facts
from aimem.store.verify.languages import language_of
from aimem.store.verify.manifests import Manifest, read_manifest

T = TypeVar("T")

# A partial clone would otherwise fetch the objects that it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
_AHEAD = 24  # Twice so many object ids fit any pipe, so asking never blocks on unread answers.

_Object = tuple[str | None, bytes]  # Its kind and its content.
_MISSING: _Object = (None, b"")
SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)
_FEW = 12  # Up to here, looking for each word beats splitting the file into words.
_FILES_KEPT = 1000
_SHORTEST_SECRET = 12
_MOST_SHARED = 256 * MB
_HEAD = struct.Struct("40sQI")  # The digest of a key, and its value's length and checksum.


class OutOfTime(Exception):
    """The caller's deadline has passed."""


class Git:
    """It runs offline, within a deadline, and with one process for all objects."""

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


class Parsed:
    """What any of some forked processes has parsed. It lies in memory that all of them can read."""

    def __init__(self) -> None:
        import fcntl

        self._file = os.memfd_create("parsed")
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)  # No two writes overlap.
        self._places: dict[bytes, tuple[int, int, int]] = {}
        self._listed = 0

    def close(self) -> None:
        os.close(self._file)

    def once(self, key: str, parse: Callable[[], T]) -> T:
        id = blob_id(key.encode(errors="surrogatepass")).encode()
        value: T = pickle.loads(found) if (found := self._find(id)) else parse()
        if not found and self._listed < _MOST_SHARED:
            pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            with suppress(OSError):  # A limit on the size of files applies.
                os.write(self._file, _HEAD.pack(id, len(pickled), zlib.crc32(pickled)) + pickled)
        return value

    def _find(self, id: bytes) -> bytes | None:
        size = os.fstat(self._file).st_size
        while (start := self._listed + _HEAD.size) <= size:
            found, length, checksum = _HEAD.unpack(os.pread(self._file, _HEAD.size, self._listed))
            if start + length > size:  # It is still being written.
                break
            self._places[found], self._listed = (length, start, checksum), start + length
        length, start, checksum = self._places.get(id, (0, 0, 0))
        pickled = os.pread(self._file, length, start)
        return pickled if zlib.crc32(pickled) == checksum else None  # Its writer may have died.


class BlobIndex:
    """What has been worked out about blobs, whichever tree they stand in."""

    def __init__(self, cache: Cache, checkout: int) -> None:
        self.wanted: frozenset[bytes] = frozenset()
        self._cache: Cache | None = cache
        self._space = f"verify facts {checkout}"
        self._found: dict[str, frozenset[bytes]] = {}
        self._facts: dict[str, Facts] = {}
        self._manifests: dict[str, Manifest] = {}
        self.unsaved: dict[str, list[Any]] = {}
        self._parsed: Parsed | None = None

    def expect(self, words: Iterable[str]) -> None:
        """Name every word that will be asked for, so that one pass over the files serves all."""
        wanted = frozenset(word.encode(errors="replace") for word in words)
        scanned = self._found if wanted <= self.wanted else {}
        self.wanted, self._found = wanted, {blob: hits & wanted for blob, hits in scanned.items()}

    def words(self, content: bytes) -> frozenset[bytes]:
        """The wanted words that the content may hold: never too few, sometimes too many."""
        if len(self.wanted) <= _FEW:
            return frozenset([word for word in self.wanted if word in content])
        if (blob := blob_id(content)) not in self._found:
            self._found[blob] = self.wanted.intersection(content.translate(SEPARATORS).split())
        return self._found[blob]

    def facts(self, path: str, content: bytes, *, is_kept: bool) -> Facts:
        """The cache holds one blob for each path, so it grows no larger than the checkout."""
        key = _facts_key(path, blob_id(content))
        if facts := self._facts.get(key):
            return facts
        if self._cache and (stored := self._cache.get(self._space, path)) and stored[0] == key:
            facts = Facts.from_json(stored[1], path, content)
        else:
            facts = self._parse(key, lambda: read_facts(path, content))
            if is_kept and content and not _holds_a_secret(facts):
                self.unsaved[path] = [key, facts.as_json()]
        return _keep(self._facts, key, facts)

    def known_facts(self, path: str, blob: str) -> Facts | None:
        return self._facts.get(_facts_key(path, blob))

    def manifest(self, path: str, content: bytes) -> Manifest:
        key = f"{path} {blob_id(content)}"
        if key not in self._manifests:
            _keep(self._manifests, key, self._parse(key, lambda: read_manifest(path, content)))
        return self._manifests[key]

    def share(self) -> None:
        """Until the next `save`, a file that one forked process has parsed is parsed for all."""
        self._parsed = self._parsed or Parsed()

    @property
    def is_detached(self) -> bool:
        return self._cache is None

    def detach(self) -> None:
        """In a forked process, which must not use the cache's connection."""
        self._cache, self.unsaved = None, {}

    def save(self) -> None:
        parsed, self._parsed = self._parsed, None
        if parsed:
            parsed.close()
        unsaved, self.unsaved = self.unsaved, {}
        if self._cache:
            self._cache.put_many(self._space, unsaved)

    def _parse(self, key: str, parse: Callable[[], T]) -> T:
        return self._parsed.once(key, parse) if self._parsed else parse()


def _facts_key(path: str, blob: str) -> str:
    return f"{VERSION} {language_of(path)} {blob}"


def _keep(kept: dict[str, T], key: str, value: T) -> T:
    if len(kept) >= _FILES_KEPT:
        del kept[next(iter(kept))]
    kept[key] = value
    return value


def _holds_a_secret(facts: Facts) -> bool:
    """The cache must not become a second place from which it can leak."""
    texts = {text for d in facts.definitions for text in (d.name, d.parent, d.signature, *d.items)}
    tokens = [text for text in texts if len(text) >= _SHORTEST_SECRET and not text.isalpha()]
    values = [f"{each.name} = {each.value}" for each in facts.definitions if each.value]
    text = "\n".join(tokens + values)
    return redact(text) != text
