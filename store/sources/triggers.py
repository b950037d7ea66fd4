"""Checks what agents' own configuration points at: a rule's globs, a hook's or a server's script.

None of that is a statement, so each finding comes on a memory that is stored nowhere. As with any
claim, it is stale only if it held after it was written.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.agents.places import parse_settings, rule_patterns
from aimem.store.agents.vendor import Payload
from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import decode_source, is_within, path_matcher, read_source
from aimem.store.base.git import Checkout, GitError, git_bytes
from aimem.store.base.model import Check, Finding, Memory, Source, derived_id
from aimem.store.base.redaction import redact
from aimem.store.base.text import split_lines
from aimem.store.verify.cache import GIT_STATE, PRESENT, Disk, Verdict
from aimem.store.verify.verdicts import Verifier

_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json"),
    *(".cursor/hooks.json", ".cursor/mcp.json", ".vscode/mcp.json", ".windsurf/hooks.json"),
    *("opencode.json", "opencode.jsonc", ".github/mcp.json"),
)
_RUNS = {"hooks": "hook", "statusLine": "status line"} | dict.fromkeys(
    ("mcpServers", "mcp_servers", "servers", "mcp"), "MCP server"
)
_ROOT = (
    r"\$\{?(?:\w+_PROJECT_DIR|workspaceFolder)(?::-[^}]*)?\}?|\$\(git rev-parse --show-toplevel\)"
)
_SCRIPT = r"\.(?:sh|bash|zsh|py|[cm]?js|ts|rb|ps1|php|pl|lua|jar|exs)$"
# Those whose first plain argument is a file of the project.
_RUNNERS = (
    r"(?:ba|z)?sh|python[\d.]*|node|bun|deno|tsx|ts-node|ruby|php|perl|pwsh|powershell|source"
)
_WRAPPERS = ("uv", "run", "npx", "exec", "env", "poetry", "pnpm", "bundle")
_DEEPEST = 8


class _Trigger(NamedTuple):
    kind: str  # Of the finding.
    file: str
    line: int
    written: str
    patterns: tuple[str, ...]  # From the root: what it may mean.
    effect: str  # Of its leading nowhere.


def check_triggers(checkout: Checkout, rules: Mapping[str, Sequence[str]]) -> list[Memory]:
    """A memory for each that leads nowhere. `rules` gives each rule's folder, then its globs."""
    if checkout.repository:
        with suppress(GitError):  # The verifier gives git's reason.
            return _as_memories(checkout, _judged(_Files(checkout), rules))
    return []


def recall_triggers(
    verifier: Verifier, rules: Mapping[str, Sequence[str]], whole_tree: Callable[[], str]
) -> list[Memory]:
    """As `check_triggers`, but the answer is kept, like a verdict, with the files it rests on."""
    checkout, space = verifier.checkout, verifier.verdicts.space("triggers")
    if checkout.repository is None:
        return []
    asked = zlib.crc32(json.dumps([dict(rules), _settings_files(checkout.root)]).encode())
    kept = Verdict(*stored) if (stored := verifier.cache.get(space, "")) else None
    if not (kept and kept.stands(asked, Disk(checkout), whole_tree)):
        files = _Files(checkout)
        try:
            found = _judged(files, rules)
        except GitError:
            return []
        kept = Verdict(asked, found, files.dependencies, whole_tree() if files.lacks_any else "")
        verifier.cache.put(space, "", kept)
    return _as_memories(checkout, kept.findings)


def is_settings_file(root: Path, path: Path) -> bool:
    """Whether it is one of those whose hooks and servers are checked."""
    return any(path == root / name for name in _settings_files(root))


def _settings_files(root: Path) -> list[str]:
    hooks = sorted(f".github/hooks/{path.name}" for path in root.glob(".github/hooks/*.json"))
    return [name for name in (*_SETTINGS, *hooks) if (root / name).is_file()]


def _judged(files: _Files, rules: Mapping[str, Sequence[str]]) -> list[tuple[str, Finding]]:
    """Each finding, with the file that it is in."""
    dead = [*_dead_globs(files, rules), *_dead_scripts(files)]
    return [(trigger.file, finding) for trigger in dead if (finding := files.judge(trigger))]


def _as_memories(checkout: Checkout, found: Iterable[tuple[str, Sequence[Any]]]) -> list[Memory]:
    return [_as_memory(checkout, file, Finding(*finding)) for file, finding in found]


def _as_memory(checkout: Checkout, file: str, finding: Finding) -> Memory:
    line, workspace = finding.line or 1, checkout.workspace.id
    source = Source(file, line, line)
    return Memory(
        derived_id(workspace, str(source), finding.subject),
        finding.subject,
        workspace=workspace,
        source=source,
        check=Check(finding.status, (finding,)),
    )


class _Files:
    """The checkout's files, and those that it has lost."""

    def __init__(self, checkout: Checkout) -> None:
        self.root = checkout.root
        self._has_history = checkout.head is not None
        self._disk = Disk(checkout)
        self.dependencies: dict[str, str] = {}  # As a verdict's.
        self.lacks_any = False  # If so, any new file could change the answer.
        self._depend_on(GIT_STATE)
        if checkout.repository:
            self._depend_on(str(checkout.repository.common_dir / "info" / "exclude"))

    def _depend_on(self, path: str) -> None:
        self.dependencies[path] = self._disk.stamp(path)

    def text(self, name: str) -> str:
        self._depend_on(name)
        with suppress(InvalidInput):
            if is_within(os.path.realpath(self.root / name), str(self.root)):
                return decode_source(read_source(str(self.root / name))).text
        return ""

    def has_match(self, patterns: Sequence[str]) -> bool:
        """Some agents do not mind letter case."""
        folded = tuple(pattern.lower() for pattern in patterns)
        tops, matches = tuple(map(_fixed_part, folded)), path_matcher(folded)
        found = (path for low, path in self._listed if low.startswith(tops) and matches(low))
        if match := next(filter(self.has, found), None):
            for folder in Path(match).parents:  # It may be untracked, and come to be ignored.
                self._depend_on((folder / ".gitignore").as_posix())
        return bool(match)

    def has(self, path: str) -> bool:
        if os.path.lexists(self.root / path):
            self.dependencies.setdefault(path, PRESENT)
            return True
        self.dependencies[path] = ""
        return path in self._left_out

    def may_be_made(self, pattern: str) -> bool:
        """Whether git ignores it, as it does what a build makes, or it lies in a submodule."""
        self.lacks_any = True
        path = _fixed_part(pattern) + "x" * (_fixed_part(pattern) != pattern)
        inner = (self.root / parent for parent in Path(path).parents[:-1])
        if any((folder / ".git").exists() or folder.is_symlink() for folder in inner):
            return True
        with suppress(GitError):  # It fails to say no.
            return bool(git_bytes(self.root, "check-ignore", "--no-index", "--", path))
        return False

    def judge(self, trigger: _Trigger) -> Finding | None:
        subject, matches = redact(trigger.written), path_matcher(trigger.patterns)
        finding = Finding(trigger.kind, subject, "gone", line=trigger.line)
        for commit, lost in self._losses(trigger):
            if old := next(filter(matches, lost), None):
                when = f"in {commit[:7]}" if commit else "since the last commit"
                effect = f", so {trigger.effect}" if trigger.effect else ""
                finding = finding._replace(commit=commit, path=old)
                if now := self._respelled(trigger, old, commit):
                    return finding._replace(
                        status="moved", now=now, evidence=f"renamed {when}{effect}"
                    )
                what = "deleted" if trigger.kind == "path" else "its last match went"
                return finding._replace(evidence=f"{what} {when}{effect}")
        effect = trigger.effect.replace("no longer loads", "never loads")
        return finding._replace(status="unfound", evidence=effect) if effect else None

    def _losses(self, trigger: _Trigger) -> Iterator[tuple[str | None, list[str]]]:
        """The files deleted since the trigger was written, by commit, the latest first."""
        if not self._has_history:
            return
        tops = [_fixed_part(pattern) for pattern in trigger.patterns]
        only = ("--", *(f":(literal){top}" for top in tops if all(tops)))
        deleted = ("--no-renames", "--diff-filter=D", "--name-only")
        yield None, self._git("diff-index", *deleted, "HEAD", *only)
        spelled = json.dumps(trigger.written, ensure_ascii=False)[1:-1]
        written = self._git("log", "--format=%H", f"-S{spelled}", "--", f":(literal){trigger.file}")
        if written:
            log = self._git("log", "--format=%x01%H", *deleted, f"{written[-1]}..HEAD", *only)
            for entry in "\0".join(log).split("\1")[1:]:
                commit, *paths = entry.split("\0")
                yield commit, [path.removeprefix("\n") for path in paths]

    def _respelled(self, trigger: _Trigger, old: str, commit: str | None) -> str | None:
        """What it would have to say, if git saw the file renamed and that says it."""
        compared = ("diff-tree", "-r", f"{commit}^", commit) if commit else ("diff-index", "HEAD")
        pairs = self._git(compared[0], "-M", "--diff-filter=R", "--name-status", *compared[1:])
        new = dict(zip(pairs[1::3], pairs[2::3], strict=True)).get(old)
        if not new or trigger.kind == "path":
            return new if new and (self.root / new).exists() else None
        top = _fixed_part(trigger.patterns[0])
        rest = old.removeprefix(top)
        pattern = new.removesuffix(rest) + trigger.patterns[0].removeprefix(top)
        return pattern if top and new.endswith(rest) and self.has_match([pattern]) else None

    @cached_property
    def _listed(self) -> list[tuple[str, str]]:
        paths = self._git("ls-files", "--cached", "--others", "--exclude-standard")
        return [(path.lower(), path) for path in paths]

    @cached_property
    def _left_out(self) -> set[str]:
        """What a sparse checkout has, though not on disk."""
        return {entry[2:] for entry in self._git("ls-files", "-t") if entry[0] == "S"}

    def _git(self, verb: str, *arguments: str) -> list[str]:
        return list(
            filter(None, os.fsdecode(git_bytes(self.root, verb, "-z", *arguments)).split("\0"))
        )


def _fixed_part(pattern: str) -> str:
    """All of a plain path, and of a glob the folders before its first wildcard."""
    plain = re.split(r"[*?\[{]", pattern)[0]
    return plain if plain == pattern else plain[: plain.rfind("/") + 1]


def _line_of(text: str, words: str) -> int:
    return next((n for n, line in enumerate(split_lines(text), 1) if words in line), 1)


def _dead_globs(files: _Files, rules: Mapping[str, Sequence[str]]) -> Iterator[_Trigger]:
    for name, (folder, *globs) in rules.items():
        meant = {}
        for glob in (glob for glob in globs if not glob.startswith(("!", "..", "~"))):
            spellings = dict.fromkeys([glob, glob.replace("[", "[[]")])  # As in `app/[id]/`.
            bases = dict.fromkeys([folder, ""])
            meant[glob] = tuple(p for b in bases for s in spellings for p in rule_patterns(b, s))
        dead = [
            g for g in meant if not (files.has_match(meant[g]) or files.may_be_made(meant[g][0]))
        ]
        effect = "the rule no longer loads" if len(dead) == len(meant) else ""
        for glob in dead:
            # Beside others that match, `**/*.jsx` only provides for a kind of file.
            if effect or _fixed_part(glob).strip("./"):
                line = _line_of(files.text(name), glob)
                yield _Trigger("glob", name, line, glob, meant[glob], effect)


def _dead_scripts(files: _Files) -> Iterator[_Trigger]:
    for name in _settings_files(files.root):
        text = files.text(name)
        settings, seen = parse_settings(name, text), set()
        for key, what in _RUNS.items():
            for folder, written in _scripts_under(settings[key], 0):
                path = posixpath.normpath(posixpath.join(folder, written))
                is_lost = not (path in seen or path[:2] == ".." or files.has(path))
                if is_lost and not files.may_be_made(path):
                    line = _line_of(text, written)
                    yield _Trigger("path", name, line, written, (path,), f"the {what} fails")
                seen.add(path)


def _scripts_under(entry: Payload, depth: int) -> Iterator[tuple[str, str]]:
    """Each script that an entry runs, with the folder that it is run from."""
    if depth > _DEEPEST or entry["disabled"] or entry["enabled"].flag is False:
        return
    folder = re.sub(_ROOT, ".", entry["cwd"].text)
    for key in ("command", "bash", "powershell") if not re.search(r"^[/~]|[$:]", folder) else ():
        words = [re.sub(_ROOT, ".", word) for word in entry[key].texts + entry["args"].texts]
        commands = _commands(words[0]) if len(words) == 1 else [words] if entry[key] else []
        yield from ((folder, script) for command in commands if (script := _script_of(command)))
    for inner in entry.items or [entry[name] for name in entry.names]:
        if not inner.text:
            yield from _scripts_under(inner, depth + 1)


def _commands(line: str) -> list[list[str]]:
    """No command of a line that tests for its file or changes folder, as we cannot tell then."""
    if re.search(r"(?:^|[\s;&(])(?:\[|test|if|cd) |\|\|", line):
        return []
    with suppress(ValueError):  # An open quotation.
        return [
            shlex.split(step) for step in re.findall(r"""(?:'[^']*'|"[^"]*"|[^;|&\n])+""", line)
        ]
    return []


def _script_of(words: Sequence[str]) -> str | None:
    is_run = False
    for word in words:
        if word in ("-c", "-e", "-m", "-y", "--directory", "--cwd", "-C"):
            break
        if re.fullmatch(_RUNNERS, posixpath.basename(word)) or word in _WRAPPERS:
            is_run = True
        elif not re.match(r"-|\w+=", word):
            is_file = re.search(_SCRIPT, word) if is_run else "/" in word
            is_plain = not re.search(r"^[/~@]|[$%:*?\[{<>\\\0]", word)
            return word.removeprefix("./") if is_file and is_plain else None
    return None
