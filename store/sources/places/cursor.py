"""Cursor: its rules, old and new, and AGENTS.md."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    for folder in folders:
        yield from map(Place, look.each(folder, "AGENTS.md", ".cursorrules"))
        for path in look.under(look.find(folder, ".cursor/rules"), ".mdc"):
            always = str(look.front_matter(path).get("alwaysapply")).lower() == "true"
            yield Place(path, loaded=always, hops=1)
