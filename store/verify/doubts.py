"""Decides which losses are alarms.

That a name matched a fact, and no longer does, proves the line false only if the line meant that
fact, and meant that it is there. Where either is in doubt, the finding is `changed`, and says why.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from aimem.store.base.model import Finding, Memory, Status
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import History
from aimem.store.verify.facts import squeezed
from aimem.store.verify.kinds.packages import declarations
from aimem.store.verify.kinds.programs import is_own_program
from aimem.store.verify.kinds.words import proper_nouns
from aimem.store.verify.manifests import is_manifest, plain
from aimem.store.verify.moves import ARCHIVE
from aimem.store.verify.names import parts_of, places
from aimem.store.verify.resolver import Claim, RepoState, Resolution
from aimem.store.verify.trees import Tree, is_ours, is_product, is_sample, is_settings, is_test
from aimem.store.verify.wording import A_FORM, Wording, words_of

_RECORDS = re.compile(r"(?i)(?:^|/)(?:adrs?|decisions|[\w-]*decision-records)/")
_TEMPLATES = re.compile(r"(?i)(?:^|/)[\w-]*templates?/[^/]+/")  # Each in a folder of its own.
_SKILLS_LOCK = "skills-lock.json"  # Where `npx skills` lists those that it installed.
_CLAUDES_SETTINGS = ".claude/settings.json"
_A_CONVENTION = 5  # Files of one name.
_GENERATED = re.compile(r"(?:^|/)_*(?:generated|gen|dist|out|target)_*(?:/|$)")
_MOST_LOOKED_AT = 100
_CHANCE = 100  # Files. Among more, two common words may well have been joined by chance.
_ANY_PROJECTS = re.compile(r"(?i)(?:readme|changelog|contributing|license|todo|plan)s?\.md|\.env")
_ANY_PROGRAMS = ("verbose", "quiet", "debug", "force", "json", "format", "output", "dry-run")
_READ_BY_TOOLS = re.compile(
    r"(?:NODE|NPM|RUST|CARGO|GO|PYTHON|PIP|UV|JAVA|RAILS|DOTNET|DOCKER|GIT|GITHUB|GH|CI|AWS|AZURE"
    r"|GOOGLE|OTEL|HTTPS?|NO|XDG|HF|CLAUDE|CODEX|GEMINI)_"
)
_IS_A_SCRIPT = re.compile(r"^\.github/|\.(?:sh|bash|ps1)$")
_FETCHED = re.compile(r"\b(?:npx|bunx|uvx|dlx|pipx run|install|add)(?: -\S+)* $")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:|] )[\W\d]*$")
_COMMENTS = ("#", "//", "--", "/*", "<!--")
_CLOSED_SETS = ("variant", "command")
_NAMESAKE = "the words may mean something else of that name"


def weigh(
    finding: Finding, memory: Memory, line: Line, claim: Claim, seen: Resolution, repo: RepoState
) -> Finding:
    """A stale finding on a line of a file, as far as it can be trusted."""
    loss = _Loss(finding, memory, Wording(line, claim), seen, repo)
    if reason := next(loss.exemptions(), None):
        return _doubted(finding, "unchecked", reason)
    if reason := next(loss.doubts(), None):
        return _doubted(finding, "changed", reason)
    return finding._replace(replacement=loss.fix())


def _doubted(finding: Finding, status: Status, reason: str) -> Finding:
    now = f", now `{finding.now}`" if finding.now and finding.kind != "list" else ""
    evidence = f"{finding.evidence}{now}, but {reason}"
    return finding._replace(status=status, evidence=evidence, replacement=None)


def _installed_skills(tree: Tree) -> set[str]:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return set(json.loads(tree.text(_SKILLS_LOCK))["skills"])
    return set()


def _project_names(tree: Tree) -> set[str]:
    """Not that of its folder, as every clone must come to the same verdict."""
    own = (name for path in tree.manifests[:3] for name in tree.manifest(path).packages)
    return {squeezed(name.rpartition("/")[2]) for name in own} - {""}


def _is_code(path: str) -> bool:
    """Unlike a list of packages, which names those that come along with others too."""
    is_a_list = is_settings(path) or is_manifest(path) or path.endswith(".txt")
    return is_product(path) and not is_a_list


def _roots(text: str) -> set[str]:
    return {part[:5] for part in parts_of(text) if len(part) > 3}


def _stems(tree: Tree) -> set[str]:
    return {name.partition(".")[0] for name in tree.by_name}


def _files_with(history: History, commit: str, glob: str, *options: str) -> list[str]:
    """Those of a commit in which `git grep` finds some fixed text."""
    args = ("--no-literal-pathspecs", "grep", "-lzIF", *options, commit, "--", glob)
    return [name.partition(":")[2] for name in (history.git.run(*args) or "").split("\0")[:-1]]


class _Loss:
    def __init__(
        self, finding: Finding, memory: Memory, wording: Wording, seen: Resolution, repo: RepoState
    ) -> None:
        self._finding, self._memory, self._wording = finding, memory, wording
        self._claim, self._line, self._seen = wording.claim, wording.line, seen
        self._repo, self._now = repo, repo.now
        self._file = memory.source.path if memory.source else ""

    def exemptions(self) -> Iterator[str]:
        """Why nobody need look at it."""
        folder = self._line.folder
        if self._wording.is_struck_out:
            yield "the line strikes it out"
        if ARCHIVE.search(self._file) and not posixpath.isabs(folder):
            yield "its file is archived"
        if not self._looks_outside:
            return
        if self._memory.is_procedure:
            self._repo.depend_on(_SKILLS_LOCK)
            if posixpath.basename(folder) in self._now.derive(_installed_skills):
                yield "its skill was installed from elsewhere"

    def doubts(self) -> Iterator[str]:
        """Why somebody must read the line to know. The cheapest to find come first."""
        if _RECORDS.search(self._file):
            yield "a decision record says how things were when it was written"
        if self._looks_outside and (is_sample(self._file) or _TEMPLATES.search(self._file)):
            yield "its file is in a template or an example, and may speak of another project"
        is_followed = self._wording.is_literal and self._finding.now
        if not is_followed and self._wording.is_in_a_migration_guide(self._file):
            yield "a guide to a migration names what is old on purpose"
        yield from self._wording.doubts()
        path = self._finding.path or self._seen.path
        is_deleted = self._finding.status == "gone" and not self._now.has(path)
        if is_deleted and self._memory.is_procedure and self._wording.makes(path):
            yield f"its steps write {path}"
        if is_deleted and self._claim.kind in ("path", "glob") and _GENERATED.search(path):
            yield "a build may make it"
        if self._claim.kind in ("dependency", "command") and self._is_a_siblings():
            yield "it was another package's"
        by_kind: dict[str, Callable[[], Iterator[str]]] = {
            "path": self._path_doubts,
            "span": self._span_doubts,
            "symbol": self._symbol_doubts,
            "value": self._value_doubts,
            "dependency": self._dependency_doubts,
            "command": self._command_doubts,
            "flag": self._flag_doubts,
            "list": self._list_doubts,
            "word": self._word_doubts,
        }
        if self._claim.kind in by_kind:
            yield from by_kind[self._claim.kind]()
        is_talk = not self._wording.is_literal
        may_be_general = self._memory.is_procedure and (is_talk or self._line.mode == "tree")
        if may_be_general and not self._is_about_this_project():
            yield "its file may be written for any project"
        if is_talk and self._was_reworded_since():
            yield "the line has been reworded since"

    def fix(self) -> str | None:
        new, home = self._finding.replacement, f"{self._line.folder}/"
        if not new or self._is_more_than_a_swap(new):
            return None
        # The file has gone into a folder along with its project, and still speaks from there.
        is_path = self._claim.kind == "path" and not self._claim.subject.startswith(home)
        if is_path and new.startswith(home) and self._then and not self._then.kind_of(home[:-1]):
            return new.removeprefix(home)
        return new

    def _is_more_than_a_swap(self, new: str) -> bool:
        """Whether the line may need other changes to be true with the new name or number."""
        claim = self._claim
        if claim.kind in ("value", "version"):
            return self._wording.builds_on_its_number
        if claim.kind == "symbol" and self._wording.is_imported:  # Its module may have changed too.
            return self._finding.path != self._seen.path
        if claim.kind == "symbol":  # What is left of `AdminOrder` may be anybody's `Order`.
            return set(parts_of(new)) < set(parts_of(claim.name))
        # `node a.js` does not run `a.ts`, nor `a/`.
        is_run = self._line.mode == "shell" or any(
            span.start < claim.start < span.end for span in self._line.spans
        )
        endings = {posixpath.splitext(name)[1] for name in (claim.subject, new)}
        was_a_file = self._then and self._then.kind_of(self._seen.path) == "blob"
        is_other = len(endings - {""}) > 1 or (was_a_file and new.endswith("/"))
        return bool(claim.kind == "path" and is_run and is_other)

    @property
    def _looks_outside(self) -> bool:
        """Whether the thing lay outside the folder of the file that names it."""
        folder = self._line.folder
        return not (self._seen.path.startswith(f"{folder}/") or posixpath.isabs(folder))

    def _is_a_siblings(self) -> bool:
        """Whether a package's file is held to a manifest that is neither its own nor above it."""
        path, folder = self._seen.path, self._line.folder
        home = posixpath.dirname(path)
        if not is_manifest(path) or not folder or "/." in f"/{folder}" or path.startswith("."):
            return False
        is_named = any(base and home.endswith(base) for base in self._claim.bases)
        is_above = f"{folder}/".startswith(posixpath.join(home, ""))
        return self._looks_outside and not (is_above or is_named)

    @cached_property
    def _then(self) -> Tree | None:
        return self._repo.then(self._seen)

    def _path_doubts(self) -> Iterator[str]:
        claim, seen, now = self._claim, self._seen, self._finding.now
        if not now and self._wording.is_to_be_made:
            yield "the line may be asking for it to be made"
        if not now and is_test(seen.path) and self._wording.picks_one_of_many:
            yield "it may be only an example"
        if self._line.mode == "tree" and self._is_a_sketch():
            yield "its tree may only show a layout"
        is_a_caption = self._line.mode == "code" and self._wording.before.strip() in _COMMENTS
        if not now and is_a_caption and self._wording.is_only_in_samples:
            yield A_FORM
        written = claim.subject.replace("\\", "/").removeprefix("./").strip("/")
        if claim.form == "drawn" or claim.subject.startswith((".", "/")):
            return
        others = [p for p in self._now.ending_in(written) if p != now and is_ours(p)]
        is_bare = "/" not in written
        if is_bare and sum(path.startswith(seen.name) for path in others) >= _A_CONVENTION:
            yield "many folders have such a file"
        is_a_paper = self._memory.is_procedure and written.endswith(".md")
        if is_bare and not now and seen.form == "tail" and (seen.value or is_a_paper):
            yield "the words may mean any file of that name"
        if any(seen.name.endswith(base) for base in claim.bases):
            return
        if not is_bare and seen.form != "tail" and seen.name == self._line.folder:
            return  # It was right as it stood, from where the file stands.
        home = "" if self._looks_outside else posixpath.join(self._line.folder, "")
        others = [path for path in others if path.startswith(home) and not is_sample(path)]
        if is_bare and (is_manifest(written) or _ANY_PROJECTS.fullmatch(written)):
            if others or seen.form == "tail":
                yield "any project may have such a file"
        elif is_bare and "." not in written and seen.form == "tail" and "~/" in self._line.text:
            yield "it may lie outside the repository"
        # It never told them apart, or the one that was meant was written anew nearby.
        nearby = posixpath.join(posixpath.dirname(seen.path), "")
        if any(self._then and self._then.kind_of(path) for path in others[:20]) or (
            is_bare and not now and any(path.startswith(nearby) for path in others)
        ):
            yield f"the words also fit {others[0]}"

    def _is_a_sketch(self) -> bool:
        """Whether many of a drawn tree's entries were not there when it was drawn."""
        entries = (line.mentions[:1] for line in self._line.sample if line.mode == "tree")
        names = {posixpath.basename(m.text.rstrip("/")) for entry in entries for m in entry}
        names = {name for name in names if re.fullmatch(r"[\w.-]*\w", name)}
        known = (self._now.by_name, (self._then or self._now).by_name)
        return 3 * len([n for n in names if all(n not in each for each in known)]) > len(names)

    def _span_doubts(self) -> Iterator[str]:
        """To follow lines that were never the right ones would only keep the mistake."""
        path, first = self._finding.path, self._finding.path_line
        if not (path and first):
            return
        last = first + len(self._seen.value.split()) - 1
        around = self._now.facts(path).definitions
        names = [each.name for each in around if each.line <= last and first <= each.end_line]
        code = " ".join([*self._now.text(path).split("\n")[first - 1 : last], *names])
        said = _roots(self._wording.beside)
        if len(said) > 2 and said.isdisjoint(_roots(code)):
            yield "nothing shows that those lines were the ones meant"

    def _symbol_doubts(self) -> Iterator[str]:
        claim, seen, name, now = self._claim, self._seen, self._claim.name, self._now
        token = re.split(r"[\s`]", self._wording.before)[-1]
        if "/" in token and ":" in token and not seen.path.endswith(token.partition(":")[0]):
            yield f"the line names another file than {seen.path}"
        if self._wording.after.startswith(("*", "{", "…")) and self._wording.is_quoted:
            yield "it is only part of a pattern"
        if name in now.derive(_stems) and not self._finding.now:
            yield _NAMESAKE
        is_one_word = len(parts_of(name)) == 1 and not name.isupper()
        if is_one_word and not (claim.role or seen.owner) and self._is_still_in_code(name):
            yield _NAMESAKE
        if name[0].islower() and not self._finding.now and (twin := self._twin(name)):
            yield f"the code still has `{twin}`"
        if name.isupper() and "_" in name and seen.kind in ("env", "key", "constant", ""):
            yield from self._variable_doubts()
        if seen.form == "key" and is_manifest(seen.path) and not self._names(seen.path):
            yield f"it is a tool's setting, which may hold without {seen.path}"
        if self._memory.is_procedure and self._wording.defines(name):
            yield "its steps may add it"
        if self._memory.is_procedure and re.fullmatch(r"[a-z]+(?:_[a-z]+)+", name):
            is_a_string = self._then and name in self._then.facts(seen.path).strings
            if is_a_string or (seen.form == "key" and not is_settings(seen.path)):
                yield "it may be one of the agent's own tools"
        if not seen.owner and not is_settings(seen.path):
            yield from self._chance_doubts()

    def _twin(self, name: str) -> str | None:
        """A field is `max_age` in one language and `maxAge` on the wire, or the other way round."""
        first, *rest = parts_of(name)
        twins = {"_".join((first, *rest)), first + "".join(map(str.title, rest))} - {name}
        return next(filter(self._is_still_in_code, sorted(twins)), None)

    def _variable_doubts(self) -> Iterator[str]:
        name, path = self._claim.name, self._seen.path
        maker = name.partition("_")[0].lower()
        is_a_tools = _READ_BY_TOOLS.match(name) or maker in self._now.derive(declarations)
        if maker in self._now.derive(_project_names):
            return
        if is_a_tools and self._seen.kind != "constant":
            yield "a library or a tool may still read it"
        if _IS_A_SCRIPT.search(path) and not self._names(path):
            yield f"the words may not mean the variable of {path}"

    def _chance_doubts(self) -> Iterator[str]:
        """A library's option is only ever set, and a file's own helper is seldom worth a line."""
        seen, name, history = self._seen, self._claim.name, self._repo.history
        is_key = seen.kind == "key" and name[0].islower()
        is_short = len(parts_of(name)) <= 2 and name[0].islower()
        is_sampled = self._line.mode == "code" and self._wording.is_only_in_samples
        if not (history and self._then and (is_key or is_short or is_sampled)):
            return
        if len(self._now.files) < _CHANCE or self._names(seen.path):
            return
        uses = [f"-e{mark}{name}" for mark in ".\"'["] if is_key else ["-w", f"-e{name}"]
        endings = f"*{posixpath.splitext(seen.path)[1][:3]}*"
        if len(_files_with(history, seen.commit, endings, *uses)) <= (not is_key):
            yield "it may be a library's" if is_key else f"only {seen.path} ever used it"

    def _value_doubts(self) -> Iterator[str]:
        claim, seen = self._claim, self._seen
        is_data = f'"{claim.name}"' in self._wording.before[-len(claim.name) - 8 :]
        if is_data and not is_settings(seen.path):
            yield "the line may only show some data"
        is_one_word = claim.name.isalpha() and claim.name.islower()
        if seen.kind == "key" and is_one_word and not is_settings(seen.path):
            yield _NAMESAKE
        if self._finding.path != seen.path and self._now.has(seen.path):
            yield f"it left {seen.path}, and this may be another of that name"
        if seen.kind == "parameter" and "default" not in self._wording.sentence.lower():
            yield "that is only its default, and the line may say what to pass"
        is_local = re.match(r"\s*(?:const|let|var) [a-z]", self._line.text)
        if is_local and self._line.mode == "code":
            yield "the sample may choose a value of its own"

    def _dependency_doubts(self) -> Iterator[str]:
        claim, wording = self._claim, self._wording
        if claim.form == "server":
            self._repo.depend_on(_CLAUDES_SETTINGS)
            if f'"{claim.name}@' in self._now.text(_CLAUDES_SETTINGS):
                yield "a plugin of that name may provide it"
            for path in filter(is_settings, self._now.holders(claim.name)):
                text = self._now.text(path)
                if f'"{claim.name}":' in text and re.search("(?i)mcp_?servers", text):
                    yield f"{path} still has such a server"
        if claim.form != "package":
            return
        is_first = claim.subject.istitle() and _OPENS_A_SENTENCE.search(wording.before)
        is_plain_word = is_first and re.match(r" (?!for |is )[a-z]", wording.after)
        if is_plain_word and claim.subject not in proper_nouns(self._line.page[0]):
            yield "it may be a plain word"
        if _FETCHED.search(wording.before):
            yield "the command fetches it"
        own = re.compile(rf"\.?{re.escape(claim.name)}(?:rc|(?:rc|[.-]config)?\.\w+)")
        if settings := next(filter(own.fullmatch, self._now.by_name), None):
            yield f"there is still a {settings}"
        spellings = {claim.subject, claim.name, plain(claim.name).replace("-", "_")}
        if any(map(self._is_still_in_code, spellings)):
            yield "the code still names it"

    def _command_doubts(self) -> Iterator[str]:
        claim = self._claim
        if claim.form != "agent":
            return
        is_typed = self._wording.is_quoted or not self._wording.before.strip(" -*>")
        is_in_code = any(place.before.endswith("/") for place in places(self._now, claim.name))
        if not is_typed or is_in_code or claim.name in self._now.derive(_stems):
            yield _NAMESAKE

    def _flag_doubts(self) -> Iterator[str]:
        program = self._claim.bases[0] if self._claim.bases else None
        is_own = program is None or is_own_program(self._then or self._now, program)
        if not (is_own or self._names(self._seen.path)):
            yield f"it may be a flag of `{program}`"
        if program is None and self._memory.is_procedure and self._claim.name in _ANY_PROGRAMS:
            yield "any program may have such a flag"

    def _list_doubts(self) -> Iterator[str]:
        """A few names match some set by chance, and a list that lacks a member is not false."""
        claim, seen = self._claim, self._seen
        is_named = any(f"/{seen.path}".endswith("/" + base.strip("/")) for base in claim.bases)
        is_named = is_named or (bool(seen.owner) and self._names(seen.path))
        if claim.form != "count" and not (is_named or seen.owner.startswith(_CLOSED_SETS)):
            yield f"the line may not mean the set in {seen.path or 'the root'}"
        kept = {squeezed(item) for item in (self._finding.now or "").split(", ")}
        has_lost = not kept.issuperset(map(squeezed, seen.value.split("\n")))
        is_all = claim.form == "count" or (claim.form != "plain" and self._wording.opens_a_list)
        if not (is_all or has_lost):
            yield "the line may not mean to list them all"

    def _word_doubts(self) -> Iterator[str]:
        if self._is_still_in_code(self._claim.name):
            yield "the code still names it"

    def _is_still_in_code(self, name: str) -> bool:
        found = (place for place in places(self._now, name, _is_code) if not place.is_comment)
        return any(place.is_quoted or not place.is_in_a_string for place in found)

    def _names(self, path: str) -> bool:
        """Whether the document names that file."""
        name = posixpath.basename(path)
        return any(name in line.text for line in self._line.page)

    def _is_about_this_project(self) -> bool:
        """Unlike a skill that was copied in, it names the project or a path deep within it."""
        page, folder = self._line.page, f"{self._line.folder}/"
        text = squeezed(" ".join(line.raw for line in page))
        if any(name in text for name in self._now.derive(_project_names) if len(name) > 3):
            return True
        paths = {m.text.strip("/") for line in page for m in line.marked if "/" in m.text}
        paths = {path for path in paths if "/" in path and not path.startswith((".", folder))}
        then = self._then or self._now
        return any(then.kind_of(path) for path in sorted(paths)[:_MOST_LOOKED_AT])

    def _was_reworded_since(self) -> bool:
        """Whoever wrote the sentence anew after the loss may have known of it."""
        history, commit = self._repo.history, self._finding.commit
        if not (history and commit and self._seen.commit):
            return False
        said = words_of(self._wording.sentence)
        name = self._line.text[self._claim.start : self._claim.end]
        for when in (self._seen.commit, f"{commit}^"):
            tree = history.tree(when)
            if _says_much_the_same(tree.text(self._file), name, said):
                return False
            others = _files_with(history, when, "*.md*", f"-e{name}")[:_MOST_LOOKED_AT]
            if any(_says_much_the_same(tree.text(path), name, said) for path in others):
                return False
        return True


def _says_much_the_same(text: str, name: str, said: set[str]) -> bool:
    """Whether three-quarters of those words stand near the name. A small edit changes no claim."""
    reach = 2 * sum(map(len, said)) + 200
    for found in re.finditer(re.escape(name), text):
        start = text.rfind("\n", 0, max(found.start() - reach, 0)) + 1
        if 4 * len(said & words_of(text[start : found.end() + reach])) >= 3 * len(said):
            return True
    return False
