"""How far each branch has been read, so that a sync fetches and parses only what is new."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from aimem.store.db.connection import Database
from aimem.store.db.tables.sync import Branch


class Bookmark(NamedTuple):
    tip: str | None  # None if no tip is safe to skip; for a foreign branch, if every tip is.
    files: Mapping[str, str]  # The blob id of each file that has nothing more to give.
    foreign_to: str | None = None  # Our lineages, when the branch proved to be another project's.


def load_bookmarks(db: Database, workspace: str, url: str) -> dict[str, Bookmark]:
    query = Branch.select(Branch.name, Branch.tip, Branch.files, Branch.foreign_to)
    rows = db.rows(query.where(Branch.workspace == workspace, Branch.url == url))
    return {name: Bookmark(tip, json.loads(files), foreign) for name, tip, files, foreign in rows}


def save_bookmarks(db: Database, workspace: str, url: str, marks: Mapping[str, Bookmark]) -> None:
    for name, mark in marks.items():
        row = mark._asdict() | {"files": json.dumps(mark.files)}
        db.run(Branch.replace(workspace=workspace, url=url, name=name, **row))
