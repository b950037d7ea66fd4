"""ai-memory's wiki: each page is one memory."""

import re
from collections.abc import Iterator

from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record, kind_topics, stamp_of, tier_of

_ITS_TIERS = ("working", "episodic", "semantic", "procedural")
_TITLE = re.compile(r"\A(?:#[^\S\n]++(.+)|(.+)\n=++[ \t]*+$)", re.MULTILINE)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#\n]++)[^\[\]\n]*+\]\]")


def recognises(page: Page) -> bool:
    return str(page.front.get("tier")).lower() in _ITS_TIERS


def read(page: Page) -> Iterator[Record]:
    front = page.front
    if not page.body:
        return
    kind = front.text("kind", "type")
    fields = {
        "text": _TITLE.sub(lambda title: (title[1] or title[2]).rstrip(), page.body),
        "tier": tier_of(kind, front.text("tier")),
        "pinned": front.flag("pinned"),
        "expires_at": front.instant("expires_at"),
        "topics": [*front.labels("tags"), *front.labels("entities"), *kind_topics(kind)],
    }
    files = [] if page.flaw else front.objects("source_files")
    yield Record(
        page.name,
        fields,
        stamp_of(front.text("generated.by") or "ai-memory", front.instant("generated.at")),
        names=page.names("title"),
        links=[("relates", name.removesuffix(".md")) for name in _WIKI_LINK.findall(page.body)],
        anchors=[path for file in files if (path := file.text("path"))],
    )
