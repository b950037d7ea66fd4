"""Talks to the remote through git, and turns git's complaints into advice."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import AimemError
from aimem.store.base.git import git_command, git_environment
from aimem.store.base.model import Progress
from aimem.store.base.redaction import redact
from aimem.store.base.text import one_line
from aimem.store.sync.copy import BRANCHES, Copy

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
                process = subprocess.Popen(
                    git_command(self.copy.path, *args),
                    stdin=input,
                    stdout=output,
                    stderr=errors,
                    env=git_environment() | self.copy.environment | self.login,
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
