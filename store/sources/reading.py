"""Turns a file's statements into the fields of memories."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.ids import derived_id
from aimem.store.base.model import USER, Memory, Source
from aimem.store.context import Context
from aimem.store.ledger import chain
from aimem.store.ledger.fields import Fields, clean_fields
from aimem.store.sources.forms import read_form
from aimem.store.sources.look import decode_source, read_source, source_name
from aimem.store.sources.markdown.document import Flaw, Statement


class Entry(NamedTuple):
    statement: Statement
    fields: Fields  # Cleaned, and so free of secrets.

    @property
    def text(self) -> str:
        return str(self.fields["text"])


def entries_of(statements: Iterable[Statement]) -> tuple[list[Entry], list[Flaw]]:
    """The statements that can be memories, and a flaw for each that cannot."""
    entries, flaws = [], []
    for statement in statements:
        said = {"text": statement.text, "topics": statement.topics, **statement.traits}
        try:
            entries.append(Entry(statement, clean_fields({k: v for k, v in said.items() if v})))
        except InvalidInput as error:
            flaws.append(Flaw(statement.line, f"This statement was left out. {error}"))
    return entries, flaws


def read_file(ctx: Context, path: str | os.PathLike[str]) -> list[Memory]:
    """The statements of any Markdown file, unchecked. `path` is relative to the caller's folder.

    A source gives its mirrored memories. Any other file gives memories that are stored nowhere.
    """
    real = os.path.realpath(ctx.directory / Path(path).expanduser())
    name = source_name(real, str(ctx.root))
    condition = "m.source_path IS NOT NULL AND m.source_path = ?"
    if mirrored := ctx.memories(condition, (name,), "ORDER BY m.source_line"):
        return mirrored
    try:
        document = read_form("markdown", decode_source(read_source(real)).text, str(ctx.root))
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    entries, _ = entries_of(document.statements)
    time = modified_at(real, ctx.now())
    memories = []
    for statement, fields in entries:
        source = Source(name, statement.line, statement.end_line)
        id = derived_id(ctx.workspace, str(source), fields["text"])
        said = chain.Statement(ctx.checkout.number, source, fields, USER, time)
        memories.append(chain.fold(id, ctx.workspace, (), said))
    return [memory for memory in memories if memory]


def modified_at(path: str, now: int) -> int:
    try:
        return max(0, min(int(os.stat(path).st_mtime), now))
    except OSError:
        return now
