"""Findings and doubts as CI shows them: annotations of GitHub Actions, and SARIF."""

import os
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from aimem.headless.call import note, say, say_json
from aimem.store import Finding, Memory
from aimem.store.base.model import STALE, Doubt, describe_finding
from aimem.store.base.text import one_line, plural

CI_FORMATS = ("github", "sarif")
_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_CONFIRM = "If the statement is still right, run `aimem confirm FILE:LINE --write`."
# In a SARIF message, square brackets make a link, and braces a placeholder.
_SARIF_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})
# For each status, and for a doubt: its level, what it means and what to do.
_RULES = {
    "gone": ("error", "What a statement names is gone", f"Reword or remove it. {_CONFIRM}"),
    "moved": ("error", "What a statement names has moved", f"Run `aimem verify --fix`. {_CONFIRM}"),
    "changed": ("warning", "A statement's code has changed", f"Read the change. {_CONFIRM}"),
    "elsewhere": ("note", "What a statement names is on another branch", "It may be right there."),
    "unfound": ("note", "What a statement names was never found", f"Check the name. {_CONFIRM}"),
    "unchecked": ("note", "A statement could not be checked", "The message gives the cause."),
    "doubt": (
        "note",
        "A change may have made prose false",
        "Read it beside `aimem audit`'s hunks.",
    ),
}


class Alert(NamedTuple):
    rule: str
    title: str
    message: str
    memory: Memory
    lines: tuple[int, int]
    about: str  # What makes it the same alert in the next run, wherever its line has gone.


def finding_alert(memory: Memory, finding: Finding) -> Alert:
    line = finding.line or (memory.source.line if memory.source else 0)
    title, about = f"{finding.kind} {finding.status}", f"{finding.kind} {finding.subject}"
    return Alert(finding.status, title, describe_finding(finding), memory, (line, line), about)


def doubt_alert(memory: Memory, doubt: Doubt) -> Alert:
    changed = ", ".join(
        f"{hunk.path}:{hunk.line}" + (f" ({hunk.commit[:7]})" if hunk.commit else "")
        for hunk in doubt.evidence
    )
    message = one_line(f"Is this still true? “{one_line(doubt.text, 200)}” See {changed}.")
    lines = (doubt.line or 0, doubt.end_line or 0)
    return Alert("doubt", "still true?", message, memory, lines, " ".join(doubt.text.split()))


def print_alerts(alerts: Sequence[Alert], format: str) -> None:
    if format == "github":
        say("\n".join(map(_annotation, alerts)))
        return
    # Code scanning rejects the whole upload for one result that has no file in the repository.
    placed = [a for a in alerts if a.memory.source and not os.path.isabs(a.memory.source.path)]
    say_json(_sarif(placed))
    if left := len(alerts) - len(placed):
        note(f"Left out {plural(left, 'result')} on notes that are in no file of the repository.")


def _annotation(alert: Alert) -> str:
    """A workflow command of GitHub Actions."""
    level = "error" if alert.rule in STALE else "notice"
    properties, message = {"title": f"aimem: {alert.title}"}, alert.message
    if source := alert.memory.source:
        properties = {"file": source.path, "line": str(alert.lines[0]), **properties}
    else:
        message = f"{alert.memory.id}: {message}"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in text)


def _sarif(alerts: Sequence[Alert]) -> dict[str, Any]:
    from importlib.metadata import version

    rules = [
        {
            "id": id,
            "shortDescription": {"text": meaning},
            "fullDescription": {"text": f"{meaning}. {advice}"},
            "help": {"text": advice},
            "defaultConfiguration": {"level": level},
        }
        for id, (level, meaning, advice) in _RULES.items()
    ]
    counts: Counter[str] = Counter()
    results = [_result(alert, counts) for alert in sorted(alerts, key=lambda alert: alert.lines)]
    driver = {"name": "aimem", "version": version("aimem-tui"), "rules": rules}
    run = {"tool": {"driver": driver}, "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(alert: Alert, counts: Counter[str]) -> dict[str, Any]:
    from urllib.parse import quote

    memory, (line, end_line) = alert.memory, alert.lines
    path = memory.source.path if memory.source else ""
    identity = "\0".join([path, alert.about, *memory.context[-1:]])
    fingerprint = sha256(identity.encode(errors="replace")).hexdigest()[:16]
    counts[fingerprint] += 1
    location = {
        "artifactLocation": {"uri": quote(path, errors="replace"), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": line, "endLine": end_line},
    }
    return {
        "ruleId": alert.rule,
        "level": _RULES[alert.rule][0],
        "message": {"text": alert.message.translate(_SARIF_ESCAPES)},
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{fingerprint}:{counts[fingerprint]}"},
        "properties": {"context_id": memory.id},
    }
