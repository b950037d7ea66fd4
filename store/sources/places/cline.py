"""Cline: its rules, as a folder or as one file, and AGENTS.md."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place, user_level

_SUFFIXES = (".md", ".txt")


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    for folder in look.existing([look.home], "Documents/Cline/Rules"):
        yield from map(user_level, look.under(folder, *_SUFFIXES))
    yield from map(Place, look.each(look.root, ".clinerules", "AGENTS.md"))
    for path in look.under(look.find(look.root, ".clinerules"), *_SUFFIXES):
        is_workflow = "/workflows/" in look.name(path)
        yield Place(path, loaded=not is_workflow and not look.front_matter(path).get("paths"))
