"""Windsurf: its rules, old, new and global, and AGENTS.md."""

from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place, user_level

_RULE_SIZE = 12_000


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    for path in look.existing([look.home], ".codeium/windsurf/memories/global_rules.md"):
        yield user_level(path)
    yield from map(Place, look.each(look.root, ".windsurfrules", "AGENTS.md"))
    for path in look.under(look.find(look.root, ".windsurf/rules"), ".md"):
        always = look.front_matter(path).get("trigger", "always_on") == "always_on"
        # The limit is in characters.
        size = len(look.text(path)[:_RULE_SIZE].encode(errors="replace"))
        yield Place(path, loaded=always, max_bytes=size)
