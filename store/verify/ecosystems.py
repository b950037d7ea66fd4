"""What each language's manifests declare. `manifests` says which files go to which reader."""

import json
import posixpath
import re
import tomllib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

from aimem.store.verify.facts import body_hash

# A floor is the oldest toolchain that works, and a tool is one that is pinned. `ci` is a version
# that a workflow sets up, `runner` its machine and `action` a step that it uses.
Role = Literal["package", "floor", "tool", "server", "image", "ci", "runner", "action"]


class Requirement(NamedTuple):
    name: str
    version: str = ""
    role: Role = "package"
    line: int = 0


class Task(NamedTuple):
    runner: str
    name: str  # With `*`, a rule for many names.
    line: int = 0
    body: str = ""  # A hash of what it does; empty if it does nothing of its own.


class Program(NamedTuple):
    name: str
    target: str = ""
    line: int = 0


class Note(NamedTuple):
    """A name for one of a manifest's plain lists."""

    list: Literal["packages", "members", "tools", "open"]
    name: str


Entries = Iterator[Requirement | Task | Program | Note]
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENTS = {
    "#": rf"{_STRING}|'[^'\n]*+'|((?<!\S)#.*)",
    "//": rf"{_STRING}|'[^'\n]*+'|(//.*|/\*(?s:.*?)(?:\*/|\Z))",
    "<!--": r"(<!--(?s:.*?)(?:-->|\Z))",
    ";": rf"{_STRING}|(;.*)",
    "--": rf"{_STRING}|(--.*)",
}


class Unreadable(Exception):
    """A manifest that is being edited or merged. It proves nothing, least of all an absence."""


class File:
    """A manifest's text, with its comments taken out and its lines where they were."""

    def __init__(self, path: str, text: str, comment: str = "") -> None:
        self.path, self.name, self.text = path, posixpath.basename(path), text
        self._looks = 5000  # Each may read the whole text.
        if comment:
            self.text = re.sub(
                _COMMENTS[comment], lambda m: "\n" * m[1].count("\n") if m[1] else m[0], text
            )

    @cached_property
    def data(self) -> Any:
        """As JSON, which may have trailing commas, or else as TOML."""
        try:
            if not self.name.endswith((".json", ".jsonc")):
                if re.search(r"(?m)^(?:[^.=\n]*+\.){500}", self.text):
                    raise Unreadable  # tomllib's time grows with the square of a key's parts.
                return tomllib.loads(self.text)
            strict = re.sub(rf"({_STRING})|,(?=\s*+[\]}}])", r"\1", self.text)
            return json.loads(strict.strip() or "{}")
        except (ValueError, RecursionError):
            raise Unreadable from None

    def table(self, keys: str) -> dict[str, Any]:
        return table(self.data, *keys.split())

    def find(self, pattern: str) -> Iterator[re.Match[str]]:
        return re.finditer(pattern, self.text, re.MULTILINE)

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def line(self, name: str, under: str = "") -> int:
        """Where the name first stands, from where `under` does; 0 if nowhere."""
        start = max(self.text.find(under.rpartition(" ")[2]), 0)
        while self._looks > 0 and (start := self.text.find(name, start)) >= 0:
            self._looks -= 1
            around = self.text[start - 1 : start] + self.text[(end := start + len(name)) : end + 1]
            if not re.search(r"[\w/@-]", around):
                return self.line_at(start)
            start += 1
        self._looks -= 1
        return 0

    def entries(self, entries: dict[str, Any], role: Role = "package", under: str = "") -> Entries:
        for name, value in entries.items():
            versions = strings(value.get("version") if isinstance(value, dict) else value)
            yield Requirement(name, versions[0] if versions else "", role, self.line(name, under))

    def matches(
        self, pattern: str, role: Role = "package", name: str = ""
    ) -> Iterator[Requirement]:
        for found in self.find(pattern):
            groups = found.groupdict()
            line = self.line_at(found.start("version" if groups.get("version") else 0))
            version = (groups.get("version") or "").strip()
            yield Requirement(name or groups["name"], version, role, line)

    def tasks(self, runner: str, *places: str) -> Iterator[Task]:
        for place in places:
            for name, does in self.table(place).items():
                yield Task(runner, name, self.line(name, place), body_hash(repr(does)))

    def named_tasks(self, runner: str, pattern: str) -> Iterator[Task]:
        """The pattern may find a `body` as well as the `name`."""
        for found in self.find(pattern):
            body = (found.groupdict().get("body") or "").strip()
            line = self.line_at(found.start("name"))
            yield Task(runner, found["name"], line, body and body_hash(body))

    def programs(self, pattern: str) -> Entries:
        return (Program(m["name"], "", self.line_at(m.start())) for m in self.find(pattern))

    def notes(self, list: Literal["packages", "members", "tools"], pattern: str) -> Entries:
        return (Note(list, found[1]) for found in self.find(pattern))

    def part(self, opening: str) -> "File":
        """Only what is inside the bracket with which each match of the pattern ends."""
        kept, position = [], 0
        tokens = re.compile(rf"{_STRING}|([(\[{{])|([)\]}}])|\Z")
        while found := re.compile(opening, re.MULTILINE).search(self.text, position):
            depth = 1
            for token in tokens.finditer(self.text, found.end()):
                if not (depth := depth + bool(token[1]) - bool(token[2])):
                    break
            kept += ["\n" * self.text.count("\n", position, found.end())]
            kept += [self.text[found.end() : token.start()], " "]
            position = token.end()
        return File(self.path, "".join(kept))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(end.end() for end in self.find("\n"))]


def table(document: Any, *keys: str) -> dict[str, Any]:
    """The table under those keys; empty if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def strings(value: Any) -> list[str]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)
    ]


def npm(file: File) -> Entries:
    package = table(file.data)
    kinds = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
    for kind in (*kinds, "catalog", "workspaces catalog"):
        yield from file.entries(file.table(kind), under=kind)
    yield from file.entries(file.table("engines"), "floor", "engines")
    yield from file.entries(file.table("volta"), "tool", "volta")
    for manager in strings(package.get("packageManager")):
        name, _, version = manager.partition("@")
        yield Requirement(name, version.partition("+")[0], "tool", file.line("packageManager"))
        yield Note("tools", name)
    for task in file.tasks("npm", "scripts"):
        is_placeholder = "no test specified" in str(package["scripts"][task.name])
        yield task._replace(body="") if is_placeholder else task
    programs = package.get("bin")
    for name in strings(package.get("name")):
        yield Note("packages", name)
        programs = {name.rpartition("/")[2]: programs} if isinstance(programs, str) else programs
    for name, target in table(programs).items():
        yield Program(name, str(target), file.line(name, "bin"))
    spaces = package.get("workspaces")
    yield from (Note("members", each) for each in strings(table(spaces).get("packages", spaces)))


def deno(file: File) -> Entries:
    yield from file.tasks("deno", "tasks")
    yield from file.matches(r'"(?:npm|jsr):(?P<name>@?[\w./-]++)(?:@(?P<version>[^"/]++))?')
    yield from (Note("packages", name) for name in strings(table(file.data).get("name")))
    yield from (Note("members", name) for name in strings(table(file.data).get("workspace")))


def pip(file: File, lines: Iterable[str]) -> Entries:
    from packaging.requirements import InvalidRequirement
    from packaging.requirements import Requirement as Parsed

    for line in filter(None, lines):
        line = re.split(r"\s(?:#|--\w|\\$)", line.strip()[:500])[0]
        with suppress(InvalidRequirement, RecursionError):  # An option, a path or an address.
            parsed = Parsed(line.rpartition("#egg=")[2])
            bounds = sorted(map(str, parsed.specifier), key=lambda b: (b[0] in "<!", b))
            yield Requirement(parsed.name, ",".join(bounds), "package", file.line(parsed.name))


def _listed_requirements(value: Any, is_listed: bool = False) -> Iterator[str]:
    """Every build tool has tables of its own, but they all use the same few words for them."""
    if is_listed and isinstance(value, list):
        yield from strings(value)
    for key, inner in table(value).items():
        names_them = key == "requires" or key.endswith(("dependencies", "dependency-groups"))
        yield from _listed_requirements(inner, is_listed or names_them)


def pyproject(file: File) -> Entries:
    project, poetry = file.table("project"), file.table("tool poetry")
    yield from pip(file, _listed_requirements(file.data))
    for floor in strings(project.get("requires-python")):
        yield Requirement("python", floor, "floor", file.line("requires-python"))
    for group in (poetry, *table(poetry, "group").values()):
        declared = table(group, "dependencies") | table(group, "dev-dependencies")
        yield from file.entries({k: v for k, v in declared.items() if k != "python"})
        yield from file.entries({k: v for k, v in declared.items() if k == "python"}, "floor")
    yield from (Note("packages", name) for name in strings(project.get("name", poetry.get("name"))))
    for place in ("project scripts", "project gui-scripts", "tool poetry scripts"):
        for name, target in file.table(place).items():
            yield Program(name, str(target), file.line(name, place))
        yield from file.tasks("python", place)
    tables = ("pdm scripts", "poe tasks", "rye scripts", "pixi tasks", "taskipy tasks")
    yield from file.tasks("python", *(f"tool {place}" for place in tables))
    for env in file.table("tool hatch envs"):
        for task in file.tasks("python", f"tool hatch envs {env} scripts"):
            yield task if env == "default" else task._replace(name=f"{env}:{task.name}")
    yield from file.tasks("tox", "tool tox env")
    yield from (Note("members", m) for m in strings(file.table("tool uv workspace").get("members")))
    yield from (Note("tools", tool) for tool in file.table("tool"))


def setup(file: File) -> Entries:
    """setup.py and setup.cfg."""
    yield from file.matches(r"python_requires\W{1,6}?(?P<version>>=[\d.]+)", "floor", "python")
    listed = file.part(r"(?i:requires?\w{0,20}) ?= ?[\[{(]")
    yield from pip(file, (found[1] for found in listed.find(r"""["']([^"'\n]++)["'](?!:)""")))
    for found in file.find(r"^\w+_requires ?=((?:\n[ \t].*+)++)"):
        yield from pip(file, found[1].split("\n"))
    yield from file.notes("packages", r"""(?:^name = |\bname ?= ?["'])([\w.-]++)""")
    for found in file.find(r"""(?:["']|^[ \t]++)([\w-]++) ?= ?([\w.]++:\w++)"""):
        yield Program(found[1], found[2], file.line_at(found.start()))
    yield from file.notes("tools", r"^\[tool:(\w++)")


def pipfile(file: File) -> Entries:
    yield from file.entries(file.table("packages") | file.table("dev-packages"))
    yield from file.matches(
        r'^python_(?:full_)?version ?= ?"(?P<version>[\d.]++)', "tool", "python"
    )
    yield from file.tasks("python", "scripts")


def cargo(file: File) -> Entries:
    for scope in (file.data, file.table("workspace"), *file.table("target").values()):
        for kind in ("dependencies", "dev-dependencies", "build-dependencies"):
            declared = table(scope, kind)
            renamed = {
                name: v for v in declared.values() for name in strings(table(v).get("package"))
            }
            yield from file.entries(declared | renamed, under=kind)
        for floor in strings(table(scope, "package").get("rust-version")):
            yield Requirement("rust", floor, "floor", file.line("rust-version"))
        for edition in strings(table(scope, "package").get("edition")):
            yield Requirement("edition", edition, "floor", file.line("edition"))
    yield from (Note("packages", name) for name in strings(file.table("package").get("name")))
    yield from (Note("members", name) for name in strings(file.table("workspace").get("members")))
    for binary in binaries if isinstance(binaries := file.data.get("bin"), list) else ():
        for name in strings(table(binary).get("name")):
            yield Program(name, str(binary.get("path", "")), file.line(name, "bin"))


def go(file: File) -> Entries:
    """go.mod and go.work."""
    yield from file.matches(r"^go (?P<version>[\d.]+)", "floor", "go")
    yield from file.matches(r"^toolchain go(?P<version>[\d.]+)", "tool", "go")
    direct = r"(?P<name>[\w./~-]++) v(?P<version>\S++)(?! *+// indirect)"
    yield from file.matches(rf"^require {direct}")
    yield from file.part(r"^require \(").matches(rf"^[ \t]*+{direct}")
    yield from file.matches(r"^tool (?P<name>[\w./-]++)", "tool")
    yield from file.part(r"^tool \(").matches(r"^[ \t]*+(?P<name>\w[\w./-]++)", "tool")
    yield from file.notes("packages", r"^module (\S++)")
    yield from file.notes("members", r"^use (\.\S*+)")
    yield from file.part(r"^use \(").notes("members", r"^[ \t]*+(\.\S*+)")


def ruby(file: File) -> Entries:
    gem = r"""(?:\bgem|_dependency)[ (]++["'](?P<name>[\w.-]++)["']"""
    yield from file.matches(gem + r"""(?:, *+\[?["'](?P<version>[^"'\n]++))?""")
    floor = r"""(?:required_ruby_version *+=|^ruby) ?["'](?P<version>[^"'\n]++)"""
    yield from file.matches(floor, "floor", "ruby")
    yield from file.notes("packages", r"""\.name *+= ["']([\w.-]++)""")
    yield from file.part(r"\.executables *+= (?:%w)?[\[(]").programs(r"(?P<name>\w[\w-]*+)")


def maven(file: File) -> Entries:
    properties = {m[1]: m[2] for m in file.find(r"<([\w.-]++)>([\w.-]++)</")}
    artifact = r"<artifactId>(?P<name>[\w.-]++)</artifactId>"
    # The project's own id comes before anything that it lists, its parent aside.
    head = re.sub(r"(?s)<parent>.{0,2000}?</parent>", "", file.text)
    own = re.findall(artifact, re.split(r"<(?:dependenc|build|plugin)", head)[0])[:1]
    own = own if "<modelVersion>" in head else []
    yield from (Note("packages", name) for name in own)
    for entry in file.matches(artifact + r"(?:\s*+<version>(?P<version>[^<]++))?"):
        if entry.name not in own:
            yield entry._replace(version=properties.get(entry.version.strip("${}"), entry.version))
    release = r"<(?:java\.version|release|maven\.compiler\.(?:release|source))>(?:1\.)?"
    yield from file.matches(release + r"(?P<version>\d+)", "floor", "java")
    yield from file.matches(r"<kotlin\.version>(?P<version>[\d.]+)", "tool", "kotlin")
    yield from file.notes("members", r"<module>([^<]++)")


def gradle(file: File) -> Entries:
    """Build scripts, and the code of a build's own plugins."""
    named = {m[1]: m[2] for m in file.find(r"""\b(\w++) = ["'](\d[\w.-]*+)["']""")}
    coordinates = (
        r"""["'][\w-]++(?:\.[\w.-]++)?:(?P<name>[\w.-]++)(?::(?P<version>[^"'\n]++))?["']"""
    )
    for entry in file.matches(coordinates):
        yield entry._replace(version=named.get(entry.version.strip("${}"), entry.version))
    version = r"""["']\)?(?: version ["'](?P<version>[\d.]++))?"""
    yield from file.matches(rf"""\bid[ (]++["'](?P<name>[\w.-]++){version}""")
    yield from file.matches(
        rf"""\bkotlin\("(?:jvm|android|multiplatform){version}""", "tool", "kotlin"
    )
    release = r"(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_(?:1_)?)"
    yield from file.matches(release + r"(?P<version>\d+)", "floor", "java")
    yield from file.matches(
        r"\b(?P<name>(?:min|target|compile)Sdk)\w*+[ =]++(?P<version>\d++)", "tool"
    )
    made = r"""\btasks\s*+\.(?:register|create|maybeCreate)(?:<[\w.]++>)?[( ]\s*+["']"""
    name = r"(?P<name>(?:\w++|\$\{[^}\n]*+\}|\$\w++)++)"
    for task in file.named_tasks("gradle", rf"""(?:^[ \t]*+task[ (]["']?|{made}){name}"""):
        yield task._replace(name=re.sub(r"\$\{[^}]*+\}|\$\w++", "*", task.name))
    yield from file.named_tasks(
        "gradle", r"\bval (?P<name>\w++)(?:: \S++)? by (?:\w++\.)?tasks\.\w+ing"
    )
    yield Note("open", "gradle")  # Any plugin may add tasks.
    yield from file.notes("packages", r"""rootProject\.name ?= ?["']([^"'\n]++)""")
    if file.name.startswith("settings"):
        listed = r"""\binclude[ (]((?:\s*+["'][\w:.-]++["'],?)++)"""
        for name in re.findall(r"\w[\w:.-]*+", " ".join(m[1] for m in file.find(listed))):
            yield Note("members", name.replace(":", "/"))


def gradle_catalog(file: File) -> Entries:
    versions = file.table("versions")
    yield from file.entries(versions, under="versions")
    for alias, library in (file.table("libraries") | file.table("plugins")).items():
        entry = table(library)
        given = [library, *(entry.get(key) for key in ("module", "name", "id")), alias]
        parts = strings(given)[0].split(":")
        stated = strings(
            [versions.get(str(table(entry, "version").get("ref"))), entry.get("version")]
        )
        name = parts[1] if parts[1:] and not parts[1][:1].isdigit() else parts[0]
        version = [*stated, *parts[parts.index(name) + 1 :], ""][0]
        yield Requirement(name, version, "package", file.line(alias, "libraries"))


def dotnet(file: File) -> Entries:
    package = r'<(?:Global)?Package(?:Reference|Version) (?:Include|Update)="(?P<name>[\w.-]++)"'
    yield from file.matches(package + r'(?:(?: Version="|>\s*+<Version>)(?P<version>[^"<]++))?')
    for found in file.find(r"<TargetFrameworks?>([^<]++)"):
        for version in re.findall(r"net(?:coreapp)?(\d+\.\d+)", found[1]):
            yield Requirement("dotnet", version, "floor", file.line_at(found.start()))
    yield from file.matches(r"<LangVersion>(?P<version>[\d.]++)", "floor", "c#")
    if file.name.endswith((".sln", ".slnx")):
        for found in file.find(r'"([^"\n]{1,300}\.[cfv][sb]proj)"'):
            yield Note("members", posixpath.dirname(found[1].replace("\\", "/")) or ".")
    if file.name.endswith("proj"):
        names = [m[1] for m in file.find(r"<(?:AssemblyName|PackageId)>([\w.-]++)<")]
        names.append(file.name.rpartition(".")[0])
        yield from (Note("packages", name) for name in names)
        yield from file.programs(r"<ToolCommandName>(?P<name>[\w.-]++)")
        yield from (Program(names[0]) for _ in file.find(r"<OutputType>(?:Win)?Exe"))


def swift(file: File) -> Entries:
    yield from file.matches(r"swift-tools-version: ?(?P<version>[\d.]++)", "floor", "swift")
    file = File(file.path, file.text, "//")  # Only now, as the tools' version is in a comment.
    address = (
        r'\.package\(\s*+(?:name: "[^"]*+",\s*+)?url: "[^"\n]{1,300}/(?P<name>[\w.-]+?)(?:\.git)?"'
    )
    yield from file.matches(address + r'(?:,[^"\n]{0,40}"(?P<version>\d[^"]*+))?')
    for entry in file.matches(
        r'\.(?P<name>(?:mac|i|tv|watch|vision)OS)\((?:\.v|")(?P<version>[\d._]++)'
    ):
        yield entry._replace(role="floor", version=entry.version.replace("_", "."))
    yield from file.notes("packages", r'(?:\bPackage|\.library)\(\s*+name: "([^"]++)')
    yield from file.notes("members", r'\.(?:t|executableT|testT)arget\(\s*+name: "([^"]++)')
    yield from file.programs(r'\.executable(?:Target)?\(\s*+name: "(?P<name>[^"]++)')


def composer(file: File) -> Entries:
    declared = file.table("require") | file.table("require-dev")
    yield from file.entries({k: v for k, v in declared.items() if k != "php"}, under="require")
    yield from file.entries({k: v for k, v in declared.items() if k == "php"}, "floor", "require")
    yield from file.tasks("composer", "scripts")
    yield from (Note("packages", name) for name in strings(table(file.data).get("name")))
    for path in strings(table(file.data).get("bin")):
        yield Program(posixpath.basename(path), path, file.line("bin"))


def mix(file: File) -> Entries:
    dependency = (
        r'\{:(?P<name>\w++),\s*+(?:"(?P<version>[~>=<\d][^"]*+)"|(?=git|path:|in_umbrella))'
    )
    yield from file.matches(dependency)
    yield from file.matches(r'\belixir: "(?P<version>[^"]++)', "floor", "elixir")
    yield from file.notes("packages", r"\bapp: :(\w++)")
    yield from (Note("members", f"{m[1]}/*") for m in file.find(r'\bapps_path: "([^"]++)'))
    aliases = file.part(r"\baliases(?::|(?:\(\))?(?: do|, do:))\s*+\[")
    yield from aliases.named_tasks(
        "mix", r'(?<![\w."])"?(?P<name>[\w.]++)"?: (?P<body>\[[^\]]{0,999}|.*+)'
    )
    yield Note("open", "mix")


def cmake(file: File) -> Entries:
    floor = r"(?i:cmake_minimum_required) ?\(\s*+VERSION (?P<version>\d++(?:\.\d++)*+)"
    yield from file.matches(floor, "floor", "cmake")
    yield from file.matches(r"(?:CXX_STANDARD |cxx_std_)(?P<version>\d++)", "floor", "c++")
    found = r"(?i:find_package|FetchContent_Declare) ?\(\s*+(?P<name>[\w-]++)"
    yield from file.matches(found + r"(?: (?P<version>\d[\d.]*+))?")
    yield from file.notes("packages", r"\b(?i:project|add_library) ?\(\s*+([\w.-]++)")
    yield from file.notes("members", r"(?i:add_subdirectory) ?\(\s*+([\w./-]++)")
    yield from file.programs(r"(?i:add_executable) ?\(\s*+(?P<name>[\w.-]++)")
    target = r"(?i:add_(?:custom_target|executable|library)) ?\(\s*+(?P<name>[\w.-]++)"
    yield from file.named_tasks("cmake", target)


def vcpkg(file: File) -> Entries:
    for each in listed if isinstance(listed := table(file.data).get("dependencies"), list) else ():
        for name in strings([each, table(each).get("name")]):
            yield Requirement(
                name, str(table(each).get("version>=", "")), "package", file.line(name)
            )


def platformio(file: File) -> Entries:
    for found in file.find(r"^lib_deps *+=(.*+(?:\n[ \t].*+|\n(?=\n))*+)"):
        for name, version in re.findall(
            r"(?m)^[ \t]*+(?:[\w-]++/)?([\w-]++)(?: ?@ ?(\S++))?(?= *+$|=)", found[1]
        ):
            yield Requirement(name, version, "package", file.line(name, "lib_deps"))
    yield from file.named_tasks("pio", r"^\[env:(?P<name>[\w-]++)")


def rockspec(file: File) -> Entries:
    listed = file.part(r"dependencies ?= ?\{")
    for entry in listed.matches(r"""["'](?P<name>[\w.-]++) ?(?P<version>[^"'\n]*+)["']"""):
        yield entry._replace(role="floor") if entry.name == "lua" else entry
    yield from file.notes("packages", r"""^package ?= ?["']([\w.-]++)""")


def clojure(file: File) -> Entries:
    """deps.edn, bb.edn, shadow-cljs.edn and Leiningen's project.clj."""
    name = r"(?<![\w:./-])(?P<name>[a-zA-Z][\w./-]*+)"
    yield from file.matches(
        name
        + r'\s++\{\s*+:(?:mvn/version|git/tag|git/\w++|local/root)\s++"v?(?P<version>\d[^"]*+)?'
    )
    yield from file.matches(rf'\[{name}\s++"(?P<version>\d[^"]*+)"')
    yield from file.notes("packages", r"\(defproject (\S++)")
    runner = {"bb.edn": "bb", "project.clj": "lein"}.get(file.name, "clojure")
    listed = file.part(r":(?:aliases|tasks)\s*+\{")
    depth, is_key = 0, True
    for token in listed.find(rf'\^:?[\w/-]*+|{_STRING}|([(\[{{])|([)\]}}])|[^\s,"()\[\]{{}}]++'):
        is_option = runner == "bb" and token[0].startswith(":")
        if (
            not depth
            and is_key
            and token.lastindex is None
            and token[0][0] != "^"
            and not is_option
        ):
            yield Task(runner, token[0].strip(':"'), listed.line_at(token.start()))
        depth += bool(token[1]) - bool(token[2])
        is_key ^= not depth and token[0][0] != "^"
