"""Turns references into anchors. It is imported only by a write, as it loads every resolver."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import text_key
from aimem.store.base.model import Anchor, Finding, Memory
from aimem.store.context import Context
from aimem.store.verify.discovery import Discovery, Tie, expect, identity, locate_now
from aimem.store.verify.engine import Judging, vouch_mark
from aimem.store.verify.kinds import spans
from aimem.store.verify.referring import references_in_text
from aimem.store.verify.resolver import Reference, Sighting
from aimem.store.verify.scene import Scene
from aimem.store.verify.survey import Survey


def record(ctx: Context, text: str, given: Sequence[str]) -> tuple[Anchor, ...]:
    references = references_in_text(text)
    if not references and not given:
        return ()
    with ctx.keep(Survey).scene() as scene:
        named = [_given(ctx, scene, spec) for spec in given]
        return _anchors([*named, *_located(ctx, scene, [Tie(r, None) for r in references])])


def reword(ctx: Context, memory: Memory, text: str) -> tuple[Anchor, ...]:
    """What the old wording also said keeps its anchor, so that an edit silences no finding."""
    if memory.is_global:
        return ()
    with ctx.keep(Survey).scene() as scene, Discovery(ctx, scene) as discovery:
        old = discovery.ties([memory])[memory.id]
        kept = {identity(r, seen): seen for r, seen, given in old if seen and not given}
        new = [Tie(r, kept.get(identity(r))) for r in references_in_text(text)]
        return _anchors([*(tie for tie in old if tie.given), *_located(ctx, scene, new)])


def vouch(ctx: Context, memory: Memory) -> tuple[Anchor, ...]:
    with ctx.keep(Survey).scene() as scene, Discovery(ctx, scene) as discovery:
        judging = Judging(ctx, scene)
        old = discovery.ties([memory], fresh=True)[memory.id]
        if not memory.source and not memory.is_global:  # Also what has come to exist since.
            old += _located(ctx, scene, [Tie(r, None) for r in references_in_text(memory.text)])
        wording = text_key(memory.text) if memory.source else ""
        ties = []
        for tie in old:
            finding = judging.finding(tie)
            is_flagged = finding and finding.status not in ("ok", "unchecked", "unfound")
            tie = _vouched(tie, finding, scene) if finding and is_flagged else tie
            ties.append(tie._replace(seen=tie.seen and tie.seen._replace(wording=wording)))
        return _anchors(ties)


def follow_given(ctx: Context, anchor: Anchor, subject: str) -> Anchor:
    """A given anchor, at the new place that a finding names."""
    with ctx.keep(Survey).scene() as scene:
        tie = _resolved(subject, scene)
    return _anchors([tie])[0] if tie else anchor


def _vouched(tie: Tie, finding: Finding, scene: Scene) -> Tie:
    seen = tie.seen or Sighting()
    if tie.given and finding.status == "changed" and finding.path:
        first, last = spans.nearest_lines(scene.now, finding.path, seen)
        return _resolved(f"{finding.path}:{first}-{last}", scene) or tie
    if tie.given and finding.now and (followed := _resolved(finding.now, scene)):
        return followed
    if finding.status == "changed" and (anew := locate_now(tie.reference, scene)):
        return tie._replace(seen=anew)
    return tie._replace(seen=seen._replace(confirmed=vouch_mark(finding)))


def _located(ctx: Context, scene: Scene, ties: list[Tie]) -> list[Tie]:
    expect(ctx.keep(Survey), ties)
    return [tie._replace(seen=tie.seen or locate_now(tie.reference, scene)) for tie in ties]


def _anchors(ties: Iterable[Tie]) -> tuple[Anchor, ...]:
    anchors: dict[tuple[str, str, str], Anchor] = {}
    for reference, seen, given in ties:
        if seen:
            anchor = Anchor(reference.kind, reference.subject, given, seen.as_json())
            anchors.setdefault(identity(reference, seen), anchor)
    return tuple(anchors.values())


def _given(ctx: Context, scene: Scene, spec: str) -> Tie:
    """The path may be written from the caller's folder or from the root."""
    drive, rest = os.path.splitdrive(spec.strip())
    path, colon, detail = rest.partition(":")
    inside = []
    for start in (ctx.directory, ctx.root):
        full = Path(os.path.normpath(start / os.path.expanduser(drive + path)))
        if not full.is_relative_to(ctx.root):  # It may be reached through a symlink.
            full = Path(os.path.realpath(full.parent)) / full.name
        if path and full != ctx.root and full.is_relative_to(ctx.root):
            inside.append(full.relative_to(ctx.root).as_posix())
    for relative in inside:
        if tie := _resolved(relative + colon + detail.lstrip(":"), scene):
            return tie
    if not inside:
        raise InvalidInput(f"Cannot anchor to {spec!r}: give a path inside {ctx.root}.")
    if detail and (file := next(filter(scene.now.is_file, inside), None)):
        is_span = spans.SPAN.fullmatch(f"{file}:{detail}")
        lacks = f"lines {detail} (at most {spans.LONGEST:,})" if is_span else f"symbol {detail}"
        raise InvalidInput(f"Cannot anchor to {spec!r}: {file} has no {lacks}.")
    raise InvalidInput(
        f"Cannot anchor to {spec!r}: there is no such file or folder. Check the path."
    )


def _resolved(subject: str, scene: Scene) -> Tie | None:
    path, _, detail = subject.partition(":")
    if not detail:
        kind, subject = "glob" if "*" in path else "path", path
    else:
        kind = "span" if spans.SPAN.fullmatch(subject) else "symbol"
    name = detail.removesuffix("()").replace("::", ".").replace("#", ".").rpartition(".")[2]
    reference = Reference(kind, subject, "exact", claim=name if kind == "symbol" else "")
    seen = locate_now(reference, scene) if kind != "symbol" or name else None
    if not seen and kind == "path" and scene.now.is_file(path):  # Ignored, but asked for by name.
        seen = Sighting(posixpath.normpath(path), form="ignored", checkout=scene.checkout)
    return Tie(reference, seen, given=True) if seen else None
