"""Statements about several things at once: lists and counts.

A list is held against the set that it matched when it was written: the entries of a folder, an
enum, a program's subcommands or a table's keys. It must stay complete only if it was so then.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from aimem.store.base.model import Finding, Status
from aimem.store.base.redaction import redact
from aimem.store.verify.claims import Line, is_negated
from aimem.store.verify.commits import Past
from aimem.store.verify.facts import literal, squeezed
from aimem.store.verify.kinds.paths import find_path
from aimem.store.verify.kinds.values import SMALL_NUMBERS
from aimem.store.verify.names import Place, definitions, places_in, words_in
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, extension, is_ours, is_product, is_test

_ITEM = r"[A-Za-z][\w.-]{0,60}(?<![.-])"
_QUOTED_ITEM = re.compile(rf"(?:--|[/@:\"'])?(?:[\w.-]{{1,60}}+/){{0,8}}{_ITEM}(?:/|\(\)|[\"'])?")
_ASIDE = r"[*_]{0,2}(?:\s*+\([^()]{0,120}\))?"
_JOINER = r"(?:,\s*+(?:and |or )?|and |or |\\?[/|]|→|->|&)"
_BETWEEN = re.compile(rf"{_ASIDE}\s*+{_JOINER}\s*+[*_]{{0,2}}")
_PLAIN_LIST = re.compile(
    r"(?:(?<=: )|(?<=\()|(?<=:\*\* )|(?<= are ))"
    rf"(?:{_ITEM},\s){{1,40}}+(?:{_ITEM}\s(?=and|or))?(?:and\s|or\s)?"
    rf"{_ITEM}(?=\s*+(?:[.);|]|$))"
)
_HEAD = re.compile(r"[\s>]*+(?:[-*+|]|\d{1,9}[.)])?\s*+[*_\[]{0,3}`")
_SOME = re.compile(
    r"(?i)\be\.g\b|\betc\b|\.\.\.|…|\b(?:such as|like|includ\w+|key|main|major|core|important"
    r"|common|notabl[ey]|examples?|some|most|useful|relevant|essential|typical|primary|popular"
    r"|selected|among|more|others?|especially|see|reference|related|quick)\b"
)
# A folder's or a type's supporting cast, which a list of what is in it leaves out.
_SUPPORTING = re.compile(
    r"[._].*|(?i:init|index|mod|main|lib|readme|agents|claude|license|docs?|base|types?|common"
    r"|shared|internal|helpers?|utils?|tests?|testdata|unknown|unspecified|none|default|help)"
)
_COUNT = re.compile(
    rf"(?i)(?<![\w.,~+<>-])(?<!over )(?<!about )(?<!than )(?<!least )(?<!up to )"
    rf"(?P<number>[2-9]|[1-9]\d{{1,2}}|{'|'.join(SMALL_NUMBERS)})"
    r" (?P<words>(?:[a-z-]{2,20}+ )?[a-z]{3,20}s)\b"
)
_ENTRIES = re.compile(r"(?:file|folder|director|package|module|crate|workspace|app|service)\w*")
# What stands around an enum's member after `case`, or on a line with others.
_BEFORE_A_MEMBER = re.compile(r"(?:.*\benum\b[^{]*+\{)?\s*+(?:case )?(?:\w++, ?)*+")
_AFTER_A_MEMBER = re.compile(r"\s*+(?:[,;(=}]|//|$)")
_FEWEST_ITEMS = 3
_MOST_ITEMS = 80
_MOST_PARSED = 2
_MOST_FOLDERS = 20
_MOST_SHOWN = 16
_WHOLE = "whole"  # The role of a list that may be complete.


class _Item(NamedTuple):
    name: str
    line: Line
    start: int
    end: int


class _Set(NamedTuple):
    path: str
    name: str  # Empty for a folder. In a file, the kind and the parent of its members.
    members: tuple[str, ...]


def _key(name: str) -> str:
    """The same for an item and the member that it stands for."""
    last = name.strip("/").rpartition("/")[2]
    return squeezed(last.partition(".")[0] or last)


def _inline_lists(lines: list[Line]) -> Iterator[list[_Item]]:
    """Runs of code spans, and of plain words after a colon. They may be wrapped."""
    run: list[_Item] = []
    for line in lines:
        for span in line.spans:
            last, is_item = run[-1] if run else None, _QUOTED_ITEM.fullmatch(span.text)
            gap = line.text[: span.start - 1] if last else ""
            if last:
                is_wrapped = last.line is not line
                gap = (
                    f"{last.line.text[last.end + 1 :]} {gap}" if is_wrapped else gap[last.end + 1 :]
                )
            if not (is_item and _BETWEEN.fullmatch(gap[:200])):
                yield run
                run = []
            run += [_Item(span.text, line, span.start, span.end)] * bool(is_item)
        for found in _PLAIN_LIST.finditer(line.text, 0, 2000):
            words = re.finditer(r"[^\s,]+", found[0])
            yield [
                _Item(word[0], line, found.start() + word.start(), found.start() + word.end())
                for word in words
                if word[0] not in ("and", "or")
            ]
    yield run


@lru_cache(maxsize=8)
def _lists_in(first: Line) -> list[list[_Item]]:
    lines = first.page[first.node.line - 1 : first.node.end_line]
    return [items for items in _inline_lists(lines) if _FEWEST_ITEMS <= len(items) <= _MOST_ITEMS]


def _head(line: Line) -> _Item | None:
    """What a bullet or a row opens with, if that is one name."""
    span = line.spans[0] if line.spans and _HEAD.match(line.text) else None
    is_item = span and _QUOTED_ITEM.fullmatch(span.text)
    return _Item(span.text, line, span.start, span.end) if span and is_item else None


def _block_list(line: Line) -> list[_Item]:
    """The heads of the bullets or rows that this is one of, if all of them have one."""
    entry = line.node if line.node.kind == "row" else line.node.parent
    if not (entry and entry.kind in ("row", "item") and entry.parent and entry.line == line.number):
        return []
    entries = entry.parent.children[entry.kind == "row" : _MOST_ITEMS + 2]
    if not _FEWEST_ITEMS <= len(entries) <= _MOST_ITEMS or not _head(line):
        return []
    heads = [_head(line.page[each.line - 1]) for each in entries]
    return [head for head in heads if head] if all(heads) else []


def _is_short(item: _Item) -> bool:
    """Whether no other kind of claim covers it."""
    return item.name.lstrip("/:\"'").rstrip("\"'").isalpha() and item.name[1:].islower()


def _folders_named(line: Line, before: int) -> tuple[str, ...]:
    """The nearest first."""
    own = [m.text for m in line.marked if m.start < before and "/" in m.text.lstrip("/")]
    return (*reversed(own[-2:]), *line.bases[:2])


def _entries(tree: Tree, folder: str) -> tuple[list[str], list[str]]:
    """Its folders and its files."""
    inside = [path[len(folder) + bool(folder) :].partition("/") for path in tree.under(folder)]
    files = [name for name, slash, _ in inside if not slash and not is_test(name)]
    return sorted({name for name, slash, _ in inside if slash}), sorted(files)


def _folder_set(tree: Tree, folder: str, keys: set[str]) -> _Set:
    """Only entries of the sorts that the list has: folders, or files with some extension."""
    folders, files = tree.derive(_entries, folder)
    listed = [name for name in folders if _key(name) in keys]
    endings = {extension(name) for name in files if _key(name) in keys - set(map(_key, listed))}
    members = [*(folders if listed else ()), *(f for f in files if extension(f) in endings)]
    return _Set(folder, "", tuple(members))


def _code_sets(tree: Tree, path: str) -> list[_Set]:
    sets, lines = defaultdict(list), tree.text(path).split("\n")
    for each in tree.facts(path).definitions:
        kind = "command" if each.kind == "case" else each.kind
        if kind == "type":  # A table and an index are both types.
            kind = "".join(" ".join(lines[each.line - 1 : each.line]).split()[:2])
            kind = f"type:{kind.partition(each.name)[0]}"
        sets[f"{kind} {each.parent}"].append(each.name)
        if kind in ("variant", "constant") and each.value[:1] in ("'", '"'):
            sets[f"{kind}:value {each.parent}"].append(literal(each.value) or "")
        sets[f"items {each.path}"] += each.items
    return [_Set(path, name, tuple(dict.fromkeys(found))) for name, found in sets.items() if found]


def _matched(items: Iterable[str], found: _Set) -> list[str]:
    keys = set(map(_key, found.members))
    return [item for item in items if _key(item) in keys]


def _unlisted(items: Iterable[str], found: _Set) -> list[str]:
    keys = set(map(_key, items))
    others = (member for member in found.members if _key(member) not in keys)
    return [
        member for member in others if not _SUPPORTING.fullmatch(member.partition(".")[0] or ".")
    ]


def _likely_folders(tree: Tree, items: tuple[str, ...]) -> list[str]:
    """Those that hold an entry called as one of the first two items is."""
    names = {item.strip("/@").rpartition("/")[2].partition(".")[0] for item in items[:2]}
    paths = [path for name in names for path in (*tree.files, *tree.folders) if name in path]
    held = (p for p in paths if posixpath.basename(p).partition(".")[0] in names)
    folders = {posixpath.dirname(path) for path in held if is_ours(path) and is_product(path)}
    return sorted(folders)[:_MOST_FOLDERS]


def _may_be_a_member(place: Place) -> bool:
    is_listed = _AFTER_A_MEMBER.match(place.after) and _BEFORE_A_MEMBER.fullmatch(place.before)
    # Bare lower-case names in a row are more often arguments.
    is_variant = is_listed and (place.name[0].isupper() or re.search("case |enum ", place.before))
    return place.is_defining or place.is_quoted or bool(is_variant)


def _likely_files(tree: Tree, items: tuple[str, ...]) -> list[str]:
    """Those in which most of the items are defined, or are strings."""
    names = [item.strip("-/@:\"'()") for item in items]
    holding = Counter(path for name in names for path in tree.holders(words_in(name)[-1]))
    scores = {}
    for path, count in islice((e for e in holding.most_common() if is_product(e[0])), 12):
        if 3 * count >= 2 * len(names):
            found = (places_in(tree, path, name) for name in names)
            scores[path] = sum(any(map(_may_be_a_member, each)) for each in found)
    likely = [path for path, score in scores.items() if 3 * score >= 2 * len(names)]
    return sorted(likely, key=lambda p: (-scores[p], len(tree.text(p))))[:_MOST_PARSED]


def _best_set(tree: Tree, items: tuple[str, ...], named: tuple[str, ...], form: str) -> _Set | None:
    keys = set(map(_key, items))

    def best(sets: Iterable[_Set], least: float) -> _Set | None:
        enough = [each for each in sets if len(_matched(items, each)) >= max(least, 2)]
        return min(
            enough,
            key=lambda each: (-len(_matched(items, each)), len(_unlisted(items, each))),
            default=None,
        )

    if found := best((_folder_set(tree, folder, keys) for folder in named), len(items) / 2):
        return found
    # With nothing to say where to look, words match by chance unless nearly all of them do.
    most = max(_FEWEST_ITEMS, len(items) * 3 / 4)
    least = {"plain": len(items), "near": len(items) * 2 / 3}.get(form, most)
    is_paths = any(re.search(r"\w/|\.\w{1,4}$", item) for item in items)
    paths = () if is_paths else _likely_files(tree, items)
    sets = [each for path in paths for each in tree.derive(_code_sets, path)]
    sets += [_folder_set(tree, folder, keys) for folder in _likely_folders(tree, items)]
    found = best(sets, least)
    return None if found and form == "plain" and _unlisted(items, found) else found


def _named_folders(claim: Claim, tree: Tree) -> tuple[str, ...]:
    plain = claim._replace(form="", bases=())
    found = (find_path(f"{base.rstrip('/')}/", plain, tree) for base in claim.bases)
    return tuple(seen.path for seen in found if seen)


def _set_in(tree: Tree, seen: Resolution) -> _Set | None:
    if not seen.owner:
        keys = set(map(_key, seen.value.split("\n")))
        return (
            _folder_set(tree, seen.path, keys)
            if seen.path in tree.folders or not seen.path
            else None
        )
    return next((s for s in tree.derive(_code_sets, seen.path) if s.name == seen.owner), None)


def _counted(tree: Tree, seen: Resolution) -> list[str] | None:
    """The things that a count is of."""
    if seen.owner:
        found = _set_in(tree, seen)
        return list(found.members) if found else None
    folders, files = tree.derive(_entries, seen.path)
    names = folders if seen.kind == "folders" else [f for f in files if extension(f) == seen.kind]
    return _unlisted((), _Set(seen.path, "", tuple(names))) or None


def _worded(names: Iterable[str]) -> str:
    shown = list(names)
    more = f" and {len(shown) - _MOST_SHOWN} more" if len(shown) > _MOST_SHOWN else ""
    return redact(", ".join(shown[:_MOST_SHOWN]) + more)


class Lists(Resolver):
    """`name` has its items, and `said` those whose loss this claim is to report."""

    kind = "list"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        if line.mode != "prose":
            return
        lengths = set()
        for items in _lists_in(line.page[line.node.line - 1]):
            first, last = items[0], items[-1]
            lengths.add(str(len(items)))
            if first.line is line:
                before = line.text[line.sentence(first.start, first.end)[0] : first.start]
                after = last.line.text[last.end : last.line.sentence(last.start, last.end)[1] + 3]
                around = f"{line.lead[-40:] * (not before.strip())} {before} {after[:40]}"
                # A table's cell names the files to start with, and not all that there are.
                is_pointer = line.node.kind == "row" and "." in "".join(i.name for i in items)
                is_whole = not (is_pointer or _is_partial(around))
                if not is_negated(line.text, first.start):
                    yield self._list(line, items, items, is_whole=is_whole)
        if items := _block_list(line):
            own = [item for item in items if item.line is line]
            above = " ".join(parent.text for parent in line.parents[-2:])
            is_whole = items[-1].line is line and not _is_partial(above)
            if is_whole or _is_short(own[0]):
                claim = self._list(line, items, own, is_whole=is_whole)
                yield claim._replace(first_line=items[0].line.number * is_whole)
        yield from (claim for claim in self._counts(line) if claim.said not in lengths)

    def _list(self, line: Line, items: list[_Item], own: list[_Item], *, is_whole: bool) -> Claim:
        names = [item.name for item in items]
        folders = {posixpath.dirname(name.strip("/")) for name in names} - {""}
        bases = tuple(folders) if len(folders) == 1 else _folders_named(line, own[0].start)
        return self._claim(
            line,
            own[0].start - 1,
            own[0].end,
            subject=_worded(names) if is_whole or len(own) > 1 else own[0].name,
            form="quoted" if line.is_quoted(own[0].start) else "plain",
            name="\n".join(names),
            said="\n".join(item.name for item in own if _is_short(item)),
            role=_WHOLE * is_whole,
            bases=bases,
        )

    def _counts(self, line: Line) -> Iterator[Claim]:
        for found in _COUNT.finditer(line.text, 0, 2000):
            first, last = line.sentence(*found.span())
            near = [m for m in line.marked if first <= m.start < last]
            bases = tuple(m.text for m in near if "/" in m.text.lstrip("/"))[:2]
            types = [m.text for m in near if m.alone and m.text[0].isupper() and m.text.isalnum()]
            said = SMALL_NUMBERS.get(found["number"].lower(), found["number"])
            if (bases or len(types) == 1) and not line.is_quoted(found.start()):
                name = "" if bases else types[0]
                yield self._claim(
                    line, *found.span(), form="count", name=name, said=said, bases=bases
                )

    def words(self, name: str) -> list[str]:
        return words_in(name) if name else []

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """`value` has the items that were in the set, and `owner` names a set within a file."""
        if claim.form == "count":
            return next(
                (s for s in self._countable(claim, tree) if self._adds_up(s, claim, tree)), None
            )
        items = tuple(claim.name.split("\n"))
        found = tree.derive(_best_set, items, _named_folders(claim, tree), claim.form)
        if found is None:
            return None
        matched = _matched(items, found)
        is_exact = len(matched) == len(items) and not _unlisted(items, found)
        # Most of what a file defines is its own business, and no list of it is meant to be whole.
        is_closed = not found.name.startswith(("function ", "constant", "parameter", "env"))
        form = _WHOLE if claim.role and is_exact and is_closed else ""
        is_settled = is_exact or (len(matched) == len(items) and not claim.role)
        seen = Resolution(found.path, value="\n".join(matched), form=form, loose=not is_settled)
        return seen._replace(owner=found.name)

    def _countable(self, claim: Claim, tree: Tree) -> Iterator[Resolution]:
        noun = claim.subject.rpartition(" ")[2].lower()
        for folder in _named_folders(claim, tree):
            if _ENTRIES.fullmatch(noun) or noun[:-1].removesuffix("ie") in folder.lower():
                endings = Counter(map(extension, tree.derive(_entries, folder)[1])).most_common(1)
                for sort in ["folders"] * (noun != "files") + [ending for ending, _ in endings]:
                    yield Resolution(folder, form="count", kind=sort)
        for path, each in definitions(tree, claim.name, is_product) if claim.name else ():
            if each.kind == "enum":
                yield Resolution(path, form="count", owner=f"variant {each.path}")

    def _adds_up(self, seen: Resolution, claim: Claim, tree: Tree) -> bool:
        return str(len(_counted(tree, seen) or ())) == claim.said

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        """Only a set that is still there, in part, can be found to differ."""
        if claim.form == "count":
            found = [(seen.path, seen.owner) for seen in self._countable(claim, now)]
        else:
            items, named = tuple(claim.name.split("\n")), _named_folders(claim, now)
            short = [
                item
                for item in items
                if now.holders(words_in(item)[-1]) or item.strip("/") in now.by_name
            ]
            tries = [(items, named), (tuple(short), ())][: 1 + (2 <= len(short) < len(items))]
            best = (now.derive(_best_set, each, folders, "near") for each, folders in tries)
            found = [each[:2] for each in best if each] + [(folder, "") for folder in named]
            found += [(path, "file") for path in _likely_files(now, items)] if found else []
        return any(
            past.has_changed(path) if name else any(p.startswith(path) for p in past.paths)
            for path, name in found
        )

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """If the folder or the file is gone, its own anchor says so."""
        repo.depend_on(seen.path or ".")
        compare = _recounted if seen.form == "count" else _compared
        if (difference := compare(repo.now, seen)) is None:
            return None
        now, how = difference
        if not how:
            is_watched = seen.form or seen.said
            return self._holds(subject, seen.path) if is_watched else None
        change = repo.breaking_change(seen, lambda tree: (compare(tree, seen) or "??")[1] == "")
        evidence = redact(f"{seen.path or 'the root'} {how}, first {when(change)}")
        status: Status = "moved" if now else "gone"
        finding = Finding(self.kind, subject, status, now or None, evidence=evidence)
        return finding._replace(commit=change and change.commit, path=seen.path or None)


def _is_partial(around: str) -> bool:
    return bool(_SOME.search(re.sub(r"`[^`]*`", "", around)))


def _compared(tree: Tree, seen: Resolution) -> tuple[str, str] | None:
    """What to list now, and how the set differs. None if it is no longer to be found."""
    items, found = seen.value.split("\n"), _set_in(tree, seen)
    if found is None or not (kept := _matched(items, found)):
        return None
    lost = [item for item in items if item not in kept]
    if seen.owner:  # What the file still names may have become a member in some other way.
        facts = tree.facts(seen.path)
        lost = [item for item in lost if _key(item) not in map(_key, (*facts.code, *facts.strings))]
    gained = _unlisted(items, found) if seen.form == _WHOLE else []
    if not gained and not set(lost) & set(seen.said.split("\n")):
        return "", ""
    if not seen.owner and not any("." in item for item in items):
        gained = [name.partition(".")[0] for name in gained]
    # As the others are written: `@shop/ui` after `@shop/api` and `@shop/web`.
    if len(scopes := {item.rstrip("/").rpartition("/")[0] for item in items}) == 1:
        scope, slash = scopes.pop(), "/" * all(item.endswith("/") for item in items)
        gained = [name if "/" in name else posixpath.join(scope, name) + slash for name in gained]
    told = [
        f"{verb} {_worded(names)}" for verb, names in (("gained", gained), ("lost", lost)) if names
    ]
    is_one = seen.form != _WHOLE and "\n" not in seen.said and seen.name
    return "" if is_one else _worded([*kept, *gained]), " and ".join(told)


def _recounted(tree: Tree, seen: Resolution) -> tuple[str, str] | None:
    if (members := _counted(tree, seen)) is None:
        return None
    is_same = str(len(members)) == seen.said
    return str(len(members)), "" if is_same else f"has come to hold {_worded(members)}"
