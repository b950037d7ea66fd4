"""Files and folders, named by a path, a pattern or a link."""

import math
import os
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from aimem.store.base.model import Finding
from aimem.store.documents.parse import BRANCHES
from aimem.store.verify.cache import digest
from aimem.store.verify.claims import (
    Line,
    Mention,
    follows_for_example,
    generic_files,
    is_example,
    sends_there,
)
from aimem.store.verify.commits import Past
from aimem.store.verify.manifests import is_manifest
from aimem.store.verify.moves import PathOutcome, is_sole_heir
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_inside, is_ours, is_product, is_sample

_FILE = re.compile(r"(?:[\w\])]\.[A-Za-z][A-Za-z0-9]{0,11}|(?:^|/)\.[a-z][\w-]+|[a-z]file)$")
_MODULE = re.compile(r"[a-z_]\w*(?:\.[a-z_]\w*)+")
_PLACEHOLDER = re.compile(
    r"(?i)[<>{}\[\] ]|path/to|\b(?:foo|bar|baz|example|xx+|name)[_/.-]|\b(?:my|your)"
)
_OUTPUT = re.compile(r"(?:>|\s-o|\s--out(?:put)?|\b(?:mkdir(?: -p)?|touch|rm(?: -\w+)?))[ =]*$")
_PUT_THERE = re.compile(r"(?i)\b(?:add|create|put|save|write) [\w ]{0,40}\b(?:in|under|to) `?$")
_THROWAWAY = re.compile(r"(?i)\b(?:temporary|scratch|throwaway)\b[^.;]* (?:in|under|to) `?$")
_PRODUCT_CUE = re.compile(r"(?i) (?:cli|tool|app|library|framework|runtime)\b")  # "The Next.js app"
_FOLDER_CUE = re.compile(r"` (?:folder|directory|dir)\b")
_MODULE_CUE = re.compile(r"` (?:module|package|crate)\b")
_LEADS = ("/", "cd ")  # Only after one of these is a plain word a path.
_CD = re.compile(r"\bcd +([\w./-]+)")
_IMPORTED = re.compile(r"""\b(?:from |import[ (]|require[ (]|mock\()["']$""")
# Those that an import leaves out.
_IMPLIED = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".vue", ".svelte", ".py", ".rb", ".lua")
_MODULES = (*_IMPLIED, ".rs", ".ex")
_SKILL_PARTS = ("scripts/", "references/", "assets/")  # In a skill, they mean those of any skill.
_MOST_NAMESAKES = 6
_WORDS = "words"  # The form of "client/server" in a sentence, which counts only as it stands.
_PROJECT = "project"  # A folder with a manifest, called by its name alone, wherever that lies.
_BARE = "bare"  # A file that is only spoken of, by its name alone. Nobody is sent to open it.
_PARTIAL = "partial"  # Written from no place that a reader would start at, so only its end counts.
_CHOICE = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_MOST_CHOICES = 100
_FIXED_PART = re.compile(r"(?:[^*{/]++/)*+")
_LINKS = {
    "inline": re.compile(r"\]\(<?(?:mdc:)?+([^\s()<>#?:]{1,300}+)(?!:)"),
    "defined": re.compile(r"^ {0,3}\[[^\]^]{1,200}+\]: ++([^\s<>#?:]{1,300}+)(?!:)"),
    "import": re.compile(r"(?<![^\s(*])@((?:[\w./-]){1,300}\.\w{1,8})\b(?!/)"),
    "wiki": re.compile(r"\[\[([\w ./-]{1,200}+)(?:[|#][^\]]{0,200}+)?\]\]"),
}


def working_folders(line: Line, start: int) -> tuple[str, ...]:
    """Where an earlier `cd` has left a command, then the line's own bases."""
    earlier = [other.text for other in line.sample[:40] if other.number < line.number]
    moves = _CD.findall("\n".join([*earlier, line.text[max(start - 200, 0) : start]]))
    return (*(folder.strip("/") for folder in moves[-1:]), *line.bases)


def candidates(written: str, claim: Claim) -> Iterator[tuple[str, str]]:
    """Each base that the path may be written from, and the path from the root that gives."""
    home = "" if posixpath.isabs(claim.folder) or ":" in claim.folder else claim.folder
    above = [home.rsplit("/", up)[0] for up in range(home.count("/") + 1)] if home else []
    if written.startswith("/"):
        bases = [""]
    else:
        nested = [posixpath.join(top, base) for base in claim.bases for top in (home, "")]
        bases = [*nested, *above, ""]
    for base in dict.fromkeys(bases):
        if is_inside(path := posixpath.normpath(posixpath.join(base, written.lstrip("/")))):
            yield base, path


def find_path(written: str, claim: Claim, tree: Tree) -> Resolution | None:
    """`name` is the base that it was written from; `value` lists namesakes that fit as well."""
    written = written.replace("\\", "/")
    is_folder = written.endswith("/")
    for rank, (base, path) in enumerate(candidates(written, claim)):
        if path in tree.folders or (path in tree.files and not is_folder):
            seen = Resolution(path, name=base, loose=rank > 0 and "/" not in written.strip("/"))
            is_above = base and claim.folder.startswith(f"{base}/") and written[0] != "."
            return seen._replace(kind=_PARTIAL) if is_above else seen
    tail = written.removeprefix("./").strip("/")
    if claim.form in ("exact", _WORDS) or written.startswith(("/", "..")):
        return None
    for base in (*claim.bases, ""):
        found = [
            path
            for path in tree.ending_in(posixpath.join(base, tail))
            if is_ours(path) and (path in tree.folders or not is_folder)
            if not is_sample(path.removesuffix(posixpath.join(base, tail)))
        ]
        near = (claim.folder, *claim.bases)
        found = [path for path in found if any(n and f"{n}/" in path for n in near)] or found
        if 0 < len(found) <= _MOST_NAMESAKES:
            return Resolution(found[0], value="\n".join(found[1:]), form="tail", loose=True)
    return None


def _find_import(claim: Claim, tree: Tree) -> Resolution | None:
    """Never by its tail alone, as `api/users` is more often a route than `src/api/users.ts`."""
    written = claim.subject
    if claim.form != _WORDS and "/" in written and written == written.strip("/"):
        for base, stem in candidates(written, claim):
            if path := next((stem + end for end in _IMPLIED if stem + end in tree.files), None):
                return Resolution(path, name=base, form="import")
    return None


def _modules(name: str, tree: Tree) -> list[str]:
    found = (path for ending in ("", *_MODULES) for path in tree.by_name.get(name + ending, ()))
    return [p for p in found if is_ours(p) and is_product(p) and (p in tree.folders or "." in p)]


def respell(written: str, seen: Resolution, new: str, repo: RepoState) -> str | None:
    """The new path, written as the old one was. None if it is the context that needs changing."""
    if seen.kind == _PROJECT:
        return posixpath.basename(new)
    if seen.form == "short":
        return posixpath.splitext(posixpath.basename(new))[0]
    if seen.form == "module":
        depth = seen.path.count("/") - written.count(".")
        return ".".join(new.removesuffix(".py").split("/")[depth:]) if new[-3:] == ".py" else None
    if seen.form == "import":
        stem, ending = posixpath.splitext(new)
        return respell(written, seen._replace(form=""), stem, repo) if ending in _IMPLIED else None
    plain = written.replace("\\", "/")
    slash = "/" if plain.endswith("/") or (new in repo.now.folders and _FILE.search(plain)) else ""
    base = seen.name
    if seen.form == "tail":
        base = seen.path.removesuffix(plain.removeprefix("./").strip("/")).rstrip("/")
    if plain.startswith("..") or seen.form == "link":
        spelled = posixpath.relpath(f"/{new}", f"/{base}")
    elif not base or new.startswith(f"{base}/"):
        spelled = new.removeprefix(f"{base}/")
    else:
        return None
    # An entry of a tree, or one that is known by its name, is not to grow into a path.
    if seen.form in ("drawn", "tail") and "/" in spelled and "/" not in plain.strip("/"):
        return None
    start = next((s for s in ("./", "/") if plain.startswith(s) and spelled[:2] != ".."), "")
    return (start + spelled + slash).replace("/", "\\" if "\\" in written else "/")


def lost(kind: str, subject: str, seen: Resolution, outcome: PathOutcome) -> Finding:
    return Finding(
        kind,
        subject,
        "moved" if outcome.now else "gone",
        now=outcome.now,
        evidence=outcome.evidence,
        commit=outcome.commit,
        path=outcome.now or outcome.last or seen.path,
    )


class Paths(Resolver):
    kind = "path"

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.mentions:
            is_word = mention.text.isalpha() and not (mention.quoted or line.mode == "tree")
            is_cued = mention.text.endswith("file") or line.raw.endswith(_LEADS, 0, mention.start)
            if is_word and not is_cued:
                continue
            # What follows a path, such as `:Symbol` or `::test_name`, is another resolver's.
            written = mention.text.partition(":")[0].partition("#")[0].removesuffix("/...")
            mention = Mention(written, *mention[1:])
            if (form := self._form(line, mention)) and written not in generic_files(line.page[0]):
                bases = working_folders(line, mention.start)
                before = line.text[max(mention.start - 80, 0) : mention.start]
                # Any project may have a `scripts/`, and whoever adds to it makes it anew.
                is_made = re.fullmatch(r"[\w.-]+/", written) and _PUT_THERE.search(before)
                may_be_empty = is_made or (_THROWAWAY.search(before) and not _FILE.search(written))
                is_needed = not (may_be_empty or is_example(line.lead, line.text, mention.start))
                span = (mention.start, mention.end)
                claim = self._claim(line, *span, form=form, is_needed=is_needed, bases=bases)
                if _is_a_label(line, mention):
                    claim = claim._replace(role=_PARTIAL)
                elif _is_a_bare_name(line, mention):
                    claim = claim._replace(role=_PROJECT if sends_there(before) else _BARE)
                yield claim

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        return self._find(claim, tree) or _find_import(claim, tree)

    def _find(self, claim: Claim, tree: Tree) -> Resolution | None:
        if claim.form == "short":
            found = _modules(claim.subject, tree)
            return Resolution(found[0], form="short") if len(found) == 1 else None
        seen = find_path(claim.subject, claim, tree)
        if seen and claim.form == "drawn":
            return seen._replace(form=seen.form or "drawn")
        if seen and claim.role == _PARTIAL:
            return seen._replace(kind=_PARTIAL)
        if seen and claim.role in (_PROJECT, _BARE) and _is_a_project(seen.path, tree):
            return seen._replace(kind=_PROJECT)
        if seen and claim.role == _BARE and seen.path in tree.files:
            return seen._replace(kind=_BARE)
        if not seen and claim.form == "module":
            stem = claim.subject.replace(".", "/")
            found = tree.ending_in(f"{stem}.py") + tree.ending_in(f"{stem}/__init__.py")
            if len(found) == 1:
                return Resolution(found[0].removesuffix("/__init__.py"), form="module")
        return seen

    def digest(self, seen: Resolution, tree: Tree) -> str:
        content = tree.content(seen.path)
        return "" if content is None else digest(content)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        name = re.split(r"[/\\]", unquote(claim.subject).rstrip("/"))[-1]
        stem = name.rpartition(".")[2] if claim.form == "module" else name
        endings = ("", ".md", *_MODULES)
        return any(map(past.has_come_or_gone, [name, *(stem + ending for ending in endings)]))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        paths = [seen.path, *filter(None, seen.value.split("\n"))]
        if seen.form == "module":
            stem = seen.path.removesuffix(".py")
            paths += [stem, f"{stem}.py"]
        if seen.form == "import":
            paths += [posixpath.splitext(seen.path)[0] + ending for ending in ("", *_IMPLIED)]
        if not _proof(seen.path, repo):
            # The name of a module says nothing of where it is, nor does one that many files share.
            paths += _modules(subject, repo.now) if seen.form == "short" else []
            paths += repo.now.ending_in(subject) if seen.value and "/" not in subject else []
        for path in paths:
            if proof := _proof(path, repo):
                repo.depend_on_presence(proof)
                return self._holds(subject, path)
        outcomes = [repo.outcome(seen, path) for path in paths[: 1 + len(seen.value.split())]]
        tail = "/" + subject.removeprefix("./").strip("/")
        for outcome in outcomes if seen.form == "tail" or seen.kind in (_PROJECT, _PARTIAL) else ():
            if outcome.now and f"/{outcome.now}".endswith(tail):  # This still names it.
                return self.judge(subject, Resolution(outcome.now), repo)
        if seen.kind == _BARE and (place := _went_deeper(seen.path, outcomes[0].now, repo.now)):
            return self.judge(subject, Resolution(place), repo)
        outcome = next((outcome for outcome in outcomes if outcome.now), outcomes[0])
        if not outcome.now and seen.form != "ignored" and repo.now.ignores(seen.path):
            evidence = "git now ignores it, so it may be generated"
            return Finding(self.kind, subject, "unchecked", evidence=evidence)
        finding = lost(self.kind, subject, seen, outcome)
        if not (outcome.now and outcome.certain and len(outcomes) == 1):
            return finding
        if seen.kind == _PROJECT or is_sole_heir(seen.path, outcome.now, repo.then(seen), repo.now):
            return finding._replace(replacement=respell(subject, seen, outcome.now, repo))
        return finding

    def never_seen(self, claim: Claim, repo: RepoState) -> Finding | None:
        written = claim.subject
        if claim.form != "sure" or _PLACEHOLDER.search(written) or "/" not in written:
            return None
        paths = [path for _, path in candidates(written, claim)]
        rooted = [path for path in paths if repo.now.is_on_disk(posixpath.dirname(path))]
        for path in rooted:
            repo.depend_on(path)
        if not rooted or any(map(repo.now.is_on_disk, paths)) or repo.now.ignores(rooted[0]):
            return None
        return Finding(self.kind, written, "unfound", path=rooted[0])

    def _form(self, line: Line, mention: Mention) -> str | None:
        text = mention.text.replace("\\", "/") if mention.quoted else mention.text
        if len(text) < 2 or text[0] in "~$@-" or "*" in text or "{" in text or not text.strip("./"):
            return None
        if text in _SKILL_PARTS and "/skills/" in line.folder:
            return None
        if not mention.quoted and line.text.startswith("/`", mention.end - 1):  # "event/`Reply`"
            return None
        before = line.text[max(mention.start - 20, 0) : mention.start]
        is_file, has_slash = _FILE.search(text), "/" in text
        if before.endswith("](") or (
            (mention.quoted or line.mode != "prose") and _OUTPUT.search(before)
        ):
            return None
        if line.follows_a_variable(mention.start):  # Like a drawn one, it cannot leave its base.
            return "drawn"
        if (
            line.mode == "tree"
            and mention.start < 200
            and not line.text[: mention.start].strip(BRANCHES)
        ):
            return "drawn"
        is_code = mention.quoted or line.mode != "prose"
        if is_code and _MODULE.fullmatch(text) and before.endswith(("from ", "import ")):
            return "module"
        if line.mode == "code" and mention.start < line.comment_start:
            # Any other string is the sample's own data.
            is_data = line.is_literal(mention.start, mention.end)
            is_path = (is_file and not is_data) or _IMPORTED.search(before)
            return "exact" if is_path and has_slash and not text.startswith((".", "/")) else None
        if text.startswith("/"):  # Most are routes, or lie outside the repository.
            return "exact" if is_file or (mention.alone and text.endswith("/")) else None
        if _MODULE.fullmatch(text) and (mention.alone or before.endswith("-m ")):
            return "module"
        if not (is_code or has_slash) and _PRODUCT_CUE.match(line.text, mention.end):
            return None
        if is_file:
            is_sure = mention.alone and not follows_for_example(line.text, mention.start)
            return "sure" if is_sure else "tail"
        if has_slash:
            is_marked = mention.alone or text.endswith("/") or text.count("/") > 1
            return "tail" if is_marked else "exact" if is_code else _WORDS
        if mention.alone and _FOLDER_CUE.match(line.text, mention.end):
            return "tail"
        if mention.alone and text.islower() and _MODULE_CUE.match(line.text, mention.end):
            return "short"
        is_name = mention.alone and (text.isupper() or "-" in text)
        return "exact" if is_name or before.endswith("cd ") else None


def _is_a_label(line: Line, mention: Mention) -> bool:
    """As in `[a.md](docs/a.md)`, where it is the link that says where the file is."""
    return "/" not in mention.text and line.text[mention.end :].lstrip("`").startswith("](")


def _is_a_bare_name(line: Line, mention: Mention) -> bool:
    """Unlike a path, or a command's argument, which must be right from where it is run."""
    if "/" in mention.text or "\\" in mention.text or line.text.endswith("cd ", 0, mention.start):
        return False
    if line.mode == "prose":
        return mention.alone or not mention.quoted
    return mention.start > line.comment_start or not line.is_a_command


def _went_deeper(old: str, new: str | None, tree: Tree) -> str | None:
    """The new path, if the name alone still leads there from where the file was."""
    folder, name = posixpath.split(old)
    below = [path for path in tree.ending_in(name) if path.startswith(folder and f"{folder}/")]
    return new if below == [new] else None


def _is_a_project(folder: str, tree: Tree) -> bool:
    files = tree.under(folder) if folder in tree.folders else ()
    return any(posixpath.dirname(path) == folder and is_manifest(path) for path in files)


def _proof(path: str, repo: RepoState) -> str | None:
    """A file that shows the path to be there. A folder of nothing but ignored files is not."""
    if repo.now.is_file(path) or path in repo.now.files:
        return path
    real = repo.now.real_path(path)  # As `.claude/skills` is often a link to `.agents/skills`.
    if real not in repo.now.folders:
        return None
    return path + min(repo.now.under(real)).removeprefix(real)


# Patterns such as `src/**/*.test.ts` and `docs/{api,cli}.md`. One match is enough.


def _fixed_part(pattern: str) -> str:
    found = _FIXED_PART.match(pattern)
    return found[0].rstrip("/") if found else ""


def _matching(pattern: str, tree: Tree) -> list[str]:
    """People write `*` loosely, so it may cross a slash. Brackets are part of a name."""
    # Slow to import, and few notes have a pattern.
    from wcmatch import fnmatch

    loose = pattern.replace("**/", "*").replace("[", "[[]")
    flags = fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.FORCEUNIX
    is_small = math.prod(choice.count(",") + 1 for choice in _CHOICE.findall(loose)) < _MOST_CHOICES
    files = tree.under(_fixed_part(pattern)) if is_small and ".." not in loose else []
    return fnmatch.filter(files, [loose, f"{loose}/*"], flags=flags, limit=0) if files else []


def _first_match(pattern: str, tree: Tree) -> str | None:
    return min(_matching(pattern, tree), default=None)


class Globs(Resolver):
    kind = "glob"

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.marked:
            is_pattern = "*" in mention.text or _CHOICE.search(mention.text)
            is_plain = " " not in mention.text and line.mode != "code"
            # Without a folder, as in `*.md`, it speaks of a kind of file and not of any that exist.
            if is_pattern and is_plain and _fixed_part(mention.text).strip("."):
                bases = working_folders(line, mention.start)
                yield self._claim(line, mention.start, mention.end, bases=bases)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        for base, pattern in candidates(claim.subject, claim):
            if _fixed_part(pattern) in tree.folders and (match := _first_match(pattern, tree)):
                return Resolution(match, name=base, value=pattern)
        return None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return past.has_come_or_gone(_fixed_part(claim.subject).rpartition("/")[2])

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        still_there = seen.path if repo.now.is_file(seen.path) else None
        if match := still_there or _first_match(seen.value, repo.now):
            repo.depend_on_presence(match)
            return self._holds(subject, match)
        folder = _fixed_part(seen.value)
        real = repo.now.real_path(folder)
        linked = real + seen.value.removeprefix(folder)
        if real != folder and (match := _first_match(linked, repo.now)):
            repo.depend_on_presence(folder + match.removeprefix(real))
            return self._holds(subject, match)
        is_emptied = repo.now.has(folder)
        outcome = repo.outcome(seen, seen.path if is_emptied else folder)
        home = outcome.now
        if home and is_emptied:  # The files have left a folder that is still there.
            tail = seen.path.removeprefix(folder)
            home = home.removesuffix(tail) if home.endswith(tail) else None
        pattern = f"{home}{seen.value.removeprefix(folder)}"
        if home and (match := _first_match(pattern, repo.now)):
            before = _matching(seen.value, outcome.broke.before) if outcome.broke else []
            after = _matching(pattern, outcome.broke.after) if outcome.broke else []
            moved = Finding(self.kind, subject, "moved", pattern, evidence=outcome.evidence)
            spelled = pattern.removeprefix(f"{seen.name}/") if outcome.certain else None
            if len(before) != len(after):  # They lie among others, so no pattern means just them.
                moved = moved._replace(now=home, evidence=f"its files were {outcome.evidence}")
                spelled = None
            return moved._replace(commit=outcome.commit, path=match, replacement=spelled)
        evidence = f"nothing matches; {seen.path} went {when(outcome.broke)}"
        gone = Finding(self.kind, subject, "gone", evidence=evidence)
        return gone._replace(commit=outcome.commit, path=seen.path)


def _target(claim: Claim) -> str:
    target = unquote(claim.subject)
    return f"{target}.md" if claim.form == "wiki" and not target.endswith(".md") else target


class Links(Paths):
    kind = "link"

    def claims(self, line: Line) -> Iterator[Claim]:
        for form, pattern in _LINKS.items() if line.mode == "prose" else ():
            for found in pattern.finditer(line.text):
                if not any(span.start <= found.start() < span.end for span in line.spans):
                    yield self._claim(line, *found.span(1), form=form)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        target = _target(claim)
        if os.path.isabs(claim.folder):  # An agent's own folder, which has no history.
            path = os.path.normpath(os.path.join(claim.folder, target))
            if os.path.exists(path):
                return Resolution(path, form="outside")
        for base, path in candidates(target, claim):
            if tree.has(path):
                return Resolution(path, name=base, form="link")
        return None

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        if seen.form == "outside":
            repo.depend_on(seen.path)
            if repo.now.is_on_disk(seen.path):
                return Finding(self.kind, subject, "ok")
            return Finding(self.kind, subject, "gone", evidence="no longer on disk")
        finding = super().judge(subject, seen, repo)
        if finding.replacement is None:
            return finding
        is_wiki = seen.path.endswith(".md") and not subject.endswith(".md")
        spelled = finding.replacement.removesuffix(".md") if is_wiki else finding.replacement
        return finding._replace(replacement=spelled if is_wiki else quote(spelled, safe="/@[]+"))

    def never_seen(self, claim: Claim, repo: RepoState) -> Finding | None:
        target = _target(claim)
        path = os.path.normpath(os.path.join(claim.folder, target))
        if not target.endswith((".md", ".mdc")) or target.startswith("/"):
            return None
        repo.depend_on(path)
        is_outside = os.path.isabs(path)
        if repo.now.is_on_disk(path) or (not is_outside and repo.now.ignores(path)):
            return None
        # An agent's index lists only files that it wrote, whereas a wiki link may look ahead.
        if is_outside and claim.form == "inline":
            return Finding(self.kind, claim.subject, "gone", evidence="there is no such file")
        return Finding(self.kind, claim.subject, "unfound", evidence="the link leads nowhere")
