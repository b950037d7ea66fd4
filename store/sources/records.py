"""Reads an architecture decision record as one decision, with its context as the rationale."""

import re
from collections.abc import Sequence

from aimem.store.base.encoding import split_lines
from aimem.store.base.model import State
from aimem.store.base.text import head_and_tail
from aimem.store.sources.markdown.document import Document, Flaw, Lead, Statement
from aimem.store.sources.markdown.splitter import split

_DECISION = re.compile(r"(?i)(?:the )?(?:decisions?(?: outcome)?|outcome|resolution)")
_REASONS = re.compile(r"(?i)(?:rationale|context|problem|motivation|background)\b.*")
_STATUS = re.compile(r"(?i)status")
_TITLE_NUMBER = re.compile(r"(?i)^\[?(?:adr[ -]?\d+|\d+(?=[.:\]]| [-–—]))\]?[\s.:–—-]*")
_LABEL = r"(?im)^\W{{0,8}}{}[*_ ]{{0,4}}:[*_ ]{{0,4}}(.*)"
_STATES: dict[str, State] = {
    "superseded": "superseded",
    "superceded": "superseded",
    "deprecated": "expired",
    "obsolete": "expired",
    "rejected": "expired",
    "withdrawn": "expired",
}
_UNDECIDED = ("proposed", "draft")
_LONGEST_RATIONALE = 1000


def read_record(text: str) -> Document:
    document = split(text)
    found = document.statements
    status = _status(document, text)
    if status in _UNDECIDED:
        return document._replace(statements=())
    decision = _section(found, _DECISION) or _labelled(found, "decision")
    if not decision:
        flaw = Flaw(1, "This record has no Decision section, so it is not mirrored. Add one.")
        return document._replace(statements=(), flaws=(*document.flaws, flaw))
    lines = split_lines(text)
    title = _title(document, decision[0])
    reasons = _section(found, _REASONS) or _labelled(found, "context")
    lead = Lead(f"{title}: " if title else "")
    statement = Statement(
        lead.text + _joined(decision, lines),
        decision[0].lead.lines.start or decision[0].line,
        decision[-1].end_line,
        ("adr",),
        lead,
        {
            "tier": "decision",
            "rationale": head_and_tail(_joined(reasons, lines), _LONGEST_RATIONALE) or None,
            "state": _STATES.get(status),
        },
    )
    return document._replace(statements=(statement,))


def _section(statements: Sequence[Statement], heading: re.Pattern[str]) -> list[Statement]:
    """The statements right under the first such heading or, if it has none, under its parts."""
    within = [s for s in statements if any(map(heading.fullmatch, s.topics))]
    direct = within and heading.fullmatch(within[0].topics[-1])
    return [s for s in within if not direct or s.topics == within[0].topics]


def _labelled(statements: Sequence[Statement], label: str) -> list[Statement]:
    return [s for s in statements if re.search(_LABEL.format(label), s.text)][:1]


def _joined(statements: Sequence[Statement], lines: Sequence[str]) -> str:
    """The statements as one passage, in which a lead-in stands once."""
    parts, lead = [], Lead("")
    for statement in statements:
        if statement.lead != lead and statement.lead.lines:
            parts.append(statement.lead.text.strip())
        lead = statement.lead
        is_item = re.match(r"\s*(?:[-*+•]|\d+[.)])\s", lines[statement.own_lines.start - 1])
        parts.append(("- " if is_item else "") + statement.own_text)
    return "\n".join(parts)


def _status(document: Document, text: str) -> str:
    """The first word of the status, unless a later line says that the record was superseded."""
    said = [str(document.values.get("status", ""))]
    said += [s.own_text for s in _section(document.statements, _STATUS)]
    said += re.findall(_LABEL.format("status"), text)[:1]
    words = [found[0].lower() for line in said if (found := re.search(r"[A-Za-z]+", line))]
    return next((word for word in words if word in _STATES), words[0] if words else "")


def _title(document: Document, decision: Statement) -> str:
    headings = [topic for topic in decision.topics if not _DECISION.fullmatch(topic)]
    title = document.values.get("title") or (headings[0] if headings else "")
    return _TITLE_NUMBER.sub("", str(title)).rstrip(".")
