"""Other programs that the app runs: the user's editor, an agent, the clipboard."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from aimem.store import Refused

_GOTO_EDITORS = ("code", "code-insiders", "codium", "cursor", "windsurf")
_COLON_EDITORS = ("hx", "helix", "subl", "zed")
# Each is used only where its variable is set, which is where it reaches the user's own desktop.
_CLIPBOARDS = (
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("TERM_PROGRAM", ["pbcopy"]),
)


def run_in_terminal(app: App[Any], command: Sequence[str], folder: Path | None = None) -> int:
    """Lend the terminal to a program until it ends, and give its exit code."""
    outcome: int | OSError
    try:
        with app.suspend():
            # Ctrl+C is meant for the program. Unlike SIG_IGN, a handler is not inherited.
            handler = signal.signal(signal.SIGINT, lambda *_: None)
            try:
                program = shutil.which(command[0]) or command[0]
                outcome = subprocess.call([program, *command[1:]], cwd=folder)
            except OSError as error:  # Raised through `suspend`, it would leave the app asleep.
                outcome = error
            finally:
                signal.signal(signal.SIGINT, handler)
    except SuspendNotSupported:
        raise Refused(f"This terminal cannot be lent to {command[0]}.") from None
    if isinstance(outcome, OSError):
        raise Refused(f"Cannot run {command[0]}: {outcome.strerror}.")
    return outcome


def editor_command(path: Path, line: int | None = None) -> list[str]:
    windows = sys.platform == "win32"
    chosen = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    try:
        words = shlex.split(chosen or ("notepad" if windows else "vi"), posix=not windows)
    except ValueError as error:
        raise Refused(f"$EDITOR is not a command: {error}.") from None
    editor = [word.strip('"') for word in words]
    if not shutil.which(editor[0]):
        raise Refused(f"There is no editor named {editor[0]}. Set $EDITOR to the one you use.")
    name = Path(editor[0]).stem.lower()
    if line is None or name == "notepad":
        return [*editor, str(path)]
    if name in _GOTO_EDITORS:
        return [*editor, "--goto", f"{path}:{line}"]
    if name in _COLON_EDITORS:
        return [*editor, f"{path}:{line}"]
    return [*editor, f"+{line}", str(path)]


def open_in_editor(app: App[Any], path: Path, line: int | None = None) -> None:
    if not path.exists():
        raise Refused(f"{path} is not there any more.")
    run_in_terminal(app, editor_command(path, line))


def edit_text(app: App[Any], text: str) -> str:
    with tempfile.TemporaryDirectory(prefix="aimem-") as folder:
        path = Path(folder, "memory.md")
        path.write_text(text + "\n", encoding="utf-8")
        if run_in_terminal(app, editor_command(path)):
            raise Refused("The editor failed or was interrupted, so nothing was changed.")
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()


def copy(app: App[Any], text: str) -> None:
    """Ask the terminal, which works over SSH, and the desktop, as some terminals will not."""
    app.copy_to_clipboard(text)
    for variable, command in _CLIPBOARDS:
        if os.environ.get(variable) and shutil.which(command[0]):
            with suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(command, input=text.encode(), stdout=quiet, stderr=quiet, timeout=1)
            return
