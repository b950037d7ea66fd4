"""Turns a cluster of failures into one lesson, keeps its count, and lets it fade."""

from collections.abc import Mapping, Sequence
from typing import Any

from aimem.store.base.ids import text_key
from aimem.store.base.model import Link, Memory
from aimem.store.base.text import one_line, plural
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.events import load_chains
from aimem.store.ledger.fields import clean_text
from aimem.store.upkeep import decay, episodes

TOPIC = "lesson"
_SESSIONS_TO_LEARN = 2
_TIMES_TO_LEARN_IF_FIXED = 3
# With the words around them, these keep a lesson under 400 characters.
_COMMAND_WIDTH, _CAUSE_WIDTH, _FIX_WIDTH = 70, 140, 120
_SOURCES_LINKED = 5


def derived_fields(text: str, details: Mapping[str, Any]) -> dict[str, Any]:
    """The text and details of a memory that upkeep writes, and later knows for its own."""
    text = clean_text(text)
    return {"text": text, "details": {**details, "wording": text_key(text)}}


def has_faded(lesson: Memory) -> bool:
    """Whether age expired it. One that somebody expired has been updated since it faded."""
    return lesson.state == "expired" and lesson.details.get("faded") == lesson.updated_at


def known_lesson(ctx: Context, signature: str) -> Memory | None:
    """The lesson for a cause, unless somebody has put it away."""
    for lesson in episodes.lessons_by_signature(ctx, [signature]):
        if lesson.state == "active" or has_faded(lesson):
            return lesson
    return None


def learn(ctx: Context, signature: str) -> bool:
    """Fold a cause's episodes into its lesson and drop them. False if it has not earned one."""
    if not _changes(ctx, signature):  # Most failures teach nothing, and need no lock.
        return False
    with open_batch(ctx, "learn", "upkeep") as batch:
        batch.record(_changes(ctx, signature))
    return True


def _changes(ctx: Context, signature: str) -> list[Change]:
    seen = [episode for episode in episodes.cluster(ctx, signature) if not episode.pinned]
    fresh = [episode for episode in seen if not episode.details.get("learned")]
    lesson, id = known_lesson(ctx, signature), episodes.lesson_id(signature)
    if lesson is None and (not _is_earned(fresh) or load_chains(ctx.db, ctx.workspace, [id])):
        return []  # A chain with no lesson to show was expired or purged, and must stay so.
    changes = [_dropped(episode) for episode in fresh]
    if lesson is None:
        fields = {"tier": "fact", "kind": "lesson", "topics": [TOPIC], "anchors": []}
        changes.append(Change(ctx.workspace, id, "learn", fields | _taught({}, seen, fresh)))
    elif decay.is_derived(lesson) and seen:
        fields = _taught(lesson.details, seen, fresh)
        if fresh or fields["text"] != lesson.text:
            changes.append(Change.to(lesson, "recur", fields | {"state": "active"}))
    return changes


def _occasion(episode: Memory) -> str | None:
    return episode.id if episode.details.get("reported") else episode.session


def _is_earned(fresh: Sequence[Memory]) -> bool:
    return len(set(map(_occasion, fresh))) >= _SESSIONS_TO_LEARN or (
        len(fresh) >= _TIMES_TO_LEARN_IF_FIXED and "fix" in fresh[-1].details
    )


def _dropped(episode: Memory) -> Change:
    fields: dict[str, Any] = {"details": {**episode.details, "learned": True}}
    # Somebody who made a failure a fact wants it kept.
    dropped = {"state": "expired"} if episode.tier == "ephemera" else {}
    return Change.to(episode, "learn", fields | dropped)


def _taught(
    before: Mapping[str, Any], seen: Sequence[Memory], fresh: Sequence[Memory]
) -> dict[str, Any]:
    counted = {_occasion(episode) for episode in seen if episode.details.get("learned")}
    fixed = [episode for episode in seen if episode.details.get("fix")]
    example = (fixed or seen)[-1]
    # A fix belongs with the command that it fixed.
    told = before if before.get("fix") and not fixed else example.details
    details = {
        **{name: told.get(name) for name in ("command", "cause", "fix")},
        "count": before.get("count", 0) + len(fresh),
        "sessions": before.get("sessions", 0) + len(set(map(_occasion, fresh)) - counted),
    }
    sources = {episode.id: None for episode in [*seen[-_SOURCES_LINKED:], example]}
    links = [Link("derived-from", id) for id in sources]
    return derived_fields(_wording(details), details) | {"links": links}


def _wording(details: Mapping[str, Any]) -> str:
    command = one_line(str(details["command"]), _COMMAND_WIDTH)
    cause = one_line(str(details["cause"]), _CAUSE_WIDTH)
    often = f"{plural(details['count'], 'time')} in {plural(details['sessions'], 'session')}"
    text = f"`{command}` failed with “{cause}” ({often})."
    if details["fix"]:
        text += f" It next succeeded after: {one_line(str(details['fix']), _FIX_WIDTH)}"
    return text


def unlearned_signatures(ctx: Context) -> list[str]:
    """The causes that have episodes which no lesson has counted, and may have something to add."""
    rows = ctx.db.rows(
        "SELECT json_extract(details, '$.signature') AS signature, "
        "count(*), min(json_extract(details, '$.learned') IS NOT NULL) "
        "FROM memory INDEXED BY memory_signature "
        "WHERE kind = 'failure' AND workspace = ? AND signature IS NOT NULL GROUP BY signature",
        (ctx.workspace,),
    )
    return [signature for signature, count, all_learned in rows if count > 1 and not all_learned]


def fading(ctx: Context) -> list[Change]:
    """Expire the lessons that have faded, and bring back any that only a wrong clock aged."""
    changes = []
    for lesson in filter(decay.is_derived, ctx.memories("m.kind != 'note' AND m.kind = 'lesson'")):
        weak = decay.strength(ctx, lesson) < decay.FADED
        if weak and lesson.state == "active":
            details = {**lesson.details, "faded": lesson.updated_at}
            changes.append(Change.to(lesson, "fade", {"state": "expired", "details": details}))
        elif not weak and has_faded(lesson):
            details = {**lesson.details, "faded": None}
            changes.append(Change.to(lesson, "revive", {"state": "active", "details": details}))
    return changes
