"""Reads the index: which memories hold a stem, and which words there are."""

import json
import math
from collections.abc import Sequence

from aimem.store.context import Context
from aimem.store.db.rows import ROW_BITS
from aimem.store.search.entries import SIZE_BITS

_LAST_CHARACTER = "\U0010ffff"
_POSTINGS = (
    "SELECT json_group_array(rowid) FROM search_text "
    "WHERE search_text MATCH ? AND rowid >= ? AND rowid < ?"
)


class Corpus:
    """What this workspace and the global memories hold, or what every workspace does."""

    def __init__(self, ctx: Context, *, everywhere: bool = False) -> None:
        self._db = ctx.db
        totals = [
            row
            for row in ctx.db.rows("SELECT workspace, entries, size FROM search_total")
            if row[1] and (everywhere or row[0] in (0, ctx.checkout.workspace.number))
        ]
        self.workspaces: list[int] = [workspace for workspace, _, _ in totals]
        self.entries: int = sum(entries for _, entries, _ in totals)
        self.average_size: float = max(sum(size for _, _, size in totals) / (self.entries or 1), 1)

    def postings(self, stems: str, *, prefix: bool = False) -> list[int]:
        """The entries that hold these stems in a row. Stems have no quotes to escape."""
        expression, shift = f'"{stems}"{"*" * prefix}', ROW_BITS + SIZE_BITS
        if len(self.workspaces) > 2:  # All of them.
            return self._read(expression, 0, (max(self.workspaces) + 1) << shift)
        found: list[int] = []
        for workspace in self.workspaces:
            found += self._read(expression, workspace << shift, (workspace + 1) << shift)
        return found

    def rarity(self, holders: int) -> float:
        """BM25's inverse document frequency, in the form that is never negative."""
        return math.log(1 + (max(self.entries - holders, 0) + 0.5) / (holders + 0.5))

    def words_from(self, prefix: str, shortest: int, longest: int) -> list[str]:
        joined = self._db.value(
            "SELECT group_concat(word, ' ') FROM search_word "
            "WHERE word >= ? AND word < ? AND length(word) BETWEEN ? AND ?",
            (prefix, prefix + _LAST_CHARACTER, shortest, longest),
        )
        return joined.split() if joined else []

    def listed(self, words: Sequence[str]) -> list[str]:
        """Those of the words that some memory has."""
        sql = "SELECT word FROM json_each(?) CROSS JOIN search_word ON word = value"
        return [word for (word,) in self._db.rows(sql, (json.dumps(words),))]

    def stems_shorter_than(self, prefix: str) -> list[str]:
        """The stems of words with this prefix that lack it themselves: `run`, for `runn`."""
        rows = self._db.rows(
            "SELECT DISTINCT stem FROM search_word "
            "WHERE word > ?1 AND word < ?2 AND NOT (+stem >= ?1 AND +stem < ?2)",
            (prefix, prefix + _LAST_CHARACTER),
        )
        return [stem for (stem,) in rows]

    def _read(self, expression: str, first: int, end: int) -> list[int]:
        # One JSON value costs a third of what a row for each posting would.
        postings: list[int] = json.loads(self._db.value(_POSTINGS, (expression, first, end)))
        return postings
