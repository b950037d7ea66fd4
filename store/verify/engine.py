"""Judges memories that have no standing verdict, and records the anchors of new ones."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import STALE, STATUSES, Anchor, Finding, Memory, text_key
from aimem.store.verify.answers import KeptAnswer
from aimem.store.verify.blobs import OutOfTime
from aimem.store.verify.cache import GIT_STATE, PRESENT, Disk, Verdict, describes_code, signature
from aimem.store.verify.discovery import (
    MOST_CLAIMS,
    Discovery,
    Reading,
    Tie,
    claims_in_text,
    expect,
    identity,
    locate_now,
    with_body,
)
from aimem.store.verify.doubts import weigh
from aimem.store.verify.ecosystems import Unreadable
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.kinds.spans import LONGEST_SPAN, SPAN, nearest_lines
from aimem.store.verify.kinds.values import plain_value
from aimem.store.verify.resolver import Claim, NeverHere, RepoState, Resolution, fingerprint, when
from aimem.store.verify.shared import NAME, Shared, read_shared
from aimem.store.verify.trees import Tree, extension

if TYPE_CHECKING:
    from aimem.store.verify.verdicts import Verifier

_OF_A_DEFINITION = ("value", "signature")  # They share their subject with the symbol.
_TEMPLATE = re.compile(r"\$[\w{]|\{\{")  # As in a command's `docs/$ARGUMENTS.md`.
_NEIGHBOURS = 16
_NEIGHBOURS_IN_MID_EDIT = 1000
_AT_ONCE_IN_A_HURRY = 25  # So that a hook that runs out of time still leaves less for the next.


def judge(
    verifier: Verifier, memories: Sequence[Memory], *, deadline: float | None, fresh: bool
) -> tuple[dict[str, Verdict], bool]:
    """By id, less those that there was no time for; and whether they are fit to be kept."""
    verdicts: dict[str, Verdict] = {}
    is_lasting = True
    size = len(memories) if deadline is None else _AT_ONCE_IN_A_HURRY
    reader = verifier.reader
    with (
        suppress(OutOfTime),
        reader.state(deadline) as repo,
        Discovery(verifier, repo) as discovery,
    ):
        judging, is_lasting = Judging(verifier, repo, discovery.reading), not repo.refusal
        for source in {memory.source.path for memory in memories if memory.source}:
            repo.now.stamp(source)  # Before it is read.
        for start in range(0, len(memories), size):
            some = memories[start : start + size]
            ties = discovery.ties(some, fresh=fresh)
            asked = [(memory, ties[memory.id]) for memory in some]
            judged = repo.now.workers.map(lambda pair: judging.verdict(*pair), asked)
            for memory, verdict in zip(some, judged, strict=True):
                verdicts[memory.id] = verdict
    return verdicts, is_lasting


def vouch_mark(finding: Finding) -> str:
    """What a confirmation holds against. It lapses when the finding becomes another."""
    return f"{finding.status} {finding.now or ''}".strip()


def _is_vouched_against(finding: Finding, seen: Resolution) -> bool:
    # The first release wrote a value's mark without the zeros that end it.
    unspelled = finding._replace(now=plain_value(finding.now or ""))
    return seen.confirmed in (vouch_mark(finding), vouch_mark(unspelled))


def _confirmed(finding: Finding) -> Finding:
    return Finding(*finding[:2], "ok", line=finding.line, evidence="confirmed as still true")


class Judging:
    """Judges each anchor once, however many memories share it."""

    def __init__(self, verifier: Verifier, repo: RepoState, reading: Reading) -> None:
        self._repo, self._reader, self._reading = repo, verifier.reader, reading
        self._git_state = Disk(verifier.checkout).stamp(GIT_STATE)
        repository = verifier.checkout.repository
        self._is_shallow = bool(repository and repository.shallow)
        self._shared = Shared()
        repo.now.stamp(NAME)  # Before it is read.
        with suppress(InvalidInput):  # `verify` reports it. A brief goes on, with more warnings.
            self._shared = read_shared(verifier.checkout.root)
        self._judged: dict[tuple[str, str, Resolution], tuple[Finding | None, dict[str, str]]] = {}

    def verdict(self, memory: Memory, ties: Sequence[Tie]) -> Verdict:
        repo = self._repo
        repo.dependencies = {}
        if memory.source:
            repo.depend_on(memory.source.path)
            repo.depend_on(NAME)
            if self._shared.leaves_out(memory.source.path):
                return Verdict(signature(memory), [], repo.dependencies)
        if not describes_code(memory):
            ties = [tie._replace(seen=tie.seen and tie.seen._replace(body="")) for tie in ties]
        # Words that can be read in two ways, such as a package and a key, hold if either does.
        best: dict[object, Finding] = {}
        tied: dict[Finding, Tie] = {}
        for number, tie in enumerate(ties):
            finding, claim = self.finding(tie), tie.claim
            if not finding or (finding.status == "ok" and RESOLVERS[claim.kind].is_quiet):
                continue
            if tie.given or not _tells_of(memory, finding):
                words = claim[-3:] if claim.line else number
                finding = finding._replace(line=claim.line or None) if memory.source else finding
                best[words] = min(best.get(words, finding), finding, key=_doubt)
                tied.setdefault(finding, tie)
        findings = _best_readings(list(dict.fromkeys(best.values())))
        findings = [self._weighed(f, memory, tied[f]) for f in findings] + self._gaps(memory, ties)
        findings = [_confirmed(f) if self._shared.confirms(memory, f) else f for f in findings]
        answer = KeptAnswer.of(memory)
        answered = answer.finding(memory, repo) if answer else None
        findings += [answered] if answered else []
        is_sound = all(finding.status == "ok" for finding in findings)
        read_by = self._reader_of(ties) if findings and is_sound else None
        if answer and answered and is_sound:
            read_by = [answer.author, answer.commit or None]
        whole_tree = repo.now.derive(fingerprint) if GIT_STATE in repo.dependencies else ""
        rows = list(map(list, findings))
        return Verdict(signature(memory), rows, repo.dependencies, whole_tree, read_by)

    def _weighed(self, finding: Finding, memory: Memory, tie: Tie) -> Finding:
        """A stored note has no document around it, and was anchored as it was written."""
        if finding.status not in STALE or not (memory.source and tie.seen):
            return finding
        if self._shared.confirms(memory, finding):  # It was confirmed before there was a doubt.
            return finding
        line = next((n for n in self._reading.lines(memory) if n.number == tie.claim.line), None)
        return weigh(finding, memory, line, tie.claim, tie.seen, self._repo) if line else finding

    def digest(self, tie: Tie) -> str:
        """Of the code that an anchor stands for, wherever that is now."""
        finding = self.finding(tie)
        if not (tie.seen and finding and finding.path):
            return ""
        seen = tie.seen._replace(path=finding.path)
        return RESOLVERS[tie.claim.kind].digest(seen, self._repo.now)

    def _reader_of(self, ties: Sequence[Tie]) -> list[str | None] | None:
        """Who confirmed the memory, if all that it names is still as they saw it."""
        vouched = [(tie, tie.seen) for tie in ties if tie.seen and tie.seen.reader]
        for tie, seen in vouched:
            if seen.read and (finding := self.finding(tie)) and finding.path:
                self._repo.depend_on(finding.path)
            if self.digest(tie) != seen.read:
                return None
        return [vouched[0][1].reader, vouched[0][1].read_at or None] if vouched else None

    def _gaps(self, memory: Memory, ties: Sequence[Tie]) -> list[Finding]:
        """A finding for what could not be looked into, lest the rest pass for the whole."""
        why = f"only its first {MOST_CLAIMS} names were read" if len(ties) >= MOST_CLAIMS else ""
        if self._repo.refusal and any(tie.seen is None for tie in ties):
            why = f"git cannot read this repository: {self._repo.refusal.splitlines()[0]}"
        subject = str(memory.source or memory.id)
        return [Finding("statement", subject, "unchecked", evidence=why)] if why else []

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
            if finding and finding.status == "ok" and seen.body:
                finding = self._edited(finding, seen) or finding
            if finding and finding.status == "gone" and seen.example:
                evidence = f"{finding.evidence}, but the statement may not need it"
                finding = finding._replace(status="unchecked", evidence=evidence)
        except Unreadable:
            finding = Finding(kind, subject, "unchecked", evidence=f"{seen.path} cannot be parsed")
        except NeverHere:
            finding = Finding(kind, subject, "elsewhere", evidence="this history never held it")
            if self._is_shallow and self._repo.then(seen) is None:
                finding = self._unjudged(finding)
        if finding is None or finding.status != "ok":
            self._depend_on_the_surroundings(seen.path, finding)
        if finding and finding.status != "ok" and _is_vouched_against(finding, seen):
            return _confirmed(finding)
        return finding

    def _edited(self, finding: Finding, seen: Resolution) -> Finding | None:
        """It is there, but no longer as the note's writer saw it."""
        resolver, repo = RESOLVERS[finding.kind], self._repo
        here = seen._replace(path=finding.path or seen.path)
        body = resolver.digest(here, repo.now)
        # Digests that were made by other rules cannot be compared.
        if body == seen.body or body.partition(":")[0] != seen.body.partition(":")[0]:
            return None

        def is_as_seen(tree: Tree) -> bool:
            return any(resolver.digest(each, tree) == seen.body for each in {seen, here})

        change = None
        with suppress(NeverHere):
            change = repo.breaking_change(seen, is_as_seen)
        evidence = f"its code was edited {when(change)}"
        return finding._replace(
            status="changed", evidence=evidence, commit=change and change.commit
        )

    def _hint(self, tie: Tie) -> Finding | None:
        if _TEMPLATE.search(tie.claim.subject):
            return None
        hint = RESOLVERS[tie.claim.kind].never_seen(tie.claim, self._repo)
        has_no_past = self._is_shallow or self._repo.history is None
        return self._unjudged(hint) if hint and hint.kind == "path" and has_no_past else hint

    def _unjudged(self, finding: Finding) -> Finding:
        why = "this is a shallow clone" if self._is_shallow else "there is no git history"
        why = "git cannot read this repository" if self._repo.refusal else why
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
    sound = (f for f in findings if f.status == "ok" and f.kind not in _OF_A_DEFINITION)
    held = {(f.subject, f.line) for f in sound}
    kept = [
        f
        for f in findings
        if f.status in ("ok", "changed")
        or f.kind in _OF_A_DEFINITION
        or (f.subject, f.line) not in held
    ]
    # That a definition was edited is told once, and not where it is known what the edit was.
    told = {f.subject for f in kept if f.status == "moved" and f.kind in _OF_A_DEFINITION}
    edits = {(f.path, f.path_line): f for f in reversed(kept) if _is_edit(f)}.values()
    return [
        f
        for f in kept
        if not _is_edit(f) or (f in edits and f.subject.rpartition(":")[2] not in told)
    ]


def _is_edit(finding: Finding) -> bool:
    return finding.status == "changed" and finding.kind != "span"


def record(verifier: Verifier, text: str, given: Sequence[str]) -> tuple[Anchor, ...]:
    claims = claims_in_text(text)
    if not claims and not given:
        return ()
    with verifier.reader.state() as repo:
        named = [_given(verifier, repo, spec) for spec in given]
        return _anchors([*named, *_located(verifier, repo, [Tie(r, None) for r in claims])])


def reword(
    verifier: Verifier, memory: Memory, text: str, unread: Collection[str] = ()
) -> tuple[Anchor, ...]:
    """What the old wording also said keeps its anchor, so that an edit makes nothing less stale.

    The new words are taken to describe the code as it is, but for the `unread` subjects.
    """
    if memory.is_global:
        return ()
    with verifier.reader.state() as repo, Discovery(verifier, repo) as discovery:
        judging = Judging(verifier, repo, discovery.reading)
        old = discovery.ties([memory])[memory.id]
        kept = {identity(r, seen): seen for r, seen, given in old if seen and not given}
        new = [Tie(r, kept.get(identity(r))) for r in claims_in_text(text)]
        ties = [*(tie for tie in old if tie.given), *_located(verifier, repo, new)]
        names = {subject.rpartition(":")[2] for subject in unread}
        for number, tie in enumerate(ties):
            if seen := tie.seen:
                is_read = seen.body and seen.name not in names
                body = (is_read and judging.digest(tie)) or seen.body
                ties[number] = tie._replace(seen=seen._replace(body=body, reader="", read=""))
        return _anchors(ties)


def vouch(
    verifier: Verifier, memories: Sequence[Memory], reader: str
) -> dict[str, tuple[Anchor, ...]]:
    """By id. The tree and its history are read once for them all."""
    anchors, head = {}, verifier.checkout.head or ""
    with verifier.reader.state() as repo, Discovery(verifier, repo) as discovery:
        judging = Judging(verifier, repo, discovery.reading)
        known = discovery.ties(memories, fresh=True)
        for memory in memories:
            old = known[memory.id]
            if not memory.source and not memory.is_global:  # Also what has come to exist since.
                old += _located(verifier, repo, [Tie(r, None) for r in claims_in_text(memory.text)])
            wording = text_key(memory.text) if memory.source else ""
            ties = []
            for tie in old:
                finding = judging.finding(tie)
                is_flagged = finding and finding.status not in ("ok", "unchecked", "unfound")
                tie = _vouched(tie, finding, judging, repo) if finding and is_flagged else tie
                if seen := tie.seen:
                    read = judging.digest(tie)
                    seen = seen._replace(wording=wording, reader=reader, read_at=head, read=read)
                    ties.append(tie._replace(seen=seen))
            anchors[memory.id] = _anchors(ties)
    return anchors


def follow_given(verifier: Verifier, anchor: Anchor, subject: str) -> Anchor:
    """A given anchor, at the new place that a finding names."""
    with verifier.reader.state() as repo:
        tie = _resolved(subject, repo)
    return _anchors([tie])[0] if tie else anchor


def _vouched(tie: Tie, finding: Finding, judging: Judging, repo: RepoState) -> Tie:
    seen = tie.seen or Resolution()
    if _is_edit(finding):
        head = repo.history.head if repo.history else ""
        return tie._replace(seen=seen._replace(body=judging.digest(tie), commit=head))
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
    return [tie._replace(seen=tie.seen or _seen_now(tie.claim, repo)) for tie in ties]


def _seen_now(claim: Claim, repo: RepoState) -> Resolution | None:
    seen = locate_now(claim, repo)
    return seen and with_body(claim, seen, repo.now)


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
    *_, owner, name = ["", *re.split(r"::|[#.]", detail.removesuffix("()"))]
    claim = Claim(kind, subject, "exact", name=name if kind == "symbol" else "", owner=owner)
    seen = _seen_now(claim, repo) if kind != "symbol" or name else None
    if not seen and kind == "path" and repo.now.is_file(path):  # Ignored, but asked for by name.
        seen = Resolution(posixpath.normpath(path), form="ignored", checkout=repo.checkout)
    return Tie(claim, seen, given=True) if seen else None
