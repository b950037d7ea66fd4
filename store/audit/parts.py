"""Cuts statements into the sentences and lines that are ranked, and finds when each was written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from aimem.store.base.model import Memory
from aimem.store.base.redaction import MARK, redacted_lines
from aimem.store.search.index import Word, analyse, spellings, stem
from aimem.store.search.languages import STOP_WORDS
from aimem.store.verify.authorship import Revisions, words_of
from aimem.store.verify.claims import Line, without_urls
from aimem.store.verify.commits import History
from aimem.store.verify.resolver import is_commit_id

_SENTENCE = re.compile(r"(?s)\S.*?(?:(?<!\b[a-z]\.[a-z])(?<!\d)[.!?](?=\s+[^a-z\s])|[。！？]|\Z)")
_FENCE = ("```", "~~~")
_MOST_TERMS = 80
_FOLLOWS = ("merge-base", "--is-ancestor")


class Part(NamedTuple):
    """A sentence, a table's row or a line of a fence. In a stored note, lines count from 1."""

    memory: Memory
    text: str
    line: int
    end_line: int
    terms: dict[str, bool]  # For each, whether it is a name in code rather than a plain word.
    topic: frozenset[str]  # The terms of its nearest heading, lead-in or parent.
    is_sample: bool  # It is a line of source code, in a fence.
    block: int  # The first line of its paragraph, or else its own.
    is_whole: bool  # It is all of that.


def parts_of(memory: Memory, lines: Sequence[Line]) -> Iterator[Part]:
    said = [x for x in lines if x.text.strip() and not x.ignored and not _is_fence(x)]
    safe = dict(zip(lines, redacted_lines("".join(f"{x.raw}\n" for x in lines)), strict=False))
    for _, group in groupby(said, lambda x: x.node if x.node.kind == "paragraph" else x):
        together = list(group)
        first, whole = together[0], "\n".join(safe.get(line, "") for line in together)
        above = first.parents[-1].text if first.parents else " ".join(memory.context[-1:])
        topic = frozenset(terms_of(above))
        is_prose = first.node.kind == "paragraph"
        spans = [m.span() for m in _SENTENCE.finditer(whole)] if is_prose else [(0, len(whole))]
        for start, end in spans:
            text, line = whole[start:end], first.number + whole.count("\n", 0, start)
            if terms := terms_of(without_urls(text.replace(MARK, " "))):
                last, is_sample = line + text.count("\n"), first.mode == "code"
                is_whole = len(spans) == 1
                yield Part(
                    memory, text, line, last, terms, topic, is_sample, first.number, is_whole
                )


def _is_fence(line: Line) -> bool:
    return line.text.lstrip("> \t").startswith(_FENCE)


def terms_of(text: str) -> dict[str, bool]:
    terms: dict[str, bool] = {}
    for number, piece in enumerate(text.split("`")):
        found = list(map(analyse, spellings(piece)))
        for word in found:
            is_name = bool(number % 2) and not word.whole
            for part, term in zip(word.parts, word.stems, strict=True):
                if part not in STOP_WORDS and (len(part) > 1 or not part.isascii()):
                    terms[term] = terms.get(term, False) or is_name
            if word.whole_stem:
                terms[word.whole_stem] = True
        for one, other in pairwise(found):  # "slash commands" is `slash_commands` in the code.
            if _is_plain(one) and _is_plain(other):
                terms.setdefault(stem(one.parts[0] + other.parts[0]), False)
    return dict(list(terms.items())[:_MOST_TERMS])


def _is_plain(word: Word) -> bool:
    return len(word.parts) == 1 and word.parts[0] not in STOP_WORDS


class Dates:
    """The commit since which changes may have made a part false. None is older than `base`."""

    def __init__(self, history: History, paths: Collection[str], base: str | None) -> None:
        self._history, self._base = history, base
        head = history.tree(history.head).files
        self._tracked = {path for path in paths if path in head}
        self._at_base = history.tree(base).files if base else {}
        # Most files are as the base had them, and then their history need not be read.
        walked = [path for path in self._tracked if self._at_base.get(path) != head[path]]
        self._revisions = Revisions(history, sorted(walked))
        self._is_after = cache(
            lambda one, other: history.git.run(*_FOLLOWS, other, one) is not None
        )

    def since(self, part: Part, raw: str) -> str | None:
        """None for words that are newer than the last commit. `raw` is their first line."""
        memory = part.memory
        commit = self._written(part, raw)
        confirmed = self._known(memory.commit) if memory.confirmed_at else None
        for later in (confirmed, self._base):
            if commit and later and self._is_after(later, commit):
                commit = later
        return commit

    def _written(self, part: Part, raw: str) -> str | None:
        memory, history, revisions = part.memory, self._history, self._revisions
        if not (memory.source and memory.source.path in self._tracked):
            noted = None if memory.source else self._known(memory.commit)
            return noted or history.commit_at(memory.updated_at)
        # By its words, as blame takes a rewrapped paragraph or a moved section for a new one.
        path, words = memory.source.path, max(map(words_of, part.text.split(MARK)), key=len)
        phrase = [f" {' '.join(words)} "]
        if path in self._at_base and revisions.says(phrase, self._at_base[path]):
            return self._base
        blob = history.tree(history.head).files[path]
        if not (revisions.says(phrase, blob) and (last := revisions.at(None, path))):
            return None
        line = raw.encode(errors="replace").strip()
        return revisions.oldest(last, line, lambda blob: revisions.says(phrase, blob)).commit

    def _known(self, commit: str | None) -> str | None:
        """Where a commit that the store recorded meets this history."""
        return self._history.fork_point(commit) if commit and is_commit_id(commit) else None
