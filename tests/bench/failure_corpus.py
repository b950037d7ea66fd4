"""Makes real tools fail, several times for each cause, in different folders, files and moods.

Nothing reaches the network: pip and npm run offline, and the only ports used are on loopback.
"""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.bench.failure_causes import Cause

RUNS = 4  # Of each cause.
_NAMES = ("cart", "invoice", "search_index", "user_profile")


class Failure(NamedTuple):
    cause: str
    command: str
    output: str
    exit_code: int


def _is_installed(cause: Cause) -> bool:
    program = cause.command.split()[0]
    return program == "$PYTHON" or shutil.which(program) is not None


def _unused_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def produce(causes: tuple[Cause, ...], scratch: Path, python: str = "") -> Iterator[Failure]:
    """Run each cause whose tool is installed. `python` must have pip and pytest."""
    for number, cause in enumerate(filter(_is_installed, causes)):
        for run in range(RUNS):
            folder = scratch / f"job-{number}-{run}" / _NAMES[-run]
            yield _fail(cause, folder, run, python or sys.executable)


def _fail(cause: Cause, folder: Path, run: int, python: str) -> Failure:
    coloured = run % 2
    values = {
        "PYTHON": python,
        "PYTEST_LOOK": ("", "-q --color=yes", "-x --tb=short", "-v --tb=native")[run],
        "GCC_LOOK": "-fdiagnostics-color=always" if coloured else "-Wall",
        "NAME": _NAMES[run],
        "N": str(3 + 14 * run),
        "PORT": str(_unused_port()),
        "PAD": "\n" * 7 * run,
    }

    def filled(text: str) -> str:
        for name, value in values.items():
            text = text.replace(f"${name}", value)
        return text

    folder.mkdir(parents=True)
    for name, content in cause.files.items():
        path = folder / filled(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(filled(content))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder.parent),
        "LANG": "C.UTF-8" if run < 2 else "C",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        **{f"GIT_{who}_NAME": "dev" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "dev@example.com" for who in ("AUTHOR", "COMMITTER")},
        **({"FORCE_COLOR": "1", "npm_config_color": "always"} if coloured else {}),
    }

    def shell(line: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", f"exec 2>&1; {filled(line)}"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    if cause.set_up and (prepared := shell(cause.set_up)).returncode:
        raise RuntimeError(f"Could not set up {cause.name}: {prepared.stdout}")
    done = shell(cause.command)
    if done.returncode == 0:
        raise RuntimeError(f"{cause.name} did not fail: {done.stdout}")
    return Failure(cause.name, filled(cause.command), done.stdout, done.returncode)
