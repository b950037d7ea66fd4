"""Claude Code: its instruction files, its rules, and its automatic memory."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from aimem.store.agents.claude_projects import slug
from aimem.store.base.encoding import split_lines
from aimem.store.sources.look import Look, Place, user_level

_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_HOPS = 4
_INDEX = "MEMORY.md"
_INDEX_LINES = 200
_INDEX_BYTES = 25_000


def search(look: Look, folders: Sequence[str]) -> Iterator[Place]:
    yield from look.once(_outside_the_checkout)
    own = [path for folder in folders for path in look.each(folder, *_NAMES)]
    for path in own or [path for folder in folders for path in look.each(folder, "AGENTS.md")]:
        yield Place(path, hops=_HOPS)
    for folder in folders:
        for path in look.under(look.find(folder, ".claude/rules"), ".md"):
            yield Place(path, loaded=_applies_everywhere(look, path), hops=_HOPS)


def _applies_everywhere(look: Look, rule: str) -> bool:
    return not look.front_matter(rule).get("paths")


def _outside_the_checkout(look: Look) -> Iterator[Place]:
    folders = look.agent_folders["claude"]
    for path in look.existing(folders, "CLAUDE.md"):
        yield user_level(path, hops=_HOPS)
    for rules in look.existing(folders, "rules"):
        for path in look.under(rules, ".md"):
            yield user_level(path, loaded=_applies_everywhere(look, path), hops=_HOPS)
    # They cost tokens here, but speak of a wider folder than this workspace.
    for path in look.existing([str(parent) for parent in Path(look.root).parents], "CLAUDE.md"):
        yield Place(path, form="unread", personal=True)
    for folder in folders:
        yield from _automatic_memory(look, folder)


def _automatic_memory(look: Look, claude_folder: str) -> Iterator[Place]:
    moved = look.setting(os.path.join(claude_folder, "settings.json"), "autoMemoryDirectory")
    if isinstance(moved, str) and moved:
        folder = os.path.join(look.home, moved.removeprefix("~/"))
        if look.exists(folder):
            yield from _memory_files(look, folder, is_global=True)  # Every project writes there.
        return
    for root in look.main_roots:
        for folder in look.existing([claude_folder], f"projects/{slug(root)}/memory"):
            yield from _memory_files(look, folder, is_global=False)
            if others := sorted(set(_folders_with_slug(Path(root).anchor, slug(root))) - {root}):
                cause = f"Claude Code shares this memory folder with {', '.join(others)}"
                look.report(folder, None, f"{cause}, so some notes may be about that one.")


def _memory_files(look: Look, folder: str, *, is_global: bool) -> Iterator[Place]:
    for path in look.under(folder, ".md"):
        place = Place(path, loaded=False, personal=True, is_global=is_global, author="claude")
        if path == os.path.join(folder, _INDEX):
            place = place._replace(loaded=True, max_lines=_INDEX_LINES, max_bytes=_INDEX_BYTES)
            _report_dangling_links(look, path)
        yield place


def _report_dangling_links(look: Look, index: str) -> None:
    for number, line in enumerate(split_lines(look.text(index)), start=1):
        for target in re.findall(r"\]\(([^():#]{1,255}\.md)\)", line):
            if not os.path.exists(os.path.join(os.path.dirname(index), unquote(target))):
                look.report(index, number, f"It links to {target}, and there is no such file.")


def _folders_with_slug(folder: str, wanted: str) -> Iterator[str]:
    """A slug cannot be reversed: `shop-web` and `shop/web` have the same one."""
    rest = wanted[len(slug(os.path.join(folder, ""))) :]
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if not rest.startswith(entry.name[0]) and entry.name[0].isalnum():
                continue
            name = slug(entry.name)
            if rest == name and entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif rest.startswith(f"{name}-") and entry.is_dir(follow_symlinks=False):
                yield from _folders_with_slug(entry.path, wanted)
