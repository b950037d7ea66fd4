"""Judges memories that have no standing verdict, and records the anchors of new ones."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import STATUSES, Anchor, Finding, Memory, text_key
from aimem.store.verify.cache import GIT_STATE, PRESENT, Disk, Verdict, signature
from aimem.store.verify.discovery import (
    Discovery,
    Tie,
    claims_in_text,
    expect,
    identity,
    locate_now,
)
from aimem.store.verify.formats import Unreadable
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.kinds.paths import LONGEST_SPAN, SPAN, nearest_lines
from aimem.store.verify.resolver import Claim, NeverHere, RepoState, Resolution, fingerprint
from aimem.store.verify.trees import OutOfTime, Tree, extension

if TYPE_CHECKING:
    from aimem.store.verify.verdicts import Verifier

_NEIGHBOURS = 16
_NEIGHBOURS_IN_MID_EDIT = 1000
_AT_ONCE_IN_A_HURRY = 25  # So that a hook that runs out of time still leaves less for the next.


def judge(
    verifier: Verifier, memories: Sequence[Memory], *, deadline: float | None, fresh: bool
) -> dict[str, Verdict]:
    """By id. Those that there was no time for are left out."""
    verdicts: dict[str, Verdict] = {}
    size = len(memories) if deadline is None else _AT_ONCE_IN_A_HURRY
    reader = verifier.reader
    with (
        suppress(OutOfTime),
        reader.state(deadline) as repo,
        Discovery(verifier, repo) as discovery,
    ):
        judging = Judging(verifier, repo)
        for source in {memory.source.path for memory in memories if memory.source}:
            repo.now.stamp(source)  # Before it is read.
        for start in range(0, len(memories), size):
            some = memories[start : start + size]
            ties = discovery.ties(some, fresh=fresh)
            for memory in some:
                verdicts[memory.id] = judging.verdict(memory, ties[memory.id])
    return verdicts


def vouch_mark(finding: Finding) -> str:
    """What a confirmation holds against. It lapses when the finding becomes another."""
    return f"{finding.status} {finding.now or ''}".strip()


class Judging:
    """Judges each anchor once, however many memories share it."""

    def __init__(self, verifier: Verifier, repo: RepoState) -> None:
        self._repo, self._reader = repo, verifier.reader
        self._git_state = Disk(verifier.checkout).stamp(GIT_STATE)
        repository = verifier.checkout.repository
        self._is_shallow = bool(repository and repository.shallow)
        self._judged: dict[tuple[str, str, Resolution], tuple[Finding | None, dict[str, str]]] = {}

    def verdict(self, memory: Memory, ties: Sequence[Tie]) -> Verdict:
        repo = self._repo
        repo.dependencies = {}
        if memory.source:
            repo.depend_on(memory.source.path)
        # Words that can be read in two ways, such as a package and a key, hold if either does.
        best: dict[object, Finding] = {}
        for number, tie in enumerate(ties):
            if (finding := self.finding(tie)) and (tie.given or not _tells_of(memory, finding)):
                claim = tie.claim
                words = claim[-3:] if claim.line else number
                finding = finding._replace(line=claim.line or None) if memory.source else finding
                best[words] = min(best.get(words, finding), finding, key=_doubt)
        findings = _best_readings(list(dict.fromkeys(best.values())))
        is_wide = GIT_STATE in repo.dependencies
        whole_tree = repo.now.derive(fingerprint) if is_wide else ""
        return Verdict(signature(memory), list(map(list, findings)), repo.dependencies, whole_tree)

    def finding(self, tie: Tie) -> Finding | None:
        claim, seen, _ = tie
        if seen is None:
            return self._hint(tie)
        repo, key = self._repo, (claim.kind, claim.subject, seen)
        if key not in self._judged:
            self._reader.check_time()
            others, repo.dependencies = repo.dependencies, {}
            self._judged[key] = self._judge(*key), repo.dependencies
            repo.dependencies = others
        finding, dependencies = self._judged[key]
        for path, stamp in dependencies.items():
            if stamp != PRESENT or path not in repo.dependencies:
                repo.dependencies[path] = stamp
        return finding

    def _judge(self, kind: str, subject: str, seen: Resolution) -> Finding | None:
        try:
            finding = RESOLVERS[kind].judge(subject, seen, self._repo)
        except Unreadable:
            finding = Finding(kind, subject, "unchecked", evidence=f"{seen.path} cannot be parsed")
        except NeverHere:
            finding = Finding(kind, subject, "elsewhere", evidence="this history never held it")
            if self._is_shallow and self._repo.then(seen) is None:
                finding = self._unjudged(finding)
        if finding is None or finding.status != "ok":
            self._depend_on_the_surroundings(seen.path, finding)
        if finding and finding.status != "ok" and seen.confirmed == vouch_mark(finding):
            return Finding(kind, subject, "ok", evidence="confirmed as still true")
        return finding

    def _hint(self, tie: Tie) -> Finding | None:
        hint = RESOLVERS[tie.claim.kind].never_seen(tie.claim, self._repo)
        has_no_past = self._is_shallow or self._repo.history is None
        return self._unjudged(hint) if hint and hint.kind == "path" and has_no_past else hint

    def _unjudged(self, finding: Finding) -> Finding:
        why = "this is a shallow clone" if self._is_shallow else "there is no git history"
        evidence = f"it is absent, but {why}, so it may never have existed"
        return finding._replace(status="unchecked", evidence=evidence)

    def _depend_on_the_surroundings(self, path: str, finding: Finding | None) -> None:
        """An absence could end in any file. These are where it is likely to, short of a search."""
        repo = self._repo
        folder = posixpath.dirname(path)
        nearby = [path, folder or ".", *(repo.now.uncommitted or ())[:_NEIGHBOURS]]
        if finding and finding.path:
            nearby.append(finding.path)
        if not finding or finding.kind not in ("path", "link", "glob"):
            nearby += sorted(repo.now.under(folder), key=_depth)[:_NEIGHBOURS]
        if finding and (finding.kind, finding.status, finding.commit) == ("symbol", "gone", None):
            nearby += repo.now.derive(_kindred, path)  # It was cut, and may be pasted anywhere.
        for each in filter(None, nearby):
            repo.depend_on(each)
        repo.dependencies[GIT_STATE] = self._git_state


def _tells_of(memory: Memory, finding: Finding) -> bool:
    """Whether it names both ends of a move, as in "`a.py` → `b.py`". A fix would garble that."""
    if not finding.now or finding.kind not in ("path", "symbol", "command", "flag"):
        return False
    names = (finding.subject, finding.now)
    old, new = (rf"(?<![\w/.-]){re.escape(name)}(?!/?[\w-]|\.\w)" for name in names)
    return any(re.search(old, line) and re.search(new, line) for line in memory.text.split("\n"))


def _kindred(tree: Tree, path: str) -> list[str]:
    """The nearest files in the same language, and their folders."""
    files = [file for file in tree.files if extension(file) == extension(path)]
    files.sort(key=lambda file: (-len(posixpath.commonpath([file, path.lstrip("/")])), file))
    nearest = files[:_NEIGHBOURS_IN_MID_EDIT]
    return [*nearest, *{posixpath.dirname(file) or "." for file in nearest}]


def _depth(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _doubt(finding: Finding) -> int:
    """Lowest for a finding that holds, and highest for a mere hint."""
    return (STATUSES.index(finding.status) - STATUSES.index("ok")) % len(STATUSES)


def _best_readings(findings: list[Finding]) -> list[Finding]:
    """Recorded anchors have no columns, so two readings of the same words share only a subject."""
    held = {f.subject for f in findings if f.status == "ok" and f.kind != "value"}
    return [f for f in findings if f.status == "ok" or f.kind == "value" or f.subject not in held]


def record(verifier: Verifier, text: str, given: Sequence[str]) -> tuple[Anchor, ...]:
    claims = claims_in_text(text)
    if not claims and not given:
        return ()
    with verifier.reader.state() as repo:
        named = [_given(verifier, repo, spec) for spec in given]
        return _anchors([*named, *_located(verifier, repo, [Tie(r, None) for r in claims])])


def reword(verifier: Verifier, memory: Memory, text: str) -> tuple[Anchor, ...]:
    """What the old wording also said keeps its anchor, so that an edit silences no finding."""
    if memory.is_global:
        return ()
    with verifier.reader.state() as repo, Discovery(verifier, repo) as discovery:
        old = discovery.ties([memory])[memory.id]
        kept = {identity(r, seen): seen for r, seen, given in old if seen and not given}
        new = [Tie(r, kept.get(identity(r))) for r in claims_in_text(text)]
        return _anchors([*(tie for tie in old if tie.given), *_located(verifier, repo, new)])


def vouch(verifier: Verifier, memory: Memory) -> tuple[Anchor, ...]:
    with verifier.reader.state() as repo, Discovery(verifier, repo) as discovery:
        judging = Judging(verifier, repo)
        old = discovery.ties([memory], fresh=True)[memory.id]
        if not memory.source and not memory.is_global:  # Also what has come to exist since.
            old += _located(verifier, repo, [Tie(r, None) for r in claims_in_text(memory.text)])
        wording = text_key(memory.text) if memory.source else ""
        ties = []
        for tie in old:
            finding = judging.finding(tie)
            is_flagged = finding and finding.status not in ("ok", "unchecked", "unfound")
            tie = _vouched(tie, finding, repo) if finding and is_flagged else tie
            ties.append(tie._replace(seen=tie.seen and tie.seen._replace(wording=wording)))
        return _anchors(ties)


def follow_given(verifier: Verifier, anchor: Anchor, subject: str) -> Anchor:
    """A given anchor, at the new place that a finding names."""
    with verifier.reader.state() as repo:
        tie = _resolved(subject, repo)
    return _anchors([tie])[0] if tie else anchor


def _vouched(tie: Tie, finding: Finding, repo: RepoState) -> Tie:
    seen = tie.seen or Resolution()
    if tie.given and finding.status == "changed" and finding.path:
        first, last = nearest_lines(repo.now, finding.path, seen)
        return _resolved(f"{finding.path}:{first}-{last}", repo) or tie
    if tie.given and finding.now and (followed := _resolved(finding.now, repo)):
        return followed
    if finding.status == "changed" and (anew := locate_now(tie.claim, repo)):
        return tie._replace(seen=anew)
    return tie._replace(seen=seen._replace(confirmed=vouch_mark(finding)))


def _located(verifier: Verifier, repo: RepoState, ties: list[Tie]) -> list[Tie]:
    expect(verifier.reader, ties)
    return [tie._replace(seen=tie.seen or locate_now(tie.claim, repo)) for tie in ties]


def _anchors(ties: Iterable[Tie]) -> tuple[Anchor, ...]:
    anchors: dict[tuple[str, str, str], Anchor] = {}
    for claim, seen, given in ties:
        if seen:
            anchor = Anchor(claim.kind, claim.subject, given, seen.as_json())
            anchors.setdefault(identity(claim, seen), anchor)
    return tuple(anchors.values())


def _given(verifier: Verifier, repo: RepoState, spec: str) -> Tie:
    """The path may be written from the caller's folder or from the root."""
    drive, rest = os.path.splitdrive(spec.strip())
    path, colon, detail = rest.partition(":")
    inside = []
    for start in (verifier.directory, verifier.checkout.root):
        full = Path(os.path.normpath(start / os.path.expanduser(drive + path)))
        if not full.is_relative_to(verifier.checkout.root):  # It may be reached through a symlink.
            full = Path(os.path.realpath(full.parent)) / full.name
        if path and full != verifier.checkout.root and full.is_relative_to(verifier.checkout.root):
            inside.append(full.relative_to(verifier.checkout.root).as_posix())
    for relative in inside:
        if tie := _resolved(relative + colon + detail.lstrip(":"), repo):
            return tie
    if not inside:
        raise InvalidInput(
            f"Cannot anchor to {spec!r}: give a path inside {verifier.checkout.root}."
        )
    if detail and (file := next(filter(repo.now.is_file, inside), None)):
        is_span = SPAN.fullmatch(f"{file}:{detail}")
        lacks = f"lines {detail} (at most {LONGEST_SPAN:,})" if is_span else f"symbol {detail}"
        raise InvalidInput(f"Cannot anchor to {spec!r}: {file} has no {lacks}.")
    raise InvalidInput(
        f"Cannot anchor to {spec!r}: there is no such file or folder. Check the path."
    )


def _resolved(subject: str, repo: RepoState) -> Tie | None:
    path, _, detail = subject.partition(":")
    if not detail:
        kind, subject = "glob" if "*" in path else "path", path
    else:
        kind = "span" if SPAN.fullmatch(subject) else "symbol"
    name = detail.removesuffix("()").replace("::", ".").replace("#", ".").rpartition(".")[2]
    claim = Claim(kind, subject, "exact", name=name if kind == "symbol" else "")
    seen = locate_now(claim, repo) if kind != "symbol" or name else None
    if not seen and kind == "path" and repo.now.is_file(path):  # Ignored, but asked for by name.
        seen = Resolution(posixpath.normpath(path), form="ignored", checkout=repo.checkout)
    return Tie(claim, seen, given=True) if seen else None
