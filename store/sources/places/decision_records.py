"""Architecture decision records, in their usual folders or the one that `.adr-dir` names."""

import os
import re
from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place

_PARENTS = ("", "docs/", "doc/", "architecture/", "docs/architecture/", "doc/architecture/")
_FOLDERS = ("adr", "adrs", "decisions", "decision-records")


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    yield from look.once(_records)


def _records(look: Look) -> Iterator[Place]:
    named = [
        look.text(path).strip().removeprefix("./") for path in look.each(look.root, ".adr-dir")
    ]
    usual = [parent + folder for parent in _PARENTS for folder in _FOLDERS]
    for folder in look.each(look.root, *named, *usual):
        for path in look.under(folder, ".md"):
            name = os.path.basename(path).lower()
            if not re.match(r"(readme|index|toc)\.|([\d_-]|adr)*template", name):
                yield Place(path, loaded=False, form="decision-record")
