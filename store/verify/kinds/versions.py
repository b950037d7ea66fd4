"""Versions of toolchains and packages, such as "Go 1.24+" and `react@18`."""

import posixpath
import re
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.disk.past import Past
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.formats.documents import line_of
from aimem.store.verify.formats.manifests import (
    Requirement,
    declarations,
    declared_in,
    former_requirements,
    names_images,
    plain,
)
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Resolver, Sighting
from aimem.store.verify.scene import Scene, when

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


def _alternatives(seen: Sighting, now: Tree) -> list[tuple[str, Requirement]]:
    """What else may give the version. The Redis image and the Redis client are numbered apart."""
    declared = now.derive(declarations).get(seen.name, ())
    if not names_images(seen.path):
        return [(path, r) for path, r in declared if r.role != "image"]
    # Another image may serve another purpose, so it can bear the statement out but not correct it.
    return [(path, r) for path, r in declared if r.role != "package" and _agrees(r, seen.value)]


class Versions(Resolver):
    kind = "version"

    def references(self, line: Line) -> Iterator[Reference]:
        for found in _STATED.finditer(line.text) if line.mode != "code" else ():
            before = line.text[max(found.start() - 20, 0) : found.start()]
            if _HISTORY_BEFORE.search(before) or _HISTORY_AFTER.match(line.text, found.end()):
                continue
            is_floor = found["more"] is not None or (found["sign"] or "").startswith((">", "≥"))
            yield self._reference(
                line,
                *found.span("number"),
                subject=re.sub(r"[`*(]", "", found[0]),
                form="floor" if is_floor else "",
                claim=f"{plain(found['name'])} {found['number']}",
            )

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        name, stated = reference.claim.split()
        agreeing = [d for d in tree.derive(declarations).get(name, ()) if _agrees(d[1], stated)]
        if not agreeing:
            return None
        path, _ = min(agreeing, key=lambda declared: _PRECEDENCE.get(declared[1].role, 1))
        # A package that has not caught up yet may agree by chance.
        is_loose = len(agreeing) < len(tree.derive(declarations)[name])
        return Sighting(path, name, value=stated, form=reference.form, loose=is_loose)

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        name, stated = reference.claim.split()
        return any(_agrees(r, stated) for r in past.derive(former_requirements).get(name, ()))

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding | None:
        now, stated = scene.now, seen.value
        scene.rest_on(seen.path)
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
                scene.rest_on(path)
                return self._holds(subject, path, line_of(now.text(path), requirement.name))
        if not versions:
            return None
        path, requirement, version = versions[0]

        def held(tree: Tree) -> bool:
            found = (r for p in {seen.path, path} for r in declared_in(tree, p).get(seen.name, ()))
            return any(_agrees(requirement, stated) for requirement in found)

        turn = scene.turn(seen, held)
        return Finding(
            self.kind,
            subject,
            "moved",
            now=version.join(subject.rsplit(stated, 1)),
            evidence=f"changed in {path} {when(turn)}",
            commit=turn.commit if turn else None,
            path=path,
            path_line=line_of(now.text(path), requirement.version) or None,
            replacement=version if all(other == version for *_, other in versions) else None,
        )
