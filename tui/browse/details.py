"""What the preview reads about a memory once the cursor rests on it."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from aimem.store import Finding, Memory, Store
from aimem.store.history import Entry
from aimem.store.search.browse import Related
from aimem.tui.look.code import highlight, markdown, numbered
from aimem.tui.look.diffs import unified
from aimem.tui.look.text import MUTED, line

_MOST_EXCERPTS = 3
_MOST_RELATED = 6
_MOST_EVENTS = 5


class Details(NamedTuple):
    memory: Memory
    text: Content
    excerpts: dict[Finding, list[Content]]
    related: Sequence[Related]
    history: Sequence[Entry]
    unread_by: Sequence[str]  # Agents that load its file, but stop before this line.


def read_details(store: Store, id: str) -> Details:
    memory = store.get(id)
    shown = memory.check.problems or [f for f in memory.check.findings if f.path_line][:1]
    return Details(
        memory,
        markdown(memory.text),
        {finding: _excerpt(store, memory, finding) for finding in shown[:_MOST_EXCERPTS]},
        store.browser.related(id, _MOST_RELATED),
        store.history.log(id, limit=_MOST_EVENTS),
        store.sources.is_past_limit(memory) if memory.source else (),
    )


def _excerpt(store: Store, memory: Memory, finding: Finding) -> list[Content]:
    evidence = store.review.evidence(memory, finding)
    if evidence is None:
        return []
    if evidence.language == "diff":
        rows = [row for row in unified(evidence.text) if not row.plain.startswith("@@")]
    else:
        code = highlight(evidence.text.rstrip(), evidence.language)
        rows = numbered(code, evidence.first_line or 1, evidence.line)
    return [line(evidence.path, MUTED), *rows]
