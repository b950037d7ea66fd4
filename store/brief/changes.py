"""The files now changed: those not yet committed, and those of this branch's own commits."""

import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress

from aimem.store.base.files import stamp
from aimem.store.base.git import GitError, Repository, git_bytes
from aimem.store.context import Context

_SPACE = "changed-files"
_MOST_CHANGED = 200
_MOST_WATCHED = 1000  # A few milliseconds of stat calls.


def changed_files(ctx: Context, deadline: float | None = None) -> list[str]:
    """git's last answer, for as long as its index and the files that we watch stay as they were.

    In a large repository, a first edit to a file that is not watched shows once git's index does.
    """
    repository = ctx.checkout.repository
    if not repository:
        return []
    known = ctx.cache.get(_SPACE, str(ctx.root)) or {"changed": [], "watched": [], "state": None}
    if known["state"] != _state(repository, known["watched"]):
        with suppress(GitError):  # Out of time: an older answer still ranks better than none.
            watched = _to_watch(repository, known["changed"], deadline)
            state = _state(repository, watched)  # Before asking, so that no edit falls between.
            known = {"changed": ask_changed(repository, deadline), "watched": watched}
            ctx.cache.put(_SPACE, str(ctx.root), known | {"state": state})
    changed: list[str] = known["changed"][:_MOST_CHANGED]
    return changed


def ask_changed(repository: Repository, deadline: float | None = None) -> list[str]:
    # Not `git diff`, which may rewrite the index whatever GIT_OPTIONAL_LOCKS says.
    options = ("--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules")
    paths = [line[3:] for line in _listed(repository, deadline, "status", *options)]
    default = repository.default_branch()
    if default and default != repository.branch():
        for base in (f"refs/heads/{default}", f"refs/remotes/origin/{default}"):
            with suppress(GitError):
                options_of_diff = ("--name-only", "--no-renames", f"{base}...HEAD", "--")
                paths += _listed(repository, deadline, "diff", *options_of_diff)
                break
    return list(dict.fromkeys(paths))


def _listed(repository: Repository, deadline: float | None, verb: str, *args: str) -> list[str]:
    # Half of what is left, as the checks matter more than the ranking.
    timeout = None if deadline is None else max(deadline - time.monotonic(), 0) / 2
    answer = git_bytes(repository.root, verb, "-z", *args, timeout=timeout)
    return answer.decode(errors="replace").split("\0")[:-1]


def _to_watch(repository: Repository, changed: list[str], deadline: float | None) -> list[str]:
    tracked = _listed(repository, deadline, "ls-files")
    if len(tracked) > _MOST_WATCHED:
        recent = _listed(
            repository, deadline, "log", "-100", "--no-renames", "--name-only", "--format="
        )
        tracked = [*recent, *tracked]
    return list(dict.fromkeys([*changed[:_MOST_CHANGED], *tracked]))[:_MOST_WATCHED]


def _state(repository: Repository, watched: Iterable[str]) -> str:
    root = f"{repository.root}{os.sep}"
    stamps = zlib.crc32(" ".join([stamp(root + path) for path in watched]).encode())
    index = stamp(repository.git_dir / "index")
    return f"{repository.branch()} {repository.head()} {index} {stamps}"
