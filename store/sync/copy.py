"""The local copy: a bare repository that spares sending a file twice. It may go at any time."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.git import GitError, git_bytes
from aimem.store.base.home import Home
from aimem.store.recovery.folder import remove_folder, sync_copy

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


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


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
