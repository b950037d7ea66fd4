"""Patterns such as `src/**/*.test.ts` and `docs/{api,cli}.md`. One match is enough."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from aimem.store.base.model import Finding
from aimem.store.verify.disk.past import Past
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.kinds.paths import candidates, working_folders
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Resolver, Sighting
from aimem.store.verify.scene import Scene, when

_CHOICE = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_FIXED_PART = re.compile(r"(?:[^*{/]++/)*+")


def _fixed_part(pattern: str) -> str:
    found = _FIXED_PART.match(pattern)
    return found[0].rstrip("/") if found else ""


def _first_match(pattern: str, tree: Tree) -> str | None:
    choice = _CHOICE.search(pattern)
    options = choice[1].split(",") if choice else [""]
    # People write `*` loosely, so it may cross a slash.
    patterns = [
        _CHOICE.sub("*", pattern.replace(choice[0], option, 1) if choice else pattern)
        .replace("**/", "*")
        .replace("[", "[[]")
        for option in options
    ]
    files = tree.under(_fixed_part(pattern))
    matches = (f for p in patterns for f in files if fnmatchcase(f, p) or fnmatchcase(f, f"{p}/*"))
    return min(matches, default=None)


class Globs(Resolver):
    kind = "glob"

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.marked:
            is_pattern = "*" in mention.text or _CHOICE.search(mention.text)
            is_plain = " " not in mention.text and line.mode != "code"
            # Without a folder, as in `*.md`, it speaks of a kind of file and not of any that exist.
            if is_pattern and is_plain and _fixed_part(mention.text).strip("."):
                bases = working_folders(line, mention.start)
                yield self._reference(line, mention.start, mention.end, bases=bases)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        for base, pattern in candidates(reference.subject, reference):
            if _fixed_part(pattern) in tree.folders and (match := _first_match(pattern, tree)):
                return Sighting(match, name=base, value=pattern)
        return None

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        return past.has_come_or_gone(_fixed_part(reference.subject).rpartition("/")[2])

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        still_there = seen.path if scene.now.is_file(seen.path) else None
        if match := still_there or _first_match(seen.value, scene.now):
            scene.rest_on_presence(match)
            return self._holds(subject, match)
        folder = _fixed_part(seen.value)
        fate = scene.fate(seen, seen.path if scene.now.has(folder) else folder)
        if fate.now and not scene.now.has(folder):
            pattern = fate.now + seen.value.removeprefix(folder)
            if match := _first_match(pattern, scene.now):
                spelled = pattern.removeprefix(f"{seen.name}/") if fate.certain else None
                moved = Finding(self.kind, subject, "moved", pattern, evidence=fate.evidence)
                return moved._replace(commit=fate.commit, path=match, replacement=spelled)
        evidence = f"nothing matches; {seen.path} went {when(fate.turn)}"
        gone = Finding(self.kind, subject, "gone", evidence=evidence)
        return gone._replace(commit=fate.commit, path=seen.path)
