"""Every agent that we know: by name, and by where it keeps notes, skills and settings.

Those that are not wired up have no module of their own, and are searched for here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from aimem.store.agents import claude, codex, copilot, cursor, gemini, hermes, opencode
from aimem.store.agents.places import DiskScan, NoteFile, Role, user_level
from aimem.store.agents.vendor import Vendor
from aimem.store.base.errors import InvalidInput

VENDORS = {
    vendor.name: vendor
    for vendor in (
        *(claude.CLAUDE, codex.CODEX, gemini.GEMINI, cursor.CURSOR),
        *(opencode.OPENCODE, hermes.HERMES, copilot.COPILOT),
    )
}
# They load a subfolder's notes when they first touch a file there.
DESCENDING = ("claude", "gemini", "cursor", "opencode", "hermes", "copilot", "windsurf")
# Where each keeps skills, commands and subagents. `~/` is the home folder, `@/` the agent's own
# folder in it, and anything else lies in the project.
_PROCEDURES = {
    "claude": ".claude/skills .claude/commands .claude/agents @/skills @/commands @/agents",
    "codex": ".agents/skills .codex/skills .codex/agents "
    "~/.agents/skills @/skills @/prompts @/agents",
    "gemini": ".agents/skills .gemini/skills .gemini/commands .gemini/agents "
    "~/.agents/skills @/skills @/commands @/agents",
    "cursor": ".agents/skills .cursor/skills .claude/skills .cursor/commands .cursor/agents "
    "~/.agents/skills @/skills @/commands @/agents",
    "opencode": ".agents/skills .claude/skills .opencode/skills .opencode/skill .opencode/commands "
    ".opencode/command .opencode/agents .opencode/agent ~/.agents/skills ~/.claude/skills "
    "@/skills @/skill @/commands @/command @/agents @/agent",
    "hermes": "@/skills",
    "copilot": ".agents/skills .github/skills .claude/skills .github/prompts .claude/commands "
    ".github/agents .claude/agents ~/.agents/skills @/skills @/agents",
    "windsurf": ".windsurf/skills .devin/skills .windsurf/workflows ~/.codeium/windsurf/skills "
    "~/.codeium/windsurf/global_workflows",
    "cline": ".cline/skills .clinerules/skills .clinerules/workflows ~/.cline/skills",
}
_IN_TOML = (("gemini", "command"), ("codex", "subagent"))
_FLAT = ("claude", "gemini")  # They look for skills only one folder down.
_USES = {
    "skill": "It is a skill, loaded when it is used.",
    "command": "It is a command, loaded when it is called.",
    "subagent": "It is a subagent's prompt, loaded when that is started.",
}
_SUFFIXES = (".md", ".txt")
_WINDSURF_RULE, _WINDSURF_GLOBAL = 12_000, 6_000  # Characters.
_PARENTS = ("", "docs/", "doc/", "architecture/", "docs/architecture/", "doc/architecture/")
_FOLDERS = ("adr", "adrs", "decisions", "decision-records")


def agent_named(name: str) -> str | None:
    """Our name for the agent that a user or an MCP client calls this."""
    spelled = "-".join(name.casefold().split())
    return next((v.name for v in VENDORS.values() if spelled in (v.name, *v.aliases)), None)


def vendor_named(name: str) -> Vendor:
    if agent := agent_named(name):
        return VENDORS[agent]
    raise InvalidInput(f"{name[:40]!r} is not an agent. Choose from {', '.join(VENDORS)}.")


def find_procedures(disk: DiskScan, folder: str | None) -> Iterator[tuple[str, NoteFile]]:
    """Each agent's skills, commands and subagents in a folder of the checkout, or at user level."""
    for agent, shelves in _PROCEDURES.items():
        for shelf in shelves.split():
            top, _, name = shelf.partition("/")
            if top not in ("~", "@"):
                found = disk.each(folder, shelf) if folder else []
            elif folder is None:
                found = disk.existing(
                    [disk.home] if top == "~" else disk.agent_folders[agent], name
                )
            else:
                continue
            for note in (note for path in found for note in _shelved(disk, agent, path)):
                yield agent, note._replace(personal=not folder, is_global=not folder)


def is_offered(agent: str, folder: str, start: str) -> bool:
    """Whether a session that starts in one folder of the checkout finds another's procedures."""
    is_above = not folder or f"{start}/".startswith(f"{folder}/")
    is_below = not start or folder.startswith(f"{start}/")
    return folder == start if agent == "gemini" else is_above or (agent == "claude" and is_below)


def _shelved(disk: DiskScan, agent: str, shelf: str) -> Iterator[NoteFile]:
    kind = os.path.basename(shelf).lower().removesuffix("s")
    role: Role = "skill" if kind == "skill" else "subagent" if kind == "agent" else "command"
    notes: Iterable[NoteFile]
    if role == "skill":
        shipped = hermes.bundled_skills(disk, shelf) if agent == "hermes" else ()
        notes = [n for n in disk.skills(shelf) if not hermes.is_among(disk, n.path, shipped)]
    elif (agent, role) in _IN_TOML:
        notes = [NoteFile(p, form="toml", read_only=True) for p in disk.under(shelf, ".toml")]
    else:
        suffix = ".prompt.md" if (agent, kind) == ("copilot", "prompt") else ".md"
        paths = disk.under(shelf, suffix)
        notes = [NoteFile(path) for path in paths if os.path.basename(path).lower() != "readme.md"]
    for note in notes:
        is_deep = os.path.dirname(os.path.dirname(note.path)) != shelf
        if role == "skill" and is_deep and agent in _FLAT:
            note = note.never(f"A skill must lie directly in {disk.name(shelf)}.")
        note = note.later(_USES[role])
        if (agent, role) == ("claude", "skill"):  # With `paths`, it is offered only for those.
            note = disk.for_some_files(note, os.path.dirname(os.path.dirname(shelf)), "paths")
        yield note._replace(role=role, scope=())


def _cline_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for name in ("Documents/Cline/Rules", "Cline/Rules"):
        for folder in disk.existing([disk.home], name):
            yield from map(user_level, disk.under(folder, *_SUFFIXES))
    yield from disk.notes(disk.root, ".clinerules", ".cursorrules", ".windsurfrules", "AGENTS.md")
    for folder in disk.each(disk.root, ".clinerules", ".cline/rules"):
        for path in disk.under(folder, *_SUFFIXES):
            if os.path.relpath(path, folder).split(os.sep)[0] not in ("workflows", "skills"):
                yield disk.for_some_files(NoteFile(path), disk.root, "paths")


def _serena_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for path in disk.under(disk.find(disk.root, ".serena/memories"), ".md"):
        yield NoteFile(path, author="serena").later()


def _windsurf_notes(disk: DiskScan, folders: Sequence[str]) -> Iterator[NoteFile]:
    for path in disk.existing([disk.home], ".codeium/windsurf/memories/global_rules.md"):
        yield user_level(path, max_bytes=disk.bytes_of(path, _WINDSURF_GLOBAL))
    yield from disk.notes(disk.root, ".windsurfrules")
    for folder in folders:
        yield from disk.notes(folder, "AGENTS.md")
        new, old = (
            disk.under(disk.find(folder, f"{n}/rules"), ".md") for n in (".devin", ".windsurf")
        )
        for path in (*new, *old):
            rule = NoteFile(path, max_bytes=disk.bytes_of(path, _WINDSURF_RULE))
            trigger = disk.front_matter(path).get("trigger", "always_on")
            if trigger == "glob":
                rule = disk.for_some_files(rule, folder, "globs")
            if trigger != "always_on" and not rule.globs:
                rule = rule.later()._replace(scope=())
            yield rule.never(".devin/rules takes its place.") if new and path in old else rule


def _decision_records(disk: DiskScan) -> Iterator[NoteFile]:
    named = [
        disk.text(path).strip().removeprefix("./") for path in disk.each(disk.root, ".adr-dir")
    ]
    usual = [parent + folder for parent in _PARENTS for folder in _FOLDERS]
    for folder in disk.each(disk.root, *named, *usual):
        for path in disk.under(folder, ".md"):
            name = os.path.basename(path).lower()
            if not re.match(r"(readme|index|toc)\.|([\d_-]|adr)*template", name):
                yield NoteFile(path, form="decision-record").later()


# A search is given the folders from the checkout's root down to where the agent starts. It yields
# every file that the vendor keeps there or at user level, marked with when the agent loads it.
SEARCHES: dict[str, Callable[[DiskScan, Sequence[str]], Iterable[NoteFile]]] = {
    "claude": claude.find_notes,
    "codex": codex.find_notes,
    "gemini": gemini.find_notes,
    "cursor": cursor.find_notes,
    "opencode": opencode.find_notes,
    "hermes": hermes.find_notes,
    "copilot": copilot.find_notes,
    "windsurf": _windsurf_notes,
    "cline": _cline_notes,
    "serena": _serena_notes,
    "": lambda disk, folders: disk.once(_decision_records),  # They are no agent's.
}
