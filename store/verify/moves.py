"""Follows a file, folder or definition that is no longer where it was."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from functools import partial
from typing import NamedTuple

from aimem.store.verify.commits import BreakingChange, Change, History
from aimem.store.verify.facts import Definition, without_comments
from aimem.store.verify.manifests import is_manifest
from aimem.store.verify.names import parts_of
from aimem.store.verify.trees import Tree, is_searched, is_settings

_MOST_MOVES = 8
_MOST_COMPARED = 200
_RELATED = 50  # Percentages of a file's content.
_CERTAIN = 70
_PREAMBLE = re.compile(r"(?m)^(?:import|from|package|use|using|require|#include) .*")
_BODY_LINES = 9
_FEWEST_SHARED = 2
# Endings that keep a file from being read as what it was.
_SHELVED = (".txt", ".bak", ".old", ".orig", ".disabled", ".example", ".sample")
ARCHIVE = re.compile(r"(?i)(?<![^/])[._]?(?:archive[ds]?|attic)/")
# Code is still run from these, but what goes there is seldom what a reader is to use.
_SET_ASIDE = re.compile(r"(?i)(?<![^/])[._]?(?:legacy|old|deprecated|v\d+)/")
_SOURCE_FOLDERS = ("src", "lib")


class PathOutcome(NamedTuple):
    """What became of a path."""

    now: str | None = None
    broke: BreakingChange | None = None  # Its first move or, if it is gone, its deletion.
    certain: bool = False
    last: str = ""  # Its path just before `broke`.
    again: BreakingChange | None = None  # Its latest move, if there were several.

    @property
    def commit(self) -> str | None:
        return self.broke.commit if self.broke else None

    @property
    def evidence(self) -> str:
        if not self.broke:
            return "no longer on disk"
        how = "deleted" if not self.now else "renamed" if self.certain else "probably renamed"
        return f"{how} {self.broke.when}" + (f", last {self.again.when}" if self.again else "")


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
        if step is None or _is_shelved(path, step.path):
            return PathOutcome(broke=broke, last=path)
        # A folder that was poured into another does not go by that one's name.
        certain &= step.certain and not (kind == "tree" and broke.before.kind_of(step.path))
        if now.has(step.path):
            again = None if broke is first.broke else broke
            return first._replace(now=step.path, certain=certain, again=again)
        if broke.commit is None:
            break
        path, since, kind = step.path, broke.commit, broke.after.kind_of(step.path)
    return first or PathOutcome()


def is_sole_heir(old: str, new: str, then: Tree | None, now: Tree) -> bool:
    """Whether whatever was said of the old path can be said of the new one."""
    stem, name = posixpath.splitext(old)[0], _name(old)
    kept = _kept(old, new, then, now) if then and new in now.folders else 1
    if 2 * kept < 1:
        return False
    if kept < 1 and _name(new) != name and new != stem:
        return posixpath.dirname(new) == posixpath.dirname(old)
    is_split = stem != old and stem in now.folders and not f"{new}/".startswith(f"{stem}/")
    is_put_away = any(p.search(new) and not p.search(old) for p in (ARCHIVE, _SET_ASIDE))
    if is_put_away or (is_split and not (then and then.kind_of(stem))):
        return False
    # Another that has come by the same name may have taken over its job.
    beside = posixpath.join(posixpath.dirname(old), "")
    nearby = (path for path in now.ending_in(name) if path.startswith(beside))
    rivals = {*now.ending_in(old), *(nearby if new.startswith(beside) else ())} - {new}
    return not then or all(map(then.kind_of, sorted(rivals)[:_MOST_COMPARED]))


def _kept(old: str, new: str, then: Tree, now: Tree) -> float:
    """The share of a folder's entries that the new one has. A leftover has few."""
    before, after = (
        {path.removeprefix(folder).split("/")[1].partition(".")[0] for path in tree.under(folder)}
        for tree, folder in ((then, old), (now, new))
    )
    return len(before & after) / len(before) if before else 1


def _is_shelved(old: str, new: str) -> bool:
    """As `app.json` is by becoming `attic/app.json.txt`, and `LICENSE` is not by gaining one."""
    stem, ending = posixpath.splitext(_name(new))
    return ending in _SHELVED and stem == _name(old) and "." in stem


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
            # git may well pair one `index.ts` with another that is only half like it.
            is_unique = len(broke.after.by_name.get(_name(paired.new), ())) == 1
            return _Step(paired.new, is_unique or paired.similarity >= _CERTAIN)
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
            text = _PREAMBLE.sub("", without_comments(path, text))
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
    home, count = homes.most_common(1)[0] if homes else ("", 0)
    if 2 * count > len(left) or (home and 2 * count == len(left) and _name(home) == _name(folder)):
        return _Step(home, count == sum(homes.values()) or 4 * count >= 3 * len(left))
    # A package that is folded into another loses its manifests, and its own `src`.
    inner = [f"{folder}/{name}" for name in _SOURCE_FOLDERS]
    code = [c.old for c in left if c.old and not is_manifest(c.old) and not _is_wrapping(c.old)]
    for source in inner if code else ():
        if 2 * sum(path.startswith(f"{source}/") for path in code) > len(code):
            kept = [
                change for change in changes if change.new or not _is_wrapping(change.old or "")
            ]
            step = _folder_step(source, kept)
            return step and _Step(step.path, False)
    return None


def _is_wrapping(path: str) -> bool:
    """Whether it serves only to make its folder a package."""
    return is_settings(path) or _name(path).startswith((".", "index.", "__init__.", "README"))


def heir_of(
    old: Definition, change: BreakingChange, path: str, new_path: str
) -> tuple[str, bool] | None:
    """What a definition is called after the change, and whether that is certain."""
    before = change.before.facts(path)
    known = {*before.code, *(each.name for each in before.definitions)}
    did, certain, likely = _text_of(old, change.before, path), set(), set()
    for new in change.after.facts(new_path).definitions:
        if new.kind != old.kind or new.name in known:
            continue
        does = [
            _respelled(row, new.name, old.name) for row in _text_of(new, change.after, new_path)
        ]
        is_related = bool(set(parts_of(old.name)) & set(parts_of(new.name)))
        if new.body == old.body or does[:_BODY_LINES] == did[:_BODY_LINES]:
            # One line, as in `LIMIT = 30`, says too little to know it by.
            if len(did) > 1 or (is_related and (old.value or old.signature)):
                certain.add(new.name)
            elif is_related and (new.parent, new.line) == (old.parent, old.line):
                likely.add(new.name)
        elif old.kind == "function":
            mine, theirs = _statements(did), _statements(does)
            shared = len(mine & theirs)
            is_alike = mine == theirs or (
                is_related and 3 * shared >= 2 * max(len(mine), len(theirs))
            )
            if is_alike and shared >= _FEWEST_SHARED:
                likely.add(new.name)
    heirs = certain or likely
    if len(likely) == 1 and not certain:
        heirs = _holders_of_the_rest(did, min(likely), known, change.after, new_path) or likely
    return (min(heirs), bool(certain)) if len(heirs) == 1 else None


def _holders_of_the_rest(
    did: list[str], helper: str, known: set[str], tree: Tree, path: str
) -> set[str]:
    """Where a function's opening became a helper: the new ones that call it, and do the rest."""
    bodies = {
        new.name: _text_of(new, tree, path)[1:]
        for new in tree.facts(path).definitions
        if new.kind == "function" and new.name not in known
    }
    rest = set(filter(_is_telling, did[1:])).difference(bodies.pop(helper, ()))
    call = re.compile(rf"\b{re.escape(helper.rpartition('.')[2])}\b")
    return {
        name
        for name, body in bodies.items()
        if any(map(call.search, body)) and 2 * len(rest.intersection(body)) > len(rest)
    }


def _text_of(definition: Definition, tree: Tree, path: str) -> list[str]:
    lines = tree.derive(_lines, path)[definition.line - 1 : definition.end_line]
    return list(filter(None, map(str.strip, lines)))


def _lines(tree: Tree, path: str) -> list[str]:
    return tree.text(path).split("\n")


def _respelled(text: str, name: str, other: str) -> str:
    return text.replace(name, other).replace(name.lower(), other.lower())


def _statements(lines: list[str]) -> set[str]:
    """The first lines of a function's body, after a signature that may take several."""
    start = 0
    if lines and lines[0].endswith("("):
        start = next((n for n, line in enumerate(lines) if line.startswith(")")), 0)
    body = lines[start + 1 : start + _BODY_LINES]
    return set(filter(_is_telling, body))


def _is_telling(line: str) -> bool:
    return len(re.findall(r"\w+", line)) > 1
