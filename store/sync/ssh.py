"""The variables that give git the user's own SSH set-up, and keep it from asking unheard."""

import os
import shlex
from pathlib import Path, PureWindowsPath

from aimem.store.base.git import ask_git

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
