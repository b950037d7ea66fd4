import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimem.store.verify.manifests import RUNNERS, Manifest, implied_by, is_manifest, read_manifest


def read(path, text):
    return read_manifest(path, text.encode())


def listed(manifest):
    return {
        *(f"{r.role} {r.name} {r.version}".strip() for r in manifest.requirements),
        *(RUNNERS[task.runner] + task.name for task in manifest.tasks),
        *(f"program {program.name}" for program in manifest.programs),
        *(f"own {name}" for name in manifest.packages),
        *(f"member {name}" for name in manifest.members),
    }


MANIFESTS = [
    (
        "package.json",
        '{"name": "@a/shop", "bin": "cli.js", "scripts": {"seed": "x",}, "workspaces": ["p/*"],\n'
        '"dependencies": {"zod": "^3"}, "engines": {"node": ">=20"}, "packageManager": "pnpm@9+a"}',
        "own @a/shop|program shop|npm run seed|member p/*|package zod ^3"
        "|floor node >=20|tool pnpm 9",
    ),
    (
        "deno.jsonc",
        '{"tasks": {"dev": "x"}, // "npm:old"\n"imports": {"a": "jsr:@std/fs@^1"}}',
        "deno task dev|package @std/fs ^1",
    ),
    (
        "pnpm-workspace.yaml",
        "packages:\n  - p/*\ncatalog:\n  zod: ^3\n",
        "member p/*|package zod ^3",
    ),
    (
        "pyproject.toml",
        '[project]\nname = "shop"\nrequires-python = ">=3.11"\n'
        "dependencies = [\"httpx[h2]<2,>=1; os_name == 'a'\"]\n"
        '[project.scripts]\nshop = "a:b"\n[dependency-groups]\ndev = ["ruff"]\n'
        '[tool.hatch.envs.docs.scripts]\nserve = "x"\n[tool.uv.workspace]\nmembers = ["p/*"]\n',
        "own shop|floor python >=3.11|package httpx >=1,<2|program shop|uv run shop|package ruff"
        "|uv run docs:serve|member p/*",
    ),
    (
        "pyproject.toml",
        '[tool.poetry.dependencies]\npython = "^3.9"\nflask = {version = "^2"}\n',
        "floor python ^3.9|package flask ^2",
    ),
    (
        "requirements/dev.txt",
        "# old\n-r base.txt\nhttpx==1 \\\n  --hash=sha256:a\nruff  # why\n-e git+x://a/b#egg=own\n",
        "package httpx ==1|package ruff|package own",
    ),
    (
        "setup.py",
        "setup(name='shop', python_requires='>=3.8', install_requires=['a[b]>=1', # 'old'\n'c'],\n"
        "entry_points={'console_scripts': ['shop=a.b:main']})",
        "own shop|floor python >=3.8|package a >=1|package c|program shop",
    ),
    ("setup.cfg", "[options]\ninstall_requires =\n    a>=1\n", "package a >=1"),
    ("Pipfile", '[packages]\na = "*"\n[scripts]\ngo = "x"\n', "package a *|uv run go"),
    (
        "Cargo.toml",
        '[package]\nname = "shop"\nrust-version = "1.80"\n[[bin]]\nname = "seed"\n'
        '[workspace]\nmembers = ["c/*"]\n'
        '[dependencies]\nser = {package = "serde", version = "1"}\n',
        "own shop|floor rust 1.80|program seed|member c/*|package ser 1|package serde 1",
    ),
    (
        "go.mod",
        "module a.io/shop\ngo 1.24\nrequire (\n\ta.io/b v1.2.0\n\ta.io/c v1.0.0 // indirect\n)\n"
        "exclude (\n\ta.io/d v1.0.0\n)\ntool a.io/lint\n",
        "own a.io/shop|floor go 1.24|package a.io/b 1.2.0|tool a.io/lint",
    ),
    ("go.work", "use (\n\t./api\n)\n", "member ./api"),
    (
        "Gemfile",
        "ruby '3.3'\ngem 'rails', '~> 7'\n# gem 'old'\n",
        "floor ruby 3.3|package rails ~> 7",
    ),
    ("a.gemspec", "s.name = 'shop'\ns.executables = %w[shop]\n", "own shop|program shop"),
    (
        "pom.xml",
        "<modelVersion>4</modelVersion><artifactId>shop</artifactId><g.v>33</g.v>\n"
        "<java.version>21</java.version><module>api</module><dependencies>\n"
        "<artifactId>guava</artifactId><version>${g.v}</version><!--<artifactId>a</artifactId>-->",
        "own shop|floor java 21|member api|package guava 33",
    ),
    (
        "build.gradle.kts",
        'plugins { id("a.b") version "1.2" }\nimplementation("com.g:guava:33") // "a.b:old:1"\n'
        'jvmToolchain(21)\ntasks.register<Exec>("seed")\nval pack by tasks.registering(Jar::class)',
        "package a.b 1.2|package guava 33|floor java 21|./gradlew seed|./gradlew pack",
    ),
    ("build-logic/src/P.kt", 'project.tasks.register("test${n.up()}")', "./gradlew test*"),
    ("settings.gradle", "include ':app', ':core:ui'\n", "member app|member core/ui"),
    (
        "gradle/libs.versions.toml",
        '[versions]\nhilt = "2.5"\n'
        '[libraries]\na = {module = "g:hilt-core", version.ref = "hilt"}\n'
        'b = "g:okio:3"\n[plugins]\nc = {id = "org.ksp", version = "1"}\n',
        "package hilt 2.5|package hilt-core 2.5|package okio 3|package org.ksp 1",
    ),
    (
        "Shop.csproj",
        "<OutputType>Exe</OutputType><TargetFramework>net8.0</TargetFramework>\n"
        '<PackageReference Include="Polly" Version="8.1" />',
        "own Shop|program Shop|floor dotnet 8.0|package Polly 8.1",
    ),
    ("Shop.sln", 'Project("{A}") = "Api", "src\\Api\\Api.csproj"', "member src/Api"),
    (
        "Package.swift",
        '// swift-tools-version: 6.0\nPackage(name: "Shop", platforms: [.macOS(.v14)],\n'
        '.package(url: "https://a.test/b/nio.git", from: "2.1"), .executableTarget(name: "seed"))',
        "floor swift 6.0|own Shop|floor macOS 14|package nio 2.1|program seed|member seed",
    ),
    (
        "composer.json",
        '{"name": "a/shop", "bin": ["bin/shop"], "require": {"php": "^8", "a/b": "1"},'
        '"scripts": {"cs": "x"}}',
        "own a/shop|program shop|floor php ^8|package a/b 1|composer cs",
    ),
    (
        "mix.exs",
        '[app: :shop, elixir: "~> 1.18"]\n[{:plug, "~> 1.1"}]\n'
        'defp aliases do\n  [setup: ["a"], "db.reset": ["b"]]\nend',
        "own shop|floor elixir ~> 1.18|package plug ~> 1.1|mix setup|mix db.reset",
    ),
    ("lib/mix/tasks/a.ex", "defmodule Mix.Tasks.Db.SeedAll do", "mix db.seed_all"),
    (
        "CMakeLists.txt",
        "project(shop)\nset(CMAKE_CXX_STANDARD 20)\nfind_package(fmt 10)\nadd_executable(seed a.c)",
        "own shop|floor c++ 20|package fmt 10|program seed|cmake --build build --target seed",
    ),
    ("vcpkg.json", '{"dependencies": ["fmt", {"name": "zlib"}]}', "package fmt|package zlib"),
    ("conanfile.txt", "[requires]\nzlib/1.3\n", "package zlib 1.3"),
    ("platformio.ini", "[env:esp]\nlib_deps =\n  a/Json @ 7\n", "pio run -e esp|package Json 7"),
    (
        "a-1.rockspec",
        'package = "shop"\ndependencies = { "lua >= 5.1", "lpeg" }',
        "own shop|floor lua >= 5.1|package lpeg",
    ),
    (
        "deps.edn",
        '{:deps {a/ring {:mvn/version "1.9"}} ; b/old {:mvn/version "1"}\n'
        ':aliases {:test {:extra-paths ["t"]} :dev {}}}',
        "package a/ring 1.9|clojure -M:test|clojure -M:dev",
    ),
    ("bb.edn", '{:tasks {:requires ([a]) clean (rm "t") seed {:task b}}}', "bb clean|bb seed"),
    (
        "project.clj",
        '(defproject shop "1" :dependencies [[ring "1.9"]] :aliases {"seed" ^:a ["run"]})',
        "own shop|package ring 1.9|lein seed",
    ),
    (".mcp.json", '{"mcpServers": {"sentry": {}}}', "server sentry"),
    (
        "mise.toml",
        '[tools]\ngo = "1.24"\n[tasks.a]\nalias = "b"',
        "tool go 1.24|mise run a|mise run b",
    ),
    ("mise-tasks/db/seed.sh", "true", "mise run db:seed"),
    (".tool-versions", "nodejs 22.1 # why\n", "tool nodejs 22.1"),
    (".nvmrc", "v22\r\n", "tool node 22"),
    (".ruby-version", "ruby-3.3.1\n", "tool ruby 3.3.1"),
    ("rust-toolchain.toml", '[toolchain]\nchannel = "1.80"', "tool rust 1.80"),
    ("global.json", '{"sdk": {"version": "8.0.1"}}', "tool dotnet 8.0.1"),
    ("gradle/wrapper/gradle-wrapper.properties", "url=a/gradle-8.5-bin.zip", "tool gradle 8.5"),
    ("Dockerfile", "ARG V=3.12\nFROM python:${V}-slim\n", "image python 3.12"),
    ("compose.yml", "services:\n  db:\n    image: redis:7\n", "image redis 7"),
    (
        ".github/workflows/ci.yml",
        "runs-on: ubuntu-24.04\npython-version: ['3.10', '3.11']\nnode:\n  - 20\n"
        "steps:\n  - uses: actions/checkout@v4\n    go-version: ${{ a.b2 }}\n",
        "runner ubuntu-24.04|ci python 3.10|ci python 3.11|ci node 20|action actions/checkout 4",
    ),
    (
        ".pre-commit-config.yaml",
        "- repo: https://a.test/b/ruff-pre-commit\n  rev: v0.5\n  hooks:\n  - id: ruff-format\n",
        "tool ruff 0.5|tool ruff-format",
    ),
    (
        "Makefile",
        "ALL = a \\\n  b\nX := 1\n.PHONY: c\n$(ALL) c: d # e:\n\techo f:\ntest-%:\n",
        "make a|make b|make c|make test-*",
    ),
    ("justfile", "x := 'a'\nalias s := seed\n@seed n='a:=':\n  b: c\n", "just s|just seed"),
    ("Taskfile.yml", "tasks:\n  lint:fix:\n    aliases: [l]\n", "task lint:fix|task l"),
    ("Rakefile", "namespace :db do\n  task :seed\nend\ntask all: :a", "rake db:seed|rake all"),
    (".cargo/config.toml", '[alias]\nxtask = "run"', "cargo xtask"),
    ("noxfile.py", "def lint(session): pass\ndef helper(): pass", "nox -s lint"),
    ("tox.ini", "[tox]\nenvlist = py{311,312}\n[testenv:docs]\n", "tox -e py*|tox -e docs"),
    ("fastlane/Fastfile", "lane :beta do", "fastlane beta"),
    (".claude/skills/ship/SKILL.md", "Ship.", "/ship"),
]


@pytest.mark.parametrize(("path", "text", "expected"), MANIFESTS, ids=[m[0] for m in MANIFESTS])
def test_what_a_manifest_declares(path, text, expected):
    manifest = read(path, text)
    assert is_manifest(f"sub/{path}")
    assert listed(manifest) == set(expected.split("|"))
    assert Manifest.from_json(json.loads(json.dumps(manifest.as_json()))) == manifest
    assert read_manifest(path, text.replace("\n", "\r\n").encode("utf-16")) == manifest


def test_lines():
    text = '{\n"dependencies": {\n"tsc": "1"},\n"scripts": {\n"tsc": "x"}}'
    manifest = read("package.json", text)
    assert (manifest.requirements[0].line, manifest.tasks[0].line) == (3, 5)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("Makefile", "NAME: a\n\tBODY\n"),
        ("justfile", "NAME:\n  BODY\n"),
        ("Taskfile.yml", "tasks:\n  NAME:\n    cmd: BODY\n"),
        ("package.json", '{"scripts": {"NAME": "BODY"}}'),
    ],
)
def test_a_task_is_known_by_what_it_does(path, text):
    def body(name, does):
        return read(path, text.replace("NAME", name).replace("BODY", does)).tasks[0].body

    assert body("lint", "ruff") == body("tidy", "ruff") != body("lint", "mypy")


@pytest.mark.parametrize(
    ("path", "tools", "programs"),
    [
        ("api/uv.lock", ["uv"], []),
        ("Shop.xcodeproj/project.pbxproj", ["xcodebuild"], []),
        ("docker-compose.dev.yml", ["docker compose"], []),
        ("src/bin/seed/main.rs", [], ["seed"]),
        ("cmd/shopd/main.go", [], ["shopd"]),
        ("cmd/shopd/util.go", [], []),
    ],
)
def test_what_a_path_implies(path, tools, programs):
    implied = implied_by(path)
    assert (list(implied.tools), [program.name for program in implied.programs]) == (
        tools,
        programs,
    )


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("package.json", '{"scripts": '),
        ("package.json", "[" * 100_000),
        ("Cargo.toml", "= broken"),
        ("Taskfile.yml", "tasks: [a\n"),
        ("Makefile", "<<<<<<< HEAD\na:\n=======\n>>>>>>> b\n"),
        ("Makefile", "a:\n" * 200_000),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_or_huge_manifest_proves_nothing(path, text):
    manifest = read(path, text)
    assert not manifest.readable
    assert listed(manifest) == set()


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(MANIFESTS), st.integers(0, 200), st.integers(0, 30), st.text("({[\"'#:\n$}])1")
)
def test_a_manifest_in_mid_edit_is_read_or_refused(sample, start, cut, typed):
    path, text, _ = sample
    manifest = read(path, text[:start] + typed + text[start + cut :])
    assert manifest.readable or listed(manifest) == set()
