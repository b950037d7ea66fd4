"""engram's export: observations, and the sessions that they were made in. Prompts stay out."""

import re
from collections.abc import Iterator

from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.records import Record, kind_topics, stamp_of, tier_of
from aimem.store.exchange.values import Values

_AUTHOR = "engram"
_WHY = re.compile(r"^\*\*Why\*\*:(.*)\n?", re.MULTILINE | re.IGNORECASE)


def recognises(objects: list[Values]) -> bool:
    first = objects[0]
    return "observations" in first and ("exported_at" in first or "sessions" in first)


def read(objects: list[Values]) -> Iterator[Record]:
    for export in objects:
        yield from map(_observation, export.objects("observations"))
        for session in export.objects("sessions"):
            if summary := session.text("summary"):
                topics = kind_topics("session summary", session.text("project"))
                times = session.instant("started_at"), session.instant("ended_at")
                stamp = stamp_of(_AUTHOR, *times, session.text("id"))
                yield Record(session.place, {"text": summary, "topics": topics}, stamp)


def _observation(note: Values) -> Record:
    title, content, kind = note.text("title"), note.text("content") or "", note.text("type")
    if not (title or content):
        raise InvalidInput(f'{note.place}: An observation needs a "title" or "content".')
    why = _WHY.search(content)
    fields = {
        "text": "\n".join(filter(None, [title, _WHY.sub("", content, count=1).strip()])),
        "rationale": why and why[1],
        "tier": tier_of(kind),
        "state": "expired" if note.get("deleted_at") else None,
        "topics": kind_topics(kind, note.text("topic_key"), note.text("project")),
    }
    times = note.instant("created_at"), note.instant("updated_at")
    stamp = stamp_of(_AUTHOR, *times, note.text("session_id"))
    return Record(note.place, fields, stamp, is_global=note.word("scope") in ("personal", "global"))
