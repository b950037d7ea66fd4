"""Codex: one instruction file from each folder, and the memories that it generates."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from aimem.store.base.limits import byte_size
from aimem.store.sources.look import Look, Place, user_level

_NAMES = ("AGENTS.override.md", "AGENTS.md")  # The first that exists is loaded.
_PROJECT_BYTES = 32_768  # For all of a project's files together.


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    yield from look.once(_user_level)
    left = _project_bytes(look)
    for folder in folders:
        for n, path in enumerate(look.each(folder, *_NAMES)):
            yield Place(path, loaded=n == 0, max_bytes=left)
            left = max(left - byte_size(look.text(path)), 0) if n == 0 else left


def _project_bytes(look: Look) -> int:
    configs = (_config(look, folder) for folder in look.agent_folders["codex"])
    sizes = (config.get("project_doc_max_bytes") for config in configs)
    return next((size for size in sizes if type(size) is int), _PROJECT_BYTES)


def _config(look: Look, folder: str) -> dict[str, Any]:
    path = os.path.join(folder, "config.toml")
    text = look.text(path) if look.exists(path) else ""
    if "memories" not in text and "project_doc_max_bytes" not in text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _user_level(look: Look) -> Iterator[Place]:
    for folder in look.agent_folders["codex"]:
        found = [path for name in _NAMES for path in look.existing([folder], name)]
        for n, path in enumerate(found):
            yield user_level(path, loaded=n == 0)
        # Codex writes these afresh from its own records, so an edit would be lost.
        for path in look.existing([folder], "memories/memory_summary.md"):
            features = _config(look, folder).get("features")
            loaded = isinstance(features, dict) and features.get("memories") is True
            yield user_level(path, loaded=loaded, author="codex", read_only=True)
        for path in look.existing([folder], "memories/MEMORY.md"):
            yield Place(path, False, "task-groups", personal=True, author="codex", read_only=True)
