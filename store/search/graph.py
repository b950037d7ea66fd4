"""A memory's neighbours: by links in both directions, then by what both are about."""

from typing import NamedTuple

from aimem.store.base.model import Memory, Relation
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.search.tags import Tag, tags_of

_LINKS: dict[Relation, tuple[str, str]] = {  # As seen from the link's start, and from its end.
    "supersedes": ("supersedes", "superseded by"),
    "contradicts": ("contradicts", "contradicted by"),
    "derived-from": ("derived from", "led to"),
    "relates": ("relates to", "relates to"),
}
_SHARERS = 50  # For each tag, the latest.
_TOPIC_WEIGHT = 0.1  # Beside a file or a name.


class Related(NamedTuple):
    memory: Memory
    reason: str


def related(ctx: Context, memory: Memory, limit: int) -> list[Related]:
    targets = {m.id: m for m in ctx.memories_with("id", [link.to for link in memory.links])}
    found = [
        Related(targets[link.to], _LINKS[link.relation][0])
        for link in memory.links
        if link.to in targets
    ]
    for other in ctx.memories("m.links IS NOT NULL AND instr(m.links, ?)", (memory.id,)):
        found += [Related(other, _LINKS[r][1]) for r, target in other.links if target == memory.id]
    first: dict[str, Related] = {}
    for neighbour in (*found, *_sharing(ctx, memory, limit + len(found))):
        first.setdefault(neighbour.memory.id, neighbour)
    return list(first.values())[:limit]


def _sharing(ctx: Context, memory: Memory, limit: int) -> list[Related]:
    """The fewer memories share a thing, the more it says that these two do."""
    shared: dict[int, list[tuple[float, Tag]]] = {}
    for tag in sorted(tags_of(memory)):
        rows = ctx.db.rows(
            "SELECT m.number FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
            f"WHERE t.kind = ? AND t.name = ? AND m.id != ? AND {ctx.visible} AND {IS_ACTIVE} "
            "ORDER BY t.number DESC LIMIT ?",
            (*tag, memory.id, ctx.now(), _SHARERS),
        )
        for (number,) in rows:
            weight = 1 + 1 / len(rows)
            weight *= _TOPIC_WEIGHT if tag.kind == "topic" else 1
            shared.setdefault(number, []).append((weight, tag))
    closest = sorted(shared, key=lambda n: (sum(weight for weight, _ in shared[n]), n))[::-1]
    return [
        Related(other, _reason(max(shared[number])[1], other))
        for number in closest[:limit]
        for other in ctx.memories_with("number", [number])
    ]


def _reason(tag: Tag, other: Memory) -> str:
    """Tags are in lower case, so the name is given as the other memory spells it."""
    written = " ".join([*other.topics, other.text, *(a.subject for a in other.anchors or ())])
    start = written.lower().find(tag.name)
    name = written[start : start + len(tag.name)]
    name = name if start >= 0 and name.lower() == tag.name else tag.name
    return f"shares the topic {name}" if tag.kind == "topic" else f"shares {name}"
