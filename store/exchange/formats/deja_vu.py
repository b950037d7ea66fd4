"""deja-vu's notes: one JSON object on each line."""

from collections.abc import Iterator

from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.records import Record, kind_topics, stamp_of, tier_of
from aimem.store.exchange.values import Values

_STATES = {"superseded": "superseded", "stale": "expired"}


def recognises(objects: list[Values]) -> bool:
    return "ts" in objects[0] and "project" in objects[0]


def read(objects: list[Values]) -> Iterator[Record]:
    for note in objects:
        text, title, state = note.text("text"), note.text("title"), note.word("state")
        if not (text or title):
            raise InvalidInput(f'{note.place}: A note needs some "text".')
        tags = note.labels("tags")
        # A note promoted from a session is a verdict on its title, and its text says why.
        judged = title and state in ("accepted", "rejected")
        fields = {
            "text": f"{state.capitalize()}: {title}"
            if judged
            else ": ".join(filter(None, [title, text])),
            "rationale": text if judged else None,
            "tier": "decision" if judged else tier_of(*tags),
            "state": _STATES.get(state),
            "topics": kind_topics(*tags, note.text("kind"), note.text("project")),
        }
        agent, _, session = (note.text("session") or "").rpartition(":")
        times = note.instant("src_ts"), note.instant("ts")
        yield Record(note.place, fields, stamp_of(agent or "deja-vu", *times, session or None))
