"""The file that a symbol is said to be in, as in "`hash_password` in `src/auth.py`"."""

import re
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.disk.history import Turn
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.formats.names import Place, declaration_in, places, places_in
from aimem.store.verify.kinds.paths import find_path
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Resolver, Sighting
from aimem.store.verify.scene import Scene

_NAME = r"(?P<name>[A-Za-z_]\w{2,99}+)"
_PATH = r"(?P<path>(?:[\w.-]{1,80}+/){0,12}+[\w-]{1,80}+(?:\.[a-z]{1,8}+){1,2}+)"
_HOUSED = (
    re.compile(
        rf"(?<![\w/-]){_NAME}(?:\(\))?`?(?: (?:function|method|class|struct|trait|helper))?"
        rf"(?: (?:is |lives )?(?:defined )?(?:in|from) | \((?:in )?)`?{_PATH}"
    ),
    re.compile(rf"(?<![\w./-]){_PATH}::?{_NAME}"),
)


def new_home(name: str, turn: Turn, now: Tree) -> Place | None:
    """Its definition, if just one file has gained one since the turn."""
    homes = {
        place.path: place
        for place in places(now, name)
        if place.is_declaration and place.role(now) == "code"
        if not declaration_in(turn.before, place.path, name)
    }
    return homes.popitem()[1] if len(homes) == 1 else None


class Homes(Resolver):
    kind = "home"

    def references(self, line: Line) -> Iterator[Reference]:
        for pattern in _HOUSED if line.mode == "prose" and "." in line.text else ():
            for found in pattern.finditer(line.text):
                name = found["name"]
                is_quoted = any(s.start <= found.start("name") < s.end for s in line.spans)
                if is_quoted or "_" in name or not name[1:].islower():
                    subject = f"{found['path']}:{name}"
                    yield self._reference(
                        line, *found.span(), subject=subject, claim=name, bases=line.bases
                    )

    def words(self, name: str) -> list[str]:
        return [name]

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        file = find_path(reference.subject.partition(":")[0], reference, tree)
        is_there = file and declaration_in(tree, file.path, reference.claim)
        return Sighting(file.path, reference.claim) if file and is_there else None

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding | None:
        """If the file or the symbol is gone, its own anchor says so."""
        now = scene.now
        scene.rest_on(seen.path)
        # A file that imports it may well be handing it on.
        for place in places_in(now, seen.path, seen.name):
            if place.role(now) != "comment":
                return self._holds(subject, seen.path, place.line(now))
        if now.content(seen.path) is None:
            return None
        turn = scene.turn(seen, lambda tree: declaration_in(tree, seen.path, seen.name))
        if not (turn and (heir := new_home(seen.name, turn, now))):
            return None
        # There is no fix: the statement may say more of that file, which is still true.
        spelled = f"{heir.path}:{seen.name}"
        moved = Finding(self.kind, subject, "moved", spelled, evidence=f"moved {turn.when}")
        return moved._replace(commit=turn.commit, path=heir.path, path_line=heir.line(now))
