"""Replacing a file so that a crash leaves it wholly old or wholly new."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from aimem.store.base.errors import Refused

DRAFTS = ".aimem-*.tmp"  # What a process that was killed here leaves behind.
# Windows cannot replace a file that is open, as it briefly is to a virus scanner or a reader.
_PAUSES = (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ()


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
