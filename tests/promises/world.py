"""A repository with one of everything in it, and a process environment that cannot leave it."""

import io
import json
import os
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from aimem.headless.cli import main
from tests.support import Result, clean_environment

NOTES = """\
# Shop

## Style

- Use tabs
- Wrap lines at 100 columns
- Prefer small pull requests
- Write the changelog by hand
- Name branches after their ticket

## Code

- Passwords are hashed in `src/auth.py`.
- Invoices are drawn by `src/invoices.py`.
- Orders are queued in `src/jobs.py`.
- Reports come from `src/reports.py`.

Releases are cut on Thursdays,
once staging has been quiet for a night.
"""
AUTH = """\
import hashlib

TIMEOUT = 30


def hash_password(secret):
    return hashlib.scrypt(secret)
"""
JOBS = "class OrderQueue:\n    def push(self, order):\n        return order\n"
FILES = {
    "CLAUDE.md": NOTES,
    "web/AGENTS.md": "- Components live beside their tests\r\n- Run the linter first\r\n",
    "Makefile": "test:\n\tpytest\n",
    "pyproject.toml": (
        '[project]\nname = "shop"\nrequires-python = ">=3.11"\ndependencies = ["httpx>=0.27"]\n'
    ),
    "docs/guide.md": "# Guide\n",
    "src/auth.py": AUTH,
    "src/cli.py": 'import argparse\n\nargparse.ArgumentParser().add_argument("--dry-run")\n',
    "src/invoices.py": "PAGE = 'A4'\n",
    "src/jobs.py": JOBS,
    "src/rates.py": "VAT = 20\nREDUCED = 5\nZERO = 0\n",
    "src/reports.py": "def monthly():\n    return []\n",
    "migrations/001.sql": "CREATE TABLE orders (id);\n",
}
# After this, one line of the notes has moved and one is gone.
DRIFT = {"src/jobs.py": None, "src/queue.py": JOBS, "src/invoices.py": None}
UNREADABLE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
FAILURE = ("python app.py", "ModuleNotFoundError: No module named 'yaml'")


@contextmanager
def scratch_folder():
    """Until the block ends, this process's home and store lie in the folder."""
    with tempfile.TemporaryDirectory(prefix="aimem-promises-") as name:
        folder = Path(name).resolve()
        with patch.dict(os.environ, clean_environment(folder), clear=True):
            yield folder


def run(*args, stdin="", program="aimem"):
    """Run a command in this process, with no need of pytest."""
    out, err = io.StringIO(), io.StringIO()
    typed = io.TextIOWrapper(io.BytesIO(stdin.encode()))
    with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", typed):
        code = main([str(arg) for arg in args], program)
    return Result(code, out.getvalue(), err.getvalue())


def claude_event(root, name, session="s1", **fields):
    return json.dumps({"hook_event_name": name, "session_id": session, "cwd": str(root), **fields})
