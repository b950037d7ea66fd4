"""OpenCode: AGENTS.md, else Claude's files, and whatever its `instructions` setting lists."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch

from aimem.store.sources.look import Look, Place, user_level


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    own = look.existing(look.agent_folders["opencode"], "AGENTS.md")
    yield from map(user_level, own or look.existing([look.home], ".claude/CLAUDE.md"))
    for name in ("AGENTS.md", "CLAUDE.md"):
        if paths := [path for folder in folders for path in look.each(folder, name)]:
            yield from map(Place, paths)
            break
    yield from look.once(_instructions)


def _instructions(look: Look) -> Iterator[Place]:
    for settings in look.each(look.root, "opencode.json"):
        listed = look.setting(settings, "instructions")
        for pattern in listed if isinstance(listed, list) else ():
            if isinstance(pattern, str):
                yield from map(Place, _matches(look, pattern.removeprefix("./")))


def _matches(look: Look, pattern: str) -> list[str]:
    fixed = re.split(r"[*?\[]", pattern)[0]
    if fixed == pattern:
        return look.each(look.root, pattern)
    # A pattern with no folder of its own would have the whole tree watched.
    candidates = look.under(look.find(look.root, os.path.dirname(fixed)), ".md", ".mdc", ".txt")
    return [path for path in candidates if fnmatch(look.name(path), pattern.replace("**/", "*"))]
