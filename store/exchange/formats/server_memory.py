"""The knowledge graph of MCP's server-memory: entities with observations, and relations."""

from collections import defaultdict
from collections.abc import Iterator

from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.records import Record, kind_topics, stamp_of, tier_of
from aimem.store.exchange.values import Values

_SENTENCE_ENDS = (".", "!", "?", "。")


def recognises(objects: list[Values]) -> bool:
    first = objects[0]
    return "entityType" in first or "relationType" in first or "entities" in first


def read(objects: list[Values]) -> Iterator[Record]:
    # Its `read_graph` tool gives the same objects, gathered in two lists.
    graph = [
        part
        for each in objects
        for part in (each.objects("entities") + each.objects("relations") or [each])
    ]
    relations: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
    for each in graph:
        if "relationType" in each and (target := each.text("to")):
            relations[each.text("from")].append((each.text("relationType") or "", target))
    for each in graph:
        if "relationType" not in each and "entities" not in each:
            yield from _observations(each, relations)


def _observations(
    entity: Values, relations: dict[str | None, list[tuple[str, str]]]
) -> Iterator[Record]:
    name, kind = entity.text("name"), entity.text("entityType")
    if not name:
        raise InvalidInput(f'{entity.place}: An entity needs a "name".')
    observations = [str(text).strip() for text in entity.items("observations") if text]
    for n, text in enumerate(filter(None, observations or [kind or "entity"])):
        # A fragment such as "Prefers tabs" says nothing without its subject.
        stands_alone = text.endswith(_SENTENCE_ENDS) or name.casefold() in text.casefold()
        fields = {
            "text": text if stands_alone else f"{name}: {text}",
            "tier": tier_of(kind),
            "topics": [name, *kind_topics(kind)],
        }
        record = Record(entity.place, fields, stamp_of("server-memory", None))
        yield record if n else record._replace(names=[name], links=relations[name])
