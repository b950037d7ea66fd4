"""A device's own SSH key, with which git signs its snapshots."""

import base64
import hashlib
import os
import re
import subprocess
from pathlib import Path

from aimem.store.base.errors import AimemError
from aimem.store.base.git import git_bytes
from aimem.store.base.home import Home

PUBLIC_KEY = r"ssh-ed25519 [A-Za-z0-9+/]{68}"
_FIRST_GIT_TO_SIGN = (2, 34)


def require_signing(home: Home) -> None:
    """An older git would take every signature for a bad one."""
    version = git_bytes(home.data, "version").decode(errors="replace").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_GIT_TO_SIGN:
        raise AimemError(f"Sync needs git 2.34 or later, not {version}. Upgrade git.")


def key_file(home: Home, device: str) -> Path:
    return home.sync / "keys" / device


def make_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft, public = path.with_name("draft"), path.with_name("draft.pub")
    draft.unlink(missing_ok=True)
    _ssh_keygen(draft, "-q", "-t", "ed25519", "-N", "", "-C", f"aimem-{path.name}")
    os.replace(public, path.with_suffix(".pub"))
    os.replace(draft, path)


def public_key(path: Path) -> str | None:
    if not path.exists():
        return None
    path.chmod(0o600)  # Copying the folder may have loosened it, and ssh-keygen then refuses it.
    return " ".join(_ssh_keygen(path, "-y", "-P", "").split()[:2])


def fingerprint(key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def _ssh_keygen(path: Path, *args: str) -> str:
    command = ["ssh-keygen", *args, "-f", str(path)]
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise AimemError(
            f"Cannot run ssh-keygen ({error.strerror}). Install OpenSSH's client and sync again."
        ) from error
    if done.returncode:
        raise AimemError(
            f"ssh-keygen cannot use {path} ({done.stderr.strip()}). "
            "Delete that file to sync as a new device."
        )
    return done.stdout
