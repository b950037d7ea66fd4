"""One look at the disk, on which each vendor searches for its notes and says what it loads."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from aimem.store.agents.vendor import Payload
from aimem.store.base.errors import KB, InvalidInput, byte_size
from aimem.store.base.files import (
    Stamps,
    decode_source,
    is_within,
    path_matcher,
    read_source,
    source_name,
)
from aimem.store.base.git import Checkout
from aimem.store.base.model import USER
from aimem.store.base.text import Decoded, split_lines
from aimem.store.documents.front_matter import Form, Values, as_list, read_front_matter

T = TypeVar("T")
When = Literal["start", "demand", "never"]  # From best to worst.
Role = Literal["notes", "skill", "command", "subagent"]

LEADS_OUTSIDE = "It leads outside the workspace, so it is not mirrored."
EVERY_FILE = ("**", "**/*")
SKILL = "SKILL.md"

_DEEPEST_RULES = 6
_DEEPEST_SKILLS = 3
_MOST_RULES = 2000
_FRONT_MATTER_SIZE = 16 * KB
_MANUALS = {"doc", "docs", "documentation", "content", "website"}


class Import(NamedTuple):
    """An `@path` as a reader would take it. Each agent is stricter in its own way."""

    line: int
    target: str
    alone: bool  # Its line holds nothing else.
    before: str = ""  # What touches the `@`, back to the last space.
    after: str = ""  # What touches the path, up to the next space.
    in_html: bool = False


class NoteFile(NamedTuple):
    """A file where a vendor keeps notes, and what its agent does with it."""

    path: str
    when: When = "start"
    why: str = ""  # Why not at the start, as a sentence.
    mistake: tuple[str, int] | None = None  # The file and line to mend, unless it is by design.
    role: Role = "notes"
    form: Form = "markdown"
    personal: bool = False  # The user's own, and so free to lead outside the workspace.
    is_global: bool = False
    author: str = USER
    read_only: bool = False
    globs: tuple[str, ...] = ()  # A rule's, as it spells them,
    globs_from: str = ""  # and the folder of the checkout that they start from.
    # Patterns, from the root, of the files that it is about. None if it is about all of its folder.
    scope: tuple[str, ...] | None = None
    hops: int = 0  # How many `@` imports deep the agent follows.
    # Given an import and its file, it says whether the agent really loads that.
    follow: Callable[[Import, NoteFile], NoteFile] | None = None
    max_lines: int | None = None
    max_bytes: int | None = None
    tail_bytes: int = 0  # Of a file that is cut, the end that is loaded all the same.
    # What the agent misses is not worth a word, as the user lacks that agent, say.
    is_quiet: bool = False

    def never(self, why: str, mistake: tuple[str, int] | None = None) -> NoteFile:
        """The first reason stands."""
        if self.when == "never":
            return self
        return self._replace(when="never", why=why, mistake=mistake)

    def later(self, why: str = "It is read when the agent looks for it.") -> NoteFile:
        return self._replace(when="demand", why=why) if self.when == "start" else self


class Problem(NamedTuple):
    """Something about a source that its reader should know."""

    path: str
    line: int | None
    cause: str

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.cause}"


def user_level(path: str, **traits: Any) -> NoteFile:
    """A file that holds for every workspace."""
    return NoteFile(path, personal=True, is_global=True, **traits)


def rule_patterns(folder: str, glob: str) -> tuple[str, ...]:
    """All that a rule's glob may mean, from the root. A bare name matches at any depth."""
    glob = glob.strip().removeprefix("./")
    anywhere = "" if "/" in glob.rstrip("/") else "**"
    pattern = posixpath.join(folder, anywhere, glob.strip("/"))
    return (pattern,) if pattern.endswith("**") else (pattern, f"{pattern}/**")


class DiskScan:
    """Paths are absolute. Every answer is remembered, and all that it depended on is noted."""

    def __init__(self, checkout: Checkout, agent_folders: Mapping[str, Sequence[str]]) -> None:
        self.checkout = checkout
        self.root = str(checkout.root)
        self.agent_folders = agent_folders
        self.home = agent_folders["home"][0]
        self.above = [str(parent) for parent in reversed(checkout.root.parents)]
        self.stamps = Stamps()
        self.problems: dict[Problem, None] = {}
        self.other_names: set[str] = set()  # That settings give to notes, in any folder.
        self.exists = cache(self._exists)
        self.read = cache(self._read)
        self.find = cache(self._find)
        self.under = cache(self._under)
        self.settings = cache(self._settings)
        self.front_matter = cache(self._front_matter)
        self.real = cache(os.path.realpath)
        self._listing = cache(self._list)
        self._spellings = cache(self._spell)
        self._answers: dict[Any, Any] = {}

    def once(self, search: Callable[..., Iterable[T]], *arguments: Any) -> list[T]:
        """The result of a search that is the same wherever the agent starts."""
        if (search, arguments) not in self._answers:
            self._answers[search, arguments] = list(search(self, *arguments))
        found: list[T] = self._answers[search, arguments]
        return found

    def uses(self, agent: str) -> bool:
        """Whether the user has this agent. Only then do its quirks call for a change."""
        return any(map(self.exists, self.agent_folders[agent]))

    def report(self, path: str, line: int | None, cause: str) -> None:
        self.problems[Problem(self.name(path), line, cause)] = None

    def name(self, path: str) -> str:
        return source_name(path, self.root)

    @property
    def main_roots(self) -> list[str]:
        """This working tree, and the one that it was added to."""
        repository = self.checkout.repository
        linked = repository and repository.common_dir.name == ".git"
        main = str(repository.common_dir.parent) if repository and linked else self.root
        return list(dict.fromkeys([self.root, main]))

    def each(self, folder: str, *names: str) -> list[str]:
        """Those of the files that are in a folder of the checkout."""
        return [path for name in names if (path := self.find(folder, name))]

    def notes(self, folder: str, *names: str, **traits: Any) -> list[NoteFile]:
        """The same, for an agent that opens them by exactly these names."""
        found = []
        for name in names:
            for path in self.each(folder, name):
                note = NoteFile(path, **traits)
                if not os.path.exists(os.path.join(folder, name)):  # The disk minds letter case.
                    note = note.never(f"Its name must be spelt {name}.", (path, 1))
                found.append(note)
        return found

    def first_of(self, notes: Iterable[NoteFile], *, skip_empty: bool = False) -> list[NoteFile]:
        """The files, of which the agent loads only the first that it can."""
        found, why = [], ""
        for note in notes:
            found.append(note.never(why) if why else note)
            is_skipped = skip_empty and not self.text(note.path).strip()
            if not (why or is_skipped or note.when == "never"):
                why = self.displaced_by(note)
        return found

    def displaced_by(self, note: NoteFile) -> str:
        return f"{self.name(note.path)} takes its place."

    def for_some_files(self, note: NoteFile, folder: str, key: str) -> NoteFile:
        """A rule that applies only where the globs in its front matter match, if it has any."""
        listed = as_list(self.front_matter(note.path).get(key))
        globs = tuple(glob for item in listed for glob in as_list(item))
        if not globs:
            return note
        base = self.name(folder) if is_within(folder, self.root) else ""
        scope = tuple(pattern for glob in globs for pattern in rule_patterns(base, glob))
        why = f"It is loaded with a file that matches {', '.join(globs)}."
        return note.later(why)._replace(globs=globs, globs_from=base, scope=scope)

    def existing(self, folders: Sequence[str], name: str) -> list[str]:
        """The file of that name in each of the folders that has one."""
        paths = (os.path.join(folder, *name.split("/")) for folder in folders)
        return [path for path in paths if self.exists(path)]

    def text(self, path: str) -> str:
        found = self.read(path)
        return found.text if isinstance(found, Decoded) else ""

    def bytes_of(self, path: str, characters: int) -> int:
        """The size of so many characters at the file's start or, if negative, at its end."""
        text = self.text(path)
        return byte_size(text[:characters] if characters >= 0 else text[characters:])

    def skills(self, folder: str, depth: int = 0) -> Iterator[NoteFile]:
        """A skill's own folder is not listed, as it may hold much else."""
        for name, is_folder in sorted(self._listing(folder).items())[:_MOST_RULES]:
            inner = os.path.join(folder, name)
            if not is_folder or name.startswith("."):
                continue
            if self.exists(path := os.path.join(inner, SKILL)):
                yield NoteFile(path)
            elif misspelt := self.notes(inner, SKILL):
                yield from misspelt
            elif depth < _DEEPEST_SKILLS:
                yield from self.skills(inner, depth + 1)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """The files that match. `**` with no folder before it would have the whole tree watched."""
        fixed = re.split(r"[*?\[{]", pattern)[0]
        top = os.path.normpath(os.path.join(folder, os.path.dirname(fixed)))
        rest = pattern[len(os.path.dirname(fixed)) :].lstrip("/")
        if "/" not in rest and "**" not in rest:
            found = [os.path.join(top, n) for n, is_dir in self._listing(top).items() if not is_dir]
        else:
            is_vast = top in (folder, self.home) or is_within(self.root, top)
            found = [] if is_vast else self.under(top, ".md", ".mdc", ".txt")
        matches = path_matcher((rest,))
        return sorted(path for path in found if matches(Path(path).relative_to(top).as_posix()))

    def _front_matter(self, path: str) -> Values:
        return read_front_matter(split_lines(self.text(path)[:_FRONT_MATTER_SIZE])).values

    def _settings(self, *parts: str, strict: bool = False) -> Payload:
        """An agent's settings. Its own client reports a broken file."""
        path = os.path.join(*parts)
        return parse_settings(path, self.text(path) if self.exists(path) else "", strict=strict)

    def _exists(self, path: str) -> bool:
        # Of a missing branch only the top is watched. Folders that exist are not, as they are busy.
        parent = os.path.dirname(path)
        if parent == path or os.path.isdir(parent):
            return self.stamps.note(path)
        return self.exists(parent) and self.stamps.note(path)

    def _read(self, path: str) -> Decoded | InvalidInput:
        self.stamps.note(path)
        try:
            return decode_source(read_source(path))
        except InvalidInput as error:
            return error

    def _list(self, folder: str) -> dict[str, bool]:
        """Each name in the folder, and whether it is a folder too."""
        if not self.stamps.note(folder):
            return {}
        try:
            with os.scandir(folder) as listing:
                return {entry.name: os.path.isdir(entry) for entry in listing}
        except NotADirectoryError:
            return {}
        except OSError as error:
            self.report(folder, None, f"The folder cannot be read: {error.strerror}.")
            return {}

    def _find(self, folder: str, name: str) -> str | None:
        """A file or folder of the checkout, in whatever letter case it is spelled."""
        first, _, rest = name.partition("/")
        listing = self._listing(folder)
        if first not in listing and not self._may_be_a_page(folder, first):
            first = self._spellings(folder).get(first.casefold(), first)
        if first not in listing:
            return None
        path = os.path.join(folder, first)
        return self.find(path, rest) if rest else path

    def _may_be_a_page(self, folder: str, name: str) -> bool:
        """In a manual, `agents.md` is a page about agents."""
        return name.endswith(".md") and not _MANUALS.isdisjoint(
            folder[len(self.root) :].split(os.sep)
        )

    def _spell(self, folder: str) -> dict[str, str]:
        return {name.casefold(): name for name in sorted(self._listing(folder))}

    def _under(self, folder: str | None, *suffixes: str) -> list[str]:
        """The files with such a suffix at any depth in a folder."""
        found: list[str] = []
        waiting = [(folder, 0)] if folder else []
        seen: set[str] = set()
        while waiting and len(found) + len(seen) < _MOST_RULES:
            current, depth = waiting.pop()
            if (real := os.path.realpath(current)) in seen:
                continue
            seen.add(real)
            if is_within(current, self.root) and not is_within(real, self.root):
                self.report(current, None, LEADS_OUTSIDE)
                continue
            for name, is_folder in self._listing(current).items():
                if is_folder and depth < _DEEPEST_RULES and not name.startswith("."):
                    waiting.append((os.path.join(current, name), depth + 1))
                elif not is_folder and name.lower().endswith(suffixes) and name[0] != ".":
                    found.append(os.path.join(current, name))
        if folder and waiting:
            self.report(folder, None, f"Only its first {_MOST_RULES:,} files were read.")
        return sorted(found)


def parse_settings(path: str | Path, text: str, *, strict: bool = False) -> Payload:
    """JSON, TOML or YAML, by its name. JSON may have comments, unless the agent is `strict`."""
    with suppress(ValueError, RecursionError):
        if str(path).endswith(".toml") and text:
            import tomllib

            return Payload(tomllib.loads(text))
        return Payload(json.loads(text or "{}"))
    if not strict:
        from aimem.store.agents.config_edit import parse_config  # Its libraries are slow to load.

        with suppress(InvalidInput):
            return Payload(parse_config(Path(path), text))
    return Payload(None)


def load_settings(path: Path, *, strict: bool = False) -> Payload:
    try:
        return parse_settings(path, decode_source(read_source(str(path))).text, strict=strict)
    except InvalidInput:
        return Payload(None)
