"""Spans of lines, such as `src/auth.py:40-52`. They follow the code as it shifts."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line
from aimem.store.verify.kinds.paths import find_path, lost
from aimem.store.verify.names import parts_of
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree

SPAN = re.compile(r"([^:#]+)(?::L?|#L)(\d{1,7})(?:-L?(\d{1,7}))?(?::\d+)?")
LONGEST_SPAN = 5000
_MOST_WORDS = 60  # Beside a span, in which a function's name is sought.


def _marks(tree: Tree, path: str) -> list[str]:
    """A short hash of each line, blind to white space, so that no code is stored or synced."""
    lines = tree.text(path).removesuffix("\n").split("\n")
    return [f"{zlib.crc32(''.join(line.split()).encode(errors='replace')):x}" for line in lines]


def _position(tree: Tree, path: str, seen: Resolution) -> int | None:
    """The line where the span now begins: of several that fit, the nearest."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    starts = sorted(
        (n + 1 for n, mark in enumerate(marks) if [mark] == span[:1]),
        key=lambda start: abs(start - seen.line),
    )
    return next((n for n in starts[:200] if marks[n - 1 : n - 1 + len(span)] == span), None)


def _is_ambiguous(repo: RepoState, path: str, seen: Resolution) -> bool:
    """Whether other lines look the same, or did when it was written."""
    files = ((repo.now, path), (repo.then(seen), seen.path))
    return any(t and " ".join(t.derive(_marks, p)).count(seen.value) > 1 for t, p in files)


def nearest_lines(tree: Tree, path: str, seen: Resolution) -> tuple[int, int]:
    """Where a span that was edited lies now, going by those of its lines that are unique."""
    marks, span = tree.derive(_marks, path), seen.value.split()
    counts = Counter(marks)
    lines = {mark: n + 1 for n, mark in enumerate(marks) if counts[mark] == 1}
    kept = [(index, lines[mark]) for index, mark in enumerate(span) if mark in lines]
    first = kept[0][1] - kept[0][0] if kept else seen.line
    last = kept[-1][1] + len(span) - 1 - kept[-1][0] if kept else first + len(span) - 1
    first = min(max(first, 1), len(marks))
    return first, min(max(last, first), len(marks))


def _meant_instead(words: list[str], tree: Tree, path: str, first: int, last: int) -> str:
    """A function of the file that the words name, if those lines have nothing to do with them."""
    code = " ".join(tree.text(path).split("\n")[first - 1 : last])
    said = {part for part in parts_of(" ".join(words)) if len(part) > 2}
    if not said or not said.isdisjoint(parts_of(code)):
        return ""
    named = [each for each in tree.facts(path).definitions if each.name in words]
    if any(each.line <= last and first <= each.end_line for each in named):
        return ""
    return next((each.name for each in named if each.kind == "function"), "")


class Spans(Resolver):
    kind = "span"

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.marked if line.mode == "prose" else ():
            if (found := SPAN.fullmatch(mention.text)) and "." in found[1]:
                beside = f"{line.text[: mention.start]} {line.text[mention.end :]}"
                words = " ".join(re.findall(r"\w+", beside)[:_MOST_WORDS])
                yield self._claim(line, mention.start, mention.end, bases=line.bases, role=words)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        found = SPAN.fullmatch(claim.subject)
        file = found and find_path(found[1], claim, tree)
        if not found or not file or file.value or not tree.text(file.path):
            return None
        first, last = int(found[2]), int(found[3] or found[2])
        marks = tree.derive(_marks, file.path)
        if not 0 < first <= last <= min(len(marks), first + LONGEST_SPAN):
            return None
        span = " ".join(marks[first - 1 : last])
        seen = Resolution(file.path, line=first, value=span, form=claim.form, loose=True)
        return seen._replace(owner=_meant_instead(claim.role.split(), tree, file.path, first, last))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        path, outcome = seen.path, None
        if repo.now.content(path) is None:
            outcome = repo.outcome(seen)
            if not outcome.now or repo.now.content(outcome.now) is None:
                return lost(self.kind, subject, seen, outcome)
            path = outcome.now
        repo.depend_on(path)
        start = _position(repo.now, path, seen)
        if start is None:
            change = repo.breaking_change(
                seen, lambda t: any(_position(t, p, seen) for p in {seen.path, path})
            )
            changed = Finding(self.kind, subject, "changed", evidence=f"edited {when(change)}")
            first, _ = nearest_lines(repo.now, path, seen)
            return changed._replace(commit=change and change.commit, path=path, path_line=first)
        # The numbers of a given anchor are ours to follow; those in a text mislead its reader.
        written = re.split("[:#]", subject)[0]
        if (
            outcome
            and seen.path != written
            and path.endswith(f"/{written}")
            and seen.form != "exact"
        ):
            outcome = None  # The end of its path is all that the text gave.
        if not outcome and (start == seen.line or seen.form == "exact"):
            return self._holds(subject, path, start)
        if start != seen.line and seen.form != "exact" and _is_ambiguous(repo, path, seen):
            evidence = "the lines have shifted, and others look the same"
            return Finding(self.kind, subject, "changed", evidence=evidence, path=path)
        if start != seen.line and seen.owner:  # To follow the lines would keep a wrong number.
            evidence = f"the lines have shifted, and were never in `{seen.owner}`"
            lines = [d.line for d in repo.now.facts(path).definitions if d.name == seen.owner]
            evidence += f", which is at line {lines[0]}" if len(lines) == 1 else ""
            return Finding(self.kind, subject, "changed", evidence=evidence, path=path)
        now = _respell(subject, path if outcome else None, start - seen.line)
        if outcome:
            change, evidence = outcome.broke, outcome.evidence
        else:
            change = repo.breaking_change(seen, lambda t: _position(t, path, seen) == seen.line)
            evidence = f"the lines shifted {when(change)}"
        moved = Finding(self.kind, subject, "moved", now, evidence=evidence, path=path)
        return moved._replace(commit=change and change.commit, path_line=start, replacement=now)


def _respell(subject: str, path: str | None, shift: int) -> str:
    written = re.split("[:#]", subject)[0]
    lines = re.sub(r"(?<!\d:)(?<!\d)\d+", lambda n: str(int(n[0]) + shift), subject[len(written) :])
    return (path or written) + lines
