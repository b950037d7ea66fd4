"""What a memory is about: its topics, and the files and names that it mentions."""

import json
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from aimem.store.base.model import Memory
from aimem.store.context import Context

_MOST_TAGS = 64  # Of those in the text: captured output can name thousands of files.
_LONGEST = 300
_PATH_CHARACTERS = r"[\w.@~+/\\:-]+"
_EXTENSION = r"(?:[\w@~+-][\w@~+.-]+|\.[\w.-]+)?\.[A-Za-z]\w*"
_NAME = r"`([A-Za-z_][\w.:-]{2,80})(?:\(\))?`"


class Tag(NamedTuple):
    kind: Literal["topic", "file", "name"]
    name: str


def topic_key(topic: str) -> str:
    return " ".join(topic.casefold().split())


def path_key(path: str) -> str:
    """A path as it is tagged: with forward slashes, and no symbol or line after it."""
    return path.replace("\\", "/").partition(":")[0].removeprefix("./").rstrip("/.").casefold()


def tags_of(memory: Memory) -> set[Tag]:
    """Paths are read from the text too, as a mirrored or imported memory records no anchors."""
    prose = f"{memory.text} {memory.rationale or ''}"
    mentioned = [Tag("file", path_key(path)) for path in _paths(prose)]
    if "`" in prose:
        mentioned += [Tag("name", name) for name in re.findall(_NAME, prose) if not _is_path(name)]
    tags = {Tag("topic", topic_key(topic)) for topic in memory.topics}
    tags.update(mentioned[:_MOST_TAGS])
    for anchor in memory.anchors or ():
        if anchor.kind == "path" or anchor.given:
            tags.add(Tag("file", path_key(anchor.subject)))
        else:
            tags.add(Tag("name", anchor.subject))
        if isinstance(place := anchor.seen.get("path"), str):
            tags.add(Tag("file", path_key(place)))
    return {tag for tag in tags if tag.name}


def mentioning(ctx: Context, paths: Sequence[str], limit: int) -> list[int]:
    """Row numbers, latest first, of memories that name one of the files by any end of its path."""
    split = [path_key(path).split("/") for path in paths]
    names = sorted({"/".join(parts[start:]) for parts in split for start in range(len(parts))})
    rows = ctx.db.rows(
        "SELECT DISTINCT t.number FROM json_each(?) AS wanted "
        "CROSS JOIN search_tag AS t ON t.kind = 'file' AND t.name = wanted.value "
        f"CROSS JOIN memory AS m USING (number) WHERE {ctx.visible} ORDER BY 1 DESC LIMIT ?",
        (json.dumps(names), limit),
    )
    return [number for (number,) in rows]


def _paths(text: str) -> list[str]:
    likely = " ".join([word for word in text.split() if "/" in word or "." in word])
    return list(filter(_is_path, re.findall(_PATH_CHARACTERS, likely))) if likely else []


def _is_path(word: str) -> bool:
    if ("/" not in word and "." not in word) or "://" in word or len(word) > _LONGEST:
        return False
    path = word.partition(":")[0].rstrip(".")
    return "/" in path or re.fullmatch(_EXTENSION, path) is not None
