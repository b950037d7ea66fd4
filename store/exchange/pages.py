"""A Markdown file with front matter, as the note-keeping tools write them."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any, NamedTuple

from aimem.store.base import limits
from aimem.store.base.encoding import count_line_ends, split_lines
from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.values import Values
from aimem.store.sources.markdown.front_matter import read_front_matter

_PAGE = limits.SOURCE._replace(subject="A Markdown file")
_FRONT_MATTER = limits.Limit("Front matter", 4 * limits.MEMORY.size, "Shorten it.")
_DEEPEST = 16
_MOST_EVENTS = 10_000  # Of the YAML parser, which is slow.


class Page(NamedTuple):
    name: str
    text: str
    front: Values  # As YAML where it is that, and otherwise read line by line.
    flaw: str | None  # Why it is not YAML.
    body: str
    warnings: list[str]  # Its reader adds each place that can be read in more than one way.

    @classmethod
    def read(cls, name: str, text: str) -> Page:
        _PAGE.enforce(limits.byte_size(text), name)
        limits.LINES.enforce(count_line_ends(text), name)
        lines = split_lines(text)
        front = read_front_matter(lines)
        _FRONT_MATTER.enforce(len(front.text), name)
        values, flaw = front.values, None
        try:
            values = _load_yaml(name, front.text) if front.text else {}
        except InvalidInput as error:
            flaw = str(error)
        body = "\n".join(lines[front.length :]).strip()
        return cls(name, text, Values(values, name), flaw, body, [])

    def names(self, *keys: str) -> list[str]:
        """What a wiki link may call this page: a value of those keys, or the end of its path."""
        parts = PurePath(self.name).with_suffix("").parts
        paths = ["/".join(parts[-count:]) for count in (3, 2, 1)]
        return [*filter(None, map(self.front.text, keys)), *paths]


def _load_yaml(name: str, text: str) -> Any:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    try:
        depth = 0
        for count, event in enumerate(YAML(typ="safe", pure=True).parse(text)):
            if count > _MOST_EVENTS:
                raise ValueError("it has too many values")
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            # Either lets a few lines stand for more than memory holds.
            if depth > _DEEPEST or isinstance(event, events.AliasEvent):
                raise ValueError("it nests too deeply, or uses an alias")
        values = YAML(typ="safe", pure=True).load(text)
        if not isinstance(values, dict):
            raise ValueError("it is not a list of keys and values")
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}:{mark.line + 2 if mark else 2}"
        cause = getattr(error, "problem", None) or error
        raise InvalidInput(f"{place}: The front matter is not valid YAML ({cause}).") from None
    return values
