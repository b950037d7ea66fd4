"""What a project's manifests declare: its dependencies, toolchains and tasks."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from aimem.store.verify.code import Syntax
from aimem.store.verify.commits import Past
from aimem.store.verify.trees import Tree, is_ours, is_sample

# A floor is the oldest toolchain that works, and a tool is one that is pinned.
Role = Literal["package", "floor", "tool", "server", "image"]
_MOST_MANIFESTS = 400
_MOST_FILES = 400
_TASK_FOLDER = re.compile(r"(?:^|/)(?:\.?mise-tasks|\.?mise/tasks|\.config/mise/tasks)/(.+)")
_SLASH_COMMAND = re.compile(
    r"(?:^|/)\.(?:claude|cursor|gemini|opencode|agents)/"
    r"(?:commands?/(?:.+/)?([^/]+)\.(?:md|toml)|skills/([^/]+)/SKILL\.md)$"
)

Reader = Callable[[str, str], Iterable[str]]  # The names in a file, given its path and its text.


@lru_cache(maxsize=256)
def _parse(text: str, is_toml: bool) -> Any:
    try:
        if is_toml:
            return tomllib.loads(text)
        return json.loads(Syntax("file.json", text).without_comments())
    except (ValueError, RecursionError):
        return None


class Unreadable(Exception):
    """A manifest that is being edited or merged. It proves nothing, least of all an absence."""


def _document(text: str, is_toml: bool) -> Any:
    if (document := _parse(text, is_toml)) is None and text.strip():
        raise Unreadable
    return document


def from_json(text: str) -> Any:
    return _document(text, False)


def from_toml(text: str) -> Any:
    return _document(text, True)


def table(document: Any, *keys: str) -> dict[str, Any]:
    """The table under those keys; empty if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def strings(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, str)]


def line_of(text: str, name: str) -> int:
    """The line that most likely declares the name; 0 if none holds it."""
    for form in (f'"{name}":', f"\n{name} ", f"\n{name}:", f" {name}:", f'"{name}', name):
        if (offset := text.find(form)) >= 0:
            return text.count("\n", 0, offset + 1) + 1
    return 0


class Requirement(NamedTuple):
    name: str
    version: str = ""
    role: Role = "package"


Requirements = Iterator[Requirement]


def _entries(entries: dict[str, Any], role: Role = "package") -> Requirements:
    for name, value in entries.items():
        versions = strings(value.get("version") if isinstance(value, dict) else value)
        yield Requirement(name, versions[0] if versions else "", role)


def _matches(pattern: str, text: str, role: Role = "package", name: str = "") -> Requirements:
    for found in re.finditer(pattern, text, re.MULTILINE):
        groups = found.groupdict()
        yield Requirement(name or groups["name"], groups.get("version") or "", role)


def _uncommented(text: str, language: str) -> str:
    return Syntax(f"file.{language}", text).without_comments()


def _npm(text: str) -> Requirements:
    package = from_json(text)
    for kind in ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies"):
        yield from _entries(table(package, kind))
    yield from _entries(table(package, "engines"), "floor")
    for manager in strings(table(package).get("packageManager")):
        yield Requirement(*manager.partition("@")[::2], "tool")


def _pip(text: str) -> Requirements:
    name = r"^[ \t]*+(?P<name>[A-Za-z][\w.-]*+)(?![:+])(?:\[[^\]\n]*+\])? *+"
    return _matches(name + r"(?P<version>[<>=~!][^;#\n]*+)?", text)


def _listed_requirements(value: Any, is_listed: bool = False) -> Iterator[str]:
    """Every build tool has tables of its own, but they all use the same few words for them."""
    if is_listed and isinstance(value, list):
        yield from strings(value)
    for key, inner in table(value).items():
        names_them = key == "requires" or key.endswith(("dependencies", "dependency-groups"))
        yield from _listed_requirements(inner, is_listed or names_them)


def _pyproject(text: str) -> Requirements:
    document = from_toml(text)
    project, tools = table(document, "project"), table(document, "tool")
    yield from _pip("\n".join(_listed_requirements(document)))
    for floor in strings(project.get("requires-python")):
        yield Requirement("python", floor, "floor")
    poetry = table(tools, "poetry")
    for group in (poetry, *table(poetry, "group").values()):
        for entry in _entries(table(group, "dependencies") | table(group, "dev-dependencies")):
            yield entry._replace(role="floor") if entry.name == "python" else entry


def _setup(text: str) -> Requirements:
    text = _uncommented(text, "py")
    yield from _matches(r"python_requires\W{1,6}?(?P<version>>=[\d.]+)", text, "floor", "python")
    for listed in re.findall(
        r"(?i)requires?\w{0,20} ?= ?([\[{].{0,4000}?[\]}]\s*[,)\n])", text, re.S
    ):
        yield from _pip("\n".join(re.findall(r"""["']([^"'\n]+)["'](?!:)""", listed)))
    for listed in re.findall(r"(?m)^install_requires ?=((?:\n[ \t]+.+)+)", text):
        yield from _pip(listed)


def _pipfile(text: str) -> Requirements:
    document = from_toml(text)
    return _entries(table(document, "packages") | table(document, "dev-packages"))


def _cargo(text: str) -> Requirements:
    document = from_toml(text)
    for scope in (document, table(document, "workspace"), *table(document, "target").values()):
        for kind in ("dependencies", "dev-dependencies", "build-dependencies"):
            yield from _entries(table(scope, kind))
        for floor in strings(table(scope, "package").get("rust-version")):
            yield Requirement("rust", floor, "floor")


def _go(text: str) -> Requirements:
    yield from _matches(r"^go (?P<version>[\d.]+)", text, "floor", "go")
    direct = r"^(?:require |\t| +)(?P<name>[\w./-]++) v(?P<version>\S++)(?! // indirect)"
    yield from _matches(direct, text)


def _ruby(text: str) -> Requirements:
    text = _uncommented(text, "rb")
    gem = r"""(?:\bgem|_dependency)[ (]++["'](?P<name>[\w.-]++)["']"""
    yield from _matches(gem + r"""(?:, *+["'](?P<version>[^"'\n]++))?""", text)
    floor = r"""(?:required_ruby_version ?=|^ruby) ?["'](?P<version>[^"'\n]++)"""
    yield from _matches(floor, text, "floor", "ruby")


def _maven(text: str) -> Requirements:
    text = _uncommented(text, "xml")
    artifact = r"<artifactId>(?P<name>[\w.-]++)</artifactId>"
    yield from _matches(artifact + r"(?:\s*+<version>(?P<version>[^<]++))?", text)
    release = r"<(?:java\.version|maven\.compiler\.(?:release|source))>(?:1\.)?(?P<version>\d+)"
    yield from _matches(release, text, "floor", "java")


def _gradle(text: str) -> Requirements:
    text = _uncommented(text, "js")
    yield from _matches(
        r"""["'][\w.-]++:(?P<name>[\w.-]++)(?::(?P<version>[^"'\n]++))?["']""", text
    )
    plugin = r"""\bid[ (]++["'](?P<name>[\w.-]++)["']\)?(?: version ["'](?P<version>[\d.]++))?"""
    yield from _matches(plugin, text)
    release = r"(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_(?:1_)?)"
    yield from _matches(release + r"(?P<version>\d+)", text, "floor", "java")


def _gradle_catalog(text: str) -> Requirements:
    document = from_toml(text)
    for alias, library in table(document, "libraries").items():
        entry = table(library)
        module = strings(library) + strings(entry.get("module")) + strings(entry.get("name"))
        _, name, version, *_ = [*(module or [alias])[0].split(":"), "", ""]
        stated = strings(table(document, "versions").get(str(table(entry, "version").get("ref"))))
        stated += strings(entry.get("version"))
        yield Requirement(name or (module or [alias])[0], stated[0] if stated else version)


def _composer(text: str) -> Requirements:
    document = from_json(text)
    for entry in _entries(table(document, "require") | table(document, "require-dev")):
        yield entry._replace(role="floor") if entry.name == "php" else entry


def _pinned(name: str) -> Callable[[str], Requirements]:
    return lambda text: _matches(
        r"""(?:\A|channel = ")v?(?P<version>\d[\d.]*)""", text, "tool", name
    )


def _mise(text: str) -> Requirements:
    return _entries(table(from_toml(text), "tools"), "tool")


def _images(text: str) -> Requirements:
    """Those whose tag begins with a version. In `python:1-3.12`, it could be either number."""
    named = r"""^[ \t]*+(?:(?i:FROM)(?: --\S++)*+|image:) ++["']?(?:[\w.-]++(?::\d++)?/)*+"""
    tagged = r"(?P<name>[\w.-]++):v?(?P<version>\d[\d.]*+)(?!-\d)"
    for image in _matches(named + tagged, text, "image"):
        yield image
        if image.name in _IMAGES_OF:
            yield image._replace(name=_IMAGES_OF[image.name])


_IMAGES_OF = {"postgres": "postgresql", "mongo": "mongodb"} | dict.fromkeys(
    ("openjdk", "eclipse-temurin", "amazoncorretto"), "java"
)
_READERS: dict[str, Callable[[str], Requirements]] = {
    r"package\.json": _npm,
    r"pyproject\.toml": _pyproject,
    r"[\w.-]*requirements[\w.-]*\.(?:txt|in)": _pip,
    r"setup\.(?:py|cfg)": _setup,
    r"Pipfile": _pipfile,
    r"Cargo\.toml": _cargo,
    r"go\.mod": _go,
    r"Gemfile|.+\.gemspec": _ruby,
    r"pom\.xml": _maven,
    r"build\.gradle(?:\.kts)?": _gradle,
    r".+\.versions\.toml": _gradle_catalog,
    r"composer\.json": _composer,
    r"\.?mise\.toml": _mise,
    r"\.tool-versions": lambda text: _matches(r"^(?P<name>\S++) ++(?P<version>\S++)", text, "tool"),
    r"\.python-version": _pinned("python"),
    r"\.nvmrc|\.node-version": _pinned("node"),
    r"\.ruby-version": _pinned("ruby"),
    r"rust-toolchain(?:\.toml)?": _pinned("rust"),
    r"(?:.+\.)?(?:Dockerfile|Containerfile)(?:\.[\w-]+)?": _images,
    r"(?:docker-)?compose(?:\.[\w-]+)?\.ya?ml": _images,
    r"\.?mcp\.json": lambda text: _entries(table(from_json(text), "mcpServers"), "server"),
}
_MANIFEST = re.compile("|".join(f"({pattern})" for pattern in _READERS))
_SYNONYMS = {"nodejs": "node", "node-js": "node", "golang": "go", "jdk": "java", "msrv": "rust"}


def plain(name: str) -> str:
    """A package's name as it is compared."""
    name = name.casefold().replace("_", "-").replace(".", "-")
    return _SYNONYMS.get(name, name)


@lru_cache(maxsize=2**12)  # Each version of a manifest names much the same.
def _spellings(name: str) -> set[str]:
    """What people call it: `@biomejs/biome` is Biome, and `next` is Next.js."""
    scope, _, last = re.sub(r"[/.]v\d+$", "", name).rpartition("/")
    short = plain(last.rpartition(":")[2])
    if scope.startswith("@") and not scope[1:].startswith(short):
        return {plain(name), plain(scope[1:])} - {"types"}
    return {plain(name), short, f"{short}-js", short.removesuffix("-js")}


def _reader(name: str) -> Callable[[str], Requirements] | None:
    found = _MANIFEST.fullmatch(name)
    return list(_READERS.values())[found.lastindex - 1] if found and found.lastindex else None


@lru_cache(maxsize=512)
def _read(name: str, text: str) -> dict[str, list[Requirement]]:
    declared: dict[str, list[Requirement]] = {}
    if reader := _reader(name):
        for requirement in reader(text):
            # A server goes by what it serves: `sentry-mcp` is "the Sentry MCP".
            parts = requirement.name.lower().split("-") if requirement.role == "server" else []
            for spelling in {*_spellings(requirement.name), *parts} - {"mcp", "server"}:
                declared.setdefault(spelling, []).append(requirement)
    return declared


def _is_manifest(path: str) -> bool:
    is_named_so = _MANIFEST.fullmatch(path.rpartition("/")[2])
    return bool(is_named_so) and is_ours(path) and not is_sample(path)


def names_images(path: str) -> bool:
    return _reader(path.rpartition("/")[2]) is _images


def former_requirements(past: Past) -> dict[str, set[Requirement]]:
    """What earlier versions of the manifests declared, by each spelling."""
    declared: dict[str, set[Requirement]] = {}
    for path, text in past.versions(_is_manifest):
        with suppress(Unreadable):
            for spelling, requirements in _read(path.rpartition("/")[2], text).items():
                declared.setdefault(spelling, set()).update(requirements)
    return declared


def declared_in(tree: Tree, path: str) -> dict[str, list[Requirement]]:
    """One manifest's requirements, by each of their spellings. May raise `Unreadable`."""
    return _read(path.rpartition("/")[2], tree.text(path))


def declarations(tree: Tree) -> dict[str, list[tuple[str, Requirement]]]:
    """Every manifest's requirements with its path, nearest the root first."""
    paths = [
        path
        for name in filter(_MANIFEST.fullmatch, tree.by_name)
        for path in tree.by_name[name]
        if _is_manifest(path)
    ]
    declared: dict[str, list[tuple[str, Requirement]]] = {}
    for path in sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_MANIFESTS]:
        with suppress(Unreadable):
            for spelling, requirements in declared_in(tree, path).items():
                declared.setdefault(spelling, []).extend((path, r) for r in requirements)
    return declared


class Runner(NamedTuple):
    call: str  # How one of its tasks is run.
    files: str  # A pattern for the paths of its files.
    read: Reader


def _found(pattern: str) -> Reader:
    """Reads the names that the pattern's group lists."""
    return lambda path, text: [
        name
        for names in re.findall(pattern, text, re.MULTILINE)
        for name in re.findall(r"[\w%$][\w%./:()-]*+", names)
    ]


def _keys(read: Callable[[str], object], *places: str) -> Reader:
    return lambda path, text: [k for place in places for k in table(read(text), *place.split())]


def _taskfile(path: str, text: str) -> Iterable[str]:
    block = re.search(r"(?m)^tasks:.*+\n(?:[ \t]*+(?:#.*+)?\n)*+( ++)", text)
    if block:
        tasks = text[block.start(1) :]
        yield from re.findall(rf"""(?m)^{block[1]}["']?([\w:.*-]+?)["']?:(?:\s|$)""", tasks)
        yield from _found(r"aliases: *+(\[[^\]\n]*+|(?:\n ++- [\w:-]++)++)")(path, tasks)


def _mise_tasks(path: str, text: str) -> Iterable[str]:
    if script := _TASK_FOLDER.search(path):
        yield posixpath.splitext(script[1])[0].removesuffix("/_default").replace("/", ":")
        yield from _found(r"^(?:#|//) ?\[?MISE\]? alias(?:es)? ?=(.+)")(path, text)
        return
    for name, task in table(from_toml(text), "tasks").items():
        yield from (name, *strings(table(task).get("alias")))


def _python(path: str, text: str) -> Iterable[str]:
    places = ("project scripts", "tool poetry scripts", "tool pdm scripts", "tool poe tasks")
    yield from _keys(from_toml, *places, "tool rye scripts")(path, text)
    for name, env in table(from_toml(text), "tool", "hatch", "envs").items():
        for script in table(env, "scripts"):
            yield script if name == "default" else f"{name}:{script}"


def _rake(path: str, text: str) -> Iterable[str]:
    spaces: list[tuple[int, str]] = []
    pattern = r"""(?m)^( *+)(namespace|task|[\w:]{1,60}Task\.new)[ (]++[:"']?([\w:-]*\w)"""
    for indent, keyword, name in re.findall(pattern, text):
        spaces = [space for space in spaces if space[0] < len(indent)]
        if keyword == "namespace":
            spaces.append((len(indent), name))
        else:
            yield ":".join([*(space for _, space in spaces), name])


def _slash_command(path: str, text: str) -> Iterable[str]:
    found = _SLASH_COMMAND.search(path)
    return [found[1] or found[2]] if found and text else []


RUNNERS = {
    "make": Runner(
        "make ", r"(?:GNUm|M|m)akefile|[^/]+\.mk", _found(r"^([\w%$][^\n:=#]*+)::?+(?!=)")
    ),
    "just": Runner(
        "just ",
        r"\.?[Jj]ustfile|[^/]+\.just",
        _found(r"^(?:alias |mod\?? |@|(?=[\w-]++[^\n:]*+:(?!=)))([\w-]++)"),
    ),
    "task": Runner("task ", r"[Tt]askfile[\w.-]*\.ya?ml", _taskfile),
    "npm": Runner("npm run ", r"package\.json", _keys(from_json, "scripts")),
    "deno": Runner(
        "deno task ", r"deno\.jsonc?|package\.json", _keys(from_json, "tasks", "scripts")
    ),
    "composer": Runner("composer ", r"composer\.json", _keys(from_json, "scripts")),
    "mise": Runner(
        "mise run ",
        r"\.?mise(?:\.\w+|/config)?\.toml|(?:\.?mise-tasks|\.?mise/tasks)/.+",
        _mise_tasks,
    ),
    "python": Runner("uv run ", r"pyproject\.toml", _python),
    "rake": Runner("rake ", r"Rakefile|[^/]+\.rake", _rake),
    "cargo": Runner("cargo ", r"\.cargo/config(?:\.toml)?", _keys(from_toml, "alias")),
    "cargo_make": Runner("cargo make ", r"Makefile\.toml", _keys(from_toml, "tasks")),
    "nox": Runner("nox -s ", r"noxfile\.py", _found(r"^def (\w+)\(\s*session")),
    "tox": Runner("tox -e ", r"tox\.ini", _found(r"^\[testenv:([^\]\n]++)")),
    "gradle": Runner(
        "./gradlew ",
        r"[^/]+\.gradle(?:\.kts)?",
        _found(r"""(?:^\s*+task |\btasks\.(?:register|create)(?:<\w++>)?\(\s*+["'])(\w++)"""),
    ),
    "agent": Runner("/", r"(?:commands?|skills)/.+\.(?:md|toml)", _slash_command),
}
_ANY_FILE = re.compile(f"(?:^|/)(?:{'|'.join(runner.files for runner in RUNNERS.values())})$")
_HINT = re.compile(r"file|tasks/|cargo/|\.(?:mk|just|json|toml|rake|ini|gradle|md)")  # Quicker.


def tasks_in(tree: Tree, runner: str, path: str) -> set[str]:
    """May raise `Unreadable`."""
    return set(RUNNERS[runner].read(path, tree.text(path)))


def defines_tasks(path: str, runner: str) -> bool:
    return bool(re.search(f"(?:^|/)(?:{RUNNERS[runner].files})$", path))


def _task_files(tree: Tree) -> list[str]:
    paths = filter(_ANY_FILE.search, filter(_HINT.search, tree.files))
    ours = [path for path in paths if is_ours(path) and not is_sample(path)]
    return sorted(ours, key=lambda path: (path.count("/"), path))


def tasks(tree: Tree, runner: str) -> dict[str, list[str]]:
    """The files that define each of a runner's tasks, nearest the root first."""
    paths = [path for path in tree.derive(_task_files) if defines_tasks(path, runner)]
    defined: dict[str, list[str]] = {}
    for path in paths[:_MOST_FILES]:
        with suppress(Unreadable):
            for name in tasks_in(tree, runner, path):
                defined.setdefault(name, []).append(path)
    return defined
