"""A memory as the index holds it."""

from itertools import pairwise
from typing import NamedTuple

from aimem.store.base.model import Memory
from aimem.store.search.words import STOP_WORDS, Word, words

# A posting is the memory's row number with its size in the low bits, so that
# matches can be put in a fair order before any of them is read.
SIZE_BITS = 8
LARGEST_SIZE = (1 << SIZE_BITS) - 1
REPEATED = "_"  # Goes before a stem that an entry holds more than once. No stem has it.


class Entry(NamedTuple):
    """Stems, with a space between them."""

    size: int
    text: str
    extra: str
    repeated: str

    def posting(self, number: int) -> int:
        return number << SIZE_BITS | min(self.size, LARGEST_SIZE)


def indexed_fields(memory: Memory) -> tuple[object, ...]:
    return memory.text, memory.rationale, memory.topics, memory.anchors


def words_of(memory: Memory) -> tuple[list[Word], list[Word]]:
    """The words of the text, and those of what stands beside it."""
    anchors = [a.subject for a in memory.anchors or () if a.subject not in memory.text]
    return words(memory.text), words(" ".join([memory.rationale or "", *memory.topics, *anchors]))


def entry_of(in_text: list[Word], beside: list[Word]) -> Entry:
    text = [stem for word in in_text for stem in word.stems]
    extra = [stem for word in beside for stem in word.stems]
    size = len(text) + len(extra) // 2  # A rationale should not cost a memory its place.
    extra += [word.whole_stem for word in (*in_text, *beside) if word.whole_stem]
    in_order = sorted(text + extra)
    twice = {stem for stem, following in pairwise(in_order) if stem == following}
    repeated = [REPEATED + stem for stem in sorted(twice - STOP_WORDS)]
    return Entry(size, " ".join(text), " ".join(extra), " ".join(repeated))
