"""The formats that can be imported, a file each. The first to recognise a file reads it."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from aimem.store.exchange.formats import (
    ai_memory,
    basic_memory,
    deja_vu,
    engram,
    markdown,
    native,
    server_memory,
)
from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record
from aimem.store.exchange.values import Values

Content = TypeVar("Content")


class Format(NamedTuple, Generic[Content]):
    name: str
    recognises: Callable[[Content], bool]
    read: Callable[[Content], Iterable[Record]]


JSON_FORMATS: tuple[Format[list[Values]], ...] = (
    Format("MCP server-memory", server_memory.recognises, server_memory.read),
    Format("engram", engram.recognises, engram.read),
    Format("deja-vu", deja_vu.recognises, deja_vu.read),
    Format("aimem JSON", lambda objects: True, native.read_json),
)
PAGE_FORMATS: tuple[Format[Page], ...] = (
    Format("aimem Markdown", native.recognises_page, native.read_page),
    Format("basic-memory", basic_memory.recognises, basic_memory.read),
    Format("ai-memory", ai_memory.recognises, ai_memory.read),
    Format("Markdown", lambda page: True, markdown.read),
)
