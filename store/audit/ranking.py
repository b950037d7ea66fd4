"""Ranks statements against the changes since each was written, and draws the hunks that count."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from aimem.store.audit import changes
from aimem.store.audit.changes import AROUND, Changes, Commit, Vocabulary
from aimem.store.audit.parts import Dates, Part, parts_of, terms_of
from aimem.store.audit.scoring import Scored, Scorer, Weights, telling_line
from aimem.store.base.model import Doubt, Hunk, Memory
from aimem.store.base.redaction import redact, redacted_lines
from aimem.store.base.text import one_line
from aimem.store.verify.answers import KeptAnswer
from aimem.store.verify.commits import History
from aimem.store.verify.discovery import Reading
from aimem.store.verify.facts import read_facts
from aimem.store.verify.trees import WorkTree
from aimem.store.verify.verdicts import Verifier

_MOST_BASES = 64
_MOST_DOUBTS = 8  # Of one statement.
_LEFT_TO_A_READER = 2  # A rule found a change there, and could not tell what follows from it.
_ALIKE = 0.6
_WIDEST = 200


class Ranking(NamedTuple):
    is_unsure: bool  # A reader could not tell, and the hunks are still the same.
    doubts: list[Doubt]


def rank(
    verifier: Verifier, memories: Sequence[Memory], base: str | None, is_read: Callable[[str], bool]
) -> dict[str, Ranking]:
    """By id, of memories that were checked just now. Nothing before `base` counts."""
    with verifier.reader.state() as repo:
        rankings = {}
        for memory in memories:
            answer = KeptAnswer.of(memory)
            rankings[memory.id] = Ranking(bool(answer and answer.stands(repo.now)), [])
        if not repo.history:
            return rankings
        dated = _dated_parts(verifier, repo.history, memories, base)
        if not repo.now.uncommitted:
            dated = [(part, commit) for part, commit in dated if commit != repo.history.head]
        if not dated:
            return rankings
        bases, numbers = _thinned(repo.history.newest_first({commit for _, commit in dated}))
        own_files = {memory.source.path for memory in memories if memory.source}
        vocabulary = Vocabulary({term for part, _ in dated for term in (*part.terms, *part.topic)})
        found = Changes(
            repo.history, repo.now, bases, vocabulary, lambda p: p not in own_files and is_read(p)
        )
        found.read()
        scorer, evidence = Scorer(found, vocabulary), _Evidence(repo.history, repo.now, found)
        scored: dict[str, list[tuple[Scored, Part, int]]] = defaultdict(list)
        for part, commit in dated:
            number = numbers[commit]
            if result := scorer.score(part, number, evidence.changed_bodies(part, number)):
                if any(_is_in(part, f.subject, f.line) for f in part.memory.check.problems):
                    result = result._replace(score=result.score * _LEFT_TO_A_READER)
                scored[part.memory.id].append((result, part, number))
        for id, results in scored.items():
            rankings[id].doubts.extend(_doubts(results, evidence))
        return rankings


def _dated_parts(
    verifier: Verifier, history: History, memories: Sequence[Memory], base: str | None
) -> list[tuple[Part, str]]:
    """Those that no rule has found stale, each with the commit since which changes count."""
    reading = Reading(verifier.checkout.root)
    dates = Dates(history, {memory.source.path for memory in memories if memory.source}, base)
    dated = []
    for memory in memories:
        lines, answer = reading.lines(memory), KeptAnswer.of(memory)
        raw = {line.number: line.raw for line in lines}
        stale = [finding for finding in memory.check.problems if finding.status != "changed"]
        quoted = terms_of(answer.quote) if answer else {}  # Where it lapsed, these have changed.
        for part in parts_of(memory, lines):
            is_known = any(_is_in(part, finding.subject, finding.line) for finding in stale)
            if not is_known and (commit := dates.since(part, raw[part.line])):
                dated.append((part._replace(terms=quoted | part.terms), commit))
    return dated


def _is_in(part: Part, subject: str, line: int | None) -> bool:
    if line:
        return part.line <= line <= part.end_line and (subject in part.text or part.is_whole)
    return subject.rpartition(":")[2] in part.text


def _thinned(commits: list[str]) -> tuple[list[str], dict[str, int]]:
    """At most so many, and the number of the one that stands for each.

    That is never an older one, which would show the change that the statement was written with.
    """
    step = -(-len(commits) // _MOST_BASES)
    return commits[::step], {commit: n // step for n, commit in enumerate(commits)}


def _doubts(results: list[tuple[Scored, Part, int]], evidence: _Evidence) -> Iterator[Doubt]:
    """The best sentence of each paragraph, and the best lines of a fence."""
    best = {part.block: (result, part, base) for result, part, base in sorted(results, key=_score)}
    runs: list[tuple[Scored, Part, int]] = []
    for result, part, base in sorted(best.values(), key=lambda each: each[1].line):
        if runs and _goes_on(*runs[-1][:2], result, part):
            before = runs.pop()
            text = f"{before[1].text}\n{part.text}"
            part = before[1]._replace(text=text, end_line=part.end_line)
            result, _, base = max(before, (result, part, base), key=_score)
        runs.append((result, part, base))
    for result, part, base in sorted(runs, key=_score, reverse=True)[:_MOST_DOUBTS]:
        hunks = tuple(evidence.shown(hunk, base, result.weights) for hunk in result.hunks)
        line, end_line = (part.line, part.end_line) if part.memory.source else (None, None)
        yield Doubt(round(result.score, 3), line, end_line, hunks, part.text.strip())


def _goes_on(result: Scored, part: Part, next_result: Scored, next_part: Part) -> bool:
    """Lines in a row that one hunk puts in like doubt are one doubt."""
    low, high = sorted((result.score, next_result.score))
    is_alike = result.hunks[0] is next_result.hunks[0] and low > _ALIKE * high
    return is_alike and next_part.line == part.end_line + 1


def _score(result: tuple[Scored, Part, int]) -> float:
    return round(result[0].score, 6)


class _Evidence:
    """Reads earlier versions again, for the few hunks that are looked at closely."""

    def __init__(self, history: History, now: WorkTree, found: Changes) -> None:
        self._history, self._now = history, now
        self._hunks: dict[str, list[changes.Hunk]] = defaultdict(list)
        for hunk in found.hunks:
            self._hunks[hunk.file.path].append(hunk)
        self._commits: dict[str, list[tuple[int, Commit]]] = defaultdict(list)
        for number, commit in enumerate(reversed(found.commits)):
            for path in commit.blobs:
                self._commits[path].append((number, commit))
        self._blob = lru_cache(256)(lambda id: id.strip("0") and history.git.blob(id) or b"")
        self._facts = lru_cache(256)(lambda path, id: read_facts(path, self._blob(id)))
        self._texts: dict[changes.Hunk, str] = {}

    def changed_bodies(self, part: Part, base: int) -> list[changes.Hunk]:
        """The hunks in the definitions that it names, unless only comments or layout changed."""
        found = []
        for finding in part.memory.check.findings:
            path, line = finding.path or "", finding.path_line
            if finding.kind != "symbol" or not _is_in(part, finding.subject, finding.line):
                continue
            hunks = [h for h in self._hunks.get(path, ()) if h.bases >> base & 1 and h.version.blob]
            for named in self._now.facts(path).definitions if hunks else ():
                if named.line == line and named.name in finding.subject:
                    inside = [
                        hunk
                        for hunk in hunks
                        if hunk.new.start <= named.end_line - bool(hunk.new)
                        and hunk.new.stop >= named.line
                    ]
                    before = self._facts(path, inside[0].version.blob) if inside else None
                    if before and all(each.body != named.body for each in before.named(named.name)):
                        found += inside[: changes.WINDOW]
        return found

    def shown(self, hunk: changes.Hunk, base: int, weights: Weights) -> Hunk:
        commit, file = self._commit(hunk, base, weights), hunk.file
        if hunk not in self._texts:
            self._texts[hunk] = self._text(hunk)
        message = one_line(redact(commit.subject), _WIDEST) if commit else ""
        is_uncommitted = not commit and file.path in (self._now.uncommitted or ())
        line = min(hunk.new.start + 1, len(file.lines)) or hunk.old.start + 1
        message = "not committed" if is_uncommitted else message
        return Hunk(file.path, line, commit.id if commit else None, self._texts[hunk], message)

    def _commit(self, hunk: changes.Hunk, base: int, weights: Weights) -> Commit | None:
        """The one that took its most telling line away, or else brought it."""
        path, earlier = hunk.file.path, hunk.version.path
        touching = dict([*self._commits.get(earlier, ()), *self._commits.get(path, ())])
        commits = [touching[n] for n in sorted(touching) if touching[n].bases >> base & 1]
        if not (hunk.went or hunk.came):  # It was only renamed.
            return next((commit for commit in commits if path in commit.blobs), None)
        line = telling_line(hunk.went or hunk.came, weights)

        def is_made(commit: Commit) -> bool:
            content = self._blob(commit.blobs.get(path) or commit.blobs[earlier])
            has_line = line in content and line in map(bytes.strip, content.splitlines())
            return has_line != bool(hunk.went)

        first = bisect_left(commits, True, key=is_made)
        return commits[first] if first < len(commits) else None

    def _text(self, hunk: changes.Hunk) -> str:
        file, old, new = hunk.file, hunk.old, hunk.new
        if not (old or new):
            return f"rename from {hunk.version.path}\nrename to {file.path}"
        # Beside a hunk that was cut from a longer change, the lines are not those that were there.
        above, below = (AROUND * side for side in hunk.is_edge)
        around = range(max(new.start - above, 0), min(new.stop + below, len(file.lines)))
        now = dict(zip(around, _safe(file.lines, around), strict=False))
        removed = _safe(self._blob(hunk.version.blob).splitlines(), old) if old else []
        rows = [" " + now[n] for n in now if n < new.start] + [f"-{row}" for row in removed]
        rows += [("+" if n in new else " ") + now[n] for n in now if n >= new.start]
        first = max(old.start - (new.start - around.start), 0)
        count = len(old) + len(around) - len(new)
        header = (
            f"@@ -{first + bool(count)},{count} +{around.start + bool(around)},{len(around)} @@"
        )
        return "\n".join([header + " the file was deleted" * file.is_deleted, *rows])


def _safe(lines: list[bytes], shown: range) -> list[str]:
    """A key or a private passage may begin far above the lines that are shown."""
    whole = b"\n".join(lines).lower()
    is_guarded = b"private key" in whole or b"<private" in whole
    start, stop = (0, len(lines)) if is_guarded else (max(shown.start - 2, 0), shown.stop + 2)
    safe = redacted_lines(b"\n".join(lines[start:stop]).decode(errors="replace") + "\n")
    rows = safe[shown.start - start : shown.stop - start]
    return [row if len(row) <= _WIDEST else row[:_WIDEST] + "…" for row in rows]
