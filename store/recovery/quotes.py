"""Finds the other memories that hold a memory's text, which a purge must take along or name."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from aimem.store.base.model import GLOBAL
from aimem.store.db.connection import Database
from aimem.store.ledger.chain import Chain
from aimem.store.ledger.events import load_chains
from aimem.store.ledger.projection import load_statements

Subject = tuple[str, str]  # A workspace, and a memory's id in it.

_SHORTEST_QUOTE = 8  # Anything shorter turns up in other texts by chance.
_OPENING = 60  # Summaries and handoffs cut a long text short, but keep at least this much.
_DIGESTS = ("summary", "lesson", "outcome", "handoff")


class Quotes(NamedTuple):
    copies: list[Subject]  # The same text, or made from it by a program.
    mentions: list[Subject]  # Somebody's own words around it, or in another workspace.


class _Record:
    """All that one memory has ever said."""

    def __init__(self) -> None:
        self.text, self.kind = "", "note"
        self.strings: list[str] = []
        self.origins: set[str] = set()

    def add(self, fields: dict[str, Any]) -> None:
        self.text = fields.get("text") or self.text
        self.kind = fields.get("kind") or self.kind
        self.strings += strings_in(fields)
        self.origins |= {to for how, to in fields.get("links") or () if how == "derived-from"}


def wordings(db: Database, workspace: str, ids: Collection[str]) -> dict[str, list[str]]:
    """Every text that each memory has had, the present one last.

    What only an untrusted device said is left out, or it could choose what else a purge takes.
    """
    chains, statements = load_chains(db, workspace, ids), load_statements(db, workspace, ids)
    return {
        id: [
            fields["text"]
            for fields in (
                *(step.fields for step in Chain(chains.get(id, ())).steps),
                *(statement.fields for statement in statements.get(id, ())),
            )
            if fields.get("text")
        ]
        for id in ids
    }


def find_quotes(db: Database, texts: dict[Subject, list[str]]) -> Quotes:
    """The memories, besides those given with their wordings, that hold any of these."""
    present = {plain(said[-1]) for said in texts.values() if said}
    whole = quotable(text for said in texts.values() for text in said)
    openings = {text[:_OPENING] for text in whole}
    workspaces = {workspace for workspace, _ in texts}
    records = _records(db)
    quotes = Quotes([], [])
    digests = {}
    for subject, record in records.items():
        if subject in texts:
            continue
        near = GLOBAL in workspaces or subject[0] in (*workspaces, GLOBAL)
        said = plain(" ".join(record.strings))
        twin = plain(record.text) in present
        if twin or any(text in said for text in (openings if record.kind in _DIGESTS else whole)):
            is_copy = near and (twin or record.kind != "note")
            (quotes.copies if is_copy else quotes.mentions).append(subject)
        elif near and record.kind in _DIGESTS:
            digests[subject] = record.origins
    doomed = {id for _, id in (*texts, *quotes.copies)}
    while derived := [subject for subject, origins in digests.items() if origins & doomed]:
        quotes.copies.extend(derived)
        doomed = {id for _, id in derived}
        digests = {s: origins for s, origins in digests.items() if s[1] not in doomed}
    return quotes


def plain(text: str) -> str:
    return " ".join(text.split())


def quotable(texts: Iterable[str]) -> set[str]:
    return {text for text in map(plain, texts) if len(text) >= _SHORTEST_QUOTE}


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _records(db: Database) -> dict[Subject, _Record]:
    records: dict[Subject, _Record] = defaultdict(_Record)
    for workspace, id, payload, trusted in db.rows(
        "SELECT workspace, subject, payload, trusted FROM event "
        "WHERE payload IS NOT NULL ORDER BY seq"
    ):
        record, fields = records[workspace, id], json.loads(payload).get("set", {})
        if trusted or not record.text:
            record.add(fields)
    for workspace, id, fields in db.rows("SELECT workspace, id, fields FROM statement"):
        records[workspace, id].add(json.loads(fields))
    return records
