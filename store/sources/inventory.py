"""The source files as users see them: what each holds and costs, and what could be added."""

import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.agents.places import NoteFile, Problem, Role, When
from aimem.store.base.errors import InvalidInput, count_tokens
from aimem.store.base.files import read_source, source_name
from aimem.store.base.model import Memory, describe_finding, parse_tier, text_key
from aimem.store.base.redaction import redacted_lines
from aimem.store.base.text import decode, split_lines
from aimem.store.db import tables
from aimem.store.db.scope import Scope
from aimem.store.documents.forms import Document
from aimem.store.memories.curate import Draft, add_to
from aimem.store.memories.writer import Part, Writer
from aimem.store.sources.mirror import Mirror, read_document
from aimem.store.sources.plans import (
    Plan,
    apply_plan,
    combine,
    plan_edit,
    plan_removal,
    source_of,
)
from aimem.store.sources.scan import WHOLE, File, Readings
from aimem.store.sources.triggers import check_triggers
from aimem.store.verify.verdicts import Verifier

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


class Load(NamedTuple):
    """What a file costs one agent, in every session that starts in the caller's folder."""

    agent: str
    tokens: int
    cut_at: int | None = None  # The first line past the agent's limit.
    unloaded: int = 0  # Statements that reach past it.


class Reading(NamedTuple):
    """When one agent loads a file, in a session that starts in the caller's folder."""

    agent: str
    when: When
    why: str = ""  # Why not at the start, as a sentence.
    # The agent finds it from here and leaves it by design, as when another file takes its place.
    is_passed_over: bool = False


class SourceFile(NamedTuple):
    """A file of notes. One that could not be read has only its problems."""

    path: str
    statements: int = 0
    tokens: int = 0
    is_global: bool = False
    read_only: bool = False
    loads: tuple[Load, ...] = ()
    problems: tuple[Problem, ...] = ()
    role: Role = "notes"
    personal: bool = False  # Outside the repository, or meant for one person.
    readings: tuple[Reading, ...] = ()  # Of each agent that looks where it lies.
    importers: tuple[str, ...] = ()  # The agents that load it and would follow an `@path` in it.

    @property
    def on_demand(self) -> tuple[str, ...]:
        return tuple(reading.agent for reading in self.readings if reading.when == "demand")

    def reading(self, agent: str) -> Reading:
        unknown = Reading(agent, "never", "The agent does not look for this file.")
        return next((reading for reading in self.readings if reading.agent == agent), unknown)


def source_files(scope: Scope, mirror: Mirror) -> list[SourceFile]:
    scan = mirror.scan()
    readings = {agent: seen for agent, seen in scan.seen_from(mirror.start).items() if agent}
    problems: dict[str, list[Problem]] = defaultdict(list)
    dead = (
        Problem(memory.source.path, memory.source.line, f"{describe_finding(finding)}.")
        for memory in check_triggers(scope.checkout, scan.rules())
        for finding in memory.check.findings
        if memory.source
    )
    for problem in (*scan.problems, *_flaws(scope), *_mistakes(scan.root, readings), *dead):
        problems[problem.path].append(problem)
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    statement = tables.Statement
    query = statement.select(statement.path, statement.line, statement.end_line)
    for path, *span in scope.db.rows(query.filter(checkout=scope.checkout.number)):
        spans[path].append((span[0], span[1]))
    files = []
    for name, file in scan.files.items():
        notes = {agent: seen[name] for agent, seen in readings.items() if name in seen}
        files.append(_described(file, spans[name], notes, problems.pop(name, [])))
    files += [SourceFile(path, problems=tuple(listed)) for path, listed in problems.items()]
    return sorted(
        files,
        key=lambda file: (file.role != "notes", file.is_global, file.path.count("/"), file.path),
    )


def _flaws(scope: Scope) -> Iterator[Problem]:
    file = tables.SourceFile
    query = file.select(file.path, file.flaws).filter(checkout=scope.checkout.number)
    for path, flaws in scope.db.rows(query):
        yield from (Problem(path, *flaw) for flaw in json.loads(flaws))


def _mistakes(root: str, readings: Readings) -> Iterator[Problem]:
    """What keeps a file from loading against its writer's wish, at the line to mend."""
    agents: dict[tuple[str, int, str, str], list[str]] = defaultdict(list)
    for agent, notes in readings.items():
        for name, note in notes.items():
            if note.when == "never" and note.mistake:
                path, line = note.mistake
                path = source_name(os.path.realpath(path), root)
                agents[path, line, name, note.why].append(agent)
    for (path, line, name, why), some in agents.items():
        what = "It" if name == path else name
        yield Problem(path, line, f"{what} is not loaded by {', '.join(some)}. {why}")


def _described(
    file: File,
    spans: Sequence[tuple[int, int]],
    notes: Mapping[str, NoteFile],
    problems: list[Problem],
) -> SourceFile:
    tokens, costs = count_tokens(file.text), []
    for agent, note in notes.items():
        if note.when != "start":
            continue
        head, tail = file.cut(note)
        if head == WHOLE:
            costs.append(Load(agent, tokens))
            continue
        lines = split_lines(file.text, keep_ends=True)
        lost = sum(last > head and first < tail for first, last in spans)
        costs.append(
            Load(agent, count_tokens("".join(lines[:head] + lines[tail - 1 :])), head + 1, lost)
        )
        if not note.is_quiet:
            part = "From here on it is" if tail == WHOLE else f"From here to line {tail - 1} it is"
            cause = f"{part} past {agent}'s limit, and is not loaded. Shorten the file."
            problems.append(Problem(file.name, head + 1, cause))
    problems.sort(key=lambda problem: problem.line or 0)
    own = file.note
    return SourceFile(
        file.name,
        statements=len(spans),
        tokens=tokens,
        is_global=own.is_global,
        read_only=own.read_only,
        loads=tuple(costs),
        problems=tuple(problems),
        role=own.role,
        personal=own.personal or file.name.endswith(".local.md"),
        readings=tuple(
            Reading(agent, p.when, p.why, p.when == "never" and not (p.mistake or p.is_quiet))
            for agent, p in notes.items()
        ),
        importers=tuple(agent for agent, p in notes.items() if p.hops and p.when == "start"),
    )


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


class Location(NamedTuple):
    """Where to open a statement in an editor, and its lines as written but for any secret."""

    path: Path
    line: int
    end_line: int
    text: str


class Sources(Part):
    """`store.sources`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror

    def files(self) -> list[SourceFile]:
        """Every source, after a search of the whole checkout."""
        return source_files(self._writer, self._mirror)

    def problems(self) -> list[Problem]:
        """What could not be read, was ambiguous, or lies past an agent's limit."""
        return [problem for file in self.files() for problem in file.problems]

    def is_past_limit(self, memory: Memory) -> tuple[str, ...]:
        """The agents that load a memory's file, but cut its lines out."""
        source = memory.source
        return tuple(
            agent
            for agent, loaded in self._mirror.loads_here().items()
            if source and source.path in loaded and not self._mirror.loads(agent, source)
        )

    def locate(self, id: str) -> Location:
        """Where a mirrored statement stands."""
        name, line, end_line = source_of(self._writer.find(id))
        path = self._writer.root / name
        try:
            lines = redacted_lines(decode(read_source(str(path))).text)
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None
        return Location(path, line, end_line, "\n".join(lines[line - 1 : end_line]))

    def document(self, path: str) -> Document:
        """A source as it is on disk now: its tree, and its statements with their lines."""
        return read_document(self._writer, path)

    def plan_edit(
        self,
        id: str,
        text: str | None = None,
        *,
        rationale: str | None = None,
        tier: str | None = None,
        topics: Sequence[str] | None = None,
        task: str | None = None,
        seen: Memory | None = None,
    ) -> Plan:
        """Plan an edit that also rewords the statement in its file."""
        others = {"rationale": rationale, "topics": topics, "task": task}
        return plan_edit(
            self._writer, self._verifier, id, text, seen, tier=tier and parse_tier(tier), **others
        )

    def plan_removal(self, ids: Iterable[str], *, reason: str | None = None) -> Plan:
        """Plan to expire memories and take their lines out of their files."""
        return plan_removal(self._writer, ids, reason)

    def with_twins(self, plan: Plan) -> Plan:
        """The plan, with the same change in each of its `twins`."""
        return combine(self._writer, [plan, *plan.offers])

    def apply(self, plan: Plan) -> list[Memory]:
        """Carry out a plan as one undoable change, unless a file has changed since it was made."""
        self._to_write()
        return apply_plan(self._writer, self._verifier, self._mirror, plan)

    def suggestions(self) -> list[Suggestion]:
        """Facts that the manifests state and the store does not hold yet."""
        # In any state: one that was expired stays away.
        found = read_manifests(self._writer.root)
        known = {
            memory.text
            for memory in self._writer.memories_with("text_key", [text_key(s.text) for s in found])
        }
        return [suggestion for suggestion in found if suggestion.text not in known]

    def accept(self, chosen: Iterable[Suggestion]) -> list[Memory]:
        """Add suggestions as anchored facts, in one undoable change."""
        self._to_write()
        drafts = [
            Draft(text, topics=topics, anchors=self._verifier.record_anchors(text, anchors))
            for text, anchors, topics in chosen
        ]
        with self._writer.batch("add") as batch:
            self._writer.enforce_rate_limit()
            added = self._writer.find_all([add_to(batch, draft) for draft in drafts])
        return self._verifier.checked(added)
