"""An ordinary install, from a wheel and with bytecode: an editable one starts more slowly."""

import os
import subprocess
import sys

from tests.bench.frame import ROOT, say


def install(scratch):
    """Build the project, install it in a new virtual environment, and give that one's Python."""
    say("Building and installing the wheel")
    # `build` makes the wheel from the sdist, so nothing stale in build/ can get in.
    _run(sys.executable, "-m", "build", "--outdir", scratch / "dist", ROOT, cwd=scratch)
    _run(sys.executable, "-m", "venv", scratch / "venv")
    python = scratch / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    [wheel] = (scratch / "dist").glob("*.whl")
    _run(python, "-m", "pip", "install", "--compile", f"{wheel}[semantic]", cwd=scratch)
    return python


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
