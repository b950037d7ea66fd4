"""Talks to the remote through git and a local copy, and turns git's complaints into advice."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from aimem.store.base.errors import AimemError
from aimem.store.base.git import GitError, ask_git, git_bytes, start_git
from aimem.store.base.model import Progress
from aimem.store.base.redaction import redact
from aimem.store.base.settings import Home
from aimem.store.base.text import one_line
from aimem.store.recovery.backups import remove_folder, sync_copy

# Without a terminal, git and ssh must fail rather than ask, or open a window to ask in.
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


def login_variables(root: Path, *, interactive: bool) -> dict[str, str]:
    """git runs in the local copy, where the settings of the checkout at `root` would not apply."""
    chosen = os.environ.get("GIT_SSH_COMMAND") or ask_git(root, "config", "core.sshCommand")
    command = chosen or shlex.quote(os.environ.get("GIT_SSH") or "ssh")
    if interactive:
        return {"GIT_SSH_COMMAND": command}
    if _is_openssh(command):  # Else it tries three empty passwords, which can lock the user out.
        command += " -o BatchMode=yes"
    return {"GIT_SSH_COMMAND": command} | _NO_PROMPTS


def _is_openssh(command: str) -> bool:
    try:
        program = shlex.split(command)[0]
    except (ValueError, IndexError):
        return False
    return PureWindowsPath(program).name.lower() in ("ssh", "ssh.exe")  # After either slash.


# The local copy: a bare repository that spares sending a file twice. It may go at any time.
BRANCHES = "refs/heads/"
# These outrank the user's own settings, which are meant for their projects.
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "maintenance.auto": "false",
    "gc.auto": "1000",
    "gc.autoDetach": "false",
    "core.logAllRefUpdates": "false",
    "fetch.fsckObjects": "false",  # One bad branch must not hide the rest; none is checked out.
    "gpg.format": "ssh",
    "gpg.ssh.program": "ssh-keygen",
    # git picks the kind of check from the signature, and would accept any key of a keyring.
    "gpg.openpgp.program": "false",
    "gpg.x509.program": "false",
}
_IDENTITY = {
    f"GIT_{who}_{what}": "aimem" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


class Entry(NamedTuple):
    mode: str
    id: str
    size: int


class Copy:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._settled = path / "settled"  # Absent while the copy may be half written.
        inherited = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        self.environment = _IDENTITY | {
            "GIT_DIR": str(path),
            "GIT_CONFIG_COUNT": str(inherited + len(_SETTINGS)),
        }
        for number, (key, value) in enumerate(_SETTINGS.items(), start=inherited):
            self.environment[f"GIT_CONFIG_KEY_{number}"] = key
            self.environment[f"GIT_CONFIG_VALUE_{number}"] = value

    @classmethod
    @contextmanager
    def opened(cls, home: Home) -> Iterator[Copy]:
        """A sync that fails or is killed midway forfeits the copy, stale lock files and all.

        So does one in which git stumbles over the copy itself.
        """
        copy = cls(sync_copy(home))
        if not copy._settled.exists():
            copy._start_afresh()
        try:
            yield copy
        except BaseException as error:
            if isinstance(error, GitError) or not copy._settled.exists():
                remove_folder(copy.path)
            raise
        if copy.path.exists() and not copy._settled.exists():  # A purge may have taken it.
            copy._git("gc", "--auto", "--quiet", "--prune=now")
            copy._settled.touch()

    def will_change(self) -> None:
        self._settled.unlink(missing_ok=True)

    def tips(self) -> dict[str, str]:
        listing = self._git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)").split()
        return dict(zip(listing[::2], listing[1::2], strict=True))

    def tree_size(self, commit: str) -> int:
        return int(self._git("cat-file", "-s", f"{commit}^{{tree}}"))

    def entries(self, commit: str) -> dict[str, Entry]:
        entries = {}
        for line in self._git("ls-tree", "-l", "-z", commit).split("\0")[:-1]:
            about, name = line.split("\t", 1)
            mode, _, id, size = about.split()
            entries[name] = Entry(mode, id, int(size) if size.isdigit() else 0)
        return entries

    def read(self, entries: Mapping[str, Entry]) -> dict[str, bytes]:
        if not entries:
            return {}
        ids = "".join(f"{entry.id}\n" for entry in entries.values()).encode()
        output = git_bytes(self.path, "cat-file", "--batch", stdin=ids, env=self.environment)
        contents, position = {}, 0
        for name, entry in entries.items():
            start = output.index(b"\n", position) + 1
            contents[name], position = output[start : start + entry.size], start + entry.size + 1
        return contents

    def is_signed_by(self, commit: str, key: str) -> bool:
        signers = self.path / "signers"
        signers.write_text(f"aimem {key}\n")
        setting = f"gpg.ssh.allowedSignersFile={signers}"
        try:
            self._git("-c", setting, "-c", "gpg.minTrustLevel=fully", "verify-commit", commit)
        except GitError:
            return False
        return True

    def commit(self, blobs: Mapping[str, str], new: Iterable[bytes], key: Path) -> str:
        """A signed commit with no parent, of files given by blob id. `new` are those not held."""
        self.will_change()
        stream = b"".join(b"blob\ndata %d\n%b\n" % (len(content), content) for content in new)
        self._git("fast-import", "--quiet", stdin=stream)
        listing = "".join(f"100644 blob {id}\t{name}\n" for name, id in blobs.items())
        tree = self._git("mktree", stdin=listing.encode()).strip()
        # git leaves out of a push what an unrelated old tip holds only in a shallow repository.
        if tips := set(self.tips().values()):
            (self.path / "shallow").write_bytes("".join(f"{tip}\n" for tip in tips).encode())
        return self._git("commit-tree", f"--gpg-sign={key}", "-m", "Snapshot", tree).strip()

    def point(self, branch: str, commit: str) -> None:
        self._git("update-ref", BRANCHES + branch, commit)

    def forget(self, branches: Collection[str]) -> None:
        """Leave nothing of what only these branches hold."""
        if branches and self.path.exists():
            deletions = "".join(f"delete {BRANCHES}{name}\n" for name in branches)
            self._git("update-ref", "--stdin", stdin=deletions.encode())
            self._git("gc", "--quiet", "--prune=now")

    def _start_afresh(self) -> None:
        remove_folder(self.path)
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(mode=0o700)
        self._git("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        self._settled.touch()

    def _git(self, *args: str, stdin: bytes = b"") -> str:
        output = git_bytes(self.path, *args, stdin=stdin, env=self.environment)
        return output.decode(errors="replace")


# Talks to the remote through git, and turns git's complaints into advice.
SILENCE = 60.0  # Seconds after which a connection that nobody is watching counts as dead.
_POLL = 0.1
_COUNT = r"(?:Receiving|Unpacking|Writing) objects: +\d+% \((\d+)/(\d+)\)"
_OVERTAKEN = "stale info|but expected|reference already exists|incorrect old value"
_ADVICE = {
    r"\.lock': File exists": "If no other sync is running, delete that file on the remote.",
    r"Host key verification": "Connect once with ssh to check and accept the host's key.",
    r"Permission denied \(|Permission denied, |could not read (Username|Password)|Authentication": (
        "Load a key that it accepts into ssh-agent, or run `aimem sync` in a terminal."
    ),
    r"not appear to be a git repository|[Rr]epository.* not found": (
        "Check the address, or create the repository there with `git init --bare`."
    ),
    r"remote rejected|denied|not permitted": "Check that you may push to it.",
}


class RemoteError(AimemError):
    """The remote cannot be reached, read or written."""


class BranchMoved(RemoteError):
    """Somebody else wrote our branch after we had looked at it."""


class Update(NamedTuple):
    branch: str
    old: str | None
    new: str | None  # None deletes it.


class Remote(NamedTuple):
    url: str
    copy: Copy
    interactive: bool  # Whether ssh may ask its questions on the terminal.
    login: dict[str, str]  # Variables for git.
    progress: Progress

    def branches(self) -> dict[str, str]:
        """The tip of each branch under `aimem/`."""
        listing = self._run("reach", ["ls-remote", "--", self.url, f"{BRANCHES}aimem/*"])
        return {name: tip for tip, name in re.findall(rf"(?m)^(\w+)\t{BRANCHES}(\S+)", listing)}

    def fetch(self, branches: Sequence[str]) -> None:
        self.copy.will_change()
        options = ["--progress", "--depth=1", "--no-tags", "--no-write-fetch-head", "--stdin"]
        wanted = "".join(f"+{BRANCHES}{name}:{BRANCHES}{name}\n" for name in branches)
        self._run("fetch from", ["fetch", *options, "--", self.url], wanted)

    def push(self, updates: Sequence[Update]) -> None:
        """Replace each branch, provided that it still has the tip that we saw."""
        leases = [f"--force-with-lease={BRANCHES}{u.branch}:{u.old or ''}" for u in updates]
        targets = [f"{u.new or ''}:{BRANCHES}{u.branch}" for u in updates]
        options = ["--progress", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"]
        self._run("push to", ["push", *options, *leases, "--", self.url, *targets])

    def _run(self, verb: str, args: Sequence[str], stdin: str = "") -> str:
        # Files, not pipes: ssh may leave a shared connection behind that holds a pipe open.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            given, out, err = (Path(scratch, name) for name in ("in", "out", "err"))
            given.write_bytes(stdin.encode())
            with given.open("rb") as input, out.open("wb") as output, err.open("wb") as errors:
                process = start_git(
                    self.copy.path,
                    *args,
                    stdin=input,
                    stdout=output,
                    stderr=errors,
                    env=self.copy.environment | self.login,
                    start_new_session=not self.interactive,
                )
            try:
                code = self._watch(process, err)
            finally:
                self._stop(process)
            if code == 0:
                return out.read_text("utf-8", "replace")
            raise self._explain(verb, None if code is None else err.read_text("utf-8", "replace"))

    def _watch(self, process: subprocess.Popen[bytes], err: Path) -> int | None:
        """Pass git's progress on until it ends. None if it fell silent for too long."""
        heard = time.monotonic()
        with err.open("rb") as errors:
            while self.interactive or time.monotonic() - heard < SILENCE:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
                if said := errors.read().decode(errors="replace"):
                    heard = time.monotonic()
                    for done, total in re.findall(_COUNT, said)[-1:]:
                        self.progress(int(done), int(total))
                if process.returncode is not None:
                    return process.returncode
        return None

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            if hasattr(os, "killpg") and not self.interactive:
                os.killpg(process.pid, signal.SIGTERM)  # Its own session: git and its ssh.
            else:
                process.terminate()
            process.wait()

    def _explain(self, verb: str, said: str | None) -> RemoteError:
        cause = f"no answer in {SILENCE:g} s" if said is None else _cause(said)
        advice = next(
            (advice for sign, advice in _ADVICE.items() if re.search(sign, said or "")),
            "Check the address and the connection, and sync again.",
        )
        kind = BranchMoved if re.search(_OVERTAKEN, said or "") else RemoteError
        return kind(redact(f"Cannot {verb} {self.url} ({cause}). {advice}"))


def _cause(said: str) -> str:
    """The line of git's or ssh's output that says what went wrong: the first, as a rule."""
    noise = r"(remote: )?(Warning|warning|hint|To |Total |Delta |\w+ (objects|deltas):)|.*try again"
    lines = [line for line in said.splitlines() if line.strip() and not re.match(noise, line)]
    telling = [line for line in lines if re.search("|".join(_ADVICE), line)]
    line = (telling or lines or ["git gave no reason"])[0]
    cause = re.sub(r"^(remote: )?(fatal: |error: )?(cannot lock ref '.*?': )?", "", line)
    return one_line(cause, 300).rstrip(".")
