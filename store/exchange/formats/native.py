"""Our own objects, in JSON or as a Markdown file's front matter."""

from collections.abc import Iterator
from typing import Any

from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import is_id, text_key
from aimem.store.base.model import KINDS, parse_relation
from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record, stamp_of, tier_of
from aimem.store.exchange.values import Values, at

WORDING_LENGTH = 8  # Of the text key that an exported statement carries, to show later edits.
_BARE = frozenset(("text", "topics"))


def read_json(objects: list[Values]) -> Iterator[Record]:
    for values in objects:
        if "memories" in values and "text" not in values:
            listed = values.objects("memories")
        else:
            listed = [values]
        for each in listed:
            yield _record(each, each.text("text", "decision"))


def recognises_page(page: Page) -> bool:
    return "context_id" in page.front


def read_page(page: Page) -> Iterator[Record]:
    if page.flaw:  # A guess here would overwrite a memory.
        raise InvalidInput(page.flaw)
    wording = page.front.text("wording")
    record = _record(page.front, page.body)
    yield record._replace(reworded=bool(wording and not text_key(page.body).startswith(wording)))


def _record(values: Values, text: str | None) -> Record:
    if values.repeats_a_key:
        raise InvalidInput(f"{values.place}: A key stands twice, in two spellings. Keep one.")
    if not text or isinstance(values.get("text", "decision"), bool):
        raise InvalidInput(f'{values.place}: A memory needs some text, under "text" or "decision".')
    if values.has_only(_BARE):  # The bulk of a large import, spared thirty look-ups each.
        return Record(values.place, {"text": text, "topics": values.labels("topics")})
    name = values.word("context_id", "id")
    stamp = stamp_of(
        values.text("updated_by"),
        values.instant("created_at"),
        values.instant("timestamp", "updated_at"),
        values.text("session"),
    )
    if creator := values.text("created_by"):
        stamp["created_by"] = creator
    return Record(
        values.place,
        {"text": text, **_fields(values)},
        stamp,
        id=name if is_id(name) else None,
        names=[name] if name else (),
        links=[_link(link) for link in values.objects("links")],
        anchors=[anchor for anchor in values.items("anchors") if isinstance(anchor, str)],
        is_global=bool(values.flag("global")),
        mirrored_from=values.text("source.path"),
        version=values.text("version"),
    )


def _fields(values: Values) -> dict[str, Any]:
    """Those that the object speaks of, even if only to say that they are empty."""
    kind = values.word("kind")
    fields: dict[str, Any] = {}
    if tier := values.text("tier") or ("decision" if values.get("decision") else None):
        fields["tier"] = tier
    elif kind and kind not in KINDS:
        fields["tier"] = tier_of(kind)
    if kind in KINDS:
        fields["kind"] = kind
    if "rationale" in values or "why" in values:
        fields["rationale"] = values.text("rationale", "why")
    if "topics" in values or "topic" in values or "tags" in values:
        fields["topics"] = values.labels("topics", "topic", "tags")
    for name, read in (
        ("state", values.text),
        ("task", values.text),
        ("pinned", values.flag),
        ("expires_at", values.instant),
        ("confirmed_at", values.instant),
        ("details", values.get),
    ):
        if name in values:
            fields[name] = read(name)
    if "links" in values:
        fields["links"] = []  # Filled in once every record has its id.
    if values.get("pending"):
        fields["pending"] = [values.text("pending.by"), values.get("pending.changes")]
    anchors = values.get("anchors")
    if isinstance(anchors, list) and not any(isinstance(anchor, str) for anchor in anchors):
        fields["anchors"] = [
            [a.text("kind"), a.text("subject"), bool(a.flag("given")), a.get("seen") or {}]
            for a in values.objects("anchors")
        ]
    return fields


def _link(values: Values) -> tuple[str, str]:
    target = values.word("to")
    with at(values.place):
        if not target:
            raise InvalidInput('A link needs the id that it leads to, under "to".')
        return parse_relation(values.get("relation") or "relates"), target
