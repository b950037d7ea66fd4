"""The formats that can be imported. One is told by its content, never by the file's name."""

import gzip
import io
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from aimem.store.base.errors import IMPORT_LIMIT, MB, RECORD_LIMIT, InvalidInput
from aimem.store.base.model import KINDS, is_id, parse_relation, text_key
from aimem.store.base.text import decode
from aimem.store.documents.forms import read
from aimem.store.documents.statements import split
from aimem.store.exchange.records import (
    MarkdownFile,
    Record,
    Values,
    at,
    kind_topics,
    looks_like_json,
    read_objects,
    stamp_of,
    tier_of,
    unfenced,
)

WORDING_LENGTH = 8  # Of the text key that an exported statement carries, to show later edits.
_BARE = frozenset(("text", "topics"))
_SENTENCE_ENDS = (".", "!", "?", "。")
_AUTHOR = "engram"
_WHY = re.compile(r"^\*\*Why\*\*:(.*)\n?", re.MULTILINE | re.IGNORECASE)
_STATES = {"superseded": "superseded", "stale": "expired"}
_OBSERVATION = re.compile(r"\[(?!!)([^\[\]]{2,60})\]\s++(.+)", re.DOTALL)  # Not a callout.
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
_ITS_TIERS = ("working", "episodic", "semantic", "procedural")
_TITLE = re.compile(r"\A(?:#[^\S\n]++(.+)|(.+)\n=++[ \t]*+$)", re.MULTILINE)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#\n]++)[^\[\]\n]*+\]\]")
Content = TypeVar("Content")
Input = str | os.PathLike[str] | BinaryIO

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".md", ".markdown", ".mdc", *_JSON_SUFFIXES)  # What is taken from a folder.
_GZIP = b"\x1f\x8b"
_BLOCK = MB


def _read_markdown(file: MarkdownFile, *, with_front_topics: bool = True) -> Iterator[Record]:
    with at(file.name):
        document = read(file.text)
    file.warnings.extend(f"{file.name}:{line}: {cause}" for line, cause in document.flaws)
    for each in document.statements if with_front_topics else split(document.page):
        fields = {"text": each.text, "topics": list(each.topics), "context": list(each.context)}
        yield Record(f"{file.name}:{each.line}", fields)


def _read_our_json(objects: list[Values]) -> Iterator[Record]:
    for values in objects:
        if "memories" in values and "text" not in values:
            listed = values.objects("memories")
        else:
            listed = [values]
        for each in listed:
            yield _record(each, each.text("text", "decision"))


def _is_our_markdown(page: MarkdownFile) -> bool:
    return "context_id" in page.front


def _read_our_markdown(page: MarkdownFile) -> Iterator[Record]:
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
    if isinstance(values.get("context"), list):  # Other tools keep prose under that name.
        fields["context"] = [label for label in values.items("context") if isinstance(label, str)]
    for name, value_of in (
        ("state", values.text),
        ("task", values.text),
        ("pinned", values.flag),
        ("expires_at", values.instant),
        ("confirmed_at", values.instant),
        ("details", values.get),
    ):
        if name in values:
            fields[name] = value_of(name)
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


def _is_server_memory(objects: list[Values]) -> bool:
    first = objects[0]
    return "entityType" in first or "relationType" in first or "entities" in first


def _read_server_memory(objects: list[Values]) -> Iterator[Record]:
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


# engram's export: observations, and the sessions that they were made in. Prompts stay out.


def _is_engram(objects: list[Values]) -> bool:
    first = objects[0]
    return "observations" in first and ("exported_at" in first or "sessions" in first)


def _read_engram(objects: list[Values]) -> Iterator[Record]:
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


def _is_deja_vu(objects: list[Values]) -> bool:
    return "ts" in objects[0] and "project" in objects[0]


def _read_deja_vu(objects: list[Values]) -> Iterator[Record]:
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


def _is_basic_memory(page: MarkdownFile) -> bool:
    return "bm" in page.front or ("permalink" in page.front and "type" in page.front)


def _read_basic_memory(page: MarkdownFile) -> Iterator[Record]:
    front = page.front
    text = page.text.replace("\r\n", "\n").replace("\r", "\n")
    links = [
        ((relation or "").strip('"'), wiki.partition("|")[0] or unquote(path).lstrip("/"))
        for relation, wiki, path in _RELATION.findall(text)
    ]
    title = front.text("title") or PurePosixPath(page.name).stem
    times = front.instant("created"), front.instant("modified")
    stamp = stamp_of(front.text("author") or "basic-memory", *times)
    statements = list(
        _read_markdown(page._replace(text=_RELATION.sub("", text)), with_front_topics=False)
    )
    # The heading of the relations has nothing under it now, and is no note.
    statements = [each for each in statements if each.fields["text"].lower() not in _SECTION_NAMES]
    for n, record in enumerate(statements or [Record(page.name, {"text": title, "topics": []})]):
        observation = _OBSERVATION.fullmatch(record.fields["text"])
        kind, said = (
            observation.groups() if observation else (front.text("type"), record.fields["text"])
        )
        headings = [name for name in record.fields["topics"] if name.lower() not in _SECTION_NAMES]
        fields = {
            "text": _without_closing_tags(said),
            "tier": tier_of(kind),
            "context": [
                x for x in record.fields.get("context", ()) if x.lower() not in _SECTION_NAMES
            ],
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


def _is_ai_memory(page: MarkdownFile) -> bool:
    return str(page.front.get("tier")).lower() in _ITS_TIERS


def _read_ai_memory(page: MarkdownFile) -> Iterator[Record]:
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


class Format(NamedTuple, Generic[Content]):
    """The first format to recognise a file reads it."""

    name: str
    recognises: Callable[[Content], bool]
    read: Callable[[Content], Iterable[Record]]


JSON_FORMATS: tuple[Format[list[Values]], ...] = (
    Format("MCP server-memory", _is_server_memory, _read_server_memory),
    Format("engram", _is_engram, _read_engram),
    Format("deja-vu", _is_deja_vu, _read_deja_vu),
    Format("aimem JSON", lambda objects: True, _read_our_json),
)
PAGE_FORMATS: tuple[Format[MarkdownFile], ...] = (
    Format("aimem Markdown", _is_our_markdown, _read_our_markdown),
    Format("basic-memory", _is_basic_memory, _read_basic_memory),
    Format("ai-memory", _is_ai_memory, _read_ai_memory),
    Format("Markdown", lambda page: True, _read_markdown),
)


class Parsed(NamedTuple):
    format: str
    records: list[Record]
    warnings: Sequence[str] = ()


def read_inputs(inputs: Sequence[Input]) -> Iterator[Parsed]:
    size = records = 0
    for given in inputs:
        for name, content in _contents(given):
            IMPORT_LIMIT.enforce(size := size + len(content), name)
            parsed = parse(name, decode(content, name).text)
            RECORD_LIMIT.enforce(records := records + len(parsed.records), name)
            yield parsed


def parse(name: str, text: str) -> Parsed:
    text = unfenced(text)
    # A file that is named as JSON and is not must be refused, not read as prose.
    if looks_like_json(text) or name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES):
        objects = read_objects(name, text)
        return _read(JSON_FORMATS, objects) if objects else Parsed(JSON_FORMATS[-1].name, [])
    page = MarkdownFile.read(name, text)
    return _read(PAGE_FORMATS, page)._replace(warnings=page.warnings)


def _read(formats: Sequence[Format[Content]], content: Content) -> Parsed:
    found = next(format for format in formats if format.recognises(content))
    return Parsed(found.name, list(islice(found.read(content), RECORD_LIMIT.most + 1)))


def _contents(given: Input) -> Iterator[tuple[str, bytes]]:
    if not isinstance(given, str | os.PathLike):
        yield "standard input", _unpacked("standard input", given)
        return
    try:
        for path in _files_in(Path(given)) if os.path.isdir(given) else [Path(given)]:
            IMPORT_LIMIT.enforce(path.stat().st_size, str(path))
            with path.open("rb") as file:
                yield str(path), _unpacked(str(path), file)
    except OSError as error:
        cause = f"Cannot read {error.filename or given}: {error.strerror}."
        raise InvalidInput(f"{cause} Check the path and its permissions.") from error


def _files_in(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found, inside = [], folder.resolve()
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        # A link in a folder that somebody else committed must not pull in the user's own files.
        found += [
            path
            for path in paths
            if path.suffix.lower() in _SUFFIXES
            and path.is_file()
            and path.resolve().is_relative_to(inside)
        ]
    if not found:
        raise InvalidInput(f"{folder} holds no Markdown or JSON file. Name the file to import.")
    return sorted(found)


def _unpacked(name: str, file: BinaryIO) -> bytes:
    content = _read_within_limit(name, file)
    if not content.startswith(_GZIP):
        return content
    try:
        return _read_within_limit(name, gzip.GzipFile(fileobj=io.BytesIO(content)))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{name}: The gzip file is damaged ({error}).") from error


def _read_within_limit(name: str, file: BinaryIO | gzip.GzipFile) -> bytes:
    content = bytearray()
    while block := file.read(_BLOCK):
        content += block
        IMPORT_LIMIT.enforce(len(content), name)
    return bytes(content)
