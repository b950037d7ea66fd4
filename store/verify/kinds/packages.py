"""Packages and tools that a manifest declares, and their versions. A lock file does not count."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line, Mention, is_negated
from aimem.store.verify.commits import Past
from aimem.store.verify.ecosystems import Requirement, Unreadable
from aimem.store.verify.facts import without_comments
from aimem.store.verify.manifests import Manifest, names_images, plain, spellings
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_product, is_sample, is_searched, is_test

Declared = tuple[str, Requirement]

_PACKAGE = re.compile(r"(@?[A-Za-z][\w./-]{1,80}+)(?:(?<=\w)@.*)?")
_CUE_BEFORE = re.compile(
    r"(?i)(?:\b(?:with|us(?:es?|ing)|via|through|by|on|prefer|and)|:\**) \W{0,2}$"
)
_CUE_AFTER = re.compile(
    r"\W{0,2} (?:library|crate|gem|package|framework|module|plugin|for|is the)\b"
)
_LIKENED = re.compile(
    r"(?i)\b(?:(?:un)?like|similar to|inspired by|as in|such as|e\.g\.,?) \W{0,2}$"
)
_OBJECT = re.compile(r" (?:the|an?|your|all|each|every|it|this)\b")  # It follows a verb.
_MID_SENTENCE = re.compile(r"(?:[a-z,:(+`]\W{0,2} \W{0,2}|\*\*|\(|^\W*)$")
_MACHINE = re.compile(r"(?:ubuntu|macos|windows)-(?:latest|\d[\w.-]*)")
# Packages have taken these names, but in a sentence they are nearly always just words.
ENGLISH = frozenset(
    """api app args assert async base build cache cli client code color colors common config console
    context core coverage crypto csv data debug diff directories docs env error errors events file
    files format fs git github glob go google hooks html http ignore image install io java json lint
    log logger logging markdown mcp mock net node once open os parser path process prompts python
    regex request require ruby rust schema sdk server shell sql stream sync sys table
    template term test testing tests text time toml tools types ui url util utils version web which
    xml yaml""".split()  # noqa: SIM905
)
# A tool that has left the manifests may be installed or run from one of these instead.
_RUNS_TOOLS = re.compile(
    r"(?i)(?:^|/)(?:makefile|justfile|dockerfile|brewfile|taskfile|\.pre-commit-config|tox\.ini"
    r"|noxfile|\.github/(?:workflows|actions)/)|\.(?:nix|sh|mk|gradle|kts)$"
)
# A server outlives its client library for as long as one of these runs it.
_DEPLOYS = re.compile(
    r"(?i)(?:^|/)(?:deploy\w*+|k8s|kubernetes|helm|charts?|manifests|infra\w*+)/.*\.ya?ml$|\.tf$"
)
_ONLY_VERSIONS = ("floor", "image", "ci")
_IMPORT = r"""(?m)(?:^\s*+(?:import |from |use |using |require ["'])|(?:\bfrom |require\()["'])"""

_STATED = re.compile(
    r"(?<![\w./@-])(?P<name>\.NET|C\+\+|C#|@?[A-Za-z][\w./-]{1,60}+)[`*]{0,3}"
    r"(?: [Vv]ersion[`*]{0,2})?(?::[`*]{0,2} | is | \(| ?(?=[>=≥^~@])| |(?<=\+\+))"
    r"[`*]{0,2}(?P<sign>>= ?|≥ ?|== ?|[@^~])?v?"
    r"(?P<number>\d{1,4}(?:\.\d{1,4}){0,2}+)(?![\w%-]|\.\d)"
    r"(?P<more>\+|(?=[`*]{0,2} (?:or|and) (?:later|newer|higher|above|up)))?"
)
# "Since Go 1.22" and "React 18 introduced" stay true whichever version is in use.
_HISTORY_BEFORE = re.compile(
    r"(?i)\b(?:since|before|until|prior to|as of|(?:added|fixed|new) in) \W*$"
)
_HISTORY_AFTER = re.compile(
    r"[`*]{0,2} (?:introduced|added|removed|dropped|deprecated|changed|broke)"
)
# "Prefer iOS 17+ APIs" says what to reach for, and not what is supported.
_PREFERRED = re.compile(r"(?i)\b(?:prefer|favou?r|consider)(?: [a-z]++){0,3} \W{0,3}$")
# What CI or a container happens to run says least about what the project needs.
_INCIDENTAL = ("image", "ci")
_PRECEDENCE = {"floor": 0, "image": 2, "ci": 3}
_NUMBER = re.compile(r"\d+(?:\.\d+)*")


def manifest_of(tree: Tree, path: str) -> Manifest:
    """Raises `Unreadable` for one that is broken."""
    if not (manifest := tree.manifest(path)).readable:
        raise Unreadable
    return manifest


def _names(requirement: Requirement) -> frozenset[str]:
    return _names_of(requirement.name, requirement.role)


@lru_cache(maxsize=2**12)  # Each version of a manifest names much the same.
def _names_of(name: str, role: str) -> frozenset[str]:
    if role == "server":  # It goes by what it serves: `sentry-mcp` is "the Sentry MCP".
        return spellings(name).union(name.lower().split("-")) - {"mcp", "server"}
    return frozenset([plain(name)]) if role in ("action", "runner") else spellings(name)


def declarations(tree: Tree) -> dict[str, list[Declared]]:
    """Every manifest's requirements by each of their names, nearest the root first."""
    declared: dict[str, list[Declared]] = {}
    for path in tree.manifests:
        for requirement in tree.manifest(path).requirements:
            for name in _names(requirement):
                declared.setdefault(name, []).append((path, requirement))
    return declared


def own_packages(tree: Tree) -> dict[str, str]:
    """The manifest of each of the tree's own packages, by its whole name and by its last part."""
    own = [(name, path) for path in tree.manifests for name in tree.manifest(path).packages][::-1]
    return {name.rpartition("/")[2]: path for name, path in own} | dict(own)


def _declared_in(tree: Tree, path: str, name: str) -> list[Requirement]:
    return [each for each in manifest_of(tree, path).requirements if name in _names(each)]


def _by_name(manifest: Manifest) -> dict[str, list[Requirement]]:
    named: dict[str, list[Requirement]] = {}
    for requirement in manifest.requirements:
        for name in _names(requirement):
            named.setdefault(name, []).append(requirement)
    return named


def _formerly(past: Past, name: str, spelled: str) -> list[Requirement]:
    """Its requirements in those earlier manifests that have lost a line with those words."""
    return [r for each in past.from_manifests(spelled, _by_name) for r in each.get(name, ())]


def _is_a(form: str, requirement: Requirement) -> bool:
    if form in ("server", "runner") or requirement.role in ("server", "runner"):
        return requirement.role == form
    return True


class Dependencies(Resolver):
    kind = "dependency"

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.mentions:
            if (found := _PACKAGE.fullmatch(mention.text)) is None:
                continue
            name = Mention(found[1], mention.start)
            if form := self._form(name, line):
                files = (m.text for m in line.marked if m.text.endswith((".yml", ".yaml")))
                bases = tuple(files) if form == "runner" else ()
                yield self._claim(
                    line, name.start, name.end, form=form, name=found[1].lower(), bases=bases
                )

    def words(self, name: str) -> list[str]:
        return re.findall(r"\w+", _module(name))[:1]

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """`value` is "here" for a CI machine that the line says is used in that very workflow."""
        found = [
            path
            for path, requirement in tree.derive(declarations).get(plain(claim.name), ())
            if _is_a(claim.form, requirement) and requirement.role not in _ONLY_VERSIONS
        ]
        if named := [path for path in found if path.endswith(claim.bases[:1])]:
            return Resolution(named[0], claim.name, value="here", form=claim.form)
        # What is used elsewhere may have been used there once.
        is_loose = bool(claim.bases)
        return Resolution(found[0], claim.name, form=claim.form, loose=is_loose) if found else None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return bool(past.derive(_formerly, plain(claim.name), claim.name))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        now, name = repo.now, plain(seen.name)
        repo.depend_on(seen.path)
        if own := _declared_in(now, seen.path, name):
            return self._holds(subject, seen.path, own[0].line)
        if not seen.value and (place := self._home(seen, now)):
            repo.depend_on(place[0])
            return self._holds(subject, *place)
        change = repo.breaking_change(seen, lambda tree: _declared_in(tree, seen.path, name))
        gone = Finding(self.kind, subject, "gone", evidence=f"left {seen.path} {when(change)}")
        gone = gone._replace(commit=change and change.commit, path=seen.path)
        if seen.form == "runner":
            system = seen.name.partition("-")[0]
            machines = (r for r in now.manifest(seen.path).requirements if r.role == "runner")
            if heir := next((r for r in machines if r.name.startswith(system)), None):
                return gone._replace(status="moved", now=heir.name, path_line=heir.line)
        return gone

    def _home(self, seen: Resolution, now: Tree) -> tuple[str, int] | None:
        name = plain(seen.name)
        for other, declared in now.derive(declarations).items():
            # `rubocop-shopify` brings RuboCop along.
            is_kin = other == name or other.startswith(f"{name}-") or other.endswith(f"-{name}")
            is_kin |= seen.form == "server" and name.replace("-", "") in other.replace("-", "")
            # And `github.com/nats/jwt` is by the makers of NATS.
            is_kin |= not other.startswith("@") and other.split("/")[1:-1][:1] == [name]
            for path, requirement in declared if is_kin else ():
                if _is_a(seen.form, requirement):
                    return path, requirement.line
        if seen.form in ("server", "runner"):
            return None
        # It is a package of the workspace, or has been taken into the repository.
        if own := now.derive(own_packages).get(seen.name) or now.derive(_own_files).get(name):
            return own, 0
        word = re.compile(rf"(?<![\w]){re.escape(seen.name)}(?![\w-])")
        # The code may get it by way of another package.
        imported = re.compile(rf"""{_IMPORT}{re.escape(_module(seen.name))}[ .:;/'"\n]""")
        holders = [path for first in self.words(seen.name) for path in now.holders(first)]
        searches = [(path, word) for path in now.derive(_tool_files)]
        searches += [(path, word) for path in holders if _DEPLOYS.search(path) and is_product(path)]
        searches += [(path, imported) for path in holders if not is_sample(path)]
        for path, pattern in searches:
            is_there = pattern.search(text := now.text(path))
            if is_there and (found := pattern.search(without_comments(path, text))):
                return path, text.count("\n", 0, found.end() - 1) + 1
        return None

    def _form(self, mention: Mention, line: Line) -> str | None:
        text = mention.text
        before = line.text[max(mention.start - 24, 0) : mention.start]
        after = line.text[mention.end : mention.end + 24]
        if line.mode == "code" and mention.start < line.comment_start:
            return None
        if after.lstrip("`*").startswith(" MCP"):
            return "server"
        if text.lower() in ENGLISH:
            return None
        is_program = line.mode == "shell" and before.strip() in ("", "$")
        is_program |= before.endswith(("npx ", "exec ", "uv run ", "poetry run ", "`"))
        is_odd = not text.isalpha() or not (text.islower() or text.istitle())
        is_proper = text.istitle() and _MID_SENTENCE.search(before) and not _OBJECT.match(after)
        is_named = is_program or is_odd or is_proper
        if not (is_named or _CUE_AFTER.match(after) or _CUE_BEFORE.search(before)):
            return None
        if _LIKENED.search(before) or is_negated(line.text, mention.start):
            return None
        return "runner" if _MACHINE.fullmatch(text) else "package"


def _module(name: str) -> str:
    return name if name.startswith("@") else name.replace("-", "_")


def _tool_files(tree: Tree) -> list[str]:
    return sorted(filter(_RUNS_TOOLS.search, tree.files))[:300]


def _own_files(tree: Tree) -> dict[str, str]:
    """Folders and the product's code, by name."""
    files = (path for path in tree.files if is_searched(path) and not is_test(path))
    stems = {
        plain(posixpath.basename(path).rpartition(".")[0] or path): path for path in sorted(files)
    }
    return stems | {plain(name): paths[0] for name, paths in tree.by_name.items()}


def _declared(requirement: Requirement, stated: str) -> str | None:
    """The requirement's version, to no more places than the statement gives."""
    version = requirement.version
    found = None if version.startswith(("<", "!", "$")) else _NUMBER.search(version)
    return ".".join(found[0].split(".")[: stated.count(".") + 1]) if found else None


def _agrees(requirement: Requirement, stated: str) -> bool:
    declared = _declared(requirement, stated)
    return declared is not None and f"{stated}.".startswith(f"{declared}.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _alternatives(seen: Resolution, now: Tree, was_incidental: bool) -> list[Declared]:
    """What else may give the version. The Redis image and the Redis client are numbered apart."""
    declared = now.derive(declarations).get(seen.name, ())
    if not was_incidental:
        return [(path, r) for path, r in declared if r.role not in _INCIDENTAL]
    # Another image may serve another purpose, so it can bear the statement out but not correct it.
    return [(path, r) for path, r in declared if r.role != "package" and _agrees(r, seen.value)]


def _is_the_same(requirement: Requirement, seen: Resolution, repo: RepoState) -> bool:
    """`@shop/lint` goes by "Shop" too, but is numbered apart from `shop` and from `@shop/ui`."""
    if requirement.role != "package" or plain(requirement.name) == seen.name:
        return True
    then = repo.then(seen)
    meant = _declared_in(then, seen.path, seen.name) if then else []
    return any(r.name == requirement.name and _agrees(r, seen.value) for r in meant)


class Versions(Resolver):
    kind = "version"

    def claims(self, line: Line) -> Iterator[Claim]:
        for found in _STATED.finditer(line.text) if line.mode != "code" else ():
            before = line.text[max(found.start() - 50, 0) : found.start()]
            if _HISTORY_BEFORE.search(before) or _HISTORY_AFTER.match(line.text, found.end()):
                continue
            is_floor = found["more"] is not None or (found["sign"] or "").startswith((">", "≥"))
            if is_floor and _PREFERRED.search(before):
                continue
            yield self._claim(
                line,
                *found.span("number"),
                subject=re.sub(r"[`*(]", "", found[0]),
                form="floor" if is_floor else "",
                name=f"{plain(found['name'])} {found['number']}",
            )

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        name, stated = claim.name.split()
        known = tree.derive(declarations).get(name, ())
        # That CI runs on a version does not make it the oldest that works.
        declared = [d for d in known if not (claim.form and d[1].role == "ci")]
        # A package's own file speaks of that package, whatever its neighbours use.
        if not claim.folder.startswith("."):
            declared = [d for d in declared if d[0].startswith(f"{claim.folder}/")] or declared
        if not (agreeing := [each for each in declared if _agrees(each[1], stated)]):
            return None
        path, _ = min(agreeing, key=lambda declared: _PRECEDENCE.get(declared[1].role, 1))
        # A package that has not caught up yet may agree by chance.
        is_loose = len(agreeing) < len(declared)
        return Resolution(path, name, value=stated, form=claim.form, loose=is_loose)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        name, stated = claim.name.split()
        return any(_agrees(r, stated) for r in past.derive(_formerly, name, stated))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, stated = repo.now, seen.value
        repo.depend_on(seen.path)
        declared = [(seen.path, r) for r in _declared_in(now, seen.path, seen.name)]
        if not any(_agrees(requirement, stated) for _, requirement in declared):
            was_incidental = names_images(seen.path)
            everywhere = _alternatives(seen, now, was_incidental)
            home = posixpath.dirname(seen.path)
            beside = [d for d in everywhere if posixpath.dirname(d[0]) == home and not seen.form]
            declared = [*declared, *(everywhere if was_incidental else beside)] or everywhere
        versions = [(path, r, v) for path, r in declared if (v := _declared(r, stated))]
        has_floor = any(requirement.role == "floor" for _, requirement, _ in versions)
        for path, requirement, version in versions:
            # "React 18+" stays true of React 19, but "Go 1.24+" is false once 1.25 is needed.
            is_met = seen.form and not has_floor and ">" not in requirement.version
            if _agrees(requirement, stated) or (is_met and _numbers(version) > _numbers(stated)):
                repo.depend_on(path)
                return self._holds(subject, path, requirement.line)
        versions = [v for v in versions if v[1].role == "floor" or not (seen.form and has_floor)]
        if not (versions := [v for v in versions if _is_the_same(v[1], seen, repo)]):
            return None
        path, requirement, version = versions[0]

        def held(tree: Tree) -> bool:
            found = (r for p in {seen.path, path} for r in _declared_in(tree, p, seen.name))
            return any(_agrees(requirement, stated) for requirement in found)

        change = repo.breaking_change(seen, held)
        # That an older version is let in does not show that what the line says holds of it.
        is_lowered = _numbers(version) < _numbers(stated)
        is_certain = not is_lowered and all(other == version for *_, other in versions)
        return Finding(
            self.kind,
            subject,
            "moved",
            now=version.join(subject.rsplit(stated, 1)),
            evidence=f"changed in {path} {when(change)}",
            commit=change.commit if change else None,
            path=path,
            path_line=requirement.line or None,
            replacement=version if is_certain else None,
        )
