"""The git program, and the few things that are quicker to read from its files."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.errors import AimemError

if TYPE_CHECKING:
    import subprocess

# Set inside git's own hooks, these would aim our commands at another repository or index.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
_USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk")
_BRANCHES = "refs/heads/"


class GitError(AimemError):
    """git is missing, failed or took too long."""


def start_git(
    directory: Path, *args: str, env: Mapping[str, str] | None = None, **streams: Any
) -> subprocess.Popen[bytes]:
    """The one place where git is started. `streams` are as `subprocess.Popen` takes them."""
    import subprocess

    if os.name == "nt":  # Windows would prefer a git.exe that lies in the repository.
        os.environ.setdefault("NODEFAULTCURRENTDIRECTORYINEXEPATH", "1")
    # A repository's fsmonitor setting names a program, which reading must never run.
    options = ("-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
    inherited = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    env = inherited | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **(env or {})}
    try:
        return subprocess.Popen(["git", "-C", str(directory), *options, *args], env=env, **streams)
    except OSError as error:
        raise GitError(f"Cannot run git ({error.strerror}). Install it and try again.") from error


def git_bytes(
    directory: Path,
    *args: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    ok: tuple[int, ...] = (0,),
) -> bytes:
    from subprocess import PIPE, TimeoutExpired

    with start_git(directory, *args, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE) as git:
        try:
            output, complaint = git.communicate(stdin, timeout)
        except TimeoutExpired as error:
            raise GitError(f"git {args[0]} gave no answer in {timeout:g} s.") from error
        finally:
            git.kill()
    if git.returncode not in ok:
        raise GitError(f"git {args[0]} failed: {complaint.decode(errors='replace').strip()}")
    return output


def git_entries(
    directory: Path, verb: str, *args: str, errors: str = "replace", timeout: float | None = None
) -> list[str]:
    """What a command lists with `-z`. `errors` says what becomes of a name that is not UTF-8."""
    listing = git_bytes(directory, verb, "-z", *args, timeout=timeout)
    return listing.decode(errors=errors).split("\0")[:-1]


def ask_git(directory: Path, *args: str) -> str | None:
    """git's answer, or None where it has none."""
    try:
        return git_bytes(directory, *args).decode(errors="surrogateescape").rstrip("\n")
    except GitError:
        return None


def blob_id(content: bytes) -> str:
    """The id that git gives a file with these bytes."""
    import hashlib  # It is slow to import, and most reads need none.

    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _read(path: Path) -> str | None:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return None


class Repository(NamedTuple):
    """One working tree. Its questions cost a file read or two, and no subprocess."""

    root: Path
    git_dir: Path
    common_dir: Path  # Shared by all worktrees of one clone.

    @classmethod
    def holding(cls, directory: Path) -> Repository | None:
        for root in (directory, *directory.parents):
            git_dir = root / ".git"
            if (pointer := _read(git_dir)) and pointer.startswith("gitdir:"):
                git_dir = (root / pointer.removeprefix("gitdir:").strip()).resolve()
            if os.path.isfile(git_dir / "HEAD"):
                common = _read(git_dir / "commondir")
                return cls(root, git_dir, (git_dir / common).resolve() if common else git_dir)
        return None

    @property
    def shallow(self) -> bool:
        return os.path.exists(self.common_dir / "shallow")

    def head(self) -> str | None:
        """The commit that is checked out; None before the first."""
        target = self._pointer("HEAD")
        return self._commit_of(target) if target else _read(self.git_dir / "HEAD")

    def branch(self) -> str | None:
        target = self._pointer("HEAD")
        return target.removeprefix(_BRANCHES) if target else None

    def tip(self, branch: str) -> str | None:
        """The commit of a local branch; None if there is no such branch."""
        return None if ".." in branch or "\0" in branch else self._commit_of(_BRANCHES + branch)

    def default_branch(self) -> str | None:
        if target := self._pointer("refs/remotes/origin/HEAD"):
            return target.removeprefix("refs/remotes/origin/")
        usual = (name for name in _USUAL_DEFAULT_BRANCHES if self.tip(name))
        return next(usual, None) or self.branch()

    def uncommitted_hash(self) -> str | None:
        """SHA-256 of the uncommitted diff; None where git cannot give one."""
        import hashlib

        try:
            # Not `git diff`, which locks and rewrites the index, and follows the user's taste.
            diff = git_bytes(self.root, "diff-index", "--patch", "-M", "HEAD", "--")
        except GitError:
            return None
        return hashlib.sha256(diff).hexdigest()

    @property
    def _refs_are_files(self) -> bool:
        return not os.path.isdir(self.common_dir / "reftable")

    def _pointer(self, ref: str) -> str | None:
        if not self._refs_are_files:
            return ask_git(self.root, "symbolic-ref", "-q", ref)
        content = _read((self.git_dir if ref == "HEAD" else self.common_dir) / ref) or ""
        return content.removeprefix("ref:").strip() if content.startswith("ref:") else None

    def _commit_of(self, ref: str) -> str | None:
        if not self._refs_are_files:
            return ask_git(self.root, "rev-parse", "-q", "--verify", ref)
        if loose := _read(self.common_dir / ref):
            return loose
        packed = (_read(self.common_dir / "packed-refs") or "") + "\n"
        end = packed.find(f" {ref}\n")
        return packed[packed.rfind("\n", 0, end) + 1 : end] if end > 0 else None


class Workspace(NamedTuple):
    id: str
    name: str
    number: int


class Checkout(NamedTuple):
    """One working tree of a workspace, or a plain directory."""

    number: int
    root: Path
    workspace: Workspace
    repository: Repository | None

    @property
    def branch(self) -> str | None:
        return self.repository.branch() if self.repository else None

    @property
    def head(self) -> str | None:
        return self.repository.head() if self.repository else None

    def unshared(self, paths: Collection[str]) -> set[str]:
        """Those of the sources that a teammate does not get: outside, personal or ignored."""
        shared = {
            path
            for path in paths
            if not (Path(path).is_absolute() or path.startswith("~"))
            and "local" not in Path(path).name.lower().split(".")[1:-1]
        }
        if shared and self.repository:
            known = ("ls-files", "--cached", "--others", "--exclude-standard")
            shared &= set(git_entries(self.root, *known, errors="backslashreplace"))
        return set(paths) - shared

    def would_commit(self, path: Path) -> bool:
        """Whether a file, which need not exist, is one that `git add` would take."""
        real = Path(os.path.realpath(path))
        if not (self.repository and real.is_relative_to(self.root)):
            return False
        # It fails for a path in a submodule, which is a repository too.
        return not git_bytes(self.root, "check-ignore", "--", str(real), ok=(0, 1, 128))
