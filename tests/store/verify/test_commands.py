"""Commands, flags, dependencies and versions, from a note and a repository's history."""

import json

import pytest


def package(**fields):
    return {"package.json": json.dumps(fields)}


def script(*lines):
    """A program `shop` with this command line."""
    return package(name="shop", bin={"shop": "cli.js"}) | {"cli.js": "\n".join(lines) + "\n"}


def switch(*cases):
    return script("switch (command) {", *cases, "}")


CRATE = {"Cargo.toml": '[package]\nname = "shop"\n', "src/main.rs": "fn main() {}\n"}
POETRY = {"pyproject.toml": '[tool.poetry]\nname = "a"\n', "poetry.lock": "a"}
UV = {"pyproject.toml": '[project]\nname = "a"\n', "poetry.lock": None, "uv.lock": "b"}
ADD, LIST = "case 'add': insert(); break;", "case 'list': show(); break;"
FORCED = "p.command('rm').option('--force');"
WORKFLOW = ".github/workflows/ci.yml"


@pytest.mark.parametrize(
    ("notes", "files", "change", "subject"),
    [
        ("Run `poetry install`", POETRY, UV, "poetry install"),
        ("```\n$ poetry run pytest\n```", POETRY, UV, "poetry run"),
        (
            "Run `npm ci`",
            package() | {"package-lock.json": "{}"},
            {"package-lock.json": None, "pnpm-lock.yaml": "a"},
            "npm ci",
        ),
        (
            "`docker compose up -d`",
            {"compose.yml": "a"},
            {"compose.yml": None},
            "docker compose up",
        ),
        ("`xcodebuild test`", {"A.xcodeproj/p": "a"}, {"A.xcodeproj/p": None}, "xcodebuild"),
        ("Build with `make`", {"Makefile": "all:\n"}, {"Makefile": None}, "make"),
        (
            "Run `cargo run --bin seed`",
            CRATE | {"src/bin/seed.rs": "fn main() {}\n"},
            {"src/bin/seed.rs": None},
            "cargo run --bin seed",
        ),
        (
            "Run `cargo test -p shop-db`",
            CRATE | {"db/Cargo.toml": '[package]\nname = "shop-db"\n'},
            {"db/Cargo.toml": None},
            "cargo test -p shop-db",
        ),
        ("The daemon (shopd)", {"cmd/shopd/main.go": "a"}, {"cmd/shopd/main.go": None}, "shopd"),
        (
            "Run `shop-admin users`",
            {"pyproject.toml": '[project.scripts]\nshop-admin = "a:b"\n'},
            {"pyproject.toml": ""},
            "shop-admin",
        ),
        ("Run `shop add x`", switch(ADD, LIST), switch(LIST), "shop add"),
        (
            "Run `npx shop db add`",
            switch("case 'db': switch (args[1]) {", ADD, LIST, "}", ADD),
            switch("case 'db': switch (args[1]) {", LIST, "}", ADD),
            "shop db add",
        ),
        (
            "Run `shop add --force`",
            script("p.command('add').option('--force');", FORCED),
            script("p.command('add');", FORCED),
            "--force",
        ),
        ("Run `bb seed`", {"bb.edn": "{:tasks {seed (a)}}"}, {"bb.edn": "{}"}, "bb seed"),
        ("`clj -M:dev`", {"deps.edn": "{:aliases {:dev {}}}"}, {"deps.edn": "{}"}, "clj -M:dev"),
        (
            "Run `mix db.seed`",
            {"lib/mix/tasks/a.ex": "defmodule Mix.Tasks.Db.Seed do\nend\n"},
            {"lib/mix/tasks/a.ex": None},
            "mix db.seed",
        ),
        ("We use Plug", {"mix.exs": '[{:plug, "~> 1"}]'}, {"mix.exs": "[]"}, "Plug"),
        (
            "We use Polly",
            {"A.csproj": '<PackageVersion Include="Polly"/>'},
            {"A.csproj": ""},
            "Polly",
        ),
    ],
)
def test_what_is_no_longer_defined_is_gone(drift, repo, notes, files, change, subject):
    (finding,) = drift(notes, files, change, {"x": "1"})
    assert (finding.subject, finding.status) == (subject, "gone")
    assert finding.commit == repo.git("rev-parse", "HEAD^")


LONG = "case 'add':\n  insert();\n  commit();\n  break;"


@pytest.mark.parametrize(
    ("notes", "files", "change", "now", "replacement"),
    [
        ("`shop add x`", switch(LONG), switch(LONG.replace("add", "put")), "shop put", "put"),
        (
            "`shop add x`",
            switch(ADD, LIST),
            switch("case 'item': switch (args[1]) {", ADD, "}", LIST),
            "shop item add",
            None,
        ),
        ("Run `shop x`", script(), package(bin={"store": "cli.js"}), "store", "store"),
        (
            "Needs Go 1.24+",
            {"go.mod": "go 1.24\n"},
            {"go.mod": "go 1.25\ntoolchain go1.26\n"},
            "Go 1.25+",
            "1.25",
        ),
        ("We need .NET 8", *({"global.json": f'"version": "{n}.0"'} for n in "89"), ".NET 9", "9"),
        ("It is C++17", *({"CMakeLists.txt": f"cxx_std_{n}"} for n in (17, 20)), "C++20", "20"),
        ("CI has Node 20", *({WORKFLOW: f"node-version: {n}"} for n in (20, 22)), "Node 22", "22"),
        (
            "JDK 17 is needed",
            {"build.gradle": "jvmToolchain(17)", WORKFLOW: "java-version: 17"},
            {"build.gradle": "jvmToolchain(21)"},
            "JDK 21",
            "21",
        ),
        (
            "CI runs on `ubuntu-latest`",
            {WORKFLOW: "runs-on: ubuntu-latest"},
            {WORKFLOW: "runs-on: ubuntu-24.04"},
            "ubuntu-24.04",
            None,
        ),
    ],
)
def test_what_took_its_place_is_named(drift, notes, files, change, now, replacement):
    found = drift(notes, files, change)
    assert [(f.status, f.now, f.replacement) for f in found] == [("moved", now, replacement)]


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ("Run `npm ci`", package() | {"package-lock.json": "{}"}, {"package-lock.json": None}),
        ("Never run `poetry install`", POETRY, UV),
        ("`docker compose up`", {"compose.yml": "a"}, {"compose.yml": None, "a/compose.yaml": "b"}),
        (
            "`xcodebuild test`",
            {"A.xcodeproj/p": "a"},
            {"A.xcodeproj/p": None, ".gitignore": "*.xcodeproj\n", "project.yml": "a"},
        ),
        ("The (worker) polls", {"cmd/worker/main.go": "a"}, {"cmd/worker/main.go": None}),
        ("Run `git add x`", switch(ADD, LIST), switch(LIST)),
        (
            "Run `shop add`",
            switch(ADD),
            script() | {"commands/add.js": "export default new Command('add');\n"},
        ),
        (
            "Run `shop add --force`",
            script("p.command('add').option('--force');"),
            script("p.option('--force');", "p.command('add');"),
        ),
        (
            "Run `./gradlew seed`",
            {"build.gradle": "task seed {}\n"},
            {"build.gradle": "\n", "build-logic/src/P.kt": 'project.tasks.register("seed")\n'},
        ),
        ("Run `make test-db`", {"Makefile": "test-db:\n"}, {"Makefile": "test-%:\n\ta\n"}),
        (
            "Import `@shop/hooks`",
            package(dependencies={"@shop/hooks": "1"}),
            package() | {"hooks/package.json": '{"name": "@shop/hooks"}'},
        ),
        ("It routes like Express", package(dependencies={"express": "4"}), package()),
        ("Needs Node 20+", *({WORKFLOW: f"node-version: {n}"} for n in (20, 22))),
        (
            "The Shopbot MCP",
            *(
                {".mcp.json": f'{{"mcpServers": {{"{n}": {{}}}}}}'}
                for n in ("shopbot", "shop-bot-ai")
            ),
        ),
    ],
)
def test_no_alarm_is_raised(drift, notes, files, change):
    assert drift(notes, files, change) == []


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ("Run `shop add`", switch(ADD), script("const handlers = new Map([['add', insert]]);")),
        (
            "Run `shop add`",
            switch(ADD) | {"core/cli.rs": 'fn run(a: &str) { match a { "add" => insert() } }'},
            script("spawn(native, process.argv);"),
        ),
        (
            "Run `shop add`",
            script("p.command('add').example('add').example('add');"),
            script('run(process.argv.some((word) => word == "add"));'),
        ),
        ("Run `shop add`", switch(ADD), script("spawn(nativeBinary, process.argv);")),
        ("`./gradlew seed`", {"build.gradle": "task seed {}"}, {"build.gradle": "id 'a.seeds'"}),
        ("`make seed`", {"Makefile": "seed:\n"}, {"Makefile": "include $(KIT)/all.mk\n"}),
        ("`npm run seed`", package(scripts={"seed": "a"}), {"package.json": '{"scripts": '}),
    ],
)
def test_what_cannot_be_told_is_unchecked(drift, notes, files, change):
    assert [f.status for f in drift(notes, files, change)] == ["unchecked"]


@pytest.mark.parametrize(
    ("notes", "files", "hints"),
    [
        ("Check with `npm run typecheck`", package(scripts={"a": "b"}), ["npm run typecheck"]),
        ("Check with `make lint`", {"Makefile": "all:\n"}, ["make lint"]),
        ("Check with `make lint`", {"Makefile": "include a\nall:\n"}, []),
        ("Check with `make lint`", {"a": "b"}, []),
        ("Call it as `npm run my-script`", package(scripts={"a": "b"}), []),
        ("Check with `pnpm tsc`", package(scripts={"a": "b"}), []),
    ],
)
def test_a_task_that_was_never_defined_is_a_hint(drift, notes, files, hints):
    assert [(f.subject, f.status) for f in drift(notes, files)] == [(h, "unfound") for h in hints]
