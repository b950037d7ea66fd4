"""Ways to make real tools fail. Many look alike, and each varies from run to run."""

from typing import NamedTuple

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
    _in_test("index out of range", "[1, 2][$N]"),
    _in_test("add str to int", "$N + '$NAME'"),
    _in_test("add none to int", "$N + None"),
    _in_test("bad date", "import datetime; datetime.date.fromisoformat('$NAME')"),
    _in_test("bad encoding", "(b'a' * $N + bytes([255])).decode()"),
    _in_test("folder exists", "os.mkdir('$NAME'); os.mkdir('$NAME')"),
    _in_test("read a folder", "open(os.getcwd())"),
    _in_test("recursion", "test_$NAME()"),
    _in_test("not serialisable", "json.dumps({'$NAME': {$N}})"),
    _pytest("relative import", "from . import $NAME"),
    _pytest("bad indent", "def test_$NAME():\npass"),
    Cause("pytest bad config", _PYTEST, {"pytest.ini": "$PAD$NAME"}),
    Cause(
        "pip no hashes",
        _PIP + "--require-hashes -r r.txt",
        {"r.txt": "$PAD./a\n", "a/setup.py": ""},
    ),
    Cause("pip wheel name", _PIP + "$NAME.whl", {"$NAME.whl": ""}),
    Cause("pip wrong platform", _PIP + "$NAME-1.$N-cp27-cp27m-win32.whl"),
    Cause("pip no command", "$PYTHON -m pip add $NAME"),
    _npm("npm no workspace", "run build -w packages/$NAME"),
    _npm("npm wrong os", "install", '"os": ["aix"]'),
    _npm("npm script throws", "test", '"scripts": {"test": "node -e \'null.id\'"}'),
    _npm("npm bad protocol", "install", '"dependencies": {"ui": "workspace:^1.$N.0"}'),
    _node("node const", "const $NAME = $N; $NAME = 0"),
    _node("node bad json", "JSON.parse('{' + ' '.repeat($N))"),
    _node("node array length", "new Array(-$N)"),
    _node("node await", "const $NAME = await fetchAll()", "cjs"),
    _node("node stack", "function $NAME() { $NAME() } $NAME()"),
    _node("node bad argument", "require('path').join($N)"),
    _gcc("gcc no member x", "struct p { int y; } p; int main(void) { return p.x + $N; }"),
    _gcc("gcc no member z", "struct p { int y; } p; int main(void) { return p.z + $N; }"),
    _gcc("gcc redefinition", "int f(void) { return 0; } int f(void) { return $N; }"),
    _gcc("gcc open comment", "/* $NAME"),
    _gcc("gcc error directive", "#error needs C11"),
    Cause("gcc no source", _GCC),
    _git("git tag exists", "tag v1.$N", "git tag v1.$N"),
    _git(
        "git unmerged branch",
        "branch -d $NAME",
        "git switch -qc $NAME && git commit -q --allow-empty -m b && git switch -q main",
    ),
    _git(
        "git unrelated",
        "merge $NAME",
        "git switch -q --orphan $NAME && git commit -q --allow-empty -m b && git switch -q main",
    ),
    _git("git dirty rebase", "rebase main", "touch $NAME.py && git add -A"),
    _git("git no rebase", "rebase --continue"),
    _git("git no revision", "log HEAD~$N"),
    _git("git clone over", "clone . $NAME", "mkdir $NAME && touch $NAME/a"),
    _make("make no include", "include config.mk\nbuild:"),
    _make("make recursive variable", "FLAGS = $(FLAGS) -O$N\nbuild:\n\techo $(FLAGS)"),
    _make("make no prerequisite", "build: src/$NAME.c\n\ttrue"),
)

# No rule was written or changed with their output in view. Keep it so, or move them above.
HELD_OUT = (
    _in_test("unpack", "a, b = range($N)"),
    _in_test("bad float", "float('$NAME')"),
    _in_test("bad pattern", "import re; re.compile('$NAME(')"),
    _in_test("folder not empty", "os.makedirs('$NAME/a'); os.rmdir('$NAME')"),
    _in_test("bad keyword", "sorted([$N], reversed=True)"),
    Cause("pip no constraints", _PIP + "-c pins/$NAME.txt x"),
    Cause("pip bad archive", _PIP + "./$NAME.zip", {"$NAME.zip": "$N"}),
    _npm("npm no tarball", "install ./vendor/$NAME.tgz"),
    _node("node not iterable", "for (const $NAME of $N) {}"),
    _node("node bigint", "1n + $N"),
    _node("node bad date", "new Date('$NAME').toISOString()"),
    _node("node folder exists", "require('fs').mkdirSync(__dirname)"),
    _node("node not a folder", "require('fs').readdirSync(__filename)"),
    _node("node open string", "const a = '$NAME"),
    _node("node no relative", "require('./lib/$NAME')"),
    _gcc("gcc read-only", "int main(void) { const int n = $N; n = 0; }"),
    _gcc("gcc stray break", "int $NAME(void) { break; }"),
    _gcc("gcc conflicting types", "int f(void); char f(void) { return $N; }"),
    _gcc("gcc duplicate case", "void $NAME(int n) { switch (n) { case $N: case $N:; } }"),
    _gcc("gcc no label", "void $NAME(void) { goto done; }"),
    Cause("ld no output folder", "gcc a.c -o out/$NAME", {"a.c": "int main(void) { return $N; }"}),
    _git("git remote exists", "remote add origin ../$NAME", "git remote add origin ../r"),
    _git("git bad branch name", "branch $NAME..x"),
    _git("git no merge", "merge --abort"),
    _git("git no tracking", "pull", "git remote add origin . && git switch -qc $NAME"),
    _git("git move untracked", "mv $NAME.py b.py", "touch $NAME.py"),
    _git("git bad patch", "apply $NAME.patch", "echo $N > $NAME.patch"),
    _git("git outside", "add ../$NAME.py"),
    _git("git bad config", "status", "echo '[$NAME' >> .git/config"),
    _make("make open call", "build:\n\techo $(shell echo $N"),
    _make("make recipe first", "\techo $NAME\nbuild:"),
    _make("make cannot enter", "build:\n\tcd apps/$NAME"),
)
