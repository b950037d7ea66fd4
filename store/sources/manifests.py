"""Facts that a project's manifests state: package manager, commands and language versions."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.encoding import decode
from aimem.store.base.errors import InvalidInput
from aimem.store.sources.look import read_source

_JOBS = {"test": "Run the tests", "lint": "Lint", "build": "Build"}
_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
_PYTHON_LOCKS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
}
_VERSION = r"[\w<>=~^!*][\w.<>=~^!*,| -]{0,39}"


class Suggestion(NamedTuple):
    """A fact that could be added, with the file that shows it."""

    text: str
    anchors: tuple[str, ...]
    topics: tuple[str, ...]


class _Project:
    def __init__(self, root: Path) -> None:
        self._root = root

    def has(self, name: str) -> bool:
        return (self._root / name).is_file()

    def text(self, name: str) -> str:
        with suppress(InvalidInput):
            if (self._root / name).resolve().is_relative_to(self._root):
                return decode(read_source(str(self._root / name))).text
        return ""

    def value(self, name: str, *keys: str) -> Any:
        """None where the manifest is missing, broken or silent."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            value = (json.loads if name.endswith(".json") else tomllib.loads)(self.text(name))
            for key in keys:
                value = value[key]
            return value
        return None

    def match(self, name: str, pattern: str) -> str | None:
        found = re.search(pattern, self.text(name), re.MULTILINE)
        return found[1] if found else None

    def manager(self, locks: dict[str, str]) -> tuple[str, str] | None:
        return next(((tool, lock) for lock, tool in locks.items() if self.has(lock)), None)


def _command(job: str, command: str, manifest: str) -> Suggestion:
    return Suggestion(f"{_JOBS[job]} with `{command}`.", (manifest,), ("commands",))


def _manager(language: str, tool: str, manifest: str) -> Suggestion:
    return Suggestion(f"The {language} package manager is {tool}.", (manifest,), ("tooling",))


def _version(language: str, version: object, manifest: str) -> Iterator[Suggestion]:
    if isinstance(version, str) and re.fullmatch(_VERSION, version := version.strip()):
        yield Suggestion(f"The project needs {language} {version}.", (manifest,), ("tooling",))


def _task_runners(project: _Project) -> Iterator[Suggestion]:
    for runner, manifest in (("make", "Makefile"), ("just", "justfile"), ("just", "Justfile")):
        for job in _JOBS:
            if project.match(manifest, rf"^({job})\b(?![-./])[^:=\n]*:(?!=)"):
                yield _command(job, f"{runner} {job}", manifest)


def _node(project: _Project) -> Iterator[Suggestion]:
    if not project.has(manifest := "package.json"):
        return
    named = str(project.value(manifest, "packageManager")).partition("@")[0]
    found = (named, manifest) if named in _NODE_LOCKS.values() else project.manager(_NODE_LOCKS)
    if found:
        yield _manager("JavaScript", *found)
    for job in _JOBS:
        script = project.value(manifest, "scripts", job)
        if isinstance(script, str) and "no test specified" not in script:
            yield _command(job, f"{found[0] if found else 'npm'} run {job}", manifest)
    yield from _version("Node", project.value(manifest, "engines", "node"), manifest)
    yield from _version("Node", project.text(".nvmrc").removeprefix("v"), ".nvmrc")


def _python(project: _Project) -> Iterator[Suggestion]:
    manifest, found = "pyproject.toml", project.manager(_PYTHON_LOCKS)
    if found:
        yield _manager("Python", *found)
    for name in (manifest, "pytest.ini", "tox.ini", "setup.cfg", "requirements-dev.txt"):
        if project.match(name, r"\b(pytest)\b"):
            yield _command("test", f"{found[0]} run pytest" if found else "pytest", name)
    yield from _version("Python", project.value(manifest, "project", "requires-python"), manifest)
    yield from _version("Python", project.text(".python-version"), ".python-version")


def _rust(project: _Project) -> Iterator[Suggestion]:
    if project.has(manifest := "Cargo.toml"):
        yield _command("test", "cargo test", manifest)
        for table in (("package",), ("workspace", "package")):
            yield from _version("Rust", project.value(manifest, *table, "rust-version"), manifest)


def _go(project: _Project) -> Iterator[Suggestion]:
    if project.has(manifest := "go.mod"):
        yield _command("test", "go test ./...", manifest)
        yield from _version("Go", project.match(manifest, r"^go +([\d.]+)"), manifest)


def _ruby(project: _Project) -> Iterator[Suggestion]:
    if project.has(manifest := "Gemfile"):
        yield _manager("Ruby", "Bundler", manifest)
        if project.match(manifest, r"\b(rspec)\b"):
            yield _command("test", "bundle exec rspec", manifest)
        yield from _version("Ruby", project.text(".ruby-version"), ".ruby-version")


def _java(project: _Project) -> Iterator[Suggestion]:
    if project.has(manifest := "pom.xml"):
        yield _command("test", "./mvnw test" if project.has("mvnw") else "mvn test", manifest)
        release = r"<(?:java\.version|maven\.compiler\.(?:release|source))>([\d.]+)<"
        yield from _version("Java", project.match(manifest, release), manifest)
    for manifest in filter(project.has, ("build.gradle", "build.gradle.kts")):
        yield _command(
            "test", "./gradlew test" if project.has("gradlew") else "gradle test", manifest
        )


_READERS: tuple[Callable[[_Project], Iterator[Suggestion]], ...] = (
    *(_task_runners, _node, _python, _rust, _go, _ruby, _java),
)


def read_manifests(root: Path) -> list[Suggestion]:
    """One fact on each subject. A task runner's command is preferred to a language's own."""
    by_subject: dict[str, Suggestion] = {}
    for read in _READERS:
        for suggestion in read(_Project(root)):
            by_subject.setdefault(
                " ".join(suggestion.text.partition("`")[0].split()[:4]), suggestion
            )
    return list(by_subject.values())
