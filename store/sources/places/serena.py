"""Serena: the memories that it keeps in the project, which an agent reads on demand."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    for path in look.under(look.find(look.root, ".serena/memories"), ".md"):
        yield Place(path, loaded=False, author="serena")
