"""Command-line flags that the repository's own programs define."""

import re
from collections.abc import Iterable, Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.disk.history import Turn
from aimem.store.verify.disk.past import Past
from aimem.store.verify.disk.renames import new_name
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.formats.file_types import is_settings, is_test
from aimem.store.verify.formats.names import Place, is_widespread, places, places_in, words_in
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Resolver, Sighting
from aimem.store.verify.scene import Scene, when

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


def _declared_in(tree: Tree, seen: Sighting) -> Place | None:
    found = (p for form in _spellings(seen.name) for p in places_in(tree, seen.path, form))
    return next((place for place in found if _declares(place, tree)), None)


class Flags(Resolver):
    kind = "flag"
    searches_code = True

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.marked:
            found = _FLAG.fullmatch(mention.text)
            command = line.text[max(mention.start - 120, 0) : mention.start]
            if found and not _OUTSIDE_TOOL.search(command):
                yield self._reference(line, mention.start, mention.end, claim=found[1])

    def words(self, name: str) -> Iterable[str]:
        return (word for spelling in _spellings(name) for word in words_in(spelling))

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        place = tree.derive(_declaration, reference.claim)
        return Sighting(place.path, reference.claim, place.line(tree)) if place else None

    def would_hold(self, reference: Reference, now: Tree) -> bool:
        found = _in_programs(reference.claim, now)
        return is_widespread(found, lambda place: place.role(now) != "comment")

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        return any(_in_programs(reference.claim, past.lost))

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        now = scene.now
        place = _declared_in(now, seen)
        if place is None:
            turn = scene.turn(seen, lambda tree: _declared_in(tree, seen))
            old = _declared_in(turn.before, seen) if turn else None
            if turn and old and (renamed := self._renamed(subject, seen, old, turn, now)):
                return renamed
            # It may be declared in a way that we do not know, so any live spelling will do.
            place = next(_alive(seen.name, now), None)
        if place:
            scene.rest_on(place.path)
            return self._holds(subject, place.path, place.line(now))
        gone = Finding(self.kind, subject, "gone", evidence=f"removed {when(turn)}")
        return gone._replace(commit=turn and turn.commit, path=seen.path)

    def _renamed(
        self, subject: str, seen: Sighting, old: Place, turn: Turn, now: Tree
    ) -> Finding | None:
        texts = (turn.before.text(seen.path), turn.after.text(seen.path))
        name = (new_name(old.name, old.line(turn.before), *texts) or "").replace("_", "-")
        heir = _declared_in(now, seen._replace(name=name)) if name else None
        if heir is None:
            return None
        moved = Finding(self.kind, subject, "moved", f"--{name}", evidence=f"renamed {turn.when}")
        line = heir.line(now)
        return moved._replace(
            commit=turn.commit, path=seen.path, path_line=line, replacement=moved.now
        )
