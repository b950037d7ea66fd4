"""Any Markdown or plain text, split into statements as a source file is."""

from collections.abc import Callable, Iterator

from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record
from aimem.store.exchange.values import at
from aimem.store.sources.forms import read_markdown
from aimem.store.sources.markdown.document import Document


def read(page: Page, split: Callable[[str], Document] = read_markdown) -> Iterator[Record]:
    with at(page.name):
        document = split(page.text)
    page.warnings.extend(f"{page.name}:{line}: {cause}" for line, cause in document.flaws)
    for statement in document.statements:
        fields = {"text": statement.text, "topics": list(statement.topics)}
        yield Record(f"{page.name}:{statement.line}", fields)
