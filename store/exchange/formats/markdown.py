"""Any Markdown or plain text, split into statements as a source file is."""

from collections.abc import Iterator

from aimem.store.base import limits
from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record
from aimem.store.sources.markdown.splitter import split


def read(page: Page) -> Iterator[Record]:
    limits.SOURCE.enforce(limits.byte_size(page.text), page.name)
    for statement in split(page.text).statements:
        fields = {"text": statement.text, "topics": list(statement.topics)}
        yield Record(f"{page.name}:{statement.line}", fields)
