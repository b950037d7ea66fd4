"""A memory as a row of the `memory` table, and back."""

import json
from collections.abc import Sequence
from typing import Any

from aimem.store.base.model import Anchor, Link, Memory, Pending, Source

NAMES = (
    *("id", "text", "tier", "state", "pinned", "rationale", "topics", "task", "kind", "details"),
    *("workspace", "source_path", "source_line", "source_end_line", "links", "anchors"),
    *("created_by", "created_at", "updated_by", "updated_at", "session", "git_commit"),
    *("confirmed_at", "expires_at", "pending", "conflicted"),
)
# Fixed SQL calls the table `m`.
COLUMNS = ", ".join(f"m.{name}" for name in NAMES)

# A workspace's rows are numbered from `workspace.number << ROW_BITS`, so a range finds them.
ROW_BITS = 32

# Expiry needs no sweep: a memory is expired from the instant that its time comes.
# Each takes the present time as its one parameter.
_LAPSED = "(NOT m.pinned AND m.expires_at IS NOT NULL AND m.expires_at <= ?)"
IS_ACTIVE = f"(m.state = 'active' AND NOT {_LAPSED})"
STATE = f"(CASE WHEN m.state = 'active' AND {_LAPSED} THEN 'expired' ELSE m.state END)"

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
_decode = json.JSONDecoder().decode


def to_memory(row: Sequence[Any], now: float | None) -> Memory:
    """The memory as it stands at `now`; with None, in the state that was stored."""
    (
        id, text, tier, state, pinned, rationale, topics, task, kind, details,
        workspace, path, line, end_line, links, anchors,
        created_by, created_at, updated_by, updated_at, session, commit,
        confirmed_at, expires_at, pending, conflicted,
    ) = row  # fmt: skip
    lapsed = now is not None and not pinned and expires_at is not None and expires_at <= now
    return Memory(
        id=id,
        text=text,
        tier=tier,
        state="expired" if lapsed and state == "active" else state,
        pinned=bool(pinned),
        rationale=rationale,
        topics=tuple(_decode(topics)) if topics else (),
        task=task,
        kind=kind,
        details=_decode(details) if details else {},
        workspace=workspace,
        source=Source(path, line, end_line) if path else None,
        links=tuple(Link(*link) for link in _decode(links)) if links else (),
        anchors=tuple(Anchor(*anchor) for anchor in _decode(anchors)) if anchors else None,
        created_by=created_by,
        created_at=created_at,
        updated_by=updated_by,
        updated_at=updated_at,
        session=session,
        commit=commit,
        confirmed_at=confirmed_at,
        expires_at=expires_at,
        pending=Pending(*_decode(pending)) if pending else None,
        conflicted=bool(conflicted),
    )


def to_row(m: Memory) -> tuple[Any, ...]:
    """Flags become numbers, as the driver is slow to bind a bool."""
    return (
        m.id, m.text, m.tier, m.state, int(m.pinned), m.rationale,
        encode(m.topics) if m.topics else None,
        m.task, m.kind,
        encode(m.details) if m.details else None,
        m.workspace, *(m.source or (None, None, None)),
        encode(m.links) if m.links else None,
        None if m.anchors is None else encode(m.anchors),
        m.created_by, m.created_at, m.updated_by, m.updated_at, m.session, m.commit,
        m.confirmed_at, m.expires_at,
        encode(m.pending) if m.pending else None,
        int(m.conflicted),
    )  # fmt: skip
