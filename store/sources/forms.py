"""Reads each form of source file into statements."""

import os
import re
from collections.abc import Iterator

from aimem.store.base.encoding import split_lines
from aimem.store.sources.look import Form, is_within
from aimem.store.sources.markdown.document import Document, Statement
from aimem.store.sources.markdown.front_matter import as_list
from aimem.store.sources.markdown.splitter import split
from aimem.store.sources.markdown.tidying import blank_briefs
from aimem.store.sources.records import read_record

SEPARATOR = "§"
_LASTING_SECTIONS = ("user preferences", "reusable knowledge", "failures and how to do differently")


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
