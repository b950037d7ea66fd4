"""What the preview says of a memory."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from textual.content import Content
from textual.style import Style

from aimem.store import Finding, Memory, Store
from aimem.store.base.times import short_span
from aimem.store.base.wording import describe_pending
from aimem.store.history.timeline import Entry
from aimem.store.search.browser import Related
from aimem.tui.look import badges
from aimem.tui.look.code import highlight, markdown, numbered
from aimem.tui.look.diffs import unified
from aimem.tui.look.text import (
    MUTED,
    ago,
    facts,
    hanging,
    heading,
    line,
    lines,
    muted,
    paragraphs,
    prose,
    prose_line,
    spread,
    with_matches,
)

_MOST_EXCERPTS = 3
_MOST_RELATED = 6
_MOST_EVENTS = 5
_AT_A_GLANCE = 3_000  # Characters drawn at once; the rest follows when the cursor rests.


class Details(NamedTuple):
    """The parts that take longer to read than a key takes to repeat."""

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


def draw_memory(memory: Memory, details: Details | None, now: int, width: int) -> Content:
    """The details come last, so that nothing moves when they arrive."""
    words = memory.match.words if memory.match else ()
    text = details.text if details else prose(memory.text[:_AT_A_GLANCE])
    parts = [with_matches(text, words)]
    if memory.rationale:
        parts.append(
            hanging(heading("Why") + "  ", with_matches(prose(memory.rationale), words), width)
        )
    parts.append(lines(_notices(memory, now, width)))
    if details:
        parts += [
            *_findings(details, width),
            _unread(details.unread_by, width),
            facts(_facts(memory, now), width),
            _section("Related", list(_related_rows(details.related, width))),
            _section("History", [_event_row(entry, now, width) for entry in details.history]),
        ]
    return paragraphs(parts)


def remark(badge: badges.Badge, text: str, width: int) -> Content:
    return hanging(badge.draw() + " ", prose(text).stylize_before(badge.style), width)


def _notices(memory: Memory, now: int, width: int) -> Iterator[Content]:
    if memory.conflicted:
        yield remark(badges.CONFLICT, "Two devices changed this. One version is served.", width)
    if memory.pending:
        yield remark(badges.WAITING, f"{describe_pending(memory.pending)}.", width)
    if memory.state == "held":
        yield remark(badges.WAITING, f"Held: {memory.updated_by} waits for your approval.", width)
    elif memory.state != "active":
        reason = memory.details.get("expired_because") or "no agent is given it"
        yield remark(badges.INACTIVE, f"{memory.state.title()}: {reason}.", width)
    elif memory.expires_at:
        yield muted(f"Expires in {short_span(memory.expires_at - now)}.")


def _findings(details: Details, width: int) -> Iterator[Content]:
    check = details.memory.check
    others = [finding for finding in check.findings if finding not in details.excerpts]
    for finding, excerpt in details.excerpts.items():
        code = (muted("│") + row.truncate(width - 1, ellipsis=True) for row in excerpt)
        yield lines([badges.finding_row(finding, width), *code])
    others.sort(key=lambda finding: finding not in check.problems)
    yield lines(badges.finding_row(finding, width) for finding in others)


def _unread(agents: Sequence[str], width: int) -> Content:
    text = f"Not loaded by {', '.join(agents)}: this line is past the limit for its file."
    return remark(badges.UNLOADED, text, width) if agents else Content()


def _facts(memory: Memory, now: int) -> dict[str, str | None]:
    return {
        "Source": str(memory.source or ""),
        "Topics": ", ".join(memory.topics),
        "Task": memory.task,
        "Scope": "every workspace" if memory.is_global else None,
        "Vouched": ago(now - memory.confirmed_at) if memory.confirmed_at else None,
        "Id": memory.id,
    }


def _section(title: str, rows: Sequence[Content]) -> Content:
    return lines([heading(title), *rows]) if rows else Content()


def _related_rows(related: Sequence[Related], width: int) -> Iterator[Content]:
    for reason, group in groupby(related, lambda each: each.reason):
        yield line(reason, MUTED).truncate(width, ellipsis=True)
        for other, _ in group:
            row = " " + badges.condition(other).draw() + " " + prose_line(other.text)
            yield row.truncate(width, ellipsis=True).stylize(Style.from_meta({"related": other.id}))


def _event_row(entry: Entry, now: int, width: int) -> Content:
    return spread(line(f"{entry.op} by {entry.author}"), muted(ago(now - entry.time)), width)
