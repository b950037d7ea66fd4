"""Files and folders, named by a path, a pattern, a link or a span of lines."""

import os
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

from aimem.store.base.model import Finding
from aimem.store.verify.claims import BRANCHES, Line, Mention, is_example
from aimem.store.verify.commits import Past
from aimem.store.verify.moves import Fate
from aimem.store.verify.resolver import Reference, Resolver, Scene, Sighting, when
from aimem.store.verify.trees import Tree, is_inside, is_ours, is_sample

_FILE = re.compile(r"(?:[\w\])]\.[A-Za-z][A-Za-z0-9]{0,11}|(?:^|/)\.[a-z][\w-]+|[a-z]file)$")
_MODULE = re.compile(r"[a-z_]\w*(?:\.[a-z_]\w*)+")
_PLACEHOLDER = re.compile(
    r"(?i)[<>{}\[\] ]|path/to|\b(?:foo|bar|baz|example|xx+|name)[_/.-]|\b(?:my|your)"
)
_OUTPUT = re.compile(r"(?:>|\s-o|\s--out(?:put)?|\b(?:mkdir(?: -p)?|touch|rm(?: -\w+)?))[ =]*$")
_FOLDER_CUE = re.compile(r"` (?:folder|directory|dir)\b")
_CD = re.compile(r"\bcd +([\w./-]+)")
_IMPORTED = re.compile(r"""\b(?:from |import[ (]|require[ (])["']$""")
# Those that an import leaves out.
_IMPLIED = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".vue", ".svelte", ".py", ".rb", ".lua")
_MOST_NAMESAKES = 6
_WORDS = "words"  # The form of "client/server" in a sentence, which counts only as it stands.
_EXAMPLE = "example"  # The claim of a path that only illustrates.
_CHOICE = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_FIXED_PART = re.compile(r"(?:[^*{/]++/)*+")
_LINKS = {
    "inline": re.compile(r"\]\(<?(?:mdc:)?+([^\s()<>#?:]{1,300}+)(?!:)"),
    "defined": re.compile(r"^ {0,3}\[[^\]^]{1,200}+\]: ++([^\s<>#?:]{1,300}+)(?!:)"),
    "import": re.compile(r"(?<![^\s(*])@((?:[\w./-]){1,300}\.\w{1,8})\b(?!/)"),
    "wiki": re.compile(r"\[\[([\w ./-]{1,200}+)(?:[|#][^\]]{0,200}+)?\]\]"),
}
SPAN = re.compile(r"([^:#]+)(?::L?|#L)(\d{1,7})(?:-L?(\d{1,7}))?(?::\d+)?")
LONGEST_SPAN = 5000


def working_folders(line: Line, start: int) -> tuple[str, ...]:
    """Where an earlier `cd` has left a command, then the line's own bases."""
    earlier = [other.text for other in line.sample[:40] if other.number < line.number]
    moves = _CD.findall("\n".join([*earlier, line.text[max(start - 200, 0) : start]]))
    return (*(folder.strip("/") for folder in moves[-1:]), *line.bases)


def candidates(written: str, reference: Reference) -> Iterator[tuple[str, str]]:
    """Each base that the path may be written from, and the path from the root that gives."""
    home = "" if posixpath.isabs(reference.folder) or ":" in reference.folder else reference.folder
    above = [home.rsplit("/", up)[0] for up in range(home.count("/") + 1)] if home else []
    if written.startswith("/"):
        bases = [""]
    else:
        nested = [posixpath.join(top, base) for base in reference.bases for top in (home, "")]
        bases = [*nested, *above, ""]
    for base in dict.fromkeys(bases):
        if is_inside(path := posixpath.normpath(posixpath.join(base, written.lstrip("/")))):
            yield base, path


def find_path(written: str, reference: Reference, tree: Tree) -> Sighting | None:
    """`name` is the base that it was written from; `value` lists namesakes that fit as well."""
    written = written.replace("\\", "/")
    is_folder = written.endswith("/")
    for rank, (base, path) in enumerate(candidates(written, reference)):
        if path in tree.folders or (path in tree.files and not is_folder):
            return Sighting(path, name=base, loose=rank > 0 and "/" not in written.strip("/"))
    tail = written.removeprefix("./").strip("/")
    if reference.form in ("exact", _WORDS) or written.startswith(("/", "..")):
        return None
    for base in (*reference.bases, ""):
        found = [
            path
            for path in tree.ending_in(posixpath.join(base, tail))
            if is_ours(path) and (path in tree.folders or not is_folder)
            if not is_sample(path.removesuffix(posixpath.join(base, tail)))
        ]
        near = (reference.folder, *reference.bases)
        found = [path for path in found if any(n and f"{n}/" in path for n in near)] or found
        if 0 < len(found) <= _MOST_NAMESAKES:
            return Sighting(found[0], value="\n".join(found[1:]), form="tail", loose=True)
    return None


def _find_import(reference: Reference, tree: Tree) -> Sighting | None:
    """Never by its tail alone, as `api/users` is more often a route than `src/api/users.ts`."""
    written = reference.subject
    if reference.form != _WORDS and "/" in written and written == written.strip("/"):
        for base, stem in candidates(written, reference):
            if path := next((stem + end for end in _IMPLIED if stem + end in tree.files), None):
                return Sighting(path, name=base, form="import")
    return None


def respell(written: str, seen: Sighting, new: str, scene: Scene) -> str | None:
    """The new path, written as the old one was. None if it is the context that needs changing."""
    if seen.form == "module":
        depth = seen.path.count("/") - written.count(".")
        return ".".join(new.removesuffix(".py").split("/")[depth:]) if new[-3:] == ".py" else None
    if seen.form == "import":
        stem, ending = posixpath.splitext(new)
        return respell(written, seen._replace(form=""), stem, scene) if ending in _IMPLIED else None
    plain = written.replace("\\", "/")
    slash = "/" if plain.endswith("/") or (new in scene.now.folders and _FILE.search(plain)) else ""
    base = seen.name
    if seen.form == "tail":
        base = seen.path.removesuffix(plain.removeprefix("./").strip("/")).rstrip("/")
    if plain.startswith("..") or seen.form == "link":
        spelled = posixpath.relpath(f"/{new}", f"/{base}")
    elif not base or new.startswith(f"{base}/"):
        spelled = new.removeprefix(f"{base}/")
    elif seen.form == "drawn" or (new.endswith(f"/{plain.strip('/')}") and not scene.now.has(base)):
        return None
    else:
        return new + slash
    start = next((s for s in ("./", "/") if plain.startswith(s) and spelled[:2] != ".."), "")
    return (start + spelled + slash).replace("/", "\\" if "\\" in written else "/")


def lost(kind: str, subject: str, seen: Sighting, fate: Fate) -> Finding:
    return Finding(
        kind,
        subject,
        "moved" if fate.now else "gone",
        now=fate.now,
        evidence=fate.evidence,
        commit=fate.commit,
        path=fate.now or fate.last or seen.path,
    )


class Paths(Resolver):
    kind = "path"

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.mentions:
            # What follows a path, such as `:Symbol` or `::test_name`, is another resolver's.
            written = mention.text.partition(":")[0].partition("#")[0].removesuffix("/...")
            mention = Mention(written, *mention[1:])
            if form := self._form(line, mention):
                bases = working_folders(line, mention.start)
                claim = _EXAMPLE if is_example(line.lead, line.text, mention.start) else ""
                span = (mention.start, mention.end)
                yield self._reference(line, *span, form=form, claim=claim, bases=bases)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        seen = self._find(reference, tree) or _find_import(reference, tree)
        return seen and seen._replace(example=reference.claim == _EXAMPLE)

    def _find(self, reference: Reference, tree: Tree) -> Sighting | None:
        seen = find_path(reference.subject, reference, tree)
        if seen and reference.form == "drawn":
            return seen._replace(form=seen.form or "drawn")
        if not seen and reference.form == "module":
            stem = reference.subject.replace(".", "/")
            found = tree.ending_in(f"{stem}.py") + tree.ending_in(f"{stem}/__init__.py")
            if len(found) == 1:
                return Sighting(found[0].removesuffix("/__init__.py"), form="module")
        return seen

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        name = re.split(r"[/\\]", unquote(reference.subject).rstrip("/"))[-1]
        stem = name.rpartition(".")[2] if reference.form == "module" else name
        endings = ("", ".md", *_IMPLIED)
        return any(map(past.has_come_or_gone, [name, *(stem + ending for ending in endings)]))

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        paths = [seen.path, *filter(None, seen.value.split("\n"))]
        if seen.form == "module":
            stem = seen.path.removesuffix(".py")
            paths += [stem, f"{stem}.py"]
        if seen.form == "import":
            paths += [posixpath.splitext(seen.path)[0] + ending for ending in ("", *_IMPLIED)]
        for path in paths:
            if witness := _witness(path, scene):
                scene.rest_on_presence(witness)
                return self._holds(subject, path)
        fates = [scene.fate(seen, path) for path in paths[: 1 + len(seen.value.split())]]
        tail = "/" + subject.removeprefix("./").strip("/")
        for fate in fates if seen.form == "tail" else ():
            if fate.now and f"/{fate.now}".endswith(tail):  # It moved, but this still names it.
                return self.judge(subject, Sighting(fate.now), scene)
        fate = next((fate for fate in fates if fate.now), fates[0])
        if not fate.now and seen.form != "ignored" and scene.now.ignores(seen.path):
            evidence = "git now ignores it, so it may be generated"
            return Finding(self.kind, subject, "unchecked", evidence=evidence)
        if not fate.now and seen.example:
            evidence = f"{fate.evidence}, but it is only given as an example"
            return Finding(self.kind, subject, "unchecked", evidence=evidence, commit=fate.commit)
        finding = lost(self.kind, subject, seen, fate)
        if fate.now and fate.certain and len(fates) == 1:
            return finding._replace(replacement=respell(subject, seen, fate.now, scene))
        return finding

    def never_seen(self, reference: Reference, scene: Scene) -> Finding | None:
        written = reference.subject
        if reference.form != "sure" or _PLACEHOLDER.search(written) or "/" not in written:
            return None
        paths = [path for _, path in candidates(written, reference)]
        rooted = [path for path in paths if scene.now.is_on_disk(posixpath.dirname(path))]
        for path in rooted:
            scene.rest_on(path)
        if not rooted or any(map(scene.now.is_on_disk, paths)) or scene.now.ignores(rooted[0]):
            return None
        return Finding(self.kind, written, "unfound", path=rooted[0])

    def _form(self, line: Line, mention: Mention) -> str | None:
        text = mention.text.replace("\\", "/") if mention.quoted else mention.text
        if len(text) < 2 or text[0] in "~$@-" or "*" in text or "{" in text or not text.strip("./"):
            return None
        before = line.text[max(mention.start - 20, 0) : mention.start]
        is_file, has_slash = _FILE.search(text), "/" in text
        if before.endswith("](") or (
            (mention.quoted or line.mode != "prose") and _OUTPUT.search(before)
        ):
            return None
        if (
            line.mode == "tree"
            and mention.start < 200
            and not line.text[: mention.start].strip(BRANCHES)
        ):
            return "drawn"
        is_code = mention.quoted or line.mode != "prose"
        if is_code and _MODULE.fullmatch(text) and before.endswith(("from ", "import ")):
            return "module"
        if line.mode == "code" and mention.start < line.comment_start:
            is_path = is_file or _IMPORTED.search(before)
            return "exact" if is_path and has_slash and not text.startswith((".", "/")) else None
        if text.startswith("/"):  # Most are routes, or lie outside the repository.
            return "exact" if is_file or (mention.alone and text.endswith("/")) else None
        if _MODULE.fullmatch(text) and (mention.alone or before.endswith("-m ")):
            return "module"
        if is_file:
            return "sure" if mention.alone else "tail"
        if has_slash:
            is_marked = mention.alone or text.endswith("/") or text.count("/") > 1
            return "tail" if is_marked else "exact" if is_code else _WORDS
        if mention.alone and _FOLDER_CUE.match(line.text, mention.end):
            return "tail"
        is_name = mention.alone and (text.isupper() or "-" in text)
        return "exact" if is_name or before.endswith("cd ") else None


def _witness(path: str, scene: Scene) -> str | None:
    """A file that shows the path to be there. A folder of nothing but ignored files is not."""
    if scene.now.is_file(path) or path in scene.now.files:
        return path
    return min(scene.now.under(path)) if path in scene.now.folders else None


# Patterns such as `src/**/*.test.ts` and `docs/{api,cli}.md`. One match is enough.


def _fixed_part(pattern: str) -> str:
    found = _FIXED_PART.match(pattern)
    return found[0].rstrip("/") if found else ""


def _first_match(pattern: str, tree: Tree) -> str | None:
    choice = _CHOICE.search(pattern)
    options = choice[1].split(",") if choice else [""]
    # People write `*` loosely, so it may cross a slash.
    patterns = [
        _CHOICE.sub("*", pattern.replace(choice[0], option, 1) if choice else pattern)
        .replace("**/", "*")
        .replace("[", "[[]")
        for option in options
    ]
    files = tree.under(_fixed_part(pattern))
    matches = (f for p in patterns for f in files if fnmatchcase(f, p) or fnmatchcase(f, f"{p}/*"))
    return min(matches, default=None)


class Globs(Resolver):
    kind = "glob"

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.marked:
            is_pattern = "*" in mention.text or _CHOICE.search(mention.text)
            is_plain = " " not in mention.text and line.mode != "code"
            # Without a folder, as in `*.md`, it speaks of a kind of file and not of any that exist.
            if is_pattern and is_plain and _fixed_part(mention.text).strip("."):
                bases = working_folders(line, mention.start)
                yield self._reference(line, mention.start, mention.end, bases=bases)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        for base, pattern in candidates(reference.subject, reference):
            if _fixed_part(pattern) in tree.folders and (match := _first_match(pattern, tree)):
                return Sighting(match, name=base, value=pattern)
        return None

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        return past.has_come_or_gone(_fixed_part(reference.subject).rpartition("/")[2])

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        still_there = seen.path if scene.now.is_file(seen.path) else None
        if match := still_there or _first_match(seen.value, scene.now):
            scene.rest_on_presence(match)
            return self._holds(subject, match)
        folder = _fixed_part(seen.value)
        fate = scene.fate(seen, seen.path if scene.now.has(folder) else folder)
        if fate.now and not scene.now.has(folder):
            pattern = fate.now + seen.value.removeprefix(folder)
            if match := _first_match(pattern, scene.now):
                spelled = pattern.removeprefix(f"{seen.name}/") if fate.certain else None
                moved = Finding(self.kind, subject, "moved", pattern, evidence=fate.evidence)
                return moved._replace(commit=fate.commit, path=match, replacement=spelled)
        evidence = f"nothing matches; {seen.path} went {when(fate.turn)}"
        gone = Finding(self.kind, subject, "gone", evidence=evidence)
        return gone._replace(commit=fate.commit, path=seen.path)


def _target(reference: Reference) -> str:
    target = unquote(reference.subject)
    return f"{target}.md" if reference.form == "wiki" and not target.endswith(".md") else target


class Links(Paths):
    kind = "link"

    def references(self, line: Line) -> Iterator[Reference]:
        for form, pattern in _LINKS.items() if line.mode == "prose" else ():
            for found in pattern.finditer(line.text):
                if not any(span.start <= found.start() < span.end for span in line.spans):
                    yield self._reference(line, *found.span(1), form=form)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        target = _target(reference)
        if os.path.isabs(reference.folder):  # An agent's own folder, which has no history.
            path = os.path.normpath(os.path.join(reference.folder, target))
            if os.path.exists(path):
                return Sighting(path, form="outside")
        for base, path in candidates(target, reference):
            if tree.has(path):
                return Sighting(path, name=base, form="link")
        return None

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        if seen.form == "outside":
            scene.rest_on(seen.path)
            if scene.now.is_on_disk(seen.path):
                return Finding(self.kind, subject, "ok")
            return Finding(self.kind, subject, "gone", evidence="no longer on disk")
        finding = super().judge(subject, seen, scene)
        if finding.replacement is None:
            return finding
        is_wiki = seen.path.endswith(".md") and not subject.endswith(".md")
        spelled = finding.replacement.removesuffix(".md") if is_wiki else finding.replacement
        return finding._replace(replacement=spelled if is_wiki else quote(spelled, safe="/@[]+"))

    def never_seen(self, reference: Reference, scene: Scene) -> Finding | None:
        target = _target(reference)
        path = os.path.normpath(os.path.join(reference.folder, target))
        if not target.endswith((".md", ".mdc")) or target.startswith("/"):
            return None
        scene.rest_on(path)
        is_outside = os.path.isabs(path)
        if scene.now.is_on_disk(path) or (not is_outside and scene.now.ignores(path)):
            return None
        # An agent's index lists only files that it wrote, whereas a wiki link may look ahead.
        if is_outside and reference.form == "inline":
            return Finding(self.kind, reference.subject, "gone", evidence="there is no such file")
        return Finding(self.kind, reference.subject, "unfound", evidence="the link leads nowhere")


# Spans of lines, such as `src/auth.py:40-52`. They follow the code as it shifts.


def _marks(tree: Tree, path: str) -> list[str]:
    """A short hash of each line, blind to white space, so that no code is stored or synced."""
    lines = tree.text(path).removesuffix("\n").split("\n")
    return [f"{zlib.crc32(''.join(line.split()).encode(errors='replace')):x}" for line in lines]


def _position(tree: Tree, path: str, seen: Sighting) -> int | None:
    """The line where the span now begins: of several that fit, the nearest."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    starts = sorted(
        (n + 1 for n, mark in enumerate(marks) if [mark] == span[:1]),
        key=lambda start: abs(start - seen.line),
    )
    return next((n for n in starts[:200] if marks[n - 1 : n - 1 + len(span)] == span), None)


def _is_ambiguous(scene: Scene, path: str, seen: Sighting) -> bool:
    """Whether other lines look the same, or did when it was written."""
    files = ((scene.now, path), (scene.then(seen), seen.path))
    return any(t and " ".join(t.derive(_marks, p)).count(seen.value) > 1 for t, p in files)


def nearest_lines(tree: Tree, path: str, seen: Sighting) -> tuple[int, int]:
    """Where a span that was edited lies now, going by those of its lines that are unique."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    counts = Counter(marks)
    lines = {mark: n + 1 for n, mark in enumerate(marks) if counts[mark] == 1}
    kept = [(index, lines[mark]) for index, mark in enumerate(span) if mark in lines]
    first = kept[0][1] - kept[0][0] if kept else seen.line
    last = kept[-1][1] + len(span) - 1 - kept[-1][0] if kept else first + len(span) - 1
    first = min(max(first, 1), len(marks))
    return first, min(max(last, first), len(marks))


class Spans(Resolver):
    kind = "span"

    def references(self, line: Line) -> Iterator[Reference]:
        for mention in line.marked if line.mode == "prose" else ():
            if (found := SPAN.fullmatch(mention.text)) and "." in found[1]:
                yield self._reference(line, mention.start, mention.end, bases=line.bases)

    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        found = SPAN.fullmatch(reference.subject)
        file = found and find_path(found[1], reference, tree)
        if not found or not file or file.value or not tree.text(file.path):
            return None
        first, last = int(found[2]), int(found[3] or found[2])
        marks = tree.derive(_marks, file.path)
        if not 0 < first <= last <= min(len(marks), first + LONGEST_SPAN):
            return None
        span = " ".join(marks[first - 1 : last])
        return Sighting(file.path, line=first, value=span, form=reference.form, loose=True)

    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding:
        path, fate = seen.path, None
        if scene.now.content(path) is None:
            fate = scene.fate(seen)
            if not fate.now or scene.now.content(fate.now) is None:
                return lost(self.kind, subject, seen, fate)
            path = fate.now
        scene.rest_on(path)
        start = _position(scene.now, path, seen)
        if start is None:
            turn = scene.turn(seen, lambda t: any(_position(t, p, seen) for p in {seen.path, path}))
            changed = Finding(self.kind, subject, "changed", evidence=f"edited {when(turn)}")
            first, _ = nearest_lines(scene.now, path, seen)
            return changed._replace(commit=turn and turn.commit, path=path, path_line=first)
        # The numbers of a given anchor are ours to follow; those in a text mislead its reader.
        if not fate and (start == seen.line or seen.form == "exact"):
            return self._holds(subject, path, start)
        if start != seen.line and seen.form != "exact" and _is_ambiguous(scene, path, seen):
            evidence = "the lines have shifted, and others look the same"
            return Finding(self.kind, subject, "changed", evidence=evidence, path=path)
        now = _respell(subject, path if fate else None, start - seen.line)
        evidence = fate.evidence if fate else "the lines have shifted"
        moved = Finding(self.kind, subject, "moved", now, evidence=evidence, path=path)
        return moved._replace(commit=fate and fate.commit, path_line=start, replacement=now)


def _respell(subject: str, path: str | None, shift: int) -> str:
    written = re.split("[:#]", subject)[0]
    lines = re.sub(r"(?<!\d:)(?<!\d)\d+", lambda n: str(int(n[0]) + shift), subject[len(written) :])
    return (path or written) + lines
