"""Hermes: its two memory files, and the first kind of project context that it finds."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place, user_level


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    for name in ("memories/MEMORY.md", "memories/USER.md"):
        for path in look.existing(look.agent_folders["hermes"], name):
            yield user_level(path, form="entries", author="hermes")
    start = folders[-1]
    own = [
        path for folder in folders[::-1] for path in look.each(folder, ".hermes.md", "HERMES.md")
    ]
    context = own + look.each(start, "AGENTS.md", "CLAUDE.md")
    for n, path in enumerate(context):
        yield Place(path, loaded=n == 0)
    if not context:
        rules = look.under(look.find(start, ".cursor/rules"), ".mdc")
        yield from map(Place, look.each(start, ".cursorrules") + rules)
