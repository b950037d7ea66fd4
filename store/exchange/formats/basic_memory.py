"""basic-memory's notes, and their OKF export: prose, `[kind]` observations and relations."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote

from aimem.store.exchange.formats import markdown
from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record, kind_topics, stamp_of, tier_of
from aimem.store.sources.markdown.splitter import split

_OBSERVATION = re.compile(r"\[([^\[\]]{2,60})\]\s++(.+)", re.DOTALL)
_RELATION = re.compile(
    r"""^[ \t]*+(?:[-*+•]|\d++[.)])[ \t]++
    (?:(\w++|"[^"\n]++")[ \t]++)?                            # depends_on
    (?:\[\[([^\[\]\n]++)\]\]|\[[^\[\]\n]*+\]\(([^()\n]+?)\.md\))  # [[Note]] or [Note](note.md)
    (?:[ \t]++\([^()\n]*+\))?[ \t]*+$                         # (context)
    """,
    re.MULTILINE | re.VERBOSE,
)
_TAG = re.compile(r"(?<=\s)#([^\W\d][\w/-]*+)")
_SECTION_NAMES = ("observations", "relations")


def recognises(page: Page) -> bool:
    return "bm" in page.front or ("permalink" in page.front and "type" in page.front)


def read(page: Page) -> Iterator[Record]:
    front = page.front
    text = page.text.replace("\r\n", "\n").replace("\r", "\n")
    links = [
        ((relation or "").strip('"'), wiki.partition("|")[0] or unquote(path).lstrip("/"))
        for relation, wiki, path in _RELATION.findall(text)
    ]
    title = front.text("title") or PurePosixPath(page.name).stem
    times = front.instant("created"), front.instant("modified")
    stamp = stamp_of(front.text("author") or "basic-memory", *times)
    statements = list(markdown.read(page._replace(text=_RELATION.sub("", text)), split))
    for n, record in enumerate(statements or [Record(page.name, {"text": title, "topics": []})]):
        observation = _OBSERVATION.fullmatch(record.fields["text"])
        kind, said = (
            observation.groups() if observation else (front.text("type"), record.fields["text"])
        )
        headings = [name for name in record.fields["topics"] if name.lower() not in _SECTION_NAMES]
        fields = {
            "text": _without_closing_tags(said),
            "tier": tier_of(kind),
            "topics": [
                title,
                *headings,
                *front.labels("tags"),
                *_TAG.findall(said),
                *kind_topics(kind),
            ],
        }
        record = record._replace(fields=fields, stamp=stamp)
        yield record if n else record._replace(names=page.names("permalink", "title"), links=links)


def _without_closing_tags(text: str) -> str:
    words = text.split(" ")
    while len(words) > 1 and _TAG.fullmatch(" " + words[-1], 1):
        words.pop()
    return " ".join(words)
