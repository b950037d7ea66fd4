"""Moves statements and notes into files, and closes the gaps between what agents know."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.files import is_within, source_name
from aimem.store.base.git import ask_git
from aimem.store.base.model import GLOBAL, Memory, text_key
from aimem.store.documents.statements import Statement
from aimem.store.memories.writer import Change, Part, Writer
from aimem.store.sources.identity import context_reverses
from aimem.store.sources.inventory import SourceFile, source_files
from aimem.store.sources.mirror import Mirror, read_document
from aimem.store.sources.plans import FileEdit, Plan, combine, planned
from aimem.store.sources.write import WRITING
from aimem.store.verify.verdicts import Verifier

# Files that an agent will read once they exist. Into any other, a note would drop out of sight.
_READ_ONCE_MADE = re.compile(
    r"(?:.*/)?(?:(?:AGENTS(?:\.override)?|CLAUDE(?:\.local)?|GEMINI)\.md"
    r"|\.claude/rules/.+\.md|\.cursor/rules/.+\.mdc|\.windsurf/rules/.+\.md)"
    r"|\.clinerules/.+\.md|\.github/copilot-instructions\.md"
)
_HEADING_MARK = re.compile(r"(?:\.mdc?|\.txt|rules)(#)")
_LINK_TARGET = re.compile(r"(?<=\]\()(?![a-z][\w+.-]*:|[/#~<])[^()\s#]+")
_CODE = re.compile(r"(```.*?```|`[^`\n]+`)", re.DOTALL)


class Moves(Part):
    """`store.moves`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror

    def plan(
        self,
        ids: Iterable[str],
        to: str | os.PathLike[str],
        heading: str | None = None,
        *,
        keep_loaded: bool = False,
    ) -> Plan:
        """Plan to put memories into a file, and take them out of where they were.

        `to` may end in `#HEADING`; with no heading, each goes under its own. `keep_loaded` adds
        an import of that file for the agents that would lose them. Show the plan's `warnings`.
        """
        writer = self._writer
        writer.require_user(WRITING)
        memories = self._verifier.checked(writer.find_all(ids))
        to = os.fspath(to)
        if heading is None and (mark := _HEADING_MARK.search(to)):
            to, heading = to[: mark.start(1)], to[mark.end() :]
        files = {file.path: file for file in source_files(writer, self._mirror)}
        target = self._destination(to, files)
        under = [part.strip("# ") for part in heading.split(" > ")] if heading else None
        self._refuse_pointless(memories, target.path, under)

        leaving: dict[str, list[Memory]] = defaultdict(list)
        for memory in (memory for memory in memories if memory.source):
            leaving[_path_of(memory)].append(memory)
        edits = {path: FileEdit(writer, path) for path in (target.path, *leaving)}
        for path, some in leaving.items():
            edits[path].remove(some)
        warnings = list(self._exposure(memories, files, target))
        for memory in memories:
            words = _rebased(memory, target.path, writer.root)
            placed = edits[target.path].insert(memory, under, words)
            warnings += _change_of_context(memory, placed, under)
        for origin in (files[path] for path in leaving if path != target.path):
            losing = [x.agent for x in origin.loads if x.agent not in _agents_at_start(target)]
            if keep_loaded and set(losing) & set(origin.importers):
                edits[origin.path].add_import(_import_line(origin.path, target.path, writer.root))
                losing = [agent for agent in losing if agent not in origin.importers]
            warnings += _loss(losing, target, is_new=target.path not in files)
        workspace = GLOBAL if target.is_global else writer.workspace
        changes = [change for memory in memories for change in _events(memory, workspace)]
        warned = tuple(dict.fromkeys(warnings))
        return Plan("move", (*memories,), planned(edits.values()), (*changes,), warnings=warned)

    def headings(self, path: str) -> list[tuple[str, ...]]:
        """Each heading of a file but its title, after those above it."""
        writer = self._writer
        files = {file.path: file for file in source_files(writer, self._mirror)}
        name = self._destination(str(writer.root / os.path.expanduser(path)), files).path
        if name not in files:
            return []
        page = read_document(writer, name).page
        return list(dict.fromkeys(each.path for each in page.sections if each is not page.title))

    def lacking(self, agent: str, other: str) -> list[Memory]:
        """The rules that `other` starts each session with, and that `agent` never loads."""
        writer, loads = self._writer, self._mirror.loads_here()
        known: dict[str, list[Memory]] = defaultdict(list)
        for memory in self._loaded(loads.get(agent, {}).items()):
            known[text_key(memory.words)].append(memory)
        files = source_files(writer, self._mirror)
        later = {file.path for file in files if agent in file.on_demand}
        return [
            memory
            for memory in self._loaded(loads.get(other, {}).items())
            if memory.state == "active"
            and _path_of(memory) not in later
            and not any(_agree(memory, copy) for copy in known[text_key(memory.words)])
        ]

    def importing_file(self, agent: str) -> str | None:
        """The file in which an import line would make this agent load another."""
        files = source_files(self._writer, self._mirror)
        able = [f for f in files if agent in f.importers and agent in _agents_at_start(f)]
        able = [file for file in able if not (file.read_only or file.is_global)]
        return min(able, key=lambda file: file.personal).path if able else None

    def plan_import(self, path: str, agent: str) -> Plan:
        """Plan the line that has an agent load the whole of another source file."""
        writer = self._writer
        writer.require_user(WRITING)
        files = {file.path: file for file in source_files(writer, self._mirror)}
        if path not in files:
            raise InvalidInput(f"{path} is no source file. `aimem sources` lists them.")
        if agent in _agents_at_start(files[path]):
            raise Refused(f"{agent} loads {path} already, as far as its limit. Move the rule up.")
        if not (into := self.importing_file(agent)):
            raise Refused(f"{agent} loads no file whose imports it follows. Move the rule instead.")
        if files[path].personal and not files[into].personal:
            raise Refused(f"{path} is personal, so the team's {into} cannot import it.")
        edit = FileEdit(writer, into)
        edit.add_import(_import_line(into, path, writer.root))
        cost = f"{agent} will load all of {path}: {files[path].tokens:,} tokens in each session."
        return Plan("import line", (), planned([edit]), warnings=(cost,))

    def combine(self, plans: Sequence[Plan]) -> Plan:
        """One plan that makes all of these, so that one undo takes them back."""
        return combine(self._writer, plans, "staged edits")

    def _loaded(self, last_lines: Iterable[tuple[str, int]]) -> Iterator[Memory]:
        for path, last in last_lines:
            memories = self._writer.statements_of(path)
            yield from (m for m in memories if m.source and m.source.end_line <= last)

    def _destination(self, to: str, files: dict[str, SourceFile]) -> SourceFile:
        root = str(self._writer.root)
        real = os.path.realpath(self._mirror.directory / os.path.expanduser(to))
        name = source_name(real, root)
        if name in files and name.lower().endswith((".md", ".mdc", ".txt", "rules")):
            return files[name]
        if is_within(real, root) and _READ_ONCE_MADE.fullmatch(name) and ".git/" not in name:
            return SourceFile(name, personal=name.endswith(".local.md"))
        raise InvalidInput(
            f"No agent reads notes in {name}. Name a file that `aimem sources` lists, or a new "
            "AGENTS.md, CLAUDE.md or file in .claude/rules."
        )

    def _refuse_pointless(
        self, memories: Sequence[Memory], path: str, under: Sequence[str] | None
    ) -> None:
        if not memories:
            raise InvalidInput("Name a memory to move.")
        there = {text_key(memory.text): memory for memory in self._writer.statements_of(path)}
        for memory in memories:
            if memory.conflicted or memory.pending or memory.state == "held":
                raise Refused(f"{memory.id} waits in the review. Settle it before you move it.")
            if memory.kind == "handoff":
                raise Refused(f"{memory.id} is a handoff, which is for one session and no file.")
            if memory.state != "active" and not memory.source:
                raise Refused(f"{memory.id} is {memory.state}. Restore it before you move it.")
            if _path_of(memory) == path:
                if not under:
                    raise Refused(f"{memory.id} is in {path} already. Name another heading.")
            elif (copy := there.get(text_key(memory.text))) and _agree(memory, copy):
                raise Refused(f"{copy.source} says this already, so expire {memory.id} instead.")

    def _exposure(
        self, memories: Sequence[Memory], files: dict[str, SourceFile], target: SourceFile
    ) -> Iterator[str]:
        origins = {_path_of(memory) for memory in memories}
        is_personal = any(not path or self._is_personal(files[path]) for path in origins)
        if is_personal and not self._is_personal(target):
            yield (
                f"This is personal text, and {target.path} is the team's: once it is committed, "
                "everyone with the repository can read it."
            )
        if any(memory.rationale and not memory.source for memory in memories):
            yield "Its reason stays in the store, and is not written to the file."
        if any(memory.is_global for memory in memories) and not target.is_global:
            yield "Your other workspaces will no longer have it."

    def _is_personal(self, file: SourceFile) -> bool:
        if file.is_global or os.path.isabs(file.path):
            return True
        root = self._writer.root
        is_tracked = ask_git(root, "ls-files", "--", f":(literal){file.path}")
        return not is_tracked and (
            file.personal or bool(ask_git(root, "check-ignore", "--", file.path))
        )


def _path_of(memory: Memory) -> str:
    return memory.source.path if memory.source else ""


def _agree(one: Memory, other: Memory) -> bool:
    """Of two with the same words: a heading may differ, unless it turns them around."""
    return not context_reverses(one.context, other.context)


def _agents_at_start(file: SourceFile) -> set[str]:
    return {load.agent for load in file.loads}


def _loss(agents: Sequence[str], target: SourceFile, *, is_new: bool) -> Iterator[str]:
    if is_new:
        yield f"{target.path} is new. `aimem sources` will say which agents load it."
        return
    if later := [agent for agent in agents if agent in target.on_demand]:
        yield f"It will be loaded only on demand by {', '.join(later)}."
    if never := [agent for agent in agents if agent not in target.on_demand]:
        yield f"It will no longer be loaded by {', '.join(never)}."


def _change_of_context(memory: Memory, placed: Statement, under: Sequence[str] | None) -> list[str]:
    """Refuse a heading that would turn it around, and name one that it leaves behind."""
    if not under:
        return []
    gains_a_lead = placed.lead and text_key(placed.text) != text_key(memory.text)
    if gains_a_lead and context_reverses(memory.context, placed.context):
        raise Refused(
            f"Under “{under[-1]}” it would read “{placed.text[:80]}”, which is not what it says "
            "now. Choose another heading."
        )
    kept = " ".join([*placed.context, placed.words]).casefold()
    lost = [label for label in memory.context[-1:] if label.rstrip(":").casefold() not in kept]
    return [f"It leaves the heading “{label}” behind. Does it say the same?" for label in lost]


def _events(memory: Memory, workspace: str) -> Iterator[Change]:
    """From now on the file alone holds its text. Its history says that it moved."""
    fields: dict[str, object] = {}
    if not memory.source:
        fields = {"text": None, "context": None, "expires_at": None, "task": None}
        fields |= {"tier": "fact", "kind": "note"} if memory.tier == "ephemera" else {}
    yield Change.to(memory, "move", fields)
    if memory.workspace != workspace:  # Events are kept by workspace, so these start anew.
        kept = {"pinned": memory.pinned or None, "rationale": memory.rationale}
        yield Change(workspace, memory.id, "move", kept)


def _import_line(into: str, path: str, root: Path) -> str:
    """Cursor reads an import from the root, and the others from the importing file."""
    start = root if into.endswith(".mdc") else (root / into).parent
    return "@" + Path(os.path.relpath(root / path, start)).as_posix().replace(" ", "\\ ")


def _rebased(memory: Memory, to: str, root: Path) -> str | None:
    """Its words, if they must change so that its links and paths lead where they did."""
    old, new = (root / _path_of(memory)).parent if memory.source else root, (root / to).parent
    if old == new or not is_within(str(new), str(root)):
        return None

    def link(found: re.Match[str]) -> str:
        is_relative = (old / found[0]).exists() or not (root / found[0]).exists()
        return _spelled(old / found[0], new, found[0]) if is_relative else found[0]

    # A path that was found from its own folder is found from the root wherever it stands.
    local = {
        f"`{found.subject}`": f"`{_spelled(root / found.path, root, found.subject)}`"
        for found in memory.check.findings
        if found.kind == "path" and found.path and old != root
        if os.path.normpath(old / found.subject) == os.path.normpath(root / found.path)
    }
    parts = _CODE.split(memory.words)
    words = "".join(
        local.get(part, part) if n % 2 else _LINK_TARGET.sub(link, part)
        for n, part in enumerate(parts)
    )
    return words if words != memory.words else None


def _spelled(path: Path, start: Path, was: str) -> str:
    return Path(os.path.relpath(path, start)).as_posix() + "/" * was.endswith("/")
