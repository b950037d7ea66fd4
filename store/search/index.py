"""Splits memories into words and tags, and keeps the index in step with the `memory` table."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, compress, starmap
from operator import attrgetter, eq
from typing import Literal, NamedTuple

import Stemmer

from aimem.store.base.errors import StoreBusy
from aimem.store.base.model import Memory
from aimem.store.base.text import compiled, count_memories
from aimem.store.db import queries
from aimem.store.db.connection import Database
from aimem.store.db.queries import ROW_BITS
from aimem.store.db.scope import meta, to_memory
from aimem.store.search.languages import STEM_MARK, STOP_WORDS, native_stems

# Stored in each store, whose index is made again when this differs: old stems would match nothing.
# The number rises with each change to what `languages` finds.
STEMMER = f"porter {Stemmer.version()}, languages 1"
_PORTER = Stemmer.Stemmer("porter", 0)
_LONGEST_STEMMED = 64


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """What `cache`, `caches` and `caching` have in common. The word is in lower case."""
    is_english = 2 < len(word) <= _LONGEST_STEMMED and word.isascii() and word.isalpha()
    return str(_PORTER.stemWord(word)) if is_english else word


# Python's \w leaves out combining marks, which are the vowels of many scripts.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0dff\u3099\u309a"
_OPTIONAL_MARKS = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]"  # Accents, and vowel points.
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean.
_UNSPACED_RUN = (
    "([\u0e01-\u0edf\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\U00020000-\U0003134f]+)"
)
_LANGUAGE = r"\b[A-Za-z](?:\+\+|#)(?![A-Za-z])"  # C++, C#, F#.
_ASCII_WORD = rf"(?a){_LANGUAGE}|\w+(?:-\w+)*"
_ANY_WORD = rf"{_LANGUAGE}|[\w{_MARKS}\u0e31-\u0e4e\u102b-\u103e\u17b4-\u17d3]+(?:-\w+)*"
_HUMP = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])"  # aB and ABc, but not URLs.
_MOST_DIGIT_PARTS = 3  # `argon2id` has parts; a hash has none.
_LONGEST = 100


class Word(NamedTuple):
    """One word or identifier: `hashPassword` has two parts, and is whole as `hashpassword`."""

    parts: tuple[str, ...]  # In lower case, without accents.
    stems: tuple[str, ...]
    whole: str | None = None
    whole_stem: str | None = None


def spellings(text: str) -> list[str]:
    """The words as they stand in the text, split the same way for the index and for a query."""
    return compiled(_ASCII_WORD if text.isascii() else _ANY_WORD).findall(text)


def words(text: str) -> list[Word]:
    return list(map(analyse, spellings(text)))


def stems(text: str) -> list[str]:
    return [found for word in words(text) for found in word.stems]


def with_names_apart(text: str) -> str:
    """The text with identifiers as separate words: `hashPassword` becomes `hash Password`."""
    return " ".join(compiled(f"{_HUMP}|[`_]").sub(" ", text).split())


def is_unspaced(part: str) -> bool:
    """Whether it is in a script that puts no spaces between words, and so is indexed in pairs."""
    return not part.isascii() and compiled(_UNSPACED_RUN).match(part) is not None


@lru_cache(maxsize=1 << 16)
def analyse(spelling: str) -> Word:
    if spelling.isascii() and spelling.isalpha() and spelling[1:].islower():  # Most words.
        plain = spelling[:_LONGEST].lower()
        return Word((plain,), (stem(plain),))
    if spelling.isascii():
        parts = _identifier_parts(spelling)
        whole = "".join(parts) if len(parts) > 1 else None
    else:
        parts, whole = _foreign_parts(spelling)
    whole = whole and whole[:_LONGEST]
    return Word(tuple(parts), tuple(map(stem, parts)), whole, whole and stem(whole))


def _identifier_parts(spelling: str) -> list[str]:
    if not spelling[1:].islower():
        spelling = compiled(_HUMP).sub("_", spelling)
    parts: list[str] = []
    for part in spelling.casefold().replace("-", " ").replace("_", " ").split():
        pieces = [part] if part.isalpha() else compiled(r"\d+|\D+").findall(part)
        parts += pieces if len(pieces) <= _MOST_DIGIT_PARTS else [part]
    return [part[:_LONGEST] for part in parts]


def _foreign_parts(spelling: str) -> tuple[list[str], str | None]:
    bare = compiled(_OPTIONAL_MARKS).sub("", unicodedata.normalize("NFKD", spelling))
    runs = compiled(_UNSPACED_RUN).split(unicodedata.normalize("NFC", bare))
    parts: list[str] = []
    for position, run in enumerate(runs):
        if position % 2:
            parts += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        else:  # Normalising can bring punctuation out, as in the fraction ½.
            parts += [part for found in spellings(run) for part in _identifier_parts(found)]
    if len(runs) > 1:  # Every other character begins a pair, and is found as its prefix.
        return parts, runs[-2][-1] if len(runs[-2]) > 1 else None
    return parts, "".join(parts) if len(parts) > 1 else None


# What a memory is about: its topics, and the files and names that it mentions.
_MOST_TAGS = 64  # Of those in the text: captured output can name thousands of files.
_LONGEST_PATH = 300
_PATH_CHARACTERS = r"[\w.@~+/\\:-]+"
_EXTENSION = r"(?:[\w@~+-][\w@~+.-]+|\.[\w.-]+)?\.[A-Za-z]\w*"
_NAME = r"`([A-Za-z_][\w.:-]{2,80})(?:\(\))?`"


class Tag(NamedTuple):
    kind: Literal["topic", "file", "name"]
    name: str


def topic_key(topic: str) -> str:
    return " ".join(topic.casefold().split())


def path_key(path: str) -> str:
    """A path as it is tagged: with forward slashes, and no symbol or line after it."""
    return path.replace("\\", "/").partition(":")[0].removeprefix("./").rstrip("/.").casefold()


def tags_of(memory: Memory) -> set[Tag]:
    """Paths are read from the text too, as a mirrored or imported memory records no anchors."""
    prose = f"{memory.text} {memory.rationale or ''}"
    mentioned = [Tag("file", path_key(path)) for path in _paths(prose)]
    if "`" in prose:
        names = compiled(_NAME).findall(prose)
        mentioned += [Tag("name", name) for name in names if not _is_path(name)]
    tags = {Tag("topic", topic_key(topic)) for topic in memory.topics}
    tags.update(mentioned[:_MOST_TAGS])
    for anchor in memory.anchors or ():
        if anchor.kind == "path" or anchor.given:
            tags.add(Tag("file", path_key(anchor.subject)))
        else:
            tags.add(Tag("name", anchor.subject))
        if isinstance(place := anchor.seen.get("path"), str):
            tags.add(Tag("file", path_key(place)))
    return {tag for tag in tags if tag.name}


def _paths(text: str) -> list[str]:
    if "/" not in text and "." not in text:
        return []
    likely = " ".join([word for word in text.split() if "/" in word or "." in word])
    return list(filter(_is_path, compiled(_PATH_CHARACTERS).findall(likely)))


def _is_path(word: str) -> bool:
    if ("/" not in word and "." not in word) or "://" in word or len(word) > _LONGEST_PATH:
        return False
    path = word.partition(":")[0].rstrip(".")
    return "/" in path or compiled(_EXTENSION).fullmatch(path) is not None


# A memory as the index holds it.
# A posting is the memory's row number with its size in the low bits, so that
# matches can be put in a fair order before any of them is read.
SIZE_BITS = 8
LARGEST_SIZE = (1 << SIZE_BITS) - 1
REPEATED = "_"  # Goes before a stem that an entry holds more than once. No stem has it.
_STEMS, _WHOLE_STEM = attrgetter("stems"), attrgetter("whole_stem")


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


class Wording(NamedTuple):
    """A memory's words, as they are spelt."""

    in_text: list[str]
    beside: list[str]
    native: list[str]  # Stems by the rules of the text's own language, where that is not English.


def words_of(memory: Memory) -> Wording:
    """The words of the text, and those of what stands beside it."""
    anchors = [a.subject for a in memory.anchors or () if a.subject not in memory.text]
    labels = " ".join([memory.rationale or "", *memory.topics])
    return Wording(
        spellings(memory.text),
        spellings(" ".join([labels, *anchors])),
        native_stems(f"{memory.text} {labels}"),
    )


def entry_of(in_text: list[str], beside: list[str], native: list[str]) -> Entry:
    # An import spends most of its time here, so the loops over words are left to `map`.
    own, others = list(map(analyse, in_text)), list(map(analyse, beside))
    text = list(chain.from_iterable(map(_STEMS, own)))
    extra = list(chain.from_iterable(map(_STEMS, others)))
    size = len(text) + len(extra) // 2  # A rationale should not cost a memory its place.
    extra += filter(None, map(_WHOLE_STEM, own + others))
    extra += native
    in_order = sorted(text + extra)
    twice = set(compress(in_order, map(eq, in_order, in_order[1:]))) - STOP_WORDS
    return Entry(
        size, " ".join(text), " ".join(extra), " ".join(map(REPEATED.__add__, sorted(twice)))
    )


_BY_NUMBER = ("search_entry", "search_tag", "search_vector")
_WORD_LENGTHS = range(3, 33)  # What is worth completing and correcting.
_CHUNK = 2000


def update(db: Database, before: Mapping[int, Memory], after: Mapping[int, Memory]) -> None:
    """Follow a change of rows, given by row number, inside its transaction."""
    same = {
        number
        for number, memory in before.items()
        if number in after and indexed_fields(memory) == indexed_fields(after[number])
    }
    removed = _remove(db, sorted(before.keys() - same))
    _add(db, {number: after[number] for number in sorted(after.keys() - same)})
    _drop_unused_words(db, removed)


def follow_stemmer(db: Database) -> None:
    """Index everything again if another stemmer made the index: in a private copy, if need be."""
    if meta(db, "stemmer") == STEMMER:
        return
    try:
        with db.writing(derived=True):
            if meta(db, "stemmer") != STEMMER:  # Again under the lock: others may be here too.
                clear(db, keep_vectors=True)
                for memories in _all_memories(db):
                    _add(db, memories)
    except StoreBusy:
        db.work_on_copy()
        follow_stemmer(db)


def clear(db: Database, *, keep_vectors: bool = False) -> None:
    """Empty the index, before a rebuild."""
    db.run(queries.SET_STEMMER, (STEMMER,))
    db.run(queries.CLEAR_POSTINGS)
    for table in (*_BY_NUMBER, "search_total", "search_word"):
        if not (keep_vectors and table == "search_vector"):
            db.run(f"DELETE FROM {table}")


def scrub(db: Database) -> None:
    """Leave no trace of deleted words in the index, the word list or the vectors."""
    with db.writing():
        # FTS5 only notes a deletion, and a spelling stays listed while another has its stem.
        db.run(queries.CLEAR_POSTINGS)
        db.run("DELETE FROM search_word")
        for memories in _all_memories(db):
            _post(db, _stored_entries(db, memories))
            _list_words(db, list(map(words_of, memories.values())))


def problems(db: Database) -> list[str]:
    """How the index differs from the memories, in sentences."""
    wrong, chunks = 0, _all_memories(db)
    while True:
        with db.reading():  # A chunk at a time, so that writers get their turn.
            if not (memories := next(chunks, None)):
                break
            wrong += len(_wrongly_indexed(db, memories))
    held = " UNION ".join(f"SELECT number FROM {table}" for table in _BY_NUMBER)
    deleted = db.value(f"SELECT count(*) FROM ({held} EXCEPT SELECT number FROM memory)")
    totals = "SELECT workspace, entries, size FROM search_total WHERE entries ORDER BY 1"
    counted = f"SELECT number >> {ROW_BITS}, count(*), sum(size) FROM search_entry GROUP BY 1"
    with db.reading():
        miscounted = db.rows(totals) != db.rows(counted)
    findings = {
        f"The search index is wrong about {count_memories(wrong)}.": wrong,
        f"The search index still holds {count_memories(deleted)} after deletion.": deleted,
        "The search index has miscounted its entries.": miscounted,
    }
    return [sentence for sentence, applies in findings.items() if applies]


def _add(db: Database, memories: Mapping[int, Memory]) -> None:
    if not memories:
        return
    wordings = list(map(words_of, memories.values()))
    entries = dict(zip(memories, starmap(entry_of, wordings), strict=True))
    db.run_many(queries.INSERT_ENTRY, [(number, *entry) for number, entry in entries.items()])
    db.run_many(
        queries.INSERT_TAG,
        [(*tag, number) for number, memory in memories.items() for tag in tags_of(memory)],
    )
    _list_words(db, wordings)
    _count(db, entries, 1)
    _post(db, entries)


def _post(db: Database, entries: Mapping[int, Entry]) -> None:
    db.run_many(
        queries.INSERT_POSTING,
        [(entry.posting(number), *entry[1:]) for number, entry in entries.items()],
    )


def _remove(db: Database, numbers: list[int]) -> Collection[Entry]:
    if not numbers:
        return ()
    entries = _stored_entries(db, numbers)
    for table in _BY_NUMBER:
        db.run_many(f"DELETE FROM {table} WHERE number = ?", [(number,) for number in numbers])
    _count(db, entries, -1)
    db.run_many(
        queries.DELETE_POSTING,
        [(entry.posting(number), *entry[1:]) for number, entry in entries.items()],
    )
    return entries.values()


def _stored_entries(db: Database, numbers: Iterable[int]) -> dict[int, Entry]:
    return {
        number: Entry(*entry) for number, *entry in db.rows_in(queries.SEARCH_ENTRIES, (), numbers)
    }


def _count(db: Database, entries: Mapping[int, Entry], sign: int) -> None:
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for number, entry in entries.items():
        counts[number >> ROW_BITS] += sign
        sizes[number >> ROW_BITS] += sign * entry.size
    db.run_many(
        queries.COUNT_ENTRIES,
        [(workspace, count, sizes[workspace]) for workspace, count in counts.items()],
    )


def _list_words(db: Database, wordings: Collection[Wording]) -> None:
    seen: set[str] = set()
    native: set[str] = set()
    for wording in wordings:
        seen.update(wording.in_text, wording.beside)
        native.update(wording.native)
    words = list(map(analyse, seen))
    spelled = {part for word in words for part in word.parts} | {word.whole or "" for word in words}
    if native:  # The mark alone tells a query that other languages are worth trying.
        spelled |= {STEM_MARK, *native}
    db.run_many(
        queries.INSERT_WORD,
        [
            (word, stem(word))
            for word in sorted(spelled)
            if word.startswith(STEM_MARK)  # Listed, so that a query need not try every language.
            or (len(word) in _WORD_LENGTHS and word[0].isalpha() and not is_unspaced(word))
        ],
    )


def _drop_unused_words(db: Database, removed: Collection[Entry]) -> None:
    stems = {held for entry in removed for held in f"{entry.text} {entry.extra}".split()}
    if stems:
        db.run_many(queries.DROP_UNUSED_WORD, [(held, f'"{held}"') for held in stems])


def _all_memories(db: Database) -> Iterator[dict[int, Memory]]:
    last = 0
    while rows := db.rows(queries.MEMORIES_AFTER, (last, _CHUNK)):
        yield {row[0]: to_memory(row[1:], None) for row in rows}
        last = rows[-1][0]


def _wrongly_indexed(db: Database, memories: Mapping[int, Memory]) -> set[int]:
    span = (min(memories), max(memories))
    stored = _stored_entries(db, memories)
    wrong = {n for n, memory in memories.items() if stored.get(n) != entry_of(*words_of(memory))}
    tags = db.rows("SELECT kind, name, number FROM search_tag WHERE number BETWEEN ? AND ?", span)
    expected = {(*tag, number) for number, memory in memories.items() for tag in tags_of(memory)}
    wrong |= {number for _, _, number in expected.symmetric_difference(tags) if number in memories}
    # An entry is sought by its first stem; SQLite's integrity check covers the rest.
    firsts = {n: entry.text.partition(" ")[0] for n, entry in stored.items() if entry.text}
    sql = (
        f"SELECT rowid >> {SIZE_BITS} FROM search_text WHERE search_text MATCH ? "
        f"AND rowid >= ? << {SIZE_BITS} AND rowid < (? + 1) << {SIZE_BITS}"
    )
    posted = {(n, s) for s in set(firsts.values()) for (n,) in db.rows(sql, (f'"{s}"', *span))}
    return wrong | {number for number, _ in firsts.items() - posted}
