"""GitHub Copilot: its instructions, general and by path, and AGENTS.md."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place, user_level


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    yield from map(user_level, look.existing([look.home], ".copilot/copilot-instructions.md"))
    yield from map(Place, look.each(look.root, ".github/copilot-instructions.md", "AGENTS.md"))
    for path in look.under(look.find(look.root, ".github/instructions"), ".md"):
        yield Place(path, loaded=look.front_matter(path).get("applyto") in ("**", "**/*"))
