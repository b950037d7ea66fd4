"""The programs that a repository builds, with their subcommands."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import BreakingChange, Past
from aimem.store.verify.ecosystems import Program
from aimem.store.verify.facts import Definition
from aimem.store.verify.kinds.packages import ENGLISH, declarations, manifest_of, own_packages
from aimem.store.verify.languages import language_of
from aimem.store.verify.manifests import Manifest, implied_by, plain
from aimem.store.verify.names import parts_of
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import File, Tree, is_ours, is_sample, is_test, nearest_first
from aimem.store.verify.usage import tests_for, uses_a_parser

_MOST_FILES = 200
_MOST_MOVES = 4
_WORD = r"[a-z][\w-]*+(?::[a-z][\w-]*+)*+(?![./=])"
_PREAMBLE = re.compile(r"\s*+(?:[$>] )?(?:\w++=\S*+ |sudo |time )*+")
_WRAPPER = re.compile(r"(?:npx|bunx|uvx|(?:uv|poetry) run|(?:bundle|pnpm) exec) ")
_RUN = re.compile(rf"(?:\./)?(?:(?:\.?/?[\w.-]++/)*?(?:bin|exe)/)?(?P<name>{_WORD})(?=\s|$)")
_NEXT_WORD = re.compile(rf" ({_WORD})(?=\s|$)")
_PICKED = re.compile(
    r"(?:cargo \w++ (?:[^`&|;]{0,80}? )??--bin|swift run)[ =](?P<program>[\w-]++)"
    r"|(?:cargo \w++ (?:[^`&|;]{0,80}? )??(?:-p|--package)|pnpm (?:-F|--filter)|yarn workspace)"
    r"[ =](?P<package>@?\w[\w/-]*+)(?![.*])"
)
_NAMED = re.compile(r"(?<=[(`])[a-z][a-z\d-]{3,40}+(?=[)`])")
# Many a project has a program so called, and many a sentence the word in another sense.
_COMMON = ENGLISH | {"admin", "agent", "bench", "daemon", "debug", "main", "migrate", "proxy"}
_COMMON |= {"check", "console", "deploy", "release", "seed", "serve", "setup", "start", "worker"}
_IN_A_COMMAND_LINE = re.compile(r"(?i)cli|cmd|command|main|args|(?:^|/)(?:bin|exe)/|program\.")
_COMMANDS = ("command", "case")

Placed = tuple[str, Definition]


def is_typed(line: Line, column: int) -> bool:
    """Whether it is set as code: between backticks, or in a fence and no comment."""
    is_quoted = any(span.start <= column < span.end for span in line.spans)
    return is_quoted or (line.mode != "prose" and column < line.comment_start)


def typed_commands(line: Line) -> Iterator[tuple[int, int]]:
    """The columns of each command that is set as code, from the name of its program."""
    spans = [(span.start, span.end) for span in line.spans]
    for start, end in [(0, line.comment_start)] if line.mode == "shell" else spans:
        for command in re.compile(r"""(?:[^|&;"']++|"[^"]*+"|'[^']*+')++""").finditer(
            line.text, start, end
        ):
            preamble = _PREAMBLE.match(line.text, *command.span())
            yield preamble.end() if preamble else command.start(), command.end()
            if preamble and (wrapper := _WRAPPER.match(line.text, preamble.end(), command.end())):
                yield wrapper.end(), command.end()


def command_words(line: Line, start: int, end: int) -> list[re.Match[str]]:
    """A command's program, and the words after it that could be subcommands."""
    words = list(filter(None, [_RUN.match(line.text, start, end)]))
    while 0 < len(words) < 3 and (word := _NEXT_WORD.match(line.text, words[-1].end(), end)):
        words.append(word)
    return words


def _programs(tree: Tree) -> dict[str, tuple[str, Program]]:
    """By name, each with the file that makes it one."""
    found: dict[str, tuple[str, Program]] = {}
    implying = (path for path in tree.files if implied_by(path).programs)
    for path in nearest_first({*tree.manifests, *implying}):
        for program in _programs_of(tree, path) if is_ours(path) and not is_sample(path) else ():
            found.setdefault(program.name, (path, program))
    return found


def _programs_of(tree: Tree, path: str) -> list[Program]:
    if implied := implied_by(path).programs:
        # In Go, `cmd/auth/auth.go` is as often one subcommand of a larger program.
        is_a_part = path.endswith(".go") and re.search(r"(?m)^package (?!main\b)", tree.text(path))
        return list(implied) if tree.kind_of(path) and not is_a_part else []
    manifest, (folder, name) = tree.manifest(path), posixpath.split(path)
    main = {"Cargo.toml": "src/main.rs", "go.mod": "main.go"}.get(name)
    is_named = any(program.target == main for program in manifest.programs)
    if not main or is_named or not tree.kind_of(posixpath.join(folder, main)):
        return list(manifest.programs)
    names = (re.sub(r"/v\d+$", "", package).rpartition("/")[2] for package in manifest.packages)
    return [*manifest.programs, *(Program(name, main) for name in names)]


def _was_built(past: Past, name: str) -> bool:
    declared = past.from_manifests(name, _built_by)
    return name in past.derive(_once_implied) or any(name in names for names in declared)


def _once_implied(past: Past) -> set[str]:
    return {name for path in past.paths for name in _built_by(implied_by(path))}


def _built_by(manifest: Manifest) -> set[str]:
    short = (package.rpartition("/")[2] for package in manifest.packages)
    return {*(program.name for program in manifest.programs), *manifest.packages, *short}


class Programs(Resolver):
    """Binaries and entry points, and the packages that a command picks from a workspace."""

    kind = "command"

    def claims(self, line: Line) -> Iterator[Claim]:
        starts = set()
        for start, end in typed_commands(line):
            if picked := _PICKED.match(line.text, start, end):
                form = picked.lastgroup or ""
                yield self._claim(
                    line, *picked.span(form), subject=picked[0], form=form, name=picked[form]
                )
            elif (run := _RUN.match(line.text, start, end)) and run.start("name") == start:
                starts.add(start)
                if line.text[run.end() : end].strip() or run[0] not in _COMMON:
                    yield self._claim(line, *run.span(), form="program", name=run[0])
        for named in _NAMED.finditer(line.text):
            if named.start() not in starts and named[0] not in _COMMON:
                yield self._claim(line, *named.span(), form="program", name=named[0])

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        if claim.form == "package":
            path = tree.derive(own_packages).get(claim.name)
        else:
            path = tree.derive(_programs).get(claim.name, (None,))[0]
        return Resolution(path, claim.name, form=claim.form) if path else None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return past.derive(_was_built, claim.name)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, name = repo.now, seen.name
        repo.depend_on(seen.path)
        manifest_of(now, seen.path)
        if found := self.locate(Claim(self.kind, subject, seen.form, name), now):
            repo.depend_on(found.path)
            return self._holds(subject, found.path)
        if subject == name and self._is_something_else(name, seen, now):
            return None

        def own(tree: Tree) -> dict[str, str]:
            """What the file declares, each with what it stands for."""
            if seen.form == "package":
                return dict.fromkeys(manifest_of(tree, seen.path).packages, seen.path)
            return {program.name: program.target for program in _programs_of(tree, seen.path)}

        change = repo.breaking_change(seen, lambda tree: name in own(tree))
        finding = Finding(
            self.kind, subject, "gone", commit=change and change.commit, path=seen.path
        )
        before = own(change.before) if change else {}
        target = before.get(name)
        heirs = [
            new for new, to in own(now).items() if target and to == target and new not in before
        ]
        if len(heirs) == 1:
            said, evidence = subject.removesuffix(name) + heirs[0], f"renamed {when(change)}"
            return finding._replace(
                status="moved", now=said, evidence=evidence, replacement=heirs[0]
            )
        return finding._replace(evidence=f"the {seen.form} was removed {when(change)}")

    def _is_something_else(self, name: str, seen: Resolution, now: Tree) -> bool:
        """It may be installed from outside now, or be built in a way that we do not know."""
        namesakes = (path for path in now.by_name.get(name, ()) if not is_test(path))
        is_declared = plain(name) in now.derive(declarations)
        is_own = name in now.derive(own_packages) and now.derive(own_packages)[name] != seen.path
        return is_declared or is_own or any(namesakes)


def _sources(tree: Tree, program: str) -> list[str]:
    """The files in which one of the tree's own programs is likely to define its command line."""
    path, declared = tree.derive(_programs).get(program, ("", None))
    if declared is None:
        path = tree.derive(own_packages).get(program) or (program if program in tree.files else "")
    if not path:
        return []
    home = re.split(r"(?:^|(?<=/))(?:src/bin|cmd|bin|exe)/", path)[0].rpartition("/")[0]
    others = [f"cmd/{name}/" for name in tree.derive(_programs) if name != program]
    target = posixpath.splitext(declared.target.lstrip("./"))[0] if declared else ""
    stems = {program, program.replace("-", "_"), posixpath.basename(target), "index", "app"}

    def is_source(file: str) -> bool:
        inner, name = file.removeprefix(home), posixpath.basename(file)
        is_code = "." not in name or language_of(file) not in (
            f".{name.rpartition('.')[2]}",
            "json",
        )
        is_likely = _IN_A_COMMAND_LINE.search(inner) or name.partition(".")[0] in stems
        is_ours_to_read = is_ours(file) and not is_test(file) and not any(o in file for o in others)
        return bool(is_likely) and is_code and is_ours_to_read

    return nearest_first(filter(is_source, tree.under(home)))


def _sources_of(tree: Tree, program: str, *names: str) -> list[str]:
    """As many as can be read, and any more that are named after one of those subcommands."""
    paths = tree.derive(_sources, program)
    named = (path for path in paths[_MOST_FILES:] if any(plain(n) in plain(path) for n in names))
    return [*paths[:_MOST_FILES], *islice(named, _MOST_FILES)]


def is_own_program(tree: Tree, name: str) -> bool:
    return bool(tree.derive(_sources, name))


def code_spellings(name: str) -> list[str]:
    """Parsers derive `dry-run` from a name that is spelled their language's way."""
    first, *rest = name.removeprefix("no-").split("-")
    camel = first + "".join(part.title() for part in rest)
    forms = [name, "-".join([first, *rest]), "_".join([first, *rest]), camel]
    return list(dict.fromkeys([*forms, camel[:1].upper() + camel[1:]]))


def has_a_parser(file: File) -> bool:
    return uses_a_parser(language_of(file.path), file.text)


def _tests_for(file: File, name: str) -> bool:
    return tests_for(file.text, name)


def may_define(tree: Tree, path: str, name: str) -> bool:
    return tree.file(path).derive(has_a_parser) or tree.file(path).derive(_tests_for, name)


def _commands_in(tree: Tree, path: str, name: str) -> list[Definition]:
    text = tree.text(path)
    is_there = any(spelling in text for spelling in code_spellings(name))
    if not (is_there and may_define(tree, path, name)):
        return []
    return [d for d in tree.facts(path).definitions if d.name == name and d.kind in _COMMANDS]


def _commands_named(tree: Tree, program: str, name: str) -> list[Placed]:
    paths = tree.derive(_sources_of, program, name)
    return [(path, each) for path in paths for each in _commands_in(tree, path, name)]


def commands_above(definition: Definition, program: str) -> list[str]:
    """The subcommands above it, as far as its file shows."""
    above = definition.parent.split()
    return above[1:] if above[:1] == [program] else above


def _subcommand(tree: Tree, command: str, only: str = "") -> Placed | None:
    """`command` starts with the program. With `only`, no other file is looked at."""
    program, *above, name = command.split()
    for path in [only] if only else tree.derive(_sources_of, program, *above, name):
        for definition in _commands_in(tree, path, name):
            shown = commands_above(definition, program)
            # A file that does not show what is above its commands may be named after that.
            if shown == above or (not shown and plain(above[-1]) in plain(path)):
                return path, definition
    return None


def _removal(seen: Resolution, repo: RepoState) -> BreakingChange | None:
    """The change that took a subcommand away, after any that moved it from file to file."""

    def is_in_its_file(tree: Tree) -> bool:
        return bool(_subcommand(tree, seen.name, seen.path))

    for _ in range(_MOST_MOVES):
        change = repo.breaking_change(seen, is_in_its_file)
        if not (change and change.commit and (found := _subcommand(change.after, seen.name))):
            break
        seen = seen._replace(path=found[0], commit=change.commit)
    return change


def _has_subcommands(tree: Tree, program: str, likeliest: str) -> bool:
    paths = sorted(_sources_of(tree, program), key=lambda path: path != likeliest)
    definitions = (each for path in paths for each in tree.facts(path).definitions)
    return any(each.kind in _COMMANDS and each.name != program for each in definitions)


def renamed_definition(
    old: Definition, path: str, change: BreakingChange, now: Tree
) -> Definition | None:
    """The one new definition that differs in nothing but its name, and is there still."""
    known = {each.name for each in change.before.facts(path).definitions}
    # A line or two may be alike by chance.
    heirs = {
        each.name
        for each in change.after.facts(path).definitions
        if (each.kind, each.parent, each.body) == (old.kind, old.parent, old.body)
        if each.name not in known and not re.fullmatch(r"-\w", each.name)
        if old.end_line > old.line + 2 or set(parts_of(old.name)) & set(parts_of(each.name))
    }
    still = now.facts(path).named(heirs.pop(), old.kind) if len(heirs) == 1 else []
    return still[0] if still else None


class Subcommands(Resolver):
    kind = "command"

    def claims(self, line: Line) -> Iterator[Claim]:
        for start, end in typed_commands(line):
            words = command_words(line, start, end)
            for depth, word in enumerate(words[1:], 2):
                name = " ".join(each[1] for each in words[:depth])
                yield self._claim(line, *word.span(1), subject=name, form="subcommand", name=name)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        found, above = _subcommand(tree, claim.name), claim.name.rpartition(" ")[0]
        if not found or (" " in above and not _subcommand(tree, above)):
            return None
        return Resolution(found[0], claim.name, found[1].line, form=claim.form)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return is_own_program(now, claim.name.partition(" ")[0])

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, above = repo.now, seen.name.rpartition(" ")[0]
        program = above.partition(" ")[0]
        repo.depend_on(seen.path)
        if not now.derive(_sources, program) or (" " in above and not _subcommand(now, above)):
            return None  # What is above it is gone, which says it all.
        if found := _subcommand(now, seen.name):
            repo.depend_on(found[0])
            return self._holds(subject, found[0], found[1].line)
        change = _removal(seen, repo)
        old = _subcommand(change.before, seen.name) if change else None
        finding = Finding(
            self.kind, subject, "gone", commit=change and change.commit, path=seen.path
        )
        if change and old and (heir := self._heir(finding, old, change, now)):
            return heir
        if self._may_be_hidden(seen, old[0] if old else seen.path, change, now):
            evidence = f"left {seen.path} {when(change)}, but may be defined in some other way"
            return Finding(self.kind, subject, "unchecked", evidence=evidence, path=seen.path)
        return finding._replace(evidence=f"removed from {seen.path} {when(change)}")

    def _heir(
        self, gone: Finding, old: Placed, change: BreakingChange, now: Tree
    ) -> Finding | None:
        program, *above, name = gone.subject.split()
        if new := renamed_definition(old[1], old[0], change, now):
            said, evidence = " ".join([program, *above, new.name]), f"renamed {change.when}"
            moved = gone._replace(status="moved", now=said, evidence=evidence, path=old[0])
            return moved._replace(path_line=new.line, replacement=new.name)
        known = {d.parent for _, d in change.before.derive(_commands_named, program, name)}
        came = {d.parent for _, d in change.after.derive(_commands_named, program, name)} - known
        heirs = [(p, d) for p, d in now.derive(_commands_named, program, name) if d.parent in came]
        if len(heirs) != 1:
            return None
        path, new = heirs[0]
        said = " ".join([program, *commands_above(new, program), name])
        moved = gone._replace(status="moved", now=said, evidence=f"moved {change.when}")
        return moved._replace(path=path, path_line=new.line)

    def _may_be_hidden(
        self, seen: Resolution, path: str, change: BreakingChange | None, now: Tree
    ) -> bool:
        """Whether its name is still given to something, where it was not before."""
        program, *_, name = seen.name.split()
        given = re.compile(rf"""["'`]{re.escape(name)}["'` ]|^\s*+{re.escape(name)}[:(,]""", re.M)
        if now.has(path) and not now.facts(path).complete and name in now.text(path):
            return True
        sources = now.derive(_sources, program)
        if any(_commands_in(now, file, name) for file in sources[_MOST_FILES:]):
            return True
        if _is_parsed_by_hand(name, path, change, now):
            return True
        if not _has_subcommands(now, program, path):  # It was written anew, in some unknown way.
            return True

        def mentions(tree: Tree, file: str) -> int:
            text, stem = tree.text(file), posixpath.basename(file).partition(".")[0]
            is_its_file = bool(text) and stem in code_spellings(name)
            return len(given.findall(text)) + is_its_file

        after = change.after if change else now
        files = {*_sources_of(after, program, name), path}
        if change is None:
            return any(mentions(now, file) for file in files)
        # The definition that we knew was one mention, so as many as before means one more.
        is_kept = 0 < mentions(after, path) >= mentions(change.before, path)
        has_come = any(mentions(after, file) > mentions(change.before, file) for file in files)
        return (is_kept or has_come) and any(mentions(now, file) for file in sources)


def _is_parsed_by_hand(name: str, path: str, change: BreakingChange | None, now: Tree) -> bool:
    """Whether a branch on the word took its definition's place, or is in a port of the program."""
    branch = re.compile(r"""(?:case|when|==) ++"{0}"|"{0}" *+(?:=>|->)""".format(re.escape(name)))
    return any(
        language_of(file) != language_of(path)
        or bool(change and not branch.search(change.before.text(file)))
        for file in now.derive(with_word, name)
        if _IN_A_COMMAND_LINE.search(file) and branch.search(now.text(file))
    )


def with_word(tree: Tree, flag: str) -> list[str]:
    """The product's code that may spell the flag."""
    paths: set[str] = set()
    for spelling in code_spellings(flag):
        first, *others = map(tree.holders, re.findall(r"\w+", spelling))
        holders = set(first).intersection(*others)
        code = (p for p in holders if language_of(p) not in ("json", "yaml", "toml", ".xml"))
        paths.update(p for p in code if not is_test(p) and spelling in tree.text(p))
    ordered = sorted(nearest_first(paths), key=lambda path: not _IN_A_COMMAND_LINE.search(path))
    return ordered[:_MOST_FILES]
