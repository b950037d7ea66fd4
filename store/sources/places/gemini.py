"""Gemini CLI: its context files, under whatever names it is told, and its private memory."""

import os
from collections.abc import Iterator, Sequence

from aimem.store.sources.look import Look, Place, user_level

_NAME = "GEMINI.md"
_HOPS = 5


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    names = _context_names(look)
    for name in dict.fromkeys([*names, _NAME]):
        for path in look.existing(look.agent_folders["gemini"], name):
            yield user_level(path, loaded=name in names, hops=_HOPS)
        for folder in folders:
            for path in look.each(folder, name):
                yield Place(path, loaded=name in names, hops=_HOPS)
    yield from look.once(_private_memory)


def _context_names(look: Look) -> list[str]:
    settings = look.each(look.root, ".gemini/settings.json")
    for path in settings + look.existing(look.agent_folders["gemini"], "settings.json"):
        value = look.setting(path, "context", "fileName")
        listed = value if isinstance(value, list) else [value]
        if names := [n for n in listed if isinstance(n, str) and n and n == os.path.basename(n)]:
            return names
    return [_NAME]


def _private_memory(look: Look) -> Iterator[Place]:
    for folder in look.agent_folders["gemini"]:
        project = look.setting(os.path.join(folder, "projects.json"), "projects", look.root)
        if not isinstance(project, str):
            continue
        for memory in look.existing([folder], f"tmp/{project}/memory"):
            for path in look.under(memory, ".md"):
                is_index = path == os.path.join(memory, "MEMORY.md")
                yield Place(path, loaded=is_index, personal=True, author="gemini")
