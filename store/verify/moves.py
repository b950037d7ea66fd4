"""Follows a file, folder or definition that is no longer where it was."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from functools import partial
from typing import NamedTuple

from aimem.store.verify.code import Syntax
from aimem.store.verify.commits import BreakingChange, Change, History
from aimem.store.verify.trees import Tree, is_searched

_MOST_MOVES = 8
_MOST_COMPARED = 200
_RELATED = 50  # Percentages of a file's content.
_CERTAIN = 70
_PREAMBLE = re.compile(r"(?m)^(?:import|from|package|use|using|require|#include) .*")
_BODY_LINES = 8
_FEWEST_SHARED = 2
_LONGEST_HEADING = 200
_CALLABLE = re.compile(r"\b(\w++)[(<]")
_WORD_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


# Follows a file or folder that is no longer there, one commit at a time. A diff between two distant
# commits pairs the wrong files, and misses a file that became a folder.


class PathOutcome(NamedTuple):
    """What became of a path."""

    now: str | None = None
    broke: BreakingChange | None = None  # Its first move or, if it is gone, its deletion.
    certain: bool = False
    last: str = ""  # Its path just before `broke`.

    @property
    def commit(self) -> str | None:
        return self.broke.commit if self.broke else None

    @property
    def evidence(self) -> str:
        if not self.broke:
            return "no longer on disk"
        return f"{'renamed' if self.now else 'deleted'} {self.broke.when}"


class _Step(NamedTuple):
    path: str
    certain: bool


def follow_path(history: History, now: Tree, path: str, since: str) -> PathOutcome:
    then = history.tree(since)
    kind = then.kind_of(path)
    first: PathOutcome | None = None
    certain = True
    for _ in range(_MOST_MOVES):
        broke = history.breaking_change(since, now, partial(_is_a, kind, path))
        if broke is None:
            break
        first = first or PathOutcome(broke=broke, last=path)
        changes = history.changes(broke) if broke.commit else _uncommitted(broke, path)
        if kind == "tree":
            step = _folder_step(path, changes)
        else:
            step = _file_step(path, changes, broke) or _earlier_copy(path, broke, then)
        if step is None:
            return PathOutcome(broke=broke, last=path)
        certain &= step.certain
        if now.has(step.path):
            return first._replace(now=step.path, certain=certain)
        if broke.commit is None:
            break
        path, since, kind = step.path, broke.commit, broke.after.kind_of(step.path)
    return first or PathOutcome()


def _is_a(kind: str | None, path: str, tree: Tree) -> bool:
    return kind is not None and tree.kind_of(path) == kind


def similarity(old: bytes | None, new: bytes | None) -> int:
    """The percentage of their content that two files share, line by line."""
    lines = [Counter(filter(None, map(bytes.strip, (c or b"").splitlines()))) for c in (old, new)]
    sizes = [sum(len(line) * n for line, n in c.items()) for c in (*lines, lines[0] & lines[1])]
    return 100 * sizes[2] // max(*sizes, 1)


def _uncommitted(broke: BreakingChange, path: str) -> list[Change]:
    """git pairs nothing with an untracked file, so a plain `mv` is worked out here."""
    added = sorted(new for new in broke.after.files if new not in broke.before.files)
    changes = [Change(None, new) for new in added]
    for old in ([path] if path in broke.before.files else broke.before.under(path))[
        :_MOST_COMPARED
    ]:
        namesakes = [new for new in added if _name(new) == _name(old)]
        rivals = (namesakes or added if old == path else namesakes)[:_MOST_COMPARED]
        content = broke.before.content(old)
        scores = sorted((_likeness(content, broke.after.content(new)), new) for new in rivals)
        tied = len(scores) > 1 and scores[-1][0] == scores[-2][0]
        if scores and scores[-1][0] >= _RELATED and not (tied and old == path):
            changes.append(Change(old, scores[-1][1], scores[-1][0]))
        else:
            changes.append(Change(old, None))
    return changes


def _likeness(old: bytes | None, new: bytes | None) -> int:
    return 100 if old == new else similarity(old, new)


def _name(path: str) -> str:
    return posixpath.basename(path)


def _file_step(path: str, changes: list[Change], broke: BreakingChange) -> _Step | None:
    stem = posixpath.splitext(path)[0]
    arrivals = [change.new for change in changes if change.new]
    paired = next((c for c in changes if c.old == path and c.new), None)
    if paired and paired.new and not (broke.before.content(path) or b"").strip():
        paired = paired if _name(paired.new) == _name(path) else None  # Empty files all look alike.
    same_name = bool(paired and paired.new and _name(paired.new) == _name(path))
    if not same_name and any(new.startswith(f"{stem}/") for new in arrivals):
        # It went elsewhere whole, and not merely into a backup such as `pump.rs.bak`.
        whole = paired and paired.similarity >= 90 and not (paired.new or "").startswith(path)
        if not whole and broke.before.kind_of(stem) is None:
            return _Step(stem, True)
    if paired and paired.new:
        if same_name or posixpath.splitext(paired.new)[0] == stem:
            return _Step(paired.new, True)
        shared = _shared_substance(broke, path, paired.new)
        if shared >= _RELATED // 2:
            return _Step(paired.new, shared >= _CERTAIN)
    added = [change.new for change in changes if change.new and not change.old]
    # Rewritten as it moved, or ported to another language: likely, but not proven.
    for heirs in (
        [new for new in added if posixpath.splitext(new)[0] == stem],
        [new for new in added if _name(new) == _name(path) and _shares_some(broke, path, new)],
    ):
        if len(heirs) == 1:
            return _Step(heirs[0], False)
    return None


def _shared_substance(broke: BreakingChange, old: str, new: str) -> int:
    """A licence and some imports make any two small files look alike, so they are left out."""
    if not broke.before.text(old):  # It is binary or huge.
        return _likeness(broke.before.content(old), broke.after.content(new))
    texts = []
    for tree, path in ((broke.before, old), (broke.after, new)):
        text = tree.text(path)
        if is_searched(path):
            text = _PREAMBLE.sub("", Syntax(path, text).without_comments())
        # A class is renamed along with its file.
        own_name = re.escape(posixpath.splitext(_name(path))[0])
        texts.append(re.sub(rf"\b{own_name}\b", "", text) if own_name[0].isupper() else text)
    return similarity(texts[0].encode(), texts[1].encode())


def _shares_some(broke: BreakingChange, old: str, new: str) -> bool:
    return similarity(broke.before.content(old), broke.after.content(new)) >= _RELATED // 2


def _earlier_copy(path: str, broke: BreakingChange, then: Tree) -> _Step | None:
    """A move made in two commits: first the copy, later the deletion."""
    stem = posixpath.splitext(path)[0]
    if broke.after.kind_of(stem) == "tree" and then.kind_of(stem) is None:
        return _Step(stem, False)
    content = broke.before.content(path)
    copies = [
        other
        for other in broke.after.ending_in(_name(path))[:_MOST_COMPARED]
        if not then.has(other) and similarity(content, broke.after.content(other)) >= _CERTAIN
    ]
    return _Step(copies[0], False) if len(copies) == 1 else None


def _folder_step(folder: str, changes: list[Change]) -> _Step | None:
    left = [change for change in changes if change.old and change.old.startswith(f"{folder}/")]
    homes: Counter[str] = Counter()
    for old, new, _ in left:
        tail = (old or "").removeprefix(folder)
        if new and new.endswith(tail):
            homes[new.removesuffix(tail)] += 1
    if not homes:
        return None
    home, count = homes.most_common(1)[0]
    if 2 * count < len(left) or (2 * count == len(left) and _name(home) != _name(folder)):
        return None
    return _Step(home, count == sum(homes.values()) or 4 * count >= 3 * len(left))


def parts_of(name: str) -> list[str]:
    """`lint-fix`, `lint:fix` and `lintFix` have the same."""
    return [part.lower() for part in _WORD_PARTS.findall(name)]


def new_name(name: str, line: int, old: str, new: str, *, is_script: bool = False) -> str | None:
    """What the definition on that line of the old text is called in the new text, if certain."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if not 0 < line <= len(old_lines) or name not in old_lines[line - 1]:
        return None
    body = _body(old_lines, line - 1)
    before, _, after = body[0].partition(name)
    heading = re.compile(rf"{re.escape(before)}([\w:.-]{{1,100}}?){re.escape(after.rstrip(','))},?")
    known = set(re.findall(r"\w++(?:[:-]\w++)*+" if re.search("[:-]", name) else r"\w+", old))
    heirs = set()
    for index, text in enumerate(new_lines):
        if not (found := heading.fullmatch(text.strip())) or found[1] in known:
            continue
        rest = [row.replace(name, found[1]) for row in body[1:]]
        # One line, as in `LIMIT = 30`, says too little to know it by, unless it runs something.
        is_related = is_script or len(body) > 1 or set(parts_of(name)) & set(parts_of(found[1]))
        if is_related and _body(new_lines, index)[1:] == rest:
            heirs.add(found[1])
    return heirs.pop() if len(heirs) == 1 else None


def likely_new_name(name: str, line: int, old: str, new: str) -> str | None:
    """The same for a function whose signature changed too, known by most of what it does."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    before, _, after = "".join(old_lines[line - 1 : line]).strip().partition(name)
    if not after.startswith(("(", "<")):
        return None
    keyword = before.split()[-1:]
    known, did = set(re.findall(r"\w+", old)), _statements(old_lines, line - 1)
    heirs = set()
    for index, text in enumerate(new_lines):
        for found in _CALLABLE.finditer(text[:_LONGEST_HEADING]):
            if found[1] in known or text[: found.start()].split()[-1:] != keyword:
                continue
            does = {row.replace(found[1], name) for row in _statements(new_lines, index)}
            shared, is_related = len(did & does), set(parts_of(name)) & set(parts_of(found[1]))
            is_alike = did == does or (is_related and 3 * shared >= 2 * max(len(did), len(does)))
            if is_alike and shared >= _FEWEST_SHARED:
                heirs.add(found[1])
    return heirs.pop() if len(heirs) == 1 else None


def _statements(lines: list[str], start: int) -> set[str]:
    """The first lines of a function's body, after a signature that may take several."""
    if lines[start].rstrip().endswith("("):
        rest = range(start, min(start + 3 * _BODY_LINES, len(lines)))
        start = next((n for n in rest if lines[n].lstrip().startswith(")")), start)
    return {row for row in _body(lines, start)[1:] if len(re.findall(r"\w+", row)) > 1}


def _body(lines: list[str], start: int) -> list[str]:
    """The line, and the first of those that are indented below it."""
    depth = len(lines[start]) - len(lines[start].lstrip())
    body = [lines[start].strip()]
    for line in filter(str.strip, lines[start + 1 : start + 3 * _BODY_LINES]):
        if len(line) - len(line.lstrip()) <= depth or len(body) > _BODY_LINES:
            break
        body.append(line.strip())
    return body
