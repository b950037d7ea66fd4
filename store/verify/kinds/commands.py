"""Tasks, scripts and command-line flags that the repository defines."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line
from aimem.store.verify.code import Place, is_widespread, places, places_in, words_in
from aimem.store.verify.commits import BreakingChange, Past
from aimem.store.verify.formats import (
    RUNNERS,
    Unreadable,
    declarations,
    defines_tasks,
    line_of,
    plain,
    tasks,
    tasks_in,
)
from aimem.store.verify.kinds.paths import working_folders
from aimem.store.verify.moves import new_name, parts_of
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_settings, is_test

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
    "python": "poe|pdm(?: run)?|(?:uv|poetry|hatch|rye) run(?: poe)?",
    "rake": "rake|rails",
    "cargo_make": "cargo make",
    "cargo": "cargo",
    "nox": "nox -s",
    "tox": "tox(?: run)? -e",
    "gradle": "gradlew?",
}
_NAME = r"(?P<name>\w(?:[\w:./-]{0,80}\w)?)(?![\w<{*=-]|:[<{*])"
_CALL = re.compile(
    r"(?<![\w-])(?:"
    + "|".join(f"(?P<{runner}>{call})" for runner, call in _CALLS.items())
    + rf"){_OPTIONS} {_NAME}"
)
_NEXT = re.compile(rf"(?: \w++=\S++){{0,6}} {_NAME}")
_TAKES_SEVERAL = ("make", "task", "rake", "gradle")  # To the others, what follows is an argument.
_MOST_IN_A_CALL = 8
_AND_MORE = " …"  # Ends the subject of the first of several tasks.
_SLASH = re.compile(r"/(?:\w+:)?([a-z][\w-]+)")
_FOLDER = re.compile(r" (?:-C|--dir|--cwd|--prefix)[ =](\S+)")
_ANY_PACKAGE = re.compile(r"^turbo| (?:-F|-w|-r|--filter|--recursive|workspace)\b")
# These do something of their own when there is no such script.
_BUILT_IN = re.compile(
    r"(?:npm|pnpm|yarn|bun) (?:install|i|ci|add|remove|update|publish|pack|link|init|audit|version)"
    r"|bun (?:test|build)|cargo (?:test|build|check|run|fmt|clippy|doc|bench)"
)
_SIBLINGS = ("just", "mise", "task", "make", "npm", "deno", "python", "rake", "cargo_make")


def _home(path: str) -> str | None:
    """The folder in which a file's tasks are run; None for a file that another one includes."""
    if path.endswith((".mk", ".just", ".rake")):
        return None
    return posixpath.dirname(
        re.split(r"(?:(?<=/)|^)\.?(?:config/)?(?:mise|cargo|claude)\b", path)[0]
    )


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


def _is_typed(line: Line, column: int) -> bool:
    is_quoted = any(span.start <= column < span.end for span in line.spans)
    return is_quoted or (line.mode != "prose" and column < line.comment_start)


def _defined_in(tree: Tree, runner: str, path: str, name: str) -> bool:
    names = tasks_in(tree, runner, path)
    return name in names or any(_matches(name, pattern, tree.text(path)) for pattern in names)


def _former_tasks(past: Past, runner: str) -> set[str]:
    names: set[str] = set()
    for path, text in past.versions(lambda path: defines_tasks(path, runner)):
        with suppress(Unreadable):
            names.update(RUNNERS[runner].read(path, text))
    return names


def _matches(name: str, pattern: str, text: str) -> bool:
    """A pattern rule, or targets that a variable lists."""
    if pattern.startswith("$"):
        variable = re.escape(pattern.strip("$()"))
        listed = rf"(?m)^{variable} *[:+?]?=.*(?<![\w-]){re.escape(name)}(?![\w-])"
        return bool(re.search(listed, text))
    return bool(pattern.strip("%*")) and fnmatchcase(name, pattern.replace("%", "*"))


class Commands(Resolver):
    kind = "command"

    def claims(self, line: Line) -> Iterator[Claim]:
        if line.mode == "code":
            return
        for found in _CALL.finditer(line.text):
            runner = next(runner for runner in _CALLS if found[runner])
            if _BUILT_IN.fullmatch(found[0]) or not self._is_command(found, line):
                continue
            bases = (*_FOLDER.findall(found[0]), *working_folders(line, found.start()))
            further = list(_further(found)) if _is_typed(line, found.start()) else []
            for task in (found, *further):
                subject = line.text[found.start() : task.end()]
                subject += _AND_MORE if further and task is found else ""
                span = task.span("name") if further else found.span()  # Fixes must not overlap.
                yield self._claim(
                    line, *span, subject=subject, form=runner, name=task["name"], bases=bases
                )
        for mention in line.marked:
            if found_slash := _SLASH.fullmatch(mention.text):
                span = (mention.start, mention.end)
                yield self._claim(line, *span, form="agent", name=found_slash[1])

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """`value` is "anywhere" if the text does not say in which folder it is run."""
        defined = tree.derive(tasks, claim.form)
        paths = defined.get(claim.name)
        # In "make test runs lint", the list of tasks has ended before `lint`.
        if not paths or not all(name in defined for name in _names(claim.subject)[1:]):
            return None
        homes = [posixpath.normpath(base) for base in claim.bases] + [claim.folder, ""]
        path = next((path for home in homes for path in paths if _home(path) == home), None)
        is_anywhere = not path or _ANY_PACKAGE.search(claim.subject)
        seen = Resolution(path or paths[0], claim.name, form=claim.form, loose=not path)
        return seen._replace(value="anywhere") if is_anywhere else seen

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return claim.name in past.derive(_former_tasks, claim.form)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        runner, name, now = seen.form, seen.name, repo.now
        if runner not in RUNNERS:
            return None
        repo.depend_on(seen.path)
        if path := self._still_in(seen, subject, now):
            repo.depend_on(path)
            return self._holds(subject, path, line_of(now.text(path), name))
        change = repo.breaking_change(seen, lambda tree: _defined_in(tree, runner, seen.path, name))
        commit = change.commit if change else None
        if change and (heir := self._heir(subject, seen, change, now)):
            return heir._replace(commit=commit)
        which = f"`{name}` was " if _is_one_of_several(subject) else ""
        evidence = f"{which}removed from {seen.path} {when(change)}"
        return Finding(self.kind, subject, "gone", evidence=evidence, commit=commit, path=seen.path)

    def _is_command(self, found: re.Match[str], line: Line) -> bool:
        """In prose, "make changes" and "just run" are English."""
        if _is_typed(line, found.start()) or not (found["make"] or found["just"] or found["task"]):
            return True
        before = line.text[max(found.start() - 8, 0) : found.start()].lower()
        is_cued = before.endswith(("run ", "with ", "use ", "via ", ": "))
        opens_statement = not line.lead and not before.strip("-* ")  # English would have a capital.
        return is_cued or opens_statement or not found["name"].isalpha()

    def _still_in(self, seen: Resolution, subject: str, now: Tree) -> str | None:
        if _defined_in(now, seen.form, seen.path, seen.name):
            return seen.path
        defined = now.derive(tasks, seen.form)
        # An included Taskfile or a just module puts its name in front.
        paths = defined.get(seen.name, []) + defined.get(seen.name.rpartition(":")[2], []) * (
            seen.form == "task" and ":" in seen.name
        )
        home = _home(seen.path)
        for path in paths:
            is_included = seen.form in ("make", "task", "gradle") and _includes(now, seen, path)
            if seen.value or home is None or _home(path) in (home, None) or is_included:
                return path
        # With no such script, these run the program of that name.
        if seen.form in ("npm", "python") and not subject.startswith("npm"):
            declared = now.derive(declarations).get(plain(seen.name), ())
            return next((path for path, each in declared if each.role != "image"), None)
        return None

    def _heir(
        self, subject: str, seen: Resolution, change: BreakingChange, now: Tree
    ) -> Finding | None:
        def moved(command: str, path: str, how: str, fix: str | None) -> Finding:
            finding = Finding(self.kind, subject, "moved", command, evidence=f"{how} {change.when}")
            line = line_of(now.text(path), command.rpartition(" ")[2]) or None
            return finding._replace(path=path, path_line=line, replacement=fix)

        typed, is_alone = subject.removesuffix(_AND_MORE), not _is_one_of_several(subject)
        old, new = change.before.text(seen.path), change.after.text(seen.path)
        added = tasks_in(now, seen.form, seen.path) - tasks_in(change.before, seen.form, seen.path)
        line = line_of(old, seen.name)
        same_body = new_name(seen.name, line, old, new, is_script=seen.form == "npm")
        for name in sorted(added):
            if name == same_body or parts_of(name) == parts_of(seen.name):
                call = typed.removesuffix(seen.name)
                # Only a few scripts, such as `npm test`, can be run without `run`.
                call += "run " if call.startswith("npm ") and " run" not in call else ""
                return moved(call + name, seen.path, "renamed", call + name if is_alone else name)
        for runner in _SIBLINGS if seen.form in _SIBLINGS else ():
            for path in now.derive(tasks, runner).get(seen.name, ()):
                if runner != seen.form and _home(path) == _home(seen.path):
                    is_new = not _defined_in(change.before, runner, path, seen.name)
                    certain = is_new and _defined_in(change.after, runner, path, seen.name)
                    command = RUNNERS[runner].call + seen.name
                    fix = command if certain and is_alone and runner != "npm" else None
                    return moved(command, path, f"left {seen.path}", fix)
        for path in now.derive(tasks, seen.form).get(seen.name, ()):
            if not _defined_in(change.before, seen.form, path, seen.name):
                command = f"cd {_home(path) or '.'} && {typed}"
                return moved(command, path, f"left {seen.path}", None)
        return None


def _includes(tree: Tree, seen: Resolution, path: str) -> bool:
    folder = posixpath.dirname(path).removeprefix(f"{_home(seen.path)}/")
    return seen.form == "gradle" or bool(
        re.search(rf"(?m)(?:^-?include|taskfile:).*{re.escape(folder)}", tree.text(seen.path))
    )


# Command-line flags that the repository's own programs define.
_FLAG = re.compile(r"--([a-z][a-z\d]++(?:-[a-z\d]++)*+)")
_DECLARES = re.compile(
    r"(?i)(?:argument|option|\bopts?\.on|\barg::\w+|\blong|flags?(?:\(\))?\.\w+|\bfs\.\w+)"
    r"""\s*[(=]\s*(?:[&\w.]+, |names ?= ?\{?)?(?:["']-\w["']?, )?["']?(?:--)?$"""
)
_DERIVED = re.compile(r"\blong\b[^\]]*+\]\s*+(?:pub )?$")
_CASE_ARM = re.compile(r"\s*(?:-\w ?\| ?)?--")
_OUTSIDE_TOOL = re.compile(
    r"\b(?:git|gh|docker|kubectl|curl|cargo|go|npm|npx|pnpm|yarn|pip|uv|pytest|ruff|mvn|gradlew?)"
    r" (?!run )(?:(?! -- )[^`|;&])*$"
)


def _spellings(name: str) -> list[str]:
    """Parsers derive `--dry-run` from a field that is spelled their language's way."""
    first, *rest = name.removeprefix("no-").split("-")
    camel = first + "".join(part.title() for part in rest)
    forms = [name, "-".join([first, *rest]), "_".join([first, *rest]), camel]
    return list(dict.fromkeys([*forms, camel[:1].upper() + camel[1:]]))


def _declares(place: Place, tree: Tree) -> bool:
    if not (place.before.endswith(("--", '"', "'")) or place.after.startswith(":")):
        return False
    above = tree.text(place.path)[max(place.offset - 160, 0) : place.offset]
    is_derived = place.after.startswith(":") and "long" in above and _DERIVED.search(above)
    is_arm = place.after.startswith((")", "=*)")) and _CASE_ARM.fullmatch(place.before)
    is_declared = is_derived or is_arm or _DECLARES.search(above[-80:])
    return bool(is_declared) and place.role(tree) != "comment"


def _in_programs(name: str, tree: Tree) -> Iterator[Place]:
    for spelling in _spellings(name):
        yield from places(tree, spelling, lambda path: not (is_test(path) or is_settings(path)))


def _declaration(tree: Tree, name: str) -> Place | None:
    return next((place for place in _in_programs(name, tree) if _declares(place, tree)), None)


def _alive(name: str, tree: Tree) -> Iterator[Place]:
    return (place for place in _in_programs(name, tree) if place.role(tree) != "comment")


def _declared_in(tree: Tree, seen: Resolution) -> Place | None:
    found = (p for form in _spellings(seen.name) for p in places_in(tree, seen.path, form))
    return next((place for place in found if _declares(place, tree)), None)


class Flags(Resolver):
    kind = "flag"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.marked:
            found = _FLAG.fullmatch(mention.text)
            command = line.text[max(mention.start - 120, 0) : mention.start]
            if found and not _OUTSIDE_TOOL.search(command):
                yield self._claim(line, mention.start, mention.end, name=found[1])

    def words(self, name: str) -> Iterable[str]:
        return (word for spelling in _spellings(name) for word in words_in(spelling))

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        place = tree.derive(_declaration, claim.name)
        return Resolution(place.path, claim.name, place.line(tree)) if place else None

    def would_hold(self, claim: Claim, now: Tree) -> bool:
        found = _in_programs(claim.name, now)
        return is_widespread(found, lambda place: place.role(now) != "comment")

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return any(_in_programs(claim.name, past.lost))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        now = repo.now
        place = _declared_in(now, seen)
        if place is None:
            change = repo.breaking_change(seen, lambda tree: _declared_in(tree, seen))
            old = _declared_in(change.before, seen) if change else None
            if change and old and (renamed := self._renamed(subject, seen, old, change, now)):
                return renamed
            # It may be declared in a way that we do not know, so any live spelling will do.
            place = next(_alive(seen.name, now), None)
        if place:
            repo.depend_on(place.path)
            return self._holds(subject, place.path, place.line(now))
        gone = Finding(self.kind, subject, "gone", evidence=f"removed {when(change)}")
        return gone._replace(commit=change and change.commit, path=seen.path)

    def _renamed(
        self, subject: str, seen: Resolution, old: Place, change: BreakingChange, now: Tree
    ) -> Finding | None:
        texts = (change.before.text(seen.path), change.after.text(seen.path))
        name = (new_name(old.name, old.line(change.before), *texts) or "").replace("_", "-")
        heir = _declared_in(now, seen._replace(name=name)) if name else None
        if heir is None:
            return None
        moved = Finding(self.kind, subject, "moved", f"--{name}", evidence=f"renamed {change.when}")
        line = heir.line(now)
        return moved._replace(
            commit=change.commit, path=seen.path, path_line=line, replacement=moved.now
        )
