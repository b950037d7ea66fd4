"""Markdown links, `@` imports and `[[wiki links]]`, which lead from the file that holds them."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from aimem.store.base.model import Finding
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.kinds.paths import Paths, candidates
from aimem.store.verify.prose.lines import Line
from aimem.store.verify.resolver import Reference, Sighting
from aimem.store.verify.scene import Scene

_LINKS = {
    "inline": re.compile(r"\]\(<?(?:mdc:)?+([^\s()<>#?:]{1,300}+)(?!:)"),
    "defined": re.compile(r"^ {0,3}\[[^\]^]{1,200}+\]: ++([^\s<>#?:]{1,300}+)(?!:)"),
    "import": re.compile(r"(?<![^\s(*])@((?:[\w./-]){1,300}\.\w{1,8})\b(?!/)"),
    "wiki": re.compile(r"\[\[([\w ./-]{1,200}+)(?:[|#][^\]]{0,200}+)?\]\]"),
}


def _target(reference: Reference) -> str:
    target = unquote(reference.subject)
    return f"{target}.md" if reference.form == "wiki" and not target.endswith(".md") else target


class Links(Paths):
    kind = "link"

    def references(self, line: Line) -> Iterator[Reference]:
        for form, pattern in _LINKS.items() if line.mode == "prose" else ():
            for found in pattern.finditer(line.text):
                if not any(span.start <= found.start() < span.end for span in line.spans):
                    yield self._reference(line, *found.span(1), form=form)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        target = _target(reference)
        if os.path.isabs(reference.folder):  # An agent's own folder, which has no history.
            path = os.path.normpath(os.path.join(reference.folder, target))
            if os.path.exists(path):
                return Sighting(path, form="outside")
        for base, path in candidates(target, reference):
            if tree.has(path):
                return Sighting(path, name=base, form="link")
        return None

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        if seen.form == "outside":
            scene.rest_on(seen.path)
            if scene.now.is_on_disk(seen.path):
                return Finding(self.kind, subject, "ok")
            return Finding(self.kind, subject, "gone", evidence="no longer on disk")
        finding = super().judge(subject, seen, scene)
        if finding.replacement is None:
            return finding
        is_wiki = seen.path.endswith(".md") and not subject.endswith(".md")
        spelled = finding.replacement.removesuffix(".md") if is_wiki else finding.replacement
        return finding._replace(replacement=spelled if is_wiki else quote(spelled, safe="/@[]+"))

    def never_seen(self, reference: Reference, scene: Scene) -> Finding | None:
        target = _target(reference)
        path = os.path.normpath(os.path.join(reference.folder, target))
        if not target.endswith((".md", ".mdc")) or target.startswith("/"):
            return None
        scene.rest_on(path)
        is_outside = os.path.isabs(path)
        if scene.now.is_on_disk(path) or (not is_outside and scene.now.ignores(path)):
            return None
        # An agent's index lists only files that it wrote, whereas a wiki link may look ahead.
        if is_outside and reference.form == "inline":
            return Finding(self.kind, reference.subject, "gone", evidence="there is no such file")
        return Finding(self.kind, reference.subject, "unfound", evidence="the link leads nowhere")
