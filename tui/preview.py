"""The pane that follows the cursor, and what it says of a memory."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.content import Content
from textual.message import Message
from textual.style import Style

from aimem.store import Finding, Memory, Store, UnknownMemory
from aimem.store.base.model import describe_pending, describe_trust, proposal_in
from aimem.store.base.text import short_span
from aimem.store.origins import Cause, Written
from aimem.store.search.browse import Related
from aimem.tui import drawing
from aimem.tui.base_app import BaseApp, Refresher
from aimem.tui.drawing import (
    MUTED,
    ago,
    dotted,
    hanging,
    heading,
    labelled,
    line,
    lines,
    muted,
    paragraphs,
    prose,
    prose_line,
    section,
    spread,
    with_matches,
)
from aimem.tui.widgets import Pane

if TYPE_CHECKING:
    from aimem.store.history import Entry

_MOST_EXCERPTS = 3
_MOST_EVIDENCE = 13  # Rows.
_MOST_RELATED = 6
_MOST_EVENTS = 5
_REST = 0.12  # Seconds that the cursor must stay before the details are read.
_AT_A_GLANCE = 3_000  # Characters drawn at once; the rest follows when the cursor rests.
_SHORT = 4  # Rows.


class About(NamedTuple):
    """What the list knows of the memory under its cursor."""

    written: Written | None = None
    cause: Cause | None = None
    in_file: bool = False  # Whether its words and its context are in sight already.


class Details(NamedTuple):
    memory: Memory
    text: Content
    excerpts: dict[Finding, list[Content]]
    related: Sequence[Related]
    history: Sequence[Entry]
    unread_by: Sequence[str]  # Agents that load its file, but stop before this line.


def read_details(store: Store, listed: Memory) -> Details:
    id, memory = listed.id, store.get(listed.id)
    if memory.text == listed.text and not memory.check.findings:  # Its verdict may be on its way.
        memory = listed
    shown = memory.check.problems or [f for f in memory.check.findings if f.path_line][:1]
    return Details(
        memory,
        drawing.markdown(memory.words),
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
        rows = [row for row in drawing.unified(evidence.text) if not row.plain.startswith("@@")]
    else:
        text = evidence.text.rstrip()
        blank = len(text) - len(text := text.lstrip("\n"))
        code = drawing.highlight(text, evidence.language)
        rows = drawing.numbered(code, (evidence.first_line or 1) + blank, evidence.line)
    return [line(evidence.path, MUTED), *rows]


class Preview(Pane):
    app: BaseApp

    @dataclass
    class RelatedClicked(Message):
        id: str

    def __init__(self) -> None:
        super().__init__(id="preview", classes="pane")
        self._memory: Memory | None = None
        self._details: Details | None = None
        self._drawn: Memory | None = None
        self._about = self._drawn_about = About()
        self._followed = 0.0
        self._reader = Refresher(self, self._read_details)

    def follow(self, memory: Memory | None, about: About, *, at_once: bool = True) -> None:
        """Show this memory: at once, or else only if it is still wanted after a moment."""
        self._memory, self._about = memory, about
        # A file shows the statement itself, so while a key is held only the file is painted.
        was, self._followed = self._followed, time.monotonic()
        if at_once and not (about.in_file and self._followed - was < _REST):
            self._catch_up()
        self._reader.request()

    def postpone(self) -> None:
        """Another memory is on its way, so drawing this one would only delay it."""
        self._reader.request()

    def on_click(self, click: events.Click) -> None:
        if id := click.style.meta.get("related"):
            self.post_message(self.RelatedClicked(id))

    def _catch_up(self) -> None:
        before, memory = self._drawn, self._memory
        same = bool(before and memory and (before.id, before.text) == (memory.id, memory.text))
        if not same:
            self._details = None
        if (memory, self._about) != (before, self._drawn_about):
            self._draw(from_top=not same)

    async def _read_details(self) -> None:
        await asyncio.sleep(_REST)
        if self._reader.outdated:
            return
        self._catch_up()
        await self.app.activities.typing_pause()

        if (memory := self._memory) and not self._reader.outdated:
            with suppress(UnknownMemory):  # The list is about to learn that it is gone.
                details = await self.app.call(read_details, self.app.store, memory)
                if memory == self._memory:
                    self._details = details
                    self._draw(from_top=False)

    def _draw(self, *, from_top: bool) -> None:
        memory, details, now = self._memory, self._details, self.app.store.now()
        self._drawn, self._drawn_about = memory, (about := self._about)
        if memory is None:
            self.border_title, self.border_subtitle = "Preview", ""
            self.show(lambda _: Content())
            return
        kind = memory.tier if memory.kind == "note" else memory.kind
        self.border_title = dotted(
            [
                line(kind.title(), drawing.TIER_STYLES[memory.tier]),
                drawing.PIN.draw("pinned") if memory.pinned else None,
                about.written and about.written.author,
                about.written and ago(now - about.written.time),
            ]
        )
        self.border_subtitle = line(drawing.short_path(memory.source) if memory.source else "")
        self.show(partial(_draw_memory, memory, about, details, now), from_top=from_top)


def _draw_memory(
    memory: Memory, about: About, details: Details | None, now: int, width: int
) -> Content:
    words = memory.match.words if memory.match else ()
    glance = prose(memory.words[:_AT_A_GLANCE])
    context = drawing.context_line(memory)
    said = lines(filter(None, [context, details.text if details else glance]))
    parts = [] if about.in_file else [with_matches(said, words)]
    if memory.rationale:
        why = with_matches(prose(memory.rationale), words)
        parts.append(hanging(heading("Why") + "  ", why, width))
    parts.append(lines(_notices(memory, now, width)))
    checks = [_degree(details.memory, width), *_findings(details, width)] if details else []
    if about.in_file and not details:  # Or the pane would blink empty at each step of the cursor.
        problems = (drawing.finding_row(each, width) for each in memory.check.problems)
        parts += [_degree(memory, width), lines(problems), labelled(_facts(memory, now), width)]
    found = drawing.worst_problem(memory)
    if found and not about.in_file and len(glance.wrap(width)) + len(context.wrap(width)) > _SHORT:
        # In a low pane the text would hide why it needs review.
        parts[:0], checks = checks[:2] or [drawing.finding_row(found, width)], checks[2:]
    if details:
        parts += [
            *checks,
            _cause(about.cause, now),
            _unread(details.unread_by, width),
            labelled(_facts(memory, now), width),
            section("Related", list(_related_rows(details.related, width))),
            section("History", [_event_row(entry, now, width) for entry in details.history]),
        ]
    return paragraphs(parts)


def _remark(badge: drawing.Badge, text: str, width: int) -> Content:
    return hanging(badge.draw() + " ", prose(text, badge.style), width)


def _notices(memory: Memory, now: int, width: int) -> Iterator[Content]:
    if memory.conflicted:
        yield _remark(drawing.CONFLICT, "Two devices changed this. One version is served.", width)
    if memory.pending:
        yield _remark(drawing.WAITING, f"{describe_pending(memory.pending)}.", width)
    if memory.state == "held":
        yield _remark(drawing.WAITING, f"Held: {memory.updated_by} waits for your approval.", width)
    elif memory.state != "active":
        reason = memory.details.get("expired_because") or "no agent is given it"
        yield _remark(drawing.INACTIVE, f"{memory.state.title()}: {reason}.", width)
    elif memory.expires_at:
        yield muted(f"Expires in {short_span(memory.expires_at - now)}.")


def _degree(memory: Memory, width: int) -> Content:
    """How much is known of a memory with no problem, which is never to be overstated."""
    badge, trust = drawing.condition(memory), describe_trust(memory.check)
    if badge == drawing.READ:
        return _remark(badge, f"{trust[:1].upper()}{trust[1:]}.", width)
    if badge == drawing.CHECKS["ok"]:
        return _remark(badge, "Its names exist. Nobody has read it against the code.", width)
    if badge == drawing.CHECKS["unchecked"]:
        return _remark(badge, "Unchecked: it may or may not hold.", width)
    return Content()


def _cause(cause: Cause | None, now: int) -> Content:
    if not (cause and cause.written):
        return Content()
    by = dotted([(cause.commit or "")[:7], cause.written.author, ago(now - cause.written.time)])
    return section("Cause", [prose(cause.title), by.stylize(MUTED), muted(cause.extent)])


def _findings(details: Details, width: int) -> Iterator[Content]:
    check = details.memory.check
    others = [finding for finding in check.findings if finding not in details.excerpts]
    for finding, excerpt in details.excerpts.items():
        code = (
            muted("│") + row.truncate(width - 1, ellipsis=True) for row in excerpt[:_MOST_EVIDENCE]
        )
        yield lines([drawing.finding_row(finding, width), *code])
        if finding == proposal_in(check):
            yield drawing.section("Proposed wording", [drawing.prose(finding.now or "")])
    others.sort(key=lambda finding: finding not in check.problems)
    yield lines(drawing.finding_row(finding, width) for finding in others)


def _unread(agents: Sequence[str], width: int) -> Content:
    text = f"Not loaded by {', '.join(agents)}: this line is past the limit for its file."
    return _remark(drawing.UNLOADED, text, width) if agents else Content()


def _facts(memory: Memory, now: int) -> dict[str, str | None]:
    return {
        "Source": drawing.short_path(memory.source) if memory.source else None,
        "Origin": memory.details.get("origin"),
        "Topics": ", ".join(memory.topics),
        "Task": memory.task,
        "Scope": "every workspace" if memory.is_global else None,
        "Vouched": ago(now - memory.confirmed_at) if memory.confirmed_at else None,
        "Id": memory.id,
    }


def _related_rows(related: Sequence[Related], width: int) -> Iterator[Content]:
    for reason in dict.fromkeys(each.reason for each in related):
        yield line(reason, MUTED).truncate(width, ellipsis=True)
        for other in (each.memory for each in related if each.reason == reason):
            row = " " + drawing.condition(other).draw() + " " + prose_line(other.text)
            yield row.truncate(width, ellipsis=True).stylize(Style.from_meta({"related": other.id}))


def _event_row(entry: Entry, now: int, width: int) -> Content:
    return spread(line(f"{entry.op} by {entry.author}"), muted(ago(now - entry.time)), width)
