"""Judges memories that have no standing verdict."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from aimem.store.base.model import STATUSES, Finding, Memory
from aimem.store.context import Context
from aimem.store.verify.discovery import Discovery, Tie
from aimem.store.verify.disk.objects import OutOfTime
from aimem.store.verify.disk.trees import Tree
from aimem.store.verify.formats.documents import Unreadable
from aimem.store.verify.formats.file_types import extension
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.remembered import GIT_STATE, PRESENT, Disk, Verdict, signature
from aimem.store.verify.resolver import Sighting
from aimem.store.verify.scene import NeverHere, Scene
from aimem.store.verify.survey import Survey, fingerprint

_NEIGHBOURS = 16
_NEIGHBOURS_IN_MID_EDIT = 1000
_AT_ONCE_IN_A_HURRY = 25  # So that a hook that runs out of time still leaves less for the next.


def judge(
    ctx: Context, memories: Sequence[Memory], *, deadline: float | None, fresh: bool
) -> dict[str, Verdict]:
    """By id. Those that there was no time for are left out."""
    verdicts: dict[str, Verdict] = {}
    size = len(memories) if deadline is None else _AT_ONCE_IN_A_HURRY
    survey = ctx.keep(Survey)
    with suppress(OutOfTime), survey.scene(deadline) as scene, Discovery(ctx, scene) as discovery:
        judging = Judging(ctx, scene)
        for source in {memory.source.path for memory in memories if memory.source}:
            scene.now.stamp(source)  # Before it is read.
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

    def __init__(self, ctx: Context, scene: Scene) -> None:
        self._scene, self._survey = scene, ctx.keep(Survey)
        self._git_state = Disk(ctx).stamp(GIT_STATE)
        repository = ctx.checkout.repository
        self._is_shallow = bool(repository and repository.shallow)
        self._judged: dict[tuple[str, str, Sighting], tuple[Finding | None, dict[str, str]]] = {}

    def verdict(self, memory: Memory, ties: Sequence[Tie]) -> Verdict:
        scene = self._scene
        scene.witnesses = {}
        if memory.source:
            scene.rest_on(memory.source.path)
        # Words that can be read in two ways, such as a package and a key, hold if either does.
        best: dict[object, Finding] = {}
        for number, tie in enumerate(ties):
            if (finding := self.finding(tie)) and (tie.given or not _tells_of(memory, finding)):
                reference = tie.reference
                words = reference[-3:] if reference.line else number
                finding = (
                    finding._replace(line=reference.line or None) if memory.source else finding
                )
                best[words] = min(best.get(words, finding), finding, key=_doubt)
        findings = _best_readings(list(dict.fromkeys(best.values())))
        is_wide = GIT_STATE in scene.witnesses
        whole_tree = scene.now.derive(fingerprint) if is_wide else ""
        return Verdict(signature(memory), list(map(list, findings)), scene.witnesses, whole_tree)

    def finding(self, tie: Tie) -> Finding | None:
        reference, seen, _ = tie
        if seen is None:
            return self._hint(tie)
        scene, key = self._scene, (reference.kind, reference.subject, seen)
        if key not in self._judged:
            self._survey.check_time()
            others, scene.witnesses = scene.witnesses, {}
            self._judged[key] = self._judge(*key), scene.witnesses
            scene.witnesses = others
        finding, witnesses = self._judged[key]
        for path, stamp in witnesses.items():
            if stamp != PRESENT or path not in scene.witnesses:
                scene.witnesses[path] = stamp
        return finding

    def _judge(self, kind: str, subject: str, seen: Sighting) -> Finding | None:
        try:
            finding = RESOLVERS[kind].judge(subject, seen, self._scene)
        except Unreadable:
            finding = Finding(kind, subject, "unchecked", evidence=f"{seen.path} cannot be parsed")
        except NeverHere:
            finding = Finding(kind, subject, "elsewhere", evidence="this history never held it")
            if self._is_shallow and self._scene.then(seen) is None:
                finding = self._unjudged(finding)
        if finding is None or finding.status != "ok":
            self._rest_on_the_surroundings(seen.path, finding)
        if finding and finding.status != "ok" and seen.confirmed == vouch_mark(finding):
            return Finding(kind, subject, "ok", evidence="confirmed as still true")
        return finding

    def _hint(self, tie: Tie) -> Finding | None:
        hint = RESOLVERS[tie.reference.kind].never_seen(tie.reference, self._scene)
        has_no_past = self._is_shallow or self._scene.history is None
        return self._unjudged(hint) if hint and hint.kind == "path" and has_no_past else hint

    def _unjudged(self, finding: Finding) -> Finding:
        why = "this is a shallow clone" if self._is_shallow else "there is no git history"
        evidence = f"it is absent, but {why}, so it may never have existed"
        return finding._replace(status="unchecked", evidence=evidence)

    def _rest_on_the_surroundings(self, path: str, finding: Finding | None) -> None:
        """An absence could end in any file. These are where it is likely to, short of a search."""
        scene = self._scene
        folder = posixpath.dirname(path)
        nearby = [path, folder or ".", *(scene.now.uncommitted or ())[:_NEIGHBOURS]]
        if finding and finding.path:
            nearby.append(finding.path)
        if not finding or finding.kind not in ("path", "link", "glob"):
            nearby += sorted(scene.now.under(folder), key=_depth)[:_NEIGHBOURS]
        if finding and (finding.kind, finding.status, finding.commit) == ("symbol", "gone", None):
            nearby += scene.now.derive(_kindred, path)  # It was cut, and may be pasted anywhere.
        for each in filter(None, nearby):
            scene.rest_on(each)
        scene.witnesses[GIT_STATE] = self._git_state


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
