"""What a project's manifests say: what it depends on, which tasks and programs it has, and
which tools it is built with. The result follows from the path and the bytes alone."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from aimem.store.verify import ecosystems
from aimem.store.verify.ecosystems import (
    Entries,
    File,
    Note,
    Program,
    Requirement,
    Task,
    Unreadable,
    strings,
    table,
)
from aimem.store.verify.facts import Definition, body_hash, literal, read_facts, text_of

_LARGEST = 2**19
_PATHS_KEPT = 2**16
# How one of each runner's tasks is called.
RUNNERS = {
    "make": "make ",
    "just": "just ",
    "task": "task ",
    "npm": "npm run ",
    "deno": "deno task ",
    "composer": "composer ",
    "mise": "mise run ",
    "python": "uv run ",
    "rake": "rake ",
    "cargo": "cargo ",
    "cargo_make": "cargo make ",
    "nox": "nox -s ",
    "tox": "tox -e ",
    "gradle": "./gradlew ",
    "mix": "mix ",
    "bb": "bb ",
    "lein": "lein ",
    "clojure": "clojure -M:",
    "cmake": "cmake --build build --target ",
    "pio": "pio run -e ",
    "fastlane": "fastlane ",
    "agent": "/",
}


class Manifest(NamedTuple):
    readable: bool = True  # If not, it is broken or being merged, and proves nothing.
    requirements: tuple[Requirement, ...] = ()
    tasks: tuple[Task, ...] = ()
    programs: tuple[Program, ...] = ()
    packages: tuple[str, ...] = ()  # The names of its own.
    members: tuple[str, ...] = ()  # A workspace's folders or globs.
    tools: tuple[str, ...] = ()  # Those that it is a project file of, or holds settings for.
    open: tuple[str, ...] = ()  # Runners that may have more tasks than it shows.

    def as_json(self) -> list[Any]:
        return list(self)

    @classmethod
    def from_json(cls, stored: list[Any]) -> Manifest:
        readable, requirements, tasks, programs, *names = stored
        return cls(
            readable,
            tuple(map(Requirement._make, requirements)),
            tuple(map(Task._make, tasks)),
            tuple(map(Program._make, programs)),
            *map(tuple, names),
        )


def _make(file: File) -> Entries:
    joined = re.sub(r"\\\n", " ", file.text)
    variables: dict[str, list[str]] = {}
    for name, words in re.findall(r"(?m)^([\w-]++) *+[:+?]{0,2}=(.*+)", joined):
        variables.setdefault(name, []).extend(words.split())
    rule = r"^([\w%$](?:[^\n:=#$]|\$[({][^\n)}]*+)*+)::?+(?!=)(.*+(?:\n\t.*+|\n(?=\n\t))*+)"
    for found in file.find(rule):
        line, body = file.line_at(found.start()), found[2].strip() and body_hash(found[2])
        for target in found[1].split()[:100]:
            listed = variables.get(target.strip("$(){}"), ["$"]) if target[0] == "$" else [target]
            for name in listed[:100]:
                name = re.sub(r"\$[({][^)}]*+[)}]|[%$]", "*", name)
                yield Task("make", name, line, body) if name.strip("*") else Note("open", "make")
    yield from (Note("open", "make") for _ in file.find(r"^-?include |\$\(eval "))


def _just(file: File) -> Entries:
    recipe = r"^@?(?P<name>[\w-]++)(?P<body>(?:[^\n:\"']|\"[^\"\n]*+\"|'[^'\n]*+')*+:(?!=).*+"
    yield from file.named_tasks("just", recipe + r"(?:\n[ \t].*+|\n(?=\n[ \t]))*+)")
    yield from file.named_tasks("just", r"^(?:alias|mod\??) (?P<name>[\w-]++)")
    yield from (Note("open", "just") for _ in file.find(r"^import\b|^set fallback"))


def _keys(file: File) -> list[Definition]:
    facts = read_facts("file.yaml", file.text.encode(errors="replace"))
    if not facts.complete:
        raise Unreadable
    return [definition for definition in facts.definitions if definition.kind == "key"]


def _taskfile(file: File) -> Entries:
    for key in _keys(file):
        if key.parent == "tasks":
            yield Task("task", key.name, key.line, key.body)
        elif key.name == "aliases" and key.parent.startswith("tasks."):
            yield from (Task("task", alias, key.line) for alias in key.items)
        elif key.parent == "includes":
            yield Note("open", "task")


def _pnpm(file: File) -> Entries:
    for key in _keys(file):
        if key.path == "packages":
            yield from (Note("members", member) for member in key.items)
        elif key.parent == "catalog" or key.parent.startswith("catalogs."):
            yield Requirement(key.name, literal(key.value) or key.value, "package", key.line)


def _mise(file: File) -> Entries:
    yield from file.entries(file.table("tools"), "tool", "tools")
    for task in file.tasks("mise", "tasks"):
        aliases = strings(table(file.table("tasks")[task.name]).get("alias"))
        yield from (task, *(Task("mise", alias, task.line) for alias in aliases))
    yield from (Note("open", "mise") for _ in strings(file.table("task_config").get("includes")))


def _mise_script(file: File) -> Entries:
    name = posixpath.splitext(re.split(r"mise[-/]tasks/", file.path, maxsplit=1)[1])[0]
    yield Task("mise", name.removesuffix("/_default").replace("/", ":"), 1, body_hash(file.text))
    for found in file.find(r"^(?:#|//) ?\[?MISE\]? alias(?:es)? ?=(.+)"):
        yield from (Task("mise", alias, 1) for alias in re.findall(r"[\w:-]+", found[1]))


def _rake(file: File) -> Entries:
    spaces: list[tuple[int, str]] = []
    pattern = r"""^( *+)(namespace|task|multitask|[\w:]{1,60}Task\.new)[ (]++[:"']?([\w:-]*\w)"""
    for found in file.find(pattern):
        indent, keyword, name = found.groups()
        spaces = [space for space in spaces if space[0] < len(indent)]
        if keyword == "namespace":
            spaces.append((len(indent), name))
        else:
            path = ":".join([*(space for _, space in spaces), name])
            yield Task("rake", path, file.line_at(found.start()))
    yield from (Note("open", "rake") for _ in file.find(r"load_tasks|gem_tasks|Task\.new\b(?!\()"))


def _nox(file: File) -> Entries:
    yield from file.named_tasks("nox", r"^def (?P<name>\w++)\(\s*+session")
    yield from file.named_tasks("nox", r"""session\([^()]{0,200}\bname=["'](?P<name>[\w-]++)""")


def _tox(file: File) -> Entries:
    yield from file.named_tasks("tox", r"^\[testenv:(?P<name>[\w.-]++)\]")
    for found in file.find(r"^env_?list ?=(.*+(?:\n[ \t].*+)*+)|^\[testenv:(.*\{.*)\]"):
        for name in re.findall(r"[\w.*-]+", re.sub(r"\{[^{}]*+\}", "*", found[1] or found[2])):
            yield Task("tox", name, file.line_at(found.start()))


def _mix_task(file: File) -> Entries:
    for task in file.named_tasks("mix", r"defmodule Mix\.Tasks\.(?P<name>[\w.]++)"):
        yield task._replace(name=re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", task.name).lower())


def _slash_command(file: File) -> Entries:
    folder, name = posixpath.split(posixpath.splitext(file.path)[0])
    if file.text:
        name = posixpath.basename(folder) if name == "SKILL" else name
        yield Task("agent", name, 1, body_hash(file.text))


def _images(file: File) -> Entries:
    """A version is given only if the tag starts with one. In `python:1-3.12`, either may be it."""
    defaults = dict(re.findall(r"""(?m)^ARG (\w++)=["']?([\w.-]++)""", file.text))
    text = re.sub(
        r"\$\{(\w++)(?::-([\w.-]++))?\}", lambda m: m[2] or defaults.get(m[1], "$"), file.text
    )
    named = r"""^[ \t]*+(?:(?i:FROM)(?: --\S++)*+|image:) ++["']?(?:[\w.-]++(?::\d++)?/)*+"""
    tagged = r"(?P<name>[\w.-]++):v?(?P<version>\d[\d.]*+)(?!-\d)"
    for image in File(file.path, text).matches(named + tagged, "image"):
        yield image
        if image.name in _IMAGES_OF:
            yield image._replace(name=_IMAGES_OF[image.name])


def _workflow(file: File) -> Entries:
    yield from _images(file)
    yield from file.matches(
        r"\buses: [\"']?(?P<name>[\w-]++/[\w./-]++)@v?(?P<version>[\d.]++\b)?", "action"
    )
    for found in file.find(r"^[ \t-]*+([a-z]++)(?:[-_]version)?:(.*+(?:\n *+- [^:\n]*+$)*+)"):
        tool = "rust" if found[1] == "toolchain" else found[1]
        if tool in _SET_UP.split() and "${{" not in found[2]:
            for version in re.findall(r"(?<![\w.])\d++(?:\.\d++)*+", found[2]):
                yield Requirement(tool, version, "ci", file.line_at(found.start()))
    machine = r"(?<![\w/-])(?P<name>(?:ubuntu|macos|windows)-(?:latest|\d[\d.]*+)(?:-\w++)*+)"
    yield from file.matches(machine, "runner")


def _pre_commit(file: File) -> Entries:
    repository = r"repo: \S{1,200}/(?:mirrors-)?(?P<name>[\w-]+?)(?:-pre-commit)?(?:\.git)?"
    yield from file.matches(repository + r"""\s++rev: ["']?v?(?P<version>[\w.]++)""", "tool")
    yield from file.matches(r"- id: (?P<name>[\w.-]++)", "tool")


def _pinned(name: str, before: str = r"\A\s*+[a-z-]*?") -> Callable[[File], Iterable[Requirement]]:
    return lambda file: file.matches(before + r"v?(?P<version>\d++(?:\.\d++)*+)", "tool", name)


def _listed(
    pattern: str, role: ecosystems.Role = "tool"
) -> Callable[[File], Iterable[Requirement]]:
    return lambda file: file.matches(pattern, role)


class _Reader(NamedTuple):
    files: str  # A pattern for the end of the path.
    comment: str
    read: Callable[[File], Iterable[Requirement | Task | Program | Note]]


_IMAGES_OF = {"postgres": "postgresql", "mongo": "mongodb"} | dict.fromkeys(
    ("openjdk", "eclipse-temurin", "amazoncorretto"), "java"
)
_SET_UP = "bun deno dotnet elixir go java node otp php python ruby rust swift xcode zig"
_COMPOSE = r"(?:docker-)?compose(?:[.-][\w.-]+)?\.ya?ml"
_DOCKERFILE = r"(?:[^/]+\.)?(?:Dockerfile|Containerfile)(?:\.[\w-]+)?"
_MISE = r"\.?mise(?:\.\w+|/config)?\.toml"
_REQUIREMENTS = r"(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.(?:txt|in)"
_CONAN = r"""(?:^|["'])(?P<name>[\w.+-]++)/\[?(?P<version>[\d>~][^\s"'@#\]]*+)"""
AGENTS = r"\.(?:claude|cursor|gemini|opencode|agents)"
_READERS = (
    _Reader(r"(?:\.?mise-tasks|\.?mise/tasks)/.+", "", _mise_script),
    _Reader(r"package\.json", "//", ecosystems.npm),
    _Reader(r"deno\.jsonc?", "//", ecosystems.deno),
    _Reader(r"pnpm-workspace\.yaml", "", _pnpm),
    _Reader(r"pyproject\.toml", "", ecosystems.pyproject),
    _Reader(_REQUIREMENTS, "", lambda file: ecosystems.pip(file, file.text.split("\n"))),
    _Reader(r"setup\.(?:py|cfg)", "#", ecosystems.setup),
    _Reader(r"Pipfile", "", ecosystems.pipfile),
    _Reader(r"Cargo\.toml", "", ecosystems.cargo),
    _Reader(r"go\.(?:mod|work)", "", ecosystems.go),
    _Reader(r"Gemfile|[^/]+\.gemspec", "#", ecosystems.ruby),
    _Reader(r"pom\.xml", "<!--", ecosystems.maven),
    _Reader(r"[^/]+\.gradle(?:\.kts)?", "//", ecosystems.gradle),
    _Reader(r"(?:buildSrc|build-logic)/.+\.(?:kt|groovy|java)", "//", ecosystems.gradle),
    _Reader(r"[^/]+\.versions\.toml", "", ecosystems.gradle_catalog),
    _Reader(r"[^/]+\.(?:[cfv][sb]proj|slnx?)|Directory\.\w+\.props", "<!--", ecosystems.dotnet),
    _Reader(r"Package\.swift", "", ecosystems.swift),
    _Reader(r"composer\.json", "", ecosystems.composer),
    _Reader(r"mix\.exs", "#", ecosystems.mix),
    _Reader(r"CMakeLists\.txt", "#", ecosystems.cmake),
    _Reader(r"vcpkg\.json", "", ecosystems.vcpkg),
    _Reader(r"conanfile\.(?:txt|py)", "#", _listed(_CONAN, "package")),
    _Reader(r"platformio\.ini", ";", ecosystems.platformio),
    _Reader(r"[^/]+\.rockspec", "--", ecosystems.rockspec),
    _Reader(r"(?:deps|bb|shadow-cljs)\.edn|project\.clj", ";", ecosystems.clojure),
    _Reader(
        r"Podfile|Brewfile",
        "#",
        _listed(
            r"""\b(?:pod|brew) ["'](?P<name>[\w./-]++)(?:["'], ["'](?P<version>[^"'\n]++))?""",
            "package",
        ),
    ),
    _Reader(r"\.?mcp\.json", "//", lambda file: file.entries(file.table("mcpServers"), "server")),
    # Versions of tools
    _Reader(_MISE, "", _mise),
    _Reader(r"\.tool-versions", "#", _listed(r"^(?P<name>\S++)[ \t]++(?P<version>\S++)")),
    _Reader(r"\.sdkmanrc", "#", _listed(r"^(?P<name>\w++)=(?P<version>[\d.]++)")),
    _Reader(r"\.python-version", "#", _pinned("python")),
    _Reader(r"\.nvmrc|\.node-version", "#", _pinned("node")),
    *(
        _Reader(rf"\.{tool}-version", "#", _pinned(tool))
        for tool in ("ruby", "go", "java", "swift", "xcode", "php", "bun", "terraform")
    ),
    _Reader(r"rust-toolchain(?:\.toml)?", "#", _pinned("rust", r'(?:\A|channel ?= ?")')),
    _Reader(r"global\.json", "//", _pinned("dotnet", r'"version": ?"')),
    _Reader(r"gradle-wrapper\.properties", "#", _pinned("gradle", "/gradle-")),
    _Reader(r"gradle-daemon-jvm\.properties", "#", _pinned("java", "toolchainVersion=")),
    _Reader(r"maven-wrapper\.properties", "#", _pinned("maven", "/apache-maven-")),
    _Reader(rf"{_DOCKERFILE}|{_COMPOSE}|\.gitlab-ci\.yml", "#", _images),
    _Reader(r"\.github/(?:workflows/[^/]+|actions/.+/action)\.ya?ml", "#", _workflow),
    _Reader(r"\.pre-commit-config\.ya?ml", "#", _pre_commit),
    # Tasks
    _Reader(r"(?:GNUm|M|m)akefile|[^/]+\.mk", "#", _make),
    _Reader(r"\.?[Jj]ustfile|[^/]+\.just", "#", _just),
    _Reader(r"[Tt]askfile[\w.-]*\.ya?ml", "", _taskfile),
    _Reader(r"Rakefile|[^/]+\.rake", "#", _rake),
    _Reader(r"\.cargo/config(?:\.toml)?", "", lambda file: file.tasks("cargo", "alias")),
    _Reader(r"Makefile\.toml", "", lambda file: file.tasks("cargo_make", "tasks")),
    _Reader(r"noxfile\.py", "#", _nox),
    _Reader(r"tox\.ini", "#", _tox),
    _Reader(r"mix/tasks/.+\.ex", "#", _mix_task),
    _Reader(r"Fastfile", "#", lambda file: file.named_tasks("fastlane", r"\blane :(?P<name>\w++)")),
    _Reader(rf"{AGENTS}/(?:commands?/.+\.(?:md|toml)|skills/[^/]+/SKILL\.md)", "", _slash_command),
)
# The files by which a project is known to use each tool.
_PROJECT_FILES = {
    "npm": r"package-lock\.json|npm-shrinkwrap\.json",
    "pnpm": r"pnpm-(?:lock|workspace)\.yaml",
    "yarn": r"yarn\.lock|\.yarnrc\.yml",
    "bun": r"bun\.lockb?|bunfig\.toml",
    "deno": r"deno\.(?:jsonc?|lock)",
    "turbo": r"turbo\.jsonc?",
    "nx": r"nx\.json",
    "lerna": r"lerna\.json",
    "uv": r"uv\.(?:lock|toml)",
    "poetry": r"poetry\.(?:lock|toml)",
    "pdm": r"pdm\.lock",
    "pipenv": r"Pipfile(?:\.lock)?",
    "pytest": r"pytest\.(?:ini|toml)",
    "tox": r"tox\.(?:ini|toml)",
    "nox": r"noxfile\.py",
    "pre-commit": r"\.pre-commit-config\.ya?ml",
    "cargo": r"Cargo\.toml",
    "go": r"go\.mod",
    "bundle": r"Gemfile|gems\.rb",
    "rake": r"[Rr]akefile(?:\.rb)?",
    "mvn": r"pom\.xml",
    "gradle": r"(?:build|settings)\.gradle(?:\.kts)?",
    "sbt": r"build\.sbt",
    "dotnet": r"[^/]+\.(?:[cfv][sb]proj|slnx?)",
    "swift": r"Package\.swift",
    "xcodebuild": r"[^/]+\.xc(?:odeproj|workspace)/.+",
    "pod": r"Podfile",
    "composer": r"composer\.json",
    "mix": r"mix\.exs",
    "cmake": r"CMakeLists\.txt",
    "meson": r"meson\.build",
    "bazel": r"(?:WORKSPACE|MODULE)(?:\.bazel)?",
    "pio": r"platformio\.ini",
    "zig": r"build\.zig",
    "luarocks": r"[^/]+\.rockspec",
    "lein": r"project\.clj",
    "clojure": r"deps\.edn",
    "bb": r"bb\.edn",
    "make": r"(?:GNUm|M|m)akefile",
    "just": r"\.?[Jj]ustfile",
    "task": r"[Tt]askfile[\w.-]*\.ya?ml",
    "mise": rf"{_MISE}|\.tool-versions",
    "nix": r"(?:flake|shell|default)\.nix",
    "docker": _DOCKERFILE,
    "docker compose": _COMPOSE,
    "vagrant": r"Vagrantfile",
}
# Where each language's convention makes a program of a file.
_PROGRAM = re.compile(
    r"(?:^|/)(?:src/bin/([\w-]+)(?:/main)?\.rs|cmd/([\w-]+)/(?:main|\2)\.go|(?:bin|exe)/([\w-]+))$"
)
_SYNONYMS = {"nodejs": "node", "node-js": "node", "golang": "go", "jdk": "java", "msrv": "rust"}
_SYNONYMS |= {"-net": "dotnet", "erlang": "otp", "openjdk": "java"}


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """An empty group ends each. One around it would be entered at every try, which is slow."""
    return re.compile("(?:" + "|".join(f"(?:{pattern})$()" for pattern in patterns) + ")")


def _which(patterns: tuple[str, ...], path: str) -> int | None:
    """The first pattern that matches from the start of one of the path's parts."""
    pattern, start = _any_of(patterns), 0
    while not (found := pattern.match(path, start)):
        if not (start := path.find("/", start) + 1):
            return None
    return (found.lastindex or 1) - 1


_READ = tuple(reader.files for reader in _READERS)
_TOOLS, _TOOL_FILES = tuple(_PROJECT_FILES), tuple(_PROJECT_FILES.values())


@lru_cache(maxsize=_PATHS_KEPT)
def _reader(path: str) -> _Reader | None:
    return None if (index := _which(_READ, path)) is None else _READERS[index]


def is_manifest(path: str) -> bool:
    return _reader(path) is not None


def names_images(path: str) -> bool:
    """Whether its versions are those of containers and CI machines."""
    return bool((reader := _reader(path)) and reader.read in (_images, _workflow))


@lru_cache(maxsize=_PATHS_KEPT)
def implied_by(path: str) -> Manifest:
    """The tools and programs that a file stands for, whatever it holds."""
    index, program = _which(_TOOL_FILES, path), _PROGRAM.search(path)
    return Manifest(
        tools=() if index is None else (_TOOLS[index],),
        programs=(Program(program[program.lastindex or 0], path),) if program else (),
    )


def read_manifest(path: str, content: bytes) -> Manifest:
    """It includes what the path implies."""
    implied, reader = implied_by(path), _reader(path)
    if reader is None:
        return implied
    text = text_of(content) if len(content) <= _LARGEST else None
    if text is None or re.search(r"(?m)^(?:<{7}|>{7}) ", text):
        return implied._replace(readable=False)
    try:
        entries = list(reader.read(File(path, text, reader.comment)))
    except (Unreadable, RecursionError):
        return implied._replace(readable=False)

    def names(list: str, *more: str) -> tuple[str, ...]:
        noted = (entry.name for entry in entries if isinstance(entry, Note) and entry.list == list)
        return tuple(dict.fromkeys((*more, *noted)))

    return Manifest(
        True,
        tuple(entry for entry in entries if isinstance(entry, Requirement)),
        tuple(entry for entry in entries if isinstance(entry, Task)),
        (*implied.programs, *(entry for entry in entries if isinstance(entry, Program))),
        names("packages"),
        names("members"),
        names("tools", *implied.tools),
        names("open"),
    )


def plain(name: str) -> str:
    """A package's name as it is compared."""
    name = name.casefold().replace("_", "-").replace(".", "-")
    return _SYNONYMS.get(name, name)


def spellings(name: str) -> frozenset[str]:
    """What people call it: `@biomejs/biome` is Biome, and `next` is Next.js."""
    scope, _, last = re.sub(r"[/.]v\d+$", "", name).rpartition("/")
    short = plain(last.rpartition(":")[2])
    if scope.startswith("@") and not scope[1:].startswith(short):
        return frozenset({plain(name), plain(scope[1:])} - {"types"})
    return frozenset({plain(name), short, f"{short}-js", short.removesuffix("-js")})
