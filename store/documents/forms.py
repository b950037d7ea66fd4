"""Reads each form of source file into statements, and works out the least edit to one."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from aimem.store.base.files import is_within
from aimem.store.base.model import State
from aimem.store.base.text import head_and_tail, split_lines
from aimem.store.documents.front_matter import Document, Flaw, Form, Lead, Statement, as_list
from aimem.store.documents.splitter import BULLET, blank_briefs, split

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
SEPARATOR = "§"
_LASTING_SECTIONS = ("user preferences", "reusable knowledge", "failures and how to do differently")
_VISIBLE = re.compile(r"\w+|[^\w\s]")
_PIECE = re.compile(r"\w+|\s+|.")
_COMMENT = re.compile(r"<!--.{0,200}?-->")
_MOST_COMPARED = 6000  # Characters. Comparing takes time that grows with the square.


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


def read_form(form: Form, text: str, root: str) -> Document:
    if form == "markdown":
        return read_markdown(text)
    if form == "decision-record":
        return read_record(text)
    if form == "unread":
        return Document()
    return Document(tuple(_entries(text) if form == "entries" else _task_groups(text, root)))


def read_markdown(text: str) -> Document:
    """The front matter of a memory or a rule says what its statements are about."""
    document = split(text)
    values = document.values
    about = [
        topic[:80]
        for key in ("name", "type", "metadata.type", "tags", "topics")
        for topic in as_list(values.get(key))[:20]
    ]
    statements = [
        statement._replace(topics=(*about, *statement.topics))
        for statement in document.statements
        if not (statement.line == 1 and re.fullmatch(r"v\d+", statement.text))  # Codex's version.
    ]
    return document._replace(statements=tuple(statements))


def _entries(text: str) -> Iterator[Statement]:
    """Hermes's form: plain entries between lines that hold only a section sign."""
    lines = split_lines(text)
    blank_briefs(lines)
    rows: list[int] = []
    for row, line in enumerate([*lines, SEPARATOR]):
        if line.strip() == SEPARATOR and rows:
            yield Statement("\n".join(lines[rows[0] : rows[-1] + 1]), rows[0] + 1, rows[-1] + 1)
            rows = []
        elif line.strip() not in ("", SEPARATOR):
            rows.append(row)


def _task_groups(text: str, root: str) -> Iterator[Statement]:
    """Codex's form: one file for all projects, in groups that each name their folder."""
    group, applies = "", True
    for statement in split(text).statements:
        topics = statement.topics
        if topics and topics[0] != group:
            group, applies = topics[0], True
        if scope := re.search(r"applies_to:\s*cwd=([^;\n]*)", statement.text):
            folders = (part.strip("`'\" ") for part in re.split(r",| and | or ", scope[1]))
            applies = any(is_within(os.path.expanduser(folder), root) for folder in folders)
        elif applies and any(topic.lower() in _LASTING_SECTIONS for topic in topics):
            name = group.removeprefix("Task Group:").strip()
            yield statement._replace(topics=(name, *topics[1:]))


class Edit(NamedTuple):
    start: int
    end: int
    new: str


class FileText:
    """A file's text, addressed by line."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = split_lines(text, keep_ends=True)
        self._starts = [0, *accumulate(map(len, self.lines))]

    def span(self, lines: range) -> tuple[int, int]:
        return self._starts[lines.start - 1], self._starts[lines.stop - 1]

    def line_at(self, index: int) -> int:
        return bisect_right(self._starts, index, hi=len(self.lines))

    def edited(self, edits: Sequence[Edit]) -> str:
        parts, position = [], 0
        for start, end, new in edits:
            parts += [self.text[position:start], new]
            position = end
        return "".join(parts) + self.text[position:]

    def line_end_near(self, line: int) -> str:
        nearby = "".join(reversed(self.lines[max(line - 2, 0) : line]))
        found = re.search(r"\r\n?|\n", nearby)
        return found[0] if found else "\n"


def rewordings(page: FileText, statement: Statement, text: str) -> tuple[list[Edit], list[Edit]]:
    """Two ways to make the statement say `text`: word by word, and whole. Either may be empty."""
    lead = statement.lead
    lines, old, new = statement.own_lines, statement.own_text, text.removeprefix(lead.text)
    if lead.lines and new == text != old and text.endswith(f" {old}"):
        lines, old, new = lead.lines, lead.text.strip(), text.removesuffix(old).strip()
    start, end = page.span(lines)
    source = page.text[start:end].rstrip()
    margin = _margin(source)
    if old.startswith(margin):  # In a plain entry, a dash is part of the text.
        margin = ""
    newline = page.line_end_near(lines.start)
    indent = re.sub(r"[^\s>]", " ", margin)

    def placed(words: str) -> str:
        return re.sub(
            r"\n(?=(\n)?)", lambda m: newline + (indent.rstrip() if m[1] else indent), words
        )

    start, source = start + len(margin), source[len(margin) :]
    changes = _by_word(source, old, new) if max(len(source), len(new)) <= _MOST_COMPARED else ()
    by_word = [Edit(start + a, start + b, placed(words)) for a, b, words in changes]
    if source.startswith("|"):  # Free text would break the table.
        return by_word, []
    comments = "".join(f" {comment}" for comment in _COMMENT.findall(source) if comment not in old)
    return by_word, [Edit(start, start + len(source), placed(new) + comments)]


def _margin(source: str) -> str:
    """The indentation, quotation marks and bullet before a statement's first word."""
    quoted = len(source) - len(source.lstrip(" \t>"))
    bullet = BULLET.match(source, quoted)
    return source[: bullet.end() if bullet else quoted]


def _by_word(source: str, old: str, new: str) -> Iterator[Edit]:
    """The changes from `old` to `new`, each at its place in the source that `old` was read from."""
    starts, ends = _places(old, source)
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    offsets = [0, *accumulate(map(len, before))]
    # A run of spaces equals any other, so that the file keeps its own spacing.
    compared = [[piece.strip(" \t") for piece in pieces] for pieces in (before, after)]
    matcher = SequenceMatcher(None, compared[0], compared[1], autojunk=False)
    for tag, i, j, k, m in matcher.get_opcodes():
        a, b = offsets[i], offsets[j]
        start = ends.get(a, starts.get(a)) if a == b else starts.get(a, ends.get(a))
        end = start if a == b else ends.get(b, starts.get(b))
        if tag != "equal" and start is not None and end is not None:
            yield Edit(start, end, "".join(after[k:m]))


def _places(text: str, source: str) -> tuple[dict[int, int], dict[int, int]]:
    """Where in the source each word and mark of the text starts, and where it ends."""
    ours, theirs = list(_VISIBLE.finditer(text)), list(_VISIBLE.finditer(source))
    matcher = SequenceMatcher(None, [m[0] for m in ours], [m[0] for m in theirs], autojunk=False)
    pairs = [
        (ours[i + n], theirs[j + n])
        for i, j, size in matcher.get_matching_blocks()
        for n in range(size)
    ]
    return {a.start(): b.start() for a, b in pairs}, {a.end(): b.end() for a, b in pairs}


def removals(page: FileText, removed: Sequence[Statement], kept: Sequence[Statement]) -> list[Edit]:
    """Their lines, and any lead-in that would be left introducing nothing."""
    leads = {s.lead.lines for s in removed} - {s.lead.lines for s in kept}
    spans = [*(statement.own_lines for statement in removed), *filter(None, leads)]
    return sorted(Edit(*page.span(lines), "") for lines in spans)


def entry_removals(
    page: FileText, removed: Sequence[Statement], kept: Sequence[Statement]
) -> list[Edit]:
    """Each goes with one separator, as Hermes refuses a file that it would not have written."""
    last_kept = max((statement.end_line for statement in kept), default=0)
    edits = []
    for statement in (s for s in removed if s.line < last_kept):
        following = range(statement.end_line + 1, last_kept)
        separator = next(n for n in following if page.lines[n - 1].strip() == SEPARATOR)
        edits.append(Edit(*page.span(range(statement.line, separator + 1)), ""))
    if last_removed := max((s.end_line for s in removed if s.line > last_kept), default=0):
        ends = (
            len("".join(page.lines[:line]).rstrip("\r\n")) for line in (last_kept, last_removed)
        )
        edits.append(Edit(next(ends), next(ends), ""))
    return sorted(edits)
