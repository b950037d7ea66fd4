"""What the preview says of a memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from textual.content import Content
from textual.style import Style

from aimem.store import Memory
from aimem.store.base.model import describe_pending
from aimem.store.base.text import short_span
from aimem.store.search.browse import Related
from aimem.tui.look import badges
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

if TYPE_CHECKING:
    from aimem.store.history import Entry
    from aimem.tui.browse.details import Details

_AT_A_GLANCE = 3_000  # Characters drawn at once; the rest follows when the cursor rests.
_SHORT = 4  # Rows.


def draw_memory(memory: Memory, details: Details | None, now: int, width: int) -> Content:
    """The details come last, so that nothing moves when they arrive."""
    words = memory.match.words if memory.match else ()
    text = details.text if details else prose(memory.text[:_AT_A_GLANCE])
    parts = [with_matches(text, words)]
    if memory.check.problems and len(prose(memory.text[:_AT_A_GLANCE]).wrap(width)) > _SHORT:
        # In a low pane the text would hide why it needs review.
        parts.insert(0, badges.finding_row(memory.check.problems[0], width))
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


def _remark(badge: badges.Badge, text: str, width: int) -> Content:
    return hanging(badge.draw() + " ", prose(text).stylize_before(badge.style), width)


def _notices(memory: Memory, now: int, width: int) -> Iterator[Content]:
    if memory.conflicted:
        yield _remark(badges.CONFLICT, "Two devices changed this. One version is served.", width)
    if memory.pending:
        yield _remark(badges.WAITING, f"{describe_pending(memory.pending)}.", width)
    if memory.state == "held":
        yield _remark(badges.WAITING, f"Held: {memory.updated_by} waits for your approval.", width)
    elif memory.state != "active":
        reason = memory.details.get("expired_because") or "no agent is given it"
        yield _remark(badges.INACTIVE, f"{memory.state.title()}: {reason}.", width)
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
    return _remark(badges.UNLOADED, text, width) if agents else Content()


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
