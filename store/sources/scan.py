"""Gathers what every vendor's search finds: each file once, and when each agent loads it."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, get_args

from aimem.store.agents.places import LEADS_OUTSIDE, DiskScan, Import, NoteFile, Problem, When
from aimem.store.agents.registry import DESCENDING, SEARCHES, find_procedures, is_offered
from aimem.store.base.errors import byte_size
from aimem.store.base.files import PROSE, Stamps, is_prose, is_within
from aimem.store.base.git import Checkout
from aimem.store.base.model import GLOBAL
from aimem.store.base.text import Decoded, split_lines
from aimem.store.documents import READER
from aimem.store.documents.tidy import prose_lines

WHOLE = 2**31 - 1  # The last line loaded of a file that is not cut short.
_IMPORT = r"""(?<![^\s(*\["'>])@((?:\\ |[^\s`*()\[\]<>"',;]){1,500})"""
_SPACED_IMPORT = r"[\s*-]*@((?:[^\s@\\]{1,99} ){1,4}[^\s@]{1,200}\.md)\s*"
_LONE_TAG = r"\s*</?[A-Za-z][^<>]*>\s*"
_RANK = get_args(When).index

Readings = dict[str, dict[str, NoteFile]]  # By agent and file.


def find_imports(text: str) -> list[Import]:
    """Those outside code and comments. One that names no file is a mention or a package."""
    if "@" not in text or not re.search(_IMPORT, text):
        return []
    imports, before, in_html = [], "", False
    for number, raw in prose_lines(split_lines(text)):
        opens_html = not before.strip() and re.fullmatch(_LONE_TAG, raw)
        in_html, before = bool(raw.strip() and (in_html or opens_html)), raw
        line = re.sub(r"`[^`]*`", "``", raw) if "@" in raw else ""
        for found in re.finditer(_IMPORT, line):
            spelled = found[1].partition("#")[0].rstrip(".:!?}")
            left = re.split(r"\s", line[max(found.start() - 9, 0) : found.start()])[-1]
            right = re.split(r"\s", line[found.start(1) + len(spelled) :][:99])[0]
            alone = line.strip(" \t-*") == found[0]
            imports.append(Import(number, spelled.replace("\\ ", " "), alone, left, right, in_html))
    return [found for found in imports if found.target]


class File(NamedTuple):
    name: str  # As a memory's source gives it.
    note: NoteFile  # With the real path, past any link.
    workspace: str
    text: str
    import_lines: frozenset[int] = frozenset()  # They hold nothing but an import that was followed.

    @property
    def digest(self) -> str:
        note = self.note
        manner = (READER, self.workspace, note.form, note.author, note.read_only, note.role)
        content = f"{manner}{sorted(self.import_lines)}{self.text}"
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]

    def cut(self, note: NoteFile) -> tuple[int, int]:
        """The last line of its head that an agent loads, and the first of its tail."""
        size = byte_size(self.text) if note.max_bytes is not None else 0
        if note.max_lines is None and size <= (note.max_bytes or 0):
            return WHOLE, WHOLE
        head, tail, read = WHOLE, WHOLE, 0
        for count, line in enumerate(split_lines(self.text.rstrip(), keep_ends=True)):
            if note.tail_bytes and size - read <= note.tail_bytes:
                tail = min(tail, count + 1)
            read += byte_size(line)
            if count == note.max_lines or (note.max_bytes is not None and read > note.max_bytes):
                head = min(head, count)
        return head, tail


class Scan(NamedTuple):
    root: str
    files: dict[str, File]
    readings: dict[str, Readings]  # By the folder where a session starts.
    procedures: dict[str | None, Readings]  # By their folder, which is None at user level.
    # The patterns, from the root, of the files that a file is about, unless it is about them all.
    scopes: dict[str, list[str]]
    problems: list[Problem]
    stamps: Stamps
    other_names: list[str]  # That settings give to notes.

    def loads(self) -> tuple[dict[str, dict[str, dict[str, int]]], dict[str, dict[str, int]]]:
        """The two halves of `File.cut`: heads by start, agent and file; tails by the last two."""
        heads: dict[str, dict[str, dict[str, int]]] = {start: {} for start in self.readings}
        tails: dict[str, dict[str, int]] = {}
        for start, readings in self.readings.items():
            for agent, notes in readings.items():
                for name, note in notes.items():
                    if note.when == "start":
                        head, tail = self.files[name].cut(note)
                        heads[start].setdefault(agent, {})[name] = head
                        if head < tail < WHOLE:
                            tails.setdefault(agent, {})[name] = tail
        return heads, tails

    def on_touch(self) -> dict[str, list[str]]:
        """For each agent, the files that it loads by itself when it touches one in their scope."""
        return {
            agent: sorted(n for n, p in notes.items() if p.when != "never" and self.scopes.get(n))
            for agent, notes in self.seen_from("").items()
        }

    def rules(self) -> dict[str, list[str]]:
        """For each of the checkout's rules that has globs: their folder, and then the globs."""
        return {
            name: [note.globs_from, *note.globs]
            for readings in (*self.readings.values(), *self.procedures.values())
            for notes in readings.values()
            for name, note in notes.items()
            if note.globs and note.when == "demand" and not note.personal
        }

    def seen_from(self, start: str) -> Readings:
        """What each agent makes of every file that it knows, in a session that starts there."""
        seen = {
            agent: self._procedures_of(agent, start) | own
            for agent, own in self.readings[start].items()
        }
        for folder, readings in self.readings.items():
            is_below = folder.startswith(f"{start}/") or not start
            for agent, notes in readings.items():
                for name in notes.keys() - seen[agent].keys():
                    note = notes[name]
                    if is_below and agent in DESCENDING:
                        note = note.later(f"It is loaded with a file in {folder}/.")
                    elif note.when != "never":
                        note = note.never(_only_from(folder))
                    mistake = note.mistake if is_below else None
                    seen[agent][name] = note._replace(mistake=mistake, is_quiet=True)
        return seen

    def _procedures_of(self, agent: str, start: str) -> dict[str, NoteFile]:
        found: dict[str, NoteFile] = {}
        for folder, readings in self.procedures.items():
            for name, note in readings.get(agent, {}).items():
                if folder is None or is_offered(agent, folder, start):
                    found[name] = note
                else:
                    found.setdefault(name, note.never(_only_from(folder))._replace(is_quiet=True))
        return found


def _only_from(folder: str) -> str:
    return (
        f"It is loaded only by a session that starts in {f'{folder}/' if folder else 'the root'}."
    )


def scan_sources(
    checkout: Checkout,
    nested: Sequence[str],
    visited: Sequence[str],
    agent_folders: Mapping[str, Sequence[str]],
) -> Scan:
    """`nested` folders hold notes. The `visited` ones do not, and so add no file to the mirror."""
    disk = DiskScan(checkout, agent_folders)
    gatherer, known = _Gatherer(disk), {"", *nested}

    def search(start: str) -> Readings:
        parts = start.split("/") if start else []
        above = (parts[:n] for n in range(len(parts)) if "/".join(parts[:n]) in known)
        folders = [os.path.join(disk.root, *folder) for folder in (*above, parts)]
        return {
            agent: gatherer.gather(find(disk, folders), start) for agent, find in SEARCHES.items()
        }

    readings = {start: search(start) for start in sorted(known)}
    # After the notes, so that a file which is both counts as notes.
    procedures: dict[str | None, Readings] = {folder: {} for folder in (*sorted(known), None)}
    for folder, found in procedures.items():
        top = None if folder is None else os.path.normpath(os.path.join(disk.root, folder))
        for agent, note in find_procedures(disk, top):
            found.setdefault(agent, {}).update(gatherer.gather([note], folder or ""))
    gatherer.is_closed = True
    readings |= {start: search(start) for start in visited if start not in known}
    scopes = {name: list(scope) for name, scope in gatherer.scopes.items() if scope is not None}
    return Scan(
        *(disk.root, gatherer.files, readings, procedures, scopes),
        *(list(disk.problems), disk.stamps, sorted(disk.other_names)),
    )


class _Gatherer:
    def __init__(self, disk: DiskScan) -> None:
        self._disk = disk
        self.files: dict[str, File] = {}
        self.scopes: dict[str, dict[str, None] | None] = {}
        self.is_closed = False  # To new files.
        self._names: dict[object, str] = {}  # By identity.
        self._admitted: dict[tuple[str, bool], str | None] = {}
        self._found_from: dict[str, str] = {}
        self._targets = cache(self._find_targets)

    def gather(self, notes: Iterable[NoteFile], start: str) -> dict[str, NoteFile]:
        """Take in the files and their imports, and give the best that is said of each file."""
        best: dict[str, NoteFile] = {}
        waiting = list(notes)
        for note in waiting:  # It grows as imports are found.
            if (key := (note.path, note.personal)) not in self._admitted:
                self._admitted[key] = self._admit(note)
            if (name := self._admitted[key]) is None:
                continue
            self._widen_scope(name, note, start)
            if name not in best or _RANK(note.when) < _RANK(best[name].when):
                best[name] = note
                waiting += self._imports(name, note)
        return best

    def _widen_scope(self, name: str, note: NoteFile, start: str) -> None:
        """A file is about the outermost folder from which it is found, or what its globs match."""
        is_outermost = self._found_from.setdefault(name, start) == start
        if note.role != "notes" or not is_outermost or self.is_closed:
            return
        patterns = (f"{start}/**",) if note.scope is None and start else note.scope
        known = self.scopes.get(name, {})
        self.scopes[name] = (
            None if known is None or patterns is None else known | dict.fromkeys(patterns)
        )

    def _admit(self, note: NoteFile) -> str | None:
        disk = self._disk
        disk.stamps.note(note.path)
        real = disk.real(note.path)
        if self.is_closed:
            return self._names.get(_identity(real))
        line = None if note.role == "notes" else 1  # Only a lost file of notes is worth a warning.
        if not note.personal and not _is_in_working_tree(real, disk.root):
            disk.report(note.path, line, LEADS_OUTSIDE)
            return None
        if (identity := _identity(real)) in self._names:
            return self._names[identity]
        if os.path.isdir(real):
            return None
        decoded = disk.read(real)
        if not isinstance(decoded, Decoded):
            disk.report(note.path, line, str(decoded))
            return None
        is_read = is_prose(real) and not _stands_for_a_link(real, decoded.text)
        form = note.form if is_read or note.form == "toml" else "unread"
        name = self._names[identity] = disk.name(real)
        workspace = GLOBAL if note.is_global else disk.checkout.workspace.id
        self.files[name] = File(name, note._replace(path=real, form=form), workspace, decoded.text)
        return name

    def _imports(self, name: str, note: NoteFile) -> Iterator[NoteFile]:
        """One that the agent will not follow is mirrored too, so that the brief can serve it."""
        is_followed = note.hops or (note.follow and note.when != "never")
        if not is_followed or self.files[name].note.form == "unread":
            return
        whole = note._replace(form="markdown", globs=(), max_lines=None, max_bytes=None)
        for written, path, fault in self._targets(name, note.personal):
            line = (self.files[name].note.path, written.line)
            found = whole._replace(path=path, hops=max(note.hops - 1, 0), mistake=None)
            if note.when != "never":
                found = found._replace(mistake=line)
            if fault or not note.hops:
                found = found.never(fault or "It lies too many imports deep.", found.mistake)
            yield note.follow(written, found) if note.follow and found.when != "never" else found

    def _find_targets(self, name: str, is_personal: bool) -> list[tuple[Import, str, str]]:
        """Each import of a file that is there, with its path and a fault that stops all agents."""
        disk, file = self._disk, self.files[name]
        # Cursor resolves an import from the root, and the others from the importing file.
        bases = [os.path.dirname(file.note.path), *[disk.root] * name.endswith(".mdc")]
        imports, targets = find_imports(file.text), []
        lines = split_lines(file.text) if imports else []
        for written in imports:
            target, fault = written.target, ""
            spaced = re.fullmatch(_SPACED_IMPORT, lines[written.line - 1])
            if spaced and not is_prose(target):
                target = spaced[1]
                escaped = target.replace(" ", "\\ ")
                fault = f"An import ends at the first space. Write @{escaped}."
            if "\0" in target or not (
                written.alone or {".", "/"} & set(target) or target.isupper()
            ):
                continue
            spelled = disk.home + target[1:] if target.startswith("~/") else target
            paths = [os.path.realpath(os.path.join(base, spelled)) for base in bases]
            allowed = [p for p in paths if is_personal or _is_in_working_tree(p, disk.root)]
            if path := next(filter(disk.exists, allowed), None):
                targets.append((written._replace(target=target), path, fault))
            elif fault:
                cause = f"Only @{written.target} is read as an import, as that ends at a space."
                if "/" in target and target.count(" ") == 1:
                    disk.report(file.note.path, written.line, cause)
            elif target.lower().endswith(PROSE):
                cause = "There is no such file." if allowed else LEADS_OUTSIDE
                disk.report(file.note.path, written.line, f"@{target}: {cause}")
        alone = {written.line for written, _, fault in targets if written.alone or fault}
        self.files[name] = file._replace(import_lines=file.import_lines | alone)
        return targets


def _identity(path: str) -> object:
    """The same for a hard link, and for another letter case where the disk ignores case."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _stands_for_a_link(path: str, text: str) -> bool:
    """Where git cannot make a symbolic link, it writes a file that holds the target's name."""
    is_name = text.endswith(".md") and text.isprintable() and not text.startswith("@")
    return is_name and os.path.isfile(os.path.join(os.path.dirname(path), text))


def _is_in_working_tree(real: str, root: str) -> bool:
    return is_within(real, root) and ".git" not in real[len(root) :].lower().split(os.sep)
