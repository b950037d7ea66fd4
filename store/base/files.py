"""Paths, stamps that show when a file changed, and replacing one safely."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from aimem.store.base.errors import LINE_LIMIT, SOURCE_LIMIT, InvalidInput, Refused
from aimem.store.base.text import Decoded, count_line_ends, decode

DRAFTS = ".aimem-*.tmp"  # What a process that was killed here leaves behind.
SHARED_MODE = 0o666  # For a new file that others are to read. The umask still applies.
# Windows cannot replace a file that is open, as it briefly is to a virus scanner or a reader.
_PAUSES = (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ()
Stamp = tuple[int, ...]
ABSENT: Stamp = ()
_UNSETTLED: Stamp = (0,)  # Equal to no real stamp.
_SECOND = 10**9
_TICK = _SECOND // 50
PROSE = (".md", ".mdc", ".mdx", ".markdown", ".rst", ".adoc", ".txt")
_RULES_FILES = (".cursorrules", ".windsurfrules", ".clinerules", ".roorules", ".rules")
_BARE_PROSE = ("readme", "notes", "conventions", "contributing", "hacking", "changelog", "todo")
_READ_BY_TOOLS = ("cmakelists", "requirements", "constraints")  # Though they end in .txt.


def is_prose(path: str) -> bool:
    """Whether its name says that it is written for people: `guide.md`, `.cursorrules`, `README`."""
    name = os.path.basename(path)
    if name.lower().endswith(".txt"):
        return not name.lower().startswith(_READ_BY_TOOLS)
    return name.lower().endswith(PROSE + _RULES_FILES) or name.lower() in _BARE_PROSE


def replace_file(
    path: Path, content: bytes, *, new_mode: int = 0o600, if_stamp: str | None = None
) -> None:
    """Write through symlinks, keeping mode and owner. A new file gets `new_mode`.

    Given `if_stamp`, refuse at the last moment if the file no longer has that stamp.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(DRAFTS.replace("*", os.urandom(6).hex()))
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, new_mode)) as file:
            _copy_permissions(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _swap_in(draft, target, if_stamp)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    _flush_folder(target.parent)


def _swap_in(draft: Path, target: Path, if_stamp: str | None) -> None:
    for pause in (*_PAUSES, None):
        if if_stamp is not None and stamp(target) != if_stamp:
            raise Refused(f"{target} changed meanwhile, so nothing was written. Try again.")
        try:
            return os.replace(draft, target)
        except PermissionError:
            if pause is None:
                raise
            time.sleep(pause)


def _copy_permissions(original: Path, draft: Path) -> None:
    try:
        status = original.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, status.st_uid, status.st_gid)
    draft.chmod(stat.S_IMODE(status.st_mode))


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def stamp(path: str | os.PathLike[str]) -> str:
    """Changes whenever the file does; empty while there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def is_within(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(os.path.join(folder, ""))


@lru_cache(1024)
def path_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Tests a path with forward slashes against globs. One with too many braces matches nothing."""
    from wcmatch import glob  # Slow to import.

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    try:
        return glob.compile(patterns, flags=flags).match
    except Exception:  # The library does not export the error.
        return lambda path: False


def source_name(path: str, root: str) -> str:
    """The path as a memory's source gives it: relative to the root, if it lies inside."""
    inside = is_within(path, root)
    return storable(path[len(root) :].lstrip(os.sep).replace(os.sep, "/") if inside else path)


def decode_source(content: bytes) -> Decoded:
    decoded = decode(content)
    LINE_LIMIT.enforce(count_line_ends(decoded.text))
    return decoded


def read_source(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise InvalidInput("It is not a regular file.")
        SOURCE_LIMIT.enforce(status.st_size)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror}.") from error


def storable(path: str | os.PathLike[str]) -> str:
    """A path as SQLite can hold it, even if its name is not valid Unicode."""
    return os.fsencode(path).decode(errors="backslashreplace")


def resolve_directory(directory: str | os.PathLike[str]) -> Path:
    try:
        resolved = Path(directory).expanduser().resolve()
    except (OSError, RuntimeError) as error:
        raise InvalidInput(
            "The current directory no longer exists. Change to another, or name one with -C."
        ) from error
    if not os.path.isdir(resolved):
        raise InvalidInput(f"{resolved} is not a directory. Name the workspace's folder with -C.")
    return resolved


def _numeric_stamp(path: str) -> Stamp:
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
            self[path] = stamp = _numeric_stamp(path)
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
            if (_numeric_stamp(path) != stamp) if stamp else os.access(path, os.F_OK):
                return False
        return bool(self)

    @classmethod
    def from_json(cls, stored: dict[str, list[int]]) -> "Stamps":
        return cls({path: tuple(stamp) for path, stamp in stored.items()})
