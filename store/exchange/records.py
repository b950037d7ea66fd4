"""A memory on its way in, whatever file it came from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.ids import text_key
from aimem.store.base.model import Memory, Relation, Tier
from aimem.store.db.rows import encode

_TIERS: dict[str, Tier] = {
    **dict.fromkeys(("decision", "decisions", "adr"), "decision"),
    **dict.fromkeys(("ephemera", "session", "scratch", "working", "episodic"), "ephemera"),
}
_RELATIONS: dict[str, Relation] = {
    **dict.fromkeys(("supersedes", "replaces"), "supersedes"),
    **dict.fromkeys(("contradicts", "conflicts_with"), "contradicts"),
    **dict.fromkeys(("derived_from", "based_on"), "derived-from"),
}
# Kinds that say no more than the tier does.
_PLAIN_KINDS = ("fact", "facts", "note", "manual", "semantic", "decision", "decisions", "ephemera")


class Record(NamedTuple):
    place: str  # File and line, for messages.
    fields: Mapping[str, Any]  # As an event's. A field that the file does not speak of is absent.
    stamp: Mapping[str, Any] = {}
    id: str | None = None  # Ours, if the file was exported by us.
    names: Sequence[str] = ()  # What other records' links call it.
    links: Sequence[tuple[str, str]] = ()  # The relation in the file's words, and a name or id.
    anchors: Sequence[str] = ()  # As `--anchor` takes them.
    is_global: bool = False
    mirrored_from: str | None = None  # The file that it was a statement of, when exported.
    reworded: bool = False  # Whether the text of such a statement was edited after the export.
    version: str | None = None  # What `version_of` gave for the memory, when exported.


def version_of(memory: Memory) -> str:
    """Tells a memory's versions apart, even within one second, and is the same in every store."""
    names = (
        "text",
        "tier",
        "state",
        "pinned",
        "topics",
        "rationale",
        "task",
        "expires_at",
        "links",
    )
    return text_key(encode([getattr(memory, name) for name in names]))[:8]


def tier_of(*kinds: str | None) -> Tier:
    """Our tier for another tool's words for the kind of a note."""
    known = (_TIERS.get((kind or "").lower()) for kind in kinds)
    return next(filter(None, known), "fact")


def kind_topics(*kinds: str | None) -> list[str]:
    """Another tool's kinds, kept as topics where they say more than our tier."""
    return [kind for kind in kinds if kind and kind.lower() not in _PLAIN_KINDS]


def relation_of(word: str) -> Relation:
    return _RELATIONS.get(word.strip().lower().replace(" ", "_").replace("-", "_"), "relates")


def stamp_of(
    author: str | None, created: int | None, updated: int | None = None, session: str | None = None
) -> dict[str, Any]:
    return {
        "created_by": author,
        "updated_by": author,
        "created_at": created or updated,
        "updated_at": updated or created,
        "session": session,
    }
