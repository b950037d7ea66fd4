"""Packages and toolchains that a manifest declares, and their versions."""

import posixpath
import re
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line, Mention, is_negated
from aimem.store.verify.code import places, places_in, words_in
from aimem.store.verify.commits import Past
from aimem.store.verify.formats import (
    Requirement,
    declarations,
    declared_in,
    former_requirements,
    line_of,
    names_images,
    plain,
)
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_sample

# Packages and tools that a manifest declares. A lock file's word does not count.
_PACKAGE = re.compile(r"(@?[A-Za-z][\w./-]{1,80}+)(?:(?<=\w)@.*)?")
_CUE_BEFORE = re.compile(
    r"(?i)(?:\b(?:with|us(?:es?|ing)|via|through|by|on|prefer|and)|:\**) \W{0,2}$"
)
_CUE_AFTER = re.compile(
    r"\W{0,2} (?:library|crate|gem|package|framework|module|plugin|for|is the)\b"
)
_OBJECT = re.compile(r" (?:the|an?|your|all|each|every|it|this)\b")  # It follows a verb.
_MID_SENTENCE = re.compile(r"(?:[a-z,:(+]\W{0,2} \W{0,2}|\*\*|\(|^\W*)$")
# Packages have taken these names, but in a sentence they are nearly always just words.
_ENGLISH = frozenset(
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
_ONLY_VERSIONS = ("floor", "image")
_IMPORTS = re.compile(r"""\s*(?:import |from |use |require ["'])|.*(?:\bfrom |require\()["']""")


class Dependencies(Resolver):
    kind = "dependency"

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.mentions:
            if (found := _PACKAGE.fullmatch(mention.text)) is None:
                continue
            name = Mention(found[1], mention.start)
            if form := self._form(name, line):
                yield self._claim(line, name.start, name.end, form=form, name=found[1].lower())

    def words(self, name: str) -> list[str]:
        return words_in(_module(name))

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        name = plain(claim.name)
        for path, requirement in tree.derive(declarations).get(name, ()):
            is_meant = (requirement.role == "server") == (claim.form == "server")
            if is_meant and requirement.role not in _ONLY_VERSIONS:
                return Resolution(path, claim.name, form=claim.form)
        return None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return plain(claim.name) in past.derive(former_requirements)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        now, name = repo.now, plain(seen.name)
        repo.depend_on(seen.path)
        if path := seen.path if name in declared_in(now, seen.path) else self._home(seen, now):
            repo.depend_on(path)
            return self._holds(subject, path, line_of(now.text(path), seen.name))
        change = repo.breaking_change(seen, lambda tree: name in declared_in(tree, seen.path))
        gone = Finding(self.kind, subject, "gone", evidence=f"left {seen.path} {when(change)}")
        return gone._replace(commit=change and change.commit, path=seen.path)

    def _home(self, seen: Resolution, now: Tree) -> str | None:
        name, is_server = plain(seen.name), seen.form == "server"
        for other, declared in now.derive(declarations).items():
            # `rubocop-shopify` brings RuboCop along.
            is_kin = other == name or other.startswith(f"{name}-") or other.endswith(f"-{name}")
            for path, requirement in declared if is_kin else ():
                if is_server == (requirement.role == "server"):
                    return path
        if is_server:
            return None
        if own := now.by_name.get(seen.name):  # It has been taken into the repository.
            return own[0]
        for path in now.derive(_tool_files):
            if any(place.role(now) != "comment" for place in places_in(now, path, seen.name)):
                return path
        # The code may get it by way of another package.
        for place in places(now, _module(seen.name)):
            is_import = _IMPORTS.fullmatch(place.before) and place.after[:1] in " .:/'\""
            if is_import and not is_sample(place.path) and place.role(now) != "comment":
                return place.path
        return None

    def _form(self, mention: Mention, line: Line) -> str | None:
        text = mention.text
        before = line.text[max(mention.start - 24, 0) : mention.start]
        after = line.text[mention.end : mention.end + 24]
        if line.mode == "code" and mention.start < line.comment_start:
            return None
        if after.lstrip("`*").startswith(" MCP"):
            return "server"
        if text.lower() in _ENGLISH:
            return None
        is_program = line.mode == "shell" and before.strip() in ("", "$")
        is_program |= before.endswith(("npx ", "exec ", "uv run ", "poetry run ", "`"))
        is_odd = not text.isalpha() or not (text.islower() or text.istitle())
        is_proper = text.istitle() and _MID_SENTENCE.search(before) and not _OBJECT.match(after)
        is_cued = _CUE_BEFORE.search(before) or _CUE_AFTER.match(after)
        is_named = is_program or is_odd or is_proper or is_cued
        return "package" if is_named and not is_negated(line.text, mention.start) else None


def _module(name: str) -> str:
    return name.replace("-", "_")


def _tool_files(tree: Tree) -> list[str]:
    return sorted(filter(_RUNS_TOOLS.search, tree.files))[:300]


# Versions of toolchains and packages, such as "Go 1.24+" and `react@18`.
_STATED = re.compile(
    r"(?<![\w./@-])(?P<name>@?[A-Za-z][\w./-]{1,60}+)[`*]{0,3}(?: [Vv]ersion[`*]{0,2})?"
    r"(?::[`*]{0,2} | is | \(| ?(?=[>=≥^~@])| )[`*]{0,2}(?P<sign>>= ?|≥ ?|== ?|[@^~])?v?"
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
_PRECEDENCE = {"floor": 0, "image": 2}
_NUMBER = re.compile(r"\d+(?:\.\d+)*")


def _declared(requirement: Requirement, stated: str) -> str | None:
    """The requirement's version, to no more places than the statement gives."""
    found = (
        None if requirement.version.startswith(("<", "!")) else _NUMBER.search(requirement.version)
    )
    return ".".join(found[0].split(".")[: stated.count(".") + 1]) if found else None


def _agrees(requirement: Requirement, stated: str) -> bool:
    declared = _declared(requirement, stated)
    return declared is not None and f"{stated}.".startswith(f"{declared}.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _alternatives(seen: Resolution, now: Tree) -> list[tuple[str, Requirement]]:
    """What else may give the version. The Redis image and the Redis client are numbered apart."""
    declared = now.derive(declarations).get(seen.name, ())
    if not names_images(seen.path):
        return [(path, r) for path, r in declared if r.role != "image"]
    # Another image may serve another purpose, so it can bear the statement out but not correct it.
    return [(path, r) for path, r in declared if r.role != "package" and _agrees(r, seen.value)]


class Versions(Resolver):
    kind = "version"

    def claims(self, line: Line) -> Iterator[Claim]:
        for found in _STATED.finditer(line.text) if line.mode != "code" else ():
            before = line.text[max(found.start() - 20, 0) : found.start()]
            if _HISTORY_BEFORE.search(before) or _HISTORY_AFTER.match(line.text, found.end()):
                continue
            is_floor = found["more"] is not None or (found["sign"] or "").startswith((">", "≥"))
            yield self._claim(
                line,
                *found.span("number"),
                subject=re.sub(r"[`*(]", "", found[0]),
                form="floor" if is_floor else "",
                name=f"{plain(found['name'])} {found['number']}",
            )

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        name, stated = claim.name.split()
        agreeing = [d for d in tree.derive(declarations).get(name, ()) if _agrees(d[1], stated)]
        if not agreeing:
            return None
        path, _ = min(agreeing, key=lambda declared: _PRECEDENCE.get(declared[1].role, 1))
        # A package that has not caught up yet may agree by chance.
        is_loose = len(agreeing) < len(tree.derive(declarations)[name])
        return Resolution(path, name, value=stated, form=claim.form, loose=is_loose)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        name, stated = claim.name.split()
        return any(_agrees(r, stated) for r in past.derive(former_requirements).get(name, ()))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, stated = repo.now, seen.value
        repo.depend_on(seen.path)
        declared = [(seen.path, r) for r in declared_in(now, seen.path).get(seen.name, ())]
        if not any(_agrees(requirement, stated) for _, requirement in declared):
            everywhere = _alternatives(seen, now)
            home = posixpath.dirname(seen.path)
            beside = [d for d in everywhere if posixpath.dirname(d[0]) == home and not seen.form]
            declared = [*declared, *beside] or everywhere
        versions = [(path, r, v) for path, r in declared if (v := _declared(r, stated))]
        for path, requirement, version in versions:
            # "React 18+" stays true of React 19, but "Go 1.24+" is false once 1.25 is needed.
            is_met = seen.form and requirement.role != "floor" and ">" not in requirement.version
            if _agrees(requirement, stated) or (is_met and _numbers(version) > _numbers(stated)):
                repo.depend_on(path)
                return self._holds(subject, path, line_of(now.text(path), requirement.name))
        if not versions:
            return None
        path, requirement, version = versions[0]

        def held(tree: Tree) -> bool:
            found = (r for p in {seen.path, path} for r in declared_in(tree, p).get(seen.name, ()))
            return any(_agrees(requirement, stated) for requirement in found)

        change = repo.breaking_change(seen, held)
        return Finding(
            self.kind,
            subject,
            "moved",
            now=version.join(subject.rsplit(stated, 1)),
            evidence=f"changed in {path} {when(change)}",
            commit=change.commit if change else None,
            path=path,
            path_line=line_of(now.text(path), requirement.version) or None,
            replacement=version if all(other == version for *_, other in versions) else None,
        )
