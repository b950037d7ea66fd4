"""Reads the index: which memories hold a stem, and which words there are."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from aimem.store.context import Context
from aimem.store.db.connection import Database
from aimem.store.db.meta import revision
from aimem.store.db.rows import ROW_BITS
from aimem.store.search import bm25
from aimem.store.search.entries import LARGEST_SIZE, REPEATED, SIZE_BITS

Holders = dict[int, float]  # By row number, how strongly a memory holds something. Never changed.

_LAST_CHARACTER = "\U0010ffff"
_STEM_ENDINGS = ("", "e", "i", "l")  # What stemming puts in place of a suffix.
_FEW = 24  # Holders. So few will all be scored in full, repeats and all.
_MOST_REMEMBERED = 100_000  # Postings: about 10 MB.
_POSTINGS = (
    "SELECT json_group_array(rowid) FROM search_text "
    "WHERE search_text MATCH ? AND rowid >= ? AND rowid < ?"
)


def corpus_of(ctx: Context, *, everywhere: bool = False) -> "Corpus":
    """What this workspace and the global memories hold, or what every workspace does."""
    scope = None if everywhere else ctx.checkout.workspace.number
    state, latest = (revision(ctx.db), scope), ctx.keep(_latest)
    if (corpus := latest.get(state)) is None:
        latest.clear()
        corpus = latest[state] = Corpus(ctx.db, scope)
    return corpus


def _latest(ctx: Context) -> dict[Any, "Corpus"]:
    return {}


class Corpus:
    """One revision of the index. It remembers what it read, as the costly words recur."""

    def __init__(self, db: Database, workspace: int | None) -> None:
        self._db, self._everywhere = db, workspace is None
        totals = [
            row
            for row in db.rows("SELECT workspace, entries, size FROM search_total")
            if row[1] and (self._everywhere or row[0] in (0, workspace))
        ]
        self.workspaces: list[int] = [number for number, _, _ in totals]
        self.entries: int = sum(entries for _, entries, _ in totals)
        self.average_size: float = max(sum(size for _, _, size in totals) / (self.entries or 1), 1)
        self._once = bm25.strengths_by_size(1, self.average_size, LARGEST_SIZE)
        self._twice = bm25.strengths_by_size(2, self.average_size, LARGEST_SIZE)
        self._remembered: dict[str, Holders] = {}
        self._room = _MOST_REMEMBERED

    def holders(self, stems: str, *, prefix: bool = False) -> Holders:
        """The memories that hold these stems in a row. Stems have no quotes to escape."""
        expression = f'"{stems}"{"*" * prefix}'
        if (found := self._remembered.get(expression)) is None:
            found = self._read(expression, self._once)
            if len(found) > _FEW and not prefix and " " not in stems:
                found |= self._read(f'"{REPEATED}{stems}"', self._twice)
            if len(found) >= self._room:
                self._remembered, self._room = {}, _MOST_REMEMBERED
            self._remembered[expression] = found
            self._room -= len(found) + 1
        return found

    def rarity(self, holders: int) -> float:
        """BM25's inverse document frequency, in the form that is never negative."""
        return math.log(1 + (max(self.entries - holders, 0) + 0.5) / (holders + 0.5))

    @cached_property
    def pinned(self) -> frozenset[int]:
        return frozenset(n for (n,) in self._db.rows("SELECT number FROM memory WHERE pinned"))

    @cached_property
    def tasks(self) -> dict[str, list[int]]:
        """The row numbers of each task's memories."""
        sql = "SELECT task, json_group_array(number) FROM memory WHERE task IS NOT NULL GROUP BY 1"
        return {task: json.loads(numbers) for task, numbers in self._db.rows(sql)}

    def words_from(self, prefix: str, shortest: int, longest: int) -> list[str]:
        joined = self._db.value(
            "SELECT group_concat(word, ' ') FROM search_word "
            "WHERE word >= ? AND word < ? AND length(word) BETWEEN ? AND ?",
            (prefix, prefix + _LAST_CHARACTER, shortest, longest),
        )
        return joined.split() if joined else []

    def words_beginning(self, prefixes: Sequence[str]) -> list[str]:
        rows = self._db.rows(
            "SELECT word FROM json_each(?) CROSS JOIN search_word "
            "ON word >= value AND word < value || ?",
            (json.dumps(prefixes, ensure_ascii=False), _LAST_CHARACTER),
        )
        return [word for (word,) in rows]

    def listed(self, words: Sequence[str]) -> list[str]:
        """Those of the words that some memory has."""
        sql = "SELECT word FROM json_each(?) CROSS JOIN search_word ON word = value"
        return [word for (word,) in self._db.rows(sql, (json.dumps(words),))]

    def stems_shorter_than(self, prefix: str) -> list[str]:
        """The stems of words with this prefix that lack it themselves: `run`, for `runn`."""
        cuts = range(max(len(prefix) - 8, 2), len(prefix))
        possible = [prefix[:cut] + ending for cut in cuts for ending in _STEM_ENDINGS]
        rows = self._db.rows(
            "SELECT DISTINCT stem FROM json_each(?) CROSS JOIN search_word ON stem = value "
            "WHERE +word > ? AND +word < ?",
            (json.dumps(possible), prefix, prefix + _LAST_CHARACTER),
        )
        return [stem for (stem,) in rows if not stem.startswith(prefix)]

    def _read(self, expression: str, strengths: Sequence[float]) -> Holders:
        shift = ROW_BITS + SIZE_BITS
        spans = [(number << shift, (number + 1) << shift) for number in self.workspaces]
        return {
            posting >> SIZE_BITS: strengths[posting & LARGEST_SIZE]
            for span in ([(0, 1 << 62)] if self._everywhere else spans)
            # One JSON value costs a third of what a row for each posting would.
            for posting in json.loads(self._db.value(_POSTINGS, (expression, *span)))
        }
