"""Reads a file into a document, by its form: notes, an agent's own layout or a decision record."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aimem.store.base.files import is_within
from aimem.store.base.model import State
from aimem.store.base.text import head_and_tail
from aimem.store.documents.front_matter import Flaw, Form, Values, as_list, toml_prompt
from aimem.store.documents.parse import Page
from aimem.store.documents.statements import LONGEST_TOPIC, Label, Statement, split
from aimem.store.documents.tidy import BULLET

SEPARATOR = "§"

_LASTING_SECTIONS = ("user preferences", "reusable knowledge", "failures and how to do differently")

_DECISION = re.compile(r"(?i)(?:the )?(?:decisions?(?: outcome)?|outcome|resolution)")
_REASONS = re.compile(r"(?i)(?:rationale|context|problem|motivation|background)\b.*")
_STATUS = re.compile(r"(?i)status")
_TITLE_NUMBER = re.compile(r"(?i)^\[?(?:adr[ -]?\d+|\d+(?=[.:\]]| [-–—]))\]?[\s.:–—-]*")
_FIELD = r"(?im)^\W{{0,8}}{}[*_ ]{{0,4}}[:|][*_ ]{{0,4}}(.*)"
_STRUCK_OUT = re.compile(r"~~[^~]*+~~|<(s|del|strike)>[^<]*+</\1>|^.*(?:→|->|=>)")
_GAVE_WAY = re.compile(
    r"(?i)(?<!partially )(?<!partly )(?<!not )\b(?:super[sc]eded|replaced|obsoleted)[ _-]by\b"
    r"(?!\W*+(?:none|n/a)?\W*+$)"
)
_STATES: dict[str, State] = {
    **dict.fromkeys(("superseded", "superceded"), "superseded"),
    **dict.fromkeys(("deprecated", "obsolete", "rejected", "withdrawn", "retired"), "expired"),
}
_UNDECIDED = ("proposed", "draft")
_LONGEST_RATIONALE = 1000


class Document(NamedTuple):
    page: Page
    statements: tuple[Statement, ...]
    flaws: tuple[Flaw, ...]
    form: Form
    root: str

    @property
    def values(self) -> Values:
        return self.page.front.values

    def statement_at(self, line: int) -> Statement | None:
        n = bisect_right(self.statements, line, key=lambda statement: statement.line)
        return self.statements[n - 1] if n and line <= self.statements[n - 1].end_line else None


def read(text: str, form: Form = "markdown", root: str = "") -> Document:
    """`root` is the project's folder, by which a file that covers many projects is sifted."""
    text, unread = toml_prompt(text) if form == "toml" else (text, ())
    page = Page("" if form == "unread" else text, has_front_matter=form != "entries")
    flaws = [*unread, *page.flaws]
    if form == "entries":  # They are not Markdown, so no fence or comment in them is a flaw.
        statements = list(_entries(page))
        flaws = [flaw for flaw in flaws if page.in_conflict(range(flaw.line, flaw.line + 1))]
    elif form == "decision-record":
        statements = _record(page, flaws)
    else:
        statements = list(_task_groups(page, root) if form == "task-groups" else _notes(page))
    if page.conflicts:
        statements = [statement for statement in statements if _is_settled(statement, page)]
    return Document(page, tuple(statements), tuple(flaws), form, root)


def _is_settled(statement: Statement, page: Page) -> bool:
    spans = [statement.own_lines, *(range(each.line, each.line + 1) for each in statement.labels)]
    return not any(map(page.in_conflict, spans))


def _notes(page: Page) -> Iterator[Statement]:
    """The front matter of a memory or a rule says what its statements are about."""
    about = [
        topic[:LONGEST_TOPIC]
        for key in ("name", "type", "metadata.type", "tags", "topics")
        for topic in as_list(page.front.values.get(key))[:20]
    ]
    for statement in split(page):
        if not (statement.line == 1 and re.fullmatch(r"v\d+", statement.text)):  # Codex's version.
            yield statement._replace(topics=(*about, *statement.topics)) if about else statement


def _entries(page: Page) -> Iterator[Statement]:
    """Hermes's form: plain entries between lines that hold only a section sign."""
    lines = ["" if page.asides.get(n) == "brief" else line for n, line in enumerate(page.shown, 1)]
    rows: list[int] = []
    for row, line in enumerate([*lines, SEPARATOR]):
        if line.strip() == SEPARATOR and rows:
            words = "\n".join(lines[rows[0] : rows[-1] + 1])
            yield Statement(words, range(rows[0] + 1, rows[-1] + 2))
            rows = []
        elif line.strip() not in ("", SEPARATOR):
            rows.append(row)


def _task_groups(page: Page, root: str) -> Iterator[Statement]:
    """Codex's form: one file for all projects, in groups that each name their folder."""
    group, applies = "", True
    for statement in split(page):
        topics = statement.topics
        if topics and topics[0] != group:
            group, applies = topics[0], True
        if scope := re.search(r"applies_to:\s*cwd=([^;\n]*)", statement.text):
            folders = (part.strip("`'\" ") for part in re.split(r",| and | or ", scope[1]))
            applies = any(is_within(os.path.expanduser(folder), root) for folder in folders)
        elif applies and any(topic.lower() in _LASTING_SECTIONS for topic in topics):
            name = group.removeprefix("Task Group:").strip()
            yield statement._replace(topics=(name, *topics[1:]))


def _record(page: Page, flaws: list[Flaw]) -> list[Statement]:
    """A decision record is one decision, with its context as the rationale."""
    found = split(page)
    status = _status(found, page)
    if status in _UNDECIDED or page.conflicts:
        return []
    decision = _section(found, _DECISION) or _labelled(found, "decision")
    if not decision:
        flaws.append(
            Flaw(1, "This record has no Decision section, so it is not mirrored. Add one.")
        )
        return []
    first = decision[0]
    headings = [topic for topic in first.topics if not _DECISION.fullmatch(topic)]
    named = page.front.values.get("title") or (headings[0] if headings else "")
    title = _TITLE_NUMBER.sub("", str(named)).rstrip(".")
    reasons = _joined(_section(found, _REASONS) or _labelled(found, "context"), page)
    traits = {
        "tier": "decision",
        "rationale": head_and_tail(reasons, _LONGEST_RATIONALE) or None,
        "state": _STATES.get(status),
    }
    start = min([first.line, *(label.line for label in _lead_ins(first))])
    lines, labels = range(start, decision[-1].end_line + 1), (Label("heading", title, 1),)
    lead = f"{title}: " if title else ""
    return [Statement(_joined(decision, page), lines, labels, ("adr",), lead, None, traits)]


def _section(statements: Sequence[Statement], heading: re.Pattern[str]) -> list[Statement]:
    """The statements right under the first such heading or, if it has none, under its parts."""
    within = [s for s in statements if any(map(heading.fullmatch, s.topics))]
    direct = within and heading.fullmatch(within[0].topics[-1])
    return [s for s in within if not direct or s.topics == within[0].topics]


def _labelled(statements: Sequence[Statement], label: str) -> list[Statement]:
    return [s for s in statements if re.search(_FIELD.format(label), s.text)][:1]


def _lead_ins(statement: Statement) -> list[Label]:
    return [label for label in statement.labels if label.kind == "lead_in" and label.lines]


def _joined(statements: Sequence[Statement], page: Page) -> str:
    """The statements as one passage, in which a lead-in or a part's heading stands once."""
    parts: list[str] = []
    last = Statement("", range(0))
    has_parts = len({statement.topics for statement in statements}) > 1
    for statement in statements:
        if has_parts and statement.topics != last.topics:
            parts.append(f"{statement.topics[-1]}:")
        if _lead_ins(statement) not in (_lead_ins(last), []):
            parts.append(statement.lead.strip())
        last = statement
        is_item = BULLET.match(page.shown[statement.own_lines.start - 1])
        parts.append(("- " if is_item else "") + statement.words)
    return "\n".join(parts)


def _status(statements: Sequence[Statement], page: Page) -> str:
    """The first word of the status that stands, unless the record has since given way."""
    values, text = page.front.values, "\n".join(page.shown)
    said = [str(values.get("status", ""))]
    said += [statement.words for statement in _section(statements, _STATUS)]
    said += re.findall(_FIELD.format("status"), text)[:1]
    said = [_STRUCK_OUT.sub("", line[:500]) for line in said]
    heirs = re.findall(_FIELD.format("super[sc]eded[ _-]by"), text)[:1]
    if any(map(_GAVE_WAY.search, [*said, *(f"superseded by {heir[:500]}" for heir in heirs)])):
        return "superseded"
    words = [found[0].lower() for line in said if (found := re.search(r"[A-Za-z]+", line))]
    return next((word for word in words if word in _STATES), words[0] if words else "")
