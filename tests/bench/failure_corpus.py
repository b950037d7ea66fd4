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

RUNS = 4  # Of each cause.
_NAMES = ("cart", "invoice", "search_index", "user_profile")
_GIT = "git init -q -b main . && git commit -q --allow-empty -m $NAME && "
_PIP = "$PYTHON -m pip --disable-pip-version-check install --no-index --target lib "
_PYTEST = "$PYTHON -m pytest -p no:cacheprovider $PYTEST_LOOK"
_GCC = "gcc $GCC_LOOK src/$NAME.c -o $NAME"


class Cause(NamedTuple):
    """`$NAME`, `$N`, `$PORT` and `$PAD` (blank lines) differ from run to run."""

    name: str
    command: str
    files: dict[str, str] = {}
    set_up: str = ""


class Failure(NamedTuple):
    cause: str
    command: str
    output: str
    exit_code: int


def _pytest(name: str, source: str) -> Cause:
    return Cause(name, _PYTEST, {"tests/test_$NAME.py": f"$PAD{source}\n"})


def _in_test(name: str, statement: str) -> Cause:
    return _pytest(name, f"import os, json\ndef test_$NAME():\n    {statement}")


def _node(name: str, source: str, extension: str = "js") -> Cause:
    file = f"src/$NAME.{extension}"
    return Cause(name, f"node {file}", {file: f"$PAD{source}\n"})


def _gcc(name: str, source: str) -> Cause:
    return Cause(name, _GCC, {"src/$NAME.c": f"$PAD{source}\n"})


def _make(name: str, makefile: str, target: str = "build") -> Cause:
    return Cause(name, f"make {target}", {"Makefile": f"$PAD{makefile}\n"})


def _npm(name: str, command: str, fields: str = '"scripts": {}') -> Cause:
    package = f'{{"name": "$NAME", "version": "1.$N.0", {fields}}}'
    return Cause(name, f"npm {command}", {"package.json": package})


def _git(name: str, command: str, set_up: str = "true") -> Cause:
    return Cause(name, f"git {command}", set_up=_GIT + set_up)


# The rules were written with these in view. Neighbours are different causes that look alike.
DEVELOPMENT = (
    _pytest("no module lxmlx", "import lxmlx"),
    _pytest("no module redisx", "import redisx"),
    _pytest("fixture db", "def test_$NAME(db): pass"),
    _pytest("fixture client", "def test_$NAME(client): pass"),
    _in_test("unset DATABASE_URL", "os.environ['DATABASE_URL']"),
    _in_test("unset API_BASE", "os.environ['API_BASE']"),
    _in_test("no data file", "open(os.path.abspath('data/$NAME.csv'))"),
    Cause("pip no flaskx", _PIP + "flaskx==1.$N"),
    Cause("pip no djangox", _PIP + "djangox==2.$N"),
    Cause("pip no requirements", _PIP + "-r deps/$NAME.txt"),
    _npm("npm no build script", "run build"),
    _npm("npm no lint script", "run lint"),
    _npm("npm no vitex", "run dev", '"scripts": {"dev": "vitex --port $PORT"}'),
    Cause("npm no package.json", "npm run build --prefix ."),
    _node("node no expressx", "require('expressx')"),
    _node("node no scoped", "require('@acme/logger')"),
    _node("node refused", "require('net').connect($PORT, '127.0.0.1')"),
    _node(
        "node port in use",
        "const n = require('net'), h = '127.0.0.1';"
        "n.createServer().listen($PORT, h, () => n.createServer().listen($PORT, h))",
    ),
    _gcc("gcc no zstdx.h", "#include <zstdx.h>"),
    _gcc("gcc no sslx.h", "#include <opensslx/ssl.h>"),
    _gcc("ld no connect_db", "int connect_db(void); int main(void) { return connect_db() + $N; }"),
    _gcc("ld no open_log", "int open_log(void); int main(void) { return open_log() + $N; }"),
    Cause("git no repository", "git status"),
    _git("git no branch", "checkout release"),
    _git("git lock", "add -A", "touch .git/index.lock"),
    _make("make no migrate", "build:\n\ttrue", "migrate"),
    _make("make spaces", "build:\n    true"),
    _make("make no protocx", "build:\n\tprotocx $NAME.proto"),
)

# The rules were then mended where these showed them wrong.
TUNING = (
    _pytest("no name in json", "from json import parse"),
    _pytest("no name in os", "from os import parse"),
    _pytest("python syntax", "def test_$NAME(:\n    pass"),
    _in_test("none attribute", "None.total"),
    _in_test("bad json", "json.loads(' ' * $N + '<html>')"),
    _in_test(
        "no table", "import sqlite3; sqlite3.connect(':memory:').execute('select * from tax')"
    ),
    _in_test("no column", "import sqlite3; sqlite3.connect(':memory:').execute('select tax')"),
    _in_test("python refused", "import socket; socket.create_connection(('127.0.0.1', $PORT))"),
    Cause("pytest no plugin", _PYTEST + " --cov"),
    Cause("pytest no file", _PYTEST + " tests/test_$NAME.py"),
    Cause("pip not a project", _PIP + "./$NAME", {"$NAME/README": ""}),
    Cause(
        "pip bad wheel", _PIP + "dist/x-1.$N-py3-none-any.whl", {"dist/x-1.$N-py3-none-any.whl": ""}
    ),
    Cause("pip bad toml", _PIP + "--no-build-isolation .", {"pyproject.toml": "$PAD[project"}),
    _npm("npm no lock", "ci"),
    _npm("npm bad json", "install", '"scripts": {,}'),
    _npm("npm not cached", "install", '"dependencies": {"left-pad": "^1.$N.0"}'),
    _npm("npm old engine", "install --engine-strict", '"engines": {"node": ">=1$N0"}'),
    _node("node no package", "import 'zodx'", "mjs"),
    _node("node require in module", "require('fs')", "mjs"),
    _node("node undefined", "const $NAME = {}; $NAME.owner.id"),
    _node("node no file", "require('fs').readFileSync(__dirname + '/$NAME.json')"),
    _gcc("gcc undeclared", "int main(void) { return limit + $N; }"),
    _gcc("gcc semicolon", "int main(void) { int $NAME = $N return 0; }"),
    Cause("ld no pqx", _GCC + " -lpqx", {"src/$NAME.c": "int main(void) { return $N; }"}),
    Cause("ld no yamlx", _GCC + " -lyamlx", {"src/$NAME.c": "int main(void) { return $N; }"}),
    _git("git no upstream", "push", "git remote add origin ../r && git switch -qc $NAME"),
    _git(
        "git behind",
        "push origin main",
        "git clone -q --bare . ../r && git remote add origin ../r "
        "&& git commit -q --amend --allow-empty -m again",
    ),
    _git(
        "git conflict",
        "merge other",
        "git switch -qc other && echo a > $NAME.py && git add -A && git commit -qm a "
        "&& git switch -q main && echo b > $NAME.py && git add -A && git commit -qm b",
    ),
    _git("git bad object", "show $(echo $NAME | git hash-object --stdin)"),
    Cause("make no makefile", "make"),
    _make("make not executable", "build:\n\ttouch $NAME.sh && ./$NAME.sh"),
    _make("make guard", "$(error DEPLOY_ENV is not set)"),
)

# No rule was written or changed with their output in view. Keep it so, or move them above.
HELD_OUT = (
    _in_test("zero division", "$N / 0"),
    _in_test("bad number", "int('$NAME')"),
    _in_test("missing argument", "json.dumps()"),
    _in_test("no program", "import subprocess; subprocess.run(['ffmpegx', '$NAME.mp4'])"),
    Cause("pip bad requirement", _PIP + "'flask=1.$N'"),
    Cause("pip bad option", _PIP + "--dev $NAME"),
    _npm("npm no command", "biuld"),
    _npm("npm bad version", "version next"),
    _node("node not a function", "[$N].flatten()"),
    _node("node not defined", "window.alert($N)"),
    _node("node bad url", "new URL('$NAME')"),
    _node("node no export", "import { fetchAll } from 'node:fs'", "mjs"),
    _gcc("gcc no type", "size_x $NAME;"),
    _gcc("gcc few arguments", "int f(int a); int main(void) { return f() + $N; }"),
    _gcc("ld no main", "int $NAME(void) { return $N; }"),
    Cause("gcc bad option", _GCC + " -std=c$N9", {"src/$NAME.c": ""}),
    _git("git no remote", "fetch upstream"),
    _git("git branch exists", "switch -c main"),
    _git("git no file", "add src/$NAME.py"),
    _git("git ignored", "add $NAME.log", "echo '*.log' > .gitignore && touch $NAME.log"),
    _git("git nothing staged", "commit -m $NAME", "touch $NAME.py"),
    _git("git no stash", "stash pop"),
    _make("make no endif", "ifdef CI\nbuild:"),
    _make("make no folder", "build:\n\tcp Makefile out/$NAME/copy"),
)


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
