"""What has changed between several commits and the working tree, as hunks with their words.

Each hunk is a net change: what a file held at one of the commits, against what it holds now. So it
never shows code that came and went, and its path and line are today's.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from aimem.store.base.errors import KB, MB
from aimem.store.base.files import is_prose
from aimem.store.search.index import Word, analyse, words
from aimem.store.verify.blobs import SEPARATORS
from aimem.store.verify.commits import History
from aimem.store.verify.trees import WorkTree, extension, is_ours, is_searched

Terms = frozenset[str]
NO_TERMS: Terms = frozenset()
AROUND = 3  # Lines of context.
WINDOW = 10  # A longer change is cut into hunks of this many lines a side.
_FARTHEST_HEAD = 40
_LONGEST_NAME = 60
_LARGEST = 512 * KB
_MOST_LINES = 20_000
_LONGEST_LINE = 500  # A file whose lines are longer, on average, was generated.
_MOST_READ = 200 * MB  # Of the working tree, and again of earlier versions.
_MOST_LOGGED = 5000
_KEYS = ("env", "pem", "key", "p12", "pfx", "keystore", "jks")


class Vocabulary(dict[bytes, Terms]):
    """Of each token of code, the wanted terms: its stems, and the stem of the whole identifier."""

    def __init__(self, wanted: Collection[str]) -> None:
        super().__init__()
        self._wanted = frozenset(wanted)
        self._is_foreign = not all(map(str.isascii, wanted))

    def __missing__(self, token: bytes) -> Terms:
        found: list[Word] = []
        if token.isascii():
            found = [analyse(token.decode())] if len(token) <= _LONGEST_NAME else []
        elif self._is_foreign:  # Else it is a translation, of which there may be a great many.
            found = words(token.decode(errors="replace"))
        stems = [stem for word in found for stem in (*word.stems, word.whole_stem)]
        self[token] = terms = self._wanted.intersection(stems) or NO_TERMS
        return terms

    def terms(self, text: bytes) -> Terms:
        return NO_TERMS.union(*set(map(self.__getitem__, text.translate(SEPARATORS).split())))


class File(NamedTuple):
    path: str  # Today's, or the last that it had.
    lines: list[bytes]
    terms: Terms
    is_deleted: bool


class Version(NamedTuple):
    """A file as some of the commits had it."""

    path: str  # Empty if they did not have it.
    blob: str


class Hunk:
    """`old` and `new` are the lines that differ, counted from 0."""

    __slots__ = (
        *("file", "version", "old", "new", "went", "came"),
        *("bases", "is_edge", "gone", "edited", "added", "around", "near"),
    )

    def __init__(self, file: File, version: Version, old: range, new: range) -> None:
        self.file, self.version, self.old, self.new = file, version, old, new
        self.went = self.came = b""  # Those lines, less any that only moved.
        self.bases = 0  # A bit for each commit since which this is a change.
        # Its terms: those that it takes away, those of lines that it rewrites, those that it
        # brings, those around the lines that it changes, and those again with its path's.
        self.gone = self.edited = self.added = self.around = self.near = NO_TERMS
        self.is_edge = True, True  # Whether it begins, and whether it ends, a run of changes.


class Commit(NamedTuple):
    id: str
    subject: str
    blobs: dict[str, str]  # What it left at each path that it touched; zeros if nothing.
    bases: int  # A bit for each of the commits asked about that it came after.


def is_evidence(path: str) -> bool:
    is_text = is_searched(path) or (is_prose(path) and is_ours(path))
    return is_text and extension(path) not in _KEYS


def _is_legible(content: bytes) -> bool:
    if len(content) > _LARGEST or b"\0" in content[:KB]:
        return False
    count = content.count(b"\n") + 1
    return count <= _MOST_LINES and len(content) <= max(count * _LONGEST_LINE, 4 * KB)


class Changes:
    """`bases` are commits, newest first. Only the files that `is_read` accepts count."""

    def __init__(
        self,
        history: History,
        now: WorkTree,
        bases: Sequence[str],
        vocabulary: Vocabulary,
        is_read: Callable[[str], bool],
    ) -> None:
        self._history, self._now, self._bases = history, now, bases
        self._vocabulary = vocabulary
        self._is_read = lambda path: is_evidence(path) and is_read(path)
        self.holders: Counter[str] = Counter()  # How many files hold each term now,
        self.code_holders: Counter[str] = Counter()  # and how many of those are code.
        self.files = 0
        self.hunks: list[Hunk] = []
        self._lost: dict[str, dict[str, int]] = defaultdict(dict)
        self.losers = cache(self._losers)
        self._known: dict[str, Terms] = {}

    def read(self) -> None:
        versions = self._versions()
        self._count(versions)
        wanted = [each.blob for found in versions.values() for each in found if each.blob]
        contents, room = self._history.git.blobs(wanted), _MOST_READ
        for path, found in versions.items():
            file = self._file(path)
            alike: dict[tuple[bytes, bytes, int], Hunk] = {}
            for version, bases in found.items():
                content = next(contents) if version.blob else b""
                if file and _is_legible(content):
                    self._compare(file, version, content.splitlines(), bases, alike)
                if (room := room - len(content)) < 0:
                    return

    def _losers(self, term: str, base: int) -> int:
        """How many files of code held the term at that base, and no longer do."""
        return sum(bases >> base & 1 for bases in self._lost.get(term, {}).values())

    @cached_property
    def commits(self) -> list[Commit]:
        """Those since the oldest base, newest first."""
        git, head = self._history.git, self._history.head
        oldest = (git.run("merge-base", "--octopus", *self._bases) or "").split()
        args = ("log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature")
        options = ("--topo-order", f"-{_MOST_LOGGED}", "--format=%x01%H %P%x02%s")
        log = git.run(*args, *options, head, *(f"^{commit}" for commit in oldest), "--") or ""
        bits = {commit: 1 << number for number, commit in enumerate(self._bases)}
        every, commits = sum(bits.values()), []
        for entry in log.split("\x01")[1:]:
            header, *fields = entry.split("\0")
            ids, _, subject = header.partition("\x02")
            id, *parents = ids.split()
            for parent in parents:  # Children come first, so each knows all the bases that have it.
                bits[parent] = bits.get(parent, 0) | bits.get(id, 0)
            pairs = zip(fields[::2], fields[1::2], strict=False)
            blobs = {path: about.split()[-2] for about, path in pairs}
            commits.append(Commit(id, subject, blobs, every & ~bits.get(id, 0)))
        return commits

    def _versions(self) -> dict[str, dict[Version, int]]:
        """For each file that differs, what it was, with a bit for each base that had it so.

        One git process steps back from commit to commit, which is far less than comparing each
        with the head, and follows a file through several renames.
        """
        history, now = self._history, self._now
        then: dict[str, Version] = {}  # By today's path.
        for path in now.uncommitted or ():
            blob = history.tree(history.head).files.get(path, "")
            then[path] = Version(path if blob else "", blob)
        today = {path: path for path, version in then.items() if version.blob}
        steps = self._steps(list(dict.fromkeys([history.head, *self._bases])))
        versions: dict[str, dict[Version, int]] = defaultdict(lambda: defaultdict(int))
        for number, base in enumerate(self._bases):
            step = [(today.pop(new, new) if new else old.path, old) for new, old in steps[base]]
            for path, old in step:
                is_reused = path in then and then[path].blob and today.get(then[path].path) == path
                if not is_reused:  # Else it is another file, which this one's name was given to.
                    then[path] = old
                    today |= {old.path: path} if old.path else {}
            for path, version in then.items():
                versions[path][version] |= 1 << number
        return {path: found for path, found in versions.items() if self._is_read(path)}

    def _steps(self, chain: Sequence[str]) -> dict[str, list[tuple[str, Version]]]:
        """For each commit, the files that differ in the next newer one, by their paths there."""
        args = ("diff-tree", "--stdin", "-r", "-z", "--raw", "-M", "-l1000")
        pairs = "".join(f"{older} {newer}\n" for newer, older in pairwise(chain))
        git = self._history.git
        # git gives up on renames if it lacks a blob, as a partial clone may.
        listing = git.run(*args, stdin=pairs) or git.run(*args, "-M100%", stdin=pairs) or ""
        steps: dict[str, list[tuple[str, Version]]] = defaultdict(list)
        fields, commit = iter(listing.split("\0")[:-1]), ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            *_, blob, status = field.split()
            new = next(fields)
            old = next(fields) if status.startswith("R") else new
            version = Version("", "") if status == "D" else Version(old, blob)
            steps[commit].append(("" if status == "A" else new, version))
        return steps

    def _count(self, changed: Collection[str]) -> None:
        room = _MOST_READ
        for path in sorted(filter(self._is_read, self._now.files), key=lambda p: p not in changed):
            content = self._now.content(path) or b""
            if (room := room - len(content)) < 0:
                break
            if _is_legible(content):
                self._known[path] = terms = self._vocabulary.terms(content) | self._named(path)
                self.holders.update(terms)
                self.code_holders.update(() if is_prose(path) else terms)
                self.files += 1

    def _named(self, path: str) -> Terms:
        return self._vocabulary.terms(path.encode(errors="replace"))

    def _file(self, path: str) -> File | None:
        content = self._now.content(path) if path in self._now.files else None
        if content is not None and path not in self._known:
            return None
        lines = (content or b"").splitlines()
        return File(path, lines, self._known.get(path, NO_TERMS), content is None)

    def _compare(
        self,
        file: File,
        version: Version,
        old: list[bytes],
        bases: int,
        alike: dict[tuple[bytes, bytes, int], Hunk],
    ) -> None:
        terms, new = self._vocabulary.terms, file.lines
        was, named = self._named(version.path), self._named(file.path)
        if file.is_deleted:
            named = NO_TERMS
        renamed = was - named
        # A line that was only indented, or moved within the file, says what it said.
        before, after = list(map(bytes.strip, old)), list(map(bytes.strip, new))
        had, has = set(before), set(after)
        lost = set(renamed)
        blocks = list(_blocks(before, after))
        if renamed and not file.is_deleted:
            blocks.append((range(0), range(0)))
        for whole_old, whole_new in blocks:
            for olds, news in _windows(whole_old, whole_new):
                removed = b"\n".join([x for x in before[olds.start : olds.stop] if x not in has])
                added = b"\n".join([x for x in after[news.start : news.stop] if x not in had])
                if (olds or news) and not (removed or added):
                    continue
                if (hunk := alike.get(key := (removed, added, news.start))) is None:
                    hunk = alike[key] = Hunk(file, version, olds, news)
                    hunk.went, hunk.came = removed, added
                    went, came = terms(removed), terms(added)
                    if olds.start == 0 and (file.is_deleted or not (olds or news)):
                        went |= renamed
                    if news.start == 0 and not version.blob:
                        came |= named
                    hunk.gone, hunk.edited, hunk.added = went - came, went & came, came - went
                    hunk.is_edge = (
                        olds.start == whole_old.start and news.start == whole_new.start,
                        (olds.stop, news.stop) == (whole_old.stop, whole_new.stop),
                    )
                    if version.blob and (olds or news):
                        hunk.around = terms(_surroundings(new, news)) - went - came
                    hunk.near = hunk.around | (named | was) - went - came
                    self.hunks += [hunk] if came or version.blob else []
                hunk.bases |= bases
                lost |= hunk.gone
        for term in () if is_prose(file.path) else lost - file.terms:
            self._lost[term][file.path] = self._lost[term].get(file.path, 0) | bases


def _surroundings(lines: list[bytes], span: range) -> bytes:
    """The nearest lines, and the heads of the blocks that it stands in, told by their indents."""
    found = lines[max(span.start - AROUND, 0) : span.stop + AROUND]
    depth = _depth(lines[min(span.start, len(lines) - 1)]) if lines else 0
    for line in reversed(lines[max(span.start - _FARTHEST_HEAD, 0) : span.start]):
        if not depth:
            break
        if not line[:depth].isspace() and len(line.strip()) > 2:
            found.append(line)
            depth = _depth(line)
    return b"\n".join(found)


def _depth(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _blocks(old: list[bytes], new: list[bytes]) -> Iterator[tuple[range, range]]:
    """The stretches that differ. A brace or a blank line in common does not end one."""
    i = j = 0
    for same in LCSseq.editops(old, new).as_matching_blocks():
        if same.size > 2 or not same.size or sum(map(len, old[same.a : same.a + same.size])) > 4:
            if (i, j) != (same.a, same.b):
                yield range(i, same.a), range(j, same.b)
            i, j = same.a + same.size, same.b + same.size


def _windows(old: range, new: range) -> Iterable[tuple[range, range]]:
    starts = range(0, max(len(old), len(new), 1), WINDOW)
    return ((old[n : n + WINDOW], new[n : n + WINDOW]) for n in starts)
