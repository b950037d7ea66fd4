"""Installs the real clients, at pinned versions, into the ignored .cache folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import NETWORK_VARIABLES

_CACHE = Path(__file__).parents[2] / ".cache" / "agents"
# Each package, and where its program lies. Install scripts are not run.
_FROM_NPM = {
    "claude": ("@anthropic-ai/claude-code@2.1.358", "@anthropic-ai/claude-code-*/claude"),
    "codex": ("@openai/codex@0.177.3", ".bin/codex"),
    "gemini": ("@google/gemini-cli@0.72.0", ".bin/gemini"),
    "opencode": ("opencode-ai@1.19.5", "opencode-*-*/bin/opencode"),
    "copilot": ("@github/copilot@1.0.102", "@github/copilot-*-*/copilot"),
}
_HERMES = "hermes-agent[mcp]==0.19.0"


def program(agent):
    package, pattern = _FROM_NPM.get(agent, (_HERMES, None))
    folder = _CACHE / f"{agent}-{package.rpartition('@' if pattern else '=')[2]}"
    if not (folder / "installed").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if pattern:
            assert shutil.which("npm"), "These tests need Node.js 20 or later, with npm."
            _run("npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, package)
        else:
            _run(sys.executable, "-m", "venv", folder)
            _run(folder / "bin" / "pip", "install", package)
        (folder / "installed").touch()
    if not pattern:
        return folder / "bin" / "hermes"
    return min((folder / "node_modules").glob(pattern), key=lambda path: len(str(path)))


def _run(*command):
    with tempfile.TemporaryDirectory() as home:
        environment = NETWORK_VARIABLES | {"PATH": os.environ["PATH"], "HOME": home}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
