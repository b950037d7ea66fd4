"""Keeps the search index in step with the `memory` table."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from aimem.store.base.model import Memory
from aimem.store.base.text import count_memories
from aimem.store.db.connection import Database
from aimem.store.db.rows import COLUMNS, ROW_BITS, to_memory
from aimem.store.search.entries import SIZE_BITS, Entry, entry_of, indexed_fields, words_of
from aimem.store.search.stems import stem
from aimem.store.search.tags import tags_of
from aimem.store.search.words import Word, is_unspaced

_BY_NUMBER = ("search_entry", "search_tag", "search_vector")
_WORD_LENGTHS = range(3, 33)  # What is worth completing and correcting.
_CHUNK = 2000
_ENTRIES = "SELECT number, size, text, extra, repeated FROM search_entry WHERE number IN (*)"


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


def clear(db: Database) -> None:
    """Empty the index, before a rebuild."""
    db.run("INSERT INTO search_text (search_text) VALUES ('delete-all')")
    for table in (*_BY_NUMBER, "search_total", "search_word"):
        db.run(f"DELETE FROM {table}")


def scrub(db: Database) -> None:
    """Leave no trace of deleted words in the index, the word list or the vectors."""
    with db.writing():
        # FTS5 only notes a deletion, and a spelling stays listed while another has its stem.
        db.run("INSERT INTO search_text (search_text) VALUES ('delete-all')")
        db.run("DELETE FROM search_word")
        for memories in _all_memories(db):
            _post(db, _stored_entries(db, memories))
            _list_words(db, {w for m in memories.values() for field in words_of(m) for w in field})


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
    entries: dict[int, Entry] = {}
    seen: set[Word] = set()
    for number, memory in memories.items():
        in_text, beside = words_of(memory)
        entries[number] = entry_of(in_text, beside)
        seen.update(in_text, beside)
    db.run_many(
        "INSERT INTO search_entry (number, size, text, extra, repeated) VALUES (?, ?, ?, ?, ?)",
        [(number, *entry) for number, entry in entries.items()],
    )
    db.run_many(
        "INSERT INTO search_tag (kind, name, number) VALUES (?, ?, ?)",
        [(*tag, number) for number, memory in memories.items() for tag in tags_of(memory)],
    )
    _list_words(db, seen)
    _count(db, entries, 1)
    _post(db, entries)


def _post(db: Database, entries: Mapping[int, Entry]) -> None:
    db.run_many(
        "INSERT INTO search_text (rowid, text, extra, repeated) VALUES (?, ?, ?, ?)",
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
        "INSERT INTO search_text (search_text, rowid, text, extra, repeated) "
        "VALUES ('delete', ?, ?, ?, ?)",
        [(entry.posting(number), *entry[1:]) for number, entry in entries.items()],
    )
    return entries.values()


def _stored_entries(db: Database, numbers: Iterable[int]) -> dict[int, Entry]:
    return {number: Entry(*entry) for number, *entry in db.rows_in(_ENTRIES, (), numbers)}


def _count(db: Database, entries: Mapping[int, Entry], sign: int) -> None:
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for number, entry in entries.items():
        counts[number >> ROW_BITS] += sign
        sizes[number >> ROW_BITS] += sign * entry.size
    db.run_many(
        "INSERT INTO search_total (workspace, entries, size) VALUES (?1, ?2, ?3) "
        "ON CONFLICT (workspace) DO UPDATE SET entries = entries + ?2, size = size + ?3",
        [(workspace, count, sizes[workspace]) for workspace, count in counts.items()],
    )


def _list_words(db: Database, words: Collection[Word]) -> None:
    spelled = {part for word in words for part in word.parts} | {word.whole or "" for word in words}
    db.run_many(
        "INSERT OR IGNORE INTO search_word (word, stem) VALUES (?, ?)",
        [
            (word, stem(word))
            for word in sorted(spelled)
            if len(word) in _WORD_LENGTHS and word[0].isalpha() and not is_unspaced(word)
        ],
    )


def _drop_unused_words(db: Database, removed: Collection[Entry]) -> None:
    stems = {held for entry in removed for held in f"{entry.text} {entry.extra}".split()}
    if stems:
        db.run_many(
            "DELETE FROM search_word WHERE stem = ? "
            "AND NOT EXISTS (SELECT 1 FROM search_text WHERE search_text MATCH ?)",
            [(held, f'"{held}"') for held in stems],
        )


def _all_memories(db: Database) -> Iterator[dict[int, Memory]]:
    sql = f"SELECT m.number, {COLUMNS} FROM memory AS m WHERE m.number > ? ORDER BY 1 LIMIT ?"
    last = 0
    while rows := db.rows(sql, (last, _CHUNK)):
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
