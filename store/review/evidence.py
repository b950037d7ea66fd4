"""The code or the diff that bears a finding out."""

import re
from typing import NamedTuple

from aimem.store.base.model import Finding
from aimem.store.base.redaction import redact
from aimem.store.context import Context
from aimem.store.verify.disk.trees import is_inside
from aimem.store.verify.scene import Scene
from aimem.store.verify.survey import Survey

_BEFORE, _AFTER = 2, 8
_DIFF_LINES = 24
_WIDEST = 400


class Evidence(NamedTuple):
    path: str
    text: str
    language: str  # A Pygments alias, which is `diff` for a diff.
    first_line: int | None = None
    line: int | None = None  # The line to mark.


def evidence_for(ctx: Context, finding: Finding) -> Evidence | None:
    if not finding.path or not is_inside(finding.path):
        return None
    with ctx.keep(Survey).scene() as scene:
        is_edit = finding.status in ("gone", "changed") or finding.kind in ("value", "version")
        diff = _diff(finding, finding.path, scene) if is_edit and finding.status != "ok" else None
        return diff or _code(finding, finding.path, scene)


def _code(finding: Finding, path: str, scene: Scene) -> Evidence | None:
    from pygments.lexers import find_lexer_class_for_filename

    if finding.status == "gone":
        return None
    lines = scene.now.text(path).rstrip("\n").split("\n")
    first = max((finding.path_line or 1) - _BEFORE, 1)
    text = _shown(lines[first - 1 : first + _BEFORE + _AFTER])
    lexer = find_lexer_class_for_filename(path.rpartition("/")[2])
    language = lexer.aliases[0] if lexer and lexer.aliases else "text"
    return Evidence(path, text, language, first, finding.path_line) if text.strip() else None


def _diff(finding: Finding, path: str, scene: Scene) -> Evidence | None:
    if scene.history is None:
        return None
    commits = [f"{finding.commit}^", finding.commit] if finding.commit else ["HEAD"]
    options = ("--no-ext-diff", "--no-textconv", "--no-color", "--unified=2")
    lines = (scene.history.git.run("diff", *options, *commits, "--", path) or "").splitlines()
    edits = [
        n for n, line in enumerate(lines) if line[:1] in "+-" and line[:3] not in ("+++", "---")
    ]
    if not edits:
        return None
    hunks = [n for n, line in enumerate(lines) if line.startswith("@@")]
    centre = _most_telling(finding, lines, edits, hunks)
    header = max(n for n in hunks if n < centre)
    start = max(centre - _AFTER // 2, header + 1)
    end = min([start + _DIFF_LINES, *(n for n in hunks if n > centre)])
    return Evidence(path, _shown([lines[header], *lines[start:end]]), "diff")


def _most_telling(finding: Finding, lines: list[str], edits: list[int], hunks: list[int]) -> int:
    """The first edit near a span's line, or that takes away most of the subject's words."""
    if finding.kind == "span" and (target := finding.path_line):
        starts = {n: int(re.findall(r"\+(\d+)", lines[n])[0]) for n in hunks}
        nearest = min(hunks, key=lambda n: abs(starts[n] - target))
        return min(n for n in edits if n > nearest)
    words = set(re.findall(r"\w+", finding.subject.lower())) if finding.kind != "path" else set()
    return max(edits, key=lambda n: len(words & set(re.findall(r"\w+", lines[n].lower()))))


def _shown(lines: list[str]) -> str:
    return redact("\n".join(line[:_WIDEST] for line in lines))
