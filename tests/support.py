"""Real repositories, a clock to move, and ways to run the commands."""

import io
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from aimem.headless.cli import main
from aimem.store.base import errors
from aimem.store.base.text import parse_duration

SCRIPTS = Path(sys.executable).parent
# What a download needs of the machine's own set-up; none of it belongs to an agent.
NETWORK_VARIABLES = {
    name: value
    for name, value in os.environ.items()
    if name.upper().startswith(("HF_HUB_", "SSL_", "PIP_", "NPM_CONFIG_", "NODE_EXTRA_CA"))
    or name.upper().endswith(("_PROXY", "_CA_BUNDLE"))
}
_PATH = os.pathsep.join([str(SCRIPTS), os.environ["PATH"]])


def clean_environment(scratch):
    """A whole environment whose home and store lie in the scratch folder."""
    home = Path(scratch) / "home"
    home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": _PATH,
        "HOME": str(home),
        "USERPROFILE": str(home),
        "AIMEM_HOME": str(Path(scratch) / "aimem"),
        "CLAUDE_CODE_MANAGED_SETTINGS_PATH": str(Path(scratch) / "managed"),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{who}_NAME": "dev" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "dev@example.com" for who in ("AUTHOR", "COMMITTER")},
        **{name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ},
    }


class Clock:
    """Stands still until it is moved."""

    def __init__(self, start=None):
        self.time = int(time.time()) if start is None else start

    def __call__(self):
        return self.time

    def advance(self, duration):
        self.time += parse_duration(duration)


@dataclass
class Repo:
    root: Path

    @classmethod
    def create(cls, root, files=None):
        root.mkdir(parents=True, exist_ok=True)
        repo = cls(root)
        repo.git("init", "-q", "-b", "main")
        # The message gives each repository a root commit of its own.
        repo.commit({"README.md": "# Shop\n"} if files is None else files, f"Start {root}")
        return repo

    def git(self, *args):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=self.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Write text or bytes by path; None deletes the file."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files=None, message="Change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def clone(self, target, *options):
        self.git("clone", "-q", *options, self.root.as_uri(), target)
        return Repo(target)

    def worktree(self, target, branch):
        self.git("worktree", "add", "-q", "-b", branch, target)
        return Repo(target)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


class Cli:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *args, stdin="", program="aimem"):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        code = main([str(arg) for arg in args], program)
        return Result(code, *self._capsys.readouterr())

    def json(self, *args, **options):
        """The JSON result of a command that must succeed."""
        result = self(*args, "--format", "json", **options)
        assert result.code == 0, result.err
        return result.json()

    def print(self, *args):
        """What `aimem-tui --print` gives an agent."""
        result = self("--print", *args, program="aimem-tui")
        assert result.code == 0, result.err
        return result.out


def run_script(name, *args, cwd, stdin="", **options):
    """Run an installed script as a real process."""
    command = [SCRIPTS / name, *map(str, args)]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


@contextmanager
def write_lock(path):
    """Another process, in the middle of a write."""
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def writer_of(store):
    """For a state that no public call can bring about, such as damage or a forged capture."""
    return store._writer(store._core)


def lower_limit(monkeypatch, name, **bounds):
    """Wherever the limit has been imported, so that a small input passes it."""
    limit = getattr(errors, name)
    # First load its users: one imported later would keep the lowered limit for good.
    for module in ("exchange.transfer", "sources.update", "sources.scan"):
        import_module(f"aimem.store.{module}")
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("aimem.") and vars(module).get(name) is limit:
            monkeypatch.setattr(module, name, limit._replace(**bounds))
