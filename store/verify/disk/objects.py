"""Git as the verifier runs it: offline, within a deadline, and with one process for all objects."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from aimem.store.base.git import GitError, git_bytes, git_command, git_environment
from aimem.store.base.limits import MB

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
        reader = subprocess.Popen(
            git_command(self.root, "cat-file", "--batch"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment() | _OFFLINE,
        )
        if sys.platform == "linux" and reader.stdout:
            import fcntl

            with suppress(OSError):  # It lets git run further ahead of us.
                fcntl.fcntl(reader.stdout, fcntl.F_SETPIPE_SZ, MB)
        return reader
