"""Commands that a project defines: its runners' tasks, and tools that need a project file."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import chain

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line, is_negated
from aimem.store.verify.commits import BreakingChange, Past
from aimem.store.verify.ecosystems import Task
from aimem.store.verify.kinds.packages import declarations, manifest_of
from aimem.store.verify.kinds.paths import working_folders
from aimem.store.verify.kinds.programs import Programs, Subcommands, is_typed, typed_commands
from aimem.store.verify.manifests import AGENTS, RUNNERS, implied_by, plain
from aimem.store.verify.names import parts_of
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, WorkTree, is_ours, is_test, nearest_first

_OPTIONS = (
    r"(?: (?:(?:-C|-F|-w|--filter|--dir|--cwd|--prefix|workspace) \S++|-\S++|\w++=\S++)){0,6}"
)
_CALLS = {
    "make": "make",
    "just": "just",
    "task": "task",
    "npm": rf"(?:npm|pnpm|yarn|bun|turbo){_OPTIONS}(?: run(?:-script)?)?",
    "deno": "deno task",
    "composer": "composer(?: run(?:-script)?)?",
    "mise": "mise(?: run| r)?",
    "python": "poe|pdm(?: run)?|(?:uv|poetry|hatch|rye|pipenv|pixi) run(?: poe)?",
    "rake": "rake|rails",
    "cargo_make": "cargo make",
    "cargo": "cargo",
    "nox": "nox -s",
    "tox": "tox(?: run)? -e",
    "gradle": "gradlew?",
    "mix": "mix",
    "bb": "bb(?: run)?",
    "lein": "lein",
    "clojure": "(?:clojure|clj) -[AMXT]",
    "cmake": r"cmake --build \S++ (?:--target|-t)",
    "pio": "(?:pio|platformio) run -e",
    "fastlane": "fastlane(?: ios| android| mac)?",
}
_NAME = r"(?P<name>\w(?:[\w:./-]{0,80}\w)?)(?![\w<{*=-]|:[<{*])"
_CALL = re.compile(
    r"(?<![\w-])(?:"
    + "|".join(f"(?P<{runner}>{call})" for runner, call in _CALLS.items())
    + rf"){_OPTIONS}(?: |(?<= -[AMXT]):){_NAME}"
)
_NEXT = re.compile(rf"(?: \w++=\S++){{0,6}} {_NAME}")
_TAKES_SEVERAL = ("make", "task", "rake", "gradle")  # To the others, what follows is an argument.
_MOST_IN_A_CALL = 8
_AND_MORE = " …"  # Ends the subject of the first of several tasks.
_IN_PROSE = " in prose"  # Ends the form of a call that is not set as code.
_SLASH = re.compile(r"/(?:\w+:)?([a-z][\w-]+)")
_FOLDER = re.compile(r" (?:-C|--dir|--cwd|--prefix)[ =](\S+)")
_ANY_PACKAGE = re.compile(r"^turbo| (?:-F|-w|-r|--filter|--recursive|workspace)\b")
# These do something of their own when there is no such script.
_BUILT_IN = re.compile(
    r"(?:npm|pnpm|yarn|bun) (?:install|i|ci|add|remove|update|publish|pack|link|init|audit|version)"
    r"|bun (?:test|build)|cargo (?:test|build|check|run|fmt|clippy|doc|bench)"
    r"|(?:pdm|composer|mise) (?:install|update|add|require|sync|lock|shell)"
    r"|gradlew? (?:clean|test|build|check|assemble|run|jar|publish)"
    r"|(?:mix|lein) (?:test|compile|format|release|run|clean|docs|repl|uberjar)"
)
# Calls that can only mean a task of the project's own.
_NEEDS_A_TASK = re.compile(r"(?:make|just|task|p?npm run|deno task|mise run) [a-z][\w:-]*(?: …)?")
_PLACEHOLDER = re.compile(r"(?:my|some|your|foo|xx|name|target|recipe|script|task|command).*")
_SIBLINGS = ("just", "mise", "task", "make", "npm", "deno", "python", "rake", "cargo_make")

_INSTALLS = "(?: install| ci| i| add)"
# How each tool is called for work that needs its project file.
_TOOL_CALLS = {
    **{manager: manager + _INSTALLS for manager in ("npm", "pnpm", "yarn", "bun")},
    **{tool: f"{tool} (?:run|sync|lock|install|add|shell)" for tool in ("poetry", "pdm", "pipenv")},
    **{runner: rf"{runner}(?=\s*+(?:$|[#`&;]))" for runner in ("make", "just", "task", "rake")},
    **{tool: rf"{tool}(?= )" for tool in ("xcodebuild", "sbt", "bazel", "meson", "nx", "lerna")},
    **{tool: rf"{tool}(?![\w.-])" for tool in ("tox", "nox")},
    "uv": "uv (?:sync|lock|add)",
    "turbo": "turbo run(?= )",
    "pre-commit": "pre-commit (?:run|install)",
    "cargo": "cargo (?:build|test|run|check|clippy|fmt|bench|nextest)",
    "go": "go (?:build|test|vet|generate|mod)",
    "bundle": "bundle (?:exec|install)",
    "mvn": r"(?:\./)?mvnw?(?= )",
    "gradle": r"(?:\./)?gradlew? (?:clean|test|build|check|assemble|run)",
    "dotnet": "dotnet (?:build|test|run|restore)",
    "swift": "swift (?:build|test|run)",
    "pod": "pod install",
    "composer": "composer (?:install|update|require)",
    "mix": r"mix (?:test|compile|format|deps\.get)",
    "cmake": r"cmake(?= (?:-[BS]|--build|--preset|\.))",
    "pio": "(?:pio|platformio) (?:run|test)",
    "zig": "zig build",
    "lein": "lein (?:test|run|repl|uberjar)",
    "mise": r"mise install(?=\s*+(?:$|[#`&;]))",
    "nix": r"nix (?:develop|build)|nix-shell(?! -p)",
    "docker": "docker build",
    "docker compose": r"docker[ -]compose (?:up|down|run|exec|build|logs|restart)",
    "vagrant": "vagrant (?:up|ssh)",
}
_TOOL_CALL = re.compile("|".join(rf"({call})(?![\w:-])" for call in _TOOL_CALLS.values()))
_NAMES_A_PACKAGE = re.compile(r"\S++ (?:install|i|add|require)(?: -\S++)*+ [@\w<]")
_TOOLS_FOLDER = re.compile(rf"(?:(?<=/)|^)(?:\.?(?:config/)?(?:mise|cargo|fastlane)|{AGENTS})\b")
_PLUGIN = re.compile(r"(?i)\b(?:plugins?|marketplace)\b")
_WELL_KNOWN = {*_CALLS, *_TOOL_CALLS, "git", "gh", "cd", "npx", "gradlew", "poe", "rails"}
# A package manager works without its lock file, until another has taken its place.
_RIVALS = {
    manager: (manifest, family)
    for manifest, family in {
        "package.json": ("npm", "pnpm", "yarn", "bun", "deno"),
        "pyproject.toml": ("uv", "poetry", "pdm"),
    }.items()
    for manager in family
}


def _home(path: str) -> str | None:
    """The folder in which a file's tasks are run; None for a file that another one includes."""
    if path.endswith((".mk", ".just", ".rake", ".ex", ".kt", ".groovy", ".java")):
        return None
    return posixpath.dirname(_TOOLS_FOLDER.split(path)[0])


def _further(call: re.Match[str]) -> Iterator[re.Match[str]]:
    """The tasks after the first, as in `make clean test`."""
    end = call.end()
    for _ in range(_MOST_IN_A_CALL if any(call[runner] for runner in _TAKES_SEVERAL) else 0):
        if not (found := _NEXT.match(call.string, end)):
            return
        yield found
        end = found.end()


def _names(command: str) -> list[str]:
    call = _CALL.match(command)
    return [found["name"] for found in (call, *_further(call))] if call else []


def _is_one_of_several(subject: str) -> bool:
    return subject.endswith(_AND_MORE) or len(_names(subject)) > 1


def _of_runner(tasks: Iterable[Task], runner: str) -> list[Task]:
    runners = ("deno", "npm") if runner == "deno" else (runner,)  # Deno runs scripts as well.
    return [task for task in tasks if task.runner in runners]


def _tasks_in(tree: Tree, runner: str, path: str) -> list[Task]:
    """May raise `Unreadable`."""
    return _of_runner(manifest_of(tree, path).tasks, runner)


def _task_in(tree: Tree, runner: str, path: str, name: str) -> Task | None:
    """By its name, or else by a rule for many names."""
    tasks = sorted(_tasks_in(tree, runner, path), key=lambda task: task.name != name)
    return next((task for task in tasks if fnmatchcase(name, task.name)), None)


def _tasks(tree: Tree, runner: str) -> dict[str, list[str]]:
    """The files that define each of a runner's tasks, nearest the root first."""
    defined: dict[str, list[str]] = {}
    for path in tree.manifests:
        for task in _of_runner(tree.manifest(path).tasks, runner):
            defined.setdefault(task.name, []).append(path)
    return defined


class Tasks(Resolver):
    kind = "command"

    def claims(self, line: Line) -> Iterator[Claim]:
        for found in _CALL.finditer(line.text):
            runner = next(runner for runner in _CALLS if found[runner])
            if _BUILT_IN.fullmatch(found[0]) or not self._is_command(found, line):
                continue
            bases = (*_FOLDER.findall(found[0]), *working_folders(line, found.start()))
            typed = is_typed(line, found.start())
            further = list(_further(found)) if typed else []
            form = runner if typed else runner + _IN_PROSE
            for task in (found, *further):
                subject = line.text[found.start() : task.end()]
                subject += _AND_MORE if further and task is found else ""
                span = task.span("name") if further else found.span()  # Fixes must not overlap.
                yield self._claim(
                    line, *span, subject=subject, form=form, name=task["name"], bases=bases
                )
        for mention in line.marked:
            if found_slash := _SLASH.fullmatch(mention.text):
                span = (mention.start, mention.end)
                yield self._claim(line, *span, form="agent", name=found_slash[1])

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """`value` is "anywhere" if the text does not say in which folder it is run."""
        runner = claim.form.removesuffix(_IN_PROSE)
        defined = tree.derive(_tasks, runner)
        paths = defined.get(claim.name)
        # In "make test runs lint", the list of tasks has ended before `lint`.
        if not paths or not all(name in defined for name in _names(claim.subject)[1:]):
            return None
        homes = [posixpath.normpath(base) for base in claim.bases] + [claim.folder, ""]
        path = next((path for home in homes for path in paths if _home(path) == home), None)
        is_anywhere = not path or _ANY_PACKAGE.search(claim.subject)
        seen = Resolution(path or paths[0], claim.name, form=runner, loose=not path)
        return seen._replace(value="anywhere") if is_anywhere else seen

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return any(t.name == claim.name for each in past.manifests(claim.name) for t in each.tasks)

    def never_seen(self, claim: Claim, repo: RepoState) -> Finding | None:
        now, runner = repo.now, claim.form
        is_sure = _NEEDS_A_TASK.fullmatch(claim.subject) and not _PLACEHOLDER.fullmatch(claim.name)
        if not is_sure or runner not in RUNNERS or _names(claim.subject)[1:]:
            return None
        defined = now.derive(_tasks, runner)
        paths = nearest_first({path for paths in defined.values() for path in paths})
        if not paths or _home(paths[0]) not in (claim.folder, ""):
            return None
        for path in paths:
            repo.depend_on(path)
        manifests = [now.manifest(path) for path in now.manifests]
        is_uncertain = any(runner in each.open or not each.readable for each in manifests)
        if is_uncertain or any(fnmatchcase(claim.name, name) for name in defined):
            return None
        evidence = f"{paths[0]} does not define it"
        return Finding(self.kind, claim.subject, "unfound", evidence=evidence, path=paths[0])

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        runner, name, now = seen.form, seen.name, repo.now
        if runner not in RUNNERS:
            return None
        repo.depend_on(seen.path)
        if place := self._still_in(seen, subject, now):
            repo.depend_on(place[0])
            return self._holds(subject, *place)
        change = repo.breaking_change(seen, lambda tree: _task_in(tree, runner, seen.path, name))
        commit = change.commit if change else None
        if change and (heir := self._heir(subject, seen, change, now)):
            return heir._replace(commit=commit)
        if change and (_may_be_provided(seen, change) or _went_to_a_plugin(seen, change, repo)):
            evidence = f"left {seen.path} {change.when}, but a plugin or an include may provide it"
            return Finding(self.kind, subject, "unchecked", evidence=evidence, path=seen.path)
        which = f"`{name}` was " if _is_one_of_several(subject) else ""
        evidence = f"{which}removed from {seen.path} {when(change)}"
        return Finding(self.kind, subject, "gone", evidence=evidence, commit=commit, path=seen.path)

    def _is_command(self, found: re.Match[str], line: Line) -> bool:
        """In prose, "make changes" and "just run" are English."""
        if is_typed(line, found.start()) or not any(found.group("make", "just", "task", "mix")):
            return True
        before = line.text[max(found.start() - 8, 0) : found.start()].lower()
        is_cued = before.endswith(("run ", "with ", "use ", "via ", ": "))
        opens_statement = not line.lead and not before.strip("-* ")  # English would have a capital.
        return is_cued or opens_statement or not found["name"].isalpha()

    def _still_in(self, seen: Resolution, subject: str, now: Tree) -> tuple[str, int] | None:
        runner, home = seen.form, _home(seen.path)
        if task := _task_in(now, runner, seen.path, seen.name):
            return seen.path, task.line
        # An included Taskfile puts its name in front.
        names = {seen.name, seen.name.rpartition(":")[2]} if runner == "task" else {seen.name}
        for pattern, paths in now.derive(_tasks, runner).items():
            for name in (name for name in names if fnmatchcase(name, pattern)):
                for path in paths:
                    is_near = seen.value or home is None or _home(path) in (home, None)
                    is_meant = name == seen.name or path != seen.path
                    if is_meant and (is_near or _includes(now, seen, path)):
                        task = _task_in(now, runner, path, name)
                        return path, task.line if task else 0
        # With no such script, these run the program of that name.
        if runner in ("npm", "python", "mix") and not subject.startswith("npm"):
            for path, each in now.derive(declarations).get(plain(seen.name), ()):
                if each.role == "package":
                    return path, each.line
        # A build's own plugin may be kept anywhere, and make the name in ways of its own.
        for path in now.holders(seen.name) if runner == "gradle" else ():
            is_code = path.endswith((".kt", ".groovy", ".java")) and "org.gradle" in now.text(path)
            if is_code and (line := now.facts(path).strings.get(seen.name)):
                return path, line
        return None

    def _heir(
        self, subject: str, seen: Resolution, change: BreakingChange, now: Tree
    ) -> Finding | None:
        def moved(command: str, path: str, task: Task, how: str, fix: str | None) -> Finding:
            finding = Finding(self.kind, subject, "moved", command, evidence=f"{how} {change.when}")
            return finding._replace(path=path, path_line=task.line or None, replacement=fix)

        typed, is_alone = subject.removesuffix(_AND_MORE), not _is_one_of_several(subject)
        if task := _renamed(seen, change, now):
            call = typed.removesuffix(seen.name)
            # Only a few scripts, such as `npm test`, can be run without `run`.
            call += "run " if call.startswith("npm ") and " run" not in call else ""
            fix = call + task.name if is_alone else task.name
            return moved(call + task.name, seen.path, task, "renamed", fix)
        for runner in _SIBLINGS if seen.form in _SIBLINGS else ():
            for path in now.derive(_tasks, runner).get(seen.name, ()):
                task = _task_in(now, runner, path, seen.name)
                is_other = task and task.runner == runner != seen.form
                if task and is_other and _home(path) == _home(seen.path):
                    is_new = not _task_in(change.before, runner, path, seen.name)
                    certain = is_new and _task_in(change.after, runner, path, seen.name)
                    command = RUNNERS[runner] + seen.name
                    new = command if certain and is_alone and runner != "npm" else None
                    return moved(command, path, task, f"left {seen.path}", new)
        for path in now.derive(_tasks, seen.form).get(seen.name, ()):
            task = _task_in(now, seen.form, path, seen.name)
            if task and not _task_in(change.before, seen.form, path, seen.name):
                command = f"cd {_home(path) or '.'} && {typed}"
                return moved(command, path, task, f"left {seen.path}", None)
        return None


def _renamed(seen: Resolution, change: BreakingChange, now: Tree) -> Task | None:
    """The one new task that does what the old one did, or has its words in its name."""
    before = {task.name: task.body for task in _tasks_in(change.before, seen.form, seen.path)}
    after = {task.name: task.body for task in _tasks_in(change.after, seen.form, seen.path)}
    heirs = {
        task.name: task
        for task in _tasks_in(now, seen.form, seen.path)
        if task.name not in before and "*" not in task.name
        if parts_of(task.name) == parts_of(seen.name)
        or (before.get(seen.name) or None) == after.get(task.name, "")
    }
    return heirs.popitem()[1] if len(heirs) == 1 else None


def _includes(tree: Tree, seen: Resolution, path: str) -> bool:
    folder = posixpath.dirname(path).removeprefix(f"{_home(seen.path)}/")
    include = rf"(?m)(?:^-?include|taskfile:).*{re.escape(folder)}"
    is_included = seen.form in ("make", "task") and re.search(include, tree.text(seen.path))
    return seen.form == "gradle" or bool(is_included)


def _may_be_provided(seen: Resolution, change: BreakingChange) -> bool:
    """Whether the change that took it away brought in tasks that we cannot see."""
    before, after = (tree.manifest(seen.path) for tree in (change.before, change.after))
    if seen.form not in after.open:
        return False
    if seen.form in ("gradle", "mix"):
        known = {each.name for each in before.requirements}
        return any(each.name not in known for each in after.requirements if each.role == "package")
    added = set(_tasks_files(change.after, seen.form)) - set(_tasks_files(change.before, seen.form))
    return seen.form not in before.open and not added


def _went_to_a_plugin(seen: Resolution, change: BreakingChange, repo: RepoState) -> bool:
    """An agent's plugins lie outside the repository, so only its settings or the commit tell."""
    if seen.form != "agent":
        return False
    settings = (tree.text(".claude/settings.json") for tree in (change.before, change.after))
    before, after = (set(re.findall(r'"([\w.-]++@[\w.-]++)":\s*+true', text)) for text in settings)
    if after - before or not (change.commit and repo.history):
        return bool(after - before)
    message = repo.history.git.run("rev-list", "-1", "--format=%B", change.commit) or ""
    name = re.compile(rf"(?<![\w-]){re.escape(seen.name)}(?![\w-])")
    return bool(_PLUGIN.search(message) and name.search(message))


def _tasks_files(tree: Tree, runner: str) -> Iterator[str]:
    return (path for paths in tree.derive(_tasks, runner).values() for path in paths)


def _project_files(tree: Tree) -> dict[str, list[str]]:
    """By tool, nearest the root first."""
    files: dict[str, list[str]] = {}
    implying = (path for path in tree.files if implied_by(path).tools)
    for path in nearest_first({*implying, *tree.manifests}):
        for tool in _tools_of(tree, path) if is_ours(path) and not is_test(path) else ():
            files.setdefault(tool, []).append(path)
    return files


def _tools_of(tree: Tree, path: str) -> tuple[str, ...]:
    """Only these two say by what they hold which tools they are for."""
    is_shared = posixpath.basename(path) in ("package.json", "pyproject.toml")
    return tree.manifest(path).tools if is_shared else implied_by(path).tools


def _was_a_tool(past: Past, name: str) -> bool:
    manifests = chain(map(implied_by, past.paths), past.manifests(name))
    return any(name in manifest.tools for manifest in manifests)


def _is_generated(seen: Resolution, now: WorkTree) -> bool:
    """Swift's template ignores Xcode projects whether or not anything makes one."""
    makers = now.by_name.keys() & {"project.yml", "Project.swift"}
    is_made = seen.name != "xcodebuild" or bool(makers) or now.is_on_disk(seen.path)
    return is_made and now.ignores(seen.path)


class Tools(Resolver):
    """A tool's own command, such as `poetry install`, which has nothing left to work on."""

    kind = "command"

    def claims(self, line: Line) -> Iterator[Claim]:
        for start, end in typed_commands(line):
            found = _TOOL_CALL.match(line.text, start, end)
            is_global = re.search(r" (?:-g|--global)\b", line.text[start:end])
            if found and found.lastindex and not is_global and not is_negated(line.text, start):
                tool = list(_TOOL_CALLS)[found.lastindex - 1]
                claim = self._claim(line, *found.span(), form="tool", name=tool)
                if _NAMES_A_PACKAGE.match(line.text, start, end):
                    claim = claim._replace(role="adds", bases=working_folders(line, start))
                yield claim

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        paths = tree.derive(_project_files).get(claim.name, [])
        if claim.role:  # It works in any folder, so it says nothing of a project somewhere else.
            places = [f"/{posixpath.normpath(place)}/" for place in (claim.folder, *claim.bases)]
            homes = {path: posixpath.join("/", posixpath.dirname(path), "") for path in paths}
            paths = [p for p in paths if any(place.startswith(homes[p]) for place in places)]
        return Resolution(paths[0], claim.name, form="tool") if paths else None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return past.derive(_was_a_tool, claim.name)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, tool = repo.now, seen.name
        files = now.derive(_project_files)
        folder = posixpath.dirname(seen.path)
        manifest, family = _RIVALS.get(tool, ("", ()))
        rivals = [r for r in family if folder in map(posixpath.dirname, files.get(r, ()))]
        paths = files.get(tool, [])
        if not paths and manifest and now.has(path := posixpath.join(folder, manifest)):
            manifest_of(now, path)
            paths = [] if rivals else [path]
        if paths:
            repo.depend_on(paths[0])
            repo.depend_on(folder or ".")
            return self._holds(subject, paths[0])
        if _is_generated(seen, repo.now):
            return None

        def holds(tree: Tree) -> bool:
            return bool(tree.kind_of(seen.path)) and tool in _tools_of(tree, seen.path)

        change = repo.breaking_change(seen, holds)
        project = re.sub(r"(?<=\.xcodeproj)/.*", "", seen.path)
        lost = f"left {project}" if now.has(project) else f"needs {project}, which was removed"
        evidence = f"{tool} {lost} {when(change)}" + "".join(f"; {r} is in use" for r in rivals[:1])
        gone = Finding(self.kind, subject, "gone", evidence=evidence, path=project)
        return gone._replace(commit=change and change.commit)


class Commands(Resolver):
    """Hands each claim to the resolver for its form."""

    kind = "command"
    _tasks, _tools, _programs, _subcommands = Tasks(), Tools(), Programs(), Subcommands()

    def claims(self, line: Line) -> Iterator[Claim]:
        if line.mode != "code":
            yield from chain(self._tasks.claims(line), self._tools.claims(line))
            # Two claims with one subject would share a fix and a confirmation.
            for claim in chain(self._programs.claims(line), self._subcommands.claims(line)):
                if claim.name.partition(" ")[0] not in _WELL_KNOWN:
                    yield claim

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        return self._for(claim.form).locate(claim, tree)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return self._for(claim.form).is_worth_tracing(claim, now, past)

    def never_seen(self, claim: Claim, repo: RepoState) -> Finding | None:
        return self._for(claim.form).never_seen(claim, repo)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        return self._for(seen.form).judge(subject, seen, repo)

    def _for(self, form: str) -> Resolver:
        parts: dict[str, Resolver] = {"tool": self._tools, "subcommand": self._subcommands}
        return self._programs if form in ("program", "package") else parts.get(form, self._tasks)
