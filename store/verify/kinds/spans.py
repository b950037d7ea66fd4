"""Spans of lines, such as `src/auth.py:40-52`. They follow the code as it shifts."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.kinds.paths import find_path, lost
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Resolver, Sighting
from aimem.store.verify.scene import Scene, when

SPAN = re.compile(r"([^:#]+)(?::L?|#L)(\d{1,7})(?:-L?(\d{1,7}))?(?::\d+)?")
LONGEST = 5000


def _marks(tree: Tree, path: str) -> list[str]:
    """A short hash of each line, blind to white space, so that no code is stored or synced."""
    lines = tree.text(path).removesuffix("\n").split("\n")
    return [f"{zlib.crc32(''.join(line.split()).encode(errors='replace')):x}" for line in lines]


def _position(tree: Tree, path: str, seen: Sighting) -> int | None:
    """The line where the span now begins: of several that fit, the nearest."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    starts = sorted(
        (n + 1 for n, mark in enumerate(marks) if [mark] == span[:1]),
        key=lambda start: abs(start - seen.line),
    )
    return next((n for n in starts[:200] if marks[n - 1 : n - 1 + len(span)] == span), None)


def _is_ambiguous(scene: Scene, path: str, seen: Sighting) -> bool:
    """Whether other lines look the same, or did when it was written."""
    files = ((scene.now, path), (scene.then(seen), seen.path))
    return any(t and " ".join(t.derive(_marks, p)).count(seen.value) > 1 for t, p in files)


def nearest_lines(tree: Tree, path: str, seen: Sighting) -> tuple[int, int]:
    """Where a span that was edited lies now, going by those of its lines that are unique."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    counts = Counter(marks)
    lines = {mark: n + 1 for n, mark in enumerate(marks) if counts[mark] == 1}
    kept = [(index, lines[mark]) for index, mark in enumerate(span) if mark in lines]
    first = kept[0][1] - kept[0][0] if kept else seen.line
    last = kept[-1][1] + len(span) - 1 - kept[-1][0] if kept else first + len(span) - 1
    first = min(max(first, 1), len(marks))
    return first, min(max(last, first), len(marks))


class Spans(Resolver):
    kind = "span"

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.marked if line.mode == "prose" else ():
            if (found := SPAN.fullmatch(mention.text)) and "." in found[1]:
                yield self._reference(line, mention.start, mention.end, bases=line.bases)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        found = SPAN.fullmatch(reference.subject)
        file = found and find_path(found[1], reference, tree)
        if not found or not file or file.value or not tree.text(file.path):
            return None
        first, last = int(found[2]), int(found[3] or found[2])
        marks = tree.derive(_marks, file.path)
        if not 0 < first <= last <= min(len(marks), first + LONGEST):
            return None
        span = " ".join(marks[first - 1 : last])
        return Sighting(file.path, line=first, value=span, form=reference.form, loose=True)

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        path, fate = seen.path, None
        if scene.now.content(path) is None:
            fate = scene.fate(seen)
            if not fate.now or scene.now.content(fate.now) is None:
                return lost(self.kind, subject, seen, fate)
            path = fate.now
        scene.rest_on(path)
        start = _position(scene.now, path, seen)
        if start is None:
            turn = scene.turn(seen, lambda t: any(_position(t, p, seen) for p in {seen.path, path}))
            changed = Finding(self.kind, subject, "changed", evidence=f"edited {when(turn)}")
            first, _ = nearest_lines(scene.now, path, seen)
            return changed._replace(commit=turn and turn.commit, path=path, path_line=first)
        # The numbers of a given anchor are ours to follow; those in a text mislead its reader.
        if not fate and (start == seen.line or seen.form == "exact"):
            return self._holds(subject, path, start)
        if start != seen.line and seen.form != "exact" and _is_ambiguous(scene, path, seen):
            evidence = "the lines have shifted, and others look the same"
            return Finding(self.kind, subject, "changed", evidence=evidence, path=path)
        now = _respell(subject, path if fate else None, start - seen.line)
        evidence = fate.evidence if fate else "the lines have shifted"
        moved = Finding(self.kind, subject, "moved", now, evidence=evidence, path=path)
        return moved._replace(commit=fate and fate.commit, path_line=start, replacement=now)


def _respell(subject: str, path: str | None, shift: int) -> str:
    written = re.split("[:#]", subject)[0]
    lines = re.sub(r"(?<!\d:)(?<!\d)\d+", lambda n: str(int(n[0]) + shift), subject[len(written) :])
    return (path or written) + lines
