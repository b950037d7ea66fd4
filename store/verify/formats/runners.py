"""The tasks that a project defines, for each program that runs them."""

import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.formats.documents import Unreadable, from_json, from_toml, strings, table
from aimem.store.verify.formats.file_types import is_ours, is_sample

_MOST_FILES = 400
_TASK_FOLDER = re.compile(r"(?:^|/)(?:\.?mise-tasks|\.?mise/tasks|\.config/mise/tasks)/(.+)")
_SLASH_COMMAND = re.compile(
    r"(?:^|/)\.(?:claude|cursor|gemini|opencode|agents)/"
    r"(?:commands?/(?:.+/)?([^/]+)\.(?:md|toml)|skills/([^/]+)/SKILL\.md)$"
)

Reader = Callable[[str, str], Iterable[str]]  # The names in a file, given its path and its text.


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


def _mise(path: str, text: str) -> Iterable[str]:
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
        _mise,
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
